"""The `tools` and `tool_choice` options, read from every form that they take."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ..values.base import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, VendorData
from ..values.errors import InvalidRequestError, malformed
from ..values.forms.blocks import need, within
from ..values.json import Json, without
from .definition import BuiltIn, Tool

Mode = Literal["auto", "required", "none"]
_MODES: dict[str, Mode] = {"auto": "auto", "required": "required", "any": "required", "none": "none"}
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_DECLARATIONS = ("functionDeclarations", "function_declarations")
_ONLY_IN_MCP = ("title", "annotations", "icons", "execution", "meta", "_meta", "output_schema")
_ELSEWHERE = "elsewhere"  # the protocol of a form that no wire takes as it is


class VendorTool:
    """A tool of a vendor's own type, such as web search, which passes through on its wire."""

    def __init__(self, fields: Json) -> None:
        kind = fields.get("type")
        self.fields = fields
        inner = fields.get("custom")
        self.name = str((inner if isinstance(inner, dict) else fields).get("name") or kind or next(iter(fields)))
        if kind is None:
            self.protocols: tuple[str, ...] = (CONVERSE,) if "systemTool" in fields else (GEMINI,)
        elif re.fullmatch(r"\w+_\d{8}|mcp_toolset|tool_search_tool_\w+", str(kind)):
            self.protocols = (ANTHROPIC,)
        elif kind == "custom":
            self.protocols = (CHAT,) if inner else (RESPONSES,)
        else:
            self.protocols = (CHAT,) if ":" in str(kind) else (CHAT, RESPONSES)

    @property
    def names(self) -> list[str]:
        """Those by which a model may call it. Gemini's dict may declare ordinary functions."""
        lists = [value for key, value in self.fields.items() if key in _DECLARATIONS and isinstance(value, list)]
        declared = [each for listed in lists for each in listed if isinstance(each, Mapping)]
        return [self.name, *(str(each.get("name")) for each in declared)]

    def split(self, path: str) -> tuple[list[Tool], str | None]:
        """The ordinary functions that it declares, which any wire takes, and the name of what else it holds."""
        key = next((key for key in _DECLARATIONS if self.fields.get(key)), None)
        if key is None:
            return [], self.name
        try:
            functions = [tool for tool in read_tools(need(self.fields, key, list)) if isinstance(tool, Tool)]
        except InvalidRequestError as error:
            raise InvalidRequestError(f"{path}.{key}{error.message.removeprefix('tools')}") from None
        return functions, ", ".join(without(self.fields, key)) or None


AnyTool = Tool | VendorTool | BuiltIn


class ToolChoice:
    """Whether the model must call a tool.

    With a `name`, that tool is required. `written` is a form that only OpenAI's wires have.
    """

    def __init__(self, mode: Mode, name: str | None = None, written: Json | None = None) -> None:
        self.mode = mode
        self.name = name
        self.written = written


def read_tools(tools: Iterable[Any]) -> list[AnyTool]:
    found: list[AnyTool] = []
    made: AnyTool
    names: set[str] = set()
    for index, given in enumerate(tools):
        if type(given) is dict or isinstance(given, Mapping):
            try:
                made = _read_dict(given if type(given) is dict else dict(given))
            except InvalidRequestError as error:
                raise within(f"tools[{index}]", error) from None
        elif isinstance(given, Tool | VendorTool):
            made = given
        elif isinstance(given, BuiltIn):
            if any(isinstance(earlier, BuiltIn) and earlier.name == given.name for earlier in found):
                raise InvalidRequestError(f"tools[{index}] is a second {given.name}")
            made = given
        elif isinstance(given, type) and issubclass(given, BuiltIn):
            raise InvalidRequestError(f"tools[{index}] is a class; write {given.__name__}()")
        elif callable(given):
            from .functions import tool_from_function

            made = tool_from_function(given)
        else:
            raise malformed(f"tools[{index}]", "a function, a Tool or a dict", given)
        if isinstance(made, Tool):
            if made.name in names:
                raise InvalidRequestError(f"tools[{index}] is a second tool named {made.name!r}")
            names.add(made.name)
        found.append(made)
    return found


def _read_dict(fields: Json) -> Tool | VendorTool:
    kind, function = fields.get("type"), fields.get("function")
    if function is not None or (kind == "function" and "name" not in fields):
        if type(function) is not dict:
            function = dict(function) if isinstance(function, Mapping) else need(fields, "function", dict)
        schema, protocol = function.get("parameters"), CHAT
        if schema is None and (schema := _schema_in(fields | function)) is not None:
            protocol = _ELSEWHERE
        try:
            made = Tool(function.get("name"), function.get("description"), schema)  # type: ignore[arg-type]
        except InvalidRequestError as error:
            raise within("function", error) from None
        made.strict, made.native = function.get("strict"), VendorData(protocol, fields)
        return made
    if "toolSpec" in fields:  # Bedrock's
        fields = need(fields, "toolSpec", dict)
        return _read_dict(fields | {"inputSchema": need(need(fields, "inputSchema", dict), "json", dict)})
    if "input_schema" in fields:
        schema = need(fields, "input_schema", dict)
        protocol = ANTHROPIC if fields.keys().isdisjoint(_ONLY_IN_MCP) else _ELSEWHERE
    elif kind == "function" or (kind is None and (not fields or fields.keys() & {"name", "description", *SCHEMA_KEYS})):
        schema = _schema_in(fields)
        protocol = RESPONSES if schema is fields.get("parameters") else _ELSEWHERE
    else:
        return VendorTool(fields)
    made = Tool(need(fields, "name", str), fields.get("description"), schema, strict=fields.get("strict"))
    made.native = VendorData(protocol, fields)
    return made


def _schema_in(fields: Json) -> Any:
    """The schema of the arguments, or None for a tool that takes none. One under an unknown key would be lost."""
    for key in SCHEMA_KEYS:
        if fields.get(key) is not None:
            return fields[key]
    for key, value in fields.items():
        is_named_so = re.search("schema|param|arg|input|properties", str(key), re.IGNORECASE)
        is_schema = isinstance(value, Mapping) and "properties" in value
        is_of_result = str(key).startswith(("output", "response"))
        if value and not isinstance(value, bool) and (is_named_so or is_schema) and not is_of_result:
            raise InvalidRequestError(f"{key} is not a field that is read; give a JSON Schema as `parameters`")
    return None


def read_tool_choice(choice: str | Mapping[str, Any]) -> ToolChoice:
    kind = choice if isinstance(choice, str) else choice.get("type", "function")
    if isinstance(kind, str) and kind in _MODES:
        return ToolChoice(_MODES[kind])
    if isinstance(choice, str) or not isinstance(kind, str):
        raise malformed("tool_choice", '"auto", "required", "none" or force_tool(name)', choice)
    inner = choice.get(kind)
    fields = inner if isinstance(inner, Mapping) else choice
    if kind in ("tool", "function"):
        return ToolChoice("required", need(dict(fields), "name", str, "tool_choice."))
    return ToolChoice("auto" if fields.get("mode") == "auto" else "required", written=dict(choice))
