"""litellm's `completion`, which takes Chat dicts on all four wires."""

import litellm

from benchmarks.contenders.base import Contender
from benchmarks.contenders.openai_objects import aread_chunks, read_chunks, read_completion
from benchmarks.native import openai_chat
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, Json


class Litellm(Contender):
    def prepare(self, request: Json) -> Json:
        route = "openai/responses" if self.wire == "openai-responses" else self.vendor
        return openai_chat.make_body(request, f"{route}/{self.model}") | {"api_key": API_KEY, "api_base": self.url}

    def chat(self, request: Json) -> Reply:
        return read_completion(litellm.completion(**request))

    def stream(self, request: Json) -> Reply:
        return read_chunks(litellm.completion(**request, stream=True))

    async def astream(self, request: Json) -> Reply:
        return await aread_chunks(await litellm.acompletion(**request, stream=True))


connect = Litellm
