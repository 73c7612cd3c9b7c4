"""What asyncio and trio do differently and anyio does not hide, and what a forked child must start afresh."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Callable, Coroutine
from typing import Any
from weakref import WeakKeyDictionary

_tasks: set[object] = set()  # asyncio holds its tasks only weakly
_resets: WeakKeyDictionary[object, Callable[[Any], None]] = WeakKeyDictionary()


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
