"""A response cache answers a call that was made before, and no other call."""

import asyncio
import json
from pathlib import Path

import anthropic
import openai
import pytest
from pydantic import BaseModel, field_validator

from llmbridge import (
    AdjustmentWarning,
    APITimeoutError,
    ChatMessage,
    Client,
    ConfigurationError,
    ContextLengthError,
    Image,
    InvalidOutputError,
    LlmError,
    Meter,
    ModelProfile,
    Price,
    RateLimit,
    ResponseCache,
    Summary,
    Tool,
    UnsupportedError,
    WebSearch,
    dump_messages,
)
from llmbridge.sdk import http_client
from llmbridge.testing import FakeClient
from tests.support.cited import Cited, Scored
from tests.support.histories import PNG
from tests.support.server import KEY, PATIENCE, Exchange, events, refuse
from tests.support.wires import ALL_WIRES, ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply

from .test_map import mapped, texts

SAMPLE = Path(__file__).parents[1] / "samples" / "response-cache-v1.json"
PRICED = ModelProfile(price=Price(2, 10))
LONG = [*(ChatMessage(role, "tide " * 200) for role in ["user", "assistant"] * 4), ChatMessage("user", "What next?")]


class Entries(dict):
    set = dict.__setitem__


class Label(BaseModel):
    topic: str


def weather(city: str) -> str:
    """Today's weather, from the pelican station."""
    return "The marmot says sunny."


def no_key():
    raise AssertionError("a key was asked for")


@pytest.fixture
def entries():
    return Entries()


@pytest.fixture
def cache(entries):
    return ResponseCache(entries)


@pytest.fixture
def offline(entries):
    return ResponseCache(entries, offline=True)


@pytest.mark.parametrize("wire", ALL_WIRES)
async def test_a_reply_serves_plain_and_streamed_calls_with_no_key_and_at_no_cost(mode, wire, server, cache):
    server.script(Reply("Let me look.", [("call_1", "weather", {"city": "Oslo"})], "Hm."))
    client = server.client(wire, response_cache=cache, profile=PRICED)
    paid = await mode(client.chat, "Weather?", tools=[weather])
    live_events, _ = await mode.read(client, "And now?", tools=[weather])

    later = client.with_options(api_key=no_key, on_attempt=pytest.fail)
    hit = await mode(later.chat, "Weather?", tools=[weather])
    assert (paid.cached, hit.cached, hit.cost()) == (False, True, 0) and paid.cost() > 0
    assert (hit, hit.id, hit.model, hit.provider) == (paid, paid.id, paid.model, paid.provider)
    assert dump_messages([hit]) == dump_messages([paid])
    seen, _ = await mode.read(later, "Weather?", tools=[weather])
    assert list(dict.fromkeys(map(type, seen))) == list(dict.fromkeys(map(type, live_events)))
    assert seen[-1].response == paid and seen[-1].response.cached
    assert (await mode(later.chat, "And now?", tools=[weather])) == live_events[-1].response
    assert len(server.requests) == 2


def test_citations_and_logprobs_are_kept(server, cache):
    client = server.script(Cited(), Scored()).client(RESPONSES, model="gpt-4.1", response_cache=cache)
    cited, hit = (client.chat("News?", tools=[WebSearch()]) for _ in range(2))
    assert hit.cached and hit.citations == cited.citations != []
    scored, hit = (client.chat("Yes?", logprobs=2) for _ in range(2))
    assert hit.cached and hit.logprobs == scored.logprobs != []


def test_all_that_changes_the_question_tells_entries_apart(server, spare, cache):
    client = server.client(CHAT, response_cache=cache, on_unsupported="adjust")
    options = [
        *({}, {"sample": 1}, {"system": "Be brief."}, {"temperature": 0}, {"model": "gpt-4.1-mini"}),
        *({"headers": {"x-beta": "1"}}, {"provider_options": {CHAT: {"user": "a"}}}, {"tools": [weather]}),
        *({"tools": [Tool("weather", "Another.")]}, {"tools": [WebSearch(1)]}, {"tools": [WebSearch(2)]}),
    ]
    others = [
        spare.client(CHAT, response_cache=cache),
        server.client(RESPONSES, model="gpt-4.1", response_cache=cache),
        client.with_options(base_url=f"{server.url}?deployment=b"),
        client.with_options(defaults={"seed": 3}),
        *(server.client("bedrock-converse", model="m", region=name, response_cache=cache) for name in ("a-1", "b-1")),
    ]
    images = [[ChatMessage("user", ["Hi.", Image(PNG + end)])] for end in (b"1", b"2")]
    for is_cached in (False, True):
        replies = [client.chat("Hi.", **each) for each in options]
        replies += [other.chat("Hi.") for other in others] + [client.chat(each) for each in images]
        assert [reply.cached for reply in replies] == [is_cached] * len(replies)
    assert "sample" not in server.requests[1].body


def test_how_a_call_is_made_is_no_part_of_its_key(server, cache):
    client = server.client(CHAT, response_cache=cache)
    client.chat("Hi.", temperature=1, seed=2)
    other = client.with_options(api_key="another", max_retries=5, defaults={"seed": 2}, headers={"x-api-key": "b"})
    history = [{"role": "user", "content": "Hi."}]
    assert other.chat(history, sample=0, timeout=9, deadline=9, temperature=1.0, headers={"traceparent": "0"}).cached


@pytest.mark.parametrize("wire", ALL_WIRES)
@pytest.mark.parametrize("call_id", ["call_1", ""])
async def test_a_run_replays_whole_where_ids_repeat_or_are_minted(mode, wire, call_id, server, cache, offline):
    cities = []

    def look(city: str) -> str:
        cities.append(city)
        return "Sunny."

    server.script(*(Reply(calls=[(call_id, "look", {"city": city})], thinking="Hm.") for city in "AB"), "No coat.")
    first = await mode(server.client(wire, response_cache=cache).run, "Coat?", tools=[look], on_delta=len)
    again = await mode(server.client(wire, response_cache=offline).run, "Coat?", tools=[look])
    assert (again.status, again.cost(), cities) == ("done", 0, list("ABAB"))
    assert dump_messages(again.messages) == dump_messages(first.messages)


async def test_a_compacted_run_replays_with_its_summary(mode, wire, server, cache, offline):
    server.script("The notes.", Reply(calls=[("call_1", "weather", {"city": "Oslo"})]), "Dover.")
    arguments = {"on_overflow": "compact", "on_unsupported": "adjust", "defaults": {"max_context_tokens": 2000}}
    first = await mode(server.client(wire, response_cache=cache, **arguments).run, LONG, tools=[weather])
    replaying = server.client(wire, response_cache=offline, **arguments)
    again = await mode(replaying.run, LONG, tools=[weather])
    assert again.messages == first.messages and type(again.messages[len(LONG)].parts[0]) is Summary
    with pytest.raises(ContextLengthError):  # a client that may not shorten a history gets no reply to a short one
        replaying.with_options(on_overflow="raise", response_cache=cache).run(LONG, tools=[weather])


def test_a_run_takes_what_chat_stored_only_if_it_is_an_answer(server, cache):
    client = server.script("Fine.", Reply(thinking="Hm."), "Now it is.").client(ANTHROPIC, response_cache=cache)
    assert [client.chat(prompt).text for prompt in ("One?", "Two?")] == ["Fine.", ""]
    assert [client.run(prompt).text for prompt in ("One?", "Two?")] == ["Fine.", "Now it is."]
    assert len(server.requests) == 3


async def test_only_a_reply_that_the_call_returns_is_written(mode, server, cache, entries, waits):
    broken = events(Reply("Once upon a time").events_through(CHAT, "Once"))
    client = server.script("No idea.", broken, Reply()).client(CHAT, response_cache=cache)
    with pytest.raises(InvalidOutputError):
        await mode(client.chat, "Label it.", response_format=Label)
    for method in (client.stream, client.run):
        with pytest.raises(LlmError):
            await mode(method, "A story.", on_delta=len)
    assert not entries

    server.script(refuse(503), "Sport.", '{"topic": "sport"}')
    paid = await mode(client.with_options(max_retries=1).chat, "Label it.", response_format=Label, output_retries=1)
    hit = await mode(client.chat, "Label it.", response_format=Label)
    assert (hit.cached, hit.parsed, hit.usage) == (True, Label(topic="sport"), paid.usage)


def test_a_stored_value_is_validated_again(server, cache):
    banned = set()

    class Checked(Label):
        @field_validator("topic")
        @classmethod
        def is_allowed(cls, topic):
            assert topic not in banned
            return topic

    server.script('{"value": [{"topic": "sport"}]}', '{"value": [{"topic": "news"}]}')
    client = server.client(CHAT, response_cache=cache)
    assert [client.chat("Label.", response_format=list[Checked]).parsed[0].topic for _ in "12"] == ["sport"] * 2
    with client.stream("Label.", response_format=list[Checked]) as stream:
        assert next(stream) and stream.partial_json == [{"topic": "sport"}]
    banned.add("sport")
    assert client.chat("Label.", response_format=list[Checked]).parsed[0].topic == "news"


async def test_a_hit_reports_its_adjustments_under_the_policy(mode, server, cache):
    client = server.client(ANTHROPIC, response_cache=cache, on_unsupported="adjust")
    paid = await mode(client.chat, "Hi.", seed=1)
    with pytest.warns(AdjustmentWarning, match="seed"):
        hit = await mode(client.with_options(on_unsupported="warn").chat, "Hi.", seed=1)
    assert hit.cached and hit.adjustments == paid.adjustments
    with pytest.raises(UnsupportedError):
        await mode(client.with_options(on_unsupported="raise").chat, "Hi.", seed=1)


async def test_a_hit_passes_no_limiter_and_no_meter(mode, server, cache):
    client = server.client(CHAT, response_cache=cache, rate_limit=RateLimit(requests_per_minute=1))
    with Meter(max_tokens=1) as meter:
        paid = await mode(client.chat, "Hi.")
        assert (await mode(client.chat, "Hi.", deadline=20)).cached
    assert meter.usage == paid.usage


async def test_a_reply_is_stored_under_the_fallback_that_gave_it(mode, server, spare, cache, entries):
    fallback = spare.script("From the spare.").client(GEMINI)
    for is_cached in (False, True):
        client = server.script(refuse(503)).client(CHAT, response_cache=cache, fallbacks=[fallback])
        reply = await mode(client.chat, "Hi.")
        assert (reply.provider, reply.cached) == (GEMINI, is_cached)
    assert (len(server.requests), len(entries)) == (1, 1)
    assert not server.script("Back.").client(CHAT, response_cache=cache).chat("Hi.").cached


def test_a_fallbacks_own_cache_is_asked_when_its_turn_comes(server, spare, cache):
    fallback = spare.client(GEMINI, response_cache=cache)
    fallback.chat("Hi.")
    client = server.script("Mine.", refuse(503)).client(CHAT, fallbacks=[fallback])
    assert client.chat("Hi.").text == "Mine."
    reply = client.chat("Hi.")
    assert reply.cached and len(reply.failures) == len(spare.requests) == 1


async def test_offline_sends_nothing_of_any_kind(mode, server, spare, cache, offline):
    list(server.client(CHAT, response_cache=cache).map(["One."]))
    client = server.client(CHAT, response_cache=offline, fallbacks=[spare.client(CHAT)])
    assert dict(client.map(["One."]))[0].cached
    for method, *arguments in [(client.chat, "Two."), (client.list_models,), (client.submit_batch, ["One."])]:
        with pytest.raises(ConfigurationError, match="offline"):
            await mode(method, *arguments)
    assert len(server.requests + spare.requests) == 1


def test_a_cloud_replays_with_no_credentials(entries, cache, offline):
    arguments = {"provider": "vertex/gemini-4-hydrogen", "project": "shop", "region": "us-central1"}
    FakeClient("Recorded.", response_cache=cache, **arguments).chat("Hi.")
    assert Client(response_cache=offline, **arguments).chat("Hi.").text == "Recorded."


def test_an_entry_holds_no_key_and_nothing_that_a_reply_repeats_of_the_request(server, cache, entries):
    def echo(exchange):
        sent = {name: value for name, value in exchange.received.body.items() if name != "model"}
        exchange.answer(sent | Reply("Fine.").body(RESPONSES) | {"debug": KEY})

    client = server.script(echo, f"Your key is {KEY}.").client(RESPONSES, response_cache=cache)
    options = {"system": "You are an ocelot.", "tools": [weather], "provider_options": {RESPONSES: {"tag": "ibex"}}}
    assert [client.chat("Ask the walrus.", **options).cached for _ in "12"] == [False, True]
    assert KEY in client.chat("What is my key?").text
    assert not [word for word in (KEY, "walrus", "ocelot", "pelican", "ibex") if word in repr(entries)]


async def test_a_hit_takes_no_reply_from_a_fake_client(mode, cache):
    client = FakeClient("One.", "Two.", response_cache=cache)
    assert [(await mode(client.chat, prompt)).text for prompt in "aab"] == ["One.", "One.", "Two."]
    assert len(client.calls) == 2


def chat_loop(client, stream):
    create = openai.OpenAI(api_key="unused", http_client=http_client(client)).chat.completions
    history = [{"role": "user", "content": "Coat?"}]
    request = {"model": client.model, "messages": history}
    request["tools"] = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    while True:
        if stream:
            with create.stream(**request) as opened:
                message = opened.get_final_completion().choices[0].message
        else:
            message = create.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        call = message.tool_calls[0]
        function = {"name": call.function.name, "arguments": call.function.arguments}
        history.append({"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]})
        history.append({"role": "tool", "tool_call_id": call.id, "content": "Sunny."})


def responses_loop(client, stream):
    create = openai.OpenAI(api_key="unused", http_client=http_client(client)).responses.create
    history = [{"role": "user", "content": "Coat?"}]
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}]
    while True:
        reply = create(model=client.model, input=history, tools=tools, stream=stream)
        reply = list(reply)[-1].response if stream else reply
        if (call := reply.output[-1]).type != "function_call":
            return reply.output_text
        history += [*reply.output, {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny."}]


def messages_loop(client, stream):
    messages = anthropic.Anthropic(api_key="unused", http_client=http_client(client)).messages
    history = [{"role": "user", "content": "Coat?"}]
    request = {"model": client.model, "messages": history, "max_tokens": 2000}
    request["tools"] = [{"name": "weather", "input_schema": {"type": "object"}}]
    while True:
        if stream:
            with messages.stream(**request) as opened:
                reply = opened.get_final_message()
        else:
            reply = messages.create(**request)
        if (call := reply.content[-1]).type != "tool_use":
            return call.text
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sunny."}
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("loop", [chat_loop, responses_loop, messages_loop])
def test_an_official_sdks_tool_loop_replays(loop, stream, wire, server, cache, offline):
    server.script(Reply("I will look.", [("call_1", "weather", {"city": "Oslo"})], "Hm."), "No coat.")
    assert loop(server.client(wire, response_cache=cache), stream) == "No coat."
    assert loop(server.client(wire, response_cache=offline), stream) == "No coat."


@pytest.mark.parametrize("is_a_fallback", [False, True])
def test_a_field_that_only_the_sdk_knows_tells_entries_apart(server, spare, cache, is_a_fallback):
    client = server.client(CHAT, response_cache=cache)
    if is_a_fallback:
        client = spare.script(refuse(503)).client(CHAT, fallbacks=[client])
    sdk = openai.OpenAI(api_key="unused", http_client=http_client(client))
    plain = {"role": "user", "content": "Hi."}
    for message, fields in [(plain, {}), (plain, {"logit_bias": {"4": 5}}), (plain | {"weight": 0}, {})] * 2:
        sdk.chat.completions.create(model="gpt-4.1", messages=[message], **fields)
    assert len(server.requests) == 3


def slowly(answer):
    """It leaves equal calls the time to be sent too."""
    return lambda exchange: exchange.has_hung_up(0.1) or exchange.answer(answer)


async def test_equal_calls_at_once_are_paid_for_once_even_if_the_first_fails(mode, server, cache):
    client = server.script(slowly(refuse(400)), slowly("One."), "Two.").client(CHAT, response_cache=cache)
    assert client.estimate(["Hi."] * 6, output_tokens=1).requests == 1
    pairs = await mapped(mode, client, ["Hi."] * 6)
    replies = [reply for reply in pairs.values() if not isinstance(reply, LlmError)]
    assert sorted((reply.cached, reply.text) for reply in replies) == [(False, "One."), *[(True, "One.")] * 4]
    assert len(server.requests) == 2


async def test_no_call_waits_for_an_equal_one_that_cannot_end(server, cache):
    client = server.script(Exchange.hang, "One.").client(CHAT, response_cache=cache)
    hanging = asyncio.create_task(client.achat("Hi."))
    assert await asyncio.to_thread(server.hanging.wait, PATIENCE)
    with pytest.raises(APITimeoutError):
        await client.achat("Hi.", deadline=0.05)
    assert client.chat("Hi.", deadline=PATIENCE).text == "One."  # it blocks the loop of the first
    hanging.cancel()
    async with client.astream("Other."):
        assert not (await client.achat("Other.", deadline=PATIENCE)).cached


def test_entries_of_version_1_keep_answering():
    stored = Entries({key: value.encode() for key, value in json.loads(SAMPLE.read_text("utf-8")).items()})
    client = Client("anthropic/claude-haiku-5-5", response_cache=ResponseCache(stored, offline=True))
    tool = Tool("weather", "The weather.", {"type": "object"}, lambda city: "Sunny.")
    schema = {"type": "object", "properties": {"coat": {"type": "boolean"}}, "required": ["coat"]}
    result = client.run("Coat?", system="Be brief.", tools=[tool], response_format=schema, sample=1)
    assert result.parsed == {"coat": False} and result.usage.input_tokens == 60
    assert (result.replies[0].reasoning, result.replies[0].tool_calls[0].arguments) == ("Hm.", {"city": "Oslo"})


async def test_an_estimate_and_a_batch_find_the_replies_that_a_replica_gave(mode, tmp_path):
    replica = FakeClient("west", base_url="http://west.invalid")
    client = FakeClient("east", replicas=[replica], response_cache=tmp_path / "replies.db")
    rows = ["a", "b"]
    assert [(await mode(client.chat, row)).text for row in rows] == ["east", "west"]
    assert (await mode(client.estimate, rows, output_tokens=5)).requests == 0
    assert texts(await mapped(mode, client, rows, batch=True)) == {0: "east", 1: "west"}
