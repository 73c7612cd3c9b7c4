"""cost() prices all that a reply says was used. Expected prices are asked of genai-prices, so they follow its list."""

from decimal import Decimal

import genai_prices
import pytest

from llmbridge import Client, Meter, ModelProfile, Price
from tests.support.server import KEY, events
from tests.support.wires import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, Reply, gemini_segment

SELLERS = {CHAT: "openai", RESPONSES: "openai", ANTHROPIC: "anthropic", GEMINI: "google"}
USUAL = {"input_tokens": 30, "cache_read_tokens": 10, "output_tokens": 7}
GPT, OPUS, FLASH, HYDROGEN = "gpt-5.4", "claude-opus-4-8", "gemini-3-flash-preview", "gemini-4-hydrogen"


def list_price(wire, model, terms=None, **counts):
    usage = genai_prices.Usage(**counts)
    return genai_prices.calc_price(usage, model, provider_id=SELLERS[wire], price_context=terms).total_price


class Billed(Reply):
    """A reply from this model, with more in its usage and in its body."""

    def __init__(self, model, usage=(), items=(), candidate=(), **fields):
        super().__init__("Done.")
        self.model, self.usage, self.items, self.candidate, self.fields = model, usage, items, candidate, fields

    def body(self, wire):
        body = super().body(wire) | {"modelVersion" if wire == GEMINI else "model": self.model} | self.fields
        body["usageMetadata" if wire == GEMINI else "usage"].update(self.usage)
        body.get("output", []).extend(self.items)
        body.get("candidates", [{}])[0].update(self.candidate)
        return body

    def events(self, wire):
        if wire in (GEMINI, RESPONSES):
            return [self.body(wire) if wire == GEMINI else {"type": "response.completed", "response": self.body(wire)}]
        return [event if event == "[DONE]" else event | self.fields for event in super().events(wire)]


def search(action):
    return {"type": "web_search_call", "status": "completed", "action": {"type": action}}


def shares(**tokens):
    return [{"modality": modality, "tokenCount": count} for modality, count in tokens.items()]


def grounded(model):
    return Billed(model, candidate={"groundingMetadata": {"webSearchQueries": ["tide", "", "moon", "tide"]}})


@pytest.mark.parametrize(
    "wire, reply, terms, counts",
    [
        (RESPONSES, Billed(GPT, items=[search("search"), search("open_page")] * 2), None, {"web_searches": 2}),
        (RESPONSES, Billed(GPT, tool_usage={"web_search": {"num_requests": 3}}), None, {"web_searches": 3}),
        (RESPONSES, Billed(GPT, items=[{"type": "file_search_call"}]), None, {"storage_searches": 1}),
        (RESPONSES, Billed(GPT, service_tier="flex"), {"service_tier": "flex"}, {}),
        (CHAT, Billed(GPT, service_tier="priority"), {"service_tier": "priority"}, {}),
        (
            CHAT,
            Billed("gpt-audio", {"prompt_tokens_details": {"cached_tokens": 10, "audio_tokens": 15}}),
            None,
            {"input_audio_tokens": 15, "cache_audio_read_tokens": 0},
        ),
        (
            CHAT,
            Billed("gpt-audio", {"completion_tokens_details": {"audio_tokens": 5}}),
            None,
            {"output_audio_tokens": 5},
        ),
        (ANTHROPIC, Billed(OPUS, {"speed": "fast"}), {"speed": "fast"}, {}),
        (ANTHROPIC, Billed(OPUS, {"service_tier": "batch"}), {"processing": "batch"}, {}),
        (GEMINI, grounded(FLASH), None, {"web_searches": 2}),
        (GEMINI, grounded("gemini-2.5-flash"), None, {"web_searches": 1}),
        (GEMINI, Billed(HYDROGEN, {"serviceTier": "flex"}), {"service_tier": "flex"}, {}),
        (GEMINI, Billed(HYDROGEN, {"trafficType": "ON_DEMAND_PRIORITY"}), {"service_tier": "priority"}, {}),
        (
            GEMINI,
            Billed(FLASH, {"promptTokensDetails": shares(TEXT=10, AUDIO=20), "cacheTokensDetails": shares(AUDIO=8)}),
            None,
            {"input_audio_tokens": 20, "cache_audio_read_tokens": 8},
        ),
        (
            GEMINI,
            Billed(FLASH, {"promptTokensDetails": shares(AUDIO=25)}),
            None,
            {"input_audio_tokens": 25, "cache_audio_read_tokens": 5},
        ),
        (
            GEMINI,
            Billed("gemini-3-pro-image-preview", {"candidatesTokensDetails": shares(IMAGE=5)}),
            None,
            {"output_image_tokens": 5},
        ),
    ],
)
async def test_searches_media_and_tiers_have_their_own_prices(server, mode, wire, reply, terms, counts):
    try:
        expected = list_price(wire, reply.model, terms, **USUAL, **counts)
    except LookupError:
        pytest.skip("this release of genai-prices has no such model")
    if expected == list_price(wire, reply.model, **USUAL):
        pytest.skip("this release of genai-prices has no such rate")
    client = server.script(reply).client(wire)
    with Meter() as meter:
        plain = await mode(client.chat, "Hello.")
    _, stream = await mode.read(client, "Hello.")
    assert plain.cost() == stream.response.cost() == meter.cost() == expected


def step(kind, output_tokens, **fields):
    return {"type": kind, "input_tokens": 5000, "output_tokens": output_tokens, **fields}


SONNET = "claude-sonnet-4-6"
ANSWER = step("fallback_message", 7, model=OPUS)


@pytest.mark.parametrize(
    "steps, category, billed",
    [
        ([step("compaction", 50), step("message", 7)], None, [(OPUS, 50)]),
        ([step("message", 3), step("advisor_message", 50, model=SONNET), step("message", 4)], None, [(SONNET, 50)]),
        ([step("message", 50, model=SONNET), step("message", 3, model=OPUS), ANSWER], "cyber", [(SONNET, 50)]),
        ([step("message", 0, model=SONNET), ANSWER], "bio", [(SONNET, 0)]),
        ([step("message", 0, model=SONNET), ANSWER], "cyber", []),
    ],
)
def test_what_the_server_ran_beside_the_answer_is_priced_by_its_own_model(server, steps, category, billed):
    body = Billed(OPUS, {"iterations": steps}).body(ANTHROPIC)
    body["content"][:0] = [{"type": "fallback", "trigger": {"category": category}}] if category else []
    reply = server.script(body).client(ANTHROPIC).chat("Hello.")
    extras = [list_price(ANTHROPIC, model, input_tokens=5000, output_tokens=tokens) for model, tokens in billed]
    assert reply.cost() == list_price(ANTHROPIC, OPUS, **USUAL) + sum(extras)
    assert reply.usage.input_tokens == 30


def test_a_price_of_your_own_covers_a_compaction(server):
    server.script(Billed(OPUS, {"iterations": [step("compaction", 50)]}))
    client = server.client(ANTHROPIC, profile=ModelProfile(price=Price(1_000_000, 0)))
    assert client.stream("Hello.", on_delta=None).cost() == 5030


def test_each_segment_of_a_reply_is_priced_with_its_own_searches(server):
    first = gemini_segment("One.") | {"modelVersion": FLASH}
    first["candidates"][0] |= grounded(FLASH).candidate
    reply = server.script(first, Billed(FLASH)).client(GEMINI).chat("Hello.")
    second = list_price(GEMINI, FLASH, **USUAL)
    assert reply.cost() == list_price(GEMINI, FLASH, **USUAL, web_searches=2) + second


@pytest.mark.parametrize("odd", [None, 7, "x", [7], {"x": []}, [{"modality": [], "type": []}]])
def test_odd_details_of_usage_cost_neither_the_reply_nor_its_price(server, wire, odd):
    names = ("iterations", "speed", "serviceTier", "promptTokensDetails", "server_tool_use", "inference_geo")
    model = {ANTHROPIC: OPUS, GEMINI: FLASH}.get(wire, GPT)
    reply = Billed(model, dict.fromkeys(names, odd), [], {"groundingMetadata": odd}, service_tier=odd, tool_usage=odd)
    client = server.script(reply, events(reply.events(wire))).client(wire)
    costs = {client.chat("Hello.").cost(), client.stream("Hello.", on_delta=None).cost()}
    assert costs == {list_price(wire, model, **USUAL)}


async def costs(mode, client):
    """What a reply, a stream, a run and an attempt cost, and a quarter of what their meter counted."""
    attempts = []
    with Meter() as meter:
        outcomes = [await mode(client.chat, "Hello."), (await mode.read(client, "Hello."))[1].response]
        outcomes.append(await mode(client.run, "Hello."))
        await mode(client.with_options(on_attempt=lambda attempt: attempts.append(attempt.response.cost())).chat, "Hi.")
    return {*(outcome.cost() for outcome in outcomes), *attempts, meter.cost() / 4}


class Reporting(Billed):
    """Its stream reports the same additions to its usage."""

    def events(self, wire):
        found = super().events(wire)
        for event in found:
            if isinstance(event, dict) and event.get("usage"):
                event["usage"] = event["usage"] | dict(self.usage)
            if isinstance(event, dict) and "message" in event:
                event["message"] = event["message"] | {"model": self.model}
        return found


@pytest.mark.parametrize("wire", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(
    "stated, charge",
    [
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.2}}, "0.25"),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, "0.21"),
        ({"cost": 0}, "0"),
        ({"cost": {"total_cost": 0.005}}, "0.005"),
        ({"cost_in_usd_ticks": 115_000_000}, "0.0115"),
    ],
)
async def test_a_stated_charge_beats_the_list_and_your_own_price_beats_both(server, mode, wire, stated, charge):
    client = server.script(Reporting(GPT, stated)).client(wire)
    assert await costs(mode, client) == {Decimal(charge)}
    assert await costs(mode, client.with_options(profile=ModelProfile(price=Price(0, 1_000_000)))) == {7}


@pytest.mark.parametrize("stated", [{"cost": "free"}, {"cost": -1}, {"cost": True}, {"cost": 0, "is_byok": True}])
def test_an_odd_or_partial_charge_leaves_the_list_price(server, stated):
    assert server.script(Billed(GPT, stated)).client(CHAT).chat("Hello.").cost() == list_price(CHAT, GPT, **USUAL)


def test_a_seller_that_states_its_charges_needs_no_list_price_under_a_cost_limit(server):
    client = server.script(Billed("new/model", {"cost": 0.5}).body(CHAT)).client("openrouter", model="new/model")
    with Meter(max_cost=1) as meter:
        client.chat("Hello.")
    assert meter.cost() == Decimal("0.5")


def cost_at(server, name, body, headers=None, **arguments):
    server.script(lambda exchange: exchange.send(200, body, headers or {}))
    return Client(name, base_url=server.url, api_key=KEY, **arguments).chat("Hello.").cost()


@pytest.mark.parametrize("tier, factor", [("priority", "1.75"), ("flex", "0.5"), ("default", "1")])
def test_bedrock_and_azure_have_tiers_that_the_list_lacks(server, tier, factor):
    nova, claude = Reply("Done.").body(CONVERSE), Billed(SONNET).body(ANTHROPIC)
    for name, body, fields, headers in [
        ("bedrock/amazon.nova-pro-v1:0", nova, {"serviceTier": {"type": tier}}, {}),
        (f"bedrock/global.anthropic.{SONNET}", claude, {}, {"X-Amzn-Bedrock-Service-Tier": tier}),
    ]:
        assert cost_at(server, name, body | fields, headers) == cost_at(server, name, body) * Decimal(factor) > 0
    for model, expected in [("gpt-4.1", factor), (GPT, "2" if tier == "priority" else factor)]:
        body, chat = Billed(model).body(CHAT), {"profile": ModelProfile(protocol=CHAT)}
        special = cost_at(server, f"azure/{model}", body | {"service_tier": tier}, **chat)
        assert special / cost_at(server, f"azure/{model}", body, **chat) == pytest.approx(
            Decimal(expected), rel=Decimal("0.01")
        )


@pytest.mark.parametrize("tier, factor", [("priority", "1.8"), ("flex", "0.5")])
async def test_a_tier_changes_the_price_of_geminis_tokens_and_not_of_its_searches(server, mode, tier, factor):
    client = server.script(Billed(FLASH, {"serviceTier": tier}, candidate=grounded(FLASH).candidate)).client(GEMINI)
    tokens, searches = list_price(GEMINI, FLASH, **USUAL), list_price(GEMINI, FLASH, web_searches=2)
    assert await costs(mode, client) == {tokens * Decimal(factor) + searches}


@pytest.mark.parametrize("geo, factor", [("us", "1.1"), ("global", "1")])
async def test_claude_costs_more_in_a_fixed_geography(server, mode, geo, factor):
    client = server.script(Reporting(SONNET, {"inference_geo": geo})).client(ANTHROPIC)
    assert await costs(mode, client) == {list_price(ANTHROPIC, SONNET, **USUAL) * Decimal(factor)}


@pytest.mark.parametrize("model, factor", [(SONNET, "1.1"), ("claude-opus-4-1", "1"), (FLASH, "1")])
@pytest.mark.parametrize("region", ["europe-west1", "us"])
def test_newer_claudes_cost_more_in_a_region_of_vertex(server, model, factor, region):
    body = Billed(model).body(GEMINI if model == FLASH else ANTHROPIC)
    usual, fixed = (cost_at(server, f"vertex/{model}", body, project="p", region=each) for each in ("global", region))
    assert fixed == usual * Decimal(factor) > 0
