"""Conversion from and to Responses. The official SDK's types are the judges."""

import json

import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from llmbridge import InvalidRequestError, RateLimitError, convert
from tests.support.mocks import client_given, parsed
from tests.support.rules import assert_accepted
from tests.support.wires import ANTHROPIC, GEMINI, MODELS, RESPONSES, SIGNATURES, Reply, error_event, sse

CALLS = Reply("Checking.", [("call_1", "tide", {"port": "Brest"}), ("call_2", "clock", {})], thinking="Hm.")
ASK = {"role": "user", "content": "Tide?"}
RESULTS = [{"type": "function_call_output", "call_id": id, "output": "6 m"} for id, _, _ in CALLS.calls]
from_the_signers = pytest.mark.parametrize("wire", [ANTHROPIC, GEMINI])


def streamed(wire):
    pieces = convert.stream([sse(CALLS.events(wire))], source=wire, to=RESPONSES)
    return [json.loads(piece.partition(b"data: ")[2]) for piece in pieces]


def test_a_reply_and_its_stream_keep_their_meaning(wire):
    body = json.dumps(convert.response(CALLS.body(wire), to=RESPONSES)).encode()
    pieces = convert.stream([sse(CALLS.events(wire))], source=wire, to=RESPONSES)
    for reply in client_given(RESPONSES, body).chat("Hi."), client_given(RESPONSES, *pieces).stream("Hi.").response:
        for field in ("text", "reasoning", "tool_calls", "stop_reason", "usage"):
            assert getattr(reply, field) == getattr(parsed(wire, CALLS), field)


@from_the_signers
def test_they_suit_the_sdks_types_and_each_item_ends_before_the_next_begins(wire):
    Response.model_validate(convert.response(CALLS.body(wire), to=RESPONSES))
    events = streamed(wire)
    pydantic.TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    places = [event["output_index"] for event in events if "output_index" in event]
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert places == sorted(places) and done == events[-1]["response"]["output"]
    assert len({item["id"] for item in done}) == len(done)


@from_the_signers
def test_a_signature_survives_a_trip_through_responses(wire):
    for body in convert.response(CALLS.body(wire), to=RESPONSES), streamed(wire)[-1]["response"]:
        converted = convert.request({"input": [ASK, *body["output"], *RESULTS]}, to=wire, model=MODELS[wire])
        assert_accepted(wire, converted.body)
        assert str(converted.body).count(SIGNATURES[wire]) == 1 and "llmbridge" not in str(converted.body)


def test_an_error_in_a_stream_converts():
    events = [*Reply("One, two.").events_through(ANTHROPIC, "One, "), error_event(ANTHROPIC, 429)]
    pieces = convert.stream([sse(events)], source=ANTHROPIC, to=RESPONSES)
    with pytest.raises(RateLimitError, match="It went wrong"):
        client_given(RESPONSES, *pieces).stream("Hi.", on_delta=None)


def test_a_request_is_detected_and_reports_what_it_loses():
    body = {"input": "Tide?", "instructions": "Be brief.", "max_output_tokens": 99, "text": {"verbosity": "low"}}
    assert convert.detect(body) == RESPONSES
    converted = convert.request(body | {"store": False}, to=ANTHROPIC, model="claude-haiku-5-5")
    assert converted.body == {"model": "claude-haiku-5-5", "system": "Be brief.", "messages": [ASK], "max_tokens": 99}
    assert [(each.path, each.lossy) for each in converted.adjustments] == [("text.verbosity", True)]


def test_an_adjustment_names_the_item_in_input():
    converted = convert.request({"input": [ASK, RESULTS[0]], "instructions": "Be brief."}, to=GEMINI)
    assert [(each.code, each.path) for each in converted.adjustments] == [("result_as_text", "input[1]")]


def test_a_request_that_needs_the_servers_state_stays_on_its_wire():
    body = {"model": MODELS[RESPONSES], "input": RESULTS, "previous_response_id": "resp_1"}
    converted = convert.request(body, to=RESPONSES)
    assert body.items() <= converted.body.items() and not converted.adjustments
    with pytest.raises(InvalidRequestError, match="previous_response_id goes on"):
        convert.request(body, to=GEMINI)
