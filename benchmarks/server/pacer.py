"""Keeps many streams open at once, as slow models do."""

import asyncio
import time

SECONDS_PER_CHUNK = 0.0001  # 10,000 chunks a second, however many streams share them
PATIENCE_SECONDS = 2.0  # a client that caps its connections is let through after this silence
CLOSING_EVENTS = 3  # these come together


class Pacer:
    """Holds streams until all have arrived, then feeds each one event per tick."""

    def __init__(self) -> None:
        self.unsent: dict[asyncio.Transport, list[bytes]] = {}
        self.peak = 0
        self.last_arrival = 0.0
        self.gate_open = False
        self.task: asyncio.Task[None] | None = None

    def add(self, transport: asyncio.Transport, chunks: list[bytes], expected: int) -> None:
        transport.write(chunks[0])
        self.unsent[transport] = chunks[1:]
        self.peak = max(self.peak, len(self.unsent))
        self.last_arrival = time.monotonic()
        if self.task is None or self.task.done():
            self.task = asyncio.create_task(self.feed(expected))

    async def feed(self, expected: int) -> None:
        while self.unsent:
            await asyncio.sleep(expected * SECONDS_PER_CHUNK if self.gate_open else 0.01)
            self.gate_open |= self.peak >= expected or time.monotonic() - self.last_arrival > PATIENCE_SECONDS
            if self.gate_open:
                self.tick()

    def tick(self) -> None:
        for transport, rest in list(self.unsent.items()):
            count = 1 if len(rest) > CLOSING_EVENTS else len(rest)
            if not transport.is_closing():
                transport.write(b"".join(rest[:count]))
            del rest[:count]
            if not rest:
                del self.unsent[transport]

    def reset(self) -> int:
        """Gives the most streams that were open at once, and drops those of a client that was stopped."""
        for transport in self.unsent:
            transport.abort()
        self.unsent.clear()
        if self.task:
            self.task.cancel()
        peak, self.peak, self.gate_open, self.task = self.peak, 0, False, None
        return peak
