"""A Chat, Responses or Anthropic request, read as a history and options, and written for any wire."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..adapters import find_adapter
from ..catalog.presets import PRESETS
from ..schema.walk import UNUSABLE, descendants
from ..translation.options import CALL_OPTIONS, check_options, without_options
from ..translation.report import AdjustmentLog
from ..translation.request.parameters import check_single_choice
from ..translation.request.prepare import RenderedRequest, RequestInputs
from ..translation.target import Target
from ..values.adjustments import Adjustment
from ..values.base import ANTHROPIC, CHAT, CONVERSE, RESPONSES
from ..values.errors import InvalidRequestError, malformed
from ..values.json import Json, loads, without
from .detection import HELD_FORMATS, detect, pure_target, read_body, read_protocol
from .history import WrittenHistory, history_fields
from .options import EFFORT_PATHS, FORMAT_PATHS, UnusedFields, take_options, value_at, with_value
from .same_wire import SameWire
from .tools import (
    SEARCH_FIELD,
    FunctionNames,
    crossed_choice,
    read_written_tools,
    report_untranslated,
    with_portable_search,
    with_unknown_search_as_written,
)

if TYPE_CHECKING:
    from ..translation.option_types import Options

_ON_BOTH_OPENAI_WIRES = ("metadata", "user", "store", "service_tier", "prompt_cache_key", "safety_identifier")
# By the request's wire and the target's: the fields that are no option and cross all the same, with their new paths.
_CROSSING = {
    (CHAT, RESPONSES): {**{name: name for name in _ON_BOTH_OPENAI_WIRES}, "verbosity": "text.verbosity"},
    (RESPONSES, CHAT): {**{name: name for name in _ON_BOTH_OPENAI_WIRES}, "text.verbosity": "verbosity"},
}
# A request with no other fields is rendered just as it was written. Responses has none, since its input is respelt.
_RENDERED_AS_WRITTEN = {
    CHAT: {"max_tokens", "max_completion_tokens", "temperature", "top_p", "tools"},
    ANTHROPIC: {"max_tokens", "temperature", "top_p", "tools"},
}
_OF_CLAUDES_OWN_BLOCKS = ("thinking.block_binding",)  # no other wire is sent what they are about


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
    parsed = ParsedRequest(written, source, keeps_search=to == source)
    inputs = RequestInputs(parsed.history, parsed.options, pure_target(to, model), parsed.is_stream)
    inputs.edit_request = parsed
    rendered = RenderedRequest(inputs)
    converted, adjustments = loads(rendered.content), rendered.report.adjustments
    if find_adapter(source).resumes(written):  # the new turn answers turns that are not here, so it cannot be judged
        turns = history_fields(source)[1]
        converted |= without({name: written.get(name) for name in history_fields(source)})
        adjustments[:] = [each for each in adjustments if not each.path.startswith(("messages", turns))]
    return Converted(converted, adjustments)


def refuse_held_state(body: Json, source: str, why: str) -> None:
    name = next(filter(body.get, ("thread", "previous_response_id", "conversation")), None)
    if name and find_adapter(source).resumes(body):
        raise InvalidRequestError(
            f"{name} goes on with a conversation that the server holds, and {why}",
            hint=f"Send the whole history in {history_fields(source)[1]}, without {name}.",
        )


class ParsedRequest:
    """A vendor's request body, split into a history, our options and the other fields. It is a RequestEditor.

    A target on the same wire gets every field. For any other, each field that is no option is reported. With
    `keeps_search`, a web search stays a tool of the request's own wire.
    """

    def __init__(self, body: Json, source: str, keeps_search: bool = False) -> None:
        self.source = source
        self.is_stream = bool(body.get("stream"))
        self.fields = without(body, "model", "stream", *history_fields(source))
        self._is_simple = source in _RENDERED_AS_WRITTEN and self.fields.keys() <= _RENDERED_AS_WRITTEN[source]
        self._model = body.get("model")
        self._unused = UnusedFields(self.fields)
        self._unused.pop("stream_options", None)  # they shape the stream that a writer makes
        self._names = FunctionNames(body)
        self.options = check_options(take_options(self._unused, source), CALL_OPTIONS, "request()")
        if self.is_stream:
            check_single_choice(self.options, "a stream")
        if "tools" in self.options or SEARCH_FIELD in self._unused:
            self._read_tools(keeps_search)
        self.history = WrittenHistory(body, source, self._names)

    def _read_tools(self, keeps_search: bool) -> None:
        tools = given = read_written_tools(self.options.get("tools") or (), self.source, self._names)
        if not keeps_search:
            search = self._unused.get(SEARCH_FIELD) if self.source == CHAT else None
            if search is not None and not isinstance(search, dict):
                raise malformed(SEARCH_FIELD, "a dict", search)
            tools = with_portable_search(given, search, self.source)
        if len(tools) > len(given):
            del self._unused[SEARCH_FIELD]
        if tools:
            self.options["tools"] = tools

    def options_for(self, options: Options, target: Target, report: AdjustmentLog) -> Options:
        own: Any = self.options
        changes: Any = {}
        if "response_format" in own and "schema" in own["response_format"]:
            changes["response_format"] = self._format_for(own["response_format"], target, report)
        if target.protocol == self.source:
            needless = () if self._is_simple else SameWire(self.fields, own, self._model, target).needless_options()
            options = without_options(options, *needless) if needless else options
            if "tools" in own:
                changes["tools"] = [with_unknown_search_as_written(tool, target) for tool in own["tools"]]
        elif tools := own.get("tools"):
            report_untranslated(tools, target, report)
            if isinstance(choice := own.get("tool_choice"), dict):
                changes |= crossed_choice(choice, tools, self.source, target, report)
        return options | changes if changes else options

    def _format_for(self, wanted: Json, target: Target, report: AdjustmentLog) -> Json:
        schema, dialect = wanted["schema"], target.adapter.dialect
        if not isinstance(schema, dict):
            return wanted
        is_lenient = dialect is not None and dialect.has_lenient_mode
        is_read = is_lenient and target.rules.lacks.isdisjoint(("native_schema", "reads_schema"))
        if wanted.get("description") and not is_read:  # it is meant for the model, which gets only the schema
            texts = dict.fromkeys(filter(None, map(str, (wanted["description"], schema.get("description") or ""))))
            wanted = wanted | {"schema": schema | {"description": "\n\n".join(texts)}}
        if self.source != ANTHROPIC or not is_lenient:  # Anthropic always enforces a schema
            return wanted
        if _has_optional_properties(schema):
            why = f"{target.name} would write null for each optional property if it enforced the schema, so it does not"
            report.add("schema_relaxed", FORMAT_PATHS[ANTHROPIC], why)
            return wanted
        return wanted | {"strict": True}

    def __call__(self, rendered: RenderedRequest) -> None:
        target = rendered.target
        if target.protocol != self.source:
            self._pass_or_report_unused(rendered)
        elif not self._is_simple:
            SameWire(self.fields, self.options, self._model, target).write(rendered, self.history, self._names)

    def _pass_or_report_unused(self, rendered: RenderedRequest) -> None:
        target, report, effort_path = rendered.target, rendered.report, EFFORT_PATHS[self.source]
        if "reasoning" in self.options and value_at(self.fields, effort_path) == "minimal":
            report.add("option_clamped", effort_path, "'minimal' is taken as 'low'")
        if not self._unused:
            return
        crossing = _CROSSING.get((self.source, target.protocol), {})
        crossed: Json = {}
        caches_by_itself = not target.profile.opt_in_cache and target.protocol != CONVERSE
        for path, value in self._unused.with_effect().items():
            if path in crossing:
                crossed = with_value(crossed, crossing[path], value)
            elif path in _OF_CLAUDES_OWN_BLOCKS or (path.startswith("cache_control.") and caches_by_itself):
                report.add("vendor_data_omitted", path, f"it has no meaning for {target.name}")
            else:
                report.add("option_dropped", path, f"it has no counterpart on {target.protocol}")
        rendered.add_fields(crossed)


def _has_optional_properties(schema: Json) -> bool:
    try:
        return any(set(each.get("properties", ())) - set(each.get("required", ())) for each in descendants(schema))
    except (*UNUSABLE, TypeError):  # the schema's fault is named when it is fitted
        return False
