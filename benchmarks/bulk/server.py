"""A provider with a limit: `python -m benchmarks.bulk.server LIMIT` prints its port and serves until its input closes.

It answers a prompt with the number that the prompt begins with. `GET /log` gives each request's time and status.
"""

import asyncio
import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial

from benchmarks.server.connection import Connection
from benchmarks.wires import HOST, Json

RATE, SLOTS, REPLY_SECONDS, ROW_TOKENS = 50, 5, 0.1, 500
LIMITS = {
    "headers": "Requests, stated in headers",
    "retry-after": "Requests, Retry-After alone",
    "silent": "Requests, a bare 429",
    "tokens": "Tokens, stated in headers",
    "concurrency": "Concurrency, a bare 429",
}
NO_LIMIT = "none"
REFUSAL = {"error": {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}}


class Limit:
    """Each kind allows `rate` rows a second. A limit on rate is a bucket that holds a second's worth."""

    def __init__(self, kind: str, rate: int = RATE) -> None:
        self.kind, self.rate = kind, rate
        self.level, self.filled_at = float(self.rate), time.monotonic()
        self.running = 0
        self.log: list[tuple[float, int]] = []

    def admit(self) -> bool:
        now = time.monotonic()
        self.level, self.filled_at = min(self.rate, self.level + (now - self.filled_at) * self.rate), now
        is_admitted = self.running < SLOTS if self.kind == "concurrency" else self.level >= 1
        self.level -= is_admitted
        self.running += is_admitted
        self.log.append((now, 200 if is_admitted else 429))
        return is_admitted

    def headers(self, is_admitted: bool) -> Json:
        says_when = not is_admitted and self.kind in ("headers", "retry-after", "tokens")
        headers: Json = {"retry-after": 1} if says_when else {}
        if self.kind in ("headers", "tokens"):
            unit, worth = ("tokens", ROW_TOKENS) if self.kind == "tokens" else ("requests", 1)
            headers[f"x-ratelimit-limit-{unit}"] = self.rate * 60 * worth
            headers[f"x-ratelimit-remaining-{unit}"] = int(self.level * worth)
            headers[f"x-ratelimit-reset-{unit}"] = f"{math.ceil(1000 * (1 - self.level / self.rate))}ms"
        return headers


class LimitedConnection(Connection):
    def __init__(self, limit: Limit) -> None:
        self.limit, self.buffer, self.stalled = limit, bytearray(), set()

    def route(self, path: str, headers: dict[str, str], body: bytes) -> None:
        limit = self.limit
        if path == "/log":
            self.send(200, {}, limit.log)
        elif limit.kind == NO_LIMIT:
            self.send(200, {}, completion(body))
        elif limit.admit():
            asyncio.get_running_loop().call_later(REPLY_SECONDS, self.finish, limit.headers(True), completion(body))
        else:
            self.send(429, limit.headers(False), REFUSAL)

    def finish(self, headers: Json, reply: Json) -> None:
        self.limit.running -= 1
        self.send(200, headers, reply)

    def send(self, status: int, headers: Json, body: object) -> None:
        content = json.dumps(body).encode()
        headers = headers | {"content-type": "application/json", "content-length": len(content)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.transport.write(f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode() + content)


def completion(body: bytes) -> Json:
    number = int(json.loads(body)["messages"][-1]["content"].partition(" ")[0])
    message = {"role": "assistant", "content": json.dumps({"name": "Ann", "age": number})}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": "model",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": ROW_TOKENS - 10, "completion_tokens": 10, "total_tokens": ROW_TOKENS},
    }


async def serve(connect: Callable[[], Connection]) -> None:
    server = await asyncio.get_running_loop().create_server(connect, HOST, 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve(partial(LimitedConnection, Limit(sys.argv[1]))))
