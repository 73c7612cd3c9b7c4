"""Replicas: who takes a request, where a conversation stays, and what follows when one fails."""

import asyncio
import pickle

import openai
import pytest

from llmbridge import (
    Client,
    ConfigurationError,
    InvalidRequestError,
    OverloadedError,
    RateLimit,
    StreamInterruptedError,
    ToolCall,
    dump_messages,
    load_messages,
)
from llmbridge.runtime.balancer import Balancer, Replica
from llmbridge.sdk import http_client
from llmbridge.testing import FakeClient
from tests.client.test_map import mapped, texts
from tests.support.clock import jump_over_sleeps, skip_ahead
from tests.support.server import KEY, Exchange, Server, events, refuse
from tests.support.vectors import numbered, positions, vectors
from tests.support.wires import ANTHROPIC, CHAT, Reply


@pytest.fixture
def east(server):
    return server.script("east")


@pytest.fixture
def west(spare):
    return spare.script("west")


@pytest.fixture
def slept(monkeypatch):
    return jump_over_sleeps(monkeypatch)


def both(east, west, provider=CHAT, **arguments):
    return east.client(provider, replicas=[west.client(provider, **arguments)], **arguments)


def after(reply):
    return [{"role": "user", "content": "Hello."}, reply, {"role": "user", "content": "Go on."}]


async def test_idle_replicas_take_turns_and_a_limited_one_is_passed_over(east, west, mode):
    client = both(east, west)
    assert [(await mode(client.chat, "Hello.")).text for _ in range(4)] == ["east", "west"] * 2
    client = client.with_options(rate_limit=RateLimit(requests_per_minute=1))
    assert sorted([(await mode(client.chat, "Hello.")).text for _ in range(4)]) == ["east", *["west"] * 3]


def test_replicas_take_turns_under_a_coarse_clock():
    balancer, chosen = Balancer([Replica(RateLimit()), Replica(RateLimit())]), []
    for _ in range(4):
        chosen.append(balancer.choose(0, {0: 0, 1: 0}))
        balancer.replicas[chosen[-1]].begin(0)
    assert chosen == [0, 1, 0, 1]


async def test_a_stored_conversation_stays_with_its_replica_in_another_process(east, west, mode):
    client = both(east, west)
    for reply in [await mode(client.chat, "Hello.") for _ in range(2)]:
        stored = dump_messages(after(reply.message))
        assert KEY not in str(stored) and "127.0.0.1" not in str(stored)
        for other in (both(east, west), pickle.loads(pickle.dumps(client))):
            assert {(await mode(other.chat, load_messages(stored))).text for _ in range(2)} == {reply.text}


def test_so_does_one_of_plain_text_under_an_sdk(east, west):
    chat = openai.OpenAI(api_key="none", http_client=http_client(both(east, west))).chat.completions

    def ask(messages):
        return chat.create(model="any", messages=messages).choices[0].message.content

    homes = [ask([{"role": "user", "content": "Hello."}]) for _ in range(2)]
    assert homes == ["east", "west"]
    for home in homes:
        assert {ask(after({"role": "assistant", "content": home})) for _ in range(2)} == {home}


async def test_a_runs_steps_stay_together(mode):
    def look() -> str:
        """Look."""
        return "Nothing."

    other = FakeClient("west")
    client = FakeClient(ToolCall("1", "look", "{}"), ToolCall("2", "look", "{}"), "east", replicas=[other])
    assert (await mode(client.run, "Hello.", tools=[look])).text == "east" and not other.calls


async def test_a_conversation_waits_out_a_429_and_moves_at_a_failure(east, west, mode, slept):
    client = both(east, west, max_retries=2)
    history = after((await mode(client.chat, "Hello.")).message)
    east.script(refuse(429, headers={"retry-after": "3"}), "east", refuse(503), "east")
    assert (await mode(client.chat, history)).text == "east" and not west.requests
    moved = await mode(client.chat, history)
    assert moved.text == "west" and [error.error_type for error in moved.failures] == ["overloaded"]
    slept.append(60)
    assert {(await mode(client.chat, after(moved.message))).text for _ in range(2)} == {"west"}


@pytest.mark.parametrize("status", [401, 403, 404, 429, 503])
async def test_another_takes_the_work_at_once_with_no_retry(east, west, mode, slept, status):
    client = both(east.script(refuse(status)), west, max_retries=0)
    _, stream = await mode.read(client, "Hello.")
    assert stream.response.text == "west" and len(east.requests) == 1 and not slept


async def test_a_replica_rests_for_the_client_and_its_copies_and_then_comes_back(east, west, mode, monkeypatch):
    client = both(east.script(refuse(503), "east"), west)
    await mode(client.chat, "Hello.")
    assert (await mode(client.with_options(timeout=5).chat, "Hello.")).text == "west"
    skip_ahead(monkeypatch, 1)
    assert (await mode(client.chat, "Hello.")).text == "east"


def test_a_rest_doubles_with_each_failed_try_up_to_30_seconds():
    failing, now, rests = Replica(RateLimit()), 0, []
    balancer = Balancer([failing, Replica(RateLimit())])
    for _ in range(7):
        assert balancer.choose(now, {0: 0, 1: 5}) == 0
        for turn in [failing.begin(now), failing.begin(now)]:
            failing.fail(now, turn)
        rests.append(failing.rests_until - now)
        now = failing.rests_until
        assert balancer.choose(now - 0.01, {0: 0, 1: 5}, home=0) == 1
    assert rests == [1, 2, 4, 8, 16, 30, 30]
    failing.answer(failing.begin(now))
    failing.fail(now, failing.begin(now))
    assert failing.rests_until == now + 1


async def test_calls_that_wait_for_a_replica_leave_when_it_fails(east, west):
    client = both(east.script(refuse(503)), west, rate_limit=RateLimit(concurrency=1))
    client = client.with_options(replicas=[west.client(CHAT, rate_limit=RateLimit(concurrency=1))])
    replies = await asyncio.gather(*(client.achat("Hello.") for _ in range(10)))
    assert {reply.text for reply in replies} == {"west"} and len(east.requests) <= 2


async def test_a_fault_of_the_request_is_not_sent_to_another(east, west, mode):
    with pytest.raises(InvalidRequestError):
        await mode(both(east.script(refuse(400)), west).chat, "Hello.")
    assert not west.requests


async def test_nor_is_a_stream_whose_output_has_arrived(east, west, mode):
    east.script(events(Reply("It begins here").events(CHAT)[:2], then=Exchange.reset))
    with pytest.raises(StreamInterruptedError):
        await mode(both(east, west).stream, "Hello.", on_delta=lambda text: None)
    assert not west.requests


async def test_fallbacks_come_after_every_replicas_retries_and_a_replicas_own_never(east, west, mode, slept):
    own, last = FakeClient("its own"), FakeClient("last")
    replicas = [west.script(refuse(503)).client(CHAT, fallbacks=[own]), "openai/gpt-4o"]
    client = east.script(refuse(401)).client(CHAT, max_retries=2, replicas=replicas)
    with pytest.raises(OverloadedError):
        await mode(client.chat, "Hello.")
    assert (len(east.requests), len(west.requests)) == (1, 3)
    reply = await mode(client.with_options(fallbacks=[last]).chat, "Hello.")
    assert reply.text == "last" and not own.calls
    assert {error.error_type for error in reply.failures} == {"authentication", "overloaded", "configuration"}


async def test_a_bad_or_missing_key_on_one_ends_no_map(east, west, mode):
    client = east.script(refuse(401)).client(CHAT, replicas=["openai/gpt-4o", west.client(CHAT)])
    assert list(texts(await mapped(mode, client, ["Hello."] * 20, concurrency=4)).values()) == ["west"] * 20


async def test_no_other_model_answers_in_silence(east, west, mode):
    client = east.client(CHAT, replicas=[west.client(ANTHROPIC)])
    for _ in range(2):
        assert (await mode(client.chat, "Hello.", model="other")).text == "east"
    for changed in (both(east, west).with_options(model="other"), client.with_options(model="other")):
        assert {(await mode(changed.chat, "Hello.")).text for _ in range(2)} == {"east"}
    client = both(east, west)
    for _ in range(2):
        await mode(client.chat, "Hello.", model="other", headers={"x-team": "a", "x-api-key": "of east"})
    [sent] = west.requests
    assert sent.body["model"] == "other" and sent.headers["x-team"] == "a" and "x-api-key" not in sent.headers


def test_a_replica_that_names_no_model_has_the_clients(east, west, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", west.url)
    east.script(refuse(503)).client("azure", model="ours", base_model="gpt-4o", replicas=["openai"]).chat("Hello.")
    assert west.requests[0].body["model"] == "gpt-4o"


async def test_embed_uses_only_those_with_its_model_and_the_cache_finds_each_vector(east, west, mode, tmp_path):
    with Server() as north:
        replicas = [north.client("gemini", model="other-embedding"), west.script(vectors).client("gemini")]
        client = east.script(vectors).client("gemini", replicas=replicas, response_cache=tmp_path / "replies.db")
        for _ in range(2):
            assert positions(await mode(client.embed, numbered(400), concurrency=1)) == list(range(400))
        assert (len(east.requests), len(west.requests), len(north.requests)) == (2, 2, 0)


def test_an_sdks_embeddings_with_fields_of_their_own_use_replicas(east, west):
    client = both(east.script(refuse(503)), west.script(vectors), "openai", model="text-embedding-3-small")
    sdk = openai.OpenAI(api_key="none", http_client=http_client(client))
    assert sdk.embeddings.create(model="text-embedding-3-small", input=["text 7"], user="ann").data[0].embedding[0] == 7


async def test_a_reply_is_cached_under_the_replica_that_gave_it(east, west, mode, tmp_path):
    cache = {"response_cache": tmp_path / "replies.db"}
    client = both(east.script(refuse(503), "east"), west, **cache)
    assert [(await mode(client.chat, "Hello.")).cached for _ in range(2)] == [False, True]
    assert (await mode(west.client(CHAT, **cache).chat, "Hello.")).cached
    assert not (await mode(east.client(CHAT, **cache).chat, "Hello.")).cached


async def test_a_repair_holds_for_its_own_replica_alone(east, west, mode):
    refusal = {"error": {"message": "Unsupported parameter: 'seed'", "param": "seed"}}
    client = both(east.script(refuse(400, refusal), "east"), west, on_unsupported="adjust")
    for _ in range(4):
        await mode(client.chat, "Hello.", seed=1)
    assert ["seed" in each.body for each in east.requests + west.requests] == [True, False, False, True, True]


async def test_batches_and_counts_use_the_client_itself(mode, tmp_path):
    other = FakeClient("west")
    client = FakeClient("east", "east", "east", replicas=[other], response_cache=tmp_path / "replies.db")
    assert list(texts(await mapped(mode, client, ["a", "b"], batch=True)).values()) == ["east"] * 2
    await mode(client.count_tokens, "Hello.")
    assert not other.calls


@pytest.mark.parametrize("argument", ["fallbacks", "replicas"])
def test_one_that_is_named_on_the_same_cloud_keeps_the_region_and_the_project(east, west, monkeypatch, argument):
    monkeypatch.setattr("llmbridge.runtime.auth.google.GoogleAuth.sign", lambda *arguments: iter(()))
    monkeypatch.setattr("llmbridge.translation.hosts.vertex._origin", lambda region: f"{west.url}/{region}")
    place = {"region": "europe-west4", "project": "ours", argument: ["vertex/gemini-2.5-pro"]}
    assert east.script(refuse(503)).client("vertex", model="gemini-2.5-pro", **place).chat("Hello.").text == "west"
    assert (
        "/europe-west4/" in west.requests[0].path and "/projects/ours/locations/europe-west4/" in west.requests[0].path
    )


def test_an_arn_keeps_its_own_region_and_replicas_must_be_a_list():
    Client("bedrock/m", region="us-east-1", fallbacks=["bedrock/arn:aws:bedrock:us-west-2:1:inference-profile/m"])
    with pytest.raises(ConfigurationError, match="replicas must be a list"):
        Client("openai", replicas="azure")


async def test_a_call_has_the_clients_defaults_at_every_replica(east, west, mode):
    replica = west.client(CHAT, defaults={"seed": 2})
    client = east.client(CHAT, replicas=[replica], defaults={"system": "Be brief.", "seed": 1})
    for _ in range(2):
        await mode(client.chat, "Hello.")
    assert west.requests[0].body == east.requests[0].body | {"seed": 2}


async def test_a_copy_changes_what_its_replicas_had_in_common_with_it(east, west, mode):
    client = both(east, west, defaults={"system": "Be brief.", "seed": 1})
    french = pickle.loads(pickle.dumps(client.with_options(defaults={"system": "Speak French."})))
    for each in (french, french, client, client):
        await mode(each.chat, "Hello.")
    assert [request.body for request in west.requests] == [request.body for request in east.requests]


async def test_no_replica_loses_what_the_client_refuses_to_lose(east, west, mode):
    built = east.client("groq/any", replicas=[west.client("groq/any")], on_unsupported="raise")
    copied = both(east, west, "groq/any", on_unsupported="adjust").with_options(on_unsupported="raise")
    for strict in (built, built, copied, copied):
        with pytest.raises(InvalidRequestError, match="top_k"):
            await mode(strict.chat, "Hello.", top_k=3)
