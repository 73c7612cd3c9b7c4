"""One Chat Completions, Responses or Messages request from an SDK, as a call of a client, and its response."""

from __future__ import annotations

import copy
import math
import re
import secrets
import time
from collections import defaultdict
from typing import Any

from ..client.call import ChatCall, FallbackChain
from ..client.operation import CallState
from ..client.streams import EVERY_KIND
from ..convert.request import ParsedRequest, asks_nothing, refuse_held_state
from ..convert.writers import WRITERS
from ..convert.writers.base import noted, status_of
from ..translation.request.prepare import RenderedRequest
from ..translation.request.toolset import Toolset
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.errors import InvalidRequestError, LlmError
from ..values.events import Done, Event, TextDelta, ToolCallDelta, ToolCallEnd, ToolCallStart
from ..values.json import Json, dumps
from ..values.media import Media
from ..values.parts import text_of
from ..values.replies import ChatResponse
from .call_ids import MEMORY, CallIdMap

_HEADER_VALUE = re.compile(r"[!-~]+")

_ID_PREFIXES = {CHAT: "chatcmpl-", RESPONSES: "resp_", ANTHROPIC: "msg_"}
# A response cache knows the history and the model from the call. In the body, call ids differ from run to run.
_BESIDE_THE_KEY = ("messages", "input", "model", "stream", "stream_options")
# Fields that ask for a reply of a kind that cannot be written, each with what to pass instead.
_REFUSED = {
    "functions": "Pass tools and tool_choice.",
    "thread": "Leave it out, and send the whole history in messages.",
    "audio": "Ask for text.",
    "background": "Leave it out, and wait for the reply or stream it.",
}


class SdkResponse:
    def __init__(self, body: Json, request_id: str | None = None, status: int = 200) -> None:
        self.status = status
        self.headers = headers_of("application/json", request_id)
        self.content = dumps(body).encode()


def headers_of(content_type: str, request_id: str | None) -> dict[str, str]:
    headers = {"content-type": content_type, "x-should-retry": "false"}  # the client has made its own retries
    if request_id and _HEADER_VALUE.fullmatch(request_id):
        headers["x-request-id"] = headers["request-id"] = request_id
    return headers


def refusal(error: LlmError, protocol: str) -> SdkResponse:
    answer = SdkResponse(WRITERS[protocol].error_body(explained(error)), error.request_id, status_of(error))
    if error.retry_after is not None:
        answer.headers["retry-after"] = str(math.ceil(error.retry_after))
    return answer


def explained(error: LlmError) -> LlmError:
    """An SDK's error shows only a message. So that names who failed, and has the hint if this error has its own."""
    told = copy.copy(error)
    told.message = str(error) if error.hint == type(error).hint else f"{error}. {error.hint}"
    return told


def read_request(body: Json, protocol: str) -> ParsedRequest:
    refuse_held_state(body, protocol, "llmbridge has no server")
    for name, hint in _REFUSED.items():
        if body.get(name):
            raise InvalidRequestError(f"{name} is not served through llmbridge", hint=hint)
    items = body.get("input")
    if isinstance(items, list) and any(
        isinstance(item, dict) and item.get("type") == "item_reference" for item in items
    ):
        raise InvalidRequestError(
            "item_reference names an item that a server holds, and llmbridge has no server",
            hint="Send the item itself in input.",
        )
    parsed = ParsedRequest(body, protocol)
    parsed.make_portable()
    parsed.extra_fields = {name: value for name, value in parsed.extra_fields.items() if not asks_nothing(name, value)}
    MEMORY.restore(parsed.history.messages)
    return parsed


class SdkCall:
    """Makes the call, and writes its reply or its events in the request's protocol."""

    def __init__(self, chain: FallbackChain, body: Json, protocol: str, timeout: float | None) -> None:
        parsed = self._parsed = read_request(body, protocol)
        if timeout is not None:
            parsed.options["timeout"] = timeout
        state = CallState(parsed.history, EVERY_KIND if parsed.is_stream else None)
        state.edit_request = self._amend
        state.sdk_fields = {protocol: {name: body[name] for name in sorted(body) if name not in _BESIDE_THE_KEY}}
        self._toolset: Toolset | None = None  # a reply from the cache has none, and its calls are in their own form
        self.is_stream = parsed.is_stream
        self.call = ChatCall(chain, state, parsed.options)
        self._writer = WRITERS[protocol](body, int(time.time()))
        # Some servers repeat their ids, and LangGraph then replaces the earlier reply.
        self._id = _ID_PREFIXES[protocol] + secrets.token_hex(12)
        self._aliases: defaultdict[int, CallIdMap] = defaultdict(CallIdMap)  # by choice
        self._held_calls: set[str] = set()  # their arguments wait for the end, when they have the tool's own form

    def _amend(self, rendered: RenderedRequest) -> None:
        self._toolset = rendered.toolset
        if rendered.output and rendered.output.is_wrapped:
            why = f'{rendered.target.name} needs an object, so the answer comes as {{"value": ...}}'
            rendered.report.add("schema_relaxed", "response_format", why)
        rendered.output = None  # the SDK judges the reply's JSON itself
        if kept := self._parsed.kept_fields(rendered):
            rendered.amend(kept)

    def answer(self, reply: ChatResponse[Any]) -> SdkResponse:
        return SdkResponse(self._writer.body(self._finished(reply)), reply.request_id)

    def begin(self, first: Event) -> tuple[dict[str, str], bytes]:
        """A stream's headers and its first bytes."""
        headers = headers_of("text/event-stream", self.call.partial().request_id)
        return headers, self._writer.begin(lambda: self._shown(self.call.partial())) + self.write(first)

    def write(self, event: Event) -> bytes:
        if type(event) is ToolCallDelta:
            if event.id in self._held_calls:
                return b""
            event = ToolCallDelta(self._aliases[0][event.id], event.text)
        elif type(event) is ToolCallEnd and event.call.id in self._held_calls:
            event = ToolCallDelta(self._aliases[0][event.call.id], event.call.raw_arguments)
        elif type(event) is ToolCallStart:
            if self._toolset and self._toolset.changes_arguments(event.name):
                self._held_calls.add(event.id)
            event = ToolCallStart(self._aliases[0][event.id], event.name)
        elif type(event) is Done:
            notes = text_of(noted(part) for part in event.response.message.parts if isinstance(part, Media))
            noting = self._writer.write(TextDelta(notes)) if notes else b""
            return noting + self._writer.end(self._finished(event.response))
        return self._writer.write(event)

    def fail(self, error: LlmError) -> bytes:
        return self._writer.fail(explained(error))

    def _shown(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        """A copy, as on_attempt may have kept the reply."""
        shown = copy.copy(reply)
        shown.id = self._id
        shown.choices = [copy.copy(choice) for choice in reply.choices]
        for index, choice in enumerate(shown.choices):
            if choice.message.calls:
                choice.message = self._aliases[index].shown(choice.message)
            if not choice.message.plain:
                choice.message = choice.message.with_parts(map(noted, choice.message.parts))
        return shown

    def _finished(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        shown = self._shown(reply)
        for index, choice in enumerate(shown.choices):
            if choice.message.calls:
                MEMORY.keep(choice.message, self._aliases[index].own_ids())
        return shown
