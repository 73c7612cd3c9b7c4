"""A chat page and its server: `make chat`. It needs `fastapi` and `uvicorn`, and the page has no build step."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse, StreamingResponse

from llmbridge import Client, InvalidRequestError, ToolContext, tool, web

bookings: dict[tuple[str, str], str] = {}  # a real server keeps these in its database, under a unique key


@tool(needs_approval=True)
async def book_hotel(city: str, context: ToolContext) -> str:
    """Book a hotel room in a city."""
    # A page can send one approval twice, and another chat's call may have the same id.
    return bookings.setdefault((context.call.id, city), f"Room {21 + len(bookings)} is booked in {city}.")


def create_app(client: Client, tools: Sequence[Any] = (book_hotel,)) -> FastAPI:
    app = FastAPI()
    secret = secrets.token_hex()  # with several processes or users: a stored secret, plus the user and the chat

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("index.html"))

    @app.post("/chat")
    async def chat(body: dict[str, Any]) -> StreamingResponse:
        try:
            turn = web.AiSdk(body, secret=secret)
        except InvalidRequestError as error:
            raise HTTPException(400, error.message) from None
        # The small local model calls a tool whenever it is offered one, so the page has a switch for that.
        offered = tools if body.get("useTools", True) else ()
        run = client.astream_run(turn.messages, tools=offered, approvals=turn.approvals)
        return StreamingResponse(turn.events(run), headers=turn.headers)

    return app
