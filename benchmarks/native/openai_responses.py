"""OpenAI Responses by hand."""

import json

from benchmarks.inputs import call_of, functions_of
from benchmarks.native.pieces import Pieces
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, MAX_TOKENS, Json

PATH = STREAM_PATH = "/responses"
STREAM_FIELDS = {"stream": True}
HEADERS = {"authorization": f"Bearer {API_KEY}"}
EVENT_END = b"\n\n"
HISTORY = "input"


def make_body(request: Json, model: str) -> Json:
    items = [make_item(message) for message in request["messages"]]
    body = {"model": model, "max_output_tokens": MAX_TOKENS, "store": False, "input": items}
    if functions := functions_of(request):
        body["tools"] = [{"type": "function", "strict": False, **function} for function in functions]
    return body


def make_item(message: Json) -> Json:
    if message["role"] == "tool":
        return make_result(message["tool_call_id"], message["content"])
    if "tool_calls" in message:
        call_id, name, arguments = call_of(message)
        return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
    return message


def make_result(call_id: str, result: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": result}


def read_reply(body: Json) -> Reply:
    first, last = body["output"][0], body["output"][-1]
    text = first["content"][0]["text"] if "content" in first else ""
    return text, json.loads(last["arguments"]) if "arguments" in last else None


def read_event(event: Json, pieces: Pieces) -> None:
    if event["type"] == "response.output_text.delta":
        pieces.text.append(event["delta"])
    elif event["type"] == "response.function_call_arguments.delta":
        pieces.arguments.append(event["delta"])


def answer_call(body: Json, result: str) -> list[Json]:
    return [*body["output"], make_result(body["output"][-1]["call_id"], result)]


def attach(text: str, encoded: str) -> Json:
    file = {"type": "input_file", "filename": "report.pdf", "file_data": f"data:application/pdf;base64,{encoded}"}
    return {"role": "user", "content": [{"type": "input_text", "text": text}, file]}
