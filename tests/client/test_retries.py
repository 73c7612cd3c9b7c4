"""Sending again: to the same provider, and then to the next."""

import email.utils
import pickle
import time

import anyio
import httpx
import pytest

from llmbridge import (
    AdjustmentWarning,
    APIConnectionError,
    APITimeoutError,
    AuthenticationError,
    InvalidRequestError,
    LlmError,
    OverloadedError,
    ProtocolError,
    Provider,
    QuotaError,
    RateLimitError,
    ServerError,
    StreamInterruptedError,
)
from tests.support.clock import skip_ahead
from tests.support.server import KEY, PATIENCE, Exchange, closed_port_url, events, refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, Reply, error_event, gemini_segment, sse

BILLED_AND_LOST = events(Reply("Lost.").events(ANTHROPIC)[:-1])
NO_TEXT = [
    pytest.param(Reply(thinking="Hm."), "Hm.", id="reasoning"),
    pytest.param(Reply(calls=[("call_1", "tide", {"port": "Brest"})]), "tide", id="call start"),
]


@pytest.mark.parametrize("fault", [refuse(429), refuse(500), refuse(529), Exchange.reset, b"<html>"])
async def test_a_passing_fault_is_retried(server, wire, mode, waits, fault):
    assert (await mode(server.script(fault, fault, "ok").client(wire, max_retries=2).chat, "Hello.")).text == "ok"
    assert server.requests[0].body == server.requests[2].body


async def test_waits_grow_with_jitter_until_retries_are_spent(server, mode, waits):
    with pytest.raises(ServerError):
        await mode(server.script(refuse(500)).client(CHAT, max_retries=7).chat, "Hello.")
    assert len(server.requests) == 8
    assert all(least <= wait <= least + 0.25 for least, wait in zip([0.5, 1, 2, 4, 8, 8, 8], waits, strict=True))
    assert len(set(waits[-3:])) == 3


@pytest.mark.parametrize(
    "fault, seconds",
    [
        (refuse(429, headers={"retry-after": "7"}), 7),
        (refuse(429, headers={"retry-after": "7", "retry-after-ms": "1500"}), 1.5),
        (refuse(429, headers={"retry-after": "1", "retry-after-ms": "0"}), 1),
        (refuse(502, b"<html>", {"retry-after": email.utils.formatdate(0, usegmt=True)}), 0),
        (refuse(429, {"error": {"code": 429, "details": [{"retryDelay": "14.5s"}]}}), 14.5),
        (refuse(400, headers={"x-should-retry": "true", "retry-after": "1"}), 1),
    ],
)
async def test_the_servers_hint_sets_the_wait(server, wire, mode, waits, fault, seconds):
    await mode(server.script(fault, "ok").client(wire, max_retries=1).chat, "Hello.")
    assert waits == [seconds]


async def test_a_wait_of_over_a_minute_is_left_to_the_caller(server, mode, waits):
    with pytest.raises(RateLimitError) as caught:
        await mode(server.script(refuse(429, headers={"retry-after": "61"})).client(CHAT, max_retries=2).chat, "Hi.")
    assert (caught.value.retry_after, waits, len(server.requests)) == (61, [], 1)


@pytest.mark.parametrize(
    "fault",
    [
        refuse(400),
        refuse(401),
        refuse(429, {"error": {"code": "insufficient_quota"}}),
        refuse(500, None, {"x-should-retry": "false"}),
    ],
)
async def test_a_lasting_fault_is_not_retried(server, mode, fault):
    with pytest.raises(LlmError):
        await mode(server.script(fault).client(CHAT, max_retries=2).chat, "Hello.")
    assert len(server.requests) == 1


async def test_a_stream_is_retried_while_the_caller_has_seen_nothing(server, wire, mode, waits):
    client, heard = server.script(events([error_event(wire, 529)]), "ok").client(wire, max_retries=1), []
    await mode(client.stream, "Hello.", on_delta=heard.append)
    assert heard == ["ok"]


async def test_usage_covers_a_reply_that_broke_off(server, mode, waits):
    server.script(events(Reply("Lost.").events(ANTHROPIC)[:-1]), "ok")
    reply = await mode(server.client(ANTHROPIC, max_retries=1).stream, "Hello.", on_done=None)
    assert (reply.text, reply.usage.input_tokens) == ("ok", 60)


async def test_the_deadline_holds_against_keep_alives(server, any_mode, monkeypatch):
    def keep_alive(exchange):
        skip_ahead(monkeypatch, 99.7)  # only now, since a busy machine may be slow to send the request
        exchange.stream((b": ping\n\n" for _ in range(PATIENCE * 50) if not exchange.has_hung_up(0.02)), ends=False)
        if not exchange.has_hung_up(0):
            exchange.server.gave_up.set()

    with pytest.raises(APITimeoutError, match="deadline"):
        await any_mode(server.script(keep_alive).client(CHAT, max_retries=2).stream, "Hi.", on_delta=None, deadline=100)
    assert len(server.requests) == 1 and not server.gave_up.is_set()


async def test_no_wait_is_begun_that_would_pass_the_deadline(server, mode, waits):
    client = server.script(refuse(429, headers={"retry-after": "50"})).client(CHAT, max_retries=2)
    with pytest.raises(APITimeoutError) as caught:
        await mode(client.chat, "Hello.", deadline=30)
    assert not waits and isinstance(caught.value.failures[0], RateLimitError)


async def test_a_fallback_gets_a_fresh_request_and_nothing_of_the_first_provider(
    server, spare, mode, waits, monkeypatch
):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", spare.url)
    settings = {"headers": {"x-team": "blue"}, "defaults": {"max_tokens": 99}, "max_retries": 1}
    client = server.script(refuse(529)).client(ANTHROPIC, fallbacks=["gemini"], **settings)
    reply = await mode(client.chat, "Hello.", model="claude-opus-5", headers={"x-call": "green"})
    assert (reply.provider, [type(error) for error in reply.failures]) == ("gemini", [OverloadedError])
    [request] = spare.requests
    assert len(server.requests) == 2 and request.body["generationConfig"] == {"maxOutputTokens": 99}
    assert not any(word in str(request) for word in (KEY, "blue", "green", "claude"))


async def test_a_bad_request_does_not_fall_back(server, spare, mode):
    with pytest.raises(InvalidRequestError):
        await mode(server.script(refuse(400)).client(CHAT, fallbacks=[spare.client(GEMINI)]).chat, "Hello.")
    assert not spare.requests


async def test_a_request_that_would_lose_something_falls_back_under_raise(server, spare, mode):
    client = server.client(ANTHROPIC, on_unsupported="raise", fallbacks=[spare.client(CHAT)])
    assert (await mode(client.chat, "Hello.", temperature=0.5)).provider == CHAT and not server.requests


async def test_if_all_fail_the_last_error_holds_the_others(server, mode):
    down = Provider("down", base_url=closed_port_url(), default_model="large")
    with pytest.raises(APIConnectionError) as caught:
        await mode(server.script(refuse(401)).client(CHAT, fallbacks=[down]).chat, "Hello.")
    assert [type(error) for error in caught.value.failures] == [AuthenticationError]


async def test_a_provider_that_was_down_rests_for_30_seconds(server, spare, mode, monkeypatch):
    client = server.script(refuse(500), "ok").client(CHAT, fallbacks=[spare.client(GEMINI)])
    assert [(await mode(client.chat, "Hello.")).provider for _ in range(2)] == [GEMINI, GEMINI]
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 31)
    assert (await mode(client.chat, "Hello.")).provider == CHAT


async def test_a_broken_fallback_does_not_lock_out_a_provider_that_rests(server, mode):
    client = server.script(refuse(529), "ok").client(CHAT, fallbacks=[Provider("unset")])
    with pytest.raises(LlmError, match="no default model"):
        await mode(client.chat, "Hello.")
    assert (await mode(client.chat, "Hello.")).provider == CHAT


@pytest.mark.parametrize("answer, piece", NO_TEXT)
@pytest.mark.parametrize("form", ["on_event", "iteration"])
async def test_reasoning_or_a_call_that_the_caller_saw_is_not_sent_again(
    server, spare, wire, mode, waits, answer, piece, form
):
    server.script(events(answer.events_through(wire, piece)), "ok")
    client, seen = server.client(wire, max_retries=1, fallbacks=[spare.client(CHAT)]), []
    with pytest.raises(StreamInterruptedError):
        if form == "on_event":
            await mode(client.stream, "Hello.", on_event=seen.append)
        else:
            await mode.read(client, "Hello.", lambda event, stream: seen.append(event))
    assert piece in repr(seen[0]) and (len(server.requests), spare.requests) == (1, [])


@pytest.mark.parametrize("answer, piece", NO_TEXT)
async def test_output_that_no_callback_heard_does_not_prevent_a_retry(server, mode, waits, answer, piece):
    client, heard = server.script(events(answer.events_through(CHAT, piece)), "ok").client(CHAT, max_retries=1), []
    reply = await mode(client.stream, "Hello.", on_delta=heard.append, on_tool_call=lambda *call: heard.append(call))
    assert (heard, reply.reasoning, reply.tool_calls) == (["ok"], "", [])


@pytest.mark.parametrize(
    "fault, kind",
    [
        (refuse(429, {"error": {"code": "insufficient_quota"}}, {"x-should-retry": "true"}), QuotaError),
        (refuse(307, b"", {"location": "/elsewhere"}), ProtocolError),
    ],
    ids=["empty account", "redirect"],
)
async def test_what_waiting_cannot_mend_is_not_retried(server, mode, waits, fault, kind):
    with pytest.raises(kind):
        await mode(server.script(fault).client(CHAT, max_retries=2).chat, "Hello.")
    assert len(server.requests) == 1


async def test_each_segment_of_a_reply_has_its_own_retries(server, mode, waits):
    server.script(refuse(500), gemini_segment("One, "), refuse(500), "two.")
    assert (await mode(server.client(GEMINI, max_retries=1).chat, "Count.")).text == "One, two."


async def test_a_loss_is_warned_of_once_however_many_tries_it_takes(server, mode, waits):
    with pytest.warns(AdjustmentWarning) as caught:
        await mode(server.script(refuse(500), "ok").client(ANTHROPIC, max_retries=1).chat, "Hello.", temperature=0.5)
    assert [each.category for each in caught].count(AdjustmentWarning) == 1


async def test_usage_and_cost_cover_a_provider_that_was_passed_over(server, spare, mode):
    model = {"model": "claude-sonnet-4-6"}  # one that has a price
    start, *rest = Reply("Lost.").events(ANTHROPIC)
    whole = [start | {"message": start["message"] | model}, *rest]
    first, second = server.script(events(whole), events(whole[:-1])).client(ANTHROPIC), spare.client(CHAT)
    alone = [await mode(client.stream, "Hello.", on_done=None) for client in (first, second)]
    reply = await mode(first.with_options(fallbacks=[second]).stream, "Hello.", on_done=None)
    assert (reply.provider, reply.usage) == (CHAT, alone[0].usage + alone[1].usage)
    assert reply.cost() == alone[0].cost() + alone[1].cost()


async def test_an_error_has_the_usage_of_every_try(server, spare, mode, waits):
    fallback = spare.script(BILLED_AND_LOST).client(ANTHROPIC)
    client = server.script(BILLED_AND_LOST).client(ANTHROPIC, max_retries=1, fallbacks=[fallback])
    with pytest.raises(StreamInterruptedError) as caught:
        await mode(client.stream, "Hello.", on_done=None)
    assert caught.value.usage.input_tokens == 90


async def test_a_fallback_client_has_its_own_retries_and_its_waits_start_afresh(server, spare, mode, waits):
    fallback = spare.script(refuse(500), refuse(500), "ok").client(GEMINI, max_retries=2)
    reply = await mode(server.script(refuse(500)).client(CHAT, max_retries=1, fallbacks=[fallback]).chat, "Hello.")
    assert reply.provider == GEMINI
    assert all(least <= wait <= least + 0.25 for least, wait in zip([0.5, 0.5, 1], waits, strict=True))


async def test_a_fallback_client_has_its_own_policy_on_losses(server, spare, mode):
    fallback = spare.client(ANTHROPIC, on_unsupported="adjust")
    client = server.script(refuse(500)).client(CHAT, on_unsupported="raise", fallbacks=[fallback])
    assert (await mode(client.chat, "Hello.", temperature=0.5)).provider == ANTHROPIC


async def test_a_provider_that_refused_the_key_does_not_rest(server, spare, mode):
    client = server.script(refuse(401), "ok").client(CHAT, fallbacks=[spare.client(GEMINI)])
    assert [(await mode(client.chat, "Hello.")).provider for _ in range(2)] == [GEMINI, CHAT]


async def test_a_providers_rest_ends_when_it_answers(server, spare, mode):
    fallback = spare.script("ok", refuse(401), "ok").client(GEMINI)
    client = server.script(refuse(500), "ok").client(CHAT, fallbacks=[fallback])
    assert [(await mode(client.chat, "Hello.")).provider for _ in range(3)] == [GEMINI, CHAT, CHAT]


async def test_providers_that_all_rest_are_tried_in_the_order_given(server, mode):
    server.script(refuse(500), "ok", refuse(500), refuse(500), "ok")
    client = server.client(CHAT, fallbacks=[server.client(GEMINI)])
    await mode(client.chat, "Hello.")
    with pytest.raises(ServerError):
        await mode(client.chat, "Hello.")
    await mode(client.chat, "Hello.")
    assert [request.wire for request in server.requests] == [CHAT, GEMINI, GEMINI, CHAT, CHAT]


async def test_the_same_model_at_another_address_does_not_rest(server, spare, mode):
    client = server.script(refuse(500)).client(CHAT, fallbacks=[spare.client(CHAT), spare.client(GEMINI)])
    assert [(await mode(client.chat, "Hello.")).provider for _ in range(2)] == [CHAT, CHAT]
    assert len(server.requests) == 1


async def test_another_model_at_the_same_address_does_not_rest(server, spare, mode):
    client = server.script(refuse(500), "ok").client(CHAT, fallbacks=[spare.client(GEMINI)])
    await mode(client.chat, "Hello.")
    assert (await mode(client.chat, "Hello.", model="other")).provider == CHAT


async def test_a_copy_knows_who_rests_and_a_pickle_does_not(server, spare, mode):
    client = server.script(refuse(500), "ok").client(CHAT, fallbacks=[spare.client(GEMINI)])
    await mode(client.chat, "Hello.")
    assert (await mode(client.with_options(timeout=60).chat, "Hello.")).provider == GEMINI
    assert (await mode(pickle.loads(pickle.dumps(client)).chat, "Hello.")).provider == CHAT


async def test_a_wait_that_would_pass_the_deadline_falls_back_at_once(server, spare, mode, waits):
    server.script(refuse(429, headers={"retry-after": "50"}))
    reply = await mode(server.client(CHAT, max_retries=2, fallbacks=[spare.client(GEMINI)]).chat, "Hi.", deadline=30)
    assert (reply.provider, waits) == (GEMINI, [])


async def test_a_fallback_gets_only_what_is_left_of_the_deadline(server, spare, mode, waits, monkeypatch):
    fallback = spare.script(refuse(429, headers={"retry-after": "50"}), "ok").client(GEMINI, max_retries=1)

    def take_long(attempt):
        if attempt.provider == CHAT:
            skip_ahead(monkeypatch, 80)

    client = server.script(refuse(500)).client(CHAT, fallbacks=[fallback], on_attempt=take_long)
    with pytest.raises(APITimeoutError):
        await mode(client.chat, "Hello.", deadline=120)
    assert (len(spare.requests), waits) == (1, [])


async def test_a_passed_deadline_starts_no_fallback_and_rests_no_provider(server, spare, mode, monkeypatch):
    server.script(refuse(500), "ok")
    client = server.client(CHAT, fallbacks=[spare.client(GEMINI)])
    slow = client.with_options(on_attempt=lambda attempt: skip_ahead(monkeypatch, 100))
    with pytest.raises(LlmError) as caught:
        await mode(slow.chat, "Hello.", deadline=50)
    assert (caught.value.provider, spare.requests) == (CHAT, [])
    assert (await mode(client.chat, "Hello.")).provider == CHAT


async def test_the_deadline_holds_against_a_server_that_never_answers(server, any_mode):
    with pytest.raises(APITimeoutError, match="deadline"):
        await any_mode(server.script(Exchange.hang).client(CHAT).chat, "Hello.", deadline=0.1)
    assert not server.gave_up.is_set()


async def test_the_deadline_holds_against_a_stream_that_stalls_late(server, any_mode, monkeypatch):
    client = server.script(events(Reply("One, two.").events_through(CHAT, "One, "), Exchange.hang)).client(CHAT)
    with pytest.raises(APITimeoutError, match="deadline") as caught:
        await any_mode(client.stream, "Hello.", on_delta=lambda text: skip_ahead(monkeypatch, 99.7), deadline=100)
    assert caught.value.partial.text == "One, " and not server.gave_up.is_set()


async def test_the_deadline_holds_against_a_stream_that_never_pauses(server, any_mode, monkeypatch):
    chunks = [sse([event]) for event in Reply("One, two.").events(CHAT)]
    body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])

    def in_one_write(exchange):
        exchange.stream([], ends=False)
        exchange.wfile.write(body)

    client = server.script(in_one_write).client(CHAT)
    with pytest.raises(APITimeoutError, match="deadline"):
        await any_mode(client.stream, "Hello.", on_delta=lambda text: skip_ahead(monkeypatch, 101), deadline=100)


@pytest.mark.parametrize("place", ["before the reply", "in the stream"])
async def test_the_deadline_holds_on_an_async_transport_that_has_no_timeouts(server, place):
    outlasted = []

    async def stall():
        await anyio.sleep(PATIENCE)
        outlasted.append(place)

    async def body():
        yield b": ping\n\n"
        await stall()

    async def answer(request):
        if place == "before the reply":
            await stall()
        return httpx.Response(200, content=body())

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as own:
        with pytest.raises(APITimeoutError, match="deadline"):
            await server.client(CHAT, async_http_client=own).astream("Hello.", on_delta=None, deadline=0.1)
    assert not outlasted
