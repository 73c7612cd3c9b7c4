"""An answer as OpenAI Responses sends it."""

from collections.abc import Iterator

from benchmarks.orders import TOOL_NAME, Answer
from benchmarks.server.sse import typed_event
from benchmarks.wires import MAX_TOKENS, MODELS, Json

HEAD: Json = {
    "id": "resp_0a1b2c3d4e5f60718293a4b5c6d7e8f90a1b2c3d4e5f607182",
    "object": "response",
    "created_at": 1760000000,
    "background": False,
    "error": None,
    "incomplete_details": None,
    "instructions": None,
    "max_output_tokens": MAX_TOKENS,
    "metadata": {},
    "model": MODELS["openai-responses"],
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": {"effort": "none", "summary": None},
    "service_tier": "default",
    "store": False,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}, "verbosity": "medium"},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
    "truncation": "disabled",
}
USAGE = {
    "input_tokens": 25,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 12,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 37,
}

Step = tuple[str, Json]  # an event's name, less its prefix, and its fields


def whole(answer: Answer) -> Json:
    output: list[Json] = []
    if answer.deltas:
        part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
        output.append({"id": "msg_0a1b2c3d4e5f60718293", "type": "message", "role": "assistant", "content": [part]})
    if answer.fragments:
        call = {"call_id": answer.call_id, "name": TOOL_NAME, "arguments": answer.arguments}
        output.append({"id": f"fc_{answer.call_id}", "type": "function_call", **call})
    done = {"status": "completed"}
    return {**HEAD, **done, "output": [item | done for item in output], "usage": USAGE}


def events(answer: Answer) -> Iterator[str]:
    for number, (name, fields) in enumerate(steps(answer)):
        yield typed_event(f"response.{name}", sequence_number=number, **fields)


def steps(answer: Answer) -> Iterator[Step]:
    response = whole(answer)
    for name in ("created", "in_progress"):
        yield name, {"response": {**HEAD, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        is_message = item["type"] == "message"
        empty: Json = {"content": []} if is_message else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        for name, fields in text_steps(answer, item["content"][0]) if is_message else call_steps(answer):
            yield name, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def text_steps(answer: Answer, part: Json) -> Iterator[Step]:
    yield "content_part.added", {"content_index": 0, "part": part | {"text": ""}}
    for text in answer.deltas:
        yield "output_text.delta", {"content_index": 0, "delta": text, "logprobs": []}
    yield "output_text.done", {"content_index": 0, "text": answer.text, "logprobs": []}
    yield "content_part.done", {"content_index": 0, "part": part}


def call_steps(answer: Answer) -> Iterator[Step]:
    for fragment in answer.fragments:
        yield "function_call_arguments.delta", {"delta": fragment}
    yield "function_call_arguments.done", {"name": TOOL_NAME, "arguments": answer.arguments}
