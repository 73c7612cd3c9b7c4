"""OpenAI Chat Completions by hand."""

import json

from benchmarks.native.pieces import Pieces
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, MAX_TOKENS, Json

PATH = STREAM_PATH = "/chat/completions"
STREAM_FIELDS = {"stream": True, "stream_options": {"include_usage": True}}
HEADERS = {"authorization": f"Bearer {API_KEY}"}
EVENT_END = b"\n\n"
HISTORY = "messages"


def make_body(request: Json, model: str) -> Json:
    return {"model": model, "max_tokens": MAX_TOKENS, **request}


def read_reply(body: Json) -> Reply:
    message = body["choices"][0]["message"]
    calls = message.get("tool_calls")
    return message["content"] or "", json.loads(calls[0]["function"]["arguments"]) if calls else None


def read_event(event: Json, pieces: Pieces) -> None:
    for choice in event["choices"]:
        delta = choice["delta"]
        if delta.get("content"):
            pieces.text.append(delta["content"])
        elif "tool_calls" in delta:
            pieces.arguments.append(delta["tool_calls"][0]["function"]["arguments"])


def answer_call(body: Json, result: str) -> list[Json]:
    message = body["choices"][0]["message"]
    return [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result}]


def attach(text: str, encoded: str) -> Json:
    file = {"filename": "report.pdf", "file_data": f"data:application/pdf;base64,{encoded}"}
    return {"role": "user", "content": [{"type": "text", "text": text}, {"type": "file", "file": file}]}
