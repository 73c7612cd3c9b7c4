"""A request's fields, taken one by one as our options. Whatever nothing takes is left over, and gets reported."""

from __future__ import annotations

from typing import Any

from ..adapters.openai_responses.response import INCLUDED
from ..catalog.rules import EFFORTS, SAMPLING
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.errors import malformed
from ..values.json import Json, at, without

# Each field that is an option under some name, with ours for it.
OPTION_NAMES = {
    **{name: name for name in ("max_tokens", *SAMPLING, "tools", "parallel_tool_calls")},
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "stop_sequences": "stop",
}
FORMAT_PATHS = {CHAT: "response_format", RESPONSES: "text.format", ANTHROPIC: "output_config.format"}
EFFORT_PATHS = {CHAT: "reasoning_effort", RESPONSES: "reasoning.effort", ANTHROPIC: "output_config.effort"}
THINKING_OFF = ("disabled", "between_tools")
ENCRYPTED_REASONING = "reasoning.encrypted_content"  # which a reply always has

_BUDGET_EFFORTS = ((2048, "low"), (8192, "medium"))  # a larger budget is "high"
_CHOICE_FIELDS = ("type", "name", "namespace", "mode", "tools", "function", "custom", "allowed_tools")
# Frameworks write these out, and they ask for nothing.
_DEFAULTS = {
    **dict.fromkeys(("store", "background", "logprobs"), False),
    "truncation": "disabled",
    "service_tier": "auto",
    "top_logprobs": 0,
    "modalities": ["text"],
    "thinking.display": "summarized",
    "cache_control.ttl": "5m",
}


class UnusedFields(dict[str, Any]):
    """The fields of a request that nothing has taken yet, by dotted path.

    To take a field from a group splits the group, so that its other fields are left over one by one.
    """

    def peek(self, path: str) -> Any:
        parent = path.rpartition(".")[0]
        if parent and (group := self.take(parent)) is not None:
            if not isinstance(group, dict):
                raise malformed(parent, "a dict", group)
            self.update({f"{parent}.{name}": value for name, value in group.items() if value is not None})
        return self.get(path)

    def take(self, path: str) -> Any:
        if "." in path:
            self.peek(path)
        return self.pop(path, None)

    def take_each(self, group: str, *names: str) -> Json:
        return without({name: self.take(f"{group}.{name}") for name in names})

    def with_effect(self) -> Json:
        """The fields that are neither empty nor at their default."""
        return {path: value for path, value in self.items() if value not in ([], {}, _DEFAULTS.get(path))}


def take_options(fields: UnusedFields, source: str) -> Json:
    """The options, not yet checked."""
    names = sorted(fields.keys() & OPTION_NAMES.keys(), key=len)  # max_completion_tokens overrides max_tokens
    options = {OPTION_NAMES[name]: fields.pop(name) for name in names}
    if not fields:
        return options
    options |= _take_tool_choice(fields)
    options["response_format"] = _take_format(fields, source)
    options["logprobs"] = _take_logprobs(fields, source)
    if source == ANTHROPIC:
        options["reasoning"] = _take_thinking(fields)
        options["cache"] = "cache_control" in fields or None
        fields.take("cache_control.type")
    elif (effort := fields.peek(EFFORT_PATHS[source])) in (*EFFORTS, "minimal"):
        del fields[EFFORT_PATHS[source]]
        options["reasoning"] = "low" if effort == "minimal" else effort
        if source == RESPONSES:
            fields.take("reasoning.summary")  # an effort brings a summary
    return options


def _take_tool_choice(fields: UnusedFields) -> Json:
    if not isinstance(fields.get("tool_choice"), dict):
        return {"tool_choice": fields.take("tool_choice")}
    options: Json = {"tool_choice": fields.take_each("tool_choice", *_CHOICE_FIELDS)}
    return options | ({"parallel_tool_calls": False} if fields.take("tool_choice.disable_parallel_tool_use") else {})


def _take_format(fields: UnusedFields, source: str) -> Json | None:
    path = FORMAT_PATHS[source]
    if (written := fields.peek(path)) is None:
        return None
    if not isinstance(written, dict):
        raise malformed(path, "a dict", written)
    if written.get("type") not in ("text", "json_object", "json_schema"):
        return None
    if (kind := fields.take(f"{path}.type")) != "json_schema":
        return {"type": kind} if kind == "json_object" else None
    group = f"{path}.json_schema" if "json_schema" in written else path
    return {"type": kind, **fields.take_each(group, "name", "description", "schema", "strict")}


def _take_logprobs(fields: UnusedFields, source: str) -> object:
    if source == CHAT and fields.get("logprobs"):
        asked = fields.pop("logprobs")
        return fields.pop("top_logprobs", 0) if asked is True else asked  # Together's is the number
    if source == RESPONSES and isinstance(included := fields.get("include"), list):
        fields["include"] = [each for each in included if each not in (INCLUDED, ENCRYPTED_REASONING)]
        return fields.pop("top_logprobs", 0) if INCLUDED in included else None
    return None


def _take_thinking(fields: UnusedFields) -> object:
    kind = fields.take("thinking.type")
    if kind in THINKING_OFF:
        return "none"  # an effort then governs the answer alone, for which there is no option
    if fields.peek("output_config.effort") in EFFORTS:
        return fields.take("output_config.effort")
    if type(fields.get("thinking.budget_tokens")) is int:
        budget = fields.take("thinking.budget_tokens")
        return next((effort for most, effort in _BUDGET_EFFORTS if budget <= most), "high")
    return "high" if kind else None  # Anthropic's own default


def value_at(body: Json, path: str) -> Any:
    return at(body, *path.split("."))


def with_value(body: Json, path: str, value: object) -> Json:
    """A copy with the value at the path. None removes the field, and a group that is then empty."""
    name, _, rest = path.partition(".")
    if rest:
        group = body.get(name)
        value = with_value(group if isinstance(group, dict) else {}, rest, value) or None
    return {key: each for key, each in body.items() if key != name} if value is None else {**body, name: value}
