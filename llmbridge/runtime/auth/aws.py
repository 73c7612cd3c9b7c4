"""AWS's credential chain and Signature Version 4, both botocore's."""

from __future__ import annotations

import os
import time
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...catalog.location import CloudLocation
from ...values.errors import ConfigurationError
from ...values.headers import clean_key
from ..deadline import Deadline
from ..flow import Flow
from ..http.request import HttpRequest
from .refreshing import Credential, RefreshingAuth, SingleFlight, fetch_in_time, missing_extra, no_credentials

_SERVICE = "bedrock"
_SETTINGS = ("region", "use_fips_endpoint", "use_dualstack_endpoint", "ignore_configured_endpoint_urls")
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}


class AwsCredential(Credential):
    """AWS's keys as they were at one moment."""

    def __init__(self, credentials: Any) -> None:
        from botocore.auth import SigV4Auth

        self.signer_class = SigV4Auth
        frozen = credentials.get_frozen_credentials()
        self.keys = keys = SimpleNamespace(
            access_key=clean_key(frozen.access_key, "the AWS access key"),
            secret_key=clean_key(frozen.secret_key, "the AWS secret key"),
            token=clean_key(frozen.token or "", "the AWS session token"),
        )
        is_due = getattr(credentials, "refresh_needed", lambda: False)

        def is_fresh() -> bool:  # another user of the caller's session may have refreshed it
            return not is_due() and credentials.get_frozen_credentials() == frozen

        super().__init__([secret for secret in vars(keys).values() if secret], is_fresh)


class AwsAuth(RefreshingAuth[AwsCredential]):
    """The auth that signs with AWS's keys. It takes a boto3 or botocore session, or the credentials of one."""

    remedy = "set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self._default_session: Any = None
        self._profiles: SingleFlight[dict[str, Any]] = SingleFlight(dict, self._explain)

    def locate(self, location: CloudLocation, deadline: Deadline) -> Flow[None]:
        profile = self._profiles.latest
        if profile is None or not (location.region or profile.get("region")):
            profile = yield from self._profiles.replace(profile, self._read_profile, deadline)
        location.profile = profile
        location.learn(region=profile.get("region"))
        location.needs_lookup = not (location.region or location.has_address)

    def locate_offline(self, location: CloudLocation) -> Flow[None]:
        return self.locate(location, Deadline())

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        location = request.location
        if not location.region and "authorization" not in request.headers:  # a signature names it, whatever the URL
            yield from fetch_in_time(partial(self.locate, location), request.timeout, deadline)
            location.require_region()
        yield from super().sign(request, deadline)

    def _read_profile(self) -> dict[str, Any]:
        """The settings that choose a host. A service's own address is under `SERVICE.endpoint_url`."""
        session = _core_session(self._given)
        if session is None and not _may_have_profile():  # botocore is slow to load, and a key does not need it
            return {}
        try:
            session = session or _new_session()
        except ConfigurationError:  # without botocore there is no profile to read
            return {}
        own = session.get_scoped_config()
        profile = {name: session.get_config_variable(name) for name in _SETTINGS}
        profile["endpoint_url"] = own.get("endpoint_url")
        if section := own.get("services"):
            if not (services := session.full_config.get("services", {}).get(section)):
                raise ConfigurationError(f"the AWS profile names the services section {section!r}, which is missing")
            for name in ("bedrock", "bedrock_runtime"):
                profile[f"{name}.endpoint_url"] = services.get(name, {}).get("endpoint_url")
        return profile

    def _fetch(self, is_rejected: bool) -> AwsCredential:
        source = self._given
        if source is None:
            source = _new_session() if is_rejected or self._default_session is None else self._default_session
        credentials = source.get_credentials() if hasattr(source, "get_credentials") else source
        if credentials is None:
            raise no_credentials(self.remedy, "botocore found none")
        if self._given is None:
            self._default_session = source
        return AwsCredential(credentials)

    def _read(self, fetched: AwsCredential) -> AwsCredential:
        return fetched

    def _put(self, credential: AwsCredential, request: HttpRequest) -> None:
        """These are the steps of botocore's `add_auth`, which would also log the session token and the signature."""
        keys, now = credential.keys, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        own = {"x-amz-date": now, "x-amz-security-token": keys.token} if keys.token else {"x-amz-date": now}
        signed = {name: value for name, value in (own | dict(request.headers)).items() if value and _is_signed(name)}
        unsigned = SimpleNamespace(
            method=request.method,
            url=str(request.url),
            params={},
            headers=signed,
            body=request.content,
            context={"timestamp": now},
        )
        signer = credential.signer_class(keys, _SERVICE, request.location.require_region())
        signature = signer.signature(signer.string_to_sign(unsigned, signer.canonical_request(unsigned)), unsigned)
        names = ";".join(sorted({*signed, "host"}))
        authorization = (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(unsigned)}, SignedHeaders={names}, Signature={signature}"
        )
        request.authorize({**own, "authorization": authorization}, *credential.secrets, signature)


def chosen_region(given: object) -> str | None:
    """The region that a session was made with. Unlike that of its profile, it beats the variables."""
    session = _core_session(given)
    return session.instance_variables().get("region") if session else None


def _core_session(given: object) -> Any:
    session = getattr(given, "_session", given)  # boto3's wraps botocore's
    return session if hasattr(session, "instance_variables") else None


def _may_have_profile() -> bool:
    paths = (os.path.expandvars(os.environ.get(variable, usual)) for variable, usual in _FILES.items())
    return any(os.path.exists(os.path.expanduser(path)) for path in paths)


def _new_session() -> Any:
    try:
        import botocore.session
    except ImportError:
        raise missing_extra("bedrock", "set AWS_BEARER_TOKEN_BEDROCK") from None
    profiles = [name for name in ("AWS_DEFAULT_PROFILE", "AWS_PROFILE") if os.environ.get(name)]
    return botocore.session.Session({"profile": (None, profiles, None, None)})  # it would look for a profile named ""


def _is_signed(header: str) -> bool:
    """A proxy may rewrite the others."""
    return header in ("host", "content-type") or header.startswith("x-amz")
