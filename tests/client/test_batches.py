"""Batches, against vendors that keep state."""

import json
import tracemalloc
from decimal import Decimal

import pydantic
import pytest

from llmbridge import (
    AdjustmentWarning,
    APITimeoutError,
    Batch,
    BudgetError,
    ChatMessage,
    Client,
    InvalidOutputError,
    InvalidRequestError,
    LlmError,
    Meter,
    ModelProfile,
    NotFoundError,
    Price,
    ProtocolError,
    Provider,
    RateLimitError,
    StreamInterruptedError,
    Tool,
    UnsupportedError,
    Usage,
)
from llmbridge.testing import FakeClient
from tests.support import batch_vendors as vendors
from tests.support.batch_vendors import cut_after
from tests.support.server import KEY, refuse
from tests.support.wires import ANTHROPIC, GEMINI, MODELS, RESPONSES, Reply

SETUPS = {
    "openai": (vendors.OpenAI, MODELS[RESPONSES], "/v1"),
    "azure": (vendors.OpenAI, "gpt-4.1", ""),
    "groq": (vendors.OpenAI, "llama-3.3-70b-versatile", "/openai/v1"),
    ANTHROPIC: (vendors.Anthropic, MODELS[ANTHROPIC], ""),
    GEMINI: (vendors.Gemini, MODELS[GEMINI], ""),
}
PROMPTS = {"a": "One?", "b": "Två?", "c": "Three?"}
each_api = pytest.mark.parametrize("provider", ["openai", ANTHROPIC, GEMINI])


def only(*providers):
    return pytest.mark.parametrize("provider", providers)


@pytest.fixture(params=SETUPS)
def provider(request):
    return request.param


@pytest.fixture
def vendor(provider, server):
    vendor = SETUPS[provider][0]()
    server.script(vendor)
    return vendor


@pytest.fixture
def connect(provider, vendor, server):
    _, model, path = SETUPS[provider]
    return lambda **arguments: server.client(provider, **{"model": model, "base_url": server.url + path} | arguments)


async def each_result(mode, client, id, **options):
    if mode.name == "sync":
        for pair in client.batch_results(id, **options):
            yield pair
    else:
        async for pair in client.abatch_results(id, **options):
            yield pair


async def results(mode, client, id, **options):
    pairs = [pair async for pair in each_result(mode, client, id, **options)]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def texts(by_key):
    return {key: reply.code if isinstance(reply, LlmError) else reply.text for key, reply in by_key.items()}


async def test_a_batch_is_submitted_watched_and_read_by_its_id_alone(connect, vendor, mode):
    client = connect()
    batch = await mode(client.submit_batch, PROMPTS, system="Be brief.", max_tokens=50)
    assert (batch.status, batch.total) == ("running", 3)
    for key, prompt in PROMPTS.items():
        assert vendor.job.requests[key] == client.prepare(prompt, system="Be brief.", max_tokens=50).body
    assert await mode(connect().get_batch, batch.id) == Batch(batch.id, "running", 3, 0, 0)

    vendor.job.end(outcomes={"a": Reply("Één\u2028"), "b": 400, "c": 429})
    assert await mode(connect().get_batch, f"{batch.id}\r\n") == Batch(batch.id, "done", 3, 1, 2)
    found = await results(mode, connect(model=None), batch.id)
    assert (found["a"].text, found["a"].usage) == ("Één\u2028", Usage(30, 7, 10, 0, 2))
    assert (type(found["b"]), type(found["c"])) == (InvalidRequestError, RateLimitError)
    assert found["a"].provider == found["b"].provider == client.provider


@each_api
def test_a_list_of_histories_has_positions_for_keys(connect, vendor):
    client = connect()
    batch = client.submit_batch([ChatMessage("user", text)] for text in ("One?", "Two?"))
    vendor.job.end()
    assert texts(dict(client.batch_results(batch.id))) == {"0": "0", "1": "1"}


@each_api
async def test_a_running_batch_never_looks_empty(connect, mode):
    client = connect()
    with pytest.raises(InvalidRequestError, match="still running"):
        await results(mode, client, client.submit_batch(PROMPTS).id)


@only("openai", GEMINI)
async def test_a_batch_that_failed_as_a_whole_says_why(connect, vendor, mode):
    client = connect()
    id = client.submit_batch(PROMPTS).id
    vendor.job.end("failed", {})
    assert client.get_batch(id).status == "failed"
    with pytest.raises(InvalidRequestError, match=r"failed as a whole: .*The model has no batches"):
        await results(mode, client, id)


async def test_a_cancelled_batch_keeps_what_was_answered(connect, vendor, mode):
    client = connect()
    id = client.submit_batch(PROMPTS).id
    assert (await mode(client.cancel_batch, id)).status == "running"
    assert vendor.job.status == "cancelling"
    vendor.job.end("cancelled", {"b": Reply("Two.")})
    assert client.get_batch(id) == Batch(id, "cancelled", 3, 1, 2)
    assert texts(await results(mode, client, id)) == {"a": "batch_cancelled", "b": "Two.", "c": "batch_cancelled"}


@only("openai", ANTHROPIC)
@pytest.mark.parametrize("lists_what_never_ran", [True, False])
async def test_what_expired_is_an_error_under_its_key(connect, vendor, mode, lists_what_never_ran):
    client, vendor.lists_what_never_ran = connect(), lists_what_never_ran
    id = client.submit_batch(PROMPTS).id
    vendor.job.end("expired", {"b": Reply("Two.")})
    assert client.get_batch(id).status == "expired"
    assert texts(await results(mode, client, id)) == {"a": "batch_expired", "b": "Two.", "c": "batch_expired"}


@only(GEMINI)
def test_an_expired_batch_that_keeps_no_results_raises(connect, vendor):
    client = connect()
    id = client.submit_batch(PROMPTS).id
    vendor.job.end("expired", {})
    with pytest.raises(APITimeoutError, match="expired"):
        list(client.batch_results(id))


@only(GEMINI)
def test_results_that_come_as_a_file_are_read_too(connect, vendor):
    client, vendor.answers_by_file = connect(), True
    id = client.submit_batch(PROMPTS).id
    vendor.job.end()
    assert texts(dict(client.batch_results(id))) == {"a": "a", "b": "b", "c": "c"}


LOST_ANSWERS = {
    "reset": lambda exchange, content: exchange.reset(),
    "cut": cut_after(0.5),
    "gateway": lambda exchange, content: exchange.send(502, b"Bad gateway", {"x-should-retry": "true"}),
    "page": lambda exchange, content: exchange.send(200, b"<html>"),
}


@each_api
@pytest.mark.parametrize("fault", LOST_ANSWERS)
async def test_a_submit_whose_answer_is_lost_is_never_sent_again(connect, vendor, mode, fault, spare):
    vendor.faults["create"] = [LOST_ANSWERS[fault]]
    client = connect(max_retries=3, fallbacks=[spare.client(ANTHROPIC)])
    with pytest.raises(LlmError, match="may have been created") as caught:
        await mode(client.submit_batch, PROMPTS)
    assert (len(vendor.jobs), spare.requests, caught.value.retryable) == (1, [], False)


@only(ANTHROPIC)
def test_a_submit_that_was_turned_away_is_sent_again(connect, vendor, server, waits):
    server.script(refuse(429), vendor)
    assert connect(max_retries=1).submit_batch(PROMPTS).id == vendor.job.id


@each_api
async def test_a_download_that_keeps_breaking_gives_each_result_once(connect, vendor, mode):
    client = connect(max_retries=1)
    id = client.submit_batch(["Hello?"] * 200).id
    vendor.job.end()
    vendor.faults["results"] = [cut_after(share) for share in (0.1, 0.25, 0.45)]
    assert texts(await results(mode, client, id)) == {str(key): str(key) for key in range(200)}
    assert not vendor.faults["results"]


@each_api
async def test_a_download_that_stays_broken_raises_after_what_came(connect, vendor, mode, waits):
    client, keys = connect(max_retries=1), []
    id = client.submit_batch(["Hello?"] * 200).id
    vendor.job.end()
    vendor.faults["results"] = [cut_after(0.25)] * 9
    with pytest.raises(StreamInterruptedError):
        async for key, _ in each_result(mode, client, id):
            keys.append(key)
    assert 0 < len(keys) == len(set(keys)) < 200


@only("openai", ANTHROPIC)
@pytest.mark.parametrize("first_line, complaint", [(b"", "sent results for 2"), (b'{"custom\n', "1 is malformed")])
def test_a_missing_or_broken_result_is_an_error_and_costs_no_other(connect, vendor, first_line, complaint):
    client, keys = connect(), []
    id = client.submit_batch(PROMPTS).id
    vendor.job.end()
    vendor.faults["results"] = [lambda exchange, body: exchange.send(200, first_line + body.partition(b"\n")[2])]
    with pytest.raises(ProtocolError, match=complaint):
        keys.extend(key for key, _ in client.batch_results(id))
    assert keys == ["b", "a"]


@each_api
def test_results_over_64_mib_are_never_held_together(connect, vendor, server):
    client, text = connect(), "x" * (1 << 19)
    id = client.submit_batch(["Hello?"] * 130).id
    vendor.job.end(outcomes=dict.fromkeys(vendor.job.requests, Reply(text)))

    def measure_from_here(exchange, content):
        assert len(content) > 64 << 20
        tracemalloc.start()
        exchange.send(200, content)

    vendor.faults["results"] = [measure_from_here]
    try:
        assert sum(reply.text == text for _, reply in client.batch_results(id)) == 130
        assert 0 < tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert client.get_batch(id).succeeded == 130


@each_api
def test_results_are_the_same_wherever_the_body_is_cut(connect, vendor):
    client, text = connect(), '"inlinedResponses": [{"é": "\\"}]}\n'
    id = client.submit_batch(PROMPTS).id
    vendor.job.end(outcomes=dict.fromkeys(PROMPTS, Reply(text)))
    vendor.faults["results"] = [lambda exchange, content: exchange.stream(bytes([byte]) for byte in content)]
    assert texts(dict(client.batch_results(id))) == dict.fromkeys(PROMPTS, text)


@only(ANTHROPIC)
def test_leaving_the_loop_lets_go_of_the_download(connect, vendor, server):
    def stall(exchange, content):
        exchange.stream([content], ends=False)
        exchange.hang()

    client = connect()
    id = client.submit_batch(PROMPTS).id
    vendor.job.end()
    vendor.faults["results"] = [stall]
    for _ in client.batch_results(id):
        break
    assert server.hung_up.wait(20)


class Label(pydantic.BaseModel):
    name: str
    score: int = 5


@each_api
async def test_results_are_parsed_and_their_calls_have_the_names_as_written(connect, vendor, mode):
    options = {"response_format": Label, "tools": [Tool("look up", "Looks.", {"type": "object", "properties": {}})]}
    id = connect().submit_batch(PROMPTS, **options).id
    sent_name = next(word for word in json.dumps(vendor.job.requests["c"]).split('"') if word.startswith("look"))
    assert sent_name != "look up"
    calling = Reply(calls=[("call_1", sent_name, {})])
    vendor.job.end(outcomes={"a": Reply('{"name": "cat"}'), "b": Reply('{"name": 1}'), "c": calling})
    found = await results(mode, connect(), id, **options)
    assert found["a"].parsed == Label(name="cat")
    assert isinstance(found["b"], InvalidOutputError)
    assert (found["b"].partial.text, found["b"].usage.output_tokens) == ('{"name": 1}', 7)
    assert found["c"].tool_calls[0].name == "look up"


@only("openai")
def test_results_are_read_on_the_wire_of_the_batch(connect, vendor):
    id = connect(model="gpt-4.1").submit_batch(PROMPTS).id
    vendor.job.end()
    reader = connect()
    assert reader.protocol != vendor.job.wire
    reply = dict(reader.batch_results(id))["a"]
    assert (reply.text, reply.message.origin.protocol, reply.request_id) == ("a", vendor.job.wire, "req_a")


@only("azure")
def test_a_batch_costs_half(connect, vendor, server):
    client = connect(profile=ModelProfile(price=Price(10, 100)))
    id = client.submit_batch(PROMPTS).id
    vendor.job.end()
    assert dict(client.batch_results(id))["a"].cost() == Decimal("0.0005")
    batched = dict(connect().batch_results(id))["a"]
    server.script("Hello.")
    assert batched.cost() == connect().chat("Hello?").cost() / 2


@only(ANTHROPIC)
def test_a_batch_price_in_the_list_is_not_halved_again(connect, vendor, server, monkeypatch):
    monkeypatch.setitem(MODELS, ANTHROPIC, "claude-sonnet-4-6")
    client = connect()
    id = client.submit_batch(PROMPTS).id
    vendor.job.end()
    batched = dict(client.batch_results(id))["a"]
    server.script("Hello.")
    assert batched.cost() == client.chat("Hello?").cost() / 2


@only("openai")
def test_an_error_in_the_results_shows_no_key(connect, vendor):
    client = connect()
    id = client.submit_batch({"a": "One?"}).id
    vendor.job.end(outcomes={"a": 400})
    vendor.faults["results"] = [lambda exchange, content: exchange.send(200, content.replace(b"wrong", KEY.encode()))]
    [(_, error)] = client.batch_results(id)
    assert error.message == "It went ***."
    assert KEY not in str(error.body)


@only("openai")
@pytest.mark.parametrize(
    "requests, complaint",
    [
        ({"row 1": "One?"}, "got 'row 1'"),
        ({"a\n": "One?"}, "1 to 64"),
        ({"x" * 65: "One?"}, "1 to 64"),
        ({1: "One?", "1": "Two?"}, "both written '1'"),
        ({"a": "One?", "b": [{"role": "robot"}]}, r"requests\['b'\]: messages\[0\]"),
        ("One?", "a mapping or an iterable"),
        ([], "empty"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_sent(connect, server, requests, complaint):
    with pytest.raises(InvalidRequestError, match=complaint):
        connect().submit_batch(requests)
    assert not server.requests


def test_a_batch_over_the_limits_is_refused_before_anything_is_sent(server):
    with pytest.raises(InvalidRequestError, match="at most 20 MB"):
        server.client(GEMINI).submit_batch(["x" * 1_000_000] * 20)
    with pytest.raises(InvalidRequestError, match="at most 2 requests"):
        Client(Provider("acme", base_url=server.url, max_batch=(2, 10**6)), model="large").submit_batch(PROMPTS)
    assert not server.requests


@only("openai")
def test_a_meter_that_is_spent_refuses_a_submit(connect, server):
    with Meter(max_tokens=0), pytest.raises(BudgetError):
        connect().submit_batch(PROMPTS)
    assert not server.requests


@only(ANTHROPIC)
def test_what_a_batch_loses_is_said_once(connect, vendor):
    with pytest.raises(UnsupportedError, match="seed"):
        connect(on_unsupported="raise").submit_batch(PROMPTS, seed=1)
    assert not vendor.jobs
    with pytest.warns(AdjustmentWarning) as warned:
        batch = connect().submit_batch(PROMPTS, seed=1, output_retries=1)
    assert [adjustment.path for adjustment in batch.adjustments] == ["seed", "output_retries"]
    assert [each.filename for each in warned if each.category is AdjustmentWarning] == [__file__] * 2


@each_api
@pytest.mark.parametrize("id", ["nothing", "../files?x=1#", ".."])
def test_an_unknown_id_is_not_found_and_stays_in_its_place(connect, server, id):
    with pytest.raises(NotFoundError):
        connect().get_batch(id)
    assert not set(server.requests[0].path.partition("/batches/")[2] or "/") & set("/?#")


@pytest.mark.parametrize("method", ["submit_batch", "get_batch", "cancel_batch", "batch_results"])
def test_a_provider_without_batches_says_so(server, method):
    with pytest.raises(UnsupportedError, match="ollama has no batches"):
        getattr(server.client("ollama", model="small"), method)(PROMPTS if method == "submit_batch" else "batch_1")
    assert not server.requests


async def test_a_fake_batch_takes_a_reply_for_each_request(mode):
    client = FakeClient(Label(name="cat"), RateLimitError("slow down"), lambda messages: messages[0].content)
    batch = await mode(client.submit_batch, PROMPTS, response_format=Label)
    assert batch == await mode(client.get_batch, batch.id) == Batch(batch.id, "done", 3, 2, 1)
    assert await mode(client.cancel_batch, batch.id) == batch
    found = await results(mode, client, batch.id, response_format=Label)
    assert (found["a"].parsed.name, found["b"].message, found["c"].partial.text) == ("cat", "slow down", "Three?")
    assert [call.messages[0].content for call in client.calls] == list(PROMPTS.values())
    with pytest.raises(NotFoundError):
        client.get_batch("another")


@only("azure")
async def test_a_result_lists_the_choices_that_it_lacks(connect, vendor, mode):
    client = connect(defaults={"n": 3}, on_unsupported="adjust")
    batch = client.submit_batch(["One?"])
    vendor.job.end()
    reply = (await results(mode, client, batch.id))["0"]
    assert [each.path for each in reply.adjustments] == ["n"]
