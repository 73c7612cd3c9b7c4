"""A tool, and the decorator that sets one up."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from ..values.base import Value, VendorData
from ..values.errors import ToolError as ToolError  # programs import it from here
from ..values.errors import malformed
from ..values.json import Json, from_numpy
from .unwrapping import SETTINGS, Unwrapped

if TYPE_CHECKING:
    from .signature import Signature

F = TypeVar("F", bound=Callable[..., Any])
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
    """

    __match_args__ = ("name", "description", "parameters", "function")
    __slots__ = (*__match_args__, "native", "needs_approval", "signature", "strict", "timeout")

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
        if function is not None:  # wrapping a function again must not open its gate
            wrapped = Unwrapped(function).settings
            needs_approval = wrapped.get("needs_approval") if needs_approval is None else needs_approval
            timeout = wrapped.get("timeout") if timeout is None else timeout
        self.needs_approval: Approval = needs_approval or False
        self.timeout = None if timeout is None else _checked_timeout(timeout)
        self.signature: Signature | None = None  # where the tool was made from type hints
        self.native: VendorData | None = None  # the whole dict, where it was read from one


class BuiltIn(Value):
    """A tool that providers run themselves, each in a form of its own. A call without one loads none of its kinds."""

    __slots__ = ()
    name: ClassVar[str]


def _checked_timeout(seconds: float) -> float:
    seconds = from_numpy(seconds)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise malformed("timeout", "seconds above 0", seconds)
    return seconds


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
) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    strict: bool | None = None,
    needs_approval: Approval | None = None,
    timeout: float | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    strict: bool | None = None,
    needs_approval: Approval | None = None,
    timeout: float | None = None,
) -> Any:
    """Set up a function as a tool. It stays callable.

    `needs_approval` is a bool, or a function of the arguments. `timeout` is how many seconds a run waits for the tool.
    """
    settings: Json = {"name": name, "description": description, "strict": strict, "needs_approval": needs_approval}
    if timeout is not None:
        settings["timeout"] = _checked_timeout(timeout)

    def decorate(original: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(original):
            raise TypeError("@tool takes its settings as keywords: @tool(name=...)")

        def call(*args: Any, **kwargs: Any) -> Any:
            return original(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await original(*args, **kwargs)

        # A wrapper, so that one function can be several tools.
        wrapper = functools.wraps(original)(acall if inspect.iscoroutinefunction(original) else call)
        wrapper.__name__ = Unwrapped(original).name or wrapper.__name__
        setattr(wrapper, SETTINGS, {key: value for key, value in settings.items() if value not in (None, "")})
        return wrapper

    return decorate if function is None else decorate(function)
