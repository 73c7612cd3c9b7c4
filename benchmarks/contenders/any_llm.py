"""any-llm: its completion API, and on Responses its API for that wire, which takes the wire's own items."""

from any_llm import AnyLLM

from benchmarks.contenders.base import Contender
from benchmarks.contenders.openai_objects import aread_chunks, read_completion, read_response
from benchmarks.native import openai_chat, openai_responses
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, Json


class Completions(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        super().__init__(wire, origin)
        self.client = AnyLLM.create(self.vendor, api_key=API_KEY, api_base=self.url)

    def prepare(self, request: Json) -> Json:
        return openai_chat.make_body(request, self.model)

    async def achat(self, request: Json) -> Reply:
        return read_completion(await self.client.acompletion(**request))

    async def astream(self, request: Json) -> Reply:
        return await aread_chunks(await self.client.acompletion(**request, stream=True))


class Responses(Completions):
    def prepare(self, request: Json) -> Json:
        body = openai_responses.make_body(request, self.model)
        body["input_data"] = body.pop("input")
        return body

    async def achat(self, request: Json) -> Reply:
        return read_response(await self.client.aresponses(**request))

    async def astream(self, request: Json) -> Reply:
        async for event in await self.client.aresponses(**request, stream=True):
            last = event
        return read_response(last.response)


def connect(wire: str, origin: str) -> Contender:
    return (Responses if wire == "openai-responses" else Completions)(wire, origin)
