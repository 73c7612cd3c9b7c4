"""An HTTP body, read within bounds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...adapters.errors import error_from_body, error_from_bytes
from ...adapters.streaming import SIZE_LIMIT, too_large
from ...values.errors import InvalidRequestError, LlmError, ProtocolError
from ...values.events import Event
from ...values.json import Json, loads, standard_loads

# What reading a vendor's JSON raises when it does not have the shape that it should.
SHAPE_ERRORS = (TypeError, AttributeError, LookupError, ValueError, RecursionError, InvalidRequestError)
_SHORT_BODY = 8192
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "mistral-correlation-id", "x-amzn-requestid")


class BodyReader:
    """The reader of one response that is a JSON object, or an error."""

    def __init__(self) -> None:
        self.status: int | None = None
        self.headers: Mapping[str, str] = {}
        self.is_done = False  # all that matters has come, though the body may not have ended
        self.is_streaming = False
        self._chunks: list[bytes] = []
        self._size = 0

    @property
    def request_id(self) -> str | None:
        for name in _REQUEST_ID_HEADERS:
            if name in self.headers:
                return self.headers[name]
        return None

    @property
    def is_empty(self) -> bool:
        return not self._size

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.headers = status, headers
        if 300 <= status < 400:
            address = headers.get("location", "nowhere").partition("?")[0]
            raise ProtocolError(
                f"the server redirects to {address}, and redirects are not followed, as they would carry the key",
                hint="If you trust that address, use it as base_url.",
            )

    def feed(self, chunk: bytes) -> Iterator[Event]:
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > SIZE_LIMIT:
            self._chunks.clear()
            raise too_large("the body")
        return iter(())

    def last_events(self) -> Iterator[Event]:
        return iter(())

    def attach_partial(self, error: LlmError) -> None:
        """Give the error whatever of use had arrived."""

    def refusal(self) -> LlmError | None:
        """The error that the status and the body so far stand for, if the status is one."""
        if self.status is None or self.status < 400:
            return None
        return error_from_bytes(self.status, b"".join(self._chunks), self.headers.get("x-amzn-errortype", ""))

    def json(self, list_field: str | None = None) -> Json:
        """The body, once it has ended. With `list_field`, a bare list is taken as that field."""
        if refusal := self.refusal():
            raise refusal
        content = b"".join(self._chunks)
        try:
            body = standard_loads(content) if len(content) <= _SHORT_BODY else loads(content)
        except ValueError as error:
            raise not_a_reply(f"it is not JSON ({error})" if content.strip() else "it is empty", content) from None
        first = body[0] if isinstance(body, list) and body else body
        if isinstance(first, dict) and is_error(first):
            raise error_from_body(self.status or 200, body)
        if list_field and isinstance(body, list):
            return {list_field: body}
        if not isinstance(body, dict):
            raise not_a_reply("it is not a JSON object", content)
        return body


def is_error(fields: Json) -> bool:
    """Whether a body or an event that came under status 200 reports a failure."""
    kind = fields.get("type")
    return "error" in (kind, fields.get("object")) or (kind is None and bool(fields.get("error")))


def not_a_reply(why: str, content: bytes) -> ProtocolError:
    text = content[:2000].decode(errors="replace")
    words = text[:200].split()[: -1 if len(text) > 200 else None]  # never part of a word, which may be a key
    start = f"; it begins: {' '.join(words)}" if words else ""
    return ProtocolError(
        f"the server's answer is not a reply: {why}{start}", body=text if len(content) <= 2000 else None
    )
