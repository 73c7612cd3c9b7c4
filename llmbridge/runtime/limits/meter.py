"""Counts what requests use, and refuses the next once a limit is reached."""

from __future__ import annotations

import copy
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, NoReturn

from ...catalog.billing import SELLERS_THAT_STATE_CHARGES
from ...values.errors import BudgetError, ConfigurationError, short_repr
from ...values.json import from_numpy
from ...values.pricing import as_amount, price
from ...values.usage import Bill, Usage
from ..flow import Flow, done
from ..http.request import ACTIVE_GATES, Gate, GateAttempt

if TYPE_CHECKING:
    from typing_extensions import Self


class Meter(Gate):
    """Counts every request that any client makes in its `with` block, those of tools and tasks included.

    A stream, run or map that is made in the block belongs to the meter, wherever it is read.
    Meters nest. One may be entered again, or from many threads and tasks at once.

    Args:
        max_cost: US dollars. Once they are spent, the next request raises `BudgetError` instead of being sent.
            A limit of zero or less is spent from the start.
        max_tokens: The same, for input and output tokens together.
    """

    def __init__(self, max_cost: float | Decimal | None = None, max_tokens: int | None = None) -> None:
        max_tokens = from_numpy(max_tokens)
        if max_tokens is not None and type(max_tokens) is not int:
            raise ConfigurationError(f"max_tokens must be a whole number; got {short_repr(max_tokens)}")
        self.max_cost = None if max_cost is None else as_amount(max_cost, "max_cost", may_be_negative=True)
        self.max_tokens = max_tokens
        self._lock = threading.RLock()  # the garbage collector may end a stream while the lock is held
        self._usage = Usage()
        self._spent = Decimal(0)
        self._has_unpriced = False
        self._has_price_list = False
        self._missing_extra: str | None = None
        self._receipts: set[Hashable] = set()

    @property
    def usage(self) -> Usage:
        """The tokens so far, those of failed tries included. A reply that reports none counts by estimate."""
        return self._usage + Usage()

    def cost(self) -> Decimal | None:
        """US dollars so far, or None if a model had no price. List prices need the `cost` extra."""
        if self._missing_extra:
            raise ConfigurationError(self._missing_extra)
        return None if self._has_unpriced else self._spent

    def __enter__(self) -> Self:
        ACTIVE_GATES.set((*ACTIVE_GATES.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        gates = list(reversed(ACTIVE_GATES.get()))
        if self in gates:  # a generator's block may end in another context than it began in
            gates.remove(self)
        ACTIVE_GATES.set(tuple(reversed(gates)))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Meter counts in one process, and cannot be pickled; make one in each process")

    def __repr__(self) -> str:
        return f"Meter(max_cost={self.max_cost}, max_tokens={self.max_tokens}, usage={self._usage})"

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        self.check_while_waiting(attempt)
        if not self._has_price_list and attempt.estimate is not None and attempt.estimate.price is None:
            with suppress(ConfigurationError):
                price([attempt.estimate])  # loads the list, as no file may open once the reply is paid for
            self._has_price_list = True
        return done()

    def check_while_waiting(self, attempt: GateAttempt) -> None:
        if attempt.estimate is not None:
            self._check(attempt.estimate)

    def _check(self, estimate: Bill) -> None:
        used = self._usage.total_tokens
        if self.max_tokens is not None and used >= self.max_tokens:
            raise BudgetError(f"the meter's limit of {self.max_tokens:,} tokens is reached: {used:,} are used")
        if self.max_cost is None:
            return
        if self._spent >= self.max_cost:
            raise BudgetError(f"the meter's limit of ${self.max_cost} is reached: ${self._spent:.4f} is spent")
        if self._has_unpriced:
            raise ConfigurationError(
                "max_cost cannot be kept, as an earlier reply had no price",
                hint="Set one with ModelProfile(price=Price(input, output)), and start a new Meter.",
            )
        if estimate.seller not in SELLERS_THAT_STATE_CHARGES and price([estimate]) is None:
            raise ConfigurationError(
                f"max_cost cannot be kept, as {estimate.model} has no price",
                hint="Give it one with ModelProfile(price=Price(input, output)), or limit max_tokens instead.",
            )

    def leave(self, attempt: GateAttempt) -> None:
        if attempt.bill is not None:
            self._count(attempt.bill, attempt.estimate)

    def count_once(self, receipt: Hashable, bills: Sequence[Bill], estimate: Bill) -> None:
        with self._lock:
            if receipt in self._receipts:
                return
            self._receipts.add(receipt)
        for bill in bills:
            self._count(bill, estimate)

    def _count(self, bill: Bill, estimate: Bill | None) -> None:
        try:
            cost = _cost(bill, estimate)
        except ConfigurationError as error:  # tokens can be counted without the extra
            cost, self._missing_extra = None, error.message
        with self._lock:
            self._usage += bill.usage
            self._spent += cost or 0
            self._has_unpriced |= cost is None


def _cost(bill: Bill, estimate: Bill | None) -> Decimal | None:
    """A reply may name a deployment or a snapshot that no list has. It then costs as the model that was asked for."""
    cost = price([bill])
    if cost is not None or estimate is None:
        return cost
    as_asked = copy.copy(bill)
    as_asked.model = estimate.model
    return price([as_asked])
