"""Runs one step's tool calls side by side, each from the model's arguments to the message that answers it."""

from __future__ import annotations

import contextvars
import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from ..runtime.concurrency import Job, Mailbox, cancel_and_wait, run_blocking, wait_by_deadline
from ..runtime.deadline import Deadline
from ..runtime.flow import AsyncDriver, Driver, Flow, NeedsAsyncError, invoke
from ..tools.context import ToolContext
from ..tools.definition import Tool, unwrapped
from ..tools.functions import checked_arguments
from ..tools.unwrapping import Unwrapped
from ..values.errors import APITimeoutError, BudgetError, InvalidRequestError, ToolError
from ..values.json import Json, type_name, writable
from ..values.media import Media
from ..values.messages import ChatMessage
from ..values.parts import Text, ToolCall
from ..values.run_events import ToolRunEnd, ToolRunProgress, ToolRunStart
from .state import RunState, ToolStarting
from .steps import RunSettings

_MAX_THREADS = 64
_CLEANUP_SECONDS = 10.0  # for a cancelled tool's own `finally`

_Keep = Callable[[Any], None]
_Fail = Callable[[Exception], None]

logger = logging.getLogger("llmbridge")


class ToolExecutor:
    """What runs a turn's calls side by side. Events come as they happen, and results join the history in order."""

    def __init__(self, runs: list[ToolRun], state: RunState, settings: RunSettings) -> None:
        self._state = state
        self._settings = settings
        self._is_alone = len(runs) == 1
        self._unstarted = deque(runs)
        self._unrecorded = deque(runs)
        self._running: dict[ToolRun, Job[None]] = {}
        self._mailbox: Mailbox[ToolRun | ToolRunProgress] = Mailbox()

    def finished_results(self) -> list[ChatMessage]:
        """The results that have not joined the history yet."""
        return [run.result for run in list(self._unrecorded) if run.result]

    def flow(self) -> Flow[None]:
        if self._is_alone and not (self._settings.is_async or self._state.is_watched):
            self._run_here(self._unstarted.popleft())
        while self._unstarted or self._running:
            if self._unstarted and self._has_room_for(self._unstarted[0]):
                yield from self._start(self._unstarted.popleft())
            elif not self._mailbox.items:
                yield self._mailbox.arrival()
            elif isinstance(item := self._mailbox.items.popleft(), ToolRun):
                yield from self._end(item)
            elif any(run.call is item.call for run in self._running):
                yield from self._state.emit(item)

    def _run_here(self, run: ToolRun) -> None:
        """Most steps have one call and no listener, and so need no job and no mailbox."""
        context = ToolContext(run.call, self._state.messages) if run.context_name else None
        contextvars.copy_context().run(Driver(run.flow(context, self._settings)).finish)
        assert run.result is not None
        self._state.add(run.result, run.call)
        self._unrecorded.clear()

    def _has_room_for(self, run: ToolRun) -> bool:
        return run.is_async or len(self._running) < _MAX_THREADS

    def _start(self, run: ToolRun) -> Flow[None]:
        settings, variables = self._settings, contextvars.copy_context()
        yield from self._state.emit(ToolRunStart(run.call))
        yield from self._state.notify(ToolStarting(run.call, variables))
        on_report = partial(self._report, run) if self._state.is_iterated and run.context_name else None
        context = ToolContext(run.call, self._state.messages, on_report) if run.context_name else None
        job = self._running[run] = Job(run.flow(context, settings), lambda job: self._mailbox.put(run))
        yield job.start(variables, may_block=run.is_sequential or (self._is_alone and on_report is None))

    def _report(self, run: ToolRun, value: object) -> None:
        if run.result is None:
            self._mailbox.put(ToolRunProgress(run.call, value))

    def _end(self, run: ToolRun) -> Flow[None]:
        job = self._running.pop(run)
        if isinstance(job.error, KeyboardInterrupt | SystemExit | Exception):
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
    """One call of a tool, from the check of its arguments to its result."""

    def __init__(self, call: ToolCall, tools: Mapping[str, Tool], refusal: str | None = None) -> None:
        self.call = call
        self.result: ChatMessage | None = None  # the first outcome stands: a tool that timed out may still return
        self._tool = tool = tools.get(call.name) or Tool(call.name or "unnamed")
        self._arguments: Json = {}
        self._refusal = refusal
        self.is_sequential = tool.sequential
        inner = unwrapped(tool)
        self.is_async = bool(inner and inner.is_async)
        self.context_name = inner and inner.context_name
        if refusal is not None:  # a web page may have made the call up, so not even a validator gets its arguments
            return
        if call.name not in tools:
            names = ", ".join(name for name, each in tools.items() if not each.defer)
            self._refusal = f"There is no tool named {call.name!r}. The tools are: {names or 'none'}."
            return
        try:
            self._arguments = checked_arguments(tool, call)
        except Exception as error:  # a validator is the user's code too
            self._refusal = self._explain(error)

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
            self._refusal = self._explain(error)
            return False

    def flow(self, context: ToolContext | None, settings: RunSettings) -> Flow[None]:
        """Run the tool, and set `result`. An exception that leaves `around_tool` is raised instead."""
        seconds = self._tool.timeout or settings.tool_timeout
        if self._refusal is not None or self._tool.function is None:
            self._end(self.call.result(self._refusal, is_error=True))
        elif settings.around_tool:
            yield from self._call_around(settings.around_tool, context, seconds, settings.is_async)
        else:
            try:
                job = self._with_arguments(self._arguments, context)
                yield from self._call(job, seconds, self._succeed, self.fail)
            except NeedsAsyncError:
                raise
            except Exception as error:
                self.fail(error)

    def _call_around(
        self, around_tool: Callable[..., object], context: ToolContext | None, seconds: float | None, is_async: bool
    ) -> Flow[None]:
        coroutines = []

        def proceed(**changed: Any) -> Any:
            flow = self._value_with(changed, context, seconds)
            if not is_async:
                return Driver(flow).finish()
            coroutines.append(AsyncDriver(flow).finish())
            return coroutines[-1]

        try:
            if is_async and not Unwrapped(around_tool).is_async:
                from .plain_hook import call_in_a_thread

                value = yield from call_in_a_thread(partial(around_tool, self.call), proceed)
            else:
                value = yield from invoke("around_tool", around_tool, self.call, proceed)
        except ToolError as error:
            self.fail(error)
            return
        for coroutine in coroutines:
            if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:  # the model would be told that it ran
                coroutine.close()
                raise InvalidRequestError("around_tool did not await proceed(), which an async hook must")
        self._succeed(value)

    def _value_with(self, changed: Json, context: ToolContext | None, seconds: float | None) -> Flow[Any]:
        """What the tool gives, with these arguments in place of the model's."""
        try:
            call = ToolCall(self.call.id, self.call.name, self.call.arguments | changed) if changed else self.call
        except InvalidRequestError as error:
            raise ToolError(f"invalid arguments: {error.message}") from None
        values: list[Any] = []
        job = self._with_arguments(checked_arguments(self._tool, call), context)
        yield from self._call(job, seconds, values.append, _raise)
        return values[0]

    def _call(self, job: Callable[[], Any], seconds: float | None, keep: _Keep, fail: _Fail) -> Flow[None]:
        """Give the tool's value to `keep`. `fail` gets what a sync tool raises, and any other failure is raised."""
        deadline = Deadline(seconds)
        try:
            pending = job() if self.is_async else (yield run_blocking(partial(_run_sync, job, keep, fail), deadline))
            if pending is not None:
                value = yield wait_by_deadline(pending, f"the tool {self.call.name}", deadline)
                if isinstance(value, Iterator):
                    value = yield run_blocking(partial(list, value), deadline)
                keep(value)
        except APITimeoutError:
            if not deadline.has_passed:
                raise
            logger.warning("the tool %r timed out after %g s", self.call.name, seconds)
            why = f"The tool {self.call.name} timed out after {seconds:g} s. It may have taken effect."
            raise ToolError(why) from None

    def _with_arguments(self, arguments: Json, context: ToolContext | None) -> Callable[[], Any]:
        function, signature = self._tool.function, self._tool.signature
        assert function is not None
        positional, keywords = signature.split(arguments) if signature else ([], dict(arguments))
        if self.context_name:
            parameters = inspect.signature(function).parameters.values()
            by_position = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]
            if self.context_name in by_position:
                positional.insert(by_position.index(self.context_name), context)
            else:
                keywords[self.context_name] = context
        return partial(function, *positional, **keywords)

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


def _run_sync(job: Callable[[], Any], keep: _Keep, fail: _Fail) -> Any:
    """A sync tool ends here, in its own thread, so that its result is kept even if nobody waits any more."""
    try:
        value = job()
        if type(value) is str:  # most are, and the tests below are slow
            keep(value)
        elif inspect.isawaitable(value):
            return value
        else:
            keep(list(value) if isinstance(value, Iterator) else value)  # a generator's work is still to do
    except Exception as error:
        fail(error)
    return None


def _raise(error: Exception) -> None:
    raise error


def _sendable(value: Any) -> Any:
    """What can be written of a result, with the name of its type in place of the rest."""
    try:
        if isinstance(value, list | tuple):
            return [item if isinstance(item, Media | Text) else writable(item) for item in value]
        return writable(value)
    except Exception:  # a container of the user's own, which cannot even be read
        return type_name(value)
