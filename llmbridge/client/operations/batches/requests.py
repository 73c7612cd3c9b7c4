"""The requests that a batch takes."""

from __future__ import annotations

from ....adapters.batches import BatchFormat, BatchState, Post, as_id
from ....adapters.records import Lines
from ....runtime.flow import Flow, done
from ....runtime.request import HttpRequest
from ....translation.reply.body import MISSHAPEN, BodyReader, not_a_reply
from ....translation.reply.records import RecordReader
from ....values.errors import LlmError, RateLimitError, reword
from ....values.jsontext import standard_loads
from ....values.usage import Bill, Usage
from ...operation import Operation, Revision, T, understood
from ...plan import Plan
from .results import Results

_BEFORE_SENDING = ("connect", "dns", "tls", "certificate", "proxy", "descriptors", "threads")  # codes of network errors


class _Posting(Operation[T]):
    def __init__(self, plan: Plan, format: BatchFormat, post: Post) -> None:
        super().__init__(plan)
        self._format = format
        self._post = post

    def request(self) -> HttpRequest:
        target, post = self.plan.target, self._post
        headers = target.headers | {"content-type": post.content_type}
        return self.plan.request("POST", target.endpoint.full_url(post.url), post.content, headers)


class _Submitting(_Posting[T]):
    def quote(self) -> Bill:
        """So that a meter whose limit is reached refuses it."""
        return self.plan.target.bill(None, Usage(), {})


class Upload(_Submitting[str]):
    """A second copy of the file costs nothing, so this may be sent again."""

    def result(self, reader: BodyReader) -> str:
        return understood(lambda body: as_id(body["id"]), reader.json(), "a file")


class Create(_Submitting[BatchState]):
    """A second batch would be paid for too, so this is sent again only if it was surely not taken."""

    is_repeatable = False

    def result(self, reader: BodyReader) -> BatchState:
        return understood(self._format.parse_state, reader.json(), "a batch")

    def observe(self, outcome: BatchState | LlmError, seconds: float) -> Flow[None]:
        if isinstance(outcome, LlmError):
            was_not_sent = outcome.status_code is None and outcome.code in _BEFORE_SENDING
            self.is_repeatable = was_not_sent or isinstance(outcome, RateLimitError)
            if outcome.retryable and not self.is_repeatable:
                outcome.retryable = False
                hint = "Look for the batch in the provider's console before you submit it again."
                reword(outcome, f"{outcome.message}; the batch may have been created all the same", hint)
        return done()


class Cancel(_Posting[BatchState | None]):
    """Not every wire answers with the batch's state."""

    def result(self, reader: BodyReader) -> BatchState | None:
        body = reader.json()
        return understood(self._format.parse_state, body, "a batch") if body else None


class _Reading(Operation[T]):
    """Its events are the pairs that `results` has not given yet, so it can start again after a break."""

    def __init__(self, plan: Plan, url: str, results: Results | None) -> None:
        super().__init__(plan)
        self._url = plan.target.endpoint.full_url(url)
        self._results = results
        self._given_before = 0
        self._read = results.pair if results else None

    def request(self) -> HttpRequest:
        request = self.plan.request("GET", self._url)
        if self._results:
            self._results.request = request
            self._given_before = len(self._results.keys)
        return request

    def revise(self, outcome: T | LlmError) -> Revision | None:
        """An attempt that brought new results uses up no retry: a slow reader may be cut off many times."""
        has_advanced = self._results is not None and len(self._results.keys) > self._given_before
        may_retry = isinstance(outcome, LlmError) and outcome.retryable and self.plan.settings.max_retries > 0
        return "continued" if has_advanced and may_retry else None


class Poll(_Reading[BatchState]):
    def __init__(self, plan: Plan, format: BatchFormat, id: str, results: Results | None = None) -> None:
        super().__init__(plan, format.url(id), results)
        self._format = format

    def reader(self) -> BodyReader:
        splitter = self._format.inline_results()
        return RecordReader(splitter, self._read) if splitter else BodyReader()

    def result(self, reader: BodyReader) -> BatchState:
        if not isinstance(reader, RecordReader):
            return understood(self._format.parse_state, reader.json(), "a batch")
        rest = reader.finish()
        try:
            return self._format.parse_state(standard_loads(rest))  # an `error` in it is the batch's, and not the poll's
        except MISSHAPEN:
            raise not_a_reply("it is not a batch", rest) from None


class Download(_Reading[None]):
    def reader(self) -> RecordReader:
        return RecordReader(Lines(), self._read)

    def result(self, reader: BodyReader) -> None:
        assert isinstance(reader, RecordReader)
        reader.finish()
