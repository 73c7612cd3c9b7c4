"""Google's default credentials, and the caller's own, through google-auth."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from ...catalog.location import CloudLocation
from ...values.errors import ConfigurationError
from ...values.headers import clean_key
from ..deadline import Deadline
from ..flow import Flow, done
from ..http.request import HttpRequest
from .refreshing import Credential, RefreshingAuth, missing_extra

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleCredential(Credential):
    """A Google access token, with the credentials and the project that it came with."""

    def __init__(self, credentials: Any, project: str | None) -> None:
        token = credentials.token
        super().__init__([clean_key(token, "the token")], lambda: credentials.valid and credentials.token == token)
        self.credentials = credentials
        self.project = project


class GoogleAuth(RefreshingAuth[GoogleCredential]):
    """The auth that sends a token from google-auth."""

    remedy = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"

    def locate(self, location: CloudLocation, deadline: Deadline) -> Flow[None]:
        if self._given is not None:
            yield from self.locate_offline(location)
            return
        try:
            credential = yield from self._credential(deadline)
        except ConfigurationError as error:
            raise ConfigurationError(f"{location.no_project().message}; and {error.message}") from None
        location.learn(project=credential.project)

    def locate_offline(self, location: CloudLocation) -> Flow[None]:
        location.learn(project=_project_in_file() if self._given is None else getattr(self._given, "project_id", None))
        return done()

    def _fetch(self, is_rejected: bool) -> GoogleCredential:
        try:
            import google.auth.credentials
            import google.auth.transport.requests
        except ImportError:
            raise missing_extra("vertex", "pass an express key or a token function") from None
        held, project = self._fetches.latest, None
        if held and not (is_rejected and self._given is None):
            credentials, project = held.credentials, held.project
        elif self._given is None:
            credentials, project = google.auth.default(scopes=_SCOPES)
        else:
            credentials = google.auth.credentials.with_scopes_if_required(self._given, _SCOPES)  # type: ignore[no-untyped-call]
        if is_rejected or not credentials.valid:
            transport = google.auth.transport.requests.Request()
            with contextlib.closing(transport.session):
                credentials.refresh(transport)  # `before_request` would start a further lookup at Google
        return GoogleCredential(credentials, project)

    def _read(self, fetched: GoogleCredential) -> GoogleCredential:
        return fetched

    def _put(self, credential: GoogleCredential, request: HttpRequest) -> None:
        super()._put(credential, request)
        if payer := getattr(credential.credentials, "quota_project_id", None):
            request.authorize({"x-goog-user-project": clean_key(payer, "the quota project")})


def _project_in_file() -> str | None:
    """google-auth may ask the network for a project, even when it is given a file."""
    try:
        project = json.loads(Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).read_bytes())["project_id"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return project if isinstance(project, str) else None
