"""Vercel's UI message stream, which `useChat` of the AI SDK speaks."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ..agent.loop import refusal
from ..client.run import AsyncRunStream, RunStream
from ..values.annotations import Citation
from ..values.errors import InvalidRequestError, malformed
from ..values.json import dumps, loads
from ..values.media import Media
from ..values.messages import ChatMessage, build_message
from ..values.parts import Part, Text, ToolCall
from ..values.replies import ChatResponse, RunResult
from .encoder import Encoder, delta_writer, sse
from .history import DISCARDED, Fields, PageCall, PageStep, is_same_json, read_file, shown_arguments
from .turn import Turn

_PACKED_REPLY = "data-llmbridge"
_END = b"data: [DONE]\n\n"
_FINISH_REASONS = {"stop": "stop", "length": "length", "content_filter": "content-filter", "tool_calls": "tool-calls"}
_OPEN_STATES = ("input-streaming", "input-available", "approval-requested", "approval-responded")
_REFUSED_KEYS = re.compile(r'"(__proto__|prototype)"\s*:')


class AiSdk(Turn):
    """One request of Vercel's `useChat`."""

    def __init__(self, body: Mapping[str, Any] | str | bytes, *, secret: str | bytes | None = None) -> None:
        super().__init__(body, secret=secret)
        self.headers["x-vercel-ai-ui-message-stream"] = "v1"

    def _encoder(self, run: RunStream[Any] | AsyncRunStream[Any]) -> Encoder:
        return _AiSdkEncoder(run, self._history, self._signer)

    def _read(self, body: Fields) -> list[ChatMessage | PageStep]:
        entries: list[ChatMessage | PageStep] = []
        for message in body.each("messages"):
            if entries and isinstance(entries[-1], PageStep):
                entries[-1].is_passed = True  # a stream can continue only the last message
            role = message.need("role", str)
            if role == "user" and "content" in message.raw and "parts" not in message.raw:
                raise InvalidRequestError(f"{message.path} has content and no parts, as in AG-UI: use web.AgUi")
            if role == "user":
                entries.append(build_message("user", filter(None, map(_user_part, message.each("parts")))))
            elif role == "assistant":
                entries += self._read_steps(message)
            elif role != "system":
                raise malformed(f"{message.path}.role", "system, user or assistant", role)
        return entries

    def _read_steps(self, message: Fields) -> list[PageStep]:
        steps = [PageStep()]
        for part in message.each("parts"):
            kind, step = part.need("type", str), steps[-1]
            if kind == "step-start":
                steps.append(PageStep())
            elif kind == "text":
                step.texts.append(part.need("text", str))
            elif kind == "file":
                _user_part(part)  # it is checked like any other, and the packed reply has the model's own
            elif kind == _PACKED_REPLY:
                step.reply = self._signer.unpack(part.need("data", str), "assistant", part.path)
            elif (kind.startswith("tool-") or kind == "dynamic-tool") and part.raw.get("errorText") != DISCARDED:
                step.calls.append(self._read_call(part, kind))
        return steps

    def _read_call(self, part: Fields, kind: str) -> PageCall:
        name = part.need("toolName", str) if kind == "dynamic-tool" else kind.removeprefix("tool-")
        given, state, approval = part.raw.get("input"), part.need("state", str), part.inner("approval")
        call = ToolCall(part.need("toolCallId", str), name, _as_text({} if given is None else given))
        shown = PageCall(call, is_whole=state != "input-streaming", was_asked=bool(approval.raw))
        if state.startswith("approval-"):
            shown.approval_id = approval.need("id", str)
        if state == "approval-responded":
            shown.decision = approval.need("approved", bool) or approval.get("reason", str) or False
        elif state == "output-denied":
            shown.result = call.result(refusal(approval.get("reason", str)), is_error=True)
        elif state == "output-error":
            shown.result = call.result(part.need("errorText", str), is_error=True)
        elif state == "output-available":
            shown.result = self._read_output(part, call)
        elif state not in _OPEN_STATES:
            raise malformed(f"{part.path}.state", "a state of a tool's part", state)
        return shown

    def _read_output(self, part: Fields, call: ToolCall) -> ChatMessage:
        """JavaScript rewrites JSON, so the packed result counts, unless the page has put another in its place."""
        output = _as_text(part.raw.get("output"))
        if packed := part.inner("resultProviderMetadata").inner("llmbridge").get("result", str):
            message = self._signer.unpack(packed, "tool", part.path)
            if message.tool_call_id == call.id and is_same_json(output, message.result.text):
                return message
        return call.result(output)


def _user_part(part: Fields) -> Part | None:
    kind = part.need("type", str)
    if kind == "text":
        return Text(part.need("text", str))
    if kind == "file":
        return read_file(part.need("url", str), part.get("mediaType", str), part.get("filename", str), part.path)
    if kind.startswith("data-"):  # the page's own state
        return None
    raise malformed(f"{part.path}.type", "text or file, in a user's message", kind)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)


def _as_value(text: str) -> Any:
    """A JSON object or list as itself, so that a page can lay it out, and anything else as text."""
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            if _client_can_parse(value := loads(text)):
                return value
    return text


def _client_can_parse(value: Any) -> bool:
    """The client fails the stream at a key that could reach a prototype, and at a number that JSON cannot hold."""
    try:
        return not _REFUSED_KEYS.search(json.dumps(value, allow_nan=False))
    except ValueError:
        return False


class _AiSdkEncoder(Encoder):
    """A run is one message of the page, and a call and its result are one part of it."""

    _count = 0  # of the texts and reasonings
    _is_in_step = False

    def start(self) -> bytes:
        return sse("start")  # with a new id, the page would show a continued message twice

    def step_start(self) -> bytes:
        earlier_end, self._is_in_step = self._step_end(), True
        return earlier_end + sse("start-step")

    def _step_end(self) -> bytes:
        return sse("finish-step") if self._is_in_step else b""

    def _part_start(self, kind: str) -> tuple[bytes, Callable[[str], bytes]]:
        self._count += 1
        return sse(f"{kind}-start", id=str(self._count)), delta_writer(f"{kind}-delta", "delta", id=str(self._count))

    def text_start(self) -> tuple[bytes, Callable[[str], bytes]]:
        return self._part_start("text")

    def reasoning_start(self) -> tuple[bytes, Callable[[str], bytes]]:
        return self._part_start("reasoning")

    def call_start(self, id: str, name: str) -> tuple[bytes, Callable[[str], bytes]]:
        start = sse("tool-input-start", toolCallId=id, toolName=name)
        return start, delta_writer("tool-input-delta", "inputTextDelta", toolCallId=id)

    def text_end(self) -> bytes:
        return sse("text-end", id=str(self._count))

    def reasoning_end(self) -> bytes:
        return sse("reasoning-end", id=str(self._count))

    def arguments_end(self, id: str) -> bytes:
        return b""

    def call_discarded(self, id: str, name: str) -> bytes:
        return sse("tool-input-error", toolCallId=id, toolName=name, input={}, errorText=DISCARDED)

    def source(self, citation: Citation) -> bytes:
        id = uuid.uuid4().hex
        if citation.url and citation.url.lower().startswith(("https://", "http://")):  # a page makes a link of it
            return sse("source-url", sourceId=id, url=citation.url, title=citation.title)
        return sse("source-document", sourceId=id, mediaType="text/plain", title=citation.title or citation.url or "")

    def reply_end(self, reply: ChatResponse[Any], packed: str) -> bytes:
        files = [part for part in reply.message.parts if isinstance(part, Media) and not part.url]
        events = [sse("file", url=file.any_url, mediaType=file.media_type) for file in files]
        events.append(sse(_PACKED_REPLY, data=packed))
        for call in reply.message.calls:
            fields = {"toolCallId": call.id, "toolName": call.name, "input": _as_value(shown_arguments(call))}
            if call.error or reply.stop_reason not in ("tool_calls", "pause"):  # the page would run a tool of its own
                events.append(sse("tool-input-error", **fields, errorText=call.error or "The reply was cut off."))
            else:
                events.append(sse("tool-input-available", **fields))
        return b"".join(events)

    def progress(self, id: str, value: Any) -> bytes:
        shown = value if _client_can_parse(value) else dumps(value)
        return sse("data-progress", data={"toolCallId": id, "value": shown}, transient=True)

    def result(self, message: ChatMessage) -> bytes:
        result = message.result
        shown = self._history.pending.get(result.call_id)
        if shown and shown.decision not in (True, None):
            return sse("tool-output-denied", toolCallId=result.call_id)
        if result.is_error:
            return sse("tool-output-error", toolCallId=result.call_id, errorText=result.text)
        output = _as_value(result.text)
        metadata = None if output == result.content else {"llmbridge": {"result": self._signer.pack(message)}}
        return sse("tool-output-available", toolCallId=result.call_id, output=output, providerMetadata=metadata)

    def finish(self, result: RunResult[Any], approval_ids: dict[str, str]) -> bytes:
        asks = [sse("tool-approval-request", toolCallId=id, approvalId=proof) for id, proof in approval_ids.items()]
        finish = sse("finish", finishReason=_FINISH_REASONS.get(result.stop_reason, "other"))
        return b"".join([*asks, self._step_end(), finish, _END])

    def error(self, kind: str, text: str) -> bytes:
        return sse("error", errorText=text) + _END
