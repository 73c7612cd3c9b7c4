"""What a wire must know to serve batches, and the splitting of a body of many results as it arrives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from ..values.json import Json
from ..values.results import Batch, Status
from .streaming import SIZE_LIMIT, too_large


class PostRequest(NamedTuple):
    """The URL and the body of a POST."""

    url: str
    content: bytes = b"{}"
    content_type: str = "application/json"


class BatchState(NamedTuple):
    """A batch as its provider reports it, with where its results are."""

    batch: Batch
    protocol: str | None  # of its replies; None if they are not chat replies
    result_urls: Sequence[str] = ()  # of JSON Lines
    input_url: str | None = None  # has the keys of the requests that the results leave out
    problem: str = ""  # why it failed as a whole
    stored_urls: Sequence[str] = ()  # to DELETE, so that the provider keeps no request or reply of it


class ListedBatch(NamedTuple):
    """One entry in an account's list of batches."""

    id: str
    label: str | None  # the one that it was given, or its input file's id; None if the wire has neither
    total: int = 0
    created_at: float | None = None  # given only where the newest are listed first


class BatchResult(NamedTuple):
    """One request's outcome, as the response that it would have had outside a batch."""

    key: str
    body: Json | None = None  # None if it was never run
    status: int = 200
    model: str | None = None
    request_id: str | None = None
    not_run_because: Status | None = None  # why it was never run, if the result says


class BatchFormat(ABC):
    """A wire's requests for batches.

    A KeyError, TypeError or the like from a `parse` method is reported as a ProtocolError.
    """

    def __init__(self, base_url: str, protocol: str) -> None:
        self.base_url = base_url
        self.protocol = protocol

    @abstractmethod
    def item(self, key: bytes, request: bytes) -> bytes:
        """One request's JSON under its key, which needs no escaping."""

    def upload(self, items: Sequence[bytes]) -> PostRequest | None:
        """Where items go as a file: the request that stores it, and is answered with its `id`."""
        return None

    @abstractmethod
    def creation(self, model: str, items: Sequence[bytes], file_id: str | None, label: str) -> PostRequest:
        """The request that starts the batch."""

    def upload_urls(self, file_id: str | None) -> list[str]:
        """What to DELETE to take an upload back."""
        return []

    @abstractmethod
    def listing_url(self, cursor: str | None) -> str:
        """Where to GET a page of the account's batches."""

    @abstractmethod
    def parse_listing(self, body: Json) -> tuple[list[ListedBatch], str | None]:
        """The page's batches, and the cursor of the next page if there is one."""

    @abstractmethod
    def url(self, id: str) -> str:
        """Where to GET the batch's state."""

    def cancellation(self, id: str) -> PostRequest:
        return PostRequest(f"{self.url(id)}/cancel")

    def inline_results(self) -> Splitter | None:
        """What takes the results out of the state, where they come inside it."""
        return None

    @abstractmethod
    def parse_state(self, body: Json) -> BatchState: ...

    @abstractmethod
    def parse_result(self, record: Json, position: int) -> BatchResult: ...


def as_id(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError("an id is missing")
    return value


def path_segment(id: str) -> str:
    """An id as one step of a URL's path, whatever it holds."""
    return quote(id, safe="", errors="replace") if id.strip(".") else id.replace(".", "%2E")


class Splitter(ABC):
    """An incremental parser that splits a body into its records. Feed it the bytes, cut anywhere."""

    def __init__(self) -> None:
        self.rest = bytearray()  # the body without its records
        self._pending = bytearray()
        self._awaited_size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        self._pending += chunk
        if len(self._pending) <= self._awaited_size:
            return []
        records = self._take()
        if len(self._pending) + len(self.rest) > SIZE_LIMIT:
            raise too_large("one result")
        # A long record is searched again only once it has doubled, which keeps the time linear.
        self._awaited_size = min(2 * len(self._pending), SIZE_LIMIT)
        return records

    def finish(self) -> list[bytes]:
        """The last records, once the body has ended."""
        return self._take()

    @abstractmethod
    def _take(self) -> list[bytes]:
        """Remove the whole records from what is pending."""


class Lines(Splitter):
    """The splitter of JSON Lines."""

    def finish(self) -> list[bytes]:
        self._pending += b"\n"
        return super().finish()

    def _take(self) -> list[bytes]:
        *lines, self._pending = self._pending.split(b"\n")
        return [bytes(line) for line in lines if line.strip()]
