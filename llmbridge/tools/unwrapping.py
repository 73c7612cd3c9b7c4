"""Looks through the partials, methods and decorators around a function."""

from __future__ import annotations

import functools
import inspect
import re
from typing import Any, get_args

from .context import ToolContext

SETTINGS = "__llmbridge_tool__"  # the attribute in which @tool leaves them
_WRITTEN_CONTEXT = r"""["']?(Optional\[|None\|)?(\w+\.)*ToolContext(\]|\|None)?["']?"""


class Unwrapped:
    """The plain function inside a callable, and what the layers around it supply."""

    def __init__(self, function: Any) -> None:
        self.outermost = function
        self.settings: dict[str, Any] = {}
        self.bound_count = 0
        self.bound_names: set[str] = set()
        self.is_async = False
        self.name: str | None = None
        inherited_doc = None
        while True:
            own = vars(function) if hasattr(function, "__dict__") and not inspect.ismethod(function) else {}
            self.settings = own.get(SETTINGS, {}) | self.settings
            self.is_async |= inspect.iscoroutinefunction(function)
            self.name = self.name or getattr(function, "__name__", None)
            if isinstance(function, functools.partial):
                self.bound_count += len(function.args)
                self.bound_names |= function.keywords.keys()
                function = function.func
            elif inspect.ismethod(function):
                if not function.__doc__ and function.__name__ != "__call__":
                    inherited_doc = inspect.getdoc(function)
                self.bound_count += 1
                function = function.__func__
            elif "__wrapped__" in own and "__signature__" not in own:
                function = function.__wrapped__
            elif inspect.isroutine(function) or inspect.isclass(function):
                break
            else:
                # An object that only hands out a function, as the Anthropic SDK's tools do, has that tool's name.
                name = None if inspect.ismethod(function.__call__) else getattr(function, "name", None)
                self.name, inherited_doc = self.name or name or type(function).__name__, type(function).__doc__
                function = function.__call__
        self.function = function
        self.doc: str = function.__doc__ or inherited_doc or ""
        self.context_name = self._find_context()
        if self.context_name:
            self.bound_names.add(self.context_name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Unwrapped, (self.outermost,)  # pickle finds a function by its name, which a decorator has taken

    def _find_context(self) -> str | None:
        """The parameter that takes a ToolContext. Its hint may be a string, and name what only type checkers import."""
        for name, hint in getattr(self.function, "__annotations__", {}).items():
            if name != "return" and name not in self.bound_names and _is_context(hint):
                return str(name)
        return None


def _is_context(hint: object) -> bool:
    if isinstance(hint, str):
        return bool(re.fullmatch(_WRITTEN_CONTEXT, hint.replace(" ", "")))
    return hint is ToolContext or ToolContext in get_args(hint)
