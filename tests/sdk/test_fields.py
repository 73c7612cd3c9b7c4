"""A request's fields arrive as written on their own wire, and are translated or reported on any other."""

import json

import anthropic
import openai
import pytest

from llmbridge import AdjustmentWarning, ModelProfile, ToolCall
from llmbridge.sdk import http_client
from llmbridge.testing import FakeClient
from tests.support.rules import assert_accepted
from tests.support.server import refuse
from tests.support.vectors import vectors, vectors_body
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, SIGNATURES, Reply

from .apps import APPS, SCHEMA, ChatApp, MessagesApp, ResponsesApp

ASK = {"role": "user", "content": "Tide?"}
CLOSED = SCHEMA | {"required": ["port"], "additionalProperties": False}
NEW = {"level": None, "kinds": []}  # a field that no version of llmbridge knows
NEW_BLOCK = {"type": "next_year", "level": 3}
PICTURE = {"type": "input_image", "image_url": "https://tides.example/chart.png", "next_year": 1}
TIDE = {"type": "function", "name": "tide", "parameters": SCHEMA}
SQL = {"type": "custom", "name": "sql", "description": "Run a statement."}
NAMESPACES = [
    {"type": "namespace", "name": name, "description": f"The {name}.", "tools": [TIDE]} for name in ("sea", "bay")
]
WRITTEN = [
    (CHAT, "gpt-4.1", {"messages": [ASK], "tools": [{"type": "gateway:web_search"}]}),
    (CHAT, "gpt-4.1", {"messages": [ASK], "stop": "END", "n": 1, "store": False, "next_year": NEW}),
    (CHAT, "gpt-5", {"messages": [ASK], "reasoning_effort": "minimal", "response_format": {"type": "json_object"}}),
    (CHAT, "gpt-5", {"messages": [ASK], "reasoning_effort": "next_year", "response_format": {"type": "grammar"}}),
    (RESPONSES, "gpt-4.1", {"input": "Tide?", "instructions": "Be brief.", "presence_penalty": 0.5, "store": True}),
    (
        RESPONSES,
        "gpt-4.1",
        {"input": [{"type": "message", **ASK, "next_year": 1}, {"role": "user", "content": [PICTURE]}]},
    ),
    (
        RESPONSES,
        "gpt-4.1",
        {"input": "Tide?", "tools": [TIDE, SQL, *NAMESPACES], "tool_choice": {"type": "custom", "name": "sql"}},
    ),
    (
        RESPONSES,
        "gpt-4.1",
        {"input": "Tide?", "text": {"format": {"type": "json_schema", "name": "a", "schema": CLOSED, "next_year": 1}}},
    ),
    (
        RESPONSES,
        "gpt-5",
        {
            "input": "Tide?",
            "reasoning": {"effort": "minimal", "mode": "pro"},
            "include": ["reasoning.encrypted_content"],
        },
    ),
    (
        ANTHROPIC,
        "claude-sonnet-4-6",
        {"messages": [ASK | {"next_year": 1}], "system": "Be brief.", "cache_control": {"type": "ephemeral"}},
    ),
    (RESPONSES, "gpt-4.1", {"input": [ASK, {"type": "message", "role": "assistant", "content": "High."}, ASK]}),
    (RESPONSES, "gpt-4.1", {"input": [ASK, NEW_BLOCK, {"role": "user", "content": [PICTURE, NEW_BLOCK]}]}),
    (ANTHROPIC, "claude-sonnet-4-6", {"messages": [ASK], "thinking": {"type": "enabled", "budget_tokens": 3000}}),
    (
        ANTHROPIC,
        "claude-sonnet-4-6",
        {"messages": [ASK], "output_config": {"effort": "low", "next_year": NEW}, "temperature": 0.2},
    ),
]


def post(client, api, body):
    path = {CHAT: "chat/completions", RESPONSES: "responses", ANTHROPIC: "messages"}[api]
    return http_client(client).post(f"http://sdk.invalid/v1/{path}", json=body)


def reported(server, wire, api, body):
    """The code of each adjustment, by its path."""
    attempts = []
    client = server.client(wire, on_unsupported="adjust", on_attempt=attempts.append)
    post(client, api, {APPS[api].history_field: [ASK], **APPS[api].settings, **body}).raise_for_status()
    return {each.path: each.code for each in attempts[0].request.adjustments}


@pytest.mark.parametrize("api, model, fields", WRITTEN)
def test_the_same_wire_gets_the_body_as_it_was_written(server, api, model, fields):
    body = {"model": model, **APPS[api].settings, **fields}
    post(server.client(api, model=model), api, body).raise_for_status()
    assert server.requests[0].body == ({"store": False} if api == RESPONSES else {}) | body


async def test_what_the_catalog_refuses_is_still_repaired_on_the_same_wire(server):
    app = MessagesApp(server.client(ANTHROPIC, model="claude-sonnet-5-6"))
    thinking = {"type": "enabled", "budget_tokens": 3000, "display": "omitted"}
    with pytest.warns(AdjustmentWarning, match="temperature"):
        await app.ask("Tide?", model="claude-haiku-4-5", thinking=thinking, extra_body={"temperature": 1})
    body = server.requests[0].body
    assert body["thinking"] == {"type": "adaptive", "display": "omitted"} and "temperature" not in body


async def test_a_clouds_id_for_the_named_model_gets_its_thinking_as_written(server):
    client = server.client("bedrock", model="us.anthropic.claude-sonnet-4-6", region="us-east-1")
    thinking = {"type": "enabled", "budget_tokens": 3000}
    server.script(Reply("High.").body(ANTHROPIC))
    await MessagesApp(client).ask("Tide?", model="claude-sonnet-4-6", thinking=thinking)
    assert server.requests[0].body["thinking"] == thinking


async def test_a_field_that_the_server_refuses_is_left_out_from_then_on(server, api, app_on):
    def answer(exchange):
        is_refused = "next_year" in exchange.received.body
        exchange.answer(refuse(400, message="Unknown parameter: 'next_year'.") if is_refused else "High.")

    app = app_on(server.script(answer).client(api))
    for _ in range(2):
        with pytest.warns(AdjustmentWarning, match="next_year"):
            assert (await app.ask("Tide?", extra_body={"next_year": 1, "other": 2})).text == "High."
    assert [sent.body["other"] for sent in server.requests] == [2, 2, 2]


@pytest.mark.parametrize(
    "api, fields, path",
    [
        (CHAT, {"response_format": {"type": "json_object"}}, "response_format"),
        (RESPONSES, {"text": {"format": {"type": "json_object"}}}, "text.format"),
        (ANTHROPIC, {"output_config": {"effort": "low"}}, "output_config.effort"),
    ],
)
async def test_an_option_that_went_as_written_is_repaired_when_the_server_refuses_it(server, api, fields, path):
    server.script(refuse(400, message=f"Unknown parameter: '{path}'."), "{}", "{}")
    attempts = []
    app = APPS[api](server.client(api, on_unsupported="adjust", on_attempt=attempts.append))
    assert [(await app.ask("Tide?", **fields)).text for _ in range(2)] == ["{}", "{}"]
    assert [fields.keys() <= sent.body.keys() for sent in server.requests] == [True, False, False]
    assert attempts[-1].request.adjustments


def test_headers_that_are_parameters_go_to_their_own_wire_alone(server):
    asked = {"model": "any", "max_tokens": 99, "messages": [ASK], "betas": ["one", "two"], "workspace_id": "wrkspc_1"}
    for client in server.client(ANTHROPIC, headers={"anthropic-beta": "own,one"}), server.client(GEMINI):
        MessagesApp(client).sdk.beta.messages.create(**asked)
    own, other = (sent.headers for sent in server.requests)
    assert (own["anthropic-beta"], own["anthropic-workspace-id"]) == ("own,one,two", "wrkspc_1")
    assert "anthropic" not in str(other)


def test_a_beta_may_be_set_on_the_http_client(server):
    http = http_client(server.client(ANTHROPIC))
    http.headers["anthropic-beta"] = "one"
    anthropic.Anthropic(api_key="unused", http_client=http).messages.create(model="any", max_tokens=99, messages=[ASK])
    assert server.requests[0].headers["anthropic-beta"] == "one"


def test_a_count_keeps_its_fields_both_ways_or_reports_them(server):
    edits = {"context_management": {"original_input_tokens": 9}}
    asked = {"model": "any", "messages": [ASK], "extra_body": {"next_year": 1}}
    count = MessagesApp(server.script({"input_tokens": 5, **edits}).client(ANTHROPIC)).sdk.beta.messages.count_tokens
    assert count(**asked).context_management.original_input_tokens == 9 and server.requests[0].body["next_year"] == 1
    with pytest.warns(AdjustmentWarning, match="next_year"):
        MessagesApp(server.script({"totalTokens": 5}).client(GEMINI)).api.count_tokens(**asked)


@pytest.mark.parametrize(
    "api, path",
    [
        (CHAT, "next_year"),
        (CHAT, "response_format.json_schema.next_year"),
        (RESPONSES, "reasoning.next_year"),
        (RESPONSES, "text.format.next_year"),
        (ANTHROPIC, "thinking.next_year"),
        (ANTHROPIC, "tool_choice.next_year"),
        (ANTHROPIC, "output_config.format.next_year"),
    ],
)
def test_another_wire_reports_a_field_at_any_depth(server, api, path):
    app = APPS[api](FakeClient())
    body = group = app.json_format(CLOSED) | {"tools": app.tools}
    body |= {"thinking": {"type": "adaptive"}, "tool_choice": {"type": "auto"}} if api == ANTHROPIC else {}
    for name in path.split(".")[:-1]:
        group = group.setdefault(name, {})
    group["next_year"] = 1
    assert reported(server, GEMINI, api, body) == {path: "option_dropped"}


@pytest.mark.parametrize("api, wire", [(CHAT, ANTHROPIC), (ANTHROPIC, CHAT), (RESPONSES, CHAT)])
@pytest.mark.parametrize("block", [NEW_BLOCK, {"type": "text", "text": "Tide?", "level": 3}])
def test_a_block_that_is_not_known_is_reported_and_reaches_no_other_wire(server, api, wire, block):
    field = APPS[api].history_field
    assert list(reported(server, wire, api, {field: [{"role": "user", "content": [block]}]})) == [f"{field}[0]"]
    assert "level" not in server.requests[0].text


def test_a_plain_turn_of_the_assistant_crosses_with_nothing_to_report(server):
    assert not reported(server, CHAT, RESPONSES, {"input": [ASK, {"role": "assistant", "content": "High."}, ASK]})


def test_a_refusal_beside_a_text_goes_back_as_one_text(server):
    reported(server, CHAT, CHAT, {"messages": [ASK, {"role": "assistant", "content": "It is ", "refusal": "no."}, ASK]})
    assert server.requests[0].body["messages"][1] == {"role": "assistant", "content": "It is no."}


def test_a_hosted_tool_and_its_choice_reach_no_other_wire(server):
    body = {"tools": [TIDE, {"type": "file_search"}], "tool_choice": {"type": "file_search"}}
    assert reported(server, CHAT, RESPONSES, body) == {"tools[1]": "tool_dropped", "tool_choice": "tool_choice_relaxed"}
    assert "file_search" not in server.requests[0].text


@pytest.mark.parametrize("wire", [CHAT, ANTHROPIC, GEMINI])
def test_only_the_allowed_tools_are_sent(server, wire):
    allowed = [{"type": "custom", "name": "sql"}, {"type": "function", "name": "tide", "namespace": "bay"}]
    choice = {"type": "allowed_tools", "mode": "required", "tools": allowed}
    body = {"tools": [TIDE | {"name": "clock"}, SQL, *NAMESPACES], "tool_choice": choice}
    assert reported(server, wire, RESPONSES, body) == {"tool_choice": "tools_narrowed"}
    sent = server.requests[0].text
    assert [name for name in ("clock", "sql", "sea__tide", "bay__tide") if f'"{name}"' in sent] == ["sql", "bay__tide"]
    assert any(mode in sent for mode in ('"required"}', '"any"', '"ANY"'))


@pytest.mark.parametrize("wire", [CHAT, ANTHROPIC, GEMINI])
@pytest.mark.parametrize("api", [RESPONSES])
async def test_custom_tools_and_namespaces_cross_as_functions_and_come_back(server, wire, app_on):
    calls = [("call_1", "sql", {"input": "SELECT 1"}), ("call_2", "bay__tide", {"port": "Brest"})]
    app = app_on(server.script(Reply(calls=calls, thinking="Hm."), "High.").client(wire))
    output = (await app.ask([ASK], tools=[SQL, *NAMESPACES])).whole
    custom, function = output[-2:]
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "sql", "SELECT 1")
    assert (function.namespace, function.name, function.arguments.count("Brest")) == ("bay", "tide", 1)
    results = [{"type": f"{each.type}_output", "call_id": each.call_id, "output": "6 m"} for each in output[-2:]]
    await app.ask([ASK, *output, *results], tools=[SQL, *NAMESPACES])
    sent = server.requests[1]
    assert_accepted(wire, sent.body)
    assert '"tide"' not in sent.text and "SELECT 1" in sent.text and SIGNATURES.get(wire, "") in sent.text

    await app_on(server.client(RESPONSES)).ask([ASK, *output, *results], tools=[SQL, *NAMESPACES])
    items = [item for item in server.requests[2].body["input"] if "name" in item]
    assert [(item["type"], item.get("namespace"), item["name"]) for item in items] == [
        ("custom_tool_call", None, "sql"),
        ("function_call", "bay", "tide"),
    ]


def test_a_custom_tool_of_chat_is_told_its_grammar_and_can_be_forced(server):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "SELECT [0-9]"}}
    app = ChatApp(server.script(Reply(calls=[("call_1", "sql", {"input": "SELECT 1"})])).client(ANTHROPIC))
    fields = app.fields("Tide?", tools=[{"type": "custom", "custom": {"name": "sql", "format": grammar}}])
    with pytest.warns(AdjustmentWarning, match="cannot enforce"):
        reply = app.api.create(**fields, tool_choice={"type": "custom", "custom": {"name": "sql"}})
    assert reply.choices[0].message.tool_calls[0].custom.to_dict() == {"name": "sql", "input": "SELECT 1"}
    assert server.requests[0].body["tool_choice"] == {"type": "tool", "name": "sql"}
    assert "SELECT [0-9]" in server.requests[0].text


def test_a_stream_of_chat_keeps_a_custom_call_in_its_place(server):
    names = ["tide", "sql", "tide"]
    reply = Reply(calls=[(f"call_{index}", name, {"input": str(index)}) for index, name in enumerate(names)])
    tools = [*ChatApp.tools, {"type": "custom", "custom": {"name": "sql"}}]
    stream = post(server.script(reply).client(ANTHROPIC), CHAT, {"messages": [ASK], "tools": tools, "stream": True})
    chunks = [json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if "{" in line]
    entries = [each for chunk in chunks for each in chunk["choices"][0]["delta"].get("tool_calls", ())]
    starts = [(each["index"], each["type"]) for each in entries if "id" in each]
    assert starts == [(0, "function"), (1, "custom"), (2, "function")]
    assert json.loads(entries[-1]["function"]["arguments"]) == {"input": "2"}


@pytest.mark.parametrize("api", [ANTHROPIC])
async def test_a_turn_with_calls_starts_with_its_text_too(server, app_on):
    reply = Reply("Let me see.", [("call_1", "tide", {"port": "Brest"})], thinking="Hm.")
    app = app_on(server.script(reply).client(GEMINI))
    blocks = (await app.ask("Tide?", tools=app.tools)).whole[0]["content"]
    assert (blocks[0].text, blocks[-1].type) == ("Let me see.", "tool_use")


def test_anthropics_format_is_strict_at_openai_unless_that_would_add_nulls(server):
    formats = [MessagesApp(FakeClient()).json_format(schema) for schema in (CLOSED, SCHEMA)]
    reports = [reported(server, CHAT, ANTHROPIC, each) for each in formats]
    assert reports == [{}, {"output_config.format": "schema_relaxed"}]
    assert [sent.body["response_format"]["json_schema"]["strict"] for sent in server.requests] == [True, False]


@pytest.mark.parametrize(
    "wire, profile", [(ANTHROPIC, None), (GEMINI, None), (CHAT, ModelProfile(schema_output="prompt"))]
)
async def test_the_model_reads_a_formats_description(server, wire, profile):
    wanted = {"type": "json_schema", "json_schema": {"name": "tide", "description": "In French.", "schema": CLOSED}}
    await ChatApp(server.client(wire, profile=profile)).ask("Tide?", response_format=wanted)
    assert server.requests[0].text.count("In French.") == 1


async def test_the_requests_model_answers_if_the_client_names_none_and_its_provider_has_it(server):
    async def answering(client, model):
        await ChatApp(client).ask("Tide?", model=model)
        return server.requests[-1].body["model"]

    free = server.client(ANTHROPIC, model=None)
    assert await answering(free.with_options(timeout=9), "claude-opus-5-6") == "claude-opus-5-6"
    assert await answering(free, "gpt-4.1") == free.model
    assert await answering(free.with_options(model=free.model), "claude-opus-5-6") == free.model
    assert await answering(server.client("groq"), "llama-4") == "llama-4"
    for model in ("chatgpt-4o-latest", "codex-mini-latest", "computer-use-preview"):
        assert await answering(server.client("openai", model=None), model) == model
    await ChatApp(server.client(GEMINI, model=None)).ask("Tide?", model="models/gemini-2.5-flash")
    assert "/models/gemini-2.5-flash:" in server.requests[-1].path


async def test_a_fallback_keeps_its_own_model_and_gets_its_own_form_of_the_request(server, spare):
    client = server.script(refuse(529)).client(ANTHROPIC, model=None, fallbacks=[spare.client(RESPONSES)])
    await MessagesApp(client).ask(
        "Tide?", model="claude-haiku-4-5", thinking={"type": "enabled", "budget_tokens": 3000}
    )
    assert server.requests[0].body["thinking"]["budget_tokens"] == 3000
    assert (spare.requests[0].body["model"], spare.requests[0].body["reasoning"]["effort"]) == (
        MODELS[RESPONSES],
        "medium",
    )


def test_token_ids_reach_openais_own_model_and_no_other(server):
    def answer(exchange):
        exchange.send(200, vectors_body(exchange.received.body | {"input": ["7"]}) | {"next_year": 1})

    def embed(client, model):
        return ChatApp(client).sdk.embeddings.create(model=model, input=[[9906, 1917]], encoding_format="float")

    reply = embed(server.script(answer).client("openai"), "text-embedding-3-large")
    assert (reply.data[0].embedding[0], reply.next_year, server.requests[0].body["input"]) == (7, 1, [[9906, 1917]])
    with pytest.raises(openai.BadRequestError, match="token ids"):
        embed(server.client(CHAT, model="nomic-embed-text"), "nomic-embed-text")


def test_another_field_of_embeddings_is_sent_or_reported(server):
    def embed(client):
        return ChatApp(client).sdk.embeddings.create(model="any", input=["a 7"], user="ann", encoding_format="float")

    embed(server.script(vectors).client(CHAT, model="text-embedding-3-small"))
    assert server.requests[0].body["user"] == "ann" and embed(FakeClient()).data[0].embedding
    with pytest.warns(AdjustmentWarning, match="user"):
        embed(server.client(GEMINI, model="gemini-embedding-2"))


def test_the_anthropic_packages_tool_runner_goes_on_without_a_thread():
    @anthropic.beta_tool
    def tide(port: str) -> str:
        """The tide at a port."""
        return json.dumps({port: "6 m"})

    client = FakeClient(ToolCall("call_1", "tide", {"port": "Brest"}), lambda messages: messages[-1].content)
    runner = MessagesApp(client).sdk.beta.messages.tool_runner(model="any", max_tokens=99, messages=[ASK], tools=[tide])
    assert runner.until_done().content[0].text == '{"Brest": "6 m"}'


def test_the_tool_runner_runs_no_tool_on_the_start_of_streamed_arguments(server):
    ports = []

    @anthropic.beta_tool
    def tide(port: str = "all") -> str:
        """The tide at a port."""
        ports.append(port)
        return "6 m"

    server.script(Reply(calls=[("call_1", "tide", '{"port": "Bre')]), "Done.")
    start = MessagesApp(server.client(CHAT)).sdk.beta.messages.tool_runner
    with pytest.raises(anthropic.APIError, match="arguments for tide"):
        start(model="any", max_tokens=99, messages=[ASK], tools=[tide], stream=True).until_done()
    assert not ports


def test_json_that_only_the_prompt_can_ask_for_is_reported(server):
    asked = {"model": "any", "messages": [ASK], "response_format": {"type": "json_object"}}
    ChatApp(server.client(GEMINI, on_unsupported="raise")).sdk.chat.completions.create(**asked)
    with pytest.raises(openai.BadRequestError, match="only told to answer in JSON"):
        ChatApp(server.client(ANTHROPIC, on_unsupported="raise")).sdk.chat.completions.create(**asked)


def test_a_warning_points_at_the_line_that_called_the_sdk(server):
    with pytest.warns(AdjustmentWarning, match="logit_bias") as caught:
        ChatApp(server.client(ANTHROPIC)).sdk.chat.completions.create(model="any", messages=[ASK], logit_bias={"1": 1})
    assert [each.filename for each in caught] == [__file__]


async def test_a_field_or_a_beta_tells_cached_replies_apart(server, tmp_path):
    app = MessagesApp(server.client(ANTHROPIC, response_cache=tmp_path / "replies.db"))
    for fields in [{}, {"extra_body": {"next_year": 1}}, {"extra_headers": {"anthropic-beta": "one"}}] * 2:
        await app.ask("Tide?", **fields)
    assert len(server.requests) == 3


async def test_audio_in_responses_reaches_its_own_wire_and_gemini(server):
    audio = {"type": "input_audio", "audio_url": "data:audio/wav;base64,UklGRgAAAABXQVZF"}
    history = [{"role": "user", "content": [audio]}]
    await ResponsesApp(server.client(GEMINI)).ask(history)
    assert server.requests[0].body["contents"][0]["parts"][0]["inlineData"]["data"] == "UklGRgAAAABXQVZF"
    assert server.client(RESPONSES).prepare(history).body["input"] == history


def test_anthropics_newer_turns_go_back_as_they_came(server):
    def turn(role, *blocks):
        return {"role": role, "content": list(blocks)}

    def result(id, status):
        return {"type": "tool_result", "tool_use_id": id, "content": "6 m", "status": status}

    calls = [{"type": "tool_use", "id": f"toolu_{number}", "name": "tide", "input": {}} for number in (1, 2)]
    history = [
        turn("assistant", {"type": "compaction", "content": "They sail.", "signature": "c2lnbmVk"}),
        ASK,
        *(turn("assistant", calls[0]), turn("user", result("toolu_1", "running"))),
        *(turn("assistant", calls[1]), turn("user", result("toolu_2", "failed"), result("toolu_1", "completed"))),
    ]
    prepared = server.client(ANTHROPIC).prepare(history, tools=MessagesApp.tools)
    assert prepared.body["messages"] == history and not prepared.adjustments
    elsewhere = server.client(CHAT).prepare(history, tools=MessagesApp.tools)
    assert_accepted(CHAT, elsewhere.body)
    assert json.dumps(elsewhere.body).count("Error: 6 m") == 1
