"""Fits a call's tools to a target, and takes the calls in a reply back to the tools as they were written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...adapters.base import Request
from ...tools.definition import BuiltIn, Tool
from ...tools.inputs import SCHEMA_KEYS, AnyTool, ToolChoice, VendorTool, read_tool_choice, read_tools
from ...values.base import ANTHROPIC, CHAT, VendorData
from ...values.errors import InvalidRequestError, did_you_mean
from ...values.json import Json, without
from ...values.parts import ToolCall
from ..repair.calls import portable_name
from ..report import AdjustmentLog
from ..target import Target

if TYPE_CHECKING:
    from collections import Counter

    from .tool_schemas import ToolSchema
    from .web_search import WebSearchPlan

_COMMON_FIELDS = {"type", "function", "name", "description", "strict", *SCHEMA_KEYS}


class Toolset:
    """A call's tools as one target is sent them, with what undoes the changes in its reply."""

    def __init__(self, given: Sequence[Any], target: Target, report: AdjustmentLog) -> None:
        self._target, self._report = target, report
        self._vendor_names: list[str] = []
        self._schemas: dict[str, ToolSchema] = {}  # by the name as written, like the next two
        self._with_added_nulls: set[str] = set()
        self.argument_names: dict[str, dict[str, str]] = {}
        self.written_names: dict[str, str] = {}  # by the name that is sent
        self.strict_size: Counter[str] | None = None  # of all the schemas that are enforced
        self.tools: list[Tool | VendorTool] = []
        self.search: WebSearchPlan | None = None
        if given:
            self._add(given)

    def _add(self, given: Sequence[Any]) -> None:
        from .tool_schemas import fitter_for

        target = self._target
        self._fitter = fitter_for(target)
        tools = read_tools(given)
        for index, tool in enumerate(tools):  # first, since a search may need a name that a function has
            if isinstance(tool, BuiltIn):
                self._plan_search(tool, index, [other for other in tools if other is not tool])
        for index, tool in enumerate(tools):
            if isinstance(tool, Tool):
                self.tools.append(self._fit(tool, index))
                continue
            if isinstance(tool, BuiltIn):
                if self.search and self.search.tool:
                    self.tools.append(self.search.tool)
                continue
            self._vendor_names += tool.names
            if target.protocol in tool.protocols:
                self.tools.append(tool)
            else:
                self._add_foreign(tool, index)

    def _plan_search(self, tool: BuiltIn, index: int, others: list[AnyTool]) -> None:
        from .web_search import WebSearchPlan

        self.search = WebSearchPlan(tool, f"tools[{index}]", others, self._target, self._report)
        self._vendor_names.append(tool.name)

    def takes_name(self, name: str) -> bool:
        """Whether a function can be sent under this name."""
        return bool(self._target.rules.tool_names.fullmatch(name)) and not (
            self.search and name == self.search.reserved_name
        )

    def _add_foreign(self, tool: VendorTool, index: int) -> None:
        functions, built_in = tool.split(f"tools[{index}]")
        self.tools += [self._fit(each, index) for each in functions]
        if built_in:
            self._report.add("tool_dropped", f"tools[{index}]", f"{self._target.name} has no built-in tool {built_in}")

    def choice(self, given: str | Mapping[str, Any], request: Request) -> ToolChoice:
        choice = read_tool_choice(given)
        if self.search and (of_search := self.search.choice(choice, request)):
            return of_search
        names = [*self._schemas, *self._vendor_names]
        if choice.mode == "required" and not names:
            raise InvalidRequestError("tool_choice forces a call, and there are no tools")
        if choice.name is None:
            return choice
        if choice.name not in names:
            raise InvalidRequestError(
                f"tool_choice names {choice.name!r}, which is not in tools.{did_you_mean(choice.name, names)}"
            )
        sent = {self.written_names.get(tool.name, tool.name): tool.name for tool in self.tools}
        sent |= {name: name for tool in self.tools if isinstance(tool, VendorTool) for name in tool.names}
        sent |= {written: name for name, written in self.written_names.items()}
        if choice.name not in sent:
            self._report.add(
                "tool_choice_relaxed", "tool_choice", f"{choice.name} is not among the tools that are sent"
            )
            return ToolChoice("auto")
        return ToolChoice("required", sent[choice.name])

    def written_arguments(self, name: str, call: ToolCall) -> Json | None:
        """A call's arguments by the schema as it was written; None where they need no change."""
        schema = self._schemas.get(name)
        return schema.written_arguments(call, name in self._with_added_nulls) if schema else None

    @property
    def changes_calls(self) -> bool:
        """Whether the model is asked for any other name or arguments than the tools have."""
        return bool(self.written_names or self.argument_names or self._with_added_nulls)

    def changes_arguments(self, name: str) -> bool:
        """Whether the model is asked for other arguments than the tool's own schema has."""
        return name in self.argument_names or name in self._with_added_nulls

    def _fit(self, tool: Tool, index: int) -> Tool:
        target = self._target
        native, cache_mark = tool.native, None
        if native is not None and (native.protocol != target.protocol or target.rules.refuses_fields):
            if target.protocol == ANTHROPIC != native.protocol and (cache_mark := native.fields.get("cache_control")):
                native = VendorData(native.protocol, without(native.fields, "cache_control"))  # where litellm has it
            native = self._own_fields(native, index)
        name, schema, strict = tool.name, tool.parameters, tool.strict
        if not self.takes_name(name):
            name = portable_name(name)
            self.written_names[name] = tool.name
            self._report.add("name_rewritten", f"tools[{index}]", f"the tool name {tool.name!r} is sent as {name!r}")
        fitted_schema = self._schemas[tool.name] = self._fitter.fit(tool, index)
        if fitted_schema.sent is not None and (schema or not self._takes_empty_schema(native)):
            schema = fitted_schema.sent
            for code, location, why in fitted_schema.changes:
                self._report.add(code, f"tools[{index}]{location}", f"{target.name} {why}")
            if fitted_schema.argument_names:
                self.argument_names[tool.name] = fitted_schema.argument_names
        if strict:
            schema, strict = self._fit_strict(tool.name, schema, index, is_as_written=native is not None)
        is_unchanged = name is tool.name and schema is tool.parameters and strict is tool.strict
        if "typed_root" in self._fitter.rules.repairs and native and native.protocol == CHAT:
            is_unchanged = is_unchanged and "parameters" in native.fields["function"]
        if is_unchanged and native is tool.native:
            return tool
        fitted = Tool(name, tool.description, schema)
        fitted.strict = strict
        fitted.native = native if is_unchanged or native is None else _rewritten(native, fitted)
        if cache_mark:
            fields = {"description": tool.description or None, "input_schema": schema, "cache_control": cache_mark}
            fitted.native = _rewritten(VendorData(ANTHROPIC, fields), fitted)
        return fitted

    def _takes_empty_schema(self, native: VendorData | None) -> bool:
        return native is not None and native.protocol == CHAT and "typed_root" not in self._fitter.rules.repairs

    def _own_fields(self, native: VendorData, index: int) -> VendorData | None:
        target = self._target
        is_own = native.protocol == target.protocol
        if native.fields.keys() <= _COMMON_FIELDS:
            return native if is_own else None
        omitted = [
            key for key in without(native.fields, *_COMMON_FIELDS) if not (is_own and target.rules.takes_field(key))
        ]
        if omitted:
            self._report.add(
                "vendor_data_omitted", f"tools[{index}]", f"left out for {target.name}: {', '.join(omitted)}"
            )
        return VendorData(native.protocol, without(native.fields, *omitted)) if is_own else None

    def _fit_strict(self, tool_name: str, schema: Json, index: int, is_as_written: bool) -> tuple[Json, bool | None]:
        target, path = self._target, f"tools[{index}]"
        dialect = target.adapter.dialect
        if dialect is None or "strict_tools" in target.rules.lacks:
            self._report.add("option_dropped", f"{path}.strict", f"{target.name} does not enforce a tool's schema")
            return schema, None
        if is_as_written or not dialect.closed:
            return schema, True
        from ...schema.fit import InexpressibleError, joint_size

        try:
            fitted = self._schemas[tool_name].strict(dialect, index)
            self.strict_size = joint_size(fitted, self.strict_size, dialect)
        except InexpressibleError as why:
            self._report.add("option_dropped", f"{path}.strict", f"{target.name} cannot enforce this schema: {why}")
            return schema, None
        for location in fitted.relaxed:
            self._report.add(
                "schema_relaxed", path + location, f"{target.name} refuses it, so it is in the description"
            )
        if fitted.adds_nulls:
            self._with_added_nulls.add(tool_name)
        return fitted.schema, True


def _rewritten(native: VendorData, tool: Tool) -> VendorData:
    """The caller's dict with the fitted name, schema and strictness, and all else as written."""
    fields = native.fields
    inner = fields["function"] if native.protocol == CHAT else fields
    schema_key = "input_schema" if "input_schema" in inner else "parameters"
    inner = without({**inner, "name": tool.name, schema_key: tool.parameters, "strict": tool.strict})
    return VendorData(native.protocol, {**fields, "function": inner} if native.protocol == CHAT else inner)
