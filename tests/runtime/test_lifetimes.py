"""Connections are freed at once, and one client serves every thread, task, loop and process."""

import asyncio
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trio

from llmbridge import Client, RateLimit
from tests.support.clock import skip_ahead
from tests.support.server import KEY, PATIENCE, Exchange, events, refuse
from tests.support.wires import CHAT, Reply

UNFINISHED = events(Reply("One, two.").events_through(CHAT, "One, "), Exchange.hang)


def echo(exchange):
    exchange.answer(exchange.received.body["messages"][0]["content"])


class BufferedBody(httpx.SyncByteStream):
    """Two deltas that have already arrived, and then Ctrl-C while more is awaited."""

    is_closed = False

    def __iter__(self):
        yield from [b'data: {"choices": [{"delta": {"content": "la "}}]}\n\n'] * 2
        raise KeyboardInterrupt

    def close(self):
        self.is_closed = True

    def client(self):
        transport = httpx.MockTransport(lambda _: httpx.Response(200, stream=self))
        return Client("openai-chat", model="m", api_key=KEY, http_client=httpx.Client(transport=transport))


def test_closing_a_stream_in_its_loop_ends_the_loop():
    with BufferedBody().client().stream("Hello.") as stream:
        for _ in stream:
            stream.close()
    assert stream.partial.text == "la "


def test_ctrl_c_in_a_read_frees_the_connection_and_keeps_the_text():
    body = BufferedBody()
    stream = body.client().stream("Hello.")
    with pytest.raises(KeyboardInterrupt):
        while True:
            next(stream)
    assert body.is_closed and stream.partial.text == "la la "


async def test_leaving_a_stream_frees_its_connection(server, any_mode):
    client = server.script(UNFINISHED).client(CHAT)
    _, stream = await any_mode.read(client, "Hello.", lambda *_: True)
    assert server.hung_up.wait(PATIENCE) and stream.partial.text == "One, "


def test_a_break_frees_the_connection_without_a_with_block(server):
    stream = server.script(UNFINISHED).client(CHAT).stream("Hello.")
    for _ in stream:
        break
    assert server.hung_up.wait(PATIENCE)


@pytest.mark.parametrize("error", [ValueError("mine"), ConnectionError("mine"), httpx.ReadTimeout("mine")])
async def test_a_callbacks_exception_frees_the_connection_and_comes_out_unchanged(server, any_mode, error):
    def fail(text):
        raise error

    client = server.script(UNFINISHED).client(CHAT, max_retries=2)
    with pytest.raises(type(error)) as caught:
        await any_mode(client.stream, "Hello.", on_delta=fail)
    assert caught.value is error and server.hung_up.wait(PATIENCE) and len(server.requests) == 1


@pytest.mark.parametrize("answer", [Exchange.hang, UNFINISHED], ids=["before the reply", "in the stream"])
async def test_cancelling_frees_the_connection(server, answer):
    client = server.script(answer, "ok").client(CHAT)
    task = asyncio.create_task(client.astream("Hello.", on_delta=None))
    await asyncio.to_thread(server.hanging.wait, PATIENCE)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert server.hung_up.wait(PATIENCE) and (await client.achat("Hello.")).text == "ok"


async def test_calls_and_streams_reuse_one_connection_until_it_is_closed(server, wire, mode):
    client = server.client(wire)
    for _ in range(2):
        await mode(client.stream, "Hello.", on_delta=None)
        await mode(client.chat, "Hello.")
        await mode(client.close)
    ports = [request.port for request in server.requests]
    assert ports[0] == ports[1] != ports[2] == ports[3]


async def test_threads_and_tasks_each_get_their_own_answer(server):
    client, prompts = server.script(echo).client(CHAT), [f"Prompt {number}" for number in range(32)]
    with ThreadPoolExecutor(16) as threads:
        in_threads = threads.map(client.chat, prompts)
        in_tasks = await asyncio.gather(*map(client.achat, prompts))
    assert [reply.text for reply in in_threads] == [reply.text for reply in in_tasks] == prompts


def test_one_client_serves_successive_event_loops(server):
    client = server.client(CHAT)
    replies = [asyncio.run(client.achat("Hi.")), trio.run(client.achat, "Hi."), asyncio.run(client.achat("Hi."))]
    assert [reply.text for reply in [*replies, client.chat("Hi.")]] == ["ok"] * 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_connection(server):
    client = server.script(echo).client(CHAT)
    client.chat("parent")
    child = multiprocessing.get_context("fork").Process(target=client.chat, args=("child",))
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0 and client.chat("parent").text == "parent"
    first, second, third = (request.port for request in server.requests)
    assert first == third != second


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_the_parents_calls(server):
    client = server.script("Hi there.").client(CHAT, rate_limit=RateLimit(concurrency=1))
    child = multiprocessing.get_context("fork").Process(target=client.chat, args=("child",), daemon=True)
    with client.stream("parent") as stream:
        next(iter(stream))
        child.start()
        child.join(PATIENCE)
    assert child.exitcode == 0


def test_a_used_client_pickles_without_the_environments_key(server, spare, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    client = Client(CHAT, base_url=server.url, fallbacks=[spare.client(CHAT, api_key="spare")])
    client.chat("Hello.")
    pickled = pickle.dumps(client)
    assert KEY.encode() not in pickled and pickle.loads(pickled).chat("Hello.").text == "ok"
    assert server.requests[1].headers["authorization"] == f"Bearer {KEY}"


async def test_leaving_a_clients_block_closes_its_connections(server):
    with server.client(CHAT) as client:
        client.chat("Hello.")
    client.chat("Hello.")
    async with client:
        await client.achat("Hello.")
    await client.achat("Hello.")
    assert len({request.port for request in server.requests}) == 4


async def test_an_async_stream_starts_at_its_first_iteration_without_a_block(server):
    stream = server.script("One, two.").client(CHAT).astream("Hello.")
    assert not server.requests
    assert "".join([text async for text in stream.text_stream]) == stream.response.text == "One, two."


async def test_connections_that_have_long_been_idle_are_closed_and_not_reused(server, mode, monkeypatch):
    both = threading.Barrier(2)

    def when_both_have_come(exchange):
        both.wait(PATIENCE)
        exchange.answer("ok")

    client = server.script(when_both_have_come, when_both_have_come, "ok").client(CHAT)
    await mode.at_once(client.chat, "One.", "Two.")
    skip_ahead(monkeypatch, 3600)
    await mode(client.chat, "Three.")
    *old, new = server.requests
    assert all(request.closed.wait(PATIENCE) for request in old) and not new.closed.is_set()


async def test_a_reused_connection_keeps_no_time_limit_of_the_call_before(server, mode, monkeypatch):
    def after_a_moment(exchange):
        exchange.has_hung_up(0.05)
        exchange.answer("ok")

    client = server.script("ok", after_a_moment).client(CHAT)
    await mode(client.stream, "Hello.", on_delta=None)
    skip_ahead(monkeypatch, 1)
    assert (await mode(client.chat, "Hello.")).text == "ok"


async def test_closing_a_client_closes_its_fallbacks_connections(server, spare, mode):
    client = server.script(refuse(500)).client(CHAT, fallbacks=[spare.client(CHAT)])
    await mode(client.chat, "Hello.")
    await mode(client.close)
    assert spare.requests[0].closed.wait(PATIENCE)


async def test_an_async_break_frees_the_connection_without_a_with_block(server):
    stream = server.script(UNFINISHED).client(CHAT).astream("Hello.")
    async for _ in stream:
        break
    assert await asyncio.to_thread(server.hung_up.wait, PATIENCE)
