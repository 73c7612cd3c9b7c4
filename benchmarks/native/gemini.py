"""Gemini generateContent by hand."""

import json

from benchmarks.inputs import call_of, functions_of
from benchmarks.native.pieces import Pieces
from benchmarks.orders import TOOL_NAME, Reply
from benchmarks.wires import API_KEY, MAX_TOKENS, MODELS, Json

PATH = f"/v1/models/{MODELS['gemini']}:generateContent"
STREAM_PATH = f"/v1/models/{MODELS['gemini']}:streamGenerateContent?alt=sse"
STREAM_FIELDS: Json = {}
HEADERS = {"x-goog-api-key": API_KEY}
EVENT_END = b"\r\n\r\n"
HISTORY = "contents"

# Gemini refuses a call with no signature; this one says that another model made it.
FOREIGN_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="


def make_body(request: Json, model: str) -> Json:
    body: Json = {"contents": [], "generationConfig": {"maxOutputTokens": MAX_TOKENS}}
    for message in request["messages"]:
        if message["role"] == "system":
            body["systemInstruction"] = {"parts": [{"text": message["content"]}]}
        else:
            body["contents"].append(make_turn(message))
    if functions := functions_of(request):
        body["tools"] = [{"functionDeclarations": [make_declaration(**function) for function in functions]}]
    return body


def make_declaration(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "parametersJsonSchema": parameters}


def make_turn(message: Json) -> Json:
    if message["role"] == "tool":
        return make_result(message["tool_call_id"], message["content"])
    if "tool_calls" in message:
        call_id, name, arguments = call_of(message)
        call = {"id": call_id, "name": name, "args": json.loads(arguments)}
        return {"role": "model", "parts": [{"functionCall": call, "thoughtSignature": FOREIGN_SIGNATURE}]}
    return {"role": "user" if message["role"] == "user" else "model", "parts": [{"text": message["content"]}]}


def make_result(call_id: str, result: str) -> Json:
    response = {"id": call_id, "name": TOOL_NAME, "response": {"output": result}}
    return {"role": "user", "parts": [{"functionResponse": response}]}


def read_reply(body: Json) -> Reply:
    parts = body["candidates"][0]["content"]["parts"]
    return parts[0].get("text", ""), parts[-1].get("functionCall", {}).get("args")


def read_event(event: Json, pieces: Pieces) -> None:
    for part in event["candidates"][0]["content"]["parts"]:
        pieces.text.append(part["text"])


def answer_call(body: Json, result: str) -> list[Json]:
    turn = body["candidates"][0]["content"]
    return [turn, make_result(turn["parts"][-1]["functionCall"]["id"], result)]


def attach(text: str, encoded: str) -> Json:
    return {"role": "user", "parts": [{"text": text}, {"inlineData": {"mimeType": "application/pdf", "data": encoded}}]}
