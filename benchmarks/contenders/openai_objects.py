"""Reads the OpenAI SDK's reply objects, which several libraries return or imitate."""

import json
from collections.abc import AsyncIterable, Iterable
from typing import Any

from benchmarks.native.pieces import Pieces
from benchmarks.orders import Reply


def read_completion(completion: Any) -> Reply:
    # litellm can give a Responses turn's text and its call as two choices.
    first, last = completion.choices[0].message, completion.choices[-1].message
    return first.content or "", json.loads(last.tool_calls[0].function.arguments) if last.tool_calls else None


def read_response(response: Any) -> Reply:
    first, last = response.output[0], response.output[-1]
    text = first.content[0].text if first.type == "message" else ""
    return text, json.loads(last.arguments) if last.type == "function_call" else None


def read_chunks(chunks: Iterable[Any]) -> Reply:
    pieces = Pieces()
    for chunk in chunks:
        add_chunk(chunk, pieces)
    return pieces.reply()


async def aread_chunks(chunks: AsyncIterable[Any]) -> Reply:
    pieces = Pieces()
    async for chunk in chunks:
        add_chunk(chunk, pieces)
    return pieces.reply()


def add_chunk(chunk: Any, pieces: Pieces) -> None:
    for choice in chunk.choices:
        if choice.delta.content:
            pieces.text.append(choice.delta.content)
        for call in choice.delta.tool_calls or ():
            pieces.arguments.append(call.function.arguments or "")
