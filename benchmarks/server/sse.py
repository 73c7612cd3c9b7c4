"""JSON and server-sent events as the vendors write them."""

import json


def dump(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def typed_event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {dump({'type': kind, **fields})}\n\n"
