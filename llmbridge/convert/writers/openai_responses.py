"""A reply as Responses."""

from __future__ import annotations

import hashlib
import itertools
from typing import Any

from ...adapters.fields import inner, listed
from ...adapters.openai_responses.response import CALL_TYPES
from ...values.annotations import Logprob
from ...values.base import RESPONSES
from ...values.errors import LlmError
from ...values.forms.dicts import KEY
from ...values.json import Json, without
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, text_of
from ...values.usage import Usage
from ..signatures import needs_packing, pack_turn, signed_data
from ..tools import CUSTOM_CALLS, custom_input
from .annotations import item_annotations, item_logprobs
from .base import Block, BlockWriter, Reply, ending_of, filled, is_refusal, media_as_note, openai_error, sse

# The keys that the Open Responses schema requires, each with its value where nothing says otherwise.
_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "safety_identifier", "prompt_cache_key")),
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "metadata": {},
    "temperature": 1.0,
    "top_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "top_logprobs": 0,
}
_UNUSED: Json = {
    **dict.fromkeys(("completed_at", "incomplete_details", "previous_response_id", "error", "usage", "max_tool_calls")),
    "truncation": "disabled",
    "store": False,
    "background": False,
    "service_tier": "default",
}
_CUSTOM_CALL = CUSTOM_CALLS[RESPONSES]  # its input is free text, and comes whole


class ResponsesWriter(BlockWriter):
    """The writer of Responses."""

    protocol = RESPONSES

    def __init__(self, request_body: Json | None = None, created: int = 0, gets_history_back: bool = False) -> None:
        super().__init__(request_body, created, gets_history_back)
        self._items: list[Json] = []  # those that are done
        self._numbers = itertools.count()
        self._texts: list[Json] = []  # the content of each message that is done

    def _own_body(self, reply: Reply) -> Json:
        self._identify(reply)
        turn, calls = reply.message, iter(reply.message.calls)
        items = listed(reply.raw, "output")
        items = [over_item(item, next(calls)) if item.get("type") in CALL_TYPES else item for item in items]
        if needs_packing(turn, RESPONSES):
            first = next((index for index, item in enumerate(items) if item.get("type") == "reasoning"), None)
            if first is None:
                items.insert(0, self._carrier(pack_turn(turn)))
            else:
                items[first] = items[first] | {"encrypted_content": pack_turn(turn)}
        return self._over_raw(reply, self._finished(reply)) | {"output": items}

    def _leads_with_text(self) -> bool:
        return self._gets_history_back and not self._items and not inner(self._request_body, "reasoning")

    def _over_raw(self, reply: Reply, response: Json) -> Json:
        raw = self._raw(reply)
        return response | without(raw, "id", "output") | {"usage": filled(raw.get("usage"), response["usage"])}

    def _translated_body(self, reply: Reply) -> Json:
        self._identify(reply)
        self._ended = reply
        turn, parts = reply.message, _joined(reply.message.parts)
        parts = [part for part in parts if type(part) is not Reasoning or part.text]  # the packed turn holds the others
        packed = pack_turn(turn) if signed_data(turn) else ""
        if packed and not any(type(part) is Reasoning for part in parts):
            if turn.content and not turn.calls and self._leads_with_text():
                self._packed_for_text = packed
            else:
                self._items.append(self._carrier(packed))
        for part in parts:
            if type(part) is Reasoning:
                self._items.append(self._item(part, packed))
                packed = ""
            elif isinstance(part, Block):
                self._items.append(self._item(part))
                self._texts += [each for each in self._items[-1].get("content", ()) if "text" in each]
            elif type(part) is Opaque and part.protocol == RESPONSES:
                self._items.append(part.data)
        return self._finished(reply)

    def fail(self, error: LlmError) -> bytes:
        fields = openai_error(error)
        return self._event("error", **without(fields, "type"), error=fields)  # the SDK raises only for `error`

    def _identify(self, reply: Reply) -> None:
        self._id = reply.id or "resp_converted"
        self._digest = hashlib.sha256(self._id.encode()).hexdigest()[:24]

    def response(self, id: str, model: str | None, status: str) -> Json:
        """The response so far, with every key that is required."""
        request_body = without(self._request_body or {})
        head = {"id": id, "object": "response", "created_at": self._created, "model": model or "", "status": status}
        echoed = {name: request_body.get(name, usual) for name, usual in _ECHOED.items()}
        return {**head, "output": self._items, **_UNUSED, **echoed, **_echoed_groups(request_body)}

    def _finished(self, reply: Reply) -> Json:
        if self._texts:
            answer = [media_as_note(part) for part in reply.message.parts if not is_refusal(part)]
            self._annotate(reply.message.with_parts(answer), reply.logprobs)
        ending, usage = ending_of(reply.choices[0]), {"usage": _usage(reply.usage)}
        if ending in ("stop", "tool_calls"):
            return self.response(self._id, reply.model, "completed") | usage | {"completed_at": self._created}
        details = {"reason": "max_output_tokens" if ending == "length" else ending}
        return self.response(self._id, reply.model, "incomplete") | usage | {"incomplete_details": details}

    def _status(self, block: Text | ToolCall) -> str:
        """A reply that was stopped leaves its last text unfinished, and any call whose arguments are not whole."""
        reply = self._ended
        if reply is None or ending_of(reply.choices[0]) in ("stop", "tool_calls") or reply.stop_reason == "pause":
            return "completed"
        if isinstance(block, ToolCall):
            is_cut = not any(call.id == block.id and call.error is None for call in reply.message.calls)
        else:
            is_cut = not reply.message.calls and reply.text.endswith(block.text)
        return "incomplete" if is_cut else "completed"

    def _annotate(self, turn: ChatMessage, logprobs: list[Logprob]) -> None:
        """Share the citations and the tokens out among the messages. Some vendors send them only at the end."""
        start = 0
        for content in self._texts:
            end = None if content is self._texts[-1] else start + len(content["text"])
            content["annotations"] = item_annotations(turn, start, end)
            content["logprobs"] = item_logprobs(logprobs, start, end)
            start += len(content["text"])

    def _item(self, block: Block, packed: str = "") -> Json:
        """The next item, done."""
        id = f"{self._digest}{len(self._items):04x}"
        if isinstance(block, Reasoning):
            summary = [{"type": "summary_text", "text": block.text}] if block.text else []
            return without(
                {"type": "reasoning", "id": f"rs_{id}", "summary": summary, "encrypted_content": packed or None}
            )
        status = self._status(block)
        if isinstance(block, Text):
            text = {"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}
            content: list[Json] = [{"type": "refusal", "refusal": block.text} if is_refusal(block) else text]
            if self._packed_for_text and not self._items:
                content[0][KEY] = self._packed_for_text
            message = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": status, "content": content}
            return message | without(_own_fields(block), "id", "status", "content")
        block = self._names.in_own_shape(block, RESPONSES)
        call = {
            "call_id": block.id,
            "name": block.name,
            "status": status,
            **without(_own_fields(block), "id", "status"),
        }
        if call.get("type") == _CUSTOM_CALL:
            return {"id": f"ctc_{id}", "input": custom_input(block), **call}
        return {"type": "function_call", "id": f"fc_{id}", "arguments": block.raw_arguments or "{}", **call}

    def _carrier(self, packed: str) -> Json:
        return self._item(Reasoning(""), packed)

    def _event(self, name: str, /, **fields: Any) -> bytes:
        return sse({"type": name, "sequence_number": next(self._numbers), **fields}, name)

    def _opening(self, reply: Reply) -> bytes:
        self._identify(reply)
        response = self.response(self._id, reply.model, "in_progress")
        return self._event("response.created", response=response) + self._event(
            "response.in_progress", response=response
        )

    def _open_block(self, block: Block) -> bytes:
        item = self._item(block)
        self._block, self._kind, self._pieces = block, item["type"], list[str]()
        self._position: Json = {"item_id": item["id"], "output_index": len(self._items)}
        if self._kind == "reasoning":
            self._position["summary_index"] = 0
            part = {"type": "summary_text", "text": ""}
            return self._added(item) + self._event("response.reasoning_summary_part.added", **self._position, part=part)
        item["status"] = "in_progress"
        if self._kind == "message":
            self._position["content_index"] = 0
            self._kind = "refusal" if is_refusal(block) else "message"
            added = self._added(item | {"content": []})
            return added + self._event("response.content_part.added", **self._position, part=item["content"][0])
        return self._added(item | {"input" if self._kind == _CUSTOM_CALL else "arguments": ""})

    def _delta(self, text: str) -> bytes:
        self._pieces.append(text)
        if self._kind == "message":
            return self._event("response.output_text.delta", **self._position, delta=text, logprobs=[])
        if self._kind == "reasoning":
            return self._event("response.reasoning_summary_text.delta", **self._position, delta=text)
        if self._kind == "refusal":
            return self._event("response.refusal.delta", **self._position, delta=text)
        if self._kind == "function_call":
            return self._event("response.function_call_arguments.delta", **self._position, delta=text)
        return b""

    def _cite(self, turn: ChatMessage) -> bytes:
        if self._kind == "refusal":
            return b""
        content = self._item(Text("".join(self._pieces)))["content"][0]
        self._texts.append(content)
        self._annotate(turn, self._so_far().logprobs)
        return b"".join(
            self._event(
                "response.output_text.annotation.added", **self._position, annotation_index=index, annotation=each
            )
            for index, each in enumerate(content["annotations"])
        )

    def _close_block(self, signature: str) -> bytes:
        block, text, position = self._block, "".join(self._pieces), self._position
        if isinstance(block, Reasoning):
            item = self._item(Reasoning(text), signature)
            events = self._event("response.reasoning_summary_text.done", **position, text=text)
            events += self._event("response.reasoning_summary_part.done", **position, part=item["summary"][0])
        elif self._kind == "refusal":
            item = self._item(Text(text, block.native))
            events = self._event("response.refusal.done", **position, refusal=text)
            events += self._event("response.content_part.done", **position, part=item["content"][0])
        elif isinstance(block, Text):
            content = self._texts[-1]
            item = self._item(Text(text)) | {"content": [content]}
            events = self._event("response.output_text.done", **position, text=text, logprobs=content["logprobs"])
            events += self._event("response.content_part.done", **position, part=content)
        else:
            call = ToolCall(block.id, block.name, text)
            call.native = block.native
            item = self._item(call)
            events = self._call_done(item)
        return events + self._done(item)

    def _call_done(self, item: Json) -> bytes:
        if self._kind == _CUSTOM_CALL:
            delta = self._event("response.custom_tool_call_input.delta", **self._position, delta=item["input"])
            return delta + self._event("response.custom_tool_call_input.done", **self._position, input=item["input"])
        delta = b"" if self._pieces else self._delta(item["arguments"])
        fields = {"name": item["name"], "arguments": item["arguments"]}
        return delta + self._event("response.function_call_arguments.done", **self._position, **fields)

    def _whole_block(self, fields: Json) -> bytes:
        return self._added(fields) + self._done(fields)

    def _added(self, item: Json) -> bytes:
        return self._event("response.output_item.added", output_index=len(self._items), item=item)

    def _done(self, item: Json) -> bytes:
        self._items.append(item)
        return self._event("response.output_item.done", output_index=len(self._items) - 1, item=item)

    def _closing(self, reply: Reply) -> bytes:
        response = self._over_raw(reply, self._finished(reply))
        return self._event(f"response.{response['status']}", response=response)


def over_item(item: Json, call: ToolCall) -> Json:
    """A call's item as the server wrote it, with the id, the name and the arguments that the call now has."""
    has_arguments = item.get("type") == "function_call" and call.error is None
    arguments = {"arguments": call.raw_arguments or "{}"} if has_arguments else {}
    return item | {"call_id": call.id, "name": call.name, **arguments}


def _echoed_groups(request_body: Json) -> Json:
    """The request's tools, format and reasoning, with the keys that a response must have in them."""
    function = dict.fromkeys(("description", "parameters", "strict"))
    tools = [function | tool if tool.get("type") == "function" else tool for tool in listed(request_body, "tools")]
    text, reasoning = inner(request_body, "text"), inner(request_body, "reasoning")
    form = inner(text, "format") or {"type": "text"}
    if form.get("type") == "json_schema":
        form = {"description": None, "strict": False} | without(form)
    effort = dict.fromkeys(("effort", "summary")) | reasoning if reasoning else None
    return {"tools": tools, "text": text | {"format": form}, "reasoning": effort}


def _own_fields(part: Part) -> Json:
    """What the vendor wrote beside the part, if that was on this wire: a message's phase, a call's namespace."""
    return part.native.fields if part.native is not None and part.native.protocol == RESPONSES else {}


def _joined(parts: tuple[Part, ...]) -> list[Part]:
    """Neighbouring texts make one message, since frameworks take the last message for the answer."""
    joined: list[Part] = []
    for (is_text, _), run in itertools.groupby(map(media_as_note, parts), _message_key):
        neighbours = list(run)
        if not is_text:
            joined += neighbours
        elif text := text_of(neighbours):
            joined.append(Text(text, neighbours[0].native))
    return joined


def _message_key(part: Part) -> tuple[bool, object]:
    return type(part) is Text, (_own_fields(part).get("id"), is_refusal(part))


def _usage(usage: Usage) -> Json:
    cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": cached,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens,
    }
