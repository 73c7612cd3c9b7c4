"""`map` and `amap`."""

import asyncio
import contextlib
import contextvars
import itertools
import json
import threading

import pytest
from pydantic import BaseModel

from llmbridge import (
    AdjustmentWarning,
    AuthenticationError,
    BudgetError,
    InvalidRequestError,
    LlmError,
    Meter,
    NotFoundError,
    RateLimit,
)
from llmbridge.testing import FakeClient
from tests.support.server import PATIENCE, refuse
from tests.support.wires import CHAT


class Label(BaseModel):
    topic: str


def prompt_of(exchange):
    return exchange.received.body["messages"][-1]["content"]


def echo(exchange):
    """A prompt that is a status of failure gets that status."""
    prompt = prompt_of(exchange)
    exchange.answer(refuse(int(prompt)) if prompt in ("400", "401", "403", "404") else prompt)


@pytest.fixture
def client(server):
    return server.script(echo).client(CHAT)


async def mapped(mode, client, requests, into=None, stop_after=None, **options):
    """The pairs as a dict. `into` keeps them if the loop raises."""
    pairs = {} if into is None else into

    def is_enough(key, outcome):
        pairs[key] = outcome
        return len(pairs) == stop_after

    async def loop():
        async with contextlib.aclosing(client.amap(requests, **options)) as outcomes:
            async for pair in outcomes:
                if is_enough(*pair):
                    break

    if mode.name == "sync":
        any(is_enough(*pair) for pair in client.map(requests, **options))
    else:
        await mode._await(loop)
    return pairs


def texts(pairs):
    return {key: getattr(outcome, "error_type", None) or outcome.text for key, outcome in pairs.items()}


async def test_keys_are_a_mappings_own_or_positions(client, any_mode):
    history = [{"role": "user", "content": "b"}]
    assert texts(await mapped(any_mode, client, {("x", 1): "a", None: history})) == {("x", 1): "a", None: "b"}
    assert texts(await mapped(any_mode, client, iter("abc"))) == {0: "a", 1: "b", 2: "c"}
    assert await mapped(any_mode, client, []) == {}


async def test_a_bad_row_is_its_own_error_and_options_reach_every_row(client, mode):
    rows = ['{"topic": "sport"}', "400", 7, "no JSON", "404"]
    pairs = await mapped(mode, client, rows, response_format=Label)
    assert pairs.pop(0).parsed == Label(topic="sport")
    assert texts(pairs) == {1: "invalid_request", 2: "invalid_request", 3: "invalid_output", 4: "not_found"}


async def test_a_slow_row_holds_back_no_other(server, mode):
    released = threading.Event()

    def rows():
        yield from ("slow", "a", "b", "c")
        released.set()

    def answer(exchange):
        assert prompt_of(exchange) != "slow" or released.wait(PATIENCE)
        echo(exchange)

    pairs = await mapped(mode, server.script(answer).client(CHAT), rows(), concurrency=2)
    assert list(pairs)[:3] == [1, 2, 3] and pairs[0].text == "slow"


async def test_so_many_rows_run_at_once(server, mode):
    together = threading.Barrier(10, timeout=PATIENCE)
    server.script(lambda exchange: (together.wait(), echo(exchange)))
    pairs = await mapped(mode, server.client(CHAT), ["a"] * 20, concurrency=10)
    assert list(texts(pairs).values()) == ["a"] * 20
    assert len({request.port for request in server.requests}) == 10


async def test_endless_input_is_read_lazily_and_leaving_starts_no_more(client, server, any_mode):
    numbers = itertools.count()
    await mapped(any_mode, client, (f"row {number}" for number in numbers), stop_after=5, concurrency=3)
    assert len(server.requests) <= next(numbers) <= 5 + 3


async def test_rows_that_wait_for_their_turn_are_not_sent_after_the_loop_is_left(client, server, mode):
    paced = client.with_options(rate_limit=RateLimit(requests_per_minute=200))
    await mapped(mode, paced, ["a"] * 10, stop_after=1)
    sent = len(server.requests)
    await asyncio.to_thread(paced.chat, "last")  # it is behind them all in the queue
    assert len(server.requests) <= sent + 2 < 10


async def test_an_error_for_every_row_is_raised_after_the_replies_that_are_paid_for(server, mode):
    has_arrived, is_refused, pairs = threading.Event(), threading.Event(), {}

    def answer(exchange):
        if prompt_of(exchange) == "paid":
            has_arrived.set()
            is_refused.wait(PATIENCE)
        has_arrived.wait(PATIENCE)
        echo(exchange)
        is_refused.set()

    rows = itertools.chain(["paid"], itertools.repeat("401"))
    with pytest.raises(AuthenticationError):
        await mapped(mode, server.script(answer).client(CHAT), rows, pairs, concurrency=2)
    assert texts(pairs) == {0: "paid"} and len(server.requests) <= 3


@pytest.mark.parametrize("status", ["403", "404"])
async def test_a_refusal_is_raised_only_if_the_first_twenty_rows_all_meet_it(client, mode, status):
    with pytest.raises(LlmError) as raised:
        await mapped(mode, client, itertools.repeat(status), concurrency=4)
    assert raised.value.status_code == int(status)
    assert len(await mapped(mode, client, ["a"] + [status] * 30)) == 31


async def test_a_meter_counts_the_rows_and_its_limit_ends_the_loop(client, mode):
    pairs = {}
    with Meter(max_tokens=100) as meter, pytest.raises(BudgetError):
        await mapped(mode, client, itertools.repeat("a"), pairs, concurrency=1)
    assert meter.usage.total_tokens == sum(reply.usage.total_tokens for reply in pairs.values()) >= 100


async def test_an_exception_from_the_input_is_raised_after_the_rows_before_it(client, mode):
    pairs = {}
    with pytest.raises(json.JSONDecodeError):
        await mapped(mode, client, map(json.loads, ['"a"', '"b"', "{", '"c"']), pairs)
    assert texts(pairs) == {0: "a", 1: "b"}


@pytest.mark.parametrize(
    "requests, options, named",
    [
        ("Hello.", {}, "requests"),
        ({"role": "user", "content": "a"}, {}, "one message"),
        (["a"], {"concurrency": 0}, "concurrency"),
        (["a"], {"temprature": 1}, "temprature"),
    ],
)
async def test_a_mistake_in_the_call_is_raised_before_anything_is_sent(client, server, mode, requests, options, named):
    with pytest.raises((InvalidRequestError, TypeError), match=named):
        await mapped(mode, client, requests, **options)
    assert not server.requests


async def test_no_row_is_lost_to_a_limit_even_with_no_retries(server, mode):
    numbers = itertools.count(1)
    server.script(lambda exchange: exchange.answer(refuse(429) if next(numbers) in (4, 9) else echo))
    rows = [f"row {number}" for number in range(30)]
    assert texts(await mapped(mode, server.client(CHAT), rows)) == dict(enumerate(rows))


async def test_a_fallbacks_bad_key_fails_only_the_rows_that_reach_it(server, spare, mode):
    server.script(lambda exchange: exchange.answer(refuse(500) if prompt_of(exchange) == "odd" else "ok"))
    client = server.client(CHAT, fallbacks=[spare.script(refuse(401)).client(CHAT)])
    pairs = await mapped(mode, client, ["a", "odd", "b", "c"], concurrency=1)
    assert [key for key, reply in pairs.items() if isinstance(reply, LlmError)] == [1] and len(pairs) == 4


async def test_a_malformed_row_does_not_hide_a_wrong_model(client, server, mode):
    with pytest.raises(NotFoundError):
        await mapped(mode, client, [5, *["404"] * 50], concurrency=1)
    assert len(server.requests) == 20


def test_a_budget_holds_in_a_generator_that_a_web_server_resumes(client, server):
    def body():
        with Meter(max_tokens=100):
            yield from client.map(["a"] * 30, concurrency=1)

    pairs = body()
    with pytest.raises(BudgetError):
        while contextvars.copy_context().run(next, pairs, None):
            pass
    assert len(server.requests) == 3


async def test_a_warning_points_at_the_line_that_called_map(server):
    client = server.client("openai")
    with pytest.warns(AdjustmentWarning) as warned:
        list(client.map(["Hi."], top_k=3))
        assert [pair async for pair in client.amap(["Hi."], top_k=3)]
    first, second = [each for each in warned if each.category is AdjustmentWarning]
    assert first.filename == second.filename == __file__ and second.lineno == first.lineno + 1


def test_map_reuses_its_threads_and_ends_them():
    threads = set()

    def answer(messages):
        threads.add(threading.current_thread())
        return "Yes."

    assert len(list(FakeClient(*[answer] * 40).map(["Well?"] * 40, concurrency=3))) == 40
    assert 1 <= len(threads) <= 3
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()
