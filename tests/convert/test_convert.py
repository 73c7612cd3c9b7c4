"""Conversion without a client. The official SDKs are the judges."""

import copy
import json

import anthropic
import httpx
import openai
import pytest

from llmbridge import Client, InvalidRequestError, ProtocolError, RateLimitError, StreamInterruptedError, convert
from tests.support.mocks import client_given, codes, parsed
from tests.support.rules import assert_accepted
from tests.support.wires import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    MODELS,
    RESPONSES,
    SIGNATURES,
    Reply,
    error_body,
    error_event,
    sse,
)

CALLS = Reply("Checking.", [("call_1", "tide", {"port": "Brest"}), ("call_2", "clock", {})], thinking="Hm.")
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
ASK = {"role": "user", "content": "Tide?"}
to_either = pytest.mark.parametrize("to", [CHAT, ANTHROPIC])


def gateway(backend, wire):
    """Answers on the wire that it is asked on, by asking `backend` on another."""

    def answer(exchange):
        asked = exchange.received
        body = convert.request(asked.body, source=asked.wire, to=wire, model=MODELS[wire]).body
        with httpx.stream("POST", backend.client(wire).prepare("Hi.", asked.is_stream).url, json=body) as response:
            if response.is_success and asked.is_stream:
                return exchange.stream(convert.stream(response.iter_bytes(), source=wire, to=asked.wire))
            return exchange.send(response.status_code, convert.response(json.loads(response.read()), to=asked.wire))

    return answer


def test_the_openai_client_holds_a_streamed_tool_conversation_with_an_anthropic_backend(server, spare):
    server.script(gateway(spare.script(CALLS, "High."), ANTHROPIC))
    sdk, messages = openai.OpenAI(base_url=server.url, api_key="key"), [ASK]
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("tide", "clock")]

    def ask():
        with sdk.chat.completions.stream(model="any", messages=messages, tools=tools) as stream:
            return stream.get_final_completion()

    first = ask()
    turn = first.choices[0].message
    assert [json.loads(call.function.arguments) for call in turn.tool_calls] == [{"port": "Brest"}, {}]
    assert (turn.content, first.choices[0].finish_reason, first.usage.prompt_tokens) == ("Checking.", "tool_calls", 30)
    messages += [turn, *({"role": "tool", "tool_call_id": call.id, "content": "6 m"} for call in turn.tool_calls)]
    assert ask().choices[0].message.content == "High."
    assert_accepted(ANTHROPIC, spare.requests[1].body)
    assert spare.requests[1].body["messages"][1]["content"] == CALLS.body(ANTHROPIC)["content"]


def test_the_anthropic_client_holds_a_streamed_tool_conversation_with_a_chat_backend(server, spare):
    server.script(gateway(spare.script(CALLS, "High."), CHAT))
    sdk, messages = anthropic.Anthropic(base_url=server.url, api_key="key"), [ASK]
    tools = [{"name": name, "input_schema": SCHEMA} for name in ("tide", "clock")]

    def ask():
        with sdk.messages.stream(
            model="any", max_tokens=99, system="Be brief.", messages=messages, tools=tools
        ) as stream:
            return stream.get_final_message()

    first = ask()
    calls = [block for block in first.content if block.type == "tool_use"]
    assert [call.input for call in calls] == [{"port": "Brest"}, {}]
    assert (first.stop_reason, first.usage.input_tokens, first.usage.cache_read_input_tokens) == ("tool_use", 20, 10)
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "6 m"} for call in calls]
    messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    assert ask().content[0].text == "High."
    assert_accepted(CHAT, spare.requests[1].body)
    assert [message["role"] for message in spare.requests[1].body["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
    ]


def test_detect(wire):
    assert convert.detect(CALLS.body(wire)) == wire
    assert convert.detect({"messages": [ASK], "max_tokens": 9}) == CHAT
    assert convert.detect({"messages": [ASK], "system": "Be brief."}) == ANTHROPIC


@to_either
def test_a_reply_keeps_its_meaning_and_suits_the_sdks_type(wire, to):
    body = convert.response(CALLS.body(wire), to=to)
    reply, original = client_given(to, json.dumps(body).encode()).chat("Hello."), parsed(wire, CALLS)
    for field in ("text", "reasoning", "tool_calls", "stop_reason", "usage"):
        assert getattr(reply, field) == getattr(original, field)
    if wire != to:
        (openai.types.chat.ChatCompletion if to == CHAT else anthropic.types.Message).model_validate(body)


@pytest.mark.parametrize("wire", [ANTHROPIC, GEMINI, RESPONSES])
def test_a_signature_survives_a_trip_through_chat(wire):
    turn = convert.response(CALLS.body(wire), to=CHAT)["choices"][0]["message"]
    assert SIGNATURES[wire] in str(convert.request({"messages": [ASK, turn]}, to=wire).body)


@to_either
async def test_a_stream_converts_piece_by_piece(wire, to):
    data = sse(CALLS.events(wire))
    chunks = [data[start : start + 7] for start in range(0, len(data), 7)]

    async def arriving():
        for chunk in chunks:
            yield chunk

    pieces = list(convert.stream(chunks, source=wire, to=to))
    assert [piece async for piece in convert.astream(arriving(), source=wire, to=to)] == pieces
    reply = client_given(to, *pieces).stream("Hello.").response
    assert (reply.text, reply.reasoning, reply.tool_calls) == ("Checking.", "Hm.", parsed(wire, CALLS).tool_calls)
    unread = iter(chunks)
    next(convert.stream(unread, source=wire, to=to))
    assert list(unread)


@to_either
def test_errors_convert_and_a_broken_stream_raises(wire, to):
    opening = Reply("One, two.").events_through(wire, "One, ")
    in_stream = b"".join(convert.stream([sse([*opening, error_event(wire, 429)])], source=wire, to=to))
    as_body = json.dumps(convert.response(error_body(wire, 429), to=to)).encode()
    for content in in_stream, as_body:
        with pytest.raises(RateLimitError, match="It went wrong"):
            client_given(to, content).stream("Hello.", on_delta=None)
    with pytest.raises(StreamInterruptedError):
        list(convert.stream([sse(opening)], source=wire, to=to))


def test_a_request_reports_what_it_loses_and_is_left_unchanged():
    body = {"model": "gpt-4.1", "messages": [ASK], "logit_bias": {"1": 2}, "stop": "END", "max_completion_tokens": 99}
    original, converted = copy.deepcopy(body), convert.request(body, to=ANTHROPIC, model="claude-haiku-5-5")
    assert converted.body == {
        "model": "claude-haiku-5-5",
        "messages": [ASK],
        "stop_sequences": ["END"],
        "max_tokens": 99,
    }
    assert [(each.path, each.lossy) for each in converted.adjustments] == [("logit_bias", True)] and body == original


def test_thinking_is_refitted_only_for_another_model():
    thinking = {"type": "enabled", "budget_tokens": 2000}
    body = {"model": "claude-haiku-4-5", "max_tokens": 4000, "messages": [ASK], "thinking": thinking}
    assert convert.request(body, to=ANTHROPIC).body == body
    converted = convert.request(body, to=ANTHROPIC, model="claude-sonnet-5-6")
    assert converted.body["thinking"]["type"] == "adaptive" and not codes(converted)


def test_calls_without_ids_get_other_ids_in_other_replies():
    replies = [Reply(calls=[("", "tide", {"port": port})]) for port in ("Brest", "Cork")]
    assert len({convert.response(reply.body(GEMINI), to=ANTHROPIC)["content"][0]["id"] for reply in replies}) == 2
    streams = [b"".join(convert.stream([sse(reply.events(GEMINI))], source=GEMINI, to=CHAT)) for reply in replies]
    assert len({client_given(CHAT, data).stream("Hello.").response.tool_calls[0].id for data in streams}) == 2


def test_a_stream_of_several_choices_is_refused():
    chunks = [{"choices": [{"index": index, "delta": {"content": "Hi."}, "finish_reason": "stop"}]} for index in (0, 1)]
    with pytest.raises(ProtocolError, match="several choices"):
        list(convert.stream([sse(chunks)], source=CHAT, to=ANTHROPIC))


@pytest.mark.parametrize(
    "body, named", [([], "body"), ({"prompt": "Hi."}, "prompt"), ({"messages": [ASK], "tools": True}, "tools")]
)
def test_bad_input_is_named(body, named):
    with pytest.raises(InvalidRequestError, match=named):
        convert.request(body, to=GEMINI)


def test_an_anthropic_requests_settings_carry_over():
    schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    asked = {
        "max_tokens": 500,
        "messages": [{"role": "user", "content": "Hello."}],
        "tools": [{"name": "tide", "input_schema": schema}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
    }
    body = convert.request(asked, source=ANTHROPIC, to=CHAT, model="large").body
    assert (body["reasoning_effort"], body["parallel_tool_calls"]) == ("low", False)
    assert body["response_format"]["json_schema"]["schema"] == schema


@pytest.mark.parametrize("to", [RESPONSES, ANTHROPIC])
def test_media_in_a_streamed_reply_leaves_a_note(to):
    events = Reply("Here.").events(GEMINI)
    picture = {"inlineData": {"mimeType": "image/png", "data": "iVBORw=="}}
    events.insert(-1, {"candidates": [{"content": {"role": "model", "parts": [picture]}}]})
    written = b"".join(convert.stream([sse(events)], source=GEMINI, to=to))
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=written))
    client = Client(f"{to}/{MODELS[to]}", api_key="key", http_client=httpx.Client(transport=transport))
    pieces = []
    reply = client.stream("Draw.", on_delta=pieces.append)
    assert "".join(pieces) == reply.text and "Here" in reply.text and reply.text.count("held image/png data") == 1
