"""Threads and tasks, for flows: event loops, mailboxes, blocking code, and flows that run side by side."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from ..values.errors import APIConnectionError
from .deadline import Deadline, deadline_passed
from .flow import AsyncDriver, Driver, Flow, Wait, shielded, wait_for

_tasks: set[object] = set()  # asyncio holds its tasks only weakly
_resets: WeakKeyDictionary[object, Callable[[Any], None]] = WeakKeyDictionary()
# The threads that wait, each for the next, for the sync code that is running.
_waiting_threads: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("llmbridge_waiting", default=())

T = TypeVar("T")
_Work = tuple[Callable[[], object], Callable[[], object]]
_QUIET_TURNS = 4
_LONGEST_WAIT = 86_400.0  # seconds; a longer one can overflow the clock


def after_fork(reset: Any) -> None:
    """Have a forked child call this bound method, for as long as its object lives.

    The child has the parent's locks and queues, but not the threads that would release them.
    """
    _resets[reset.__self__] = reset.__func__


def _reset_all() -> None:
    for owner, reset in list(_resets.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)


def running_loop() -> Any:
    """asyncio's loop, or trio's token."""
    import sniffio

    if sniffio.current_async_library() == "trio":
        import trio

        return trio.lowlevel.current_trio_token()
    import asyncio

    return asyncio.get_running_loop()


def call_soon(loop: Any, function: Callable[[], object]) -> None:
    """Have the loop call it. Any thread may ask."""
    if not hasattr(loop, "call_soon"):
        schedule = loop.run_sync_soon
    else:  # a loop that is running one of its tasks is awake, and waking it would cost a system call
        schedule = loop.call_soon if _is_in_a_task_of(loop) else loop.call_soon_threadsafe
    with contextlib.suppress(RuntimeError):  # the loop has ended, and its waiter with it
        schedule(function)


def clock_of(loop: Any) -> Callable[[], float]:
    """The loop's clock. Unlike anyio's, it can be read in a callback, outside any task."""
    if hasattr(loop, "time"):
        clock: Callable[[], float] = loop.time
        return clock
    import trio

    return trio.current_time


def call_later(loop: Any, seconds: float, function: Callable[[], object]) -> Callable[[], object]:
    """Have the loop call it then, and give the function that cancels this. On asyncio it costs no task."""
    if hasattr(loop, "call_later"):
        cancel: Callable[[], object] = loop.call_later(seconds, function).cancel
        return cancel
    import trio

    async def wait() -> None:
        with scope:
            await trio.sleep(seconds)
            function()

    scope = trio.CancelScope()
    trio.lowlevel.spawn_system_task(wait)
    return scope.cancel


def _is_in_a_task_of(loop: Any) -> bool:
    import asyncio

    return asyncio._get_running_loop() is loop and asyncio.current_task(loop) is not None


def start_task(loop: Any, function: Callable[[], Coroutine[Any, Any, None]], context: contextvars.Context) -> None:
    """Start a task that raises nothing, outside any task group: a group cannot stay open while its caller iterates."""
    if hasattr(loop, "create_task"):
        task = context.run(loop.create_task, function())
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
    else:
        import trio

        trio.lowlevel.spawn_system_task(function, context=context)


def _threads_that_wait() -> tuple[int, ...]:
    return (*_waiting_threads.get(), threading.get_ident())


async def _no_threads() -> tuple[int, ...]:
    return ()


# It gives at once the threads that stand still while the flow waits, with any event loop in them. A task has none.
blocked_threads = Wait(_threads_that_wait, _no_threads)


class Mailbox(Generic[T]):
    """A queue that a flow can wait on. Any thread may put, and one flow takes."""

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self._wake: Callable[[], object] | None = None

    def put(self, item: T) -> None:
        self.items.append(item)
        if wake := self._wake:
            wake()

    def arrival(self, seconds: float | None = None) -> Wait:
        """Wait until `items` holds something, or for `seconds` at most. It may end early, so look before taking."""
        return Wait(partial(self._block, seconds), partial(self._await, seconds))

    def wait_until_quiet(self) -> Wait:
        """On an event loop, let other tasks run until a few of its turns have brought nothing more."""
        return Wait(lambda: None, self._await_quiet)

    async def _await_quiet(self) -> None:
        import anyio.lowlevel

        quiet_turns = 0
        while quiet_turns < _QUIET_TURNS:
            count = len(self.items)
            await anyio.lowlevel.checkpoint()
            quiet_turns = quiet_turns + 1 if len(self.items) == count else 0

    def _block(self, seconds: float | None) -> None:
        arrived: SimpleQueue[None] = SimpleQueue()  # unlike an Event, it waits and wakes in C
        wake = self._wait_with(partial(arrived.put, None))
        try:
            if not self.items:
                arrived.get(timeout=None if seconds is None else max(0, min(seconds, _LONGEST_WAIT)))
        except Empty:
            pass
        finally:
            self._forget(wake)

    async def _await(self, seconds: float | None) -> None:
        import anyio

        arrived = anyio.Event()
        wake = self._wait_with(partial(call_soon, running_loop(), arrived.set))
        try:
            if not self.items:
                with contextlib.nullcontext() if seconds is None else anyio.move_on_after(seconds):
                    await arrived.wait()
        finally:
            self._forget(wake)

    def _wait_with(self, wake: Callable[[], object]) -> Callable[[], object]:
        earlier, self._wake = self._wake, wake
        if earlier:  # the flow was closed from elsewhere as it waited
            earlier()
        return wake

    def _forget(self, wake: Callable[[], object]) -> None:
        if self._wake is wake:
            self._wake = None


def start_thread(function: Callable[[], object], context: contextvars.Context) -> None:
    """A daemon, so that one that is abandoned never delays exit. Raises LlmError if the system has none to give."""
    try:
        threading.Thread(target=context.run, args=(function,), name="llmbridge", daemon=True).start()
    except RuntimeError:
        raise no_thread() from None


class Threads:
    """Daemon threads that each run one function after another, since starting a thread costs a third of a call.

    One thread starts the functions. The threads end at `close`, or when this object is collected.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[_Work | None] = SimpleQueue()  # shared, so a thread that finds work never sleeps
        self._free: list[None] = []  # an item for each thread that no function is promised to
        self._count = 0

    def start(self, function: Callable[[], object], then: Callable[[], object]) -> None:
        """`then` is called once the thread is free again, so whoever it wakes needs no new thread."""
        if self._free:
            self._free.pop()
        else:
            start_thread(partial(_serve, self._queue, self._free), contextvars.Context())
            self._count += 1
        self._queue.put((function, then))

    def close(self) -> None:
        """Each thread ends when the functions that were started have."""
        count, self._count = self._count, 0
        for _ in range(count):
            self._queue.put(None)

    __del__ = close


def _serve(queue: SimpleQueue[_Work | None], free: list[None]) -> None:
    while work := queue.get():
        work[0]()
        free.append(None)
        work[1]()
        del work  # an idle thread must keep nothing alive


def no_thread() -> APIConnectionError:
    hint = "Raise the limit on processes (ulimit -u) or on memory, or make fewer calls at once."
    return APIConnectionError("no more threads can be started", code="threads", hint=hint)


def run_blocking(function: Callable[[], Any], deadline: Deadline | None = None) -> Wait:
    """Call a function that may block. It gets a thread in async code, and wherever a deadline must hold over it."""
    limit = deadline or Deadline()
    blocking = (lambda: call_by_deadline(function, limit)) if limit.is_set else function
    return Wait(blocking, lambda: await_by_deadline(_in_a_daemon(function), limit))


async def _in_a_daemon(function: Callable[[], T]) -> T:
    """One of anyio's threads, left hanging, would keep the process from exiting."""
    import concurrent.futures

    import anyio
    import sniffio

    loop, ended = running_loop(), anyio.Event()
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def work() -> None:
        sniffio.current_async_library_cvar.set(None)  # the copied context says that a loop runs here
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)
        call_soon(loop, ended.set)

    start_thread(work, contextvars.copy_context())
    await ended.wait()
    return outcome.result()


def call_by_deadline(function: Callable[[], T], deadline: Deadline, discard: Callable[[T], object] | None = None) -> T:
    """Call it in a thread, and raise APITimeoutError at the deadline. `discard` gets a result that came too late."""
    results: list[T] = []
    errors: list[BaseException] = []
    ended, claim = threading.Event(), threading.Lock()

    def work() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)
        is_awaited = claim.acquire(blocking=False)
        ended.set()
        if results and discard and not is_awaited:
            discard(results[0])

    context = contextvars.copy_context()
    context.run(_waiting_threads.set, _threads_that_wait())
    start_thread(work, context)
    try:
        ended.wait(deadline.limit(threading.TIMEOUT_MAX))
    finally:
        is_late = claim.acquire(blocking=False)
    if is_late:
        raise deadline_passed()
    if errors:
        raise errors.pop()
    return results[0]


async def await_by_deadline(pending: Awaitable[T], deadline: Deadline) -> T:
    """Await it, and raise APITimeoutError at the deadline."""
    if not deadline.is_set:
        return await pending
    import anyio

    with anyio.move_on_after(deadline.limit()):
        return await pending
    raise deadline_passed()


def wait_by_deadline(awaitable: Awaitable[Any], source: str, deadline: Deadline) -> Wait:
    """As `wait_for`, until the deadline."""
    return Wait(wait_for(awaitable, source).blocking, lambda: await_by_deadline(awaitable, deadline))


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

    def start(self, context: contextvars.Context, may_block: bool = False, threads: Threads | None = None) -> Wait:
        """With `may_block`, a sync caller runs it to its end in its own thread, as it does if no other can start."""
        return Wait(partial(self._start_thread, context, may_block, threads), partial(self._start_task, context))

    def cancel(self) -> None:
        if self._cancel:
            self._cancel()

    def _start_thread(self, context: contextvars.Context, may_block: bool, threads: Threads | None) -> None:
        if not may_block:
            context.run(_waiting_threads.set, _threads_that_wait())
            with contextlib.suppress(APIConnectionError):
                if threads:
                    threads.start(partial(context.run, self._drive), self._end)
                else:
                    start_thread(self._run, context)
                return
        context.run(self._run)

    def _run(self) -> None:
        self._drive()
        self._end()

    def _drive(self) -> None:
        try:
            self.result = Driver(self._flow).finish()
        except BaseException as error:
            self.error = error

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


def cancel_and_wait(jobs: list[Job[Any]], mailbox: Mailbox[Any], seconds: float) -> Flow[None]:
    """Cancel those that run in tasks, and give them `seconds` to clean up. Their ends must go to `mailbox`."""
    tasks = [job for job in jobs if job.is_cancellable]
    for job in tasks:
        job.cancel()
    wait_limit = Deadline(seconds)
    while not (wait_limit.has_passed or all(job.has_ended for job in tasks)):
        mailbox.items.clear()
        yield mailbox.arrival(wait_limit.limit())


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
