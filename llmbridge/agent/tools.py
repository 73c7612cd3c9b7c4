"""Runs one step's tool calls side by side, each from the model's arguments to the message that answers it."""

from __future__ import annotations

import contextvars
import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from ..runtime.concurrency import Job, Mailbox, cancel_and_wait, run_blocking, wait_in_time
from ..runtime.deadline import Deadline
from ..runtime.flow import Flow, NeedsAsyncError, invoke
from ..tools.context import ToolContext
from ..tools.definition import Tool
from ..tools.functions import checked_arguments
from ..tools.unwrapping import Unwrapped
from ..values.errors import APITimeoutError, BudgetError, ToolError
from ..values.json import Json, type_name, writable
from ..values.media import Media
from ..values.messages import ChatMessage
from ..values.parts import Text, ToolCall
from ..values.run_events import ToolRunEnd, ToolRunProgress, ToolRunStart
from .state import RunState, ToolStarting
from .steps import RunSettings

_MAX_THREADS = 64
_CLEANUP_SECONDS = 10.0  # for a cancelled tool's own `finally`

logger = logging.getLogger("llmbridge")


class ToolExecutor:
    """Events come as they happen. Results join the history in the calls' order, each once those before it have."""

    def __init__(self, runs: list[ToolRun], state: RunState, settings: RunSettings) -> None:
        self._state = state
        self._settings = settings
        self._is_alone = len(runs) == 1
        self._unstarted = deque(runs)
        self._unrecorded = deque(runs)
        self._running: dict[ToolRun, Job[None]] = {}
        self._mailbox: Mailbox[ToolRun | ToolRunProgress] = Mailbox()

    def finished_results(self) -> list[ChatMessage]:
        """Those that have not joined the history yet."""
        return [run.result for run in list(self._unrecorded) if run.result]

    def flow(self) -> Flow[None]:
        while self._unstarted or self._running:
            if self._unstarted and self._has_room_for(self._unstarted[0]):
                yield from self._start(self._unstarted.popleft())
            elif not self._mailbox.items:
                yield self._mailbox.arrival()
            elif isinstance(news := self._mailbox.items.popleft(), ToolRun):
                yield from self._end(news)
            elif any(run.call is news.call for run in self._running):
                yield from self._state.emit(news)

    def _has_room_for(self, run: ToolRun) -> bool:
        return run.is_async or len(self._running) < _MAX_THREADS

    def _start(self, run: ToolRun) -> Flow[None]:
        settings, variables = self._settings, contextvars.copy_context()
        yield from self._state.emit(ToolRunStart(run.call))
        yield from self._state.notify(ToolStarting(run.call, variables))
        on_report = partial(self._report, run) if self._state.is_iterated and run.context_name else None
        context = ToolContext(run.call, self._state.messages, on_report) if run.context_name else None
        job = self._running[run] = Job(run.flow(context, settings.tool_timeout), lambda job: self._mailbox.put(run))
        yield job.start(variables, may_block=self._is_alone and on_report is None)

    def _report(self, run: ToolRun, value: object) -> None:
        if run.result is None:
            self._mailbox.put(ToolRunProgress(run.call, value))

    def _end(self, run: ToolRun) -> Flow[None]:
        job = self._running.pop(run)
        if isinstance(job.error, KeyboardInterrupt | SystemExit | NeedsAsyncError):
            raise job.error
        if job.error is not None and not job.is_cancellable:
            raise job.error
        if run.result is None:
            run.fail(RuntimeError("it awaited something that was cancelled"))
        assert run.result is not None
        while self._unrecorded and self._has_ended(first := self._unrecorded[0]):
            assert first.result is not None
            self._state.add(first.result, first.call)
            self._unrecorded.popleft()
        yield from self._state.flush_messages()
        yield from self._state.emit(ToolRunEnd(run.call, run.result))

    def _has_ended(self, run: ToolRun) -> bool:
        return run.result is not None and run not in self._running

    def shut_down(self, lets_tools_end: bool) -> Flow[None]:
        """The run is ending early. What has run must be on record, or it would run again."""
        jobs = list(self._running.values())
        try:
            while lets_tools_end and not all(job.has_ended for job in jobs):
                self._mailbox.items.clear()
                if not all(job.has_ended for job in jobs):
                    yield self._mailbox.arrival()
        finally:
            self.cancel()
        yield from cancel_and_wait(jobs, self._mailbox, _CLEANUP_SECONDS)
        for run in list(self._unrecorded):
            if run.result:
                self._state.add(run.result)
                self._unrecorded.remove(run)

    def cancel(self) -> None:
        for job in self._running.values():
            job.cancel()


class ToolRun:
    def __init__(self, call: ToolCall, tools: Mapping[str, Tool]) -> None:
        self.call = call
        self.result: ChatMessage | None = None  # the first outcome stands: a tool that timed out may still return
        self._tool = tool = tools.get(call.name) or Tool(call.name or "unnamed")
        self._arguments: Json = {}
        self._refusal: str | None = None
        inner = Unwrapped(tool.function) if tool.function else None
        self.is_async = bool(inner and inner.is_async)
        self.context_name = inner and inner.context_name
        if call.name not in tools:
            self.refuse(f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}.")
            return
        try:
            self._arguments = checked_arguments(tool, call)
        except Exception as error:  # a validator is the user's code too
            self.refuse(self._explain(error))

    def refuse(self, why: str) -> None:
        self._refusal = why

    def must_wait(self) -> Flow[bool]:
        """Whether only the caller can decide or answer this call."""
        tool = self._tool
        if self._refusal is not None:
            return False
        if tool.function is None or not callable(tool.needs_approval):
            return tool.function is None or bool(tool.needs_approval)
        try:
            return bool((yield from invoke("needs_approval", tool.needs_approval, dict(self._arguments))))
        except NeedsAsyncError:
            raise
        except Exception as error:  # undecided, so it must not run
            self.refuse(self._explain(error))
            return False

    def flow(self, context: ToolContext | None, default_timeout: float | None) -> Flow[None]:
        """Run the tool, and set `result`."""
        tool = self._tool
        if self._refusal is not None or tool.function is None:
            self._end(self.call.result(self._refusal, is_error=True))
            return
        job = self._bound(tool.function, context)
        seconds = tool.timeout or default_timeout
        deadline = Deadline(seconds)
        try:
            pending = job() if self.is_async else (yield run_blocking(partial(self._work, job), deadline))
            if pending is not None:
                value = yield wait_in_time(pending, f"the tool {tool.name}", deadline)
                if isinstance(value, Iterator):
                    value = yield run_blocking(partial(list, value), deadline)
                self._succeed(value)
        except NeedsAsyncError:
            raise
        except Exception as error:
            if isinstance(error, APITimeoutError) and deadline.has_passed:
                logger.warning("the tool %r timed out after %g s", tool.name, seconds)
                error = ToolError(f"The tool {tool.name} timed out after {seconds:g} s. It may have taken effect.")
            self.fail(error)

    def _bound(self, function: Callable[..., Any], context: ToolContext | None) -> Callable[[], Any]:
        signature = self._tool.signature
        positional, keywords = signature.split(self._arguments) if signature else ([], dict(self._arguments))
        if self.context_name:
            parameters = inspect.signature(function).parameters.values()
            by_position = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]
            if self.context_name in by_position:
                positional.insert(by_position.index(self.context_name), context)
            else:
                keywords[self.context_name] = context
        return partial(function, *positional, **keywords)

    def _work(self, job: Callable[[], Any]) -> Any:
        """A sync tool ends here, in its own thread, so that its result is kept even if nobody waits any more."""
        try:
            value = job()
            if inspect.isawaitable(value):
                return value
            self._succeed(list(value) if isinstance(value, Iterator) else value)  # a generator's work is still to do
        except Exception as error:
            self.fail(error)
        return None

    def _succeed(self, value: Any) -> None:
        try:
            self._end(self.call.result(value))
        except Exception as error:  # the work is done, and the model must not take it for failed
            logger.warning("the tool %r succeeded, and only part of its result is sent: %s", self.call.name, error)
            self._end(self.call.result(_sendable(value)))

    def fail(self, error: Exception) -> None:
        self._end(self.call.result(self._explain(error), is_error=True))

    def _end(self, result: ChatMessage) -> None:
        self.result = self.result or result

    def _explain(self, error: Exception) -> str:
        """What the model is told. An exception's text may hold anything, so it goes to the log alone."""
        if isinstance(error, ToolError):
            return str(error) or "The tool failed."
        if isinstance(error, BudgetError):
            return f"The tool {self.call.name} stopped before its end, as the budget was spent."
        logger.error("the tool %r failed", self.call.name, exc_info=error)
        return f"The tool {self.call.name} failed."


def _sendable(value: Any) -> Any:
    """What can be written of a result, with the name of its type in place of the rest."""
    try:
        if isinstance(value, list | tuple):
            return [item if isinstance(item, Media | Text) else writable(item) for item in value]
        return writable(value)
    except Exception:  # a container of the user's own, which cannot even be read
        return type_name(value)
