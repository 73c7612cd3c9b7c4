"""One chat call for each of many rows, with a bounded number under way."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Mapping
from typing import TYPE_CHECKING, Any

from ..runtime.flow import AsyncDriver, Driver, Flow
from ..runtime.http.request import CapturedGates
from ..translation.history.inputs import read_history
from ..translation.options import CALL_OPTIONS, check_options
from ..translation.report import apply_unsupported_policy
from ..translation.request.prepare import RenderedRequest, RequestInputs
from ..values.errors import LlmError
from ..values.replies import ChatResponse
from .call import ChatCall, FallbackChain
from .call_pool import CallPool, paced
from .operation import CallState
from .operations.chat import Outcome
from .rows import read_rows

if TYPE_CHECKING:
    from ..translation.option_types import Options

Pair = tuple[Any, Outcome]


class Map:
    def __init__(self, chain: FallbackChain, requests: object, concurrency: int, given: Mapping[str, Any]) -> None:
        self._pool: CallPool[Any, ChatResponse[Any]] = CallPool(concurrency)
        self._options = check_options(given, CALL_OPTIONS, "map()")
        _try_options(chain, self._options)
        self._chain = FallbackChain([paced(route) for route in chain.routes], chain.cooldowns)
        self._rows = read_rows(requests)
        self._has_rows = True
        self._captured = CapturedGates()
        self._input_error: Exception | None = None  # raised once the running rows have been given

    def pairs(self) -> Generator[Pair, None, None]:
        driver = Driver(self._captured.around(self._flow()))
        try:
            while (pairs := driver.advance()) is not None:
                yield from pairs
        finally:
            self._pool.abandon()

    async def apairs(self) -> AsyncGenerator[Pair, None]:
        driver = AsyncDriver(self._captured.around(self._flow()))
        try:
            while (pairs := await driver.advance()) is not None:
                for pair in pairs:
                    yield pair
        finally:
            self._pool.abandon()

    def _flow(self) -> Flow[None]:
        pool = self._pool
        while (may_start := self._has_rows and pool.has_room) or not pool.is_idle:
            yield from self._start_next() if may_start else pool.wait()
            if pair := pool.take():
                yield [pair]
        if error := self._input_error or pool.error:
            raise error

    def _start_next(self) -> Flow[None]:
        """The input is read in the caller's thread, as a database's cursor demands."""
        try:
            key, item = next(self._rows)
        except Exception as error:
            self._has_rows = False
            self._input_error = None if isinstance(error, StopIteration) else error
            return
        try:
            call = ChatCall(
                self._chain, CallState(read_history(item)), self._options
            )  # now: the input may reuse its list
        except LlmError as error:
            yield [(key, error)]
            return
        yield self._pool.start(key, call.flow())


def _try_options(chain: FallbackChain, options: Options) -> None:
    """Raise now what would be wrong with any row, such as a `response_format` that is no schema."""
    plan = chain.first.plan(options)
    try:
        rendered = RenderedRequest(
            RequestInputs(read_history("Hello."), plan.options, plan.target, False, chain.providers)
        )
        if plan.settings.on_unsupported == "raise":
            apply_unsupported_policy(rendered.report.adjustments, "raise", set())
    except LlmError as error:
        # The first row looks up a cloud's region or project, and raises if there is none.
        may_be_found = error.error_type == "configuration" and plan.target.host.location.needs_lookup
        if not (may_be_found or (error.falls_back and len(chain.routes) > 1)):
            raise
