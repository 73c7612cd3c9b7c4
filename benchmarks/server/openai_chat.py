"""An answer as OpenAI Chat Completions sends it."""

from collections.abc import Iterator

from benchmarks.orders import TOOL_NAME, Answer
from benchmarks.server.sse import dump
from benchmarks.wires import MODELS, Json

HEAD = {
    "id": "chatcmpl-9xKq3ZbT7uVw1YcD5eFg8HiJ2kLmN",
    "created": 1760000000,
    "model": MODELS["openai-chat"],
    "service_tier": "default",
    "system_fingerprint": "fp_50cad350e4",
}
USAGE = {
    "prompt_tokens": 25,
    "completion_tokens": 12,
    "total_tokens": 37,
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
}


def whole(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None, "refusal": None, "annotations": []}
    if answer.fragments:
        message["tool_calls"] = [call(answer, answer.arguments)]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason(answer)}
    return {**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE}


def events(answer: Answer) -> Iterator[str]:
    yield delta({"role": "assistant", "content": "", "refusal": None})
    for text in answer.deltas:
        yield delta({"content": text})
    if answer.fragments:
        yield delta({"tool_calls": [{"index": 0, **call(answer, "")}]})
    for fragment in answer.fragments:
        yield delta({"tool_calls": [{"index": 0, "function": {"arguments": fragment}}]})
    yield delta({}, finish_reason(answer))
    yield chunk([], USAGE)
    yield "data: [DONE]\n\n"


def call(answer: Answer, arguments: str) -> Json:
    return {"id": answer.call_id, "type": "function", "function": {"name": TOOL_NAME, "arguments": arguments}}


def finish_reason(answer: Answer) -> str:
    return "tool_calls" if answer.fragments else "stop"


def delta(change: Json, finish: str | None = None) -> str:
    return chunk([{"index": 0, "delta": change, "logprobs": None, "finish_reason": finish}])


def chunk(choices: list[Json], usage: Json | None = None) -> str:
    return f"data: {dump({**HEAD, 'object': 'chat.completion.chunk', 'choices': choices, 'usage': usage})}\n\n"
