"""Anthropic Messages by hand."""

import json

from benchmarks.inputs import call_of, functions_of
from benchmarks.native.pieces import Pieces
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, MAX_TOKENS, Json

PATH = STREAM_PATH = "/v1/messages"
STREAM_FIELDS = {"stream": True}
HEADERS = {"x-api-key": API_KEY, "anthropic-version": "2023-06-01"}
EVENT_END = b"\n\n"
HISTORY = "messages"


def make_body(request: Json, model: str) -> Json:
    body: Json = {"model": model, "max_tokens": MAX_TOKENS, "messages": []}
    for message in request["messages"]:
        if message["role"] == "system":
            body["system"] = message["content"]
        else:
            body["messages"].append(make_turn(message))
    if functions := functions_of(request):
        body["tools"] = [
            {"name": function["name"], "description": function["description"], "input_schema": function["parameters"]}
            for function in functions
        ]
    return body


def make_turn(message: Json) -> Json:
    if message["role"] == "tool":
        return make_result(message["tool_call_id"], message["content"])
    if "tool_calls" in message:
        call_id, name, arguments = call_of(message)
        block = {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        return {"role": "assistant", "content": [block]}
    return message


def make_result(call_id: str, result: str) -> Json:
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]}


def read_reply(body: Json) -> Reply:
    return body["content"][0].get("text", ""), body["content"][-1].get("input")


def read_event(event: Json, pieces: Pieces) -> None:
    if event["type"] == "content_block_delta":
        delta = event["delta"]
        if "text" in delta:
            pieces.text.append(delta["text"])
        else:
            pieces.arguments.append(delta["partial_json"])


def answer_call(body: Json, result: str) -> list[Json]:
    return [{"role": "assistant", "content": body["content"]}, make_result(body["content"][-1]["id"], result)]


def attach(text: str, encoded: str) -> Json:
    source = {"type": "base64", "media_type": "application/pdf", "data": encoded}
    return {"role": "user", "content": [{"type": "text", "text": text}, {"type": "document", "source": source}]}
