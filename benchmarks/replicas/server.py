"""A replica: `python -m benchmarks.replicas.server LIMIT RATE SECONDS_DEAD`. It is the bulk server, with an outage."""

import asyncio
import sys
import time
from functools import partial

from benchmarks.bulk.server import Limit, LimitedConnection, serve

DIES_AT = 4  # seconds after its first request


class MortalConnection(LimitedConnection):
    """While the replica is dead, each request is cut off. It is logged with the status 0."""

    def __init__(self, limit: Limit, seconds_dead: float) -> None:
        super().__init__(limit)
        self.seconds_dead = seconds_dead

    def route(self, path: str, headers: dict[str, str], body: bytes) -> None:
        log, now = self.limit.log, time.monotonic()
        if log and path != "/log" and 0 < now - log[0][0] - DIES_AT < self.seconds_dead:
            log.append((now, 0))
            self.transport.abort()
        else:
            super().route(path, headers, body)


if __name__ == "__main__":
    kind, rate, seconds_dead = sys.argv[1:]
    asyncio.run(serve(partial(MortalConnection, Limit(kind, int(rate)), float(seconds_dead))))
