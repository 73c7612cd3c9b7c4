"""Runs an `around_tool` that is a plain function under `arun`.

On the event loop it would return before the tool began, so its lock, its `finally` and its filter would miss the tool.
It therefore gets a thread, as a sync tool does, and a `proceed` that blocks while the loop runs the tool.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any

from ..runtime.concurrency import Job, Mailbox, run_blocking
from ..runtime.flow import Flow, invoke, wait_for


def call_in_a_thread(hook: Callable[[Callable[..., Any]], object], async_proceed: Callable[..., Any]) -> Flow[Any]:
    """Give the hook a `proceed` that blocks, and return what the hook does."""
    inbox: Mailbox[tuple[dict[str, Any], Future[Any]] | Job[Any]] = Mailbox()
    closed: Future[Any] = Future()
    loop_thread = threading.get_ident()

    def proceed(**changed: Any) -> Any:
        if threading.get_ident() == loop_thread:  # the hook has handed it to a coroutine
            return async_proceed(**changed)
        value: Future[Any] = Future()
        inbox.put((changed, value))
        wait([value, closed], return_when=FIRST_COMPLETED)
        if not value.done():
            raise CancelledError("the run has ended")
        return value.result()

    def in_a_thread() -> Flow[Any]:
        return (yield run_blocking(lambda: hook(proceed)))

    job = Job(in_a_thread(), inbox.put)
    try:
        yield job.start(contextvars.copy_context())
        while not job.has_ended:
            if not inbox.items:
                yield inbox.arrival()
            elif isinstance(item := inbox.items.popleft(), tuple):
                try:
                    item[1].set_result((yield wait_for(async_proceed(**item[0]), "proceed")))
                except Exception as error:
                    item[1].set_exception(error)
    finally:
        closed.set_result(None)
        job.cancel()
    if job.error is not None:
        raise job.error
    return (yield from invoke("around_tool", lambda: job.result))  # which awaits it if it is a coroutine
