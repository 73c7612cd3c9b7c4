"""A reply as Anthropic Messages."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from ...adapters.anthropic.request import write_block
from ...adapters.fields import inner, listed
from ...values.annotations import Citation
from ...values.base import ANTHROPIC
from ...values.errors import LlmError, ServerError
from ...values.events import Event, ReasoningDelta
from ...values.forms.dicts import KEY
from ...values.json import Json, objects, without
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Summary, Text, ToolCall, with_native
from ...values.usage import Usage
from ..options import THINKING_OFF
from ..signatures import needs_packing, pack_turn, signed_data
from .base import Block, BlockWriter, Reply, anthropic_error, filled, media_as_note, own_word, sse

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "content_filter": "refusal", "pause": "pause_turn"}
_FULL_WINDOW = ("model_context_window_exceeded", "model_length")
PACKED_FIELDS = {"thinking": "signature", "redacted_thinking": "data"}


class AnthropicWriter(BlockWriter):
    """The writer of Anthropic Messages. It packs a turn only where the history comes back through llmbridge.

    Code that asked for no thinking takes the first block for the answer. So it is shown no other wire's reasoning.
    """

    protocol = ANTHROPIC
    _index = -1
    _text_index: int | None = None  # of the latest text block
    _citation_count = 0  # of those that the stream has shown
    _hides_reasoning = False

    def _own_body(self, reply: Reply) -> Json:
        turn, blocks = reply.message, listed(reply.raw, "content")
        indexes = [index for index, block in enumerate(blocks) if block.get("type") == "tool_use"]
        for index, call in zip(indexes, turn.calls, strict=False):
            arguments = {} if call.error else {"input": call.borrow_arguments()}
            blocks[index] = blocks[index] | {"id": call.id, "name": call.name, **arguments}
        if not turn.plain and not self._needs_no_packing(turn):
            blocks = self._with_packed_turn(blocks, turn)
        envelope = _envelope(reply)
        usage = reply.raw.get("usage") or envelope["usage"]
        return {**envelope, **reply.raw, **_ending(reply), "id": envelope["id"], "content": blocks, "usage": usage}

    def _translated_body(self, reply: Reply) -> Json:
        return _envelope(reply) | {"content": self._content(reply.message), **_ending(reply)}

    def _is_reasoning_unasked(self, turn: ChatMessage) -> bool:
        if self._request_body is None or _is_own(turn):
            return False
        return inner(self._request_body, "thinking").get("type") in (None, *THINKING_OFF)

    @staticmethod
    def error_body(error: LlmError) -> Json:
        return {"type": "error", "error": anthropic_error(error)}

    def fail(self, error: LlmError) -> bytes:
        return sse(self.error_body(error), "error")

    def _content(self, turn: ChatMessage) -> list[Json]:
        if self._needs_no_packing(turn):
            return [write_block(part) for part in turn.parts if type(part) is not Summary]
        shown = turn.with_parts(map(media_as_note, turn.parts))
        parts = [part for part in shown.parts if type(part) is not Reasoning or not self._is_reasoning_unasked(turn)]
        blocks = with_citations([block for part in parts if (block := _foreign_block(part))], shown.citations)
        return self._with_packed_turn(blocks, turn) if self._gets_history_back and signed_data(turn) else blocks

    def _with_packed_turn(self, blocks: list[Json], turn: ChatMessage) -> list[Json]:
        packed = pack_turn(turn)
        for index, block in enumerate(blocks):
            if field := PACKED_FIELDS.get(str(block.get("type"))):
                return [*blocks[:index], block | {field: packed}, *blocks[index + 1 :]]
        if blocks and not turn.calls and blocks[0].get("type") == "text":
            return [blocks[0] | {KEY: packed}, *blocks[1:]]
        place = next((index for index, block in enumerate(blocks) if block.get("type") == "tool_use"), 0)
        return [*blocks[:place], self._carrier(packed), *blocks[place:]]

    def write(self, event: Event) -> bytes:
        return b"" if self._hides_reasoning and type(event) is ReasoningDelta else super().write(event)

    def end(self, reply: Reply) -> bytes:
        """Anthropic's SDK reads the start of broken JSON as a whole object, and would run the tool with that."""
        broken = next((call for call in reply.message.calls if call.error), None)
        if broken and reply.stop_reason != "length" and not _is_own(reply.message):
            return self.fail(ServerError(f"the model's arguments for {broken.name} are no JSON object"))
        return super().end(reply)

    def _leads_with_text(self) -> bool:
        return self._index < 0

    def _carry(self, packed: str, turn: ChatMessage, upcoming: Block | None) -> bytes:
        is_after_the_answer = upcoming is None and self._hides_reasoning and not turn.calls and self._index >= 0
        return b"" if is_after_the_answer else super()._carry(packed, turn, upcoming)

    def _opening(self, reply: Reply) -> bytes:
        self._hides_reasoning = self._is_reasoning_unasked(reply.message)
        message: Json = (
            without(self._raw(reply)) | _envelope(reply) | {"content": [], "stop_reason": None, "stop_sequence": None}
        )
        return _event("message_start", message=message)

    def _open_block(self, block: Block) -> bytes:
        start: Json
        if isinstance(block, ToolCall):
            own = block.native.fields if block.native and block.native.protocol == ANTHROPIC else {}
            start = {"type": "tool_use", "id": block.id, "name": block.name, "input": {}, **own}
            self._delta_type, self._delta_field = "input_json_delta", "partial_json"
        elif isinstance(block, Reasoning):
            start = {"type": "thinking", "thinking": "", "signature": ""}
            self._delta_type, self._delta_field = "thinking_delta", "thinking"
        else:
            start = without({"type": "text", "text": "", KEY: self._packed_for_text or None})
            self._text_index, self._packed_for_text = self._index + 1, ""
            self._delta_type, self._delta_field = "text_delta", "text"
        return self._start(start)

    def _start(self, block: Json) -> bytes:
        self._index += 1
        return _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, text: str) -> bytes:
        delta = {"type": self._delta_type, self._delta_field: text}
        return _event("content_block_delta", index=self._index, delta=delta)

    def _cite(self, turn: ChatMessage) -> bytes:
        """Some vendors cite only at the end, when a call has followed the text. The SDKs go by the index."""
        if self._text_index is None:
            return b""
        fresh = block_citations(turn)[self._citation_count :]
        self._citation_count += len(fresh)
        deltas = [{"type": "citations_delta", "citation": citation} for citation in fresh]
        return b"".join(_event("content_block_delta", index=self._text_index, delta=delta) for delta in deltas)

    def _close_block(self, signature: str) -> bytes:
        delta = {"type": "signature_delta", "signature": signature}
        signing = _event("content_block_delta", index=self._index, delta=delta) if signature else b""
        return signing + _event("content_block_stop", index=self._index)

    def _whole_block(self, fields: Json) -> bytes:
        if fields.get("type") != "thinking":
            return self._start(fields) + _event("content_block_stop", index=self._index)
        return self._open_block(Reasoning("")) + self._close_block(fields.get("signature", ""))

    def _carrier(self, packed: str) -> Json:
        return {"type": "redacted_thinking", "data": packed}

    def _own_blocks(self, turn: ChatMessage, fresh: list[Reasoning | Opaque], was_reasoning: bool) -> list[Json] | None:
        streamed = [part for part in fresh if type(part) is Reasoning and part.text]
        is_block_for_block = len(streamed) == was_reasoning and streamed == fresh[: len(streamed)]
        if self._needs_no_packing(turn) and is_block_for_block and not self._packed:
            return [write_block(part) for part in fresh]
        return None

    def _needs_no_packing(self, turn: ChatMessage) -> bool:
        return _is_own(turn) and not (self._gets_history_back and needs_packing(turn, ANTHROPIC))

    def _new_packed_turn(self, turn: ChatMessage) -> str:
        return super()._new_packed_turn(turn) if self._gets_history_back else ""

    def _closing(self, reply: Reply) -> bytes:
        raw = self._raw(reply)
        delta = _ending(reply) | without({name: raw.get(name) for name in ("stop_details", "container")})
        ending = _event("message_delta", delta=delta, usage=filled(raw.get("usage"), _usage(reply.usage)))
        return self._cite(reply.message) + ending + _event("message_stop")


def _event(name: str, **fields: Any) -> bytes:
    return sse({"type": name, **fields}, name)


def _is_own(turn: ChatMessage) -> bool:
    return turn.origin is not None and turn.origin.protocol == ANTHROPIC


def _envelope(reply: Reply) -> Json:
    id, usage = reply.id or "msg_converted", _usage(reply.usage)
    return {"id": id, "type": "message", "role": "assistant", "model": reply.model or "", "usage": usage}


def _ending(reply: Reply) -> Json:
    word = reply.raw_stop_reason
    if not (word and _is_own(reply.message)):
        word = _STOP_REASONS.get(reply.stop_reason) or own_word(reply.choices[0])
        if reply.stop_reason == "length":
            word = _FULL_WINDOW[0] if reply.raw_stop_reason in _FULL_WINDOW else "max_tokens"
        elif reply.stop_reason == "stop" and reply.raw_stop_reason == "stop_sequence":
            word = "stop_sequence"
    return {"stop_reason": word, "stop_sequence": reply.raw.get("stop_sequence")}


def _foreign_block(part: Part) -> Json | None:
    if type(part) is ToolCall:
        block = write_block(with_native(part, None))
        return block | {"input": {"invalid_json": part.raw_arguments}} if part.error else block
    if type(part) is Reasoning and part.text:
        return {"type": "thinking", "thinking": part.text, "signature": ""}
    return {"type": "text", "text": part.text} if type(part) is Text and part.text else None


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens),
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }


def block_citations(turn: ChatMessage) -> list[Json]:
    """All of the turn's. Anthropic's own stay as it wrote them."""
    natives = [part.native for part in turn.parts if type(part) is Text and part.native]
    own = [
        each for native in natives if native.protocol == ANTHROPIC for each in objects(native.fields.get("citations"))
    ]
    return own or [_web_citation(cited) for cited in turn.citations if cited.url]


def with_citations(blocks: list[Json], citations: list[Citation]) -> list[Json]:
    """The blocks, with their text cut where a span begins or ends. A source with no span goes on the last text."""
    cited = [each for each in citations if each.url]
    spans = [(each.start, each.end, each) for each in cited if each.start is not None and each.end is not None]
    edges = {edge for start, end, _ in spans for edge in (start, end)}
    cut: list[Json] = []
    offset = 0
    for block in blocks:
        if block["type"] != "text":
            cut.append(block)
            continue
        stop = offset + len(block["text"])
        for first, last in pairwise([offset, *sorted(edge for edge in edges if offset < edge < stop), stop]):
            cut.append({"type": "text", "text": block["text"][first - offset : last - offset]})
            _cite(cut[-1], [each for start, end, each in spans if start <= first and last <= end])
        offset = stop
    if texts := [block for block in cut if block["type"] == "text"]:
        _cite(texts[-1], [each for each in cited if each.start is None or each.end is None])
    return cut


def _cite(block: Json, citations: list[Citation]) -> None:
    if citations:
        block.setdefault("citations", []).extend(map(_web_citation, citations))


def _web_citation(cited: Citation) -> Json:
    """Only Anthropic can make an `encrypted_index`. An empty one marks a citation that is never sent to it."""
    source = {"url": cited.url, "title": cited.title, "cited_text": cited.quote or ""}
    return {"type": "web_search_result_location", **source, "encrypted_index": ""}
