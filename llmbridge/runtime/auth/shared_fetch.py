"""One fetch for all the calls that need its result."""

from __future__ import annotations

import contextvars
import copy
import inspect
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic, TypeVar

from ...values.errors import LlmError
from ..deadline import Deadline, deadline_passed
from ..flow import Flow, Wait
from ..loops import after_fork
from ..mailbox import Mailbox
from ..threads import start_thread, wait_in_time

T = TypeVar("T")
Flight = list[Mailbox[Any]]  # the calls that wait for one fetch


class SharedFetch(Generic[T]):
    """Each call waits under its own deadline, and one that leaves does not stop a blocking fetch for the others.

    `read` turns what was fetched into the value, and `explain` turns a failure into the exception to raise.
    """

    def __init__(self, read: Callable[[Any], T], explain: Callable[[Exception], Exception]) -> None:
        self._read = read
        self._explain = explain
        self.latest: T | None = None
        self._reset()
        after_fork(self._reset)  # the parent's fetch never ends in the child

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._flight: Flight | None = None

    def replace(self, stale: T | None, fetch: Callable[[], Any], deadline: Deadline) -> Flow[T]:
        """A value newer than `stale`. `fetch` may block, or give an awaitable."""
        while True:
            mailbox: Mailbox[Any] = Mailbox()
            with self._lock:
                if self.latest is not None and self.latest is not stale:
                    return self.latest
                flight = self._flight = self._flight or []
                flight.append(mailbox)
                is_first = len(flight) == 1
            try:
                if is_first:
                    try:
                        yield _launch(partial(self._work, flight, fetch), deadline)
                    except LlmError as error:  # no thread can start, and the calls that have joined must not wait
                        self._land(flight, failure=error)
                failure = yield from self._outcome(flight, mailbox, deadline)
            finally:
                self._leave(flight, mailbox)
            if failure is not None:
                raise copy.copy(failure) if isinstance(failure, LlmError) else failure  # each call completes its own

    def _outcome(self, flight: Flight, mailbox: Mailbox[Any], deadline: Deadline) -> Flow[Exception | None]:
        while not mailbox.items:
            if deadline.has_passed:
                raise deadline_passed("the call's deadline passed while it waited for credentials")
            yield mailbox.arrival(deadline.limit())
        if inspect.isawaitable(pending := mailbox.items[0]):
            guarded = self._await(flight, pending)
            yield wait_in_time(guarded, "the source of credentials", deadline)
        failure: Exception | None = mailbox.items[-1]
        return failure

    def _work(self, flight: Flight, fetch: Callable[[], Any]) -> None:
        try:
            fetched = fetch()
            if inspect.isawaitable(fetched):
                self._hand_over(flight, fetched)
            else:
                self._land(flight, self._read(fetched))
        except Exception as error:
            self._land(flight, failure=self._explain(error))
        except BaseException:
            self._land(flight)
            raise

    async def _await(self, flight: Flight, pending: Awaitable[Any]) -> None:
        try:
            self._land(flight, self._read(await pending))
        except Exception as error:
            self._land(flight, failure=self._explain(error))

    def _hand_over(self, flight: Flight, pending: Awaitable[Any]) -> None:
        """Only a call can await it, on that call's own event loop."""
        with self._lock:
            if flight:
                flight[0].put(pending)
            else:
                _discard(pending)

    def _land(self, flight: Flight, value: T | None = None, failure: Exception | None = None) -> None:
        """With neither a value nor a failure, the calls that wait start another fetch."""
        with self._lock:
            if value is not None:
                self.latest = value
            if self._flight is flight:
                self._flight = None
            for mailbox in flight:
                mailbox.put(failure)

    def _leave(self, flight: Flight, mailbox: Mailbox[Any]) -> None:
        with self._lock:
            flight.remove(mailbox)  # once all have left, a fetch that hangs holds up no later call
        if mailbox.items and inspect.isawaitable(pending := mailbox.items[-1]):
            _discard(pending)
            self._land(flight)


def _launch(work: Callable[[], None], deadline: Deadline) -> Wait:
    def in_thread() -> None:
        start_thread(work, contextvars.copy_context())

    async def awaited() -> None:
        in_thread()

    return Wait(in_thread if deadline.is_set else work, awaited)


def _discard(pending: Awaitable[Any]) -> None:
    if inspect.iscoroutine(pending):
        pending.close()
