"""The request for each order, as Chat Completions dicts."""

import json

from benchmarks.orders import MESSAGE_MARK, MESSAGES_PER_TOOL, RESULT_MARK, TOOL_MARK, TOOL_NAME, Order
from benchmarks.wires import Json

PROSE = "The café's build fails on the second run, so look at the cache first. "
CODE = 'def load(path):\n    return json.loads(open(path, "rb").read())\n'


def make_request(order: Order) -> Json:
    question = {"role": "user", "content": order.prompt}
    if order.kind == "agent":
        tools = [TOOL_NAME, *(f"tool_{index}" for index in range(1, order.size // MESSAGES_PER_TOOL))]
        return {"messages": [*make_history(order.size), question], "tools": [make_tool(name) for name in tools]}
    if order.kind in ("tool", "loop", "attached"):
        return {"messages": [question], "tools": [make_tool(TOOL_NAME)]}
    return {"messages": [question]}


def make_history(length: int) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": PROSE * 20}]
    for index in range(length // 4):
        mark, call_id = f"{MESSAGE_MARK} {index}", f"call_past_{index}"
        arguments = json.dumps({"path": f"src/module_{index}.py", "limit": index, "note": mark})
        call = {"id": call_id, "type": "function", "function": {"name": TOOL_NAME, "arguments": arguments}}
        messages += [
            {"role": "user", "content": f"{mark} {PROSE * 3}"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": f"{mark} {CODE * 20}"},
            {"role": "assistant", "content": f"{mark} {PROSE * 6}"},
        ]
    return messages


def make_tool(name: str) -> Json:
    properties = {
        "path": {"type": "string", "description": "The file, relative to the project."},
        "limit": {"type": "integer", "description": "How many lines to return."},
        "note": {"type": "string", "description": "Why the file is needed."},
        "mode": {"type": "string", "enum": ["read", "write", "append"]},
        "content": {"type": "string", "description": "What to write."},
    }
    function = {
        "name": name,
        "description": f"{TOOL_MARK} Reads or writes one file of the project and reports what it did.",
        "parameters": {"type": "object", "properties": properties, "required": ["path"]},
    }
    return {"type": "function", "function": function}


def functions_of(request: Json) -> list[Json]:
    return [tool["function"] for tool in request.get("tools", ())]


def call_of(message: Json) -> tuple[str, str, str]:
    """The id, name and JSON arguments of a message's one tool call."""
    (call,) = message["tool_calls"]
    return call["id"], call["function"]["name"], call["function"]["arguments"]


def read_file(path: str, limit: int) -> str:
    """Reads one file of the project.

    Args:
        path: The file, relative to the project.
        limit: How many lines to return.
    """
    return f"{RESULT_MARK} {path}\n{CODE * (limit // 2)}"
