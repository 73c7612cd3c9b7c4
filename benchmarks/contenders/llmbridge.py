"""llmbridge, given Chat dicts on every wire: translation is part of what it is charged for."""

import json
from typing import Any

from benchmarks.contenders.base import Contender
from benchmarks.inputs import call_of, read_file
from benchmarks.orders import Reply, attachment
from benchmarks.wires import API_KEY, MAX_TOKENS, MODELS, Json, base_url
from llmbridge import ChatMessage, ChatResponse, Client, File, ToolCall

MAX_STEPS = 20


def make_client(wire: str, origin: str, **settings: Any) -> Client:
    # A request that had to drop something would be cheaper than the floor's, so that is an error.
    url = base_url(wire, origin)
    return Client(wire, model=MODELS[wire], api_key=API_KEY, base_url=url, on_unsupported="raise", **settings)


def read_reply(reply: ChatResponse) -> Reply:
    return reply.text, reply.tool_calls[0].arguments if reply.tool_calls else None


def make_message(message: Json) -> ChatMessage:
    if "tool_calls" not in message:
        return ChatMessage(**message)
    call_id, name, arguments = call_of(message)
    return ChatMessage("assistant", tool_calls=[ToolCall(call_id, name, json.loads(arguments))])


class Llmbridge(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        super().__init__(wire, origin)
        self.client = make_client(wire, origin)

    def prepare(self, request: Json) -> Json:
        return {**request, "max_tokens": MAX_TOKENS}

    def prepare_typed(self, request: Json) -> Json:
        return self.prepare(request) | {"messages": [make_message(message) for message in request["messages"]]}

    def chat(self, request: Json) -> Reply:
        return read_reply(self.client.chat(**request))

    def stream(self, request: Json) -> Reply:
        with self.client.stream(**request) as stream:
            for _ in stream:
                pass
            return read_reply(stream.response)

    def stream_to_callback(self, request: Json) -> Reply:
        deltas: list[str] = []
        self.client.stream(**request, on_delta=deltas.append)
        return "".join(deltas), None

    async def astream(self, request: Json) -> Reply:
        async with self.client.astream(**request) as stream:
            async for _ in stream:
                pass
            return read_reply(stream.response)

    def run(self, request: Json) -> Reply:
        return self.client.run(**request | {"tools": [read_file]}, max_steps=MAX_STEPS).text, None

    def run_with_attachment(self, request: Json) -> Reply:
        file = File(data=attachment(), media_type="application/pdf")
        turn = ChatMessage("user", [request["messages"][-1]["content"], file])
        return self.run(request | {"messages": [turn]})


connect = Llmbridge
