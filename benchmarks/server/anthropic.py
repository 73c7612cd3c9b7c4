"""An answer as Anthropic Messages sends it."""

import json
from collections.abc import Iterator

from benchmarks.orders import TOOL_NAME, Answer
from benchmarks.server.sse import typed_event
from benchmarks.wires import MODELS, Json

HEAD = {
    "id": "msg_01XFDUDYJgAACzvnptvVoYEL",
    "type": "message",
    "role": "assistant",
    "model": MODELS["anthropic"],
    "stop_sequence": None,
    "usage": {
        "input_tokens": 25,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
        "output_tokens": 12,
        "service_tier": "standard",
    },
}


def whole(answer: Answer) -> Json:
    blocks: list[Json] = [{"type": "text", "text": answer.text}] if answer.deltas else []
    if answer.fragments:
        arguments = json.loads(answer.arguments)
        blocks.append({"type": "tool_use", "id": answer.call_id, "name": TOOL_NAME, "input": arguments})
    return {**HEAD, "content": blocks, "stop_reason": "tool_use" if answer.fragments else "end_turn"}


def events(answer: Answer) -> Iterator[str]:
    message = whole(answer)
    yield typed_event("message_start", message={**HEAD, "content": [], "stop_reason": None})
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": text} for text in answer.deltas]
        else:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": fragment} for fragment in answer.fragments]
        yield typed_event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield typed_event("content_block_delta", index=index, delta=delta)
        yield typed_event("content_block_stop", index=index)
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield typed_event("message_delta", delta=stop, usage={"output_tokens": 12})
    yield typed_event("message_stop")
