"""The vendors' SDKs on their own dicts, with the stream helpers that build the final reply where they have one."""

from functools import cached_property
from importlib import import_module
from operator import attrgetter, methodcaller
from typing import Any

from benchmarks.contenders.base import Contender
from benchmarks.contenders.openai_objects import read_completion, read_response
from benchmarks.native import gemini
from benchmarks.orders import Reply
from benchmarks.wires import API_KEY, Json, module_name


def read_message(message: Any) -> Reply:
    return getattr(message.content[0], "text", ""), getattr(message.content[-1], "input", None)


def read_candidate(response: Any) -> Reply:
    parts = response.candidates[0].content.parts
    return parts[0].text or "", parts[-1].function_call.args if parts[-1].function_call else None


# The client's class, its resource, the stream's method for the final reply, and that reply's reader.
SDKS = {
    "openai-chat": ("OpenAI", "chat.completions", "get_final_completion", read_completion),
    "openai-responses": ("OpenAI", "responses", "get_final_response", read_response),
    "anthropic": ("Anthropic", "messages", "get_final_message", read_message),
}


class OpenaiOrAnthropic(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        super().__init__(wire, origin)
        self.class_name, self.resource, final_method, self.read = SDKS[wire]
        self.final_reply = methodcaller(final_method)
        self.api = self.open(self.class_name)

    def open(self, class_name: str) -> Any:
        client = getattr(import_module(self.vendor), class_name)(api_key=API_KEY, base_url=self.url)
        return attrgetter(self.resource)(client)

    @cached_property
    def async_api(self) -> Any:
        return self.open(f"Async{self.class_name}")

    def prepare(self, request: Json) -> Json:
        return import_module(f"benchmarks.native.{module_name(self.wire)}").make_body(request, self.model)

    def chat(self, request: Json) -> Reply:
        return self.read(self.api.create(**request))

    def stream(self, request: Json) -> Reply:
        with self.api.stream(**request) as stream:
            return self.read(self.final_reply(stream))

    async def astream(self, request: Json) -> Reply:
        async with self.async_api.stream(**request) as stream:
            return self.read(await self.final_reply(stream))


class Google(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        from google import genai

        super().__init__(wire, origin)
        self.client = genai.Client(api_key=API_KEY, http_options={"base_url": self.url})

    def prepare(self, request: Json) -> Json:
        body = gemini.make_body(request, self.model)
        contents, config = body.pop("contents"), body.pop("generationConfig")
        return {"model": self.model, "contents": contents, "config": config | body}

    def chat(self, request: Json) -> Reply:
        return read_candidate(self.client.models.generate_content(**request))

    def stream(self, request: Json) -> Reply:
        chunks = self.client.models.generate_content_stream(**request)
        return "".join(read_candidate(chunk)[0] for chunk in chunks), None

    async def astream(self, request: Json) -> Reply:
        chunks = await self.client.aio.models.generate_content_stream(**request)
        return "".join([read_candidate(chunk)[0] async for chunk in chunks]), None


def connect(wire: str, origin: str) -> Contender:
    return (OpenaiOrAnthropic if wire in SDKS else Google)(wire, origin)
