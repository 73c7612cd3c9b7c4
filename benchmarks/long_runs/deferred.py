"""`python -m benchmarks.long_runs.deferred ORIGIN` prints, as JSON, a later step's CPU with deferred tools and without.

A first step reads every tool, so the clock starts after it. One run has found a tool, which its requests carry.
"""

import json
import sys
import time
from statistics import median
from typing import Any

from benchmarks.contenders.llmbridge import make_client
from benchmarks.inputs import read_file
from benchmarks.orders import Order, check
from benchmarks.wires import MAX_TOKENS
from benchmarks.worker import stay_on_loopback
from llmbridge import ChatMessage, Client, Step, Tool, ToolCall

DEFERRED, STEPS, ROUNDS = 2000, 30, 9
ORDER = Order("loop", STEPS)
SCHEMA = {"type": "object", "properties": {"year": {"type": "integer"}}}


def step_seconds(client: Client, tools: list[Any], is_steered: bool) -> float:
    readings = []

    def before_step(step: Step) -> None:
        pass

    def on_message(message: ChatMessage) -> None:
        if message.role == "assistant":
            readings.append(time.process_time())

    find = ToolCall("call_find", "find_tools", {"query": "sales of shop 7"})
    found = [ChatMessage("user", "Get ready."), ChatMessage("assistant", [find]), find.result('"report_7"')]
    options: dict[str, Any] = {"on_message": on_message, "before_step": before_step if is_steered else None}
    history = [*found, ChatMessage("assistant", "Ready."), ChatMessage("user", ORDER.prompt)]
    result = client.run(history, tools=tools, max_steps=STEPS + 1, max_tokens=MAX_TOKENS, **options)
    check(ORDER, (result.text, None))
    return (readings[-1] - readings[0]) / (len(readings) - 1)


def main(origin: str) -> None:
    stay_on_loopback()
    client = make_client("anthropic", origin)
    many = [Tool(f"report_{shop}", f"The sales of shop {shop}.", SCHEMA, dict, defer=True) for shop in range(DEFERRED)]
    figures = {}
    for title, is_steered in ("A later step", False), ("A later step, with before_step", True):
        pairs = [[step_seconds(client, [read_file, *more], is_steered) for more in ([], many)] for _ in range(ROUNDS)]
        figures[title] = [median(column) for column in zip(*pairs, strict=True)]
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
