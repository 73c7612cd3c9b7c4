"""What the retry loop works with: an operation, its plan for one provider, and the state that attempts share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar, cast

import httpx

from ..runtime.auth.base import Auth
from ..runtime.deadline import Deadline
from ..runtime.flow import Flow, done
from ..runtime.http.request import HttpRequest
from ..translation.history.inputs import History
from ..translation.history.trim import moved_to, user_turn_at
from ..translation.options import OPTIONS_OF_ONE_PROVIDER, without_options
from ..translation.reply.body import SHAPE_ERRORS, BodyReader
from ..translation.reply.reader import ReplyReader
from ..translation.request.prepare import RenderedRequest, RequestEditor
from ..translation.target import Target
from ..values.adjustments import Adjustment
from ..values.errors import LlmError, ProtocolError
from ..values.json import Json
from ..values.messages import ChatMessage, build_message
from ..values.parts import Summary
from ..values.replies import Attempt
from ..values.usage import Bill
from .learning import LearnedRules
from .settings import Settings

if TYPE_CHECKING:
    from ..translation.history.shortened import ShortenedHistory
    from ..translation.option_types import Options
    from ..translation.request.window import ContextBudget

T = TypeVar("T")

# An amended request takes the place of the last; one that continues it gets retries of its own.
Revision = Literal["amended", "continued"]


class RequestUploader(Protocol):
    """What stores an operation's large parts at the provider, before each attempt."""

    def has_large_parts(self) -> bool:
        """Whether the next request refers to files, and so is made anew after `upload`."""

    def upload(self, request: HttpRequest, auth: Auth, can_fail_over: bool) -> Flow[Auth]:
        """Store those files under the credentials that `auth` gives. The result signs with the same ones.

        With `can_fail_over`, an error that could be retried is raised at once, so that another replica takes over.
        """


class Operation(ABC, Generic[T]):
    """One kind of request to one provider. A subclass needs `request` and `result`."""

    kind = ""  # by which a source of replies other than the provider knows what to `replay`
    is_repeatable = True  # false where a request that may have arrived must never be sent again
    uploader: RequestUploader | None = None  # only under `upload_over`

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def before_attempt(self) -> Flow[None]:
        """What must happen before the next attempt's request can be made."""
        return done()

    @abstractmethod
    def request(self) -> HttpRequest:
        """The next attempt's request, without credentials."""

    def reader(self) -> BodyReader:
        """What reads the next attempt's response."""
        return BodyReader()

    @abstractmethod
    def result(self, reader: BodyReader) -> T:
        """What the response says, once it has ended. Raises LlmError."""

    def replay(self, body: Any) -> T:
        """The attempt's result for an answer that came by no request. `body` is as the wire's parser gives it."""
        return cast(T, body)

    def estimate_bill(self) -> Bill | None:
        """Who charges for what, with the most output that the caller allows. None for a request that is free."""
        return None

    def bill(self, reader: BodyReader, outcome: T | LlmError | None) -> Bill | None:
        """What an attempt used. It has no outcome if the caller left or cancelled it."""
        return None

    @property
    def has_delivered(self) -> bool:
        """Whether output has reached the caller, who would get it twice from another attempt."""
        return False

    def after_attempt(self, outcome: T | LlmError, seconds: float) -> Flow[None]:
        """Take note of a request that was sent."""
        return done()

    def revise(self, outcome: T | LlmError) -> Revision | None:
        """Change the request, if the outcome calls for another. Raises LlmError for a result that will not do."""
        return None


def parse_or_raise(parse: Callable[[Json], T], body: Json, what: str) -> T:
    """What `parse` makes of a body, or a ProtocolError where that is not `what` it should be."""
    try:
        return parse(body)
    except SHAPE_ERRORS as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ProtocolError(f"the server's answer is not {what}: {why}", body=body) from None


class Plan:
    """One call at one route: its target, its options with the defaults under them, and its deadline."""

    __slots__ = ("deadline", "learned", "options", "settings", "target")

    def __init__(
        self, settings: Settings, target: Target, options: Options, deadline: Deadline, learned: LearnedRules
    ) -> None:
        self.learned = learned
        self.settings = settings
        self.target = target
        self.options = options
        self.deadline = deadline

    def request(
        self, method: str, url: httpx.URL, content: bytes = b"", headers: Mapping[str, str | None] | None = None
    ) -> HttpRequest:
        """`headers` take the place of the target's."""
        timeout = self.options.get("timeout", self.settings.timeout)
        target = self.target
        key_headers, location = target.adapter.key_headers, target.host.location
        return HttpRequest(method, url, headers or target.headers, content, timeout, key_headers, location)

    def options_for_others(self, given: Options) -> Options:
        """Those of the call's options that a fallback or a replica gets. This is the plan of the client's own route."""
        options = without_options(given, *OPTIONS_OF_ONE_PROVIDER)
        if "meter" in self.options:  # even as a default, a budget holds for the whole call
            options["meter"] = self.options["meter"]
        return options

    def identity(self) -> object:
        """Who is asked. Limits are set for each key, so two keys at one provider differ, as do two regions."""
        target, settings = self.target, self.settings
        key = settings.credentials or settings.api_key
        account = key if isinstance(key, str) else id(key), target.host.location.region, settings.project
        return target.name, target.endpoint.base_url, *account, *target.secrets()

    def secrets(self, request: HttpRequest | None) -> list[str]:
        """What no error may show. The longest come first, as one may hold another."""
        credentials = request.secrets if request else []
        return sorted({*self.target.secrets(), *credentials}, key=len, reverse=True)


class RunContext:
    """What a call knows of the run that it is a step of."""

    def __init__(self, history: list[ChatMessage], call_ids: Set[str]) -> None:
        self.number = 0
        self.history = history  # the run's own, which grows
        self.task = [history[index] for index in user_turn_at(history, len(history))]  # what the run was asked to do
        self.call_ids = call_ids  # of the whole history
        self.may_restart = False  # the caller can be told to discard what a step has shown
        self.restart_cause: LlmError | None = None  # why the step must restart, until the caller has been told
        self.windows: dict[object, ContextBudget] = {}  # for each target, like the next
        self.shortened_histories: dict[object, ShortenedHistory] = {}


class CallState:
    """What all the attempts of one chat call share, at whichever provider: its history, listeners and bills."""

    on_reader: Callable[[ReplyReader, RenderedRequest], None] | None = None  # before each attempt's response
    sdk_fields: Json | None = None  # what `edit_request` may add, and so a part of the key in a response cache

    def __init__(
        self, history: History, delivered_events: Collection[type] | None = None, step: RunContext | None = None
    ) -> None:
        self.history = history
        self.delivered_events = delivered_events  # the kinds of event that reach the caller; None for a plain call
        self.step = step
        self.providers: Collection[str] = ()
        self.on_attempt: Callable[[Attempt], object] | None = None  # the first client's, which sees every attempt
        self.edit_request: RequestEditor | None = None
        self.attempt_count = 0
        self.bills: list[Bill] = []
        self.warned: set[Adjustment] = set()
        self.summary: Summary | None = None  # made in this call, and so not yet in the history

    def summary_to_store(self) -> Summary | None:
        """The summary made in this call, as a part of the message that comes next in the caller's history."""
        if self.summary is None or self.step is None:
            return self.summary
        return moved_to(self.step.history, self.summary, self.history.messages)  # `before_step` may have sent another

    def summary_messages(self) -> list[ChatMessage]:
        """What keeps that summary in the history if no reply comes to carry it."""
        summary = self.summary_to_store()
        return [build_message("assistant", [summary])] if summary else []

    @contextmanager
    def sub_call(self, history: History) -> Iterator[CallState]:
        """The state of a call within this one, as for a summary. Its attempts and bills count as this one's."""
        sub_call = CallState(history)
        sub_call.providers, sub_call.on_attempt = self.providers, self.on_attempt
        sub_call.attempt_count = self.attempt_count
        sub_call.bills, sub_call.warned = self.bills, self.warned
        try:
            yield sub_call
        finally:
            self.attempt_count = sub_call.attempt_count
