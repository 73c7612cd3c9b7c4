"""One chat call for each of many rows, with a bounded number under way."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from ...runtime.deadline import Deadline
from ...runtime.flow import AsyncDriver, Driver, Flow
from ...runtime.http.request import CapturedGates
from ...runtime.progress import Progress
from ...translation.history.inputs import History, read_history
from ...translation.options import CALL_OPTIONS, FLAG, SECONDS, TEXT, check_options, without_options
from ...translation.report import apply_unsupported_policy
from ...translation.request.prepare import RenderedRequest, RequestInputs
from ...translation.rows import history_of, read_rows
from ...values.errors import LlmError, importing
from ...values.replies import ChatResponse
from ..call import ChatCall, FallbackChain
from ..operation import CallState
from ..operations.chat import Outcome
from .call_pool import CallPool, paced

if TYPE_CHECKING:
    from ...translation.option_types import Options

Pair = tuple[Any, Outcome]

_OWN_OPTIONS = {"template": TEXT, "progress": FLAG, "batch": FLAG, "poll_interval": SECONDS}


def read_options(chain: FallbackChain, given: Mapping[str, Any], method: str) -> tuple[Options, Mapping[str, Any]]:
    """The options of each row's chat, and those of the map itself."""
    checked = check_options(given, CALL_OPTIONS | _OWN_OPTIONS, method)
    options = without_options(checked, *_OWN_OPTIONS)
    _check_on_a_sample(chain, options)
    return options, {name: value for name, value in checked.items() if name in _OWN_OPTIONS}


class Map:
    """One call of `map` or `amap`."""

    def __init__(self, chain: FallbackChain, requests: object, concurrency: int, given: Mapping[str, Any]) -> None:
        self._pool: CallPool[Any, ChatResponse[Any]] = CallPool(concurrency)
        self._options, self._own_options = read_options(chain, given, "map()")
        self._chain = FallbackChain([paced(route) for route in chain.routes], chain.cooldowns)
        self._rows = read_rows(requests, self._own_options.get("template"))
        self._total = len(requests) if isinstance(requests, Sized) else None
        self._progress: Progress | None = None
        self._has_rows = True
        options = chain.first.plan(self._options).options
        self._seconds_per_row = options.get("deadline")
        meter: Any = options.get("meter")
        self._captured = CapturedGates(meter)
        self._input_error: Exception | None = None  # raised once the running rows have been given

    def pairs(self) -> Generator[Pair, None, None]:
        driver = Driver(self._captured.around(self._flow()))
        with self._running():
            while (pairs := driver.advance()) is not None:
                yield from _counted(pairs, self._progress) if self._progress else pairs

    async def apairs(self) -> AsyncGenerator[Pair, None]:
        driver = AsyncDriver(self._captured.around(self._flow()))
        with self._running():
            while (pairs := await driver.advance()) is not None:
                for pair in _counted(pairs, self._progress) if self._progress else pairs:
                    yield pair

    @contextmanager
    def _running(self) -> Iterator[None]:
        if self._own_options.get("progress"):
            with importing():
                self._progress = Progress(self._total, "rows")
        try:
            yield
        finally:
            self._pool.abandon()
            if self._progress:
                self._progress.close()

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
            self._end_input(error)
            return
        try:  # The item is read now, as the input may reuse its list.
            history = history_of(item)
        except LlmError as error:
            yield [(key, error)]
            return
        deadline = Deadline(self._seconds_per_row)
        yield self._pool.start(key, partial(self._ask, history, deadline), deadline)

    def _end_input(self, raised: Exception) -> None:
        self._has_rows = False
        self._input_error = None if isinstance(raised, StopIteration) else raised

    def _ask(self, history: History, deadline: Deadline) -> Flow[ChatResponse[Any]]:
        """A row that is asked again after an outage has only what is left of its deadline."""
        options: Options = self._options | {"deadline": deadline.limit()} if deadline.is_set else self._options
        return ChatCall(self._chain, CallState(history), options).flow()


def _counted(pairs: Iterable[Pair], progress: Progress) -> Iterator[Pair]:
    for key, outcome in pairs:
        has_failed = isinstance(outcome, LlmError)
        progress.add(not has_failed, has_failed, outcome.bills)
        yield key, outcome


def _check_on_a_sample(chain: FallbackChain, options: Options) -> None:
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
        if not (may_be_found or (error.falls_back and len(chain.every_route) > 1)):
            raise
