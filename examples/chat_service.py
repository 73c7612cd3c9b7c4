"""A web endpoint that streams, keeps each conversation in SQLite, and falls back. Needs `fastapi` and `uvicorn`.

    FALLBACKS=gemini,openai uvicorn --factory examples.chat_service:from_environment
    curl -N localhost:8000/conversations/first --json '{"text": "Hello"}'

The answer is JSON lines: {"text": ...} for each piece, then {"provider": ...}, or {"error": ...} if it broke off.
"""

import json
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Annotated, Any

from anyio.to_thread import run_sync
from fastapi import Body, FastAPI
from fastapi.responses import StreamingResponse

from llmbridge import ChatMessage, Client, LlmError, dump_messages, load_messages


class Conversations:
    """One row for each exchange, so that two requests at once cannot overwrite each other."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._execute("CREATE TABLE IF NOT EXISTS exchanges (conversation TEXT NOT NULL, messages TEXT NOT NULL)")

    def load(self, name: str) -> list[ChatMessage]:
        rows = self._execute("SELECT messages FROM exchanges WHERE conversation = ? ORDER BY rowid", name)
        return [message for (stored,) in rows for message in load_messages(stored)]

    def append(self, name: str, messages: list[ChatMessage]) -> None:
        self._execute("INSERT INTO exchanges VALUES (?, ?)", name, dump_messages(messages))

    def _execute(self, statement: str, *values: str) -> list[Any]:
        with closing(sqlite3.connect(self._path)) as database, database:
            return database.execute(statement, values).fetchall()


def create_app(client: Client, conversations: Conversations) -> FastAPI:
    app = FastAPI()

    async def answer(name: str, question: ChatMessage) -> AsyncIterator[dict[str, str | None]]:
        history = await run_sync(conversations.load, name)
        try:
            async with client.astream([*history, question]) as stream:
                async for text in stream.text_stream:
                    yield {"text": text}
        except LlmError as error:
            yield {"error": error.error_type}
        else:
            await run_sync(conversations.append, name, [question, stream.response.message])
            yield {"provider": stream.response.provider}

    @app.post("/conversations/{name}")
    async def talk(name: str, text: Annotated[str, Body(embed=True, min_length=1)]) -> StreamingResponse:
        lines = (json.dumps(line) + "\n" async for line in answer(name, ChatMessage("user", text)))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    return app


def from_environment() -> FastAPI:
    client = Client(fallbacks=os.environ.get("FALLBACKS", "").replace(",", " ").split())
    return create_app(client, Conversations("conversations.sqlite"))
