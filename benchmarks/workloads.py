"""What is measured."""

from typing import Literal, NamedTuple

from benchmarks.orders import Order


class Workload(NamedTuple):
    title: str
    order: Order
    method: str  # of a contender
    repeat: int = 1  # calls in a sample
    unit: str = "call"
    units: int = 1  # in a call
    typed_history: bool = False
    peers_on: Literal["every wire", "first wire", "no wire"] = "every wire"

    @property
    def concurrent(self) -> bool:
        return self.order.kind == "paced"

    def includes_peers(self, is_first_wire: bool) -> bool:
        return self.peers_on == "every wire" or (self.peers_on == "first wire" and is_first_wire)

    def applies_to(self, wire: str) -> bool:
        return (self.order.kind, wire) != ("tool", "gemini")  # Gemini sends a call whole


def agent_step(messages: int, repeat: int) -> Workload:
    return Workload(f"Agent step, {messages:,} messages", Order("agent", messages), "chat", repeat)


def stream(kind: str, chunks: int) -> Workload:
    return Workload(f"{kind.title()} stream, {chunks:,} chunks", Order(kind, chunks), "stream", 1, "chunk", chunks)


def streams_at_once(count: int) -> Workload:
    return Workload(f"{count:,} streams at once", Order("paced", count), "astream", count, "stream")


def tenfold(workload: Workload) -> Workload:
    return workload._replace(peers_on="first wire")  # on all four, these would take longer than all the rest


def tool_loop(title: str, order: Order, method: str, repeat: int) -> Workload:
    steps = order.size + 1
    return Workload(f"{title}, {steps} steps", order, method, repeat, "step", steps, peers_on="no wire")


COLD = "cold"
COLD_MEMORY = "cold-memory"  # a second reading of the same samples

WORKLOADS = {
    COLD: Workload("Cold start", Order("small"), "chat", unit="start"),
    "small": Workload("Small call", Order("small"), "chat", 50),
    "agent": agent_step(200, 10),
    "agent-x10": tenfold(agent_step(2000, 2)),
    "agent-typed": agent_step(200, 10)._replace(
        title="Agent step, 200 ChatMessages", typed_history=True, peers_on="no wire"
    ),
    "text": stream("text", 2000),
    "text-x10": tenfold(stream("text", 20_000)),
    "text-callback": stream("text", 2000)._replace(
        title="Text stream to a callback", method="stream_to_callback", peers_on="no wire"
    ),
    "tool": stream("tool", 2000),
    "tool-x10": tenfold(stream("tool", 20_000)),
    "streams-100": streams_at_once(100),
    "streams-1000": tenfold(streams_at_once(1000)),
    "run": tool_loop("Tool loop", Order("loop", 9), "run", 5),
    "attachment": tool_loop("20 MB attachment", Order("attached", 3), "run_with_attachment", 1),
}
