"""A Chat, Responses or Anthropic request, read as a history and options, and written for any wire."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..adapters import find_adapter
from ..adapters.base import SearchForm
from ..adapters.fields import inner
from ..adapters.openai_responses.response import INCLUDED
from ..catalog.presets import PRESETS
from ..catalog.rules import EFFORTS
from ..translation.history.inputs import History, read_history
from ..translation.options import CALL_OPTIONS, check_options
from ..translation.request.parameters import check_single_choice
from ..translation.request.prepare import RenderedRequest, RequestInputs
from ..translation.request.web_search import VendorWebSearch
from ..values.adjustments import Adjustment
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.errors import InvalidRequestError, malformed
from ..values.forms.blocks import within
from ..values.forms.read import read_message
from ..values.json import Json, loads, without
from ..values.messages import ChatMessage
from .detection import HELD_FORMATS, detect, pure_target, read_body, read_protocol
from .signatures import unpack_turn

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

CHAT_FIELD = "web_search_options"
_TYPES = {CHAT: r"\w+:web_search", RESPONSES: r"web_search(_preview)?[\d_]*", ANTHROPIC: r"web_search_\d{8}"}
_GROUPS = ("filters", "parameters")  # Responses and OpenRouter nest their limits
_NO_LIMITS = ("type", "name", "cache_control", *_GROUPS)
_DEFAULTS = {"search_context_size": "medium", "external_web_access": True}


class Converted(NamedTuple):
    """A request's `body` for another wire, and the `adjustments` that it took."""

    body: Json
    adjustments: list[Adjustment]


def request(body: Mapping[str, Any], *, to: str, source: str | None = None, model: str | None = None) -> Converted:
    """The request as `to` takes it, with every change that is more than translation. `model` replaces the body's."""
    written, to = read_body(body), read_protocol(to, "to")
    source = read_protocol(source or detect(written), "source", HELD_FORMATS)
    model = model or written.get("model") or PRESETS[to].default_model
    if not isinstance(model, str):
        raise malformed("model", "a string", model)
    if to != source:
        refuse_held_state(written, source, f"{to} cannot see its earlier turns")
    parsed = ParsedRequest(written, source, same_model=to == source and model == written.get("model"))
    if to != source:
        parsed.make_portable()
    rendered = RenderedRequest(RequestInputs(parsed.history, parsed.options, pure_target(to, model), parsed.is_stream))
    kept = parsed.kept_fields(rendered)
    if to == source:
        kept |= without({"stream_options": written.get("stream_options")})
    adjustments = rendered.report.adjustments
    if find_adapter(source).resumes(written):  # the new turn answers turns that are not here, so it cannot be judged
        system, turns = history_fields(source)
        kept |= {turns: written[turns]} | ({} if source == ANTHROPIC else without({system: written.get(system)}))
        adjustments[:] = [each for each in adjustments if not each.path.startswith(("messages", turns))]
    rendered.amend(kept)
    return Converted(loads(rendered.content), adjustments)


def refuse_held_state(body: Json, source: str, why: str) -> None:
    if find_adapter(source).resumes(body):
        name = next(name for name in ("thread", "previous_response_id", "conversation") if body.get(name))
        raise InvalidRequestError(
            f"{name} goes on with a conversation that the server holds, and {why}",
            hint=f"Send the whole history in {history_fields(source)[1]}, without {name}.",
        )


_USUAL |= {"top_logprobs": 0}


class ParsedRequest:
    """A vendor's request body, split into a history, our options and the remaining fields.

    With `same_model`, the request goes to the model that it names, which gets its reasoning fields as written.
    """

    def __init__(self, body: Json, source: str, same_model: bool = False) -> None:
        self.source = source
        self.is_stream = bool(body.get("stream"))
        self.extra_fields = without(body, "model", "stream", "stream_options", *history_fields(source))
        self._written = body
        self._stays = same_model
        self._is_clamped = False
        self.options = self._take_options()
        if self.is_stream:
            check_single_choice(self.options, "a stream")
        self.history = WrittenHistory(body, source)

    def make_portable(self) -> None:
        """Take the search and the request for log probabilities as options, for a target that may be on any wire."""
        rest, options = self.extra_fields, self.options
        options.update(check_options(_take_logprobs(rest, self.source), CALL_OPTIONS, "request()"))
        search = _group(rest, CHAT_FIELD) if self.source == CHAT and CHAT_FIELD in rest else None
        given = list(options.get("tools") or ())
        if tools := with_portable_search(given, search, self.source):
            options["tools"] = tools
        if len(tools) > len(given):
            del rest[CHAT_FIELD]

    def kept_fields(self, rendered: RenderedRequest) -> Json:
        """Those of the fields without an option that the target's wire has. The others are reported."""
        to, rest, kept = rendered.target.protocol, self.extra_fields, {}
        if to == self.source:
            kept = dict(rest)
            if to == ANTHROPIC and not self._stays:
                kept |= _anthropic_details(self._written, rendered.body)
        elif {self.source, to} == {CHAT, RESPONSES}:
            kept = {name: rest[name] for name in _ON_BOTH_OPENAI_WIRES if name in rest}
        if isinstance(kept.get("include"), list):
            kept["include"] = [*kept["include"], *rendered.body.get("include", ())]
        if self._is_clamped:
            path = "reasoning.effort" if self.source == RESPONSES else "reasoning_effort"
            rendered.report.add("option_clamped", path, "'minimal' is taken as 'low'")
        for name, value in without(rest, *kept).items():
            if not asks_nothing(name, value):
                rendered.report.add("option_dropped", name, f"it has no counterpart on {to}")
        return kept

    def _take_options(self) -> Options:
        """Our options for the fields that have one. Those leave `extra_fields`, but for the same model's reasoning."""
        rest = self.extra_fields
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
    """Its fields that are not `taken` stay in `extra_fields`."""
    group = _group(rest, name)
    rest.pop(name, None)
    if others := without(group, *taken):
        rest[name] = others
    return group


def _take_logprobs(rest: Json, source: str) -> Json:
    if source == CHAT and rest.get("logprobs"):
        parsed = rest.pop("logprobs")
        return {"logprobs": rest.pop("top_logprobs", 0) if parsed is True else parsed}  # Together's is the number
    if source == RESPONSES and isinstance(included := rest.get("include"), list) and INCLUDED in included:
        rest["include"] = [each for each in included if each != INCLUDED]
        return {"logprobs": rest.pop("top_logprobs", 0)}
    return {}


def _take_responses_options(rest: Json, same_model: bool) -> Json:
    effort = _group(rest, "reasoning").get("effort")
    if not same_model:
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


def history_fields(source: str) -> tuple[str, str]:
    """The names of the system text and of the turns."""
    return ("instructions", "input") if source == RESPONSES else ("system", "messages")


class WrittenHistory(History):
    """The system text and then the turns, with paths in the body's own words."""

    def __init__(self, body: Json, source: str) -> None:
        self._system_field, self._field = history_fields(source)
        system = body.get(self._system_field)
        self._leading = read_message({"role": "system", "content": system}) if system else []
        self._turns = self._read_turns(body.get(self._field), source)
        super().__init__(self._leading + self._turns.messages)
        if source != CHAT:  # its turns carry their signatures under a key that every history may have
            self._unseal()

    def paths(self) -> dict[int, str]:
        """By place, so they hold for a message that has taken another's."""
        written = self._turns.paths()
        paths = [self._system_field] * len(self._leading)
        paths += [self._in_own_words(written[id(turn)]) for turn in self._turns.messages]
        return dict(zip(map(id, self.messages), paths, strict=True))

    def _in_own_words(self, text: str) -> str:
        return self._field + text.removeprefix("messages") if text.startswith("messages") else text

    def _read_turns(self, written: Any, source: str) -> History:
        if source == RESPONSES and isinstance(written, str):
            return read_history(written)
        if not isinstance(written, list):
            raise malformed(self._field, "a string or a list" if source == RESPONSES else "a list", written)
        if not written:
            raise InvalidRequestError(f"{self._field} is empty")
        try:
            return read_history(map(_typed, written) if source == RESPONSES else written)
        except InvalidRequestError as error:
            raise InvalidRequestError(self._in_own_words(error.message), hint=error.hint) from None

    def _unseal(self) -> None:
        paths = self.paths()
        self.messages = [unpack_turn(each, paths[id(each)]) if _may_be_sealed(each) else each for each in self.messages]


def _may_be_sealed(message: ChatMessage) -> bool:
    return message.role == "assistant" and not message.plain


def _typed(item: object) -> object:
    """An assistant's text may leave out its type. With it, it joins the reasoning and calls of its turn."""
    is_assistants = isinstance(item, dict) and item.get("role") == "assistant"
    return {"type": "message", "status": "completed", **item} if isinstance(item, dict) and is_assistants else item


def with_portable_search(tools: list[Any], chat_options: Json | None, source: str) -> list[Any]:
    """The tools, with a WebSearch for the first of them that is a search, or else for Chat's `web_search_options`."""
    for index, tool in enumerate(tools):
        if isinstance(tool, dict) and re.fullmatch(_TYPES[source], str(tool.get("type"))):
            search = _read(tool, SearchForm(tool=tool), source, f"tools[{index}]")
            return [*tools[:index], search, *tools[index + 1 :]]
    if chat_options is None:
        return tools
    return [*tools, _read(chat_options, SearchForm(fields={CHAT_FIELD: chat_options}), source, CHAT_FIELD)]


def _read(fields: Json, written: SearchForm, source: str, path: str) -> VendorWebSearch:
    flat = without(fields, *_NO_LIMITS) | {
        name: value for group in _GROUPS for name, value in inner(fields, group).items()
    }
    limits = {name: value for name, value in flat.items() if value not in (None, [], _DEFAULTS.get(name))}
    blocked = limits.pop("blocked_domains", None) or limits.pop("excluded_domains", None)
    try:
        search = VendorWebSearch(limits.pop("max_uses", None), limits.pop("allowed_domains", None), blocked)
    except InvalidRequestError as error:
        raise within(path, error) from None
    search.protocol, search.written, search.path, search.others = source, written, path, list(limits)
    return search
