"""Sizes have limits, and a lack of threads or descriptors ends in a result or an LlmError."""

import gzip
import json
import subprocess
import sys
import textwrap
import threading
import time
import types

import httpx
import pytest

from llmbridge import APIConnectionError, APITimeoutError, Client, ProtocolError, RateLimit, RateLimitError, ToolCall
from llmbridge.testing import FakeClient

from ..support.mocks import client_given
from ..support.server import refuse
from ..support.wires import CHAT, Reply, framed, sse

MILLION = 1_000_000


def gzipped(content):
    return lambda exchange: exchange.send(200, content, {"content-encoding": "gzip"})


def padded(fields, more):
    return json.dumps(fields).encode()[:-1] + b', "more": ' + more + b"}"


def run_python(code):
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=50)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.mark.parametrize("filler", [b":" + b"x" * (2**20 - 2) + b"\n", b" " * 2**20], ids=["comments", "blanks"])
def test_a_stream_ends_at_256_mebibytes(filler):
    opening = sse(Reply("Hello.").events_through(CHAT, "Hel")) if filler.strip() else b""
    with pytest.raises(ProtocolError, match="stream is larger than 256 MiB") as caught:
        list(client_given(CHAT, opening, *[filler] * 300).stream("Hello."))
    assert not opening or caught.value.partial.text.startswith("Hel")


async def test_a_small_body_with_too_many_values_is_refused(server, mode):
    server.script(gzipped(gzip.compress(padded(Reply("ok").body(CHAT), b"[" + b"[]," * 5 * MILLION + b"0]"), 1)))
    with pytest.raises(ProtocolError, match="more than 5,000,000 JSON values"):
        await mode(server.client(CHAT).chat, "Hello.")


def test_an_event_with_too_many_values_is_refused(wire):
    first, *rest = Reply("ok").events(wire)
    client = client_given(wire, framed(wire, [first | {"more": [0] * 5 * MILLION}, *rest]))
    with pytest.raises(ProtocolError, match="more than 5,000,000 JSON values"):
        list(client.stream("Hello."))


def test_values_add_up_over_a_stream():
    event = sse([{"choices": [{"index": 0, "delta": {}, "logprobs": {"content": [0] * 100_000}}]}])
    with pytest.raises(ProtocolError, match="more than 5,000,000 JSON values"):
        list(client_given(CHAT, *[event] * 100).stream("Hello."))


def test_commas_in_text_and_empty_lists_are_not_counted_as_more_values():
    text = '\\",[{,,,,,,,' * (MILLION // 2)
    body = padded(Reply(text).body(CHAT), b"[" + b"[ ]," * 100_000 + b"0," * 4_850_000 + b"0]")
    assert client_given(CHAT, body).chat("Hello.").text == text


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_every_member_of_a_gzip_body_is_read(size):
    body = json.dumps(Reply("Whole.").body(CHAT)).encode()
    content = b"\0".join(gzip.compress(piece) for piece in (body[:50], b"", body[50:]))
    content = gzip.compress(b" " * 2**17) + content + b"\r\n"
    chunks = [content[at : at + size] for at in range(0, len(content), size)]
    answer = httpx.Response(200, content=iter(chunks), headers={"content-encoding": "gzip"})
    client = Client(
        CHAT, model="m", api_key="key", http_client=httpx.Client(transport=httpx.MockTransport(lambda _: answer))
    )
    assert client.chat("Hello.").text == "Whole."


async def test_a_deadline_holds_inside_a_compressed_chunk(server, mode, monkeypatch):
    events = Reply("Hello there.").events(CHAT)
    start = Reply("Hello there.").events_through(CHAT, "Hel")
    server.script(gzipped(gzip.compress(sse(start) + (b":" * 999 + b"\n") * 500 + sse(events[len(start) :]))))
    later = types.SimpleNamespace(monotonic=lambda: time.monotonic() + 100)
    with pytest.raises(APITimeoutError, match="deadline"):
        await mode.read(
            server.client(CHAT),
            "Hello.",
            lambda *_: monkeypatch.setattr("llmbridge.runtime.deadline.time", later),
            deadline=50,
        )


@pytest.mark.parametrize(
    "absurd",
    [
        {"x-ratelimit-reset-requests": "9" * 400 + "s"},
        {"x-ratelimit-reset-requests": "99999999h"},
        {"x-ratelimit-reset-requests": "9999-01-01T00:00:00Z", "date": "Mon, 01 Jan 2024 00:00:00 GMT"},
        {"x-ratelimit-limit-requests": "5e-324"},
    ],
)
def test_an_absurd_limit_header_is_ignored(server, absurd):
    headers = {"x-ratelimit-limit-requests": "600000", "x-ratelimit-remaining-requests": "0"} | absurd
    server.script(lambda exchange: exchange.send(200, Reply("ok").body(CHAT), headers))
    client = server.client(CHAT, rate_limit=RateLimit())
    assert [client.chat("Hello.", deadline=10).text for _ in range(2)] == ["ok", "ok"]


def test_an_absurd_wait_is_ignored(server):
    server.script(refuse(429, headers={"retry-after": "1e300"}))
    with pytest.raises(RateLimitError) as caught:
        server.client(CHAT).chat("Hello.")
    assert caught.value.retry_after is None


@pytest.fixture
def no_threads(monkeypatch):
    """Only the test's own thread is refused more, so that servers go on."""
    start, own = threading.Thread.start, threading.current_thread()

    def refuse_to_start(thread):
        if threading.current_thread() is own and "shutdown" not in thread.name:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", refuse_to_start)


def test_rows_and_tools_run_in_turn_if_no_thread_can_start(no_threads):
    def act() -> str:
        return "done"

    assert [(key, reply.text) for key, reply in FakeClient("a", "b").map(["A", "B"])] == [(0, "a"), (1, "b")]
    calls = [ToolCall(id, "act", {}) for id in "ab"]
    messages = FakeClient(calls, "ok").run("Go.", tools=[act]).messages
    assert [message.content for message in messages[2:]] == ["done", "done", "ok"]


async def test_a_call_that_needs_a_thread_says_so(server, no_threads, mode):
    client = server.client(CHAT, base_url=server.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(APIConnectionError, match="no more threads") as caught:
        await mode(client.chat, "Hello.", deadline=10)
    assert caught.value.code == "threads" and not server.requests


async def test_the_thread_of_a_sync_tool_does_not_delay_exit():
    def act() -> bool:
        return threading.current_thread().daemon

    assert (await FakeClient(ToolCall("c", "act", {}), "ok").arun("Go.", tools=[act])).messages[2].content == "true"


def test_a_first_use_with_no_free_descriptor_raises_an_llm_error():
    printed = run_python(
        """
        import contextlib, os, resource
        from llmbridge import Client, LlmError
        client = Client("openai/gpt-4.1", api_key="key", base_url="http://127.0.0.1:9", max_retries=0)
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        with contextlib.suppress(OSError):
            while os.dup(1):
                pass
        for call in (
            lambda: client.chat("Hello.", response_format={"type": "object"}),
            lambda: list(client.stream("Hello.")),
            lambda: client.run("Hello."),
            lambda: list(client.map(["Hello."])),
            lambda: client.embed(["Hello."]),
            lambda: client.count_tokens("Hello."),
            lambda: client.submit_batch(["Hello."]),
            client.list_models,
            lambda: Client("anthropic"),
            lambda: Client("bedrock", region="us-east-1"),
            lambda: client.with_options(provider="gemini"),
        ):
            try:
                call()
            except LlmError as error:
                print(error.code)
        """
    )
    assert printed.split() == ["descriptors"] * 11


def test_a_meter_loses_no_reply_for_lack_of_a_descriptor():
    printed = run_python(
        f"""
        import contextlib, os, resource, httpx
        from llmbridge import Client, Meter
        def answer(request):
            resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
            with contextlib.suppress(OSError):
                while os.dup(1):
                    pass
            return httpx.Response(200, json={Reply("ok").body(CHAT)!r} | {{"model": "gpt-4o"}})
        http = httpx.Client(transport=httpx.MockTransport(answer))
        client = Client("openai-chat/gpt-4o", api_key="key", http_client=http)
        with Meter() as meter:
            print(client.chat("Hello.").text, meter.cost() > 0)
        """
    )
    assert printed == "ok True\n"
