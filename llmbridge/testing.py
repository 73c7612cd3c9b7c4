"""A client with scripted replies, for testing code that uses llmbridge."""

from __future__ import annotations

import copy
import random
import re
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import TYPE_CHECKING, Any, Union, cast, get_args, get_origin

from .adapters.batches import BatchState, ListedBatch
from .adapters.embeddings import Vectors
from .catalog.presets import PRESETS
from .catalog.providers import Provider
from .client import Client
from .client.core import Core, core_of
from .client.operation import Operation
from .client.operations.batches import BatchMethods, BatchResultReader
from .client.operations.chat import Chat
from .client.operations.counts import Count, estimate
from .client.operations.embeddings import Embed
from .client.operations.models import ModelsPage, Page
from .client.route import Route, Sender
from .client.settings import Settings
from .runtime.auth.base import Auth
from .runtime.flow import Flow, done, invoke
from .runtime.http.request import HttpRequest
from .translation.batches import BatchInput
from .translation.embeddings import unit_vector
from .translation.reply.body import BodyReader
from .translation.reply.reader import ReplyReader
from .translation.request.prepare import RenderedRequest
from .translation.target import Target
from .values.errors import LlmError, NotFoundError, malformed
from .values.json import Json, dumps
from .values.messages import ChatMessage
from .values.parts import ToolCall
from .values.replies import ChatResponse, Choice
from .values.results import Batch, TokenCount

if TYPE_CHECKING:
    from pydantic import BaseModel
    from typing_extensions import Unpack

    from .client.keywords import ClientArguments

    Answer = str | ToolCall | Sequence[ToolCall] | BaseModel | ChatMessage | ChatResponse[Any] | LlmError
    Reply = Answer | Callable[[list[ChatMessage]], Any]

__all__ = ["FakeClient", "RecordedCall"]

_FAKE = Provider("fake", base_url="http://fake.invalid", default_model="fake", max_batch=PRESETS["openai"].max_batch)
_VECTOR_SIZE = 256


@dataclass
class RecordedCall:
    """One request: the history as the caller gave it, and the options with the client's defaults."""

    messages: list[ChatMessage]
    options: Json


class _ScriptedCore(Core):
    """The core of a FakeClient. Its copies share the replies, the record of calls and the batches."""

    def __init__(self, settings: Settings) -> None:
        self.replies: deque[Reply] = deque()
        self.calls: list[RecordedCall] = []
        self._batches: dict[str, dict[str, Any]] = {}
        super().__init__(settings)

    def new_sender(self, settings: Settings) -> Sender:
        return _Script(settings, self.replies, self.calls)

    def batch_methods(self, options: Mapping[str, Any], method: str) -> BatchMethods:
        return _ScriptedBatches(self.route, options, method, self._batches)


class FakeClient(Client, core=_ScriptedCore):
    """A Client that gives each request the next reply. It has no network and, by default, no retries.

    A reply is a string, a ToolCall or a list of them, a pydantic object, a ChatMessage, a ChatResponse, an LlmError
    to raise, or a function from the messages to one of these.
    """

    def __init__(self, *replies: Reply, **client_arguments: Unpack[ClientArguments[Client]]) -> None:
        arguments: Json = {"max_retries": 0, **client_arguments}
        super().__init__(arguments.pop("provider", None) or _FAKE, **arguments)
        core = core_of(self)
        assert isinstance(core, _ScriptedCore)
        core.replies.extend(replies)
        self.calls: list[RecordedCall] = core.calls


class _Script(Sender):
    """Answers each operation itself, so all but the wire is the real client's."""

    def __init__(self, settings: Settings, replies: deque[Reply], calls: list[RecordedCall]) -> None:
        super().__init__(settings)
        self._replies = replies
        self._calls = calls

    def auth(self, settings: Settings, target: Target) -> Auth:
        return Auth()

    def send(self, operation: Operation[Any], request: HttpRequest, reader: BodyReader) -> Flow[Any]:
        answer = _UNSCRIPTED.get(operation.kind)
        body = answer(operation) if answer else (yield from self._play(cast(Chat, operation)))
        return operation.replay(body)

    def _play(self, chat: Chat) -> Flow[ChatResponse[Any] | None]:
        rendered = chat.rendered
        scripted = yield from self.next_reply(rendered.messages, rendered.options)
        wanted = rendered.options.get("response_format")
        reply = scripted.partial if isinstance(scripted, LlmError) else _as_reply(scripted, wanted)
        if reply is not None and chat.latest and rendered.request.stream:
            yield from _word_by_word(reply, chat.latest)
        if isinstance(scripted, LlmError):
            raise scripted
        return reply

    def next_reply(self, messages: Sequence[ChatMessage], options: Mapping[str, Any]) -> Flow[Any]:
        self._calls.append(RecordedCall(list(messages), dict(options)))
        if not self._replies:
            raise AssertionError(f"FakeClient has no reply left for request {len(self._calls)}")
        scripted = self._replies.popleft()
        if callable(scripted):
            scripted = yield from invoke("a reply function", scripted, list(messages))
        if isinstance(scripted, Exception) and not isinstance(scripted, LlmError):
            raise scripted
        return scripted


class _RecordedInput(BatchInput):
    """A batch's requests, kept as they were given and not only as bytes."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.requests: dict[str, RenderedRequest] = {}

    def put(self, name: str, rendered: RenderedRequest) -> None:
        super().put(name, rendered)
        self.requests[name] = rendered


class _ScriptedBatches(BatchMethods):
    """A batch takes one reply for each of its requests, and is done at once."""

    _input_type = _RecordedInput

    def __init__(
        self, route: Route, options: Mapping[str, Any], method: str, batches: dict[str, dict[str, Any]]
    ) -> None:
        super().__init__(route, options, method)
        self._batches = batches

    def upload(self, given: BatchInput) -> Flow[str | None]:
        return done()

    def list_since(self, moment: float) -> Flow[list[ListedBatch]]:
        return done([])

    def create(self, given: BatchInput, file_id: str | None) -> Flow[Batch]:
        script, replies = self._route.sender, {}
        assert isinstance(script, _Script) and isinstance(given, _RecordedInput)
        for key in given.items:  # a row that another call has submitted meanwhile is no longer among them
            rendered = given.requests[key]
            replies[key] = yield from script.next_reply(rendered.messages, rendered.options)
        id = f"batch_{uuid.uuid4().hex}"
        self._batches[id] = replies
        return (yield from self._poll(id)).batch

    def _poll(self, id: str, results: BatchResultReader | None = None) -> Flow[BatchState]:
        if id not in self._batches:
            raise NotFoundError(f"this FakeClient has no batch {id!r}")
        replies, protocol = self._batches[id], self.plan.target.protocol
        if results:
            for key, outcome in replies.items():
                if not isinstance(outcome, LlmError):
                    reply = _as_reply(outcome, self.plan.options.get("response_format"))
                    outcome = results.replies.replay(key, protocol, reply)
                yield [results.give(key, outcome)]
        failed = sum(isinstance(reply, LlmError) for reply in replies.values())
        return BatchState(Batch(id, "done", len(replies), len(replies) - failed, failed), protocol)

    def _cancel(self, id: str) -> Flow[BatchState | None]:
        return self._poll(id)


def _vectors(embed: Embed) -> Vectors:
    size = embed.requests.format.dimensions or _VECTOR_SIZE
    return Vectors([_vector_of(embed.requests.text_at(position), size) for position in embed.positions])


def _count(count: Count) -> TokenCount:
    return estimate(count.rendered)


def _models(page: ModelsPage) -> Page:
    model = page.plan.target.model
    return Page([model] if model else [], None)


def _no_files(operation: object) -> None:
    raise LlmError(404, "not_found", "a FakeClient stores no files")


# What answers each kind of operation that takes no reply from the script.
_UNSCRIPTED: dict[str, Callable[[Any], object]] = {
    "embeddings": _vectors,
    "count": _count,
    "models": _models,
    "file": _no_files,
    "vision": lambda check: True,
}


def _vector_of(text: str, size: int) -> list[float]:
    numbers = random.Random(text)
    return unit_vector([numbers.random() - 0.5 for _ in range(size)])


def _word_by_word(reply: ChatResponse[Any], reader: ReplyReader) -> Flow[None]:
    sink = reader.sink
    sink.reasoning(reply.reasoning)
    for word in re.findall(r"\s*\S+|\s+", reply.text):
        sink.text(word)
        yield list(sink.events)
        sink.events.clear()


def _is_wanted_object(scripted: object, response_format: object) -> bool:
    is_union = get_origin(response_format) in (Union, UnionType)
    wanted = get_args(response_format) if is_union else (response_format,)
    return hasattr(scripted, "model_dump") and type(scripted) in wanted


def _as_reply(scripted: Any, response_format: object) -> ChatResponse[Any]:
    if isinstance(scripted, ChatResponse):
        return copy.deepcopy(scripted)
    if isinstance(scripted, str):
        return ChatResponse(scripted)
    if isinstance(scripted, ChatMessage):
        if scripted.role != "assistant":
            raise malformed("the role of a scripted reply", '"assistant"', scripted.role)
        return ChatResponse(choices=[Choice(copy.deepcopy(scripted), "pause" if scripted.paused else "stop")])
    calls = scripted if isinstance(scripted, list | tuple) else [scripted]
    if calls and all(isinstance(call, ToolCall) for call in calls):
        return ChatResponse(tool_calls=copy.deepcopy(calls))
    reply: ChatResponse[Any] = ChatResponse(dumps(scripted))
    if _is_wanted_object(scripted, response_format):
        reply.outputs = [scripted]  # with aliases or computed fields, its JSON would not validate
    return reply
