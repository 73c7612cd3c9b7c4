"""Decides the answer to a request. The body is searched and never parsed, which serves every wire cheaply."""

import re
from base64 import b64encode
from functools import cache

from benchmarks import orders
from benchmarks.orders import Answer, Order

ORDER = re.compile(rb"@@(\w+) (\d{1,6})@@")


def find_order(body: bytes) -> Order | None:
    found = ORDER.search(body)
    return Order(found[1].decode(), int(found[2])) if found else None


def answer_to(order: Order, body: bytes) -> Answer:
    if order.kind == "agent":
        return orders.agent_answer(body.count(orders.MESSAGE_MARK.encode()), body.count(orders.TOOL_MARK.encode()))
    if order.kind == "attached" and not holds_attachment(body):
        return Answer(("The attachment is missing or damaged.",))
    if order.kind in ("loop", "attached"):
        results = body.count(orders.RESULT_MARK.encode())
        if results < order.size:
            return orders.tool_call(orders.TOOL_ARGUMENTS, call_id=f"call_{results}")
        return orders.loop_answer(results)
    return orders.final_answer(order)


def holds_attachment(body: bytes) -> bool:
    encoded = encoded_attachment()
    return body.startswith(encoded, body.find(encoded[:64]))


@cache
def encoded_attachment() -> bytes:
    return b64encode(orders.attachment())
