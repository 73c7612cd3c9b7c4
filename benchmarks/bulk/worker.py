"""A contender's process: `python -m benchmarks.bulk.worker CONTENDER BASE_URL AT_ONCE`.

It prints a line when it is ready. For each number that it then reads, it runs so many rows and prints a sample as JSON.
"""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.memory import peak_megabytes

MODEL, KEY = "model", "key"
DASK_WORKERS = 4
FILLER = "word " * 390

Job = Callable[[int], int]  # from a number of rows to the number that got the right answer
Ask = Callable[[list[dict[str, str]]], Awaitable[str]]
opened = contextlib.ExitStack()


def prompts(rows: int) -> Iterator[str]:
    return (f"{row} {FILLER}" for row in range(rows))


def is_right(row: int, text: str) -> bool:
    return text.endswith(f" {row}}}")


def in_tasks(ask: Ask, at_once: int) -> Job:
    """What a caller writes around a client that makes one call. Like `map`, it holds only the rows under way."""

    async def job(rows: int) -> int:
        slots, tasks, answered = asyncio.Semaphore(at_once), set(), 0

        async def one(row: int, prompt: str) -> None:
            nonlocal answered
            with contextlib.suppress(Exception):  # the row is lost, which is what is counted
                text = await ask([{"role": "user", "content": prompt}])
                answered += is_right(row, text)
            slots.release()

        for row, prompt in enumerate(prompts(rows)):
            await slots.acquire()
            tasks.add(task := asyncio.create_task(one(row, prompt)))
            task.add_done_callback(tasks.discard)
        await asyncio.gather(*tasks)
        return answered

    return on_one_loop(job)


def on_one_loop(job: Callable[[int], Awaitable[int]]) -> Job:
    loop = asyncio.new_event_loop()
    return lambda rows: loop.run_until_complete(job(rows))


def floor(base_url: str, at_once: int) -> Job:
    """A client for each slot, since one big httpcore pool takes quadratic time, which would flatter everyone."""
    import httpx

    settings = {"headers": {"authorization": f"Bearer {KEY}"}, "timeout": 600, "verify": httpx.create_ssl_context()}
    idle = [httpx.AsyncClient(**settings, trust_env=False) for _ in range(at_once)]

    async def ask(messages: list[dict[str, str]]) -> str:
        client = idle.pop()
        response = await client.post(f"{base_url}/chat/completions", json={"model": MODEL, "messages": messages})
        idle.append(client)
        return response.json()["choices"][0]["message"]["content"]

    return in_tasks(ask, at_once)


def pool(base_url: str, at_once: int) -> Job:
    """The floor of the sync `map`: the same calls, from a pool of threads."""
    import httpx

    settings = {"headers": {"authorization": f"Bearer {KEY}"}, "timeout": 600, "verify": httpx.create_ssl_context()}
    idle = [httpx.Client(**settings, trust_env=False) for _ in range(at_once)]

    def ask(row: int, prompt: str) -> bool:
        client, messages = idle.pop(), [{"role": "user", "content": prompt}]
        response = client.post(f"{base_url}/chat/completions", json={"model": MODEL, "messages": messages})
        idle.append(client)
        return is_right(row, response.json()["choices"][0]["message"]["content"])

    def job(rows: int) -> int:
        with ThreadPoolExecutor(at_once) as executor:
            return sum(executor.map(ask, range(rows), prompts(rows)))

    return job


def in_openai_objects(create: Callable[..., Awaitable[Any]], at_once: int, **arguments: Any) -> Job:
    async def ask(messages: list[dict[str, str]]) -> str:
        return (await create(messages=messages, **arguments)).choices[0].message.content

    return in_tasks(ask, at_once)


def official(base_url: str, at_once: int) -> Job:
    import openai

    client = openai.AsyncOpenAI(base_url=base_url, api_key=KEY, max_retries=2)
    return in_openai_objects(client.chat.completions.create, at_once, model=MODEL)


def litellm(base_url: str, at_once: int) -> Job:
    import litellm

    litellm.suppress_debug_info = True
    route = {"model": f"openai/{MODEL}", "api_key": KEY, "api_base": base_url, "num_retries": 2}
    return in_openai_objects(litellm.acompletion, at_once, **route)


def connect(base_url: str, is_paced: bool = False) -> Any:
    from llmbridge import Client, RateLimit

    return Client(f"openai-chat/{MODEL}", base_url=base_url, api_key=KEY, rate_limit=RateLimit() if is_paced else None)


def mapped(base_url: str, at_once: int) -> Job:
    client = connect(base_url)
    return lambda rows: sum(
        is_right(row, getattr(reply, "text", "")) for row, reply in client.map(prompts(rows), concurrency=at_once)
    )


def amapped(base_url: str, at_once: int) -> Job:
    client = connect(base_url)

    async def job(rows: int) -> int:
        answered = 0
        async for row, reply in client.amap(prompts(rows), concurrency=at_once):
            answered += is_right(row, getattr(reply, "text", ""))
        return answered

    return on_one_loop(job)


def threads(base_url: str, at_once: int) -> Job:
    client = connect(base_url, is_paced=True)

    def job(rows: int) -> int:
        with ThreadPoolExecutor(at_once) as pool:
            calls = [pool.submit(client.chat, prompt) for prompt in prompts(rows)]
        return sum(not call.exception() and is_right(row, call.result().text) for row, call in enumerate(calls))

    return job


def gather(base_url: str, at_once: int) -> Job:
    """All rows at once, with nothing but the RateLimit to hold them back."""
    client = connect(base_url, is_paced=True)

    async def job(rows: int) -> int:
        replies = await asyncio.gather(*map(client.achat, prompts(rows)), return_exceptions=True)
        return sum(is_right(row, getattr(reply, "text", "")) for row, reply in enumerate(replies))

    return on_one_loop(job)


def dask(base_url: str, at_once: int) -> Job:
    import distributed

    from examples.dask_extraction import extract_all, local_cluster

    cluster = opened.enter_context(distributed.Client(opened.enter_context(local_cluster(DASK_WORKERS))))
    cluster.run(exec, "import examples.dask_extraction, httpcore, llmbridge.client.bulk.map")  # before the clock
    client = connect(base_url, is_paced=True)

    def job(rows: int) -> int:
        records, _ = extract_all(cluster, client, list(prompts(rows)), at_once)
        return sum(getattr(record, "age", None) == row for row, record in enumerate(records))

    return job


CONTENDERS = {"map": mapped, "amap": amapped} | {
    contender.__name__: contender for contender in (threads, gather, dask, floor, pool, official, litellm)
}


def main(contender: str, base_url: str, at_once: str) -> None:
    with opened:
        job = CONTENDERS[contender](base_url, int(at_once))
        print(flush=True)
        for rows in map(int, sys.stdin):
            started, cpu_started = time.monotonic(), time.process_time()
            answered = job(rows)
            seconds, cpu_seconds = time.monotonic() - started, time.process_time() - cpu_started
            print(json.dumps([rows, answered, seconds, cpu_seconds, peak_megabytes()]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
