"""The mix of calls."""

from collections.abc import Iterator
from itertools import count, cycle, product
from random import Random
from typing import NamedTuple

from benchmarks.orders import Order
from benchmarks.wires import WIRES

ORDERS = {
    "chat": Order("agent", 20),
    "stream": Order("text", 20),
    "stream-callback": Order("text", 20),
    "run": Order("loop", 1),
    "run-callback": Order("loop", 1),
}
STREAMED_FORMS = ("stream", "stream-callback", "run-callback")
CALLS_PER_MISHAP = 10


class Mishap(NamedTuple):
    name: str
    fault: str  # the server's part in it
    outcomes: tuple[str, ...]  # the error types that are right, or the caller's own way out


BROKEN = ("connection", "stream_interrupted", "protocol")
SERVER_ERROR = Mishap("5xx", "5xx", ("server",))
TIMED_OUT = Mishap("timed out", "stall", ("timeout",))
CANCELLED = Mishap("cancelled", "stall", ("cancelled",))
LEFT_EARLY = Mishap("left early", "stall", ("left early",))
MISHAPS = (
    SERVER_ERROR,
    Mishap("cut", "cut", BROKEN),
    Mishap("reset", "reset", BROKEN),
    Mishap("bad body", "bad-body", ("protocol", "stream_interrupted")),
    TIMED_OUT,
    CANCELLED,
    LEFT_EARLY,
)


class Case(NamedTuple):
    wire: str
    form: str
    is_async: bool
    mishap: Mishap | None = None

    @property
    def possible(self) -> bool:
        if self.mishap is CANCELLED:
            return self.is_async
        return self.mishap is not LEFT_EARLY or self.form in STREAMED_FORMS

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.mishap.outcomes if self.mishap else ("ok",)

    def __str__(self) -> str:
        mishap = f", {self.mishap.name}" if self.mishap else ""
        return f"{'async' if self.is_async else 'sync'} {self.form} on {self.wire}{mishap}"


def endless_cases() -> Iterator[Case]:
    """Every combination in turn, in an order that is mixed but the same on every run."""
    sound = [Case(*values) for values in product(WIRES, ORDERS, (False, True))]
    spoiled = [case._replace(mishap=mishap) for case in sound for mishap in MISHAPS]
    next_sound, next_spoiled = shuffled_cycle(sound), shuffled_cycle([case for case in spoiled if case.possible])
    for number in count():
        yield next(next_sound if number % CALLS_PER_MISHAP else next_spoiled)


def shuffled_cycle(cases: list[Case]) -> Iterator[Case]:
    return cycle(Random(0).sample(cases, len(cases)))
