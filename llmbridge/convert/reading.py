"""A Chat, Responses or Anthropic request, read as a history, our options, and the fields that are left."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..adapters.openai_responses.logprobs import INCLUDED
from ..catalog.rules import EFFORTS
from ..translation.options import CALL_OPTIONS, check_options
from ..translation.request.parameters import check_single_choice
from ..translation.request.prepare import Prepared
from ..values.errors import malformed
from ..values.jsontext import Json, without
from ..values.vendor_data import ANTHROPIC, CHAT, RESPONSES
from .histories import WrittenHistory, history_fields
from .searches import CHAT_FIELD, with_portable_search

if TYPE_CHECKING:
    from ..translation.option_types import Options

_SAME_NAME = (
    *("max_tokens", "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed", "stop", "n"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
)
_RENAMED = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "reasoning_effort": "reasoning",
}
_ON_BOTH_OPENAI_WIRES = ("metadata", "user", "store", "service_tier", "prompt_cache_key", "safety_identifier")
_BUDGET_EFFORTS = ((2048, "low"), (8192, "medium"))  # a larger budget is "high"
_SEALED_REASONING = "reasoning.encrypted_content"  # which a reply always has
# Frameworks write these out, and they ask for nothing.
_USUAL = {"store": False, "background": False, "logprobs": False, "truncation": "disabled", "service_tier": "auto"}
_USUAL |= {"top_logprobs": 0}


class Asked:
    """`stays` says that the request goes to the model that it names, which gets its reasoning fields as written."""

    def __init__(self, body: Json, source: str, stays: bool = False) -> None:
        self.source = source
        self.is_stream = bool(body.get("stream"))
        self.rest = without(body, "model", "stream", "stream_options", *history_fields(source))
        self._written = body
        self._stays = stays
        self._is_clamped = False
        self.options = self._take_options()
        if self.is_stream:
            check_single_choice(self.options, "a stream")
        self.history = WrittenHistory(body, source)

    def make_portable(self) -> None:
        """Take the search and the request for log probabilities as options, for a target that may be on any wire."""
        rest, options = self.rest, self.options
        options.update(check_options(_take_logprobs(rest, self.source), CALL_OPTIONS, "request()"))
        search = _group(rest, CHAT_FIELD) if self.source == CHAT and CHAT_FIELD in rest else None
        given = list(options.get("tools") or ())
        if tools := with_portable_search(given, search, self.source):
            options["tools"] = tools
        if len(tools) > len(given):
            del rest[CHAT_FIELD]

    def kept_fields(self, prepared: Prepared) -> Json:
        """Those of the fields without an option that the target's wire has. The others are reported."""
        to, rest, kept = prepared.target.protocol, self.rest, {}
        if to == self.source:
            kept = dict(rest)
            if to == ANTHROPIC and not self._stays:
                kept |= _anthropic_details(self._written, prepared.body)
        elif {self.source, to} == {CHAT, RESPONSES}:
            kept = {name: rest[name] for name in _ON_BOTH_OPENAI_WIRES if name in rest}
        if isinstance(kept.get("include"), list):
            kept["include"] = [*kept["include"], *prepared.body.get("include", ())]
        if self._is_clamped:
            path = "reasoning.effort" if self.source == RESPONSES else "reasoning_effort"
            prepared.report.add("option_clamped", path, "'minimal' is taken as 'low'")
        for name, value in without(rest, *kept).items():
            if not asks_nothing(name, value):
                prepared.report.add("option_dropped", name, f"it has no counterpart on {to}")
        return kept

    def _take_options(self) -> Options:
        """Our options for the fields that have one. Those leave `rest`, but for reasoning that stays with its model."""
        rest = self.rest
        options = {name: rest.pop(name) for name in _SAME_NAME if name in rest}
        options |= {ours: rest.pop(theirs) for theirs, ours in _RENAMED.items() if theirs in rest}
        if self.source == RESPONSES:
            options |= _take_responses_options(rest, self._stays)
        elif self.source == ANTHROPIC and not self._stays:
            options |= _take_anthropic_options(rest)
        if options.get("reasoning") == "minimal":
            options["reasoning"], self._is_clamped = "low", not self._stays
            if self._stays and self.source != RESPONSES:
                rest["reasoning_effort"] = "minimal"
        choice = options.get("tool_choice")
        if isinstance(choice, dict) and choice.get("disable_parallel_tool_use"):
            options["parallel_tool_calls"] = False
        return check_options(options, CALL_OPTIONS, "request()")


def asks_nothing(name: str, value: object) -> bool:
    return value in ([], {}) or (name in _USUAL and value == _USUAL[name])


def _group(rest: Json, name: str) -> Json:
    """A field that groups others."""
    group = rest.get(name, {})
    if not isinstance(group, dict):
        raise malformed(name, "a dict", group)
    return group


def _take_group(rest: Json, name: str, *taken: str) -> Json:
    """Its fields that are not `taken` stay in `rest`."""
    group = _group(rest, name)
    rest.pop(name, None)
    if others := without(group, *taken):
        rest[name] = others
    return group


def _take_logprobs(rest: Json, source: str) -> Json:
    if source == CHAT and rest.get("logprobs"):
        asked = rest.pop("logprobs")
        return {"logprobs": rest.pop("top_logprobs", 0) if asked is True else asked}  # Together's is the number
    if source == RESPONSES and isinstance(included := rest.get("include"), list) and INCLUDED in included:
        rest["include"] = [each for each in included if each != INCLUDED]
        return {"logprobs": rest.pop("top_logprobs", 0)}
    return {}


def _take_responses_options(rest: Json, stays: bool) -> Json:
    effort = _group(rest, "reasoning").get("effort")
    if not stays:
        _take_group(rest, "reasoning", "effort", *(["summary"] if effort else []))  # an effort brings a summary
    if isinstance(included := rest.get("include"), list):
        rest["include"] = [each for each in included if each != _SEALED_REASONING]
        if not rest["include"]:
            del rest["include"]
    return {"reasoning": effort, "response_format": _take_group(rest, "text", "format").get("format")}


def _take_anthropic_options(rest: Json) -> Json:
    options: Json = {"cache": rest.pop("cache_control", None) is not None or None}
    config = _take_group(rest, "output_config", "format", "effort")
    thinking = _group(rest, "thinking")
    rest.pop("thinking", None)
    if isinstance(config.get("format"), dict):
        options["response_format"] = config["format"]
    if thinking.get("type") in ("disabled", "between_tools"):
        options["reasoning"] = "none"
        if config.get("effort"):  # it then governs the answer alone, for which there is no option
            rest["output_config"] = rest.get("output_config", {}) | {"effort": config["effort"]}
    elif config.get("effort") in EFFORTS:
        options["reasoning"] = config["effort"]
    elif isinstance(budget := thinking.get("budget_tokens"), int):
        options["reasoning"] = next((effort for most, effort in _BUDGET_EFFORTS if budget <= most), "high")
    elif thinking:
        options["reasoning"] = "high"  # Anthropic's own default
    return options


def _anthropic_details(written: Json, sent: Json) -> Json:
    """What our options cannot say, where the target's model is sent the field that it belongs to."""
    details: Json = {}
    if "cache_control" in sent and isinstance(written.get("cache_control"), dict):
        details["cache_control"] = written["cache_control"]
    if "display" in sent.get("thinking", ()):
        if "thinking" not in written:
            details["thinking"] = None  # an effort alone does not turn it on
        elif display := written["thinking"].get("display"):
            details["thinking"] = {"display": display}
    return details
