"""A provider's file routes: an upload, the wait until it is processed, and its deletion."""

from __future__ import annotations

from ...adapters.errors import missing_file
from ...adapters.uploads import FileRequest, FileResponse, StoredFile, UploadFormat
from ...runtime.deadline import deadline_passed
from ...runtime.flow import Flow, sleep
from ...runtime.http.request import HttpRequest, LargeRequest
from ...translation.reply.body import SHAPE_ERRORS, BodyReader
from ...values.errors import APITimeoutError, LlmError, ProtocolError, ServerError
from ...values.headers import scrub
from ...values.media import Media
from ..attempts import run_operation
from ..operation import Operation, Plan
from ..route import Route

NO_SUCH_ROUTE = (404, 405, 501)
_FIRST_POLL, _LONGEST_POLL, _LONGEST_PROCESSING = 0.2, 5.0, 600.0  # seconds


class FileOperation(Operation[FileResponse]):
    """One request to a provider's file routes."""

    kind = "file"
    sent: HttpRequest | None = None

    def __init__(self, plan: Plan, request: FileRequest) -> None:
        super().__init__(plan)
        self._request = request

    def request(self) -> HttpRequest:
        request, target = self._request, self.plan.target
        headers = {**target.headers, "idempotency-key": None, **request.headers}  # a caller's key stands for the chat
        head = self.plan.request(request.method, target.endpoint.full_url(request.url), headers=headers)
        self.sent = LargeRequest(head, request.body)
        return self.sent

    def result(self, reader: BodyReader) -> FileResponse:
        if refusal := reader.refusal():
            refusal.retryable &= reader.status not in NO_SUCH_ROUTE
            raise refusal
        if (needed := self._request.needed_header) and needed not in reader.headers:
            raise ServerError(f"the answer to a piece of an upload lacks {needed}")
        return FileResponse({} if reader.is_empty else reader.json(), reader.headers)


class Files:
    """One account's files at one provider. Each request has the plan's retries, timeout and deadline."""

    can_fail_over = False  # another replica can take over, so nothing is retried here

    def __init__(self, route: Route, plan: Plan, format: UploadFormat) -> None:
        self._route = route
        self._plan = plan
        self._format = format
        self._secrets: list[str] = []

    def upload(self, media: Media) -> Flow[StoredFile | None]:
        """None if the server has no file routes."""
        steps = self._format.upload(media)
        try:
            response = yield from self._send(next(steps))
        except LlmError as error:
            if error.status_code in NO_SUCH_ROUTE:
                return None
            raise
        while True:
            try:
                request = steps.send(response)
            except StopIteration as stop:
                file: StoredFile = stop.value
                return file
            except SHAPE_ERRORS as error:
                raise self._unusable(error) from None
            response = yield from self._send(request)

    def wait_until_ready(self, file: StoredFile) -> Flow[StoredFile]:
        deadline, pause, waited = self._plan.deadline, _FIRST_POLL, 0.0
        while not file.is_ready:
            if waited > _LONGEST_PROCESSING:
                raise APITimeoutError(f"the file was not processed in {_LONGEST_PROCESSING:.0f} s")
            yield sleep(deadline.limit(pause) or pause)
            if deadline.has_passed:
                raise deadline_passed("the call's deadline passed while the provider processed its file")
            pause, waited = min(2 * pause, _LONGEST_POLL), waited + pause
            response = yield from self._send(FileRequest("GET", self._format.file_url(file)))
            try:
                file = self._format.parse_file(response.body)
            except SHAPE_ERRORS as error:
                raise self._unusable(error) from None
        return file

    def delete(self, file: StoredFile) -> Flow[bool]:
        """False if it was gone already."""
        try:
            yield from self._send(FileRequest("DELETE", self._format.file_url(file)))
        except LlmError as error:
            if error.status_code in (404, 410) or missing_file(error.status_code, error.message):
                return False
            raise
        return True

    def _send(self, request: FileRequest) -> Flow[FileResponse]:
        operation = FileOperation(self._plan, request)
        operation.is_repeatable = not self.can_fail_over
        response = yield from run_operation(self._route, operation)
        self._secrets = self._plan.secrets(operation.sent)
        return response

    def _unusable(self, error: Exception) -> ProtocolError:
        why = f"the answer lacks {error}" if isinstance(error, KeyError) else str(error)
        return ProtocolError(scrub(f"the uploaded file cannot be used: {why}", self._secrets))
