"""Waits for code that may block."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..values.errors import APIConnectionError
from .deadline import Deadline, deadline_passed
from .flow import Wait, wait_for
from .loops import call_soon, running_loop

T = TypeVar("T")


def start_thread(function: Callable[[], object], context: contextvars.Context) -> None:
    """A daemon, so that one that is abandoned never delays exit. Raises LlmError if the system has none to give."""
    try:
        threading.Thread(target=context.run, args=(function,), name="llmbridge", daemon=True).start()
    except RuntimeError:
        raise no_thread() from None


def no_thread() -> APIConnectionError:
    hint = "Raise the limit on processes (ulimit -u) or on memory, or make fewer calls at once."
    return APIConnectionError("no more threads can be started", code="threads", hint=hint)


def off_the_loop(function: Callable[[], Any], deadline: Deadline | None = None) -> Wait:
    """Call a function that may block. It gets a thread in async code, and wherever a deadline must hold over it."""
    limit = deadline or Deadline()
    blocking = (lambda: call_in_time(function, limit)) if limit.is_set else function
    return Wait(blocking, lambda: in_time(_in_a_daemon(function), limit))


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


def call_in_time(function: Callable[[], T], deadline: Deadline, discard: Callable[[T], object] | None = None) -> T:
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

    start_thread(work, contextvars.copy_context())
    try:
        ended.wait(deadline.limit(threading.TIMEOUT_MAX))
    finally:
        is_late = claim.acquire(blocking=False)
    if is_late:
        raise deadline_passed()
    if errors:
        raise errors.pop()
    return results[0]


async def in_time(pending: Awaitable[T], deadline: Deadline) -> T:
    """Await it, and raise APITimeoutError at the deadline."""
    if not deadline.is_set:
        return await pending
    import anyio

    with anyio.move_on_after(deadline.limit()):
        return await pending
    raise deadline_passed()


def wait_in_time(awaitable: Awaitable[Any], source: str, deadline: Deadline) -> Wait:
    """As `wait_for`, until the deadline."""
    return Wait(wait_for(awaitable, source).blocking, lambda: in_time(awaitable, deadline))
