"""A refusal is repaired in every kind of call, and is paid for once."""

import pickle
import threading

import openai
import pytest

from llmbridge import AdjustmentWarning, ContextLengthError, InvalidRequestError, QuotaError, UnsupportedError
from llmbridge.sdk import http_client
from tests.support.clock import skip_ahead
from tests.support.server import PATIENCE, events, refuse
from tests.support.wires import CHAT, Reply

HOT = {"temperature": 0.3}


def picky(*fields, then="Fine."):
    def answer(exchange):
        if refused := [name for name in fields if f'"{name}"' in exchange.received.text]:
            return refuse(400, message=f"Unsupported parameter: '{refused[0]}'.")(exchange)
        return exchange.answer(then(exchange.received) if callable(then) else then)

    return answer


def client_of(server, wire=CHAT, **arguments):
    return server.client(wire, **{"model": "harbour-1", "on_unsupported": "adjust"} | arguments)


def sent(server):
    """How many requests have come since the last time."""
    count = len(server.requests)
    server.requests.clear()
    return count


@pytest.mark.parametrize("method", ["chat", "stream"])
async def test_a_repair_is_reported_uses_no_retry_and_is_remembered(server, wire, mode, method):
    client, deltas = client_of(server.script(picky("temperature")), wire, max_retries=0), []
    options = HOT | ({"on_delta": deltas.append} if method == "stream" else {})
    first = await mode(getattr(client, method), "Hello.", **options)
    assert [(each.code, each.path) for each in first.adjustments] == [("option_dropped", "temperature")]
    assert (first.text, sent(server)) == ("Fine.", 2) and "".join(deltas) == "Fine." * (method == "stream")
    again = await mode(getattr(client.with_options(timeout=9), method), "Hello.", **options)
    assert (again.adjustments, sent(server)) == (first.adjustments, 1)
    assert client.prepare("Hello.", **HOT).adjustments == first.adjustments


def test_it_is_remembered_for_an_hour_for_that_address_and_model(server, spare, monkeypatch):
    client = client_of(server.script(picky("temperature")))
    client.chat("Hello.", **HOT)
    assert not client.prepare("Hello.", model="harbour-2", **HOT).adjustments
    assert not client.with_options(base_url=spare.url).prepare("Hello.", **HOT).adjustments
    assert not pickle.loads(pickle.dumps(client)).prepare("Hello.", **HOT).adjustments
    skip_ahead(monkeypatch, 3500)
    assert client.prepare("Hello.", **HOT).adjustments
    skip_ahead(monkeypatch, 200)
    assert not client.prepare("Hello.", **HOT).adjustments


async def test_a_lossy_repair_follows_on_unsupported(server, mode):
    server.script(picky("temperature"))
    with pytest.raises(UnsupportedError, match="temperature"):
        await mode(client_of(server, on_unsupported="raise").chat, "Hello.", **HOT)
    assert sent(server) == 1
    with pytest.warns(AdjustmentWarning, match="temperature"):
        await mode(client_of(server, on_unsupported="warn").chat, "Hello.", **HOT)


async def test_if_no_repair_works_the_first_refusal_is_raised_and_nothing_is_learned(server, mode):
    first = refuse(400, headers={"x-request-id": "first"}, message="Unsupported parameter: 'temperature'.")
    client = client_of(server.script(first, refuse(400, message="Something else.")))
    with pytest.raises(InvalidRequestError, match="temperature") as caught:
        await mode(client.chat, "Hello.", **HOT)
    assert (caught.value.request_id, sent(server)) == ("first", 2) and "Something else." in caught.value.hint
    assert not client.prepare("Hello.", **HOT).adjustments


async def test_another_kind_of_failure_after_a_repair_is_treated_as_ever(server, mode, waits):
    server.script(picky("temperature"), refuse(503), "Fine.")
    assert (await mode(client_of(server, max_retries=1).chat, "Hello.", **HOT)).text == "Fine."
    server.script(picky("temperature"), refuse(402))
    with pytest.raises(QuotaError):
        await mode(client_of(server).chat, "Hello.", **HOT)


async def test_a_guess_that_did_not_help_is_taken_back(server, mode):
    words = "temperature is not supported with this response_format"
    server.script(lambda e: refuse(400, message=words)(e) if "response_format" in e.received.body else e.answer("{}"))
    reply = await mode(client_of(server).chat, "Hello.", response_format="json", **HOT)
    assert [each.path for each in reply.adjustments] == ["response_format"]
    assert server.requests[-1].body["temperature"] == 0.3


async def test_a_refused_stream_is_asked_plainly_and_still_calls_on_delta(server, wire, mode):
    no_stream = refuse(400, message="Streaming is not supported for this model.")
    server.script(lambda exchange: exchange.answer(no_stream if exchange.received.is_stream else "Fine."))
    deltas = []
    reply = await mode(client_of(server, wire).stream, "Hello.", on_delta=deltas.append)
    assert deltas == ["Fine."] and [(each.path, each.lossy) for each in reply.adjustments] == [("stream", False)]


async def test_an_error_event_is_repaired_only_before_any_output(server, mode):
    error = {"error": {"message": "Unsupported parameter: 'temperature'.", "type": "invalid_request_error"}}
    server.script(events([error]), "Fine.")
    assert (await mode(client_of(server).stream, "Hello.", on_delta=len, **HOT)).text == "Fine."
    server.script(events([*Reply("Once upon").events_through(CHAT, "Once"), error]), "Fine.")
    with pytest.raises(InvalidRequestError):
        await mode(client_of(server).stream, "Hello.", on_delta=len, **HOT)


async def test_a_run_is_refused_at_its_first_step_alone(server, mode):
    def look() -> str:
        """Look."""
        return "A ferry."

    call = Reply(calls=[("a", "look", {})])
    server.script(picky("temperature", then=lambda request: "Done." if "A ferry." in request.text else call))
    assert (await mode(client_of(server).run, "Look.", tools=[look], **HOT)).text == "Done."
    assert sent(server) == 3


async def test_a_fallback_learns_for_itself(server, spare, mode):
    server.script(refuse(402))
    client = client_of(server, fallbacks=[client_of(spare.script(picky("temperature")))])
    for requests in (2, 1):
        assert (await mode(client.chat, "Hello.", **HOT)).text == "Fine." and sent(spare) == requests
    assert all("temperature" in each.body for each in server.requests)


async def test_calls_that_are_refused_together_learn_each_rule_once(server, mode, monkeypatch):
    monkeypatch.setattr("llmbridge.client.learning._LEAST_WAIT", PATIENCE)
    together, answer = threading.Barrier(4), picky("temperature", "top_p", "seed")

    def in_step(exchange):
        if "temperature" in exchange.received.body:
            together.wait(PATIENCE)
        answer(exchange)

    client = client_of(server.script(in_step), defaults=HOT | {"top_p": 0.5, "seed": 1})
    replies = await mode.at_once(client.chat, *"abcd")
    assert [len(reply.adjustments) for reply in replies] == [3] * 4
    assert sent(server) == 4 + 2 + 4  # each call's first, the leader's two more refusals, and the answers


def test_a_call_is_not_given_the_guesses_of_one_that_was_refused_for_something_else(server):
    is_guessing, is_asked_again = threading.Event(), threading.Event()

    def answer(exchange):
        request = exchange.received
        if "doomed" in request.text:
            if len(request.body["messages"]) == 1:  # its guess is that there is no system role
                is_guessing.set()
                is_asked_again.wait(PATIENCE)
            return refuse(400, message="Jinja Exception: No.")(exchange)
        if is_guessing.is_set() and "temperature" not in request.body:
            is_asked_again.set()
        is_guessing.wait(PATIENCE)
        return picky("temperature")(exchange)

    client = client_of(server.script(answer), defaults=HOT | {"system": "Be brief."})
    replies = dict(client.map(["doomed", "Hello."]))
    assert [each.path for each in replies[1].adjustments] == ["temperature"]


def test_what_was_cured_before_an_overflow_is_remembered(server):
    too_long = refuse(400, message="This model's maximum context length is 100 tokens.")
    client = client_of(server.script(picky("temperature"), too_long))
    with pytest.raises(ContextLengthError):
        client.chat("Hello.", **HOT)
    assert "temperature" not in client.prepare("Hello.", **HOT).body


def test_a_repaired_reply_is_found_in_the_response_cache(server, tmp_path):
    server.script(picky("temperature"))
    first = client_of(server, response_cache=tmp_path / "replies.db")
    for client, requests in ((first, 2), (first, 0), (client_of(server, response_cache=tmp_path / "replies.db"), 0)):
        assert client.chat("Hello.", **HOT).text == "Fine." and sent(server) == requests


def test_map_learns_once(server):
    client = client_of(server.script(picky("temperature")))
    assert {reply.text for _, reply in client.map(["Hello."] * 30, concurrency=3, **HOT)} == {"Fine."}
    assert sent(server) <= 33


def test_it_works_under_an_sdk(server):
    client = client_of(server.script(picky("temperature", "prediction")))
    sdk = openai.OpenAI(api_key="unused", http_client=http_client(client))
    request = {"model": "harbour-1", "messages": [{"role": "user", "content": "Hello."}], **HOT}
    for requests in (3, 1):
        reply = sdk.chat.completions.create(**request, prediction={"type": "content", "content": "Hi."})
        assert (reply.choices[0].message.content, sent(server)) == ("Fine.", requests)
