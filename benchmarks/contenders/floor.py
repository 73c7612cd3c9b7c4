"""The floor: httpx and json on the wire's own dicts."""

import json
from base64 import b64encode
from collections.abc import Callable
from importlib import import_module

import httpx

from benchmarks.contenders.base import Contender
from benchmarks.inputs import read_file
from benchmarks.native.pieces import Pieces
from benchmarks.orders import Reply, attachment
from benchmarks.wires import Json, module_name

STREAMS_PER_POOL = 10  # one big httpcore pool takes quadratic time, which would flatter everyone


class Floor(Contender):
    def __init__(self, wire: str, origin: str) -> None:
        super().__init__(wire, origin)
        self.native = import_module(f"benchmarks.native.{module_name(wire)}")
        self.chat_url, self.stream_url = self.url + self.native.PATH, self.url + self.native.STREAM_PATH
        self.settings: Json = {"headers": self.native.HEADERS, "timeout": 600, "verify": httpx.create_ssl_context()}
        self.client = httpx.Client(**self.settings)
        self.async_streams = 0

    def prepare(self, request: Json) -> Json:
        self.prompt = request["messages"][-1]["content"]
        return self.native.make_body(request, self.model)

    def chat(self, request: Json) -> Reply:
        return self.native.read_reply(self.client.post(self.chat_url, json=request).json())

    def stream(self, request: Json) -> Reply:
        pieces, rest = Pieces(), b""
        with self.client.stream("POST", self.stream_url, json=request | self.native.STREAM_FIELDS) as response:
            for data in response.iter_bytes():
                rest = self.read_events(rest + data, pieces)
        return pieces.reply()

    stream_to_callback = stream  # appending to a list is all that the callback does

    async def astream(self, request: Json) -> Reply:
        if self.async_streams % STREAMS_PER_POOL == 0:
            self.async_client = httpx.AsyncClient(**self.settings, trust_env=False)
        self.async_streams += 1
        pieces, rest, body = Pieces(), b"", request | self.native.STREAM_FIELDS
        async with self.async_client.stream("POST", self.stream_url, json=body) as response:
            async for data in response.aiter_bytes():
                rest = self.read_events(rest + data, pieces)
        return pieces.reply()

    def read_events(self, data: bytes, pieces: Pieces) -> bytes:
        """Reads the whole events and gives back the rest."""
        read_event: Callable[[Json, Pieces], None] = self.native.read_event
        *events, rest = data.split(self.native.EVENT_END)
        for event in events:
            payload = event.partition(b"data: ")[2].decode()
            if payload != "[DONE]":
                read_event(json.loads(payload), pieces)
        return rest

    def run(self, request: Json) -> Reply:
        history = list(request[self.native.HISTORY])
        request = request | {self.native.HISTORY: history}
        while True:
            body = self.client.post(self.chat_url, json=request).json()
            text, arguments = self.native.read_reply(body)
            if arguments is None:
                return text, None
            history += self.native.answer_call(body, read_file(**arguments))

    def run_with_attachment(self, request: Json) -> Reply:
        turn = self.native.attach(self.prompt, b64encode(attachment()).decode())
        return self.run(request | {self.native.HISTORY: [turn]})


connect = Floor
