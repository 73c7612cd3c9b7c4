"""Converse gives each family of models what it takes, and botocore finds every body valid."""

import base64
import json

import pytest
from pydantic import BaseModel, Field

from llmbridge import (
    ChatMessage,
    Client,
    File,
    Image,
    Tool,
    ToolCall,
    Usage,
    convert,
    dump_messages,
    force_tool,
    load_messages,
)
from tests.support.converse import CLAUDE, LLAMA, NOVA, PIXTRAL, assert_valid, of_kind
from tests.support.histories import PDF, PNG
from tests.support.mocks import client_given, codes, parsed, prepared
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, CONVERSE, MODELS, SIGNATURES, Reply, framed

ASK = ChatMessage("user", "Tides?")
CALL = ToolCall("call_a", "tide", {"port": "Brest"})
CALLED = [ASK, ChatMessage("assistant", tool_calls=[CALL])]
TOOLS = [Tool("tide")]
THOUGHT_OUT = Reply("Checking.", [("call_a", "tide", {"port": "Brest"})], "Tides first.")
ARN, R1, GPT_OSS = MODELS[CONVERSE], "us.deepseek.r1-v1:0", "openai.gpt-oss-120b-1:0"
EXTRA = "additionalModelRequestFields"
POINT = {"cachePoint": {"type": "default"}}


class Tide(BaseModel):
    metres: int = Field(ge=0)


def sent(model, messages="Hello.", **options):
    request = prepared(CONVERSE, messages, model=model, **options)
    assert_valid(request.body)
    return request


def body_of(*blocks, stop="end_turn"):
    return {"output": {"message": {"role": "assistant", "content": list(blocks)}}, "stopReason": stop}


def last_turn(request):
    return request.body["messages"][-1]["content"]


async def test_a_call_and_a_stream_give_the_same_reply(server, mode):
    client = server.script(THOUGHT_OUT).client(CONVERSE)
    reply, pieces = await mode(client.chat, [ASK]), []
    streamed = await mode(client.stream, [ASK], on_delta=pieces.append)
    assert (reply.text, reply.reasoning, reply.tool_calls) == ("Checking.", "Tides first.", [CALL])
    assert (reply.stop_reason, reply.usage) == ("tool_calls", Usage(30, 7, cache_read_tokens=10))
    assert (streamed.message, streamed.raw, "".join(pieces)) == (reply.message, reply.raw, reply.text)
    model = "arn%3Aaws%3Abedrock%3Aus-east-1%3A123456789012%3Aapplication-inference-profile%2Fa1b2c3"
    assert [each.path for each in server.requests] == [f"/model/{model}/converse", f"/model/{model}/converse-stream"]


async def test_a_run_calls_tools_until_the_answer(server, mode):
    def tide(port: str) -> str:
        return f"High at {port}."

    client = server.script(THOUGHT_OUT, "It is high.").client(CONVERSE, model=NOVA)
    assert (await mode(client.run, [ASK], tools=[tide])).text == "It is high."
    assert_valid(server.requests[1].body)
    result = {"toolUseId": "call_a", "content": [{"text": "High at Brest."}]}
    assert server.requests[1].body["messages"][-1]["content"] == [{"toolResult": result}]


@pytest.mark.parametrize(
    "model, level, fields",
    [
        (
            CLAUDE,
            "low",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"}},
        ),
        (
            "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
            "high",
            {"thinking": {"type": "enabled", "budget_tokens": 8192}},
        ),
        (NOVA, "low", {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}),
        (NOVA, "none", None),
        (GPT_OSS, "medium", {"reasoning_effort": "medium"}),
        ("global.openai.gpt-5.6-sol", "none", {"reasoning": {"effort": "none"}}),
        ("us.xai.grok-4.7", "xhigh", {"reasoning": {"effort": "xhigh"}}),
        ("qwen.qwen3-32b-v1:0", "high", {"reasoning_config": "high"}),
        ("deepseek.v3.2", "high", {"reasoning_effort": "high"}),
        ("zai.glm-4.7", "none", None),
        ("zai.glm-5.3", "max", {"reasoning_effort": "max"}),
    ],
)
def test_reasoning_is_asked_for_in_each_familys_words(model, level, fields):
    request = sent(model, reasoning=level)
    assert request.body.get(EXTRA) == fields and not request.adjustments


@pytest.mark.parametrize(
    "model, options",
    [
        (LLAMA, {"reasoning": "high"}),
        (LLAMA, {"top_k": 5}),
        (ARN, {"reasoning": "high"}),
        (ARN, {"cache": True}),
        ("moonshotai.kimi-k2.5", {"stop": "END"}),
        ("global.openai.gpt-6.2-sol", {"temperature": 0.5}),
        (NOVA, {"seed": 1}),
    ],
)
def test_an_option_that_a_family_refuses_is_dropped_and_reported(model, options):
    request = sent(model, **options)
    assert request.body == sent(model).body
    assert [(each.code, each.path) for each in request.adjustments] == [("option_dropped", *options)]


def test_sampling_goes_where_each_family_reads_it():
    request = sent(NOVA, max_tokens=50, temperature=1.5, top_p=0.9, top_k=5, stop="END")
    assert request.body["inferenceConfig"] == {"maxTokens": 50, "temperature": 1, "topP": 0.9, "stopSequences": ["END"]}
    assert request.body[EXTRA] == {"inferenceConfig": {"topK": 5}} and codes(request) == ["option_clamped"]
    assert sent(CLAUDE, top_k=5).body[EXTRA] == {"top_k": 5}


def test_base_model_gives_an_arn_its_familys_rules():
    client = Client(CONVERSE, model=ARN, base_model="claude-sonnet-4-6", region="us-east-1")
    options = {"reasoning": "high", "cache": True}
    assert client.prepare("Hello.", **options).body == sent(CLAUDE, **options).body


def test_a_tool_is_forced_only_where_the_family_obeys():
    assert sent(NOVA, tools=TOOLS, tool_choice="required").body["toolConfig"]["toolChoice"] == {"any": {}}
    named = sent(CLAUDE, tools=TOOLS, tool_choice=force_tool("tide"))
    assert named.body["toolConfig"]["toolChoice"] == {"tool": {"name": "tide"}}
    relaxed = sent(LLAMA, tools=TOOLS, tool_choice="required")
    assert "toolChoice" not in relaxed.body["toolConfig"] and codes(relaxed) == ["tool_choice_relaxed"]


@pytest.mark.parametrize(
    "model, history, options, expected, forbids",
    [
        (NOVA, [ASK], {"tools": TOOLS, "tool_choice": "none"}, ["tools_narrowed"], False),
        (NOVA, CALLED, {}, ["filler_added"], False),
        (NOVA, CALLED, {"tools": TOOLS, "tool_choice": "none"}, ["option_dropped", "filler_added"], False),
        (CLAUDE, [ASK], {"tools": TOOLS, "tool_choice": "none"}, ["tools_narrowed"], False),
        (CLAUDE, CALLED, {}, ["filler_added"], True),
        (CLAUDE, CALLED, {"tools": TOOLS, "tool_choice": "none"}, [], True),
    ],
)
def test_with_no_tool_to_call_only_a_history_of_calls_declares_any(model, history, options, expected, forbids):
    request = sent(model, [*history, CALL.result("High.")] if history is CALLED else history, **options)
    assert ("toolConfig" in request.body) == (history is CALLED) and codes(request) == expected
    assert request.body.get(EXTRA) == ({"tool_choice": {"type": "none"}} if forbids else None)


@pytest.mark.parametrize(
    "model, result, fields",
    [
        (NOVA, CALL.result("", is_error=True), {"content": [{"text": "Error"}], "status": "error"}),
        (PIXTRAL, CALL.result({"metres": 6}), {"content": [{"json": {"metres": 6}}]}),
        (PIXTRAL, CALL.result([6]), {"content": [{"text": "[6]"}]}),
        (
            "us.writer.palmyra-x5-v1:0",
            CALL.result("No.", True),
            {"content": [{"text": "The call failed."}, {"text": "No."}]},
        ),
    ],
)
def test_a_result_has_the_form_that_the_family_takes(model, result, fields):
    assert last_turn(sent(model, [*CALLED, result])) == [{"toolResult": {"toolUseId": "call_a", **fields}}]


@pytest.mark.parametrize(
    "model, media, turns, is_moved",
    [
        (CLAUDE, File(PDF), 3, False),
        (NOVA, File(PDF), 3, True),
        (NOVA, Image(PNG), 3, False),
        (PIXTRAL, Image(PNG), 5, True),
    ],
)
def test_media_in_a_result_reaches_each_family(model, media, turns, is_moved):
    request = sent(model, [*CALLED, CALL.result([media])], tools=TOOLS)
    assert media.base64 in str(last_turn(request)) and len(request.body["messages"]) == turns
    assert ("media_moved" in codes(request)) == is_moved


def test_a_document_that_is_sent_twice_gets_two_valid_names():
    message = ChatMessage("user", [File(PDF, filename="Marées  d'été.v2.pdf")])
    request = sent(NOVA, [message, ChatMessage("assistant", "Read."), message])
    names = [each["name"] for turn in request.body["messages"] for each in of_kind("document", turn["content"])]
    assert names == ["Mar es d t v2 pdf", "Mar es d t v2 pdf (2)"] and codes(request) == ["filler_added"] * 2


def test_only_a_family_that_reads_s3_gets_a_url():
    message = ChatMessage("user", ["Look.", File(url="s3://films/tide.mp4"), Image(url="https://example.com/a.png")])
    request = sent(NOVA, [message])
    assert last_turn(request)[1] == {
        "video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://films/tide.mp4"}}}
    }
    assert codes(request) == ["part_replaced"] and codes(sent(CLAUDE, [message])) == ["part_replaced"] * 2


def test_caching_marks_the_system_text_and_the_end_but_never_follows_a_spreadsheet():
    sheet = File(b"\xd0\xcf\0", media_type="application/vnd.ms-excel")
    request = sent(CLAUDE, [ChatMessage("user", ["Sum it.", sheet])], system="Be brief.", cache=True)
    assert request.body["system"] == [{"text": "Be brief."}, POINT]
    assert [next(iter(block)) for block in last_turn(request)] == ["text", "cachePoint", "document"]


def test_a_callers_cache_marks_become_points_with_the_lifetime_that_the_family_has():
    block = {"type": "text", "text": "Long.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    history = [{"role": "user", "content": [block] * 4}, ASK]
    for_an_hour = {"cachePoint": {"type": "default", "ttl": "1h"}}
    for model, points, expected in [(CLAUDE, [for_an_hour], []), (NOVA, [POINT], ["vendor_data_omitted"])]:
        request = sent(model, history, cache=True)
        assert last_turn(request) == [{"text": "Long."}, *points] * 4 + [{"text": "Tides?"}]
        assert codes(request) == expected
    assert "cachePoint" not in str(sent(LLAMA, history).body)


@pytest.mark.parametrize(
    "model, is_enforced",
    [
        *((model, True) for model in (CLAUDE, "qwen.qwen3-32b-v1:0", "mistral.mistral-large-3-675b-instruct")),
        *(
            (model, False)
            for model in (NOVA, "us.anthropic.claude-fable-5", "us.anthropic.claude-sonnet-4-20250514-v1:0")
        ),
    ],
)
async def test_a_schema_is_enforced_where_it_can_be_and_else_told(server, mode, model, is_enforced):
    client = server.script('{"metres": 6}').client(CONVERSE, model=model, on_unsupported="adjust")
    assert (await mode(client.chat, [ASK], response_format=Tide)).parsed == Tide(metres=6)
    body = server.requests[0].body
    assert_valid(body)
    assert ("system" in body) != is_enforced
    if is_enforced:
        schema = json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
        assert schema["additionalProperties"] is False and "minimum" not in schema["properties"]["metres"]


def test_claudes_thinking_moves_from_converse_to_anthropic_and_back(server):
    redacted = {"reasoningContent": {"redactedContent": base64.b64encode(b"sealed").decode()}}
    body = THOUGHT_OUT.body(CONVERSE)
    body["output"]["message"]["content"].insert(0, redacted)
    reply = server.script(body).client(CONVERSE, model=CLAUDE).chat([ASK])
    history = load_messages(dump_messages([ASK, reply, CALL.result("High.")]))
    assert sent(CLAUDE, history).body["messages"][1] == body["output"]["message"]
    assert prepared(ANTHROPIC, history).body["messages"][1]["content"][:2] == [
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "thinking", "thinking": "Tides first.", "signature": SIGNATURES[CONVERSE]},
    ]
    from_anthropic = sent(CLAUDE, [ASK, parsed(ANTHROPIC, THOUGHT_OUT), CALL.result("High.")], tools=TOOLS)
    assert SIGNATURES[ANTHROPIC] in str(from_anthropic.body) and not from_anthropic.adjustments


@pytest.mark.parametrize("writer", [CLAUDE, R1, GPT_OSS, ARN])
@pytest.mark.parametrize("reader", [CLAUDE, R1, GPT_OSS, ARN, ARN + "x"])
def test_reasoning_goes_back_only_to_a_family_that_wrote_it_and_takes_it(server, writer, reader):
    signature = {"signature": "c2ln"} if writer in (CLAUDE, ARN) else {}
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", **signature}}}
    reply = server.script(body_of(thought, {"text": "High."})).client(CONVERSE, model=writer).chat([ASK])
    request, is_sent = sent(reader, [ASK, reply, ASK]), writer == reader != GPT_OSS
    assert request.body["messages"][1]["content"] == [thought] * is_sent + [{"text": "High."}]
    assert codes(request) == ([] if is_sent else ["vendor_data_omitted"])


async def test_stale_thinking_is_dropped_on_a_second_request(server, mode):
    server.script(refuse(400, {"message": "this block is bound to a different conversation"}), "ok")
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "c2Vh"}, {"type": "text", "text": "High."}]
    history = [ASK, {"role": "assistant", "content": blocks}, ASK]
    client, own = server.client(CONVERSE, model=CLAUDE), {CONVERSE: {EXTRA: {"anthropic_beta": ["own"]}}}
    assert codes(await mode(client.chat, history, provider_options=own)) == ["thinking_dropped"]
    fields = server.requests[1].body[EXTRA]
    assert "block_binding" in fields["thinking"]
    assert fields["anthropic_beta"] == ["own", "thinking-binding-controls-2026-08-01"]


def test_a_servers_own_tool_is_not_the_callers_and_goes_back_to_its_family_alone(server):
    use = {"toolUseId": "s1", "name": "nova_grounding", "type": "server_tool_use"}
    result, citation = {"toolUseId": "s1", "status": "success"}, {"location": {"web": {"domain": "example.com"}}}
    events = [
        {"type": "contentBlockStart", "contentBlockIndex": 0, "start": {"toolUse": use}},
        {"type": "contentBlockDelta", "contentBlockIndex": 0, "delta": {"toolUse": {"input": '{"q": 1}'}}},
        {"type": "contentBlockStart", "contentBlockIndex": 1, "start": {"toolResult": result}},
        {"type": "contentBlockDelta", "contentBlockIndex": 1, "delta": {"toolResult": [{"text": "Found."}]}},
        {"type": "contentBlockDelta", "contentBlockIndex": 2, "delta": {"text": "High."}},
        {"type": "contentBlockDelta", "contentBlockIndex": 2, "delta": {"citation": citation}},
        {"type": "messageStop", "stopReason": "end_turn"},
    ]
    tools = [{"systemTool": {"name": "nova_grounding"}}]
    client = server.script(lambda exchange: exchange.stream([framed(CONVERSE, events)])).client(CONVERSE, model=NOVA)
    reply = client.stream([ASK], tools=tools).response
    assert server.requests[0].body["toolConfig"] == {"tools": tools}
    assert (reply.text, reply.tool_calls) == ("High.", []) and "example.com" in dump_messages([reply])
    assert client.prepare([ASK, reply, ASK], tools=tools).body["messages"][1]["content"] == [
        {"toolUse": use | {"input": {"q": 1}}},
        {"toolResult": result | {"content": [{"text": "Found."}]}},
        {"text": "High."},
    ]
    for request in (sent(LLAMA, [ASK, reply, ASK], tools=tools), sent(NOVA, [ASK, reply, ASK])):
        assert request.body["messages"][1]["content"] == [{"text": "High."}]


def test_a_streamed_image_is_joined_from_its_pieces():
    sources = ({"source": {"bytes": base64.b64encode(piece).decode()}} for piece in (PNG[:4], PNG[4:]))
    events = [
        {"type": "contentBlockStart", "contentBlockIndex": 0, "start": {"image": {"format": "png"}}},
        *({"type": "contentBlockDelta", "contentBlockIndex": 0, "delta": {"image": each}} for each in sources),
        {"type": "messageStop", "stopReason": "end_turn"},
    ]
    assert client_given(CONVERSE, framed(CONVERSE, events)).stream([ASK]).response.message.parts == (Image(PNG),)


def test_converse_converts_without_a_client():
    assert (
        convert.response(THOUGHT_OUT.body(CONVERSE), to="openai-chat")["choices"][0]["message"]["content"]
        == "Checking."
    )
    frames = [framed(CONVERSE, THOUGHT_OUT.events(CONVERSE))]
    assert b'"text":"Check"' in b"".join(convert.stream(frames, source=CONVERSE, to=ANTHROPIC))
    request = convert.request({"model": NOVA, "messages": [{"role": "user", "content": "Hello."}]}, to=CONVERSE)
    assert request.body == sent(NOVA).body


@pytest.mark.parametrize(
    "raw, reason",
    [("guardrail_intervened", "content_filter"), ("max_tokens", "length"), ("malformed_tool_use", "other")],
)
def test_stop_reasons_get_our_names(server, raw, reason):
    reply = server.script(body_of({"text": "So"}, stop=raw)).client(CONVERSE).chat([ASK])
    assert (reply.stop_reason, reply.raw_stop_reason) == (reason, raw)


def test_a_streamed_call_that_the_limit_cuts_off_cannot_be_run(server):
    client = server.script(Reply(calls=[("call_a", "tide", '{"port": "Br')], stop="length")).client(CONVERSE)
    [call] = client.stream([ASK]).response.tool_calls
    assert call.error and call.raw_arguments == '{"port": "Br'
