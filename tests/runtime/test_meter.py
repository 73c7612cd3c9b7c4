"""`Meter`, `BudgetError`, `Price` and `LlmError.cost()`."""

import asyncio
import contextvars
import pickle
import sys
from decimal import Decimal

import pytest

from llmbridge import (
    BudgetError,
    ChatResponse,
    ConfigurationError,
    InvalidOutputError,
    LlmError,
    Meter,
    ModelProfile,
    Price,
    ServerError,
    TextDelta,
    Usage,
)
from llmbridge.testing import FakeClient
from tests.support.runs import answered, calls_to, tools
from tests.support.server import Exchange, events, refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, Reply

TOKENS = 37  # in each reply of the server
A_DOLLAR_A_TOKEN = ModelProfile(price=Price(1_000_000, 1_000_000))
BEGUN = Reply("One, two.").events_through(ANTHROPIC, "One, ")
AN_OBJECT = {"type": "object", "required": ["berth"], "properties": {"berth": {"type": "integer"}}}


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)


async def test_a_meter_counts_every_client_in_its_block_and_nothing_else(server, spare, wire, mode):
    one, other = server.client(wire, profile=A_DOLLAR_A_TOKEN), spare.client(ANTHROPIC)
    await mode(one.chat, "Before.")
    with Meter() as meter:
        replies = [await mode(one.chat, "Hi."), (await mode.read(one, "Hi."))[1].response, other.chat("Hi.")]
    await mode(one.chat, "After.")
    assert meter.usage == sum((reply.usage for reply in replies), Usage()) and meter.usage.total_tokens == 3 * TOKENS
    assert meter.cost() == sum(reply.cost() for reply in replies) > 0


async def test_requests_inside_tools_are_counted(server, spare, any_mode):
    client = server.script(Reply(calls=[("c1", "ask", {}), ("c2", "ask", {})]), "Done.").client(ANTHROPIC)
    subagent = tools(ask=lambda: spare.client(GEMINI).chat("Hi.").text)
    with Meter() as meter:
        await any_mode(client.run, "Go.", tools=subagent, tool_timeout=60)
    assert meter.usage.total_tokens == 4 * TOKENS


async def test_failed_tries_are_counted(server, mode, waits):
    client = server.script(refuse(500), "No JSON.", '{"berth": 7}', events(BEGUN)).client(ANTHROPIC, max_retries=1)
    with Meter() as meter:
        await mode(client.chat, "Hi.", response_format=AN_OBJECT, output_retries=1)
        assert meter.usage.total_tokens == 2 * TOKENS
        with pytest.raises(LlmError):
            await mode.read(client, "Hi.")
    assert meter.usage.input_tokens == 90


async def test_a_stream_that_is_left_counts_what_it_had_reported(server, mode):
    client = server.script(events(BEGUN, Exchange.hang)).client(ANTHROPIC)
    with Meter() as meter:
        await mode.read(client, "Hi.", lambda event, stream: isinstance(event, TextDelta))
    assert meter.usage.input_tokens == 30 and meter.cost() > 0


async def test_a_stream_that_is_cancelled_counts_what_it_had_reported(server):
    client = server.script(events(BEGUN, Exchange.hang)).client(ANTHROPIC)
    with Meter() as meter:
        task = asyncio.create_task(client.astream("Hi.", on_delta=lambda text: task.cancel()))
    await asyncio.wait([task])
    assert task.cancelled() and meter.usage.input_tokens == 30


def test_meters_nest_and_can_be_entered_again(server):
    client, outer, inner = server.client(CHAT), Meter(max_tokens=3 * TOKENS), Meter(max_tokens=1000)
    with outer:
        with inner, outer:
            client.chat("Hi.")
        client.chat("Hi.")
    with outer, inner:
        client.chat("Hi.")
        with pytest.raises(BudgetError):
            client.chat("Hi.")
    assert (outer.usage.total_tokens, inner.usage.total_tokens) == (3 * TOKENS, 2 * TOKENS)


async def test_many_tasks_and_threads_share_one_meter_and_keep_their_own(server):
    client, shared = server.client(CHAT), Meter()

    async def in_a_task():
        async with shared, Meter() as own:
            await client.achat("Hi.")
        return own.usage.total_tokens

    def in_a_thread():
        with shared, Meter() as own:
            client.chat("Hi.")
        return own.usage.total_tokens

    counts = await asyncio.gather(*(each for _ in range(10) for each in (in_a_task(), asyncio.to_thread(in_a_thread))))
    assert counts == [TOKENS] * 20 and shared.usage.total_tokens == 20 * TOKENS


@pytest.mark.parametrize("limit", [{"max_tokens": TOKENS}, {"max_cost": TOKENS}])
async def test_at_the_limit_nothing_is_sent_tried_again_or_passed_to_a_fallback(server, spare, mode, waits, limit):
    client = server.client(ANTHROPIC, profile=A_DOLLAR_A_TOKEN, max_retries=3, fallbacks=[spare.client(GEMINI)])
    with Meter(**limit):
        await mode(client.chat, "Hi.")
        with pytest.raises(BudgetError, match=f"limit of .?{TOKENS}") as caught:
            await mode(client.chat, "Hi.")
    assert (len(server.requests), spare.requests, waits) == (1, [], [])
    assert (caught.value.error_type, caught.value.retryable, caught.value.cost()) == ("budget", False, 0)
    assert type(LlmError(None, "budget", "Spent.")) is BudgetError


async def test_a_run_that_is_out_of_money_has_its_history_and_its_cost(mode):
    reply, ran = ChatResponse(tool_calls=calls_to("book"), usage=Usage(2, 1)), []
    client, book = FakeClient(reply, "Booked.", profile=A_DOLLAR_A_TOKEN), tools(book=lambda: ran.append(1))
    with Meter(max_cost=2), pytest.raises(BudgetError) as caught:
        await mode(client.run, "Go.", tools=book)
    error = pickle.loads(pickle.dumps(caught.value))
    assert answered(error.history) == ["book"] and error.cost() == 3
    assert (await mode(client.run, error.history, tools=book)).text == "Booked." and ran == [1]


async def test_a_subagent_that_spends_the_budget_ends_the_run(mode):
    subagent = FakeClient(*[ChatResponse("Hm.", usage=Usage(5, 5))] * 3)
    ask = tools(ask=lambda: [subagent.chat("Hi.") for _ in range(3)])
    with Meter(max_tokens=10), pytest.raises(BudgetError) as caught:
        await mode(FakeClient(calls_to("ask")).run, "Go.", tools=ask)
    assert len(subagent.calls) == 1 and answered(caught.value.history) == ["ask"]


def test_a_free_request_passes_a_spent_meter(server):
    with Meter(max_cost=0):
        assert server.script({"data": [{"id": "large"}]}).client(CHAT).list_models() == ["large"]


async def test_a_cost_limit_refuses_a_model_with_no_price(server, spare, mode):
    client = server.client(CHAT, model="home-made", fallbacks=[spare.client(GEMINI)])
    with Meter(max_cost=1), pytest.raises(ConfigurationError, match="home-made has no price"):
        await mode(client.chat, "Hi.")
    assert not server.requests and not spare.requests


def test_a_cost_limit_holds_when_the_reply_names_a_model_with_no_price(server):
    client = server.script(Reply("Hi.").body(CHAT) | {"model": "deployment-7"}).client(CHAT)
    with Meter(max_cost=Decimal("1e-9")), pytest.raises(BudgetError):
        client.chat("Hi.")
        client.chat("Hi.")


def test_a_cost_limit_refuses_to_go_on_after_a_reply_that_cannot_be_priced():
    impossible = ChatResponse("Hi.", usage=Usage(1, 1, cache_read_tokens=1000))
    client = FakeClient(impossible, provider="openai", model="gpt-4.1")
    with Meter(max_cost=1):
        client.chat("Hi.")
        with pytest.raises(ConfigurationError, match="an earlier reply had no price"):
            client.chat("Hi.")


def test_without_a_cost_limit_an_unpriced_model_makes_the_cost_unknown():
    with Meter() as meter:
        assert meter.cost() == 0
        FakeClient(ChatResponse("Hi.", usage=Usage(2, 1))).chat("Hi.")
    assert (meter.usage.total_tokens, meter.cost()) == (3, None)


def test_list_prices_need_the_extra_and_tokens_do_not(server, no_extra):
    with Meter(max_cost=1), pytest.raises(ConfigurationError, match="`cost` extra"):
        server.client(CHAT).chat("Hi.")
    with Meter(max_tokens=100) as meter:
        server.client(CHAT).chat("Hi.")
    assert meter.usage.total_tokens == TOKENS and len(server.requests) == 1
    with pytest.raises(ConfigurationError, match="`cost` extra"):
        meter.cost()


@pytest.mark.parametrize(
    "price, microdollars",
    [(Price(0.1, 2), "24"), (Price(0.1, 2, cache_read=0), "21"), (Price(0.1, 2, 0.01, cache_write=1), "39.3")],
)
def test_a_price_is_for_a_million_tokens_and_needs_no_extra(no_extra, price, microdollars):
    reply = ChatResponse("Hi.", usage=Usage(100, 7, cache_read_tokens=30, cache_write_tokens=20))
    with Meter(max_cost=1) as meter:
        cost = FakeClient(reply, profile=ModelProfile(price=price)).chat("Hi.").cost()
    assert cost == meter.cost() == Decimal(microdollars) / 1_000_000


async def test_an_error_is_priced_by_each_model_that_it_paid(server, spare, mode):
    dearer = spare.script("No JSON.").client(GEMINI, profile=ModelProfile(price=Price(2_000_000, 2_000_000)))
    client = server.script(events(BEGUN)).client(ANTHROPIC, profile=A_DOLLAR_A_TOKEN, fallbacks=[dearer])
    with Meter() as meter, pytest.raises(InvalidOutputError) as caught:
        await mode(client.stream, "Hi.", response_format=AN_OBJECT, output_retries=0, on_done=None)
    assert caught.value.usage == meter.usage
    assert caught.value.cost() == meter.cost() == meter.usage.total_tokens + TOKENS > 2 * TOKENS


def test_an_error_made_by_hand_is_priced_by_its_model():
    assert ServerError("Down.").cost() == 0
    assert ServerError("Down.", provider="openai", model="gpt-4.1", usage=Usage(1000, 0)).cost() == Decimal("0.002")
    assert ServerError("Down.", model="home-made", usage=Usage(1000, 0)).cost() is None


@pytest.mark.parametrize("amount", ["2", True, float("nan")])
def test_an_amount_must_be_a_number(amount):
    for name, use in {"max_cost": Meter, "max_tokens": Meter, "input": lambda input: Price(input, 1)}.items():
        with pytest.raises(ConfigurationError, match=name):
            use(**{name: amount})


def test_a_price_cannot_be_negative():
    with pytest.raises(ConfigurationError, match="input"):
        Price(-1, 1)


@pytest.mark.parametrize("limit", [{"max_cost": 0}, {"max_cost": -0.25}, {"max_tokens": 0}, {"max_tokens": -5}])
async def test_a_limit_of_zero_or_less_is_spent(server, mode, limit):
    with Meter(**limit), pytest.raises(BudgetError):
        await mode(server.client(CHAT, model="home-made").chat, "Hi.")
    assert not server.requests


def ten_tokens(*calls):
    return ChatResponse("Hm.", calls, usage=Usage(9, 1))


@pytest.mark.parametrize("method, given", [("stream", "Hi."), ("stream_run", "Hi."), ("map", ["Hi."])])
async def test_what_is_made_in_a_block_belongs_to_its_meter_wherever_it_is_read(method, given):
    client = FakeClient(*[ten_tokens()] * 3)
    with Meter() as meter:
        pending, awaited = iter(getattr(client, method)(given)), aiter(getattr(client, f"a{method}")(given))
    with Meter() as reading:
        while await asyncio.ensure_future(anext(awaited, None)):
            pass
    while contextvars.Context().run(next, pending, None):
        pass
    client.chat("Outside.")
    assert (meter.usage.total_tokens, reading.usage.total_tokens) == (20, 10)


async def test_a_run_that_is_read_after_its_block_is_limited_with_its_tools_and_hooks():
    helper, client = FakeClient(*[ten_tokens()] * 3), FakeClient(*[ten_tokens(*calls_to("ask"))] * 2)
    ask = tools(ask=lambda: helper.chat("Hi.").text)
    with Meter(max_tokens=35) as meter:
        run = client.astream_run("Go.", tools=ask, before_step=lambda step: helper.achat("Hi."))
    with pytest.raises(BudgetError):
        await run.get_result()
    assert (len(client.calls), meter.usage.total_tokens) == (1, 40)


async def test_a_stream_that_is_left_before_its_usage_counts_by_estimate(server, wire, mode):
    text = "word " * 200
    begun = [event for event in Reply(text).events(wire)[:-1] if event != "[DONE]" and not event.get("usage")]
    client = server.script(events(begun, Exchange.hang)).client(wire, profile=A_DOLLAR_A_TOKEN)
    with Meter() as meter:
        await mode.read(client, text * 2, lambda event, stream: len(stream.partial.text) > 0)
    assert meter.usage.input_tokens >= 30 and meter.usage.output_tokens > 0
    assert meter.cost() == meter.usage.total_tokens


async def test_a_server_that_reports_no_usage_still_reaches_a_budget(server, mode):
    body = {"choices": [{"index": 0, "message": {"content": "word " * 200}, "finish_reason": "stop"}]}
    client = server.script(body).client(CHAT, profile=A_DOLLAR_A_TOKEN)
    with Meter(max_cost=1000) as meter:
        assert (await mode(client.chat, "word " * 400)).usage == Usage()
        await mode.read(client, "word " * 400)
        with pytest.raises(BudgetError):
            await mode(client.chat, "More?")
    assert meter.usage == Usage(1008, 500)


async def test_a_stream_that_breaks_before_its_usage_counts_by_estimate(server, mode):
    chunk = {"choices": [{"index": 0, "delta": {"content": "word " * 200}}]}
    with Meter() as meter, pytest.raises(LlmError):
        await mode.read(server.script(events([chunk])).client(CHAT), "word " * 400)
    assert meter.usage == Usage(504, 250)
