"""Orders: a mark in the prompt that picks the server's answer, so that the client knows what it must get.

small       a short text
agent       a tool call, and a text that counts the history's messages and the tools that arrived
text N      N text deltas
tool N      one tool call whose arguments come in N fragments
paced N     a short stream, held until N are open at once and then sent delta by delta
loop N      a tool call until the request holds N results, then a text
attached N  the same, as long as every request holds the attachment
"""

import json
from functools import cache
from typing import NamedTuple

from benchmarks.wires import Json

MESSAGE_MARK = "#m#"
TOOL_MARK = "#t#"
RESULT_MARK = "#r#"
TOOL_NAME = "read_file"
TOOL_ARGUMENTS = {"path": "src/main.py", "limit": 40}
MESSAGES_PER_TOOL = 10
FRAGMENT_BYTES = 20
PACED_DELTAS = 10
ATTACHMENT_BYTES = 20_000_000

Reply = tuple[str, Json | None]  # the text, and the first tool call's arguments


class Order(NamedTuple):
    kind: str
    size: int = 0

    @property
    def prompt(self) -> str:
        return f"@@{self.kind} {self.size}@@"


class Answer(NamedTuple):
    """A model's turn, in the pieces that a stream delivers."""

    deltas: tuple[str, ...] = ()
    fragments: tuple[str, ...] = ()
    call_id: str = "call_0"

    @property
    def text(self) -> str:
        return "".join(self.deltas)

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)


def tool_call(arguments: Json, deltas: tuple[str, ...] = (), call_id: str = "call_0") -> Answer:
    text = json.dumps(arguments, separators=(",", ":"))
    return Answer(deltas, tuple(text[at : at + FRAGMENT_BYTES] for at in range(0, len(text), FRAGMENT_BYTES)), call_id)


def agent_answer(messages: int, tools: int) -> Answer:
    return tool_call(TOOL_ARGUMENTS, (f"{messages} messages, {tools} tools",))


def loop_answer(results: int) -> Answer:
    return Answer(("Read", f" {results}", " files."))


@cache
def final_answer(order: Order) -> Answer:
    """What the server ends with when all of the request has reached it."""
    match order.kind:
        case "small":
            return Answer(("Paris is the", " capital of", " France."))
        case "agent":
            return agent_answer(order.size, order.size // MESSAGES_PER_TOOL)
        case "text":
            return Answer(tuple(f" w{index % 1000:03}" for index in range(order.size)))
        case "paced":
            return final_answer(Order("text", PACED_DELTAS))
        case "tool":
            return tool_call({"content": "total = total + 10\n" * (order.size - 1)})
        case "loop" | "attached":
            return loop_answer(order.size)
    raise ValueError(f"unknown order: {order.kind}")


def check(order: Order, reply: Reply) -> None:
    answer = final_answer(order)
    if reply != (answer.text, json.loads(answer.arguments or "null")):
        raise ValueError(f"wrong reply to {order.prompt}: {reply!r:.200}")


@cache
def attachment() -> bytes:
    from random import Random

    return b"%PDF-1.7\n" + Random(0).randbytes(ATTACHMENT_BYTES)
