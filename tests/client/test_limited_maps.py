"""A whole `amap` against a provider that refuses it in several ways, on a clock that jumps over every wait."""

import asyncio
import contextlib
import random
import selectors
import time

import httpx
import pytest

from llmbridge import Client, RateLimit, RateLimitError
from tests.runtime.simulation import Bucket
from tests.support.wires import ANTHROPIC, CHAT, Reply

ANSWER = Reply("ok").body(CHAT)


def refusal(message="Too many requests.", **headers):
    return httpx.Response(429, json={"error": {"message": message}}, headers=headers)


@pytest.fixture
def mapped(monkeypatch):
    """Gives each row's outcome with the second at which it came."""
    now = [0.0]

    class Selector(selectors.SelectSelector):
        def select(self, timeout=None):
            now[0] += max(timeout or 0, 1e-6)
            return super().select(0)

    async def outcomes(handler, rows, target="openai-chat/m", rate_limit=None, **options):
        http = httpx.AsyncClient(transport=httpx.MockTransport(handler))
        client = Client(
            target, api_key="key", base_url="http://127.0.0.1:9", async_http_client=http, rate_limit=rate_limit
        )
        return [(outcome, now[0]) async for _, outcome in client.amap(rows, **options)]

    with monkeypatch.context() as patch, contextlib.closing(asyncio.SelectorEventLoop(Selector())) as loop:
        patch.setattr(time, "monotonic", lambda: now[0])
        yield lambda *arguments, **options: loop.run_until_complete(outcomes(*arguments, **options))


@pytest.mark.parametrize("wait", [{}, {"retry-after": "30"}])
@pytest.mark.parametrize("refused", [range(20, 120, 20), range(40, 50)], ids=["apart", "together"])
def test_rows_that_are_always_refused_hold_up_no_other(mapped, refused, wait):
    async def handler(request):
        if b"too big" in request.content:
            return refusal(**wait)
        await asyncio.sleep(1)
        return httpx.Response(200, json=ANSWER)

    outcomes = mapped(handler, ["too big" if row in refused else "fine" for row in range(200)])
    answered = [second for outcome, second in outcomes if not isinstance(outcome, RateLimitError)]
    assert len(answered) == 200 - len(refused) and max(answered) < 12
    assert outcomes[-1][1] < 200


def test_an_unlucky_row_is_not_lost_where_others_pass_on_a_retry(mapped):
    refusals_left = {b"once": 1, b"often": 9}

    async def handler(request):
        for word in refusals_left:
            if word in request.content and refusals_left[word]:
                refusals_left[word] -= 1
                return refusal()
        await asyncio.sleep(1)
        return httpx.Response(200, json=ANSWER)

    outcomes = mapped(handler, ["fine"] * 20 + ["once"] + ["fine"] * 20 + ["often"] + ["fine"] * 60, concurrency=8)
    assert [outcome.text for outcome, _ in outcomes] == ["ok"] * 102


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_row_that_waits_lends_its_place_and_no_more_run_at_once(mapped, concurrency):
    running, crowds = [], []

    async def handler(request):
        running.append(request)
        crowds.append(len(running))
        await asyncio.sleep(0.01 if b"too big" in request.content else 1)
        running.remove(request)
        return refusal(**{"retry-after": "30"}) if b"too big" in request.content else httpx.Response(200, json=ANSWER)

    outcomes = mapped(handler, ["fine"] * 10 + (["too big"] + ["fine"] * 10) * 5, concurrency=concurrency)
    answered = [second for outcome, second in outcomes if not isinstance(outcome, RateLimitError)]
    assert len(answered) == 60 and max(answered) < 1.2 * 60 / concurrency and max(crowds) == concurrency


def test_a_map_raises_after_ten_minutes_of_429s(mapped):
    requests = []

    async def handler(request):
        requests.append(request)
        return refusal(**{"retry-after": "30"}) if len(requests) > 10 else httpx.Response(200, json=ANSWER)

    with pytest.raises(RateLimitError, match="for 10 minutes"):
        mapped(handler, ["Hi."] * 20, concurrency=8)
    assert 600 <= time.monotonic() < 700


@pytest.mark.parametrize("is_wait_stated", [False, True])
def test_a_short_job_under_a_limit_by_the_clock_wastes_few_requests(mapped, is_wait_stated):
    minutes = []

    async def handler(request):
        minute, second = divmod(time.monotonic(), 60)
        minutes.append(minute)
        if minutes.count(minute) > 15:
            return refusal(**{"retry-after": str(60 - int(second))} if is_wait_stated else {})
        await asyncio.sleep(0.3)
        return httpx.Response(200, json=ANSWER)

    assert [outcome.text for outcome, _ in mapped(handler, ["Hi."] * 60)] == ["ok"] * 60 and len(minutes) < 1.3 * 60


@pytest.mark.parametrize("slots, concurrency", [(1, 4), (3, 8)])
def test_no_row_is_lost_to_new_rows_that_take_every_free_slot(mapped, slots, concurrency):
    taken = asyncio.Semaphore(slots)

    async def handler(request):
        if taken.locked():
            return refusal()
        async with taken:
            await asyncio.sleep(2)
        return httpx.Response(200, json=ANSWER)

    outcomes = mapped(handler, ["Hi."] * 150, concurrency=concurrency)
    assert [outcome.text for outcome, _ in outcomes] == ["ok"] * 150


@pytest.mark.parametrize("seed", range(6))
def test_no_row_is_lost_when_a_large_bucket_runs_out(mapped, seed):
    bucket, chance = Bucket(1, holds=60, says="retry-after"), random.Random(seed)

    async def handler(request):
        await asyncio.sleep(chance.uniform(0.01, 0.05))
        is_admitted, _, wait = bucket.admit(time.monotonic())
        await asyncio.sleep(chance.uniform(0.5, 1.5) if is_admitted else 0.02)
        return httpx.Response(200, json=ANSWER) if is_admitted else refusal(**{"retry-after": str(wait)})

    assert [outcome.text for outcome, _ in mapped(handler, ["Hi."] * 150)] == ["ok"] * 150


def test_a_request_that_is_too_large_for_any_pace_slows_no_other(mapped):
    async def handler(request):
        too_large = refusal("The input or output tokens must be reduced.")
        return too_large if b"too big" in request.content else httpx.Response(200, json=ANSWER)

    assert mapped(handler, ["too big"] * 30 + ["fine"], concurrency=1)[-1][1] < 1


@pytest.mark.parametrize("rows", [16, 31])
def test_the_last_row_waits_for_the_next_minute(mapped, rows):
    minutes = []

    async def handler(request):
        minutes.append(time.monotonic() // 60)
        if minutes.count(minutes[-1]) > 15:
            return refusal()
        await asyncio.sleep(0.3)
        return httpx.Response(200, json=ANSWER)

    assert [outcome.text for outcome, _ in mapped(handler, ["Hi."] * rows)] == ["ok"] * rows


@pytest.mark.parametrize("until, failed", [(100, 0), (10_000, 8)])
def test_rows_wait_two_minutes_while_others_take_all_the_room(mapped, until, failed):
    async def handler(request):
        return refusal() if time.monotonic() < until else httpx.Response(200, json=ANSWER)

    outcomes = mapped(handler, ["Hi."] * 8, concurrency=4)
    assert sum(isinstance(outcome, RateLimitError) for outcome, _ in outcomes) == failed


@pytest.mark.parametrize("stated", [True, False], ids=["headers", "ceiling"])
@pytest.mark.parametrize("target, are_counted", [("anthropic/m", False), ("groq/m", False), ("openai-chat/m", True)])
def test_cache_reads_count_as_the_vendor_counts_them(mapped, target, are_counted, stated):
    usage = {"prompt_tokens": 10_010, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 10_000}}
    answer = ANSWER | {"usage": usage}
    if target == "anthropic/m":
        usage = {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 10_000}
        answer = Reply("ok").body(ANTHROPIC) | {"usage": usage}
    headers = {f"x-ratelimit-{name}-tokens": "30000" for name in ("limit", "remaining") if stated}

    async def handler(request):
        await asyncio.sleep(1)
        return httpx.Response(200, json=answer, headers=headers)

    limit = RateLimit(tokens_per_minute=None if stated else 30_000)
    outcomes = mapped(handler, ["Hi."] * 12, target, limit, max_tokens=10, concurrency=4)
    assert (outcomes[-1][1] > 4) == are_counted
