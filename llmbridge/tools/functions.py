"""A function, method, closure or partial, as a tool."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ..errors import ConfigurationError
from .definition import SETTINGS, Tool
from .signature import Signature

# Keyed weakly by the function, or by its code where every closure made from that code has the same schema.
_signatures: WeakKeyDictionary[Any, dict[object, Signature]] = WeakKeyDictionary()
_VARIANTS_KEPT = 8


class Unwrapped:
    """The plain function inside a callable, and the arguments that the layers around it supply."""

    def __init__(self, function: Any) -> None:
        self.settings: dict[str, Any] = {}
        self.bound_count = 0
        self.bound_names: set[str] = set()
        self.is_async = False
        self.name: str | None = None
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
                self.bound_count += 1
                function = function.__func__
            elif "__wrapped__" in own and "__signature__" not in own:
                function = function.__wrapped__
            elif inspect.isroutine(function) or inspect.isclass(function):
                break
            else:
                self.name = self.name or type(function).__name__
                function = function.__call__
        self.function = function


def tool_from_function(function: Callable[..., Any]) -> Tool:
    inner = Unwrapped(function)
    settings = inner.settings
    name = settings.get("name") or inner.name
    if not name or name == "<lambda>":
        raise ConfigurationError('a lambda has no name to give a tool; use tool(function, name="...")')
    signature = _signature(inner, name)
    made = Tool(
        name,
        settings.get("description") or signature.description,
        signature.schema,
        function,
        strict=settings.get("strict"),
        needs_approval=settings.get("needs_approval", False),
    )
    made.signature = signature
    return made


def _signature(inner: Unwrapped, name: str) -> Signature:
    function = inner.function
    if not inspect.isfunction(function) and not inspect.isclass(function):
        return Signature(function, name, inner.bound_count, inner.bound_names)
    variant = (inner.bound_count, frozenset(inner.bound_names), function.__doc__, function.__module__)
    if found := _signatures.get(function, {}).get(variant):
        return found
    code = getattr(function, "__code__", None)
    written = code and (variant, repr((function.__annotations__, function.__defaults__, function.__kwdefaults__)))  # type: ignore[union-attr]
    found = _signatures.get(code, {}).get(written) if code else None
    if found is None or found.written_hints != function.__annotations__:
        found = Signature(function, name, inner.bound_count, inner.bound_names)
        if code and found.holds_no_context:
            _remember(code, written, found)
    _remember(function, variant, found)
    return found


def _remember(owner: object, variant: object, signature: Signature) -> None:
    variants = _signatures.setdefault(owner, {})
    if len(variants) >= _VARIANTS_KEPT:
        variants.clear()
    variants[variant] = signature
