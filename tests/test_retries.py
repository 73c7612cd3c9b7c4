"""Sending again: to the same provider, and then to the next."""

import email.utils
import time

import pytest

from llmbridge import (
    APIConnectionError,
    APITimeoutError,
    AuthenticationError,
    InvalidRequestError,
    LlmError,
    OverloadedError,
    Provider,
    RateLimitError,
    ServerError,
)

from .support.server import KEY, PATIENCE, Exchange, closed_port_url, events, refuse
from .support.wires import ANTHROPIC, CHAT, GEMINI, Reply, error_event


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


async def test_the_deadline_holds_against_keep_alives(server, any_mode):
    def keep_alive(exchange):
        exchange.stream((b": ping\n\n" for _ in range(PATIENCE * 50) if not exchange.has_hung_up(0.02)), ends=False)

    with pytest.raises(APITimeoutError, match="deadline"):
        await any_mode(server.script(keep_alive).client(CHAT, max_retries=2).stream, "Hi.", on_delta=None, deadline=0.3)
    assert len(server.requests) == 1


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
