"""A request's tools and tool choice on another wire: searches, custom tools, namespaces and allowed tools."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..adapters.base import SearchForm
from ..adapters.fields import inner, listed
from ..tools.definition import Tool
from ..tools.inputs import VendorTool
from ..translation.report import AdjustmentLog
from ..translation.request.web_search import VendorWebSearch, search_form
from ..translation.target import Target
from ..values.base import ANTHROPIC, CHAT, RESPONSES, VendorData
from ..values.errors import InvalidRequestError
from ..values.forms.blocks import need, within
from ..values.json import Json, dumps, without
from ..values.parts import ToolCall

SEARCH_FIELD = "web_search_options"
_SEARCH_TYPES = {CHAT: r"\w+:web_search", RESPONSES: r"web_search(_preview)?[\d_]*", ANTHROPIC: r"web_search_\d{8}"}
_SEARCH_GROUPS = ("filters", "parameters")  # Responses and OpenRouter nest their limits
_NO_LIMITS = ("type", "name", "cache_control", *_SEARCH_GROUPS)
_SEARCH_DEFAULTS = {"search_context_size": "medium", "external_web_access": True}

_FUNCTION_FIELDS = ("type", "name", "description", "parameters", "strict")
_TRANSLATED = {
    "function": _FUNCTION_FIELDS,
    "custom": ("type", "name", "description", "format"),
    "namespace": ("type", "name", "description", "tools"),
}
_PLAIN_CHOICES = ("auto", "any", "required", "none", "tool", "function")
CUSTOM_CALLS = {CHAT: "custom", RESPONSES: "custom_tool_call"}


def flattened(fields: Json) -> Json:
    """Chat nests an object's fields under the name of its type, and Responses does not."""
    kind = str(fields.get("type"))
    return without(fields, kind) | fields[kind] if isinstance(fields.get(kind), dict) else fields


class _Member(NamedTuple):
    """A function or a custom tool, as the request wrote it."""

    name: str
    namespace: str | None
    is_custom: bool


def _members(tool: Json) -> Iterator[tuple[_Member, Json]]:
    is_namespace = tool.get("type") == "namespace"
    for fields in map(flattened, listed(tool, "tools") if is_namespace else [tool]):
        if fields.get("type") in ("function", "custom") and isinstance(fields.get("name"), str):
            namespace = str(tool.get("name")) if is_namespace else None
            yield _Member(fields["name"], namespace, fields["type"] == "custom"), fields


class FunctionNames:
    """The functions that stand for a request's custom tools and namespaces. A name that two share gets a prefix."""

    def __init__(self, body: Json | None) -> None:
        tools = listed(body, "tools") if body and "tools" in body else []
        self._functions: dict[tuple[str, str | None], str] = {}
        self._members: dict[str, _Member] = {}
        self.has_prefixes = False
        if not any(tool.get("type") in ("custom", "namespace") and "input_schema" not in tool for tool in tools):
            return
        members = [member for tool in tools for member, _ in _members(tool)]
        counts = Counter(member.name for member in members)
        for member in members:
            name = member.name
            if member.namespace and counts[name] > 1:
                name, self.has_prefixes = f"{member.namespace}__{name}", True
                while name in counts or name in self._members:
                    name += "_"
            self._functions[member.name, member.namespace] = name
            self._members[name] = member

    @property
    def has_members(self) -> bool:
        return bool(self._members)

    def function_for(self, name: str, namespace: object = None) -> str:
        return self._functions.get((name, namespace if isinstance(namespace, str) else None), name)

    def written_name(self, function: str) -> str:
        return self._members[function].name if function in self._members else function

    def is_custom(self, function: str) -> bool:
        return function in self._members and self._members[function].is_custom

    def in_own_shape(self, call: ToolCall, protocol: str) -> ToolCall:
        """The call of a function, as a call of the tool that it stands for."""
        own = call.native.fields if call.native and call.native.protocol == protocol else {}
        if (member := self._members.get(call.name)) is None or "namespace" in own:
            return call
        shaped = call.renamed(call.id, member.name)
        fields = {"type": CUSTOM_CALLS[protocol] if member.is_custom else None, "namespace": member.namespace}
        shaped.native = VendorData(protocol, own | without(fields))
        return shaped


def custom_input(call: ToolCall) -> str:
    """The free text of a custom tool's call. Arguments in any other form are given whole, so that nothing is lost."""
    arguments = call.borrow_arguments()
    if call.error or arguments.keys() - {"input"}:
        return call.raw_arguments
    text = arguments.get("input") or ""
    return text if isinstance(text, str) else dumps(text)


class WrittenTool(VendorTool):
    """A tool of a type that only the request's wire has. Any other wire gets the functions that stand for it."""

    def __init__(self, fields: Json, source: str, names: FunctionNames) -> None:
        super().__init__(fields)
        self.protocols = (source, *(each for each in self.protocols if each not in (CHAT, RESPONSES)))
        self._names = names

    @property
    def names(self) -> list[str]:
        return [self.name, *(member.name for member, _ in _members(self.fields))]

    def split(self, path: str) -> tuple[list[Tool], str | None]:
        if self.fields["type"] not in _TRANSLATED:
            return [], self.name
        try:
            need(flattened(self.fields), "name", str)
            functions = [self._function(member, fields) for member, fields in _members(self.fields)]
        except InvalidRequestError as error:
            raise within(path, error) from None
        others = [str(each.get("type")) for each in listed(self.fields, "tools") if not any(_members(each))]
        return functions, ", ".join(others) or None

    def _function(self, member: _Member, fields: Json) -> Tool:
        about = (
            f"{member.namespace}: {self.fields.get('description') or 'a group of tools'}" if member.namespace else ""
        )
        description = "\n\n".join(str(each) for each in (about, fields.get("description")) if each) or None
        name = self._names.function_for(member.name, member.namespace)
        if not member.is_custom:
            return Tool(name, description, fields.get("parameters"), strict=fields.get("strict") or None)
        text: Json = {"type": "string", "description": "The tool's whole input, as free text."}
        if grammar := _grammar(fields):
            text["description"] += f" It must match this {grammar.get('syntax')} grammar:\n{grammar.get('definition')}"
        return Tool(name, description, {"type": "object", "properties": {"input": text}, "required": ["input"]})


def _grammar(custom: Json) -> Json | None:
    form = flattened(inner(custom, "format"))
    return form if form.get("type") == "grammar" else None


class _Withheld(VendorTool):
    """A stand-in for a tool that the choice does not allow. It keeps the index, by which adjustments name a tool."""

    def __init__(self, functions: list[Tool]) -> None:
        self.fields, self.name, self.protocols = {}, "", ()
        self._functions = functions

    def split(self, path: str) -> tuple[list[Tool], str | None]:
        return self._functions, None


def read_written_tools(tools: Sequence[Any], source: str, names: FunctionNames) -> list[Any]:
    return [WrittenTool(tool, source, names) if _has_own_type(tool) else tool for tool in tools]


def _has_own_type(tool: object) -> bool:
    if not isinstance(tool, dict) or "function" in tool or "input_schema" in tool:
        return False
    return isinstance(tool.get("type"), str) and tool["type"] != "function"


def report_untranslated(tools: Sequence[Any], target: Target, report: AdjustmentLog) -> None:
    """Report the fields that a function has no place for. Those at the top of a plain tool are the Toolset's job."""
    for index, tool in enumerate(tools):
        path, parts = f"tools[{index}]", []
        if isinstance(tool, WrittenTool) and target.protocol not in tool.protocols:
            parts = [flattened(tool.fields), *listed(tool.fields, "tools")]
        elif isinstance(tool, dict) and isinstance(tool.get("function"), dict):
            parts = [{**tool["function"], "type": "function"}]
        for fields in parts:
            if (translated := _TRANSLATED.get(str(fields.get("type")))) and (lost := without(fields, *translated)):
                report.add("vendor_data_omitted", path, f"left out for {target.name}: {', '.join(lost)}")
            if _grammar(fields):
                report.add("schema_relaxed", path, f"{target.name} is told the grammar, and cannot enforce it")


def crossed_choice(written: Json, tools: Sequence[Any], source: str, target: Target, report: AdjustmentLog) -> Json:
    """The options that say on another wire what a `tool_choice` of OpenAI's own forms says."""
    choice, names = flattened(written), next((each._names for each in tools if isinstance(each, WrittenTool)), None)
    kind = choice.get("type", "function")
    if kind in ("function", "custom") and names and isinstance(choice.get("name"), str):
        return {"tool_choice": {"type": "tool", "name": names.function_for(choice["name"], choice.get("namespace"))}}
    if kind in _PLAIN_CHOICES or not isinstance(kind, str):
        return {}
    if kind == "allowed_tools":
        allowed = list(map(flattened, listed(choice, "tools")))
        if target.protocol == RESPONSES and all(each.get("type") == "function" for each in allowed):
            return {}
        report.add("tools_narrowed", "tool_choice", f"{target.name} is sent only the tools that are allowed")
        narrowed = [_narrowed(tool, index, allowed, source) for index, tool in enumerate(tools)]
        return {"tools": narrowed, "tool_choice": "required" if choice.get("mode") == "required" else "auto"}
    search = next((tool for tool in tools if isinstance(tool, VendorWebSearch)), None)
    if search and _is_search(choice, source):
        return {"tool_choice": {"type": "tool", "name": search.name}}
    report.add("tool_choice_relaxed", "tool_choice", f"{target.name} has no tool choice {kind!r}")
    return {"tool_choice": "auto"}


def _narrowed(tool: Any, index: int, allowed: list[Json], source: str) -> Any:
    labels = [each.get("name") or each.get("type") for each in allowed]
    if isinstance(tool, VendorWebSearch):
        return tool if any(_is_search(each, source) for each in allowed) else _Withheld([])
    if not isinstance(tool, WrittenTool):
        return tool if not isinstance(tool, dict) or flattened(tool).get("name") in labels else _Withheld([])
    if tool.name in labels:
        return tool
    qualified_names = [(each.get("name"), each.get("namespace", tool.name)) for each in allowed]
    members = zip(_members(tool.fields), tool.split(f"tools[{index}]")[0], strict=True)
    return _Withheld(
        [function for (member, _), function in members if (member.name, member.namespace) in qualified_names]
    )


def _is_search(tool: object, source: str) -> bool:
    return isinstance(tool, dict) and bool(re.fullmatch(_SEARCH_TYPES[source], str(tool.get("type"))))


def with_portable_search(tools: Sequence[Any], chat_options: Json | None, source: str) -> list[Any]:
    """The tools, with a WebSearch for the first of them that is a search, or else for Chat's `web_search_options`."""
    for index, tool in enumerate(tools):
        if isinstance(tool, WrittenTool) and _is_search(tool.fields, source):
            search = _read_search(tool.fields, SearchForm(tool=tool.fields), source, f"tools[{index}]")
            return [*tools[:index], search, *tools[index + 1 :]]
    if chat_options is None:
        return list(tools)
    return [*tools, _read_search(chat_options, SearchForm(fields={SEARCH_FIELD: chat_options}), source, SEARCH_FIELD)]


def with_unknown_search_as_written(tool: Any, target: Target) -> Any:
    """On its own wire, a search tool of which the catalog knows nothing is the server's to judge, as at a gateway."""
    if not isinstance(tool, VendorWebSearch) or not tool.written.tool or tool.name in target.rules.refused_options:
        return tool
    return tool if search_form(tool, target) else WrittenTool(tool.written.tool, tool.protocol, FunctionNames(None))


def _read_search(fields: Json, written: SearchForm, source: str, path: str) -> VendorWebSearch:
    flat = without(fields, *_NO_LIMITS) | {
        name: value for group in _SEARCH_GROUPS for name, value in inner(fields, group).items()
    }
    limits = {name: value for name, value in flat.items() if value not in (None, [], _SEARCH_DEFAULTS.get(name))}
    blocked = limits.pop("blocked_domains", None) or limits.pop("excluded_domains", None)
    try:
        search = VendorWebSearch(limits.pop("max_uses", None), limits.pop("allowed_domains", None), blocked)
    except InvalidRequestError as error:
        raise within(path, error) from None
    search.protocol, search.written, search.path, search.others = source, written, path, list(limits)
    return search
