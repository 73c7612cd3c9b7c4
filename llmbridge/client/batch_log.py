"""What a response cache remembers of the batches that `map` submitted. These entries are a stored format."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from ..runtime.cache.store import Store, make_key
from ..runtime.flow import Flow
from ..values.adjustments import Adjustment
from ..values.errors import ConfigurationError


@dataclass(eq=False)
class Submission:
    """One batch, from before it is sent until nothing of it is left at the provider."""

    total: int
    cost: str  # by estimate
    label: str = field(default_factory=lambda: f"llmbridge-{uuid.uuid4().hex}")
    stage: Literal["sending", "running", "read", "closed"] = "sending"
    sent_at: float = field(default_factory=time.time)
    settled_at: float = 0.0  # from then on, a batch that the provider does not list was never created
    file_id: str | None = None
    id: str | None = None
    is_guessed: bool = False  # the id is that of a batch of the same size and age, which only its results can confirm
    wrong_ids: list[str] = field(default_factory=list)
    failed_reads: int = 0
    stored_urls: list[str] = field(default_factory=list)  # what is still to delete


class SubmittedRow(NamedTuple):
    """A row in a batch, which a later process can store the reply of without knowing its request."""

    label: str
    reply_key: str
    adjustments: list[Adjustment]


class BatchLog:
    """An entry for each submission and each of its rows, so a later call may have other rows or another order."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._submissions: dict[str, Submission | None] = {}

    def row(self, name: str) -> Flow[SubmittedRow | None]:
        if (value := (yield from self._store.get(_key("row", name), expires=False))) is None:
            return None
        label, reply_key, adjustments = json.loads(value)
        return SubmittedRow(label, reply_key, [Adjustment(**each) for each in adjustments])

    def submission_of(self, name: str) -> Flow[Submission | None]:
        """The latest that the row was in."""
        if (row := (yield from self.row(name))) is None:
            return None
        if row.label not in self._submissions:
            value = yield from self._store.get(_key("submission", row.label), expires=False)
            self._submissions[row.label] = None if value is None else Submission(**json.loads(value))
        return self._submissions[row.label]

    def begin(self, submission: Submission, rows: Mapping[str, SubmittedRow]) -> Flow[None]:
        """Raises unless it is written, as a batch that is not on record could be paid for twice."""
        values = {
            _key("row", name): json.dumps([row.label, row.reply_key, list(map(asdict, row.adjustments))]).encode()
            for name, row in rows.items()
        }
        if not ((yield from self._store.set_many(values)) and (yield from self.save(submission))):
            message = f"the response cache {self._store.name} cannot be written, so no batch is submitted"
            raise ConfigurationError(message, hint="The log has the cause. Mend it, and make the call again.")

    def save(self, submission: Submission) -> Flow[bool]:
        self._submissions[submission.label] = submission
        values = {_key("submission", submission.label): json.dumps(asdict(submission)).encode()}
        if submission.id and not submission.is_guessed:
            values[_key("id", submission.id)] = submission.label.encode()
        return self._store.set_many(values)

    def knows(self, id: str) -> Flow[bool]:
        """Whether the batch is surely that of some submission."""
        return (yield from self._store.get(_key("id", id), expires=False)) is not None


def _key(kind: str, name: str) -> str:
    return make_key(f"batch-{kind}", name.encode(errors="replace"))
