"""Flows that run beside the one that started them: in threads for a sync caller, and in tasks for an async one."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from ..values.errors import APIConnectionError
from .deadline import Deadline
from .flow import AsyncDriver, Driver, Flow, Wait, shielded
from .loops import call_soon, running_loop, start_task
from .mailbox import Mailbox
from .threads import start_thread

T = TypeVar("T")


class Job(Generic[T]):
    """A flow, run once. `on_end` is called in its thread or task, once it has its `result` or its `error`."""

    result: T

    def __init__(self, flow: Flow[T], on_end: Callable[[Job[T]], object]) -> None:
        self._flow = flow
        self._on_end = on_end
        self._cancel: Callable[[], object] | None = None
        self.error: BaseException | None = None
        self.has_ended = False

    @property
    def is_cancellable(self) -> bool:
        """Whether it runs in a task. A thread cannot be stopped."""
        return self._cancel is not None

    def start(self, context: contextvars.Context, may_block: bool = False) -> Wait:
        """With `may_block`, a sync caller runs it to its end in its own thread, as it does if no other can start."""
        return Wait(partial(self._start_thread, context, may_block), partial(self._start_task, context))

    def cancel(self) -> None:
        if self._cancel:
            self._cancel()

    def _start_thread(self, context: contextvars.Context, may_block: bool) -> None:
        if not may_block:
            with contextlib.suppress(APIConnectionError):
                start_thread(self._run, context)
                return
        context.run(self._run)

    def _run(self) -> None:
        try:
            self.result = Driver(self._flow).finish()
        except BaseException as error:
            self.error = error
        self._end()

    async def _start_task(self, context: contextvars.Context) -> None:
        import anyio

        loop, scope = running_loop(), anyio.CancelScope()
        self._cancel = partial(call_soon, loop, scope.cancel)

        async def run() -> None:
            with scope:
                try:
                    self.result = await AsyncDriver(self._flow).finish()
                except BaseException as error:
                    self.error = error
            self._end()

        start_task(loop, run, context)

    def _end(self) -> None:
        self.has_ended = True
        self._on_end(self)


def cancelled(jobs: list[Job[Any]], mailbox: Mailbox[Any], seconds: float) -> Flow[None]:
    """Cancel those that run in tasks, and give them `seconds` to clean up. Their ends must go to `mailbox`."""
    tasks = [job for job in jobs if job.is_cancellable]
    for job in tasks:
        job.cancel()
    patience = Deadline(seconds)
    while not (patience.has_passed or all(job.has_ended for job in tasks)):
        mailbox.items.clear()
        yield mailbox.arrival(patience.limit())


def outlasting_a_cancel(flow: Flow[None], seconds: float) -> Flow[None]:
    """Run a flow that must not be cut in half. A caller who is cancelled meanwhile gives it `seconds` to end."""
    ended: Mailbox[Job[None]] = Mailbox()
    job = Job(flow, ended.put)

    def wait(deadline: Deadline) -> Flow[None]:
        while not (ended.items or deadline.has_passed):
            yield ended.arrival(deadline.limit())

    yield job.start(contextvars.copy_context(), may_block=True)
    try:
        yield from wait(Deadline(None))
    except GeneratorExit:  # collected unfinished, so nothing can be waited for
        raise
    except BaseException:
        yield shielded(wait(Deadline(seconds)))
        raise
    finally:
        if not job.has_ended:
            job.cancel()
    if job.error is not None:
        raise job.error
