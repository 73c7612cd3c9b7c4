"""A tool, and the decorator that sets one up."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from ..values.base import CHAT, Value, VendorData
from ..values.errors import malformed
from ..values.json import Json, from_numpy
from .unwrapping import SETTINGS, Unwrapped

if TYPE_CHECKING:
    from .signature import Signature

F = TypeVar("F", bound="Callable[..., Any] | Tool")
Approval = bool | Callable[[Json], Any]


class Tool(Value):
    """A tool that is described by a JSON Schema. For a typed function, pass the function itself or use `tool`.

    Args:
        name: What the model calls it by.
        description: What it does, for the model to read.
        parameters: The JSON Schema of its arguments.
        function: `run` passes it the arguments as keywords. Without one, a call pauses the run.
        strict: Asks the provider to enforce the schema.
        needs_approval: A bool, or a function of the validated arguments.
        timeout: Seconds that a run waits for it.
        sequential: Its calls run alone and in order, and under `run` in the caller's thread.
        defer: A run keeps it out of the request until the model has searched for it.
    """

    __match_args__ = ("name", "description", "parameters", "function")
    __slots__ = (
        *__match_args__,
        "_inner",
        "defer",
        "native",
        "needs_approval",
        "sequential",
        "signature",
        "strict",
        "timeout",
    )

    def __init__(
        self,
        name: str,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        function: Callable[..., Any] | None = None,
        *,
        strict: bool | None = None,
        needs_approval: Approval | None = None,
        timeout: float | None = None,
        sequential: bool | None = None,
        defer: bool | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise malformed("name", "the tool's name", name)
        if description is not None and not isinstance(description, str):
            raise malformed("description", "a string", description)
        if type(parameters) is not dict:
            if parameters is not None and not isinstance(parameters, Mapping):
                raise malformed("parameters", "a JSON Schema, as a dict", parameters)
            parameters = dict(parameters or {"type": "object", "properties": {}})
        if function is not None and not callable(function):
            raise malformed("function", "a function", function)
        self.name = name
        self.description = description
        self.parameters: Json = parameters
        self.function = function
        self.strict = strict
        self._inner: Unwrapped | None = None
        if function is not None:  # wrapping a function again must not open its gate
            self._inner = Unwrapped(function)
            wrapped = self._inner.settings
            needs_approval = wrapped.get("needs_approval") if needs_approval is None else needs_approval
            timeout = wrapped.get("timeout") if timeout is None else timeout
            sequential = wrapped.get("sequential") if sequential is None else sequential
            defer = wrapped.get("defer") if defer is None else defer
        self.needs_approval: Approval = needs_approval or False
        self.timeout = None if timeout is None else _checked_timeout(timeout)
        self.sequential = sequential is not None and _checked_flag("sequential", sequential)
        self.defer = defer is not None and _checked_flag("defer", defer)
        self.signature: Signature | None = None  # where the tool was made from type hints
        self.native: VendorData | None = None  # the whole dict, where it was read from one


def unwrapped(tool: Tool) -> Unwrapped | None:
    """What is inside the tool's function, if it has one. It is worked out once, as each call needs it."""
    if tool.function is None:
        return None
    if tool._inner is None or tool._inner.outermost is not tool.function:
        tool._inner = Unwrapped(tool.function)
    return tool._inner


class BuiltIn(Value):
    """A tool that providers run themselves, each in a form of its own. A call without one loads none of its kinds."""

    __slots__ = ()
    name: ClassVar[str]


def _checked_timeout(seconds: float) -> float:
    seconds = from_numpy(seconds)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise malformed("timeout", "seconds above 0", seconds)
    return seconds


def _checked_flag(name: str, flag: object) -> bool:
    if not isinstance(flag := from_numpy(flag), bool):
        raise malformed(name, "True or False", flag)
    return flag


def _changed(original: Tool, settings: Json) -> Tool:
    twin = copy.copy(original)
    for name, value in settings.items():
        setattr(twin, name, value)
    sent = {name: settings[name] for name in ("name", "description", "strict") if name in settings}
    if sent and (native := original.native):  # its own wire is sent the dict that it was read from
        fields = {"function": {**native.fields["function"], **sent}} if native.protocol == CHAT else sent
        twin.native = VendorData(native.protocol, native.fields | fields)
    return twin


@overload
def tool(
    function: F,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    strict: bool | None = None,
    needs_approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
    defer: bool | None = None,
) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    strict: bool | None = None,
    needs_approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
    defer: bool | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., Any] | Tool | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    strict: bool | None = None,
    needs_approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
    defer: bool | None = None,
) -> Any:
    """Set up a function as a tool, which stays callable, or give a changed copy of a `Tool`.

    The settings are those of `Tool`. One that is not given stays as it was.
    """
    given = {"name": name, "description": description, "strict": strict, "needs_approval": needs_approval}
    settings: Json = {key: value for key, value in given.items() if value not in (None, "")}
    for key in ("name", "description"):
        if not isinstance(settings.get(key, ""), str):
            raise malformed(key, "a string", settings[key])
    if timeout is not None:
        settings["timeout"] = _checked_timeout(timeout)
    for key, flag in ("sequential", sequential), ("defer", defer):
        if flag is not None:
            settings[key] = _checked_flag(key, flag)

    def decorate(original: Callable[..., Any] | Tool) -> Callable[..., Any] | Tool:
        if isinstance(original, Tool):
            return _changed(original, settings)
        if not callable(original):
            raise TypeError("@tool takes its settings as keywords: @tool(name=...)")

        def call(*args: Any, **kwargs: Any) -> Any:
            return original(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await original(*args, **kwargs)

        # A wrapper, so that one function can be several tools.
        wrapper = functools.wraps(original)(acall if inspect.iscoroutinefunction(original) else call)
        wrapper.__name__ = Unwrapped(original).name or wrapper.__name__
        setattr(wrapper, SETTINGS, dict(settings))
        return wrapper

    return decorate if function is None else decorate(function)
