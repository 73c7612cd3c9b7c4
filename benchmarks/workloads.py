"""What is measured."""

from typing import NamedTuple

from benchmarks.orders import Order


class Workload(NamedTuple):
    title: str
    order: Order
    method: str  # of a contender
    repeat: int = 1  # calls in a sample
    unit: str = "call"
    units: int = 1  # in a call
    typed_history: bool = False
    for_peers: bool = True

    @property
    def concurrent(self) -> bool:
        return self.order.kind == "paced"

    def applies_to(self, wire: str) -> bool:
        return (self.order.kind, wire) != ("tool", "gemini")  # Gemini sends a call whole


def agent_step(messages: int, repeat: int) -> Workload:
    return Workload(f"Agent step, {messages:,} messages", Order("agent", messages), "chat", repeat)


def stream(kind: str, chunks: int, repeat: int = 1) -> Workload:
    return Workload(f"{kind.title()} stream, {chunks:,} chunks", Order(kind, chunks), "stream", repeat, "chunk", chunks)


def streams_at_once(count: int) -> Workload:
    return Workload(f"{count:,} streams at once", Order("paced", count), "astream", count, "stream")


def tool_loop(title: str, order: Order, method: str, repeat: int) -> Workload:
    steps = order.size + 1
    return Workload(f"{title}, {steps} steps", order, method, repeat, "step", steps, for_peers=False)


COLD = "cold"
COLD_MEMORY = "cold-memory"  # a second reading of the same samples

WORKLOADS = {
    COLD: Workload("Cold start", Order("small"), "chat", unit="start"),
    "small": Workload("Small call", Order("small"), "chat", 50),
    "agent": agent_step(200, 10),
    "agent-x10": agent_step(2000, 2),
    "agent-typed": agent_step(200, 10)._replace(
        title="Agent step, 200 ChatMessages", typed_history=True, for_peers=False
    ),
    "text": stream("text", 2000),
    "text-x10": stream("text", 20_000),
    "text-callback": stream("text", 2000)._replace(
        title="Text stream to a callback", method="stream_to_callback", for_peers=False
    ),
    "tool": stream("tool", 2000),
    "tool-x10": stream("tool", 20_000),
    "streams-100": streams_at_once(100),
    "streams-1000": streams_at_once(1000),
    "run": tool_loop("Tool loop", Order("loop", 9), "run", 5),
    "attachment": tool_loop("20 MB attachment", Order("attached", 3), "run_with_attachment", 1),
}
