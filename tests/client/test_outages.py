"""`map` and `embed` wait out an outage, and tell it from rows that fail alone."""

import time

import pytest

from llmbridge import LlmError, OverloadedError, ServerError
from tests.client.test_map import mapped, prompt_of, texts
from tests.support.clock import jump_over_sleeps
from tests.support.server import refuse
from tests.support.vectors import numbered, positions, vectors
from tests.support.wires import CHAT

ROWS = [f"row {number}" for number in range(40)]


@pytest.fixture
def slept(monkeypatch):
    return jump_over_sleeps(monkeypatch)


def echo(exchange):
    exchange.answer(refuse(503) if prompt_of(exchange) == "bad" else prompt_of(exchange))


def down_for(seconds, usual=echo, headers=None):
    """An answer that fails for so long from its first use."""
    began = []

    def answer(exchange):
        began.append(time.monotonic())
        exchange.answer(refuse(503, headers=headers) if time.monotonic() < began[0] + seconds else usual)

    return answer


@pytest.mark.parametrize("concurrency, max_retries", [(1, 0), (1, 2), (4, 0), (4, 2)])
async def test_a_map_goes_on_when_the_provider_is_back(server, mode, slept, concurrency, max_retries):
    client = server.script(*[echo] * 10, down_for(200)).client(CHAT, max_retries=max_retries)
    assert texts(await mapped(mode, client, ROWS, concurrency=concurrency)) == dict(enumerate(ROWS))
    assert len(server.requests) < len(ROWS) + 35 * (max_retries + 1)


async def test_after_ten_minutes_it_raises_and_has_not_used_up_its_input(server, mode, slept):
    client, unread, pairs = server.script(*[echo] * 10, refuse(503)).client(CHAT), iter(ROWS), {}
    with pytest.raises(OverloadedError, match="for 10 minutes"):
        await mapped(mode, client, unread, into=pairs, concurrency=4)
    assert len(pairs) == 10 and not any(isinstance(each, LlmError) for each in pairs.values())
    assert len(list(unread)) == len(ROWS) - 10 - 8 and 570 < sum(slept) <= 600


async def test_a_provider_that_never_answered_is_not_waited_for(server, mode, slept):
    pairs = await mapped(mode, server.script(refuse(503)).client(CHAT), ROWS, concurrency=2)
    assert set(texts(pairs).values()) == {"overloaded"} and not slept


@pytest.mark.parametrize("rows", [["a", "bad", "b"], ["a", "b", "bad"], ["a", "bad", "b", "bad", "c"]])
async def test_a_row_that_fails_alone_is_no_outage(server, mode, slept, rows):
    pairs = await mapped(mode, server.script(echo).client(CHAT), rows, concurrency=1)
    assert texts(pairs) == {key: "overloaded" if row == "bad" else row for key, row in enumerate(rows)}
    assert len(server.requests) == len(rows) and not slept


async def test_bad_rows_side_by_side_do_not_end_the_map(server, mode, slept):
    rows = ["a", "bad", "bad", "bad", "b", "c"]
    pairs = await mapped(mode, server.script(echo).client(CHAT), rows, concurrency=1)
    assert texts(pairs) == {key: "overloaded" if row == "bad" else row for key, row in enumerate(rows)}
    assert sum(slept) < 5


async def test_a_server_that_forbids_retries_is_not_waited_for(server, mode, slept):
    client = server.script(echo, refuse(503, headers={"x-should-retry": "false"})).client(CHAT)
    assert len(await mapped(mode, client, ROWS, concurrency=1)) == len(server.requests) == len(ROWS) and not slept


async def test_a_row_is_not_held_past_its_deadline(server, mode, slept):
    client = server.script(echo, refuse(503)).client(CHAT)
    pairs = await mapped(mode, client, ROWS[:4], concurrency=1, deadline=20)
    first, *others = texts(pairs).values()
    assert first == "row 0" and len(others) == 3 and sum(slept) < 25
    assert set(others) <= {"overloaded", "timeout"}  # a probe may be under way as its deadline passes


async def test_a_probe_waits_as_long_as_the_server_asks(server, mode, slept):
    client = server.script(echo, down_for(100, headers={"retry-after": "120"})).client(CHAT)
    assert texts(await mapped(mode, client, ROWS[:5], concurrency=1)) == dict(enumerate(ROWS[:5])) and slept == [120]


async def test_embed_goes_on_too_or_raises_with_what_it_has(server, mode, slept):
    client = server.script(vectors, down_for(200, vectors)).client("gemini")
    assert positions(await mode(client.embed, numbered(500), concurrency=1)) == list(range(500))
    server.script(vectors, refuse(500))
    with pytest.raises(ServerError, match="for 10 minutes") as caught:
        await mode(client.embed, numbered(500), concurrency=1)
    assert sum(vector is not None for vector in caught.value.vectors) == 100
