"""`upload_over`: which upload serves a call's large part, who makes it, and what follows when it is gone."""

from __future__ import annotations

import copy
import json
import logging
import re
import time
from collections import Counter

from ...adapters.errors import missing_file
from ...adapters.uploads import LIFETIME, StoredFile, UploadFormat
from ...runtime.auth.base import Auth
from ...runtime.cache.in_flight import InFlight
from ...runtime.cache.store import Store, make_key
from ...runtime.deadline import Deadline, deadline_passed
from ...runtime.flow import Flow, done, without_events
from ...runtime.http.request import HttpRequest
from ...translation.reply.body import SHAPE_ERRORS
from ...translation.request.revise import Reviser
from ...translation.uploads import References, body_without_upload_ids
from ...values.errors import LlmError
from ...values.json import Json, standard_dumps
from ...values.media import Media
from ..operation import Plan
from ..route import Route, UploadRegistry
from .files import Files

logger = logging.getLogger("llmbridge")
_SPARE_SECONDS = 3600  # the end of a file's life, in which it might expire under a request
_INLINE_SECONDS = 3600.0  # after a server has shown that it takes no uploads, or no references
_LONGEST_SHARED_WAIT = 600.0  # the other call's event loop may have stopped
_MOST_LOSSES = 2  # of one file in one call, and then it goes inline
_REFUSALS = ("invalid_request", "not_found", "permission")
_IS_GONE = r"(?i)(?<![a-z])files?(?![a-z]).{0,80}(not.found|not.exist|expired|deleted)|(no such|unknown|expired) file\b"
_REFUSES_REFERENCES = r"(?i)file_?(id|uri|data)|source\.type|tag .file"


class Upload:
    """A file that a provider stores. `key` stands for its content, the address and the account."""

    def __init__(self, key: str, file: StoredFile, usable_until: float) -> None:
        self.key = key
        self.file = file
        self.usable_until = usable_until  # Unix seconds
        self.is_gone = False

    @property
    def is_usable(self) -> bool:
        return not self.is_gone and time.time() < self.usable_until

    def entry(self) -> bytes:
        """Its value in a response cache, which is a stored format."""
        usable_until = 0 if self.is_gone else int(self.usable_until)
        return standard_dumps({"id": self.file.id, "uri": self.file.uri, "usable_until": usable_until}).encode()


class UploadAccount:
    """An address and the credentials that one attempt was signed with, which own the files that it refers to."""

    def __init__(self, route: Route, plan: Plan, format: UploadFormat, auth: _FixedAuth, store: Store | None) -> None:
        self._route = copy.copy(route)
        self._route.auth, self._route.gates = auth, ()  # file routes have limits of their own
        self._target, self._auth = plan.target, auth
        self._format = format
        self.store = store

    def key(self, content: str = "") -> str:
        """That of an upload here, or with no content that of the account. It is a stored format."""
        target = self._target
        projects = [value for name in target.provider.header_env or () if (value := target.headers.get(name.lower()))]
        secrets = sorted({*self._auth.secrets, *target.secrets()})
        return make_key("upload", json.dumps([self._format.url, secrets, projects, content]).encode())

    def files(self, plan: Plan | None = None) -> Files:
        """Its files, under a call's timeout and deadline or else the client's."""
        route = self._route
        if plan is None:
            defaults = route.settings.defaults
            plan = Plan(route.settings, self._target, defaults, Deadline(defaults.get("deadline")), route.learned)
        return Files(route, plan, self._format)

    def read(self, key: str, deadline: Deadline | None = None) -> Flow[Upload | None]:
        """The upload that the response cache knows of."""
        if self.store is None or (value := (yield from self.store.get(key, deadline, expires=False))) is None:
            return None
        try:
            entry = json.loads(value)
            return Upload(key, StoredFile(str(entry["id"]), str(entry["uri"])), float(entry["usable_until"]))
        except SHAPE_ERRORS as error:
            self.store.warn("has an upload that cannot be read", type(error).__name__)
            return None

    def write(self, upload: Upload, deadline: Deadline | None = None) -> Flow[object]:
        return self.store.set(upload.key, upload.entry(), deadline) if self.store else done()


class _FixedAuth(Auth):
    """The credentials that `source` put on one request. A key function might give another account's the next time."""

    def __init__(self, source: Auth) -> None:
        self._source = source
        self._headers: dict[str, str] = {}
        self._refusal_hint: str | None = None
        self.secrets: list[str] = []

    def take(self, auth: Auth, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        """Hold from now on what `auth` would put on the request."""
        own = {name: value for name, value in request.headers.items() if name not in self._headers}
        signed = copy.copy(request)
        signed.headers, signed.secrets = own, []
        yield from auth.sign(signed, deadline)
        self._headers = {name: value for name, value in signed.headers.items() if value and name not in own}
        self._refusal_hint, self.secrets = signed.refusal_hint, signed.secrets

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        request.authorize(self._headers, *self.secrets)
        request.refusal_hint = self._refusal_hint
        return done()

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        if (renewed := (yield from self._source.renew(rejected, deadline))) is None:
            return None
        yield from self.take(renewed, rejected, deadline)
        return self


class PendingUpload(InFlight):
    """An upload that one call is making, and that others wait for."""

    has_failed = False  # as opposed to its call being cancelled or out of time

    def ends_in_time(self, deadline: Deadline) -> Flow[bool]:
        """Wait for it. False if the waiting call has to make an upload of its own."""
        yield from self.wait(Deadline(deadline.limit(_LONGEST_SHARED_WAIT)))
        if deadline.has_passed:
            raise deadline_passed("the call's deadline passed while its file was uploaded")
        return self.has_ended


class Uploader:
    """One call's uploads at one provider. `first` is the route of the client that was called."""

    def __init__(self, route: Route, first: Route, plan: Plan, reviser: Reviser, references: References) -> None:
        self._route, self._first, self._plan, self._reviser = route, first, plan, reviser
        self._references = references
        self._registry = route.uploads
        self._used: dict[str, Upload] = {}  # by the latest request, by content
        self._inline: set[str] = set()  # the contents that go as bytes
        self._losses: Counter[str] = Counter()
        self._kinds: dict[str, str] = {}  # of each content's reference: the account, wire, model and media type
        self._refused_kinds: list[str] = []  # until the next answer shows whether the bytes do better
        self._can_fail_over = False

    @property
    def ids(self) -> list[str]:
        """Those that the latest request refers to."""
        return [upload.file.id for upload in self._used.values()]

    def without_ids(self, body: Json) -> Json:
        return body_without_upload_ids(body, self.ids) if self._used else body

    def has_large_parts(self) -> bool:
        self._used = {}  # a new attempt begins
        return bool(self._references.parts_in(self._reviser.rendered()))

    def upload(self, request: HttpRequest, auth: Auth, can_fail_over: bool) -> Flow[Auth]:
        """Give each large part a file, or else send it inline. The result must sign the request that follows."""
        references, target, fixed = self._references, self._plan.target, _FixedAuth(self._route.auth)
        self._can_fail_over = can_fail_over
        yield from fixed.take(auth, request, self._plan.deadline)
        account = UploadAccount(
            self._route, self._plan, references.format, fixed, self._first.store or self._route.store
        )
        for content, media in references.parts_in(self._reviser.rendered()).items():
            kind = self._kinds[content] = f"{account.key()} {target.protocol} {target.model} {media.media_type}"
            if self._registry.inline_until.get(kind, 0) > time.monotonic():
                self._inline.add(content)
            # A stream's `with` block must begin with the reply, and not with the answer to an upload.
            upload = None if content in self._inline else (yield without_events(self._find(account, content, media)))
            if upload:
                self._used[content] = upload
            if references.use(content, upload.file if upload else None):
                self._reviser.prepare_again()
        return fixed

    def _find(self, account: UploadAccount, content: str, media: Media) -> Flow[Upload | None]:
        registry, key = self._registry, account.key(content)
        while True:
            known: Upload | None = registry.known.get(key)
            if known and known.is_usable and known.file.is_ready:
                return known
            if registry.inline_until.get(account.key(), 0) > time.monotonic():
                return None
            other = registry.pending.setdefault(key, own := PendingUpload())
            if other is own or not (yield from other.ends_in_time(self._plan.deadline)):
                break
            if other.has_failed:
                return None
        registry.pending[key] = own
        try:
            return (yield from self._make(account, content, media))
        except LlmError as error:
            if self._plan.deadline.has_passed:
                raise
            fails_over = self._can_fail_over and error.retryable
            own.has_failed = not (fails_over and error.error_type == "rate_limit")  # those who wait stay, and try again
            if fails_over:
                raise
            logger.warning("a file goes to %s inline, as its upload failed: %r", self._plan.target.name, str(error))
            return None
        finally:
            if registry.pending.get(key) is own:
                registry.pending.pop(key, None)
            own.end()

    def _make(self, account: UploadAccount, content: str, media: Media) -> Flow[Upload | None]:
        registry, deadline, files = self._registry, self._plan.deadline, account.files(self._plan)
        files.can_fail_over = self._can_fail_over
        upload = registry.known.get(key := account.key(content))  # one that is still being processed will do
        if not (upload and upload.is_usable):
            cached = yield from account.read(key, deadline)
            if cached and cached.is_usable and not (upload and upload.file.id == cached.file.id):
                registry.known[key] = cached
                return cached
            usable_until = time.time() + LIFETIME - _SPARE_SECONDS
            if (file := (yield from files.upload(media))) is None:
                logger.info("%s has no file routes, so files go inline", self._plan.target.name)
                registry.inline_until[account.key()] = time.monotonic() + _INLINE_SECONDS
                return None
            upload = Upload(account.key(content), file, usable_until)  # the credentials may have been renewed
            registry.known[key] = registry.known[upload.key] = upload
            for each in (registry, self._first.uploads):  # a fallback Client has a registry of its own
                each.made[upload] = account
                _forget_expired(each)
        try:
            upload.file = yield from files.wait_until_ready(upload.file)
        except LlmError:
            upload.is_gone = not deadline.has_passed
            raise
        yield from account.write(upload, deadline)
        return upload

    def on_reply(self) -> None:
        for kind in self._refused_kinds:
            self._registry.inline_until[kind] = time.monotonic() + _INLINE_SECONDS

    def on_error(self, error: LlmError) -> bool:
        """Whether the error is about a reference, so that the request is to be sent again with another or the bytes."""
        if error.error_type not in _REFUSALS:
            return False
        self._refused_kinds = []
        if not self._used:
            return False
        said = f"{error.message} {error.param} {error.body}"
        words = set(re.findall(r"[\w-]+", said))
        lost = [content for content, each in self._used.items() if words >= set(re.findall(r"[\w-]+", each.file.id))]
        if not lost:
            missing = missing_file(error.status_code, error.message)
            if missing and missing.encode() in self._reviser.rendered().content:  # the caller wrote that id
                return False
            if re.search(_IS_GONE, said):
                lost = list(self._used)
            elif re.search(_REFUSES_REFERENCES, said):
                logger.warning("files go to %s inline, after %r", self._plan.target.name, str(error))
                self._inline.update(self._used)
                self._refused_kinds = [self._kinds[content] for content in self._used]
                return True
        for content in lost:
            logger.info("uploading a file again after %r", str(error))
            self._used[content].is_gone = True
            self._losses[content] += 1
            if self._losses[content] >= _MOST_LOSSES:
                self._inline.add(content)
        return bool(lost)


def _forget_expired(registry: UploadRegistry) -> None:
    """Once an hour, so that many uploads cost no more than their number."""
    if (oldest := time.time() - _SPARE_SECONDS) < registry.pruned_at:
        return
    registry.pruned_at = time.time()
    for key, upload in registry.known.copy().items():
        if upload.usable_until < oldest:
            registry.known.pop(key, None)
    for upload in registry.made.copy():
        if upload.usable_until < oldest:
            registry.made.pop(upload, None)


def delete_uploads(registry: UploadRegistry) -> Flow[int]:
    """The number that were deleted. One failure does not keep the others from it, and is raised at the end."""
    count, failures = 0, []
    for upload, account in registry.made.copy().items():
        try:
            count += yield from account.files().delete(upload.file)
        except LlmError as error:
            failures.append(error)
            continue
        upload.is_gone = True
        registry.made.pop(upload, None)
        if (cached := (yield from account.read(upload.key))) and cached.file.id == upload.file.id:
            yield from account.write(upload)
    if failures:
        failures[0].hint = f"{count} were deleted, and {len(failures)} were not. Call delete_uploads() again for those."
        raise failures[0]
    return count
