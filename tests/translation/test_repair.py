"""What is changed so that a provider accepts a history, and that the caller is told."""

import json

import pytest

from llmbridge import ChatMessage, File, Image, InvalidRequestError, Provider, Tool, ToolCall
from tests.support.histories import PNG
from tests.support.mocks import codes, parsed, prepared
from tests.support.rules import assert_accepted
from tests.support.server import refuse
from tests.support.wires import ALL_WIRES, ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, SIGNATURES, WIRES, Reply

ASK = ChatMessage("user", "Tides?")
A, B = ToolCall("call_a", "tide", {"port": "Brest"}), ToolCall("call_b", "clock")
THOUGHT_OUT = Reply("Checking.", [("call_a", "tide", {"port": "Brest"}), ("call_b", "clock", {})], "Tides first.")


@pytest.fixture(params=ALL_WIRES)
def wire(request):
    return request.param


def turn(*calls):
    return ChatMessage("assistant", tool_calls=calls)


@pytest.mark.parametrize("source", ALL_WIRES)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_provider_gets_its_own_signatures_and_never_anothers(server, source, wire, streamed):
    client = server.script(THOUGHT_OUT).client(source)
    reply = client.stream([ASK]).response if streamed else client.chat([ASK])
    options = {CHAT: {}, CONVERSE: {"tools": [Tool("tide")]}}.get(wire, {"reasoning": "high"})
    request = prepared(wire, [ASK, reply, A.result("High."), B.result("Noon.")], **options)
    assert_accepted(wire, request.body)
    sent = json.dumps(request.body)
    assert ("Tides first." in sent) == (source == wire)
    assert source == CHAT or (SIGNATURES[source] in sent) == (source == wire)
    assert codes(request) == ([] if source == wire else ["vendor_data_omitted"])


def test_signed_blocks_with_no_text_go_back_exactly(server):
    body = Reply(calls=[("call_a", "tide", {})]).body(ANTHROPIC)
    body["content"][:0] = [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
    ]
    reply = server.script(body).client(ANTHROPIC).chat([ASK])
    assert prepared(ANTHROPIC, [ASK, reply, A.result("High.")]).body["messages"][1]["content"] == body["content"]


def test_chat_vendors_get_only_the_reasoning_field_that_they_take(server):
    reply = server.script(Reply("Yes.", thinking="Hm.")).client("deepseek").chat([ASK])
    history = [ASK, ChatMessage("assistant", "No."), ASK, reply, ASK]
    sent = prepared("deepseek", history).body["messages"]
    assert (sent[1]["reasoning_content"], sent[3]["reasoning_content"]) == ("", "Hm.")
    as_dicts = [ASK, {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}, ASK]
    assert "Hm." not in str([prepared("groq/large", each).body for each in (history, as_dicts)])


@pytest.mark.parametrize(
    "history, code, path",
    [
        ([ASK, turn(A, B), A.result("High."), ASK], "result_added", "messages[1]"),
        ([ASK, A.result("High.")], "result_as_text", "messages[1]"),
        ([ASK, turn(A), ASK, A.result("High.")], "result_moved", "messages[3]"),
        ([ASK, ChatMessage("assistant"), A.result("High.")], "blank_removed", "messages[1]"),
        ([ASK, turn(odd := ToolCall("1", "9 lives!")), odd.result("High.")], "name_rewritten", "messages[1]"),
        ([ChatMessage("user", "High.\ud83c")], "text_mended", "messages"),
    ],
)
def test_a_repair_keeps_the_text_and_names_its_place(wire, history, code, path):
    request = prepared(wire, history)
    assert_accepted(wire, request.body)
    assert "High." in str(request.body)
    assert (code, path, False) in [(each.code, each.path, each.lossy) for each in request.adjustments]


@pytest.mark.parametrize(
    "provider, ids",
    [
        (ANTHROPIC, ["fn.tide|0", "fn.tide:0"]),
        (CHAT, ["x" * 70 + "1", "x" * 70 + "2"]),
        (RESPONSES, ["x" * 70 + "1", "x" * 70 + "2"]),
        ("mistral/large", ["call_port_1_of_call", "call_port_2_of_call"]),
    ],
)
def test_refused_ids_are_rewritten_and_stay_apart(provider, ids):
    calls = [ToolCall(id, "tide") for id in ids]
    request = prepared(provider, [ASK, turn(*calls), *(call.result("High.") for call in calls)])
    assert_accepted(provider if provider in WIRES else CHAT, request.body)
    assert codes(request) == ["call_id_rewritten"] * 2 and not any(id in str(request.body) for id in ids)


def test_what_the_target_accepts_is_left_alone():
    call = ToolCall("fn.tide|0", "tide", "")
    request = prepared(CHAT, [turn(call), call.result(""), ChatMessage("system", "Later."), ChatMessage("user", " ")])
    assert [message["role"] for message in request.body["messages"]] == ["assistant", "tool", "system", "user"]
    assert "fn.tide|0" in str(request.body) and not request.adjustments


def test_a_rewritten_tool_name_is_restored_in_the_reply(server, wire):
    tools = [Tool("9 tides/today")]
    [sent_name] = {word for word in json.dumps(prepared(wire, tools=tools).body).split('"') if "tides" in word}
    client = server.script(Reply(calls=[("call_1", sent_name, {})])).client(wire)
    assert client.chat("Hello.", tools=tools).tool_calls[0].name == "9 tides/today"
    assert next(iter(client.stream("Hello.", tools=tools))).name == "9 tides/today"


def test_results_that_came_out_of_order_meet_their_own_calls_on_gemini():
    [*_, results] = prepared(GEMINI, [ASK, turn(A, B), B.result([12]), A.result("High.")]).body["contents"]
    answers = [(part["functionResponse"]["name"], part["functionResponse"]["response"]) for part in results["parts"]]
    assert answers == [("tide", {"output": "High."}), ("clock", {"output": "[12]"})]


def test_all_leading_system_messages_arrive_in_order(wire):
    request = prepared(wire, [ChatMessage("system", "Two."), ChatMessage("developer", "Three."), ASK], system="One.")
    sent = json.dumps(request.body)
    assert 0 < sent.index("One.") < sent.index("Two.") < sent.index("Three.") and not request.adjustments


@pytest.mark.parametrize(
    "provider, expected",
    [(ANTHROPIC, []), ("anthropic/claude-sonnet-5", ["system_as_user"]), (GEMINI, ["system_as_user"])],
)
def test_a_later_system_message_stays_in_place(provider, expected):
    request = prepared(provider, [ASK, ChatMessage("assistant", "High."), ASK, ChatMessage("system", "In French.")])
    assert "In French." in str((request.body.get("messages") or request.body["contents"])[-1])
    assert codes(request) == expected


@pytest.mark.parametrize(
    "provider, history, roles",
    [
        (ANTHROPIC, [ChatMessage("assistant", "Ahoy."), ASK], "user assistant user"),
        ("mistral/large", [ASK, turn(A), A.result("High."), ASK], "user assistant tool assistant user"),
    ],
)
def test_a_filler_goes_where_order_demands_one(provider, history, roles):
    request = prepared(provider, history)
    assert [message["role"] for message in request.body["messages"]] == roles.split()
    assert "filler_added" in codes(request)


def test_a_prefill_is_trimmed_or_continued_as_the_model_needs():
    history = [ASK, ChatMessage("assistant", "The tide is ")]
    assert prepared("anthropic/claude-haiku-4-5", history).body["messages"][-1]["content"] == "The tide is"
    assert codes(prepared(ANTHROPIC, history)) == codes(prepared(GEMINI, history)) == ["prefill_continued"]
    assert prepared("mistral/large", history).body["messages"][-1]["prefix"] is True


def test_a_paused_turn_gets_no_filler():
    request = prepared(ANTHROPIC, [ASK, parsed(ANTHROPIC, Reply("Searching", stop="pause"))])
    assert request.body["messages"][-1]["role"] == "assistant" and not request.adjustments


def test_media_in_a_result_reaches_the_model(wire):
    history = [ASK, turn(A, B), A.result(["A chart.", Image(PNG)]), B.result("Noon.")]
    request = prepared(wire, history, tools=[Tool("tide")])
    assert_accepted(wire, request.body)
    assert "iVBORw0KGgo" in str(request.body) and codes(request) == (["media_moved"] if wire == CHAT else [])


def test_a_part_that_the_wire_cannot_carry_becomes_a_note(wire):
    request = prepared(
        wire, [ChatMessage("user", File(b"PK\x03\x04", media_type="application/zip", filename="maps.zip"))]
    )
    assert "maps.zip" in str(request.body) and [each.lossy for each in request.adjustments] == [True]


@pytest.mark.parametrize("wire", [CHAT, RESPONSES, ANTHROPIC])
def test_a_union_at_a_schemas_root_becomes_one_object(wire):
    forms = [{"type": "object", "properties": {name: {"type": "string"}}} for name in ("port", "buoy")]
    request = prepared(wire, tools=[Tool("tide", parameters={"anyOf": forms})])
    [sent] = request.body["tools"]
    schema = sent.get("input_schema") or sent.get("function", sent)["parameters"]
    assert "anyOf" not in schema and list(schema["properties"]) == ["port", "buoy"]
    assert codes(request) == ["schema_relaxed"]


def test_gemini_gets_json_schema_whole():
    schema = {"type": "object", "properties": {"at": {"$ref": "#/$defs/Port"}}, "$defs": {"Port": {"const": "Brest"}}}
    [declared] = prepared(GEMINI, tools=[Tool("tide", parameters=schema)]).body["tools"][0]["functionDeclarations"]
    assert declared["parametersJsonSchema"] == schema


async def test_thinking_bound_to_a_changed_prefix_is_dropped_on_a_second_request(server, mode):
    server.script(refuse(400, message="messages.1: this block is bound to a different conversation"), "ok")
    thought = {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm.", "signature": "c2Vh"}, {"type": "text", "text": "High."}],
    }
    reply = await mode(server.client(ANTHROPIC, headers={"anthropic-beta": "own"}).chat, [ASK, thought, ASK])
    second = server.requests[1]
    assert second.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert second.headers["anthropic-beta"] == "own,thinking-binding-controls-2026-08-01"
    assert codes(reply) == ["thinking_dropped"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "document", "title": "Vital.", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
        {"type": "document", "source": {"type": "content", "content": [{"type": "text", "text": "Vital."}]}},
        {"type": "search_result", "source": "a", "title": "b", "content": [{"type": "text", "text": "Vital."}]},
        {"type": "compaction", "content": "Vital."},
    ],
)
def test_the_text_in_anthropics_own_blocks_reaches_every_model(wire, block):
    role = "assistant" if block["type"] == "compaction" else "user"
    assert str(prepared(wire, [ASK, {"role": role, "content": [block]}, ASK]).body).count("Vital.") == 1


@pytest.mark.parametrize("wire", SIGNATURES)
@pytest.mark.parametrize("vendor, is_sent", [("acme", True), (None, False)], ids=["same vendor", "another vendor"])
async def test_on_one_protocol_a_signature_goes_only_to_its_own_vendor(server, mode, wire, vendor, is_sent):
    writer, reader = Provider("acme", protocol=wire), Provider("other", protocol=wire, vendor=vendor)
    reply = await mode(server.script(THOUGHT_OUT).client(writer, model="large").chat, [ASK])
    second = await mode(server.client(reader, model="large").chat, [ASK, reply, A.result("High."), B.result("Noon.")])
    assert (SIGNATURES[wire] in server.requests[1].text) == is_sent
    assert ("vendor_data_omitted" in codes(second)) != is_sent


async def test_thinking_is_dropped_once_and_a_second_refusal_is_raised(server, mode):
    stale = refuse(400, message="messages.1: this block is bound to a different conversation")
    with pytest.raises(InvalidRequestError, match="different conversation"):
        await mode(server.script(stale, stale, "ok").client(ANTHROPIC).chat, [ASK])
