"""A contender's process: `python -m benchmarks.replicas.worker CONTENDER SECONDS BASE_URL...`.

It starts rows for so many seconds. Then it prints their number, those that were answered, and those answered in time.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.bulk.worker import FILLER, KEY, MODEL, is_right

PEER_AT_ONCE = 20  # as a careful user would set it: more would lose more rows

Take = Callable[[int, str], None]
Job = Callable[[Iterator[str], Take], None]


def mapped(urls: list[str]) -> Job:
    from llmbridge import Client

    logging.getLogger("llmbridge").setLevel(logging.ERROR)
    first, *others = (Client(f"openai-chat/{MODEL}", base_url=url, api_key=KEY) for url in urls)
    client = first.with_options(replicas=others)

    def job(prompts: Iterator[str], take: Take) -> None:
        for row, reply in client.map(prompts):
            take(row, getattr(reply, "text", ""))

    return job


def routed(urls: list[str], **settings: Any) -> Job:
    import litellm

    litellm.suppress_debug_info = True
    routes = [{"model": f"openai/{MODEL}", "api_key": KEY, "api_base": url} for url in urls]
    router = litellm.Router([{"model_name": MODEL, "litellm_params": route} for route in routes], **settings)

    async def ask_each(rows: Iterator[tuple[int, str]], take: Take) -> None:
        for row, prompt in rows:
            with contextlib.suppress(Exception):  # the row is lost, which is what is counted
                reply = await router.acompletion(MODEL, [{"role": "user", "content": prompt}])
                take(row, reply.choices[0].message.content)

    async def ask_all(rows: Iterator[tuple[int, str]], take: Take) -> None:
        await asyncio.gather(*(ask_each(rows, take) for _ in range(PEER_AT_ONCE)))

    return lambda prompts, take: asyncio.run(ask_all(enumerate(prompts), take))


CONTENDERS: dict[str, Callable[[list[str]], Job]] = {
    "map": mapped,
    "router": routed,
    "router-retries": partial(routed, num_retries=10, disable_cooldowns=True),
}


def main(contender: str, seconds: str, *urls: str) -> None:
    job, rows, answered_at = CONTENDERS[contender](list(urls)), itertools.count(), {}
    ends_at = time.monotonic() + float(seconds)

    def prompts() -> Iterator[str]:
        while time.monotonic() < ends_at:
            yield f"{next(rows)} {FILLER}"

    def take(row: int, text: str) -> None:
        if is_right(row, text):
            answered_at[row] = time.monotonic()

    job(prompts(), take)
    print(json.dumps([next(rows), len(answered_at), sum(at <= ends_at for at in answered_at.values())]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
