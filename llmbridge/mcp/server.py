"""An MCP server's tools, as llmbridge's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..runtime.flow import AsyncDriver, Driver, Flow
from ..tools.definition import Tool
from ..values.errors import ConfigurationError, short_repr

if TYPE_CHECKING:
    import mcp.types
    from typing_extensions import Self


class McpServer:
    """A connection to an MCP server, for a `with` or `async with` block. A command's process ends with the block.

    Args:
        target: A Streamable HTTP URL, a command as a list, or anything else that `mcp.Client` takes.
        env: Variables for a command, which inherits only a few such as `PATH` and `HOME`.
        headers: Headers for a URL, such as `Authorization`.
        prefix: Names each tool `prefix_name`, which keeps apart the tools of several servers.
        needs_approval: A bool for all tools, or a function that is given each as an `mcp.types.Tool`.
        timeout: Seconds for the server to start, and for each call. None sets no limit.
        defer: A run keeps the tools out of the request until the model has searched for them.
    """

    def __init__(
        self,
        target: Any,
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str | None = None,
        needs_approval: bool | Callable[[mcp.types.Tool], object] = False,
        timeout: float | None = 60,
        defer: bool = False,
    ) -> None:
        try:
            from .session import Session
            from .transports import transport_to
        except ImportError as error:
            raise ConfigurationError(
                f"McpServer needs the `mcp` extra: pip install 'llmbridge[mcp]' ({error})",
                hint="It installs version 2 of the mcp package.",
            ) from None
        if timeout is not None and (type(timeout) not in (int, float) or not timeout > 0):
            raise ConfigurationError(f"timeout must be seconds above 0, or None; got {short_repr(timeout)}")
        if prefix is not None and not isinstance(prefix, str):
            raise ConfigurationError(f"prefix must be a string; got {short_repr(prefix)}")
        if not (isinstance(needs_approval, bool) or callable(needs_approval)):
            raise ConfigurationError(f"needs_approval must be a bool or a function; got {short_repr(needs_approval)}")
        if not isinstance(defer, bool):
            raise ConfigurationError(f"defer must be True or False; got {short_repr(defer)}")
        self._defer = defer
        self._transport = transport = transport_to(target, env, headers)
        self._new_session: Callable[[], Session] = lambda: Session(transport, timeout)
        self._session: Session | None = None
        self._prefix = f"{prefix}_" if prefix else ""
        self._needs_approval = needs_approval
        self._tools: list[Tool] | None = None

    @property
    def tools(self) -> list[Tool]:
        """Every tool that the server listed when the block began. Those of `async with` are async."""
        if self._tools is None:
            raise ConfigurationError(f"{self!r} has not started", hint="Read its tools inside its `with` block.")
        return list(self._tools)

    def __enter__(self) -> Self:
        Driver(self._open(is_async=False)).finish()
        return self

    def __exit__(self, *exception: object) -> None:
        Driver(self._close()).finish()

    async def __aenter__(self) -> Self:
        await AsyncDriver(self._open(is_async=True)).finish()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await AsyncDriver(self._close()).finish()

    def __repr__(self) -> str:
        return f"McpServer({self._transport.name!r})"

    def _open(self, is_async: bool) -> Flow[None]:
        if self._session:
            raise ConfigurationError(f"{self!r} is in a `with` block already", hint="Share its tools instead.")
        session = self._session = self._new_session()
        try:
            listed = yield from session.open()
            self._tools = [self._tool(each, session.function(each.name, is_async)) for each in listed]
        except BaseException:
            yield from self._close()
            raise

    def _close(self) -> Flow[None]:
        session, self._session = self._session, None
        if session:
            yield from session.close()

    def _tool(self, listed: mcp.types.Tool, function: Callable[..., Any]) -> Tool:
        rule = self._needs_approval
        return Tool(
            self._prefix + listed.name,
            listed.description or listed.title,
            listed.input_schema,
            function,
            needs_approval=bool(rule(listed)) if callable(rule) else rule,
            defer=self._defer,
        )
