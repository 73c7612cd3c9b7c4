"""Fits a WebSearch to a target."""

from __future__ import annotations

from collections.abc import Collection

from ...adapters.base import Request, SearchForm
from ...tools.definition import BuiltIn
from ...tools.inputs import AnyTool, ToolChoice, VendorTool
from ...tools.web_search import WebSearch
from ...values.json import Json
from ..report import AdjustmentLog
from ..target import Target


class VendorWebSearch(WebSearch):
    """A search from the body of a request. A target that has the same form gets it as written."""

    protocol: str
    written: SearchForm
    path: str
    others: Collection[str]  # its fields that WebSearch has no word for


def search_form(search: WebSearch, target: Target) -> SearchForm | None:
    if search.name in target.rules.refused_options:
        return None
    return target.adapter.search_form(search, target.provider, target.profile)


class WebSearchPlan:
    """One request's search. `others` are the tools beside it."""

    def __init__(
        self, search: BuiltIn, path: str, others: Collection[AnyTool], target: Target, report: AdjustmentLog
    ) -> None:
        assert isinstance(search, WebSearch)
        self._target, self._report = target, report
        self._name = search.name
        self._namesakes = [tool for tool in others if tool.name == search.name]
        self._path = search.path if isinstance(search, VendorWebSearch) else path
        self._form = self._fitted(search)
        self.tool = VendorTool(self._form.tool) if self._form and self._form.tool else None
        self.reserved_name = self._form.reserved_name if self._form else None
        self.fields: Json = (self._form and self._form.fields) or {}

    def _fitted(self, search: WebSearch) -> SearchForm | None:
        target, form = self._target, search_form(search, self._target)
        if form is None:
            self._report.add("tool_dropped", self._path, f"{target.name} has no web search")
            return None
        if form.reserved_name and any(self._is_sent_as_written(tool) for tool in self._namesakes):
            why = f"{target.name} cannot search beside a built-in tool that is named {form.reserved_name}"
            self._report.add("tool_dropped", self._path, why)
            return None
        lost = [name for name in search.__match_args__ if getattr(search, name) and name not in form.takes]
        if isinstance(search, VendorWebSearch):
            if search.protocol == target.protocol and _is_alike(search.written, form):
                return form._replace(tool=search.written.tool, fields=search.written.fields)
            lost += search.others
        for name in lost:
            self._report.add("option_dropped", f"{self._path}.{name}", f"{target.name} searches without it")
        return form

    def _is_sent_as_written(self, tool: AnyTool) -> bool:
        return isinstance(tool, VendorTool) and self._target.protocol in tool.protocols

    def choice(self, choice: ToolChoice, request: Request) -> ToolChoice | None:
        """The tool choice, where it bears on the search in a way that the wire has no plain form for."""
        form, name = self._form, self._target.name
        is_forced = choice.name == self._name and not self._namesakes
        is_alone = all(tool is self.tool for tool in request.tools)
        if form is None:
            return self._relaxed(f"{name} has no web search") if is_forced else None
        if is_forced and form.forcing_choice:
            return ToolChoice("required", written=form.forcing_choice)
        if is_forced and form.reserved_name:
            return choice
        if is_forced or (choice.mode == "required" and is_alone and not form.obeys_choice):
            return self._relaxed(f"{name} cannot be made to search")
        if choice.mode == "none" and not form.obeys_choice:
            self._forbid(request)
        return None

    def _relaxed(self, why: str) -> ToolChoice:
        self._report.add("tool_choice_relaxed", "tool_choice", why)
        return ToolChoice("auto")

    def _forbid(self, request: Request) -> None:
        name = self._target.name
        if self.tool is None:
            self._report.add("option_dropped", "tool_choice", f"{name} may still search")
        else:
            request.tools = [tool for tool in request.tools if tool is not self.tool]
            self._report.add("tools_narrowed", "tool_choice", f"{name} would search all the same, so it gets no search")


def _is_alike(one: SearchForm, other: SearchForm) -> bool:
    return bool(one.tool) == bool(other.tool) and (one.fields or {}).keys() == (other.fields or {}).keys()
