"""Recognises a tool call that a model wrote as text, because its server did not parse it. Such text is never run."""

from __future__ import annotations

import re
from collections.abc import Collection

from ...values.json import standard_loads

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


def is_call_as_text(text: str, tool_names: Collection[str], wants_json: bool) -> bool:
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
