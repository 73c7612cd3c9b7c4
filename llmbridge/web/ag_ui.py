"""AG-UI, the protocol of CopilotKit and of `@ag-ui/client`."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

from ..client.run import AsyncRunStream, RunStream
from ..convert.signatures import PACKED_PREFIX
from ..values.annotations import Citation
from ..values.errors import InvalidRequestError, malformed
from ..values.json import without
from ..values.media import Image
from ..values.messages import ChatMessage, build_message
from ..values.parts import Part, Text, ToolCall, ToolResult
from ..values.replies import ChatResponse, RunResult
from .encoder import Encoder, delta_writer, sse
from .history import DISCARDED, Fields, PageCall, PageHistory, PageStep, is_same_json, read_file, shown_arguments
from .proofs import Signer, call_id_in
from .turn import Turn

_LEFT_OUT = ("system", "developer", "reasoning", "activity")
_DECIDED = "decided-"  # begins the id of a result that came after a pause, since the page keeps no other mark of that


class AgUi(Turn):
    """One request of an AG-UI client."""

    def _encoder(self, run: RunStream[Any] | AsyncRunStream[Any]) -> Encoder:
        return _AgUiEncoder(run, self._history, self._signer, self._ids)

    def _read(self, body: Fields) -> list[ChatMessage | PageStep]:
        self._ids = {name: body.get(name, str) or uuid.uuid4().hex for name in ("threadId", "runId")}
        entries: list[ChatMessage | PageStep] = []
        calls: dict[str, PageCall] = {}
        for message in body.each("messages"):
            role = message.need("role", str)
            if role == "user" and "parts" in message.raw and "content" not in message.raw:
                raise InvalidRequestError(f"{message.path} has parts and no content, as from useChat: use web.AiSdk")
            if role == "user":
                entries.append(build_message("user", _read_content(message)))
            elif role == "assistant":
                entries.append(step := self._read_step(message))
                calls.update((shown.call.id, shown) for shown in step.calls)
            elif role == "tool":
                self._read_result(message, calls)
            elif role not in _LEFT_OUT:
                raise malformed(f"{message.path}.role", "a role of AG-UI", role)
        for answer in body.each("resume") if body.get("resume", list) else ():
            approval_id, payload = answer.need("interruptId", str), answer.raw.get("payload")
            is_approved = answer.need("status", str) == "resolved" and _approves(payload)
            if shown := calls.get(call_id_in(approval_id) or approval_id):
                shown.approval_id, shown.decision = approval_id, is_approved and shown.decision is not False
        return entries

    def _read_step(self, message: Fields) -> PageStep:
        step = PageStep([message.get("content", str) or ""], reply=self._unpacked(message, "assistant"))
        for written in message.each("toolCalls") if message.get("toolCalls", list) else ():
            function = written.inner("function")
            call = ToolCall(written.need("id", str), function.need("name", str), function.need("arguments", str))
            step.calls.append(PageCall(call, is_whole=bool(call.raw_arguments) and not call.error))
        return step

    def _read_result(self, message: Fields, calls: dict[str, PageCall]) -> None:
        id, error = message.need("toolCallId", str), message.get("error", str)
        parts = [] if error and not message.raw.get("content") else _read_content(message)
        parts += [Text(error)] if error else []
        result = ToolResult(id, parts, bool(error))
        if (shown := calls.get(id)) is None or shown.result:
            return
        shown.is_whole = result.text != DISCARDED
        if shown.is_whole:
            packed = self._unpacked(message, "tool")
            if packed and (packed.tool_call_id, packed.result.text) == (id, result.text):
                result = packed.result
            elif all(type(part) is Text for part in parts):
                result.content = result.text
            shown.result = build_message("tool", [result])
            shown.was_asked = (message.get("id", str) or "").startswith(_DECIDED)

    def _unpacked(self, message: Fields, role: str) -> ChatMessage | None:
        packed = message.get("encryptedValue", str) or ""
        return self._signer.unpack(packed, role, message.path) if packed.startswith(PACKED_PREFIX) else None


def _approves(payload: object) -> bool:
    """Any other field, such as edited arguments, would be a condition that the server cannot meet."""
    return isinstance(payload, dict) and payload.keys() == {"approved"} and payload["approved"] is True


def _read_content(message: Fields) -> list[Part]:
    if isinstance(content := message.raw.get("content"), str):
        return [Text(content)]
    if not isinstance(content, list):
        raise malformed(f"{message.path}.content", "a string or a list of parts", content)
    return [_read_part(part) for part in message.each("content")]


def _read_part(part: Fields) -> Part:
    kind = part.need("type", str)
    if kind == "text":
        return Text(part.need("text", str))
    if kind not in ("image", "audio", "video", "document"):
        raise malformed(f"{part.path}.type", "text, image, audio, video or document", kind)
    source = part.inner("source")
    form, value, media_type = source.need("type", str), source.need("value", str), source.get("mimeType", str)
    if form not in ("data", "url"):
        raise malformed(f"{source.path}.type", "data or url", form)
    url = f"data:;base64,{value}" if form == "data" and not value.startswith("data:") else value
    metadata = part.raw.get("metadata")
    filename = metadata.get("filename") if isinstance(metadata, dict) else None
    file = read_file(url, media_type, filename if isinstance(filename, str) else None, source.path)
    return Image(url=file.url) if kind == "image" and file.media_type is None else file


class _AgUiEncoder(Encoder):
    """A step's text and calls are one message. Its reasoning is another, as is each result."""

    def __init__(
        self, run: RunStream[Any] | AsyncRunStream[Any], history: PageHistory, signer: Signer, ids: dict[str, str]
    ) -> None:
        super().__init__(run, history, signer)
        self._ids = ids
        self._prefix = uuid.uuid4().hex
        self._count = 0
        self._message_id = self._reasoning_id = ""
        self._arguments: dict[str, list[str]] = {}  # what the page has of each call of this step
        self._owners = dict.fromkeys(history.shown, "")  # the page keeps a call in the first message that had its id

    def _new_id(self) -> str:
        self._count += 1
        return f"{self._prefix}-{self._count}"

    def start(self) -> bytes:
        return sse("RUN_STARTED", **self._ids)

    def step_start(self) -> bytes:
        self._message_id, self._arguments = self._new_id(), {}
        return b""

    def text_start(self) -> tuple[bytes, Callable[[str], bytes]]:
        start = sse("TEXT_MESSAGE_START", messageId=self._message_id, role="assistant")
        return start, delta_writer("TEXT_MESSAGE_CONTENT", "delta", messageId=self._message_id)

    def reasoning_start(self) -> tuple[bytes, Callable[[str], bytes]]:
        id = self._reasoning_id = self._new_id()
        start = sse("REASONING_START", messageId=id) + sse("REASONING_MESSAGE_START", messageId=id, role="reasoning")
        return start, delta_writer("REASONING_MESSAGE_CONTENT", "delta", messageId=id)

    def call_start(self, id: str, name: str) -> tuple[bytes, Callable[[str], bytes]]:
        write, pieces = delta_writer("TOOL_CALL_ARGS", "delta", toolCallId=id), self._arguments.setdefault(id, [])
        pieces.clear()
        self._owners.setdefault(id, self._message_id)

        def write_and_note(text: str) -> bytes:
            pieces.append(text)
            return write(text)

        start = sse("TOOL_CALL_START", toolCallId=id, toolCallName=name, parentMessageId=self._message_id)
        return start, write_and_note

    def text_end(self) -> bytes:
        return sse("TEXT_MESSAGE_END", messageId=self._message_id)

    def reasoning_end(self) -> bytes:
        id = self._reasoning_id
        return sse("REASONING_MESSAGE_END", messageId=id) + sse("REASONING_END", messageId=id)

    def arguments_end(self, id: str) -> bytes:
        return sse("TOOL_CALL_END", toolCallId=id)

    def call_discarded(self, id: str, name: str) -> bytes:
        result = sse("TOOL_CALL_RESULT", messageId=self._new_id(), toolCallId=id, content=DISCARDED)
        return self._replace_arguments(id, name, "{}") + result  # a page parses the arguments of a call that has ended

    def _replace_arguments(self, id: str, name: str, arguments: str) -> bytes:
        start, write = self.call_start(id, name)
        return start + write(arguments) + self.arguments_end(id)

    def source(self, citation: Citation) -> bytes:
        value = without({"url": citation.url, "title": citation.title, "quote": citation.quote})
        return sse("CUSTOM", name="source", value=value)

    def reply_end(self, reply: ChatResponse[Any], packed: str) -> bytes:
        events = []
        for call in reply.message.calls:
            # The user must see the arguments that will run, and the deltas may have had the names sent to the vendor.
            if not is_same_json("".join(self._arguments.get(call.id, ())), shown_arguments(call)):
                events.append(self._replace_arguments(call.id, call.name, shown_arguments(call)))
        has_message = self._has_shown_text or any(self._owners[id] == self._message_id for id in self._arguments)
        if not has_message:  # the packed reply needs one to be kept on
            events += [self.text_start()[0], self.text_end()]
        return b"".join([*events, _packed_event(self._message_id, packed)])

    def progress(self, id: str, value: Any) -> bytes:
        return sse("CUSTOM", name="progress", value={"toolCallId": id, "value": value})

    def result(self, message: ChatMessage) -> bytes:
        result = message.result
        id = _DECIDED * (result.call_id in self._history.pending) + self._new_id()
        event = sse("TOOL_CALL_RESULT", messageId=id, toolCallId=result.call_id, content=result.text)
        is_only_text = isinstance(result.content, str) and not result.is_error
        return event if is_only_text else event + _packed_event(id, self._signer.pack(message))

    def finish(self, result: RunResult[Any], approval_ids: dict[str, str]) -> bytes:
        asks = [{"id": proof, "reason": "tool_call", "toolCallId": id} for id, proof in approval_ids.items()]
        return sse("RUN_FINISHED", **self._ids, outcome={"type": "interrupt", "interrupts": asks} if asks else None)

    def error(self, kind: str, text: str) -> bytes:
        return sse("RUN_ERROR", message=text, code=kind)


def _packed_event(message_id: str, packed: str) -> bytes:
    return sse("REASONING_ENCRYPTED_VALUE", subtype="message", entityId=message_id, encryptedValue=packed)
