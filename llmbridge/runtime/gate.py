"""What stands before every attempt: it may hold the attempt back or refuse it, and it is told how it went."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, TypeVar

from ..values.errors import LlmError
from ..values.usage import Bill
from .deadline import Deadline
from .flow import Flow, Wait
from .request import HttpRequest

T = TypeVar("T")


class Passage:
    """One attempt, as gates see it. The fields after `deadline` are filled in before a gate is left."""

    __slots__ = ("bill", "deadline", "error", "headers", "is_excused", "quote", "request", "status")

    def __init__(self, request: HttpRequest, quote: Bill | None, deadline: Deadline) -> None:
        self.request = request
        self.quote = quote  # see Operation.quote
        self.deadline = deadline
        self.status: int | None = None  # None if no response came
        self.headers: Mapping[str, str] = {}
        self.error: LlmError | None = None
        self.bill: Bill | None = None
        self.is_excused = False  # a gate's verdict as it is left: the failure is its own, and uses up no retry


class Gate:
    def enter(self, passage: Passage) -> Flow[None]:
        """Wait until the attempt may go, or raise an LlmError."""
        raise NotImplementedError

    def look_ahead(self, passage: Passage) -> None:
        """Called now and then while an attempt waits at an earlier gate. Raise to end that wait."""

    def leave(self, passage: Passage) -> None:
        """Called once for each `enter` that returned, however the attempt ended."""
        raise NotImplementedError

    def count_once(self, receipt: Hashable, bills: Sequence[Bill], quote: Bill) -> None:
        """Called for work that passed no gate, such as a result of a batch. Its `receipt` may come again."""


# The gates whose `with` blocks the running code is in, outermost first.
OPEN_GATES: ContextVar[tuple[Gate, ...]] = ContextVar("llmbridge_gates", default=())


class CapturedGates:
    """The gates that were open when a call was made. They hold for that call wherever and whenever it is read.

    A stream, run or map may be read after its meter's block, or in a fresh context for each event, as by a web server.
    """

    __slots__ = ("_gates",)

    def __init__(self) -> None:
        self._gates = OPEN_GATES.get()

    def around(self, flow: Flow[T]) -> Flow[T]:
        """The flow with these gates open in its steps and its waits, and so in its tools and callbacks."""
        return self._around(flow) if self._gates else flow

    def _around(self, flow: Flow[T]) -> Flow[T]:
        resume: Callable[[], Any] = partial(flow.send, None)
        while True:
            try:
                step = self._call(resume)
            except StopIteration as stop:
                result: T = stop.value
                return result
            if type(step) is Wait:
                step = Wait(partial(self._call, step.blocking), partial(self._await, step))
            try:
                resume = partial(flow.send, (yield step))
            except GeneratorExit:
                flow.close()
                raise
            except BaseException as error:
                resume = partial(flow.throw, error)

    def _open(self) -> Token[tuple[Gate, ...]]:
        return OPEN_GATES.set(tuple(dict.fromkeys(self._gates + OPEN_GATES.get())))

    def _call(self, function: Callable[[], T]) -> T:
        before = self._open()
        try:
            return function()
        finally:
            OPEN_GATES.reset(before)

    async def _await(self, wait: Wait) -> Any:
        before = self._open()
        try:
            return await wait.awaited()
        finally:
            with suppress(ValueError):  # the garbage collector closes a coroutine in any context
                OPEN_GATES.reset(before)
