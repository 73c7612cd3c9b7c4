"""One Chat Completions, Responses or Messages request from an SDK, as a call of a client, and its response."""

from __future__ import annotations

import copy
import math
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..adapters.streaming import Decoder
from ..client.call import ChatCall, FallbackChain
from ..client.operation import CallState
from ..client.streams import EVERY_KIND
from ..convert.request import ParsedRequest, refuse_held_state
from ..convert.writers import WRITERS
from ..convert.writers.base import HeldArguments, media_as_note, media_notes, status_of
from ..translation.reply.reader import ReplyReader
from ..translation.request.prepare import RenderedRequest
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.errors import InvalidRequestError, LlmError
from ..values.events import Done, Event, TextDelta, ToolCallDelta, ToolCallStart
from ..values.headers import clean_headers, comma_items
from ..values.json import Json, dumps
from ..values.replies import ChatResponse
from .call_ids import TURN_STORE, CallIdMap
from .relay import RELAYS, Relay

_HEADER_VALUE = re.compile(r"[!-~]+")
_RATE_LIMIT_HEADER = re.compile(r"(x|anthropic)-ratelimit-[a-z0-9-]+")

_ID_PREFIXES = {CHAT: "chatcmpl-", RESPONSES: "resp_", ANTHROPIC: "msg_"}
# A response cache knows the history and the model from the call. In the body, call ids differ from run to run.
_BESIDE_THE_KEY = ("messages", "input", "model", "stream", "stream_options")
# Fields that ask for a reply of a kind that cannot be written, each with what to pass instead.
_REFUSED = {
    "functions": "Pass tools and tool_choice.",
    "audio": "Ask for text.",
    "background": "Leave it out, and wait for the reply or stream it.",
}
# After this refusal, and no other, the anthropic package's tool runner sends the whole history instead.
_NO_THREADS = {"type": "error", "error": {"details": {"error_code": "thread_unsupported_request"}}}
_BETAS = "anthropic-beta"
PARAMETER_HEADERS = (_BETAS, "anthropic-workspace-id", "anthropic-user-profile-id")


class SdkResponse:
    """A plain response, ready for the SDK."""

    def __init__(self, body: Json, request_id: str | None = None, status: int = 200) -> None:
        self.status = status
        self.headers = headers_of("application/json", request_id)
        self.content = dumps(body).encode()


def headers_of(content_type: str, request_id: str | None) -> dict[str, str]:
    headers = {"content-type": content_type, "x-should-retry": "false"}  # the client has made its own retries
    if request_id and _HEADER_VALUE.fullmatch(request_id):
        headers["x-request-id"] = headers["request-id"] = request_id
    return headers


def _rate_limit_headers(reply: ChatResponse[Any]) -> dict[str, str]:
    """Code that paces itself reads these from the SDK's raw response."""
    stated = reply.headers.items()
    return {name: text for name, text in stated if _RATE_LIMIT_HEADER.fullmatch(name) and _HEADER_VALUE.fullmatch(text)}


def error_response(error: LlmError, protocol: str) -> SdkResponse:
    answer = SdkResponse(WRITERS[protocol].error_body(explained(error)), error.request_id, status_of(error))
    if error.retry_after is not None:
        answer.headers["retry-after"] = str(math.ceil(error.retry_after))
    return answer


def explained(error: LlmError) -> LlmError:
    """An SDK's error shows only a message. So that names who failed, and has the hint if this error has its own."""
    told = copy.copy(error)
    told.message = str(error) if error.hint == type(error).hint else f"{error}. {error.hint}"
    return told


def _refuse_unserved(body: Json, protocol: str) -> None:
    if body.get("thread"):
        hint = "Send the whole history in messages, without thread."
        raise InvalidRequestError("thread is kept by a server, and llmbridge has none", hint=hint, body=_NO_THREADS)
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


class SdkRequest(ParsedRequest):
    """An SDK's request, with the `headers` that are its parameters. `model` replaces the client's."""

    def __init__(self, body: Json, protocol: str, headers: Mapping[str, str], model: str | None) -> None:
        _refuse_unserved(body, protocol)
        super().__init__(body, protocol)
        self.headers = clean_headers(headers) if headers and protocol == ANTHROPIC else {}
        if model:
            self.options["model"] = model
        TURN_STORE.restore(self.history.messages)

    def __call__(self, rendered: RenderedRequest) -> None:
        super().__call__(rendered)
        target = rendered.target
        if rendered.output and rendered.output.is_wrapped:
            why = f'{target.name} needs an object, so the answer comes as {{"value": ...}}'
            rendered.report.add("schema_relaxed", "response_format", why)
        if rendered.output and not rendered.output.format:
            why = f"{target.name} is only told to answer in JSON, and may write more around it"
            rendered.report.add("schema_relaxed", "response_format", why)
        rendered.output = None  # the SDK judges the reply's JSON itself
        if target.protocol == CHAT and isinstance(options := rendered.body.get("stream_options"), dict):
            rendered.body["stream_options"] = options | {"include_usage": True}  # which meters need
        for name, value in self.headers.items():
            if target.protocol != ANTHROPIC:
                rendered.report.add("vendor_data_omitted", name, f"it has no meaning for {target.name}")
                continue
            if name == _BETAS:  # they add to the client's own
                value = ",".join(comma_items(rendered.headers.get(name), value))
            rendered.headers = rendered.headers | {name: value}


class SdkCall:
    """One call for an SDK. It writes the reply or its events in the request's protocol."""

    def __init__(self, chain: FallbackChain, body: Json, request: SdkRequest, timeout: float | None) -> None:
        protocol = self._protocol = request.source
        options = request.options if timeout is None else request.options | {"timeout": timeout}
        state = self._state = CallState(request.history, EVERY_KIND if request.is_stream else None)
        state.edit_request = request
        if any(route.store for route in chain.routes):
            fields = {name: body[name] for name in sorted(body) if name not in _BESIDE_THE_KEY}
            state.sdk_fields = {protocol: fields, **request.headers}
        self.is_stream = request.is_stream
        if self.is_stream:
            state.on_reader = self._watch
        self.call = ChatCall(chain, state, options)
        self._body = body
        self._writer = WRITERS[protocol](body, int(time.time()), gets_history_back=True)
        # Some servers repeat their ids, and LangGraph then replaces the earlier reply.
        self._id = _ID_PREFIXES[protocol] + secrets.token_hex(12)
        self._aliases: defaultdict[int, CallIdMap] = defaultdict(CallIdMap)  # by choice
        self._held = HeldArguments(None)  # a reply from the cache has its calls in their own form
        self._relay: Relay | None = None

    def _watch(self, reader: ReplyReader, rendered: RenderedRequest) -> None:
        """Get ready for an attempt's stream. One on the SDK's own wire is relayed, unless it must carry a summary."""
        self._held, self._relay = HeldArguments(rendered.toolset), None

        def relayed(decoder: Decoder) -> Decoder:
            self._relay = RELAYS[self._protocol](
                decoder, rendered, self._writer, self._body, self._id, self._aliases[0], self._so_far
            )
            return self._relay

        if rendered.target.protocol == self._protocol and not self._state.summary:
            reader.wrap_decoder(relayed)

    def answer(self, reply: ChatResponse[Any]) -> SdkResponse:
        answer = SdkResponse(self._writer.body(self._finished(reply)), reply.request_id)
        answer.headers |= _rate_limit_headers(reply)
        return answer

    def begin(self, first: Event) -> tuple[dict[str, str], bytes]:
        """A stream's headers and its first bytes."""
        so_far = self.call.partial()
        headers = headers_of("text/event-stream", so_far.request_id) | _rate_limit_headers(so_far)
        if self._relay and not self._relay.has_events:  # the reply came whole
            self._relay = None
        return headers, (b"" if self._relay else self._writer.begin(self._so_far)) + self.write(first)

    def write(self, event: Event) -> bytes:
        if self._relay:
            return self._relay.end(self._finished(event.response)) if type(event) is Done else self._relay.take()
        if type(event) is TextDelta:
            return self._writer.write(event)
        if type(event) is Done:
            notes = media_notes(event.response.message)
            noting = self._writer.write(TextDelta(notes)) if notes else b""
            return noting + self._writer.end(self._finished(event.response))
        shown = self._held.filter(event)
        if type(shown) is ToolCallDelta:
            shown = ToolCallDelta(self._aliases[0][shown.id], shown.text)
        elif type(shown) is ToolCallStart:
            shown = ToolCallStart(self._aliases[0][shown.id], shown.name)
        return self._writer.write(shown) if shown else b""

    def fail(self, error: LlmError) -> bytes:
        return (self._relay.take() if self._relay else b"") + self._writer.fail(explained(error))

    def _so_far(self) -> ChatResponse[Any]:
        return self._for_sdk(self.call.partial())

    def _for_sdk(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        """A copy, as on_attempt may have kept the reply."""
        shown = copy.copy(reply)
        shown.id = self._id
        if all(choice.message.plain and not choice.message.calls for choice in reply.choices):
            return shown
        shown.choices = [copy.copy(choice) for choice in reply.choices]
        for index, choice in enumerate(shown.choices):
            if choice.message.calls:
                choice.message = self._aliases[index].applied_to(choice.message)
            if not choice.message.plain:
                choice.message = choice.message.with_parts(map(media_as_note, choice.message.parts))
        return shown

    def _finished(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        shown = self._for_sdk(reply)
        for index, choice in enumerate(shown.choices):
            if choice.message.calls:
                TURN_STORE.keep(choice.message, self._aliases[index].own_ids())
        return shown
