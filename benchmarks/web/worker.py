"""`python -m benchmarks.web.worker ROUNDS WIRE ORIGIN` prints, for each workload, the ratios of the two protocols."""

import asyncio
import json
import sys
import time
from statistics import median
from typing import Any

from benchmarks.contenders.llmbridge import make_client
from benchmarks.long_runs.streamed import read_file
from benchmarks.orders import Order, check
from benchmarks.wires import MAX_TOKENS
from benchmarks.worker import stay_on_loopback
from llmbridge import Client, web

WORKLOADS = {
    "A text of 2,000 chunks, sync": (Order("text", 2000), False),
    "A text of 2,000 chunks, async": (Order("text", 2000), True),
    "A tool loop of 10 steps, async": (Order("loop", 9), True),
    "20 short streams at once, chunk by chunk": (Order("paced", 20), True),
}
ENDINGS = {web.AiSdk: b'"type":"finish"', web.AgUi: b'"type":"RUN_FINISHED"'}


async def one_run(client: Client, order: Order, is_async: bool, protocol: Any) -> None:
    """With no protocol, the run's events are taken and dropped."""
    message = {"id": "1", "role": "user", "content": order.prompt, "parts": [{"type": "text", "text": order.prompt}]}
    turn = protocol({"messages": [message]}, secret="for the benchmark") if protocol else None
    start = client.astream_run if is_async else client.stream_run
    run = start(
        turn.messages if turn else order.prompt, tools=[read_file] * (order.kind == "loop"), max_tokens=MAX_TOKENS
    )
    last: Any = None
    if not is_async:
        with run:
            for last in turn.events(run) if turn else run:  # noqa: B007
                pass
    elif turn:
        async for last in turn.events(run):  # noqa: B007
            pass
    else:
        async with run:  # which is quicker than a bare loop, and so the fairer floor
            async for _ in run:
                pass
    check(order, (run.result.text, None))
    if turn and ENDINGS[protocol] not in last:
        raise ValueError(f"the stream ended with {last!r:.200}")


async def seconds_for(client: Client, order: Order, is_async: bool, protocol: Any) -> float:
    count = order.size if order.kind == "paced" else 1
    started = time.process_time()
    await asyncio.gather(*(one_run(client, order, is_async, protocol) for _ in range(count)))
    return time.process_time() - started


async def ratios(client: Client, order: Order, is_async: bool, rounds: int) -> list[float]:
    """The three take turns, so that a change in the machine's speed reaches all. The first round warms up."""
    samples = []
    for number in range(rounds + 1):
        turns = [None, *ENDINGS][:: -1 if number % 2 else 1]
        samples.append({protocol: await seconds_for(client, order, is_async, protocol) for protocol in turns})
    return [median(sample[protocol] / sample[None] for sample in samples[1:]) for protocol in ENDINGS]


async def main(rounds: str, wire: str, origin: str) -> None:
    stay_on_loopback()
    client = make_client(wire, origin)
    print(json.dumps({title: await ratios(client, *workload, int(rounds)) for title, workload in WORKLOADS.items()}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
