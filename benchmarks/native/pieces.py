"""The least a caller can do to end up with a streamed reply."""

import json

from benchmarks.orders import Reply


class Pieces:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.arguments: list[str] = []

    def reply(self) -> Reply:
        return "".join(self.text), json.loads("".join(self.arguments) or "null")
