"""A response cache in a real Redis, alone and under Dask. `make redis` runs this, with conda-forge's server."""

import json
import shutil
import socket
import subprocess

import distributed
import pytest
import redis

from examples import dask_extraction
from examples.local_model._downloads import conda_program
from llmbridge import ConfigurationError, ResponseCache
from tests.support.wires import ANTHROPIC, CHAT


@pytest.fixture(scope="module")
def program():
    return shutil.which("redis-server") or conda_program("redis-server", "8", "redis-server")


@pytest.fixture
def running(program, tmp_path):
    """The server's process and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert any("Ready to accept" in line for line in process.stdout)
        yield process, f"redis://127.0.0.1:{port}"
        process.kill()


@pytest.mark.parametrize("decodes", [False, True])
async def test_clients_share_replies(mode, server, running, decodes):
    def client():
        store = redis.Redis.from_url(running[1], decode_responses=decodes)
        return server.client(CHAT, response_cache=ResponseCache(store))

    server.script("Tromsø.", "Bergen.")
    replies = [await mode(client().chat, "Where?") for _ in range(2)]
    assert [(reply.text, reply.cached) for reply in replies] == [("Tromsø.", False), ("Tromsø.", True)]


async def test_a_server_that_is_down_fails_first_and_one_that_goes_down_costs_no_reply(mode, server, running):
    process, url = running
    early, late = (server.client(CHAT, response_cache=ResponseCache(redis.Redis.from_url(url))) for _ in range(2))
    await mode(early.chat, "Hello.")
    process.kill()
    process.wait()
    assert (await mode(early.chat, "Hello.")).text == "ok"
    with pytest.raises(ConfigurationError, match="cannot be opened"):
        await mode(late.chat, "Hello.")
    assert len(server.requests) == 2


def test_dask_workers_share_one_cache(server, running):
    def answer(exchange):
        age = int(exchange.received.body["messages"][0]["content"].split()[0])
        exchange.answer(json.dumps({"name": "Ann", "age": age}))

    cache = ResponseCache(dask_extraction.SharedRedis(running[1]))
    client = server.script(answer).client(ANTHROPIC, response_cache=cache)
    documents = [f"{age} years old." for age in range(60)]
    with dask_extraction.local_cluster() as workers, distributed.Client(workers) as dask:
        first, paid = dask_extraction.extract_all(dask, client, documents)
        again, repaid = dask_extraction.extract_all(dask, client, documents[::-1])
    assert [record.age for record in first] == [record.age for record in again[::-1]] == list(range(60))
    assert (len(server.requests), paid.input_tokens, repaid.input_tokens) == (60, 60 * 30, 0)
