"""One reading of a batch's results."""

from __future__ import annotations

from ....adapters.batches import BatchFormat
from ....runtime.gate import OPEN_GATES
from ....runtime.request import HttpRequest
from ....translation.reply.batch import BatchReplies, Outcome
from ....values.batches import Status
from ....values.headers import scrub
from ....values.jsontext import Json
from ....values.usage import Usage
from ...plan import Plan


class Results:
    """Gives each key once, however often its record arrives."""

    def __init__(self, plan: Plan, format: BatchFormat, batch_id: str) -> None:
        self.batch_id = batch_id
        self._gates = OPEN_GATES.get()
        self._format = format
        self._plan = plan
        self.replies = BatchReplies(plan.target, plan.settings.profile, plan.options)
        self.keys: set[str] = set()
        self.protocol = format.protocol
        self.status: Status | None = None
        self.request: HttpRequest | None = None  # the one that is being answered

    def pair(self, record: Json, position: int) -> tuple[str, Outcome] | None:
        result = self._format.parse_result(record, position)
        if result.key in self.keys:
            return None
        if result.body is None:
            result = result._replace(fate=result.fate or self.status)
        elif self.request and (result.status >= 400 or result.body.get("error")):
            result = result._replace(body=scrub(result.body, self._plan.secrets(self.request)))
        outcome = self.replies.read(result, self.protocol)
        return self.give(result.key, outcome)

    def give(self, key: str, outcome: Outcome) -> tuple[str, Outcome]:
        """The pair for the caller. The meters count it now, as only a result tells what its request used."""
        self.keys.add(key)
        for gate in self._gates:
            gate.count_once((self.batch_id, key), outcome.bills, self._plan.target.bill(None, Usage(), {}))
        return key, outcome
