"""examples/terminal_agent.py on a real MCP server, and examples/web_chat on a real web server."""

import asyncio
import contextlib
import io
import socket
import subprocess
import sys

import anyio
import httpx
import uvicorn

from examples import terminal_agent, web_chat
from llmbridge import ModelProfile, Price, ToolCall, ToolContext
from llmbridge.testing import FakeClient
from tests.support.server import PATIENCE, Exchange, events
from tests.support.wires import ANTHROPIC, Reply
from tests.web.pages import AiSdkPage, events_in

A_CENT_A_TOKEN = ModelProfile(price=Price(10_000, 10_000))


def test_the_terminal_agent_asks_before_it_writes_and_stops_at_its_budget(server, tmp_path, monkeypatch, capsys):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    calls = [("look", "git_status", {"repo_path": str(tmp_path)})]
    for name in ("tides", "secrets"):
        (tmp_path / name).write_text("6 m")
        calls.append((name, "git_add", {"repo_path": str(tmp_path), "files": [name]}))
    client = server.script(Reply(calls=calls), "Added\x1b one.").client(ANTHROPIC, profile=A_CENT_A_TOKEN)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nAdd them.\ny\nn\nNow commit.\nNever read.\n"))
    terminal_agent.converse(client, [sys.executable, "-m", "mcp_server_git"], budget=0.5)
    shown, index = capsys.readouterr().out, (tmp_path / ".git/index").read_bytes()
    assert b"tides" in index and b"secrets" not in index
    assert shown.count("[y/N]") == 2 and "Added one.\n" in shown
    assert shown.endswith("is reached: $0.7400 is spent]\n[74 tokens, $0.74]\n") and len(server.requests) == 2


@contextlib.asynccontextmanager
async def browser_for(client, *tools):
    service = uvicorn.Server(uvicorn.Config(web_chat.create_app(client, tools), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, serving = f"http://127.0.0.1:{listener.getsockname()[1]}", asyncio.create_task(service.serve([listener]))
        try:
            async with httpx.AsyncClient(base_url=url, timeout=PATIENCE) as browser:
                yield browser
        finally:
            service.should_exit = service.force_exit = True
            await serving


async def hang_up_at(kind, browser):
    body = {"messages": [{"role": "user", "parts": [{"type": "text", "text": "Go."}]}]}
    async with browser.stream("POST", "/chat", json=body) as response:
        async for line in response.aiter_lines():
            if kind in line:
                break


async def test_the_chat_books_once_for_an_approval_that_comes_twice(monkeypatch):
    monkeypatch.setattr(web_chat, "bookings", {})
    client, page = FakeClient(ToolCall("c1", "book_hotel", {"city": "Oslo"}), "Done.", "Done."), AiSdkPage(None)
    page.add("user", "Book a hotel.")
    async with browser_for(client, web_chat.book_hotel) as browser:
        assert "<title>llmbridge chat" in (await browser.get("/")).text
        assert (await browser.post("/chat", json={"messages": 7})).status_code == 400
        for event in events_in((await browser.post("/chat", json={"messages": page.messages})).content):
            page.take(event["type"], event)
        page.answer("c1", page.asks["c1"], True)
        for _ in range(2):
            assert "Room 21 is booked" in (await browser.post("/chat", json={"messages": page.messages})).text
    assert len(web_chat.bookings) == 1


async def test_hanging_up_on_the_chat_cancels_a_silent_tool():
    was_cancelled = anyio.Event()

    async def wait(context: ToolContext):
        context.report("Started.")
        try:
            await anyio.sleep_forever()
        finally:
            was_cancelled.set()

    client = FakeClient(ToolCall("c1", "wait"), "Never.")
    async with browser_for(client, wait) as browser:
        await hang_up_at("data-progress", browser)
        await asyncio.wait_for(was_cancelled.wait(), PATIENCE)
    assert len(client.calls) == 1


async def test_hanging_up_on_the_chat_hangs_up_on_the_provider(server):
    server.script(events(Reply("One, two.").events_through(ANTHROPIC, "One, "), Exchange.hang))
    async with browser_for(server.client(ANTHROPIC)) as browser:
        await hang_up_at("text-delta", browser)
        assert await asyncio.to_thread(server.hung_up.wait, PATIENCE)
