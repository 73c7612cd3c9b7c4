"""Judges the turn that would end a run. It must hold an answer, and no tool call that the model wrote as text."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ...schema.extract import after_reasoning
from ...values.errors import InvalidOutputError, ServerError
from ...values.json import standard_loads
from ...values.parts import Opaque, Part, Reasoning, Text
from ...values.replies import ChatResponse

if TYPE_CHECKING:
    from ..request.prepare import RenderedRequest

_ANSWER_BLOCKS = ("image_generation_call",)
_ACTING_BLOCKS = ("mcp_call", "mcp_tool_use")  # a turn that is asked again would call the remote tool again
_CALL_AS_TEXT = "Turn on the server's tool call parser for this model, or use another model."

# How the open models' chat templates begin a call. Each needs the start of a payload, which a bare mention lacks.
_OPENINGS = (
    r"<(?:\w{1,12}:)?(?:tool_?calls?|function_calls?|tool_use|tool_code|tools)>\s*(?:[{\[<`]|[\w.-]+\s*[({<\n])",
    r"<(?:function|invoke)(?:=| name=)\"?[\w.-]+",  # Llama 3.1, Qwen3 Coder, MiniMax
    r"\[TOOL_(?:CALLS|REQUEST)\]\s*(?:[{\[]|[\w.-]+\s*[{\[])",  # Mistral, LM Studio
    r"<\|(?:python_tag|python_start|action_start|start_action)\|>\s*(?:[{\[<]|[\w.]+\()",  # Llama, InternLM, Command
    r"<[|\uff5c](?:tool[_▁]calls?|DSML)[\w▁|\uff5c]{0,30}>\s*(?:[{\[<]|[\w.:-]+\s*[({<])",  # DeepSeek, Kimi, Gemma 4
    r"(?:<\|start\|>assistant|assistant)?(?:<\|channel\|>)?(?:commentary|analysis) to=functions\.",  # gpt-oss
    r"<\|start\|>assistant to=functions\.",
    r"<start_function_call>\s*call:|functools\[\s*\{|```tool_(?:code|call)\s+(?:[{\[]|[\w.]+\()",  # Gemma, Phi
    r'\[?\s*\{\s*"(?:name|type|function|tool_calls)"\s*:',  # Llama 3.2 and Qwen2.5 Coder, which use no tag
)
_OPENING = re.compile(rf"(?:^|(?<=[.!?。]))[ \t]*(?!\s)({'|'.join(_OPENINGS)})|```", re.IGNORECASE | re.MULTILINE)
_CLOSING_TAG = re.compile(r"</[^<>\s]{1,40}>|<[^<>\s]{0,40}[|\uff5c]>|<end_function_call>|\[END_TOOL_REQUEST\]")
_AN_EXAMPLE = re.compile(r"\b(?:example|e\.g|like|such as|format|syntax|markup|writes?|emits?)\b[^\n.]*\Z", re.I)
_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL)
_PYTHON_CALL = re.compile(r"\[?(?:print\()?(?:default_api\.|functions\.)?([\w.-]+)\((?:\)|\w+=|\{)")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def check_last_turn(reply: ChatResponse[Any], rendered: RenderedRequest) -> None:
    """Raise unless it is an answer. A ServerError has it asked again."""
    reason, parts, hint = reply.raw_stop_reason, reply.message.parts, None
    text = after_reasoning(reply.text).strip()
    says_nothing = not text and not any(map(_is_answer, parts))
    if reply.stop_reason == "length":
        if not says_nothing:
            return
        why = "the reply was cut off by the token limit before its answer began"
        raise InvalidOutputError(why, partial=reply, hint="Raise max_tokens, or ask for less reasoning.")
    if reply.stop_reason == "other" and (says_nothing or reply.tool_calls):
        why = f"the reply ended abnormally (finish reason: {reason})"
    elif says_nothing and any(type(part) is Opaque for part in parts):
        why = "the model's turn holds only the vendor's own blocks"
    elif says_nothing:
        why = "the model's turn holds only reasoning" if reply.reasoning or reply.text.strip() else "the reply is empty"
    elif _is_call(text, rendered):
        why, hint = "the model wrote a tool call as text, which is never run", _CALL_AS_TEXT
    else:
        return
    error = ServerError(f"the run got no answer: {why}", code=reason, body=reply.raw, partial=reply, hint=hint)
    error.retryable = not any(map(_may_have_acted, parts))
    raise error


def _is_answer(part: Part) -> bool:
    """Whether a turn with no text answers by this part. The work of a server's own tools only leads to an answer."""
    if type(part) is Opaque:
        return part.data.get("type") in _ANSWER_BLOCKS
    return type(part) not in (Text, Reasoning)


def _may_have_acted(part: Part) -> bool:
    return type(part) is Opaque and part.data.get("type") in _ACTING_BLOCKS


def _is_call(text: str, rendered: RenderedRequest) -> bool:
    if not rendered.toolset.tools or not any(mark in text for mark in "<[{("):
        return False
    return _is_call_as_text(text, {tool.name for tool in rendered.toolset.tools if tool.name}, bool(rendered.output))


def _is_call_as_text(text: str, tool_names: Collection[str], wants_json: bool) -> bool:
    """Whether the text is a call, or ends in one. Markup in a sentence, in code or before more prose is a quotation.

    With `wants_json`, plain JSON is the answer whatever its keys are.
    """
    text = text.strip()
    if (call := _PYTHON_CALL.match(text)) and call[1] in tool_names and text.endswith((")", ")]")):
        return True
    if not wants_json and (fenced := _FENCED.fullmatch(text)) and _is_json_call(fenced[1], tool_names):
        return True
    if (start := _first_opening(text)) is None:
        return False
    before, markup = text[:start].rstrip(), text[start:]
    if _AN_EXAMPLE.search(before[-200:]):
        return False
    if markup.lstrip("[ \r\n").startswith("{"):
        return not wants_json and _is_json_call(markup, tool_names)
    after = re.sub(r"\A(?:\s*[)\]])+", "", markup[_end_of(markup) :], count=1)
    if not before:
        return not after.partition("\n")[0].strip()
    return not after.strip() and any(name in markup for name in tool_names)


def _first_opening(text: str) -> int | None:
    """Where markup first begins a line or a sentence, outside a code fence."""
    is_fenced = False
    for mark in _OPENING.finditer(text):
        if mark[1] and not is_fenced:
            return mark.start(1)
        is_fenced ^= "```" in mark[0]
    return None


def _end_of(markup: str) -> int:
    """After its last closing tag or bracket. Markup that has neither was never finished."""
    ends = [tag.end() for tag in _CLOSING_TAG.finditer(markup, 1)]
    if markup.startswith("```"):
        ends.append(markup.find("```", 3) + 3)
    return max([*ends, markup.rfind("}") + 1]) or len(markup)


def _is_json_call(text: str, tool_names: Collection[str]) -> bool:
    try:
        value = standard_loads(text)
    except ValueError:
        try:  # several calls, one to a line or between semicolons
            value = standard_loads(re.sub(r"\}[ \t\r]*[;\n]\s*\{", "},{", f"[{text}]"))
        except ValueError:
            return False
    if isinstance(value, dict):
        value = value.get("tool_calls") or value
    call = value[0] if isinstance(value, list) and value else value
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not isinstance(call, dict) or "description" in call:  # that is a tool's definition
        return False
    return str(call.get("name")) in tool_names and any(key in call for key in _ARGUMENT_KEYS)
