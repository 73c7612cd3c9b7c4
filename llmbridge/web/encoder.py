"""A run's events as server-sent events: what a page is told and when. Each protocol's subclass has the words."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from ..client.run import AsyncRunStream, RunStream, tools_of
from ..values.annotations import Citation
from ..values.errors import ConfigurationError, LlmError
from ..values.events import Done, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ..values.json import core, dumps, without
from ..values.messages import ChatMessage
from ..values.replies import ChatResponse, RunResult
from ..values.run_events import RunDone, RunEvent, StepRestart, StepStart, ToolRunEnd, ToolRunProgress
from .history import PageHistory
from .proofs import Signer

logger = logging.getLogger("llmbridge")
_NO_SECRET = "a tool needs approval, and the server has no secret to sign the request with"


def sse(kind: str, **fields: Any) -> bytes:
    """One event. A field that is None is left out, since a null fails the stream."""
    return b"data: %b\n\n" % dumps({"type": kind, **without(fields)}).encode()


def delta_writer(kind: str, field: str, **fields: Any) -> Callable[[str], bytes]:
    """Writes the events that differ only in one string, without encoding the rest for each."""
    start = sse(kind, **fields, **{field: ""}).removesuffix(b'""}\n\n')
    to_json = core().to_json

    def write(text: str) -> bytes:
        try:
            return b"%b%b}\n\n" % (start, to_json(text))
        except ValueError:  # it holds half of a surrogate pair
            return sse(kind, **fields, **{field: text})

    return write


class Encoder(ABC):
    """The state of one response's stream."""

    def __init__(self, run: RunStream[Any] | AsyncRunStream[Any], history: PageHistory, signer: Signer) -> None:
        self._run = run
        self._history = history
        self._signer = signer
        self._write_text: Callable[[str], bytes] | None = None  # set while a text is open, like the next
        self._write_reasoning: Callable[[str], bytes] | None = None
        self._has_shown_text = False
        self._open_calls: dict[str, Callable[[str], bytes]] = {}
        self._started_calls: dict[str, str] = {}  # the names of those that this step has shown, and not yet finished
        self._unanswered = set(history.pending)
        # Only these may be signed. A run pauses on any unanswered call, and so on one that the page made up too.
        self._models_calls = {id: shown.call for id, shown in history.pending.items() if shown.approval_id}

    def encode(self, event: RunEvent) -> bytes:
        """It may give no bytes. It raises what is to end the stream as an error."""
        if type(event) is TextDelta and self._write_text:
            return self._write_text(event.text)
        if type(event) is ReasoningDelta and self._write_reasoning:
            return self._write_reasoning(event.text)
        if type(event) is ToolCallDelta:
            return self._open_calls[event.id](event.text)
        return b"".join(self._encode(event))

    def _encode(self, event: RunEvent) -> Iterator[bytes]:
        match event:
            case TextDelta(text):
                yield self._close_texts()
                start, self._write_text = self.text_start()
                self._has_shown_text = True
                yield start + self._write_text(text)
            case ReasoningDelta(text):
                yield self._close_texts()
                start, self._write_reasoning = self.reasoning_start()
                yield start + self._write_reasoning(text)
            case ToolCallStart(id, name):
                yield self._close_texts()
                start, self._open_calls[id] = self.call_start(id, name)
                self._started_calls[id] = name
                yield start
            case StepStart():
                self._has_shown_text = False
                yield self.step_start()
            case StepRestart(_, error):
                if self._has_shown_text:  # the page cannot be told to take it back
                    raise error
                yield self._close_all()
            case Done(reply):
                yield from self._end_reply(reply)
            case ToolRunProgress(call):
                yield self.progress(call.id, _without_error_texts(event.to_dict()["value"]))
            case ToolRunEnd(_, result):
                yield self._answer(result)
            case RunDone(result):
                yield self._end_run(result)

    def fail(self, error: Exception) -> bytes:
        """The stream's end. An error's text may hold anything, so it goes to the log alone."""
        logger.error("the run behind a web page failed", exc_info=error)
        kind = error.error_type if isinstance(error, LlmError) else "unknown"
        text = f"{kind}: {_NO_SECRET}" if error.args == (_NO_SECRET,) else kind
        return self._close_all() + self._discard_calls() + self._missing_results() + self.error(kind, text)

    def _close_texts(self) -> bytes:
        ends = self.text_end() if self._write_text else self.reasoning_end() if self._write_reasoning else b""
        self._write_text = self._write_reasoning = None
        return ends

    def _close_all(self) -> bytes:
        calls, self._open_calls = self._open_calls, {}
        return self._close_texts() + b"".join(map(self.arguments_end, calls))

    def _discard_calls(self) -> bytes:
        calls, self._started_calls = self._started_calls, {}
        return b"".join(self.call_discarded(id, name) for id, name in calls.items())

    def _end_reply(self, reply: ChatResponse[Any]) -> Iterator[bytes]:
        yield self._close_all()
        for call in reply.message.calls:
            self._started_calls.pop(call.id, None)
            self._models_calls[call.id] = call
            self._unanswered.add(call.id)
        yield self._discard_calls()
        yield from map(self.source, {(each.url, each.title): each for each in reply.citations}.values())
        yield self.reply_end(reply, self._signer.pack(reply.message))

    def _answer(self, result: ChatMessage) -> bytes:
        id = result.result.call_id
        if id not in self._unanswered:  # the result of a call that the page does not show would fail the stream
            return b""
        self._unanswered.remove(id)
        return self.result(result)

    def _missing_results(self) -> bytes:
        """Those that came with no event. A page that lacked one could have its tool run again."""
        later = self._run.messages[len(self._history.messages) :] if self._unanswered else []
        return b"".join(self._answer(message) for message in later if message.role == "tool")

    def _end_run(self, result: RunResult[Any]) -> bytes:
        tools = tools_of(self._run)
        own = [call for call in result.pending if self._models_calls.get(call.id) == call]
        asks = [call for call in own if call.name in tools and tools[call.name].function]
        if asks and not self._signer.has_secret:
            raise ConfigurationError(_NO_SECRET, hint="Pass secret= to AiSdk or AgUi.")
        return self._missing_results() + self.finish(result, {call.id: self._signer.approval_id(call) for call in asks})

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def step_start(self) -> bytes: ...

    @abstractmethod
    def text_start(self) -> tuple[bytes, Callable[[str], bytes]]:
        """The opening event, and the writer of the deltas. The next two give the same."""

    @abstractmethod
    def reasoning_start(self) -> tuple[bytes, Callable[[str], bytes]]: ...

    @abstractmethod
    def call_start(self, id: str, name: str) -> tuple[bytes, Callable[[str], bytes]]: ...

    @abstractmethod
    def text_end(self) -> bytes: ...

    @abstractmethod
    def reasoning_end(self) -> bytes: ...

    @abstractmethod
    def arguments_end(self, id: str) -> bytes: ...

    @abstractmethod
    def call_discarded(self, id: str, name: str) -> bytes:
        """For a call that was begun and is in no reply."""

    @abstractmethod
    def source(self, citation: Citation) -> bytes: ...

    @abstractmethod
    def reply_end(self, reply: ChatResponse[Any], packed: str) -> bytes:
        """The finished calls, and the packed message for the page to keep."""

    @abstractmethod
    def progress(self, id: str, value: Any) -> bytes: ...

    @abstractmethod
    def result(self, message: ChatMessage) -> bytes: ...

    @abstractmethod
    def finish(self, result: RunResult[Any], approval_ids: dict[str, str]) -> bytes:
        """`approval_ids` has the calls to ask about, by their ids."""

    @abstractmethod
    def error(self, kind: str, text: str) -> bytes: ...


def _without_error_texts(value: Any) -> Any:
    """A tool may report the events of a run of its own, and an error among them has a vendor's text."""
    if isinstance(value, dict):
        hidden = "message" if "error_type" in value else None
        return {name: _without_error_texts(item) for name, item in value.items() if name != hidden}
    return [_without_error_texts(item) for item in value] if isinstance(value, list) else value
