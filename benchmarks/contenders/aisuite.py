"""aisuite's chat completions."""

import aisuite

from benchmarks.contenders.base import Contender
from benchmarks.contenders.openai_objects import aread_chunks, read_chunks, read_completion
from benchmarks.native import openai_chat
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, Json


class Aisuite(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        super().__init__(wire, origin)
        address = {"base_url": self.url}
        settings = {"http_options": address} if wire == "gemini" else address
        self.api = aisuite.Client({self.vendor: {"api_key": API_KEY, **settings}}).chat.completions

    def prepare(self, request: Json) -> Json:
        return openai_chat.make_body(request, f"{self.vendor}:{self.model}")

    def chat(self, request: Json) -> Reply:
        messages = list(request["messages"])  # aisuite pops the system message off this list
        return read_completion(self.api.create(**request | {"messages": messages}))

    def stream(self, request: Json) -> Reply:
        return read_chunks(self.api.create(**request, stream=True))

    async def astream(self, request: Json) -> Reply:
        return await aread_chunks(await self.api.acreate(**request, stream=True))


connect = Aisuite
