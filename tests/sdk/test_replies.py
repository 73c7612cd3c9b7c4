"""A reply arrives as written on its own wire, and in the shape that the SDK expects from any other."""

import json

import openai
import pytest

from llmbridge import ResponseCache, convert
from tests.support.cited import URL, Cited
from tests.support.server import events, refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, SIGNATURES, Reply, error_event, sse

from .apps import APPS, SCHEMA, ChatApp, MessagesApp, ResponsesApp, done
from .test_fields import ASK, SQL, post

CALLS = Reply("Checking.", [("call_1", "tide", {"port": "Brest"}), ("call_2", "clock", {})], thinking="Hm.")
REQUIRED_OF_A_RESPONSE = """
    id object created_at completed_at status incomplete_details model previous_response_id instructions output error
    tools tool_choice truncation parallel_tool_calls text top_p presence_penalty frequency_penalty top_logprobs
    temperature reasoning usage max_output_tokens max_tool_calls store background service_tier metadata
    safety_identifier prompt_cache_key
"""


def marked(value):
    """With an unknown field in each object that has a type, a role or a finish reason, or is the whole."""
    if isinstance(value, list):
        return list(map(marked, value))
    if not isinstance(value, dict):
        return value
    mark = {"next_year": 1} if value.keys() & {"type", "role", "finish_reason", "model"} else {}
    return {name: marked(each) for name, each in value.items()} | mark


def holds(arrived, written):
    if isinstance(written, dict):
        return all(name in ("id", "call_id") or holds(arrived.get(name), each) for name, each in written.items())
    if isinstance(written, list):
        return len(arrived) == len(written) and all(map(holds, arrived, written))
    return arrived == written


def streamed(client, api, **fields):
    text = post(client, api, {APPS[api].history_field: [ASK], **APPS[api].settings, "stream": True, **fields}).text
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]


def test_a_reply_on_the_same_wire_keeps_every_field_but_its_ids(server, api):
    written = marked(CALLS.body(api))
    answer = post(server.script(written).client(api), api, {APPS[api].history_field: [ASK]})
    assert holds(answer.json(), written) and not any(f'"{id}"' in answer.text for id in ("reply_1", "call_1"))


def test_a_stream_on_the_same_wire_keeps_every_event(server, api):
    written = marked(CALLS.events(api))
    written.insert(3, {"type": "next_year"} if api != CHAT else {"choices": [], "next_year": 1})
    arrived = streamed(server.script(events(written)).client(api), api, stream_options={"include_usage": True})
    unread = iter(arrived)
    assert all(any(holds(each, event) for each in unread) for event in written if event != "[DONE]")
    assert not any(f'"{id}"' in json.dumps(arrived) for id in ("reply_1", "call_1"))


def test_a_stream_that_fails_before_its_first_output_is_asked_again_unseen(server, api, waits):
    failed = [Reply("High.").events(api)[0] | {"first_try": 1}, error_event(api, 529)]
    arrived = json.dumps(streamed(server.script(events(failed), "High.").client(api, max_retries=1), api))
    assert len(server.requests) == 2 and "High." in arrived and "first_try" not in arrived


@pytest.mark.parametrize("api", [CHAT])
async def test_a_compatible_servers_odd_calls_and_blocks_are_mended(server, any_app_on):
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "So."}]
    calls = [{"function": {"name": name, "arguments": {"port": "Brest"}}} for name in ("tide", "clock")]
    choice = {"finish_reason": "tool_calls", "delta": {"content": thought, "tool_calls": calls}}

    def answer(exchange):
        plain = {"choices": [{"finish_reason": "tool_calls", "message": choice["delta"]}]}
        exchange.answer(events([{"choices": [choice]}, "[DONE]"]) if exchange.received.is_stream else plain)

    app = any_app_on(server.script(answer).client(CHAT))
    turn = await app.ask("Tide?", tools=app.tools)
    assert (turn.text, [call[1:] for call in turn.calls]) == (
        "So.",
        [(name, {"port": "Brest"}) for name in ("tide", "clock")],
    )
    assert len({call[0] for call in turn.calls}) == 2


async def test_a_rewritten_name_comes_back_on_the_same_wire(server, api, app_on):
    def answer(exchange):
        tool = exchange.received.body["tools"][0]
        exchange.answer(Reply(calls=[("call_1", tool.get("function", tool)["name"], {})]))

    app = app_on(server.script(answer).client(api))
    tools = json.loads(json.dumps(app.tools[:1]).replace('"tide"', '"sea.tide"'))
    assert (await app.ask("Tide?", tools=tools)).calls[0][1] == "sea.tide" and "sea.tide" not in server.requests[0].text


async def test_another_vendors_reasoning_on_responses_goes_back_to_it_alone(server):
    server.script(Reply("High.", thinking="Hm."))
    other = server.client("azure", model=MODELS[RESPONSES])
    for is_streamed in False, True:
        app = ResponsesApp(server.client(RESPONSES), is_streamed=is_streamed, models={"other": other})
        history = [ASK, *(await app.ask([ASK], model="other")).whole, ASK]
        await app.ask(history)
        await app.ask(history, model="other")
        assert [SIGNATURES[RESPONSES] in sent.text for sent in server.requests[-2:]] == [False, True]


def test_an_error_on_the_same_wire_keeps_its_fields(server):
    body = {"error": {"message": "No.", "type": "policy_error", "param": "messages", "code": "next_year"}}
    with pytest.raises(openai.PermissionDeniedError) as raised:
        ChatApp(server.script(refuse(403, body)).client(CHAT)).api.create(model="any", messages=[ASK])
    assert (raised.value.type, raised.value.param, raised.value.code) == ("policy_error", "messages", "next_year")


def test_every_response_object_has_the_required_keys_and_the_format(server, wire):
    wanted = ResponsesApp(server.client(wire)).json_format(SCHEMA)
    objects = [each["response"] for each in streamed(server.client(wire), RESPONSES, **wanted) if "response" in each]
    objects.append(post(server.client(wire), RESPONSES, {"input": "Tide?", **wanted}).json())
    assert all(each.keys() >= set(REQUIRED_OF_A_RESPONSE.split()) for each in objects)
    assert all(each["text"]["format"]["schema"] == SCHEMA for each in objects)


def endings(client):
    chat, response, message = (post(client, api, {APPS[api].history_field: [ASK]}).json() for api in APPS)
    return chat["choices"][0]["finish_reason"], response["incomplete_details"]["reason"], message["stop_reason"]


def test_an_ending_that_a_format_lacks_keeps_the_providers_word(server):
    assert endings(server.script(Reply("So", stop="pause")).client(ANTHROPIC)) == ("pause_turn",) * 3
    body = Reply("So").body(GEMINI)
    body["candidates"][0]["finishReason"] = "LANGUAGE_OF_NEXT_YEAR"
    assert endings(server.script(body).client(GEMINI)) == ("LANGUAGE_OF_NEXT_YEAR",) * 3


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_refusal_stays_one_between_openais_wires(server, is_streamed):
    def declining(wire):
        written = json.dumps(Reply("No.").events(wire) if is_streamed else Reply("No.").body(wire))
        for old, new in [
            ('"content": "No."', '"refusal": "No."'),
            ('"text": "No."', '"refusal": "No."'),
            ("output_text", "refusal"),
        ]:
            written = written.replace(old, new)
        return server.script(events(json.loads(written)) if is_streamed else json.loads(written)).client(wire)

    [choice] = (await ChatApp(declining(RESPONSES), is_streamed=is_streamed).ask("Tide?")).reply.choices
    assert (choice.message.refusal, choice.finish_reason) == ("No.", "stop") and not choice.message.content
    response = (await ResponsesApp(declining(CHAT), is_streamed=is_streamed).ask("Tide?")).reply
    assert (response.status, response.output[-1].content[0].refusal) == ("completed", "No.")


def test_a_call_that_was_cut_off_is_incomplete(server):
    client = server.script(Reply(calls=[CALLS.calls[0], ("call_2", "tide", '{"port": "Br')], stop="length")).client(
        CHAT
    )
    for response in post(client, RESPONSES, {"input": "Tide?"}).json(), streamed(client, RESPONSES)[-1]["response"]:
        assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]


@pytest.mark.parametrize("api", [ANTHROPIC])
async def test_an_answer_is_one_text_unless_thinking_was_asked_for_and_stays_signed(server, app_on):
    app = app_on(server.script(Reply("High.", thinking="Hm.")).client(RESPONSES))
    turn = await app.ask([ASK])
    assert [block.type for block in turn.reply.content] == ["text"]
    thought = await app.ask([ASK, *turn.whole, ASK], thinking={"type": "adaptive"})
    assert [block.type for block in thought.reply.content] == ["thinking", "text"]
    assert SIGNATURES[RESPONSES] in server.requests[1].text and "llmbridge" not in server.requests[1].text


@pytest.mark.parametrize("api", [RESPONSES])
async def test_a_signature_without_readable_reasoning_does_not_come_before_the_answer(server, app_on):
    def answer(exchange):
        reply, is_stream = Reply("High.", thinking="Hm."), exchange.received.is_stream
        written = json.loads(
            json.dumps(reply.events(ANTHROPIC) if is_stream else reply.body(ANTHROPIC)).replace("Hm.", "")
        )
        exchange.answer(events(written) if is_stream else written)

    app = app_on(server.script(answer).client(ANTHROPIC))
    turn = await app.ask([ASK])
    assert [item.type for item in turn.whole] == ["message"]
    await app.ask([ASK, *turn.whole, ASK])
    assert SIGNATURES[ANTHROPIC] in server.requests[1].text and "llmbridge" not in server.requests[1].text


async def test_a_citation_that_is_streamed_after_a_call_reaches_its_text(server):
    client = server.script(Cited(calls=[("call_1", "tide", {})])).client(GEMINI)
    text, call = (await MessagesApp(client, is_streamed=True).ask("Tide?")).reply.content
    assert ([cited.url for cited in text.citations], call.name) == ([URL], "tide")


@pytest.mark.parametrize("wire", [ANTHROPIC, RESPONSES])
def test_conversion_gives_calls_back_in_the_form_of_the_requests_tools(wire):
    tool = {"type": "function", "name": "sea.tide", "parameters": {"type": "object", "properties": {"$port": {}}}}
    asked = {"input": "Tide?", "tools": [tool]}
    [sent] = convert.request(asked, to=wire).body["tools"]
    [argument] = sent.get("input_schema", sent.get("parameters"))["properties"]
    reply = Reply(calls=[("call_1", sent["name"], {argument: "Brest"})])
    *_, last = convert.stream([sse(reply.events(wire))], source=wire, to=RESPONSES, request=asked)
    plain = convert.response(reply.body(wire), to=RESPONSES, request=asked)
    for response in plain, json.loads(last.partition(b"data: ")[2])["response"]:
        [call] = response["output"]
        assert (call["name"], json.loads(call["arguments"])) == ("sea.tide", {"$port": "Brest"}) and sent[
            "name"
        ] != "sea.tide"


def test_conversion_gives_a_custom_call_back_in_its_own_shape():
    body = Reply(calls=[("call_1", "sql", {"input": "SELECT 1"})]).body(GEMINI)
    [call] = convert.response(body, to=RESPONSES, request={"input": "Tide?", "tools": [SQL]})["output"]
    assert (call["type"], call["input"]) == ("custom_tool_call", "SELECT 1")


async def test_the_raw_response_has_the_providers_rate_limits_and_no_cookie(server, api, any_app_on):
    limits = {"X-RateLimit-Remaining-Requests": "7", "anthropic-ratelimit-tokens-reset": "2030-01-02T03:04:05Z"}

    def answer(exchange):
        begin = exchange.begin
        exchange.begin = lambda status, headers: begin(status, {**headers, **limits, "set-cookie": "seat=1"})
        exchange.answer("High.")

    app = any_app_on(server.script(answer).client(api))
    raw = await done(app.api.with_raw_response.create(**app.fields("Tide?"), stream=app.is_streamed))
    await done(raw.http_response.aread() if app.is_async else raw.http_response.read())
    assert {name: raw.headers.get(name) for name in limits} == limits and "set-cookie" not in raw.headers


@pytest.mark.parametrize(("thinking", "is_live_streamed"), [("", False), ("", True), ("Hm.", True)])
async def test_a_conversation_that_keeps_whole_turns_replays(server, tmp_path, api, wire, thinking, is_live_streamed):
    async def talk(offline, is_streamed):
        client = server.client(wire, response_cache=ResponseCache(tmp_path / "replies.db", offline=offline))
        app, history = APPS[api](client, is_streamed=is_streamed), [ASK]
        for _ in range(3):
            turn = await app.ask(history, tools=app.tools)
            history += turn.whole + (app.results(turn.calls) if turn.calls else [ASK])
        return turn.text

    server.script(Reply("", CALLS.calls, thinking), Reply("High.", thinking=thinking), "Still high.")
    assert await talk(False, is_live_streamed) == await talk(True, True) == "Still high."
