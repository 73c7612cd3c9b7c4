"""The options of a call: their names, their checks, and the forms of tool choice."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import httpx

from ..catalog.rules import EFFORTS
from ..values.errors import did_you_mean, malformed
from ..values.json import Json, from_numpy

if TYPE_CHECKING:
    from .option_types import Options

_WHOLE_NUMBER_LIMIT = 1 << 64  # no vendor takes more

# What the vendors' SDKs call our options.
_VENDOR_WORDS = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "reasoning_effort": "reasoning",
    "thinking": "reasoning",
    "extra_body": "provider_options",
    "extra_headers": "headers",
    "stop_sequences": "stop",
    "top_logprobs": "logprobs",
    "instructions": "system",
    "system_instruction": "system",
    "functions": "tools",
    "function_call": "tool_choice",
    "text_format": "response_format",
    "output_format": "response_format",
    "response_model": "response_format",
    "cache_control": "cache",
    "betas": "headers",
    "input": "messages",
    "store": "provider_options",
}


def use_tools(mode: Literal["auto", "required", "any"] = "auto") -> Json:
    """A `tool_choice`: the model may call tools, or with "required" must call one."""
    if mode not in ("auto", "required", "any"):
        raise malformed("use_tools(mode)", '"auto" or "required"', mode)
    return {"type": "auto" if mode == "auto" else "any"}


def force_tool(name: str) -> Json:
    """A `tool_choice`: the model must call this tool."""
    return {"type": "tool", "name": name}


def no_tools() -> Json:
    """A `tool_choice`: the model sees the tools and calls none."""
    return {"type": "none"}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def is_count(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < _WHOLE_NUMBER_LIMIT


def is_timeout(value: Any) -> bool:
    return isinstance(value, httpx.Timeout) or (is_number(value) and 0 < value <= 1e9)  # sockets take no more


def _is_stop(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str) and item for item in items)


def _is_mapping_of(kind: Any) -> Callable[[Any], bool]:
    return lambda value: (
        isinstance(value, Mapping)
        and all(isinstance(key, str) and isinstance(item, kind) for key, item in value.items())
    )


class OptionCheck:
    """What an argument must be, in words and as a test."""

    def __init__(self, expected: str, is_valid: Callable[[Any], object]) -> None:
        self.expected = expected
        self.is_valid = is_valid


TEXT = OptionCheck("a string", lambda value: isinstance(value, str))
FLAG = OptionCheck("True or False", lambda value: isinstance(value, bool))
_NUMBER = OptionCheck("a number", is_number)
_COUNT = OptionCheck("a whole number, 0 or more", is_count)
_POSITIVE = OptionCheck("a whole number above 0", lambda value: is_count(value) and value)
SECONDS = OptionCheck("seconds above 0", lambda value: is_number(value) and value > 0)
_FUNCTION = OptionCheck("a function", callable)

CALL_OPTIONS: dict[str, OptionCheck] = {
    "system": TEXT,
    "max_tokens": _COUNT,
    "temperature": OptionCheck("a number, 0 or more", lambda value: is_number(value) and value >= 0),
    "top_p": OptionCheck("a number from 0 to 1", lambda value: is_number(value) and 0 <= value <= 1),
    "top_k": _COUNT,
    "presence_penalty": _NUMBER,
    "frequency_penalty": _NUMBER,
    "seed": OptionCheck("a whole number", lambda value: type(value) is int and abs(value) < _WHOLE_NUMBER_LIMIT),
    "stop": OptionCheck("a string or a list of strings, none of them empty", _is_stop),
    "n": _POSITIVE,
    "logprobs": OptionCheck("the number of alternatives for each token, 0 or more", is_count),
    "tools": OptionCheck("a list", lambda value: isinstance(value, list | tuple)),
    "tool_choice": OptionCheck("a string or a dict", lambda value: isinstance(value, str | Mapping)),
    "parallel_tool_calls": FLAG,
    "response_format": OptionCheck("", lambda value: True),  # checked where it is read
    "output_retries": _COUNT,
    "reasoning": OptionCheck("one of " + ", ".join(EFFORTS), lambda value: value in EFFORTS),
    "cache": FLAG,
    "citations": FLAG,
    "provider_options": OptionCheck('a dict of dicts, such as {"anthropic": {...}}', _is_mapping_of(Mapping)),
    "model": OptionCheck("a model id", lambda value: isinstance(value, str) and value.strip()),
    "headers": OptionCheck("a dict", lambda value: isinstance(value, Mapping)),
    "timeout": OptionCheck("seconds above 0, or an httpx.Timeout", is_timeout),
    "deadline": SECONDS,
    "max_context_tokens": _POSITIVE,
    "meter": OptionCheck("a Meter", lambda value: hasattr(value, "count_once") and hasattr(value, "max_cost")),
    "sample": _COUNT,
}
OPTIONS_OF_ONE_PROVIDER = ("model", "headers")  # they never follow a change to another
STREAM_CALLBACKS = ("on_delta", "on_tool_call", "on_done", "on_event")
STREAM_OPTIONS = CALL_OPTIONS | dict.fromkeys(STREAM_CALLBACKS, _FUNCTION)
RUN_OPTIONS = STREAM_OPTIONS | {
    "on_tool_result": _FUNCTION,
    "on_message": _FUNCTION,
    "before_step": _FUNCTION,
    "around_tool": _FUNCTION,
    "tool_timeout": SECONDS,
    "max_steps": _POSITIVE,
    "approvals": OptionCheck("a dict from call ids to True, False or a reason", _is_mapping_of(bool | str)),
}


def check_options(options: Mapping[str, Any], known: Mapping[str, OptionCheck], method: str) -> Options:
    """The options that were given, once each is known and well formed."""
    given: Any = {}
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"{method} has no option {name!r}.{_advice(name, known)}")
        if value is not None:
            if not (known[name].is_valid(value) or known[name].is_valid(value := from_numpy(value))):
                raise malformed(name, known[name].expected, value)
            given[name] = value
    return given  # type: ignore[no-any-return]


def without_options(options: Options, *names: str) -> Options:
    return {name: value for name, value in options.items() if name not in names}  # type: ignore[return-value]


def _advice(name: str, known: Mapping[str, OptionCheck]) -> str:
    if name in _VENDOR_WORDS:
        return f" In llmbridge it is {_VENDOR_WORDS[name]!r}."
    if name == "stream" or name in STREAM_CALLBACKS:
        return " Use client.stream() to stream."
    if name in ("max_retries", "api_key", "base_url", "fallbacks", "upload_over"):
        return " It belongs to Client() and client.with_options()."
    if name in RUN_OPTIONS:
        return " It belongs to client.run()."
    return did_you_mean(name, known) or " A vendor's own field goes in provider_options."
