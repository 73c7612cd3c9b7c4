"""An answer as Gemini generateContent sends it."""

import json
from collections.abc import Iterator

from benchmarks.orders import TOOL_NAME, Answer
from benchmarks.server.sse import dump
from benchmarks.wires import MODELS, Json

TAIL = {
    "usageMetadata": {
        "promptTokenCount": 25,
        "candidatesTokenCount": 12,
        "totalTokenCount": 37,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 25}],
    },
    "modelVersion": MODELS["gemini"],
    "responseId": "b36LacjwM668nsEP2tbsgQQ",
}
SIGNATURE = "EqUCCqICAb49" * 30


def whole(answer: Answer) -> Json:
    texts = [{"text": answer.text}] if answer.deltas else []
    return response([*texts, *calls(answer)], finishReason="STOP")


def events(answer: Answer) -> Iterator[str]:
    parts = [*({"text": text} for text in answer.deltas), *calls(answer)]
    for body in (*(response([part]) for part in parts), response([{"text": ""}], finishReason="STOP")):
        yield f"data: {dump(body)}\r\n\r\n"


def calls(answer: Answer) -> list[Json]:
    if not answer.fragments:
        return []
    call = {"id": answer.call_id, "name": TOOL_NAME, "args": json.loads(answer.arguments)}
    return [{"functionCall": call, "thoughtSignature": SIGNATURE}]


def response(parts: list[Json], **finish: str) -> Json:
    return {"candidates": [{"content": {"parts": parts, "role": "model"}, **finish, "index": 0}], **TAIL}
