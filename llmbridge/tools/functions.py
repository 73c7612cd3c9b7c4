"""A Python function as a tool, and the check of a model's arguments against the tool that they are for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ..schema.normalize import NormalizedSchema
from ..schema.walk import UNUSABLE, memoized, unusable_schema
from ..values.errors import ConfigurationError, ToolError
from ..values.json import Json, dumps
from ..values.parts import ToolCall
from .definition import Tool, unwrapped
from .signature import Signature
from .unwrapping import Unwrapped

# Keyed weakly by the function, or by its code where every closure made from that code has the same schema.
_signatures: WeakKeyDictionary[Any, dict[object, Signature]] = WeakKeyDictionary()
_VARIANTS_KEPT = 8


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
        return Signature(inner, name)
    variant = (inner.bound_count, frozenset(inner.bound_names), inner.doc, function.__module__)
    if found := _signatures.get(function, {}).get(variant):
        return found
    code = getattr(function, "__code__", None)
    written = code and (variant, repr((function.__annotations__, function.__defaults__, function.__kwdefaults__)))  # type: ignore[union-attr]
    found = _signatures.get(code, {}).get(written) if code else None
    if found is None or found.written_hints != function.__annotations__:
        found = Signature(inner, name)
        if code and found.holds_no_context:
            _remember(code, written, found)
    _remember(function, variant, found)
    return found


def _remember(owner: object, variant: object, signature: Signature) -> None:
    variants = _signatures.setdefault(owner, {})
    if len(variants) >= _VARIANTS_KEPT:
        variants.clear()
    variants[variant] = signature


def checked_arguments(tool: Tool, call: ToolCall) -> Json:
    """What the tool's function is to be given. Raises ToolError, in words for the model."""
    if call.error:
        raise ToolError(f"The call was not run: {call.error}")
    arguments = call.arguments
    if tool.signature:
        return tool.signature.validate(dumps(arguments))
    try:
        found = memoized(NormalizedSchema, tool.parameters).problems(arguments)
    except UNUSABLE as error:
        raise unusable_schema(f"the schema of the tool {tool.name!r}", error) from None
    if found:
        raise ToolError(f"invalid arguments: {'; '.join(found)}")
    if (inner := unwrapped(tool)) and (bound := inner.bound_names & arguments.keys()):
        raise ToolError(f"invalid arguments: {', '.join(sorted(bound))} cannot be set")
    return arguments
