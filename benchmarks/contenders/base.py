"""What the worker asks of a library."""

from collections.abc import Coroutine
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from benchmarks.orders import Reply
from benchmarks.wires import MODELS, Json, base_url, vendor_of

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class Contender:
    """One library on one wire."""

    def __init__(self, wire: str, origin: str) -> None:
        self.wire = wire
        self.vendor = vendor_of(wire)
        self.model = MODELS[wire]
        self.url = base_url(wire, origin)

    def prepare(self, request: Json) -> Json:
        """Turns Chat dicts into what the library takes, outside the measured time."""
        raise NotImplementedError

    def prepare_typed(self, request: Json) -> Json:
        """The same with the library's own message objects, where it takes both those and dicts."""
        return self.prepare(request)

    # Async-first libraries inherit these two, which spares them their slower sync bridges.
    def chat(self, request: Json) -> Reply:
        return self.wait_for(self.achat(request))

    def stream(self, request: Json) -> Reply:
        return self.wait_for(self.astream(request))

    async def achat(self, request: Json) -> Reply:
        raise NotImplementedError

    async def astream(self, request: Json) -> Reply:
        raise NotImplementedError

    def wait_for(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.loop.run_until_complete(coroutine)

    @cached_property
    def loop(self) -> "AbstractEventLoop":
        import asyncio  # here, so that a sync library's cold start does not pay for it

        return asyncio.new_event_loop()
