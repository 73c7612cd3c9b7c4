"""`RateLimit` on a client. How well it finds a limit is tested on a simulated clock, in runtime/test_pacing.py."""

import asyncio
import contextlib
import pickle
import threading
import time

import pytest

from llmbridge import APITimeoutError, BudgetError, ConfigurationError, Meter, QuotaError, RateLimit, RateLimitError
from tests.support.server import PATIENCE, refuse
from tests.support.wires import CHAT, Reply, sse

SOON = 0.1


def one_at_a_time(server):
    return server.client(CHAT, rate_limit=RateLimit(concurrency=1))


@pytest.mark.parametrize("name", ["requests_per_minute", "tokens_per_minute", "concurrency"])
@pytest.mark.parametrize("value", [0, -1, "60", True, float("nan")])
def test_a_bad_ceiling_is_named(name, value):
    with pytest.raises(ConfigurationError, match=name):
        RateLimit(**{name: value})


async def test_threads_loops_and_clients_share_one_ceiling(server):
    slots, limit = threading.Semaphore(2), RateLimit(concurrency=2)

    def answer(exchange):
        if not slots.acquire(blocking=False):
            return exchange.answer(refuse(400))
        time.sleep(0.01)
        slots.release()
        return exchange.answer("ok")

    first, second = (server.script(answer).client(CHAT, rate_limit=limit) for _ in range(2))
    calls = [asyncio.to_thread(first.chat, "Hi.") for _ in range(4)] + [second.achat("Hi.") for _ in range(4)]
    calls += [asyncio.to_thread(asyncio.run, first.achat("Hi.")) for _ in range(4)]
    assert [reply.text for reply in await asyncio.gather(*calls)] == ["ok"] * 12


async def test_calls_go_in_order_of_arrival_and_a_cancelled_one_gives_up_its_place(server):
    client = one_at_a_time(server)
    async with client.astream("first") as stream:
        await anext(aiter(stream))
        calls = [asyncio.create_task(client.achat(prompt, deadline=PATIENCE)) for prompt in "abcd"]
        await asyncio.sleep(0.01)
        calls.pop(0).cancel()
    await asyncio.gather(*calls)
    assert [request.body["messages"][0]["content"] for request in server.requests] == ["first", "b", "c", "d"]


@pytest.mark.parametrize("cancelled", ["a", "b", "c", "abc"])
async def test_a_call_cancelled_anywhere_in_the_queue_takes_no_turn(server, cancelled):
    client = one_at_a_time(server)
    async with client.astream("first") as stream:
        await anext(aiter(stream))
        calls = {prompt: asyncio.create_task(client.achat(prompt, deadline=PATIENCE)) for prompt in "abc"}
        await asyncio.sleep(0)
        for prompt in cancelled:
            calls[prompt].cancel()
        await asyncio.wait([calls.pop(prompt) for prompt in cancelled])
    await asyncio.gather(*calls.values(), client.achat("last", deadline=PATIENCE))
    assert [request.body["messages"][0]["content"] for request in server.requests] == ["first", *calls, "last"]


@pytest.mark.parametrize("ceiling", [{"requests_per_minute": 1}, {"tokens_per_minute": 30}])
async def test_waiting_counts_toward_the_deadline(server, any_mode, ceiling):
    client = server.client(CHAT, rate_limit=RateLimit(**ceiling))
    await any_mode(client.chat, "Hi.")
    with pytest.raises(APITimeoutError, match="rate limit"):
        await any_mode(client.chat, "Hi.", deadline=SOON)
    assert len(server.requests) == 1


async def test_a_stream_holds_its_place_until_it_ends(server, mode):
    client = one_at_a_time(server)
    async with mode.block(client, "Hi.") as stream:
        await mode.take(stream, 1)
        with pytest.raises(APITimeoutError):
            await mode(client.chat, "Hi.", deadline=SOON)
    assert (await mode(client.chat, "Hi.", deadline=PATIENCE)).text == "ok"


async def test_a_tool_may_call_the_same_client(server, mode):
    client = one_at_a_time(server.script(Reply(calls=[("call_1", "ask", {})]), "inner", "outer"))

    def ask() -> str:
        """Ask a model."""
        return client.chat("Hi.", deadline=PATIENCE).text

    assert (await mode(client.run, "Hi.", tools=[ask])).text == "outer"


@pytest.mark.parametrize(
    "headers",
    [
        {"x-ratelimit-limit-requests": 2, "x-ratelimit-remaining-requests": 0, "x-ratelimit-reset-requests": "1m0s"},
        {"x-ratelimit-limit-tokens": 60, "x-ratelimit-remaining-tokens": 0, "x-ratelimit-reset-tokens": "60"},
        {"anthropic-ratelimit-input-tokens-limit": 60, "anthropic-ratelimit-input-tokens-remaining": 0},
        {"x-ratelimit-limit-req-minute": 2, "x-ratelimit-remaining-req-minute": 0},
    ],
)
async def test_headers_that_leave_no_room_hold_the_next_call(server, mode, headers):
    server.script(lambda exchange: exchange.send(200, Reply("ok").body(CHAT), headers))
    client = server.client(CHAT, rate_limit=RateLimit())
    await mode(client.chat, "Hi.")
    with pytest.raises(APITimeoutError):
        await mode(client.chat, "Hi.", deadline=SOON)
    assert len(server.requests) == 1


@pytest.mark.parametrize("older, newer", [(49, 0), (0, 49)])
async def test_an_older_answer_that_ends_last_does_not_overwrite_a_newer_ones_headers(server, mode, older, newer):
    def with_room(remaining, kind, content):
        stated = {"limit": 50, "remaining": remaining, "reset": "23h"}
        headers = {f"x-ratelimit-{name}-requests": value for name, value in stated.items()}
        return lambda exchange: exchange.send(200, content, headers | {"content-type": kind})

    slow = with_room(older, "text/event-stream", sse(Reply("ok").events(CHAT)))
    quick = with_room(newer, "application/json", Reply("ok").body(CHAT))
    client = server.script(slow, quick, "ok").client(CHAT, rate_limit=RateLimit(), defaults={"deadline": PATIENCE})
    async with mode.block(client, "Older.") as stream:
        await mode.take(stream, 1)
        await mode(client.chat, "Newer.")
        await mode.take(stream)
    with contextlib.nullcontext() if newer else pytest.raises(QuotaError):
        await mode(client.chat, "Hi.")
    assert len(server.requests) == (3 if newer else 2)


@pytest.mark.parametrize("value", ["-1", "", "nan", "many"])
def test_headers_that_say_nothing_are_ignored(server, value):
    headers = {f"x-ratelimit-{name}-requests": value for name in ("limit", "remaining", "reset")}
    server.script(lambda exchange: exchange.send(200, Reply("ok").body(CHAT), headers))
    client = server.client(CHAT, rate_limit=RateLimit())
    assert [client.chat("Hi.", deadline=PATIENCE).text for _ in range(2)] == ["ok", "ok"]


async def test_one_429_slows_every_caller_but_no_fallback(server, spare, mode):
    limit = RateLimit()
    client = server.script(refuse(429, headers={"retry-after": 30}), "ok").client(CHAT, rate_limit=limit)
    assert (await mode(client.with_options(fallbacks=[spare.client(CHAT)]).chat, "Hi.", deadline=PATIENCE)).text == "ok"
    with pytest.raises(APITimeoutError):
        await mode(server.client(CHAT, rate_limit=limit).chat, "Hi.", deadline=SOON)
    assert len(server.requests) == 1


async def test_a_429_uses_up_a_retry_if_nothing_gets_through(server, mode, waits):
    client = server.script(refuse(429)).client(CHAT, rate_limit=RateLimit(), max_retries=1)
    with pytest.raises(RateLimitError):
        await mode(client.chat, "Hi.")
    assert len(server.requests) == 2


async def test_a_429_that_follows_an_answer_uses_up_no_retry(server, mode, waits):
    client = server.script("One.", refuse(429), "Two.", refuse(429)).client(CHAT, rate_limit=RateLimit(), max_retries=0)
    assert [(await mode(client.chat, "Hi.")).text for _ in range(2)] == ["One.", "Two."]
    with pytest.raises(RateLimitError):
        await mode(client.chat, "Hi.")
    assert len(server.requests) == 5


def test_a_map_ends_when_the_provider_closes_for_hours(server):
    client = server.script(refuse(429, headers={"retry-after": 7200})).client(CHAT)
    with pytest.raises(QuotaError) as raised:
        list(client.map(["Hi."] * 1000, concurrency=4))
    assert raised.value.retry_after > 7000 and len(server.requests) < 20


def test_a_pickled_one_keeps_its_ceilings_and_starts_afresh(server):
    client = server.client(CHAT, rate_limit=RateLimit(requests_per_minute=1))
    client.chat("Hi.")
    copy = pickle.loads(pickle.dumps(client))
    assert copy.chat("Hi.", deadline=PATIENCE).text == "ok"
    with pytest.raises(APITimeoutError):
        copy.chat("Hi.", deadline=SOON)


@pytest.mark.parametrize("change", ["api_key", "credentials", "base_url", "headers"])
def test_a_copy_with_another_key_or_address_keeps_the_ceilings_and_starts_afresh(server, spare, change):
    other = {"api_key": "other", "credentials": lambda: "other", "base_url": spare.url}
    changes = {change: other.get(change, {"Authorization": "Bearer other"})}
    limit = RateLimit(requests_per_minute=1)
    client = server.client(CHAT, rate_limit=limit)
    client.chat("Hi.")
    copy = client.with_options(**changes)
    assert copy.chat("Hi.", deadline=PATIENCE).text == "ok"
    same_account = client.with_options(base_url=f"{server.url}/", timeout=5)
    for waiting in (copy, same_account, client.with_options(rate_limit=limit, **changes)):
        with pytest.raises(APITimeoutError):
            waiting.chat("Hi.", deadline=0.02)


async def test_headers_that_close_a_model_for_hours_raise_and_spare_other_models(server, mode):
    used_up = {"limit": 50, "remaining": 0, "reset": "23h59m"}
    headers = {f"x-ratelimit-{name}-requests": value for name, value in used_up.items()}
    server.script(lambda exchange: exchange.send(200, Reply("ok").body(CHAT), headers))
    client = server.client(CHAT, rate_limit=RateLimit(), defaults={"deadline": PATIENCE})
    await mode(client.chat, "Hi.")
    with pytest.raises(QuotaError) as raised:
        await mode(client.chat, "Hi.")
    assert raised.value.retry_after > 1000 and len(server.requests) == 1
    assert (await mode(client.chat, "Hi.", model="gpt-4.1-nano")).text == "ok"


async def test_output_counts_against_a_ceiling_before_any_reply_has_ended(server, mode):
    client = server.client(CHAT, rate_limit=RateLimit(tokens_per_minute=10_000), defaults={"max_tokens": 5000})
    async with mode.block(client, "Hi.") as stream:
        await mode.take(stream, 1)
        with pytest.raises(APITimeoutError):
            await mode(client.chat, "Hi.", deadline=SOON)
    assert len(server.requests) == 1


async def test_a_call_over_budget_does_not_wait_for_its_turn(server, mode):
    client = server.client(CHAT, rate_limit=RateLimit(requests_per_minute=1))
    with Meter(max_tokens=1):
        await mode(client.chat, "Hi.")
        with pytest.raises(BudgetError):
            await mode(client.chat, "Hi.", deadline=PATIENCE)


@pytest.mark.parametrize("ceiling", [{"concurrency": 1}, {"requests_per_minute": 1200}])
@pytest.mark.parametrize("in_threads", [False, True])
async def test_a_sync_call_on_an_event_loop_passes_the_tasks_that_it_blocks(server, ceiling, in_threads):
    client = server.client(CHAT, rate_limit=RateLimit(**ceiling), defaults={"deadline": 5})
    tasks = [asyncio.create_task(client.achat("task")) for _ in range(8)]
    await asyncio.sleep(0)
    replies = [reply for _, reply in client.map(["sync"] * 2)] if in_threads else [client.chat("sync")]
    assert {reply.text for reply in (*replies, *await asyncio.gather(*tasks))} == {"ok"}


async def test_it_says_how_soon_a_request_could_go(server):
    limit = RateLimit(requests_per_minute=2)
    client = server.client(CHAT, rate_limit=limit)
    assert limit.seconds_until_turn() == 0
    await client.achat("Hi.")
    assert 15 < limit.seconds_until_turn() <= 30
    waiting = asyncio.create_task(client.achat("Hi."))
    await asyncio.sleep(0)
    assert 45 < limit.seconds_until_turn() <= 60
    waiting.cancel()
