"""Options reach each model in the form that it takes, or the caller is told."""

import pytest

from llmbridge import (
    AdjustmentWarning,
    ChatMessage,
    Client,
    InvalidRequestError,
    ModelProfile,
    Provider,
    Tool,
    ToolCall,
    UnsupportedError,
    force_tool,
    no_tools,
    use_tools,
)
from tests.support.mocks import codes, prepared
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES

TIDE = Tool("tide", "The tide in a port.", {"type": "object", "properties": {"port": {"type": "string"}}})
SAMPLING = {"temperature": 0.5, "top_k": 5, "presence_penalty": 0.1, "seed": 1, "stop": "END"}


@pytest.mark.parametrize(
    "provider, options, fields",
    [
        ("openai/gpt-5-mini", {"max_tokens": 99}, {"max_completion_tokens": 99, "max_tokens": None}),
        ("deepseek", {"max_tokens": 99}, {"max_tokens": 99, "max_completion_tokens": None}),
        (RESPONSES, {"max_tokens": 99}, {"max_output_tokens": 99, "store": False}),
        (
            GEMINI,
            {"max_tokens": 99, "stop": "END"},
            {"generationConfig": {"maxOutputTokens": 99, "stopSequences": ["END"]}},
        ),
        (ANTHROPIC, {"stop": "END", "temperature": None}, {"max_tokens": 16384, "stop_sequences": ["END"]}),
        ("vllm/large", SAMPLING, SAMPLING | {"stop": ["END"]}),
        ("mistral/large", {"seed": 1}, {"random_seed": 1}),
        (CHAT, {"n": 1}, {"n": None}),
        (ANTHROPIC, {"cache": True}, {"cache_control": {"type": "ephemeral"}}),
        ("openrouter/anthropic/claude-sonnet-5.5", {"cache": True}, {"cache_control": {"type": "ephemeral"}}),
        ("openrouter/acme/large", {"reasoning": "high"}, {"reasoning": {"effort": "high"}}),
        (RESPONSES, {"reasoning": "high"}, {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("openai-chat/gpt-6.1-terra", {"reasoning": "none", "top_p": 0.5}, {"reasoning_effort": "none", "top_p": 0.5}),
        (ANTHROPIC, {"reasoning": "low"}, {"thinking": {"type": "adaptive", "display": "summarized"}}),
        (ANTHROPIC, {"reasoning": "none"}, {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-haiku-4-5", {"reasoning": "high"}, {"thinking": {"type": "enabled", "budget_tokens": 8192}}),
        (
            GEMINI,
            {"reasoning": "xhigh"},
            {"generationConfig": {"thinkingConfig": {"thinkingLevel": "XHIGH", "includeThoughts": True}}},
        ),
    ],
)
def test_translation_is_silent(provider, options, fields):
    request = prepared(provider, **options)
    assert {name: request.body.get(name) for name in fields} == fields
    assert not request.adjustments


@pytest.mark.parametrize(
    "provider, options, code, path",
    [
        (ANTHROPIC, {"temperature": 0.5}, "option_dropped", "temperature"),
        ("anthropic/claude-sonnet-5-7", {"top_k": 5}, "option_dropped", "top_k"),
        ("anthropic/claude-haiku-4-5", {"temperature": 0.5, "top_p": 0.5}, "option_dropped", "top_p"),
        (RESPONSES, {"temperature": 0.5}, "option_dropped", "temperature"),
        (RESPONSES, {"stop": "END"}, "option_dropped", "stop"),
        (GEMINI, {"presence_penalty": 0.5}, "option_dropped", "presence_penalty"),
        (CHAT, {"reasoning": "high"}, "option_dropped", "reasoning"),
        (CHAT, {"max_tokens": 999_999}, "option_clamped", "max_tokens"),
        (RESPONSES, {"reasoning": "none"}, "option_clamped", "reasoning"),
        ("anthropic/claude-haiku-4-5", {"temperature": 1.5}, "option_clamped", "temperature"),
        (CHAT, {"stop": list("abcde")}, "option_clamped", "stop"),
        ("anthropic/claude-haiku-4-5", {"reasoning": "high", "max_tokens": 500}, "reasoning_disabled", "reasoning"),
        (
            "anthropic",
            {"model": "claude-opus-5-6", "tools": [TIDE], "tool_choice": "any"},
            "tool_choice_relaxed",
            "tool_choice",
        ),
        ("deepseek", {"tools": [TIDE], "tool_choice": force_tool("tide")}, "tool_choice_relaxed", "tool_choice"),
        ("openai-chat/gpt-6.1-terra", {"tools": [TIDE]}, "reasoning_disabled", "reasoning"),
        (GEMINI, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tool_dropped", "tools[0]"),
    ],
)
def test_what_a_model_refuses_is_reported_as_lossy(provider, options, code, path):
    [adjustment] = prepared(provider, **options).adjustments
    assert (adjustment.code, adjustment.path, adjustment.lossy) == (code, path, True)


def test_the_newer_anthropic_version_takes_no_sampling():
    request = prepared("anthropic/claude-haiku-4-5", temperature=0.5, headers={"anthropic-version": "2026-10-21"})
    assert "temperature" not in request.body and codes(request) == ["option_dropped"]


def test_tools_are_refused_where_the_wire_can_never_call_them():
    with pytest.raises(UnsupportedError, match="cannot call tools"):
        prepared("openai-chat/gpt-6.3-astra", tools=[TIDE])


async def test_warn_points_at_the_callers_line(server):
    client = server.client(ANTHROPIC)
    with pytest.warns(AdjustmentWarning, match="temperature") as caught:
        replies = [client.chat("Hello.", temperature=0.5), await client.achat("Hello.", temperature=0.5)]
    assert [each.filename for each in caught if each.category is AdjustmentWarning] == [__file__] * 2
    assert [codes(reply) for reply in replies] == [["option_dropped"]] * 2


async def test_raise_sends_nothing(server, mode):
    with pytest.raises(UnsupportedError) as caught:
        await mode(server.client(ANTHROPIC, on_unsupported="raise").chat, "Hello.", temperature=0.5)
    assert codes(caught.value) == ["option_dropped"] and not server.requests


NAMED = {
    CHAT: {"type": "function", "function": {"name": "tide"}},
    RESPONSES: {"type": "function", "name": "tide"},
    ANTHROPIC: {"type": "tool", "name": "tide"},
    GEMINI: {"mode": "ANY", "allowedFunctionNames": ["tide"]},
}


@pytest.mark.parametrize(
    "forms, openai, anthropic",
    [
        (["auto", use_tools(), {"type": "auto"}], "auto", "auto"),
        (["required", "any", use_tools("required"), {"type": "any"}], "required", "any"),
        (["none", no_tools()], "none", "none"),
        ([force_tool("tide"), NAMED[CHAT], NAMED[ANTHROPIC]], None, None),
    ],
)
def test_every_form_of_tool_choice_works_on_every_wire(wire, forms, openai, anthropic):
    expected = NAMED[wire]
    if openai:
        expected = {ANTHROPIC: {"type": anthropic}, GEMINI: {"mode": anthropic.upper()}}.get(wire, openai)
    for form in forms:
        body = prepared(wire, tools=[TIDE], tool_choice=form).body
        assert (body["toolConfig"]["functionCallingConfig"] if wire == GEMINI else body["tool_choice"]) == expected


def test_every_form_of_a_tool_renders_the_same(wire):
    about = {"name": TIDE.name, "description": TIDE.description}
    forms = [
        {"type": "function", "function": about | {"parameters": TIDE.parameters}},
        about | {"input_schema": TIDE.parameters},
    ]
    assert [prepared(wire, tools=[form]).body for form in forms] == [prepared(wire, tools=[TIDE]).body] * 2


def test_provider_options_merge_last_and_only_for_their_provider():
    options = {"anthropic": {"thinking": {"display": None}, "metadata": {"user_id": "7"}}, "gemini": {"labels": {}}}
    body = prepared(ANTHROPIC, reasoning="low", provider_options=options).body
    assert (body["thinking"], body["metadata"]) == ({"type": "adaptive"}, {"user_id": "7"}) and "labels" not in body


def test_a_field_that_lacks_its_providers_name_is_reported():
    request = prepared(ANTHROPIC, provider_options={"metadata": {"user_id": "7"}})
    assert [(each.path, each.lossy) for each in request.adjustments] == [("provider_options.metadata", True)]


@pytest.mark.parametrize("provider", [CHAT, "openai-responses"])
def test_fields_under_the_vendors_name_are_reported_by_a_client_that_is_named_for_a_wire(provider):
    options = {"openai": {"store": True}}
    assert [each.path for each in prepared(provider, provider_options=options).adjustments] == [
        "provider_options.openai"
    ]
    assert not prepared(provider, provider_options=options | {provider: {"user": "7"}}).adjustments
    assert not Client(provider, fallbacks=["openai"]).prepare("Hello.", provider_options=options).adjustments


async def test_provider_options_may_name_a_fallbacks_own_provider(server, spare, mode):
    acme = spare.client(Provider("Acme"), model="large")
    client = server.script(refuse(500)).client(CHAT, max_retries=0, fallbacks=[acme], on_unsupported="raise")
    options = {"acme": {"tier": "gold"}}
    assert not client.prepare("Hello.", provider_options=options).adjustments
    await mode(client.chat, "Hello.", provider_options=options)
    assert [each.requests[0].body.get("tier") for each in (server, spare)] == [None, "gold"]


def test_a_profile_overrides_only_the_fields_that_it_sets():
    client = Client("anthropic", profile=ModelProfile(max_output_tokens=500, defaults={"stop": "END"}))
    assert (client.profile.max_output_tokens, client.profile.context_window) == (500, 1_000_000)
    assert client.prepare("Hello.").body.items() >= {"max_tokens": 500}.items()
    assert client.prepare("Hello.").body["stop_sequences"] == ["END"]


@pytest.mark.parametrize(
    "name, advice",
    [
        ("temprature", "'temperature'"),
        ("max_completion_tokens", "'max_tokens'"),
        ("reasoning_effort", "'reasoning'"),
        ("extra_body", "'provider_options'"),
        ("betas", "'headers'"),
        ("input", "'messages'"),
        ("store", "'provider_options'"),
        ("max_retries", "with_options"),
        ("stream", r"client\.stream"),
    ],
)
async def test_an_unknown_option_names_ours(server, mode, name, advice):
    with pytest.raises(TypeError, match=advice):
        await mode(server.client(CHAT).chat, "Hello.", **{name: 1})


@pytest.mark.parametrize(
    "options, path",
    [
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": float("nan")}, "temperature"),
        ({"reasoning": "lots"}, "reasoning"),
        ({"tools": [TIDE, 3]}, "tools[1]"),
        ({"tools": [TIDE, TIDE]}, "tools[1]"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        ({"tools": [TIDE], "tool_choice": force_tool("tied")}, "tool_choice"),
        ({"provider_options": {"antropic": {}}}, "provider_options"),
    ],
)
async def test_a_malformed_option_is_refused_by_its_path(server, mode, options, path):
    with pytest.raises(InvalidRequestError) as caught:
        await mode(server.client(CHAT).chat, "Hello.", **options)
    assert caught.value.message.startswith(path) and not server.requests


async def test_prepare_shows_what_is_sent(server, wire, mode):
    client, options = server.client(wire), {"system": "Be brief.", "tools": [TIDE]}
    await mode(client.stream, "Hello.", on_delta=None, **options)
    request, [sent] = client.prepare("Hello.", stream=True, **options), server.requests
    assert (request.method, request.url, request.body) == ("POST", server.url + sent.path, sent.body)
    assert request.headers.items() <= sent.headers.items()


def test_thinking_does_not_start_in_a_tool_loop_that_began_without_it():
    call = ToolCall("call_1", "tide", {"port": "Brest"})
    history = [ChatMessage("user", "Tide?"), ChatMessage("assistant", tool_calls=[call]), call.result("High.")]
    request = prepared("anthropic/claude-haiku-4-5", history, tools=[TIDE], reasoning="high")
    assert codes(request) == ["reasoning_disabled"] and "budget_tokens" not in str(request.body)


async def test_secret_headers_are_sent_and_never_shown(server, mode):
    secrets, attempts = {"authorization": "Bearer low-tide-42", "x-gateway-key": "high-tide-43"}, []
    client = server.client(CHAT, headers=secrets | {"x-team": "blue"}, on_attempt=attempts.append)
    options = {"headers": {"cookie": "session=slack-tide-44"}}
    await mode(client.chat, "Hello.", **options)
    assert (secrets | options["headers"]).items() <= server.requests[0].headers.items()
    for request in client.prepare("Hello.", **options), attempts[0].request:
        assert "-tide-" not in str(request.headers) and request.headers["x-team"] == "blue"


async def test_no_tokens_at_all_can_be_asked_of_anthropic(server, mode):
    usage = {"input_tokens": 3, "output_tokens": 0, "cache_creation_input_tokens": 5000}
    server.script({"type": "message", "role": "assistant", "content": [], "stop_reason": "max_tokens", "usage": usage})
    client = server.client("anthropic")
    reply = await mode(client.chat, "Hello.", cache=True, max_tokens=0)
    assert (server.requests[0].body["max_tokens"], reply.usage.cache_write_tokens, reply.adjustments) == (0, 5000, [])
    with pytest.raises(InvalidRequestError, match="above 0 in a batch"):
        await mode(client.submit_batch, ["Hello."], max_tokens=0)
