"""Code that is written for an official SDK runs on any provider."""

import json
import sys

import anthropic
import openai
import pydantic
import pytest

from llmbridge import AdjustmentWarning, ConfigurationError, Meter, ResponseCache, ToolCall
from llmbridge.sdk import async_http_client, http_client
from llmbridge.testing import FakeClient
from tests.support.server import KEY, PATIENCE, Exchange, closed_port_url, events, refuse
from tests.support.vectors import vectors, vectors_body
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, Reply, error_event

from .apps import APPS, SCHEMA, ChatApp, MessagesApp, ResponsesApp, done

COUNTING = Reply("One, two.")


@pytest.fixture(params=["sync", "async"])
def streaming_app_on(request, api):
    return lambda client: APPS[api](client, is_async=request.param == "async", is_streamed=True)


async def test_the_clients_model_answers_and_nothing_of_the_sdk_is_sent(server, wire, any_app_on):
    app = any_app_on(server.script("High at noon.").client(wire), default_headers={"x-private": "the-sdks-header"})
    turn = await app.ask("Tide?")
    assert (turn.text, turn.reply.model) == ("High at noon.", MODELS[wire])
    [sent] = server.requests
    assert sent.is_stream == app.is_streamed and MODELS[wire] in sent.path + sent.text
    assert KEY in str(sent.headers) and "sdk" not in str(sent.headers) + sent.path


async def test_usage_and_a_cut_off_reply_are_told_in_each_apis_words(server):
    client = server.script(Reply("High", stop="length")).client(GEMINI)
    chat, response, message = [(await app(client).ask("Tide?")).reply for app in APPS.values()]
    assert (chat.choices[0].finish_reason, chat.usage.prompt_tokens, chat.usage.total_tokens) == ("length", 30, 37)
    assert (response.incomplete_details.reason, response.usage.input_tokens) == ("max_output_tokens", 30)
    assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == ("max_tokens", 20, 7)
    assert chat._request_id == message._request_id == "req_1"


def test_a_chat_stream_has_a_chunk_without_choices_only_if_usage_is_asked_for(server):
    app = ChatApp(server.client(ANTHROPIC))
    assert all(chunk.choices for chunk in app.api.create(**app.fields("Tide?"), stream=True))
    *_, last = app.api.create(**app.fields("Tide?"), stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == 37


async def test_a_responses_requests_settings_carry_over(server):
    await ResponsesApp(server.client(GEMINI)).ask(
        "Tide?",
        instructions="Be brief.",
        max_output_tokens=500,
        reasoning={"effort": "low", "summary": "auto"},
        include=["reasoning.encrypted_content"],
        store=False,
        tools=ResponsesApp.tools,
        tool_choice={"type": "function", "name": "tide"},
    )
    body = server.requests[0].body
    assert body["systemInstruction"] == {"parts": [{"text": "Be brief."}]}
    assert body["generationConfig"]["maxOutputTokens"] == 500
    assert body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"
    assert body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["tide"]


async def test_a_field_without_an_option_goes_to_its_own_wire_and_is_reported_on_others(server):
    await ChatApp(server.client(CHAT)).ask("Tide?", logit_bias={"1": 2})
    assert server.requests[0].body["logit_bias"] == {"1": 2}
    with pytest.warns(AdjustmentWarning, match="logit_bias"):
        await ChatApp(server.client(GEMINI)).ask("Tide?", logit_bias={"1": 2})
    with pytest.raises(openai.BadRequestError, match="logit_bias"):
        await ChatApp(server.client(GEMINI, on_unsupported="raise")).ask("Tide?", logit_bias={"1": 2})
    assert len(server.requests) == 2


async def test_the_reply_is_returned_even_if_it_is_not_the_json_asked_for(server, app_on):
    app = app_on(server.script("No idea.").client(GEMINI))
    assert (await app.ask("Tide?", **app.json_format(SCHEMA))).text == "No idea."
    assert server.requests[0].body["generationConfig"]["responseJsonSchema"] == SCHEMA


def test_the_sdks_parse_methods_work():
    class Tide(pydantic.BaseModel):
        metres: int

    client = FakeClient(*[Tide(metres=6)] * 3)
    chat, responses, messages = (app(client) for app in APPS.values())
    assert chat.api.parse(**chat.fields("Tide?"), response_format=Tide).choices[0].message.parsed.metres == 6
    assert responses.api.parse(model="any", input="Tide?", text_format=Tide).output_parsed.metres == 6
    assert messages.api.parse(**messages.fields("Tide?"), output_format=Tide).parsed_output.metres == 6


async def test_replies_have_ids_of_their_own_even_if_the_provider_repeats_one(server, app_on):
    app = app_on(server.client(CHAT))
    assert (await app.ask("Tide?")).reply.id != (await app.ask("Tide?")).reply.id


async def test_a_fake_client_serves_calls(app_on):
    app = app_on(FakeClient(ToolCall("call_0", "tide", {"port": "Brest"}), "High."))
    first, second = await app.ask("Tide?", tools=app.tools), await app.ask("Tide?")
    assert (first.calls[0][1:], second.text) == (("tide", {"port": "Brest"}), "High.")


async def test_media_in_a_reply_leaves_a_note(server, app_on):
    body = Reply("Here.").body(GEMINI)
    body["candidates"][0]["content"]["parts"].append({"inlineData": {"mimeType": "image/png", "data": "iVBORw=="}})
    text = (await app_on(server.script(body).client(GEMINI)).ask("Draw.")).text
    assert text.startswith("Here.") and text.count("held image/png data") == 1


async def test_models_maps_a_name_to_another_client(api):
    app = APPS[api](FakeClient("Usual."), models={"small": FakeClient("Small.")})
    assert [(await app.ask("Who?", model=name)).text for name in ("small", "other")] == ["Small.", "Usual."]


@pytest.mark.parametrize("app", [ChatApp, MessagesApp])
@pytest.mark.parametrize("is_async", [False, True])
async def test_the_list_of_models(server, app, is_async):
    client = server.script({"models": [{"name": "models/gemini-4-hydrogen"}]}).client(GEMINI)
    page = await done(app(client, is_async, models={"small": FakeClient()}).sdk.models.list())
    assert [model.id for model in page.data] == ["gemini-4-hydrogen", "small"] and not page.has_next_page()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("asked", [{}, {"encoding_format": "float"}])
async def test_embeddings(server, is_async, asked):
    client = server.script(vectors).client(GEMINI, model="gemini-embedding-2")
    kind, connect = (openai.AsyncOpenAI, async_http_client) if is_async else (openai.OpenAI, http_client)
    # The SDK asks for base64 by default, which its own strict validation refuses.
    sdk = kind(api_key="unused", http_client=connect(client), _strict_response_validation=bool(asked))
    answer = await done(sdk.embeddings.create(model="any", input=["text 7", "text 8"], dimensions=2, **asked))
    assert [item.embedding for item in answer.data] == [[7, 0.5], [8, 0.5]] and answer.usage.prompt_tokens == 2
    with pytest.raises(openai.BadRequestError, match="token ids"):
        await done(sdk.embeddings.create(model="any", input=[[1, 2, 3]]))


@pytest.mark.parametrize("is_async", [False, True])
async def test_token_counts(server, is_async):
    client = server.script({"totalTokens": 42}).client(GEMINI)
    messages = MessagesApp(client, is_async).sdk.messages
    counts = [
        await done(
            messages.count_tokens(model="any", system="Brief.", messages=[{"role": "user", "content": "Tide?"}])
        ),
        await done(
            ResponsesApp(client, is_async).sdk.responses.input_tokens.count(instructions="Brief.", input="Tide?")
        ),
    ]
    assert [count.input_tokens for count in counts] == [42, 42]
    assert all("Brief." in sent.text and "Tide?" in sent.text for sent in server.requests)


async def test_retries_fallbacks_and_meters_apply(server, spare, any_app_on, waits):
    fallback = spare.script("High.").client(GEMINI)
    app = any_app_on(server.script(refuse(529)).client(ANTHROPIC, max_retries=1, fallbacks=[fallback]))
    with Meter() as meter:
        assert (await app.ask("Tide?")).text == "High."
    assert (len(server.requests), meter.usage.total_tokens) == (2, 37)


@pytest.mark.parametrize(
    "status, name", [(400, "BadRequest"), (401, "Authentication"), (429, "RateLimit"), (500, "InternalServer")]
)
async def test_an_error_has_the_sdks_class_and_is_not_retried(server, any_app_on, status, name):
    app = any_app_on(server.script(refuse(status, headers={"retry-after": "3"})).client(ANTHROPIC))
    with pytest.raises(getattr(app.package, f"{name}Error"), match=r"It went wrong.*anthropic/claude") as raised:
        await app.ask("Tide?")
    assert len(server.requests) == 1
    assert (raised.value.request_id, raised.value.response.headers["retry-after"]) == ("req_1", "3")


async def test_failures_without_a_status_get_one(server):
    with pytest.raises(openai.InternalServerError) as unreachable:
        await ChatApp(server.client(GEMINI, base_url=closed_port_url())).ask("Tide?")
    with pytest.raises(openai.InternalServerError) as late:
        await ChatApp(server.script(Exchange.hang).client(GEMINI)).ask("Tide?", timeout=0.05)
    assert (unreachable.value.status_code, late.value.status_code) == (502, 504)


async def test_a_stream_flows_as_it_comes_and_leaving_it_hangs_up(server, streaming_app_on):
    client = server.script(events(COUNTING.events_through(GEMINI, "One, "), then=Exchange.hang)).client(GEMINI)
    assert await streaming_app_on(client).events("Count.", lambda event: "One, " in event)
    assert server.hung_up.wait(PATIENCE)


@pytest.mark.parametrize("ending, words", [([], "ended before"), ([error_event(ANTHROPIC, 529)], "It went wrong")])
async def test_a_cut_stream_raises_after_what_arrived(server, streaming_app_on, ending, words):
    client = server.script(events(COUNTING.events_through(ANTHROPIC, "One, ") + ending)).client(ANTHROPIC)
    app, seen = streaming_app_on(client), []
    with pytest.raises(app.package.APIError, match=words):
        await app.events("Count.", seen.append)
    assert "One, " in seen[-1]


@pytest.mark.parametrize(
    "api, fields, advice",
    [
        (RESPONSES, {"previous_response_id": "resp_1"}, "whole history in input, without previous_response_id"),
        (RESPONSES, {"conversation": "conv_1"}, "without conversation"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}, "Send the item itself"),
        (RESPONSES, {"input": [{"role": "narrator", "content": "Hi."}]}, r"input\[0\].role must be"),
        (ANTHROPIC, {"extra_body": {"thread": {"type": "continue"}}}, "whole history in messages, without thread"),
        (CHAT, {"functions": [{"name": "tide"}]}, "Pass tools"),
        (CHAT, {"temperature": "warm"}, "temperature must be"),
    ],
)
async def test_what_cannot_be_served_is_refused_with_what_to_pass(api, fields, advice):
    app = APPS[api](FakeClient())
    with pytest.raises(app.package.BadRequestError, match=advice):
        await app.ask("Tide?", **fields)


ODD_VALUES = [True, 0, "", "auto", [], ["x"], [{}], {}, {"type": "x"}, {"type": []}, {"effort": [], "format": 1}]
FIELDS = """
    model messages input system instructions tools tool_choice reasoning reasoning_effort thinking text include stop
    output_config response_format stream_options metadata thread
"""


@pytest.mark.filterwarnings("ignore::llmbridge.AdjustmentWarning")
def test_a_field_of_any_shape_is_served_or_refused_as_a_bad_request(api):
    bridge = http_client(FakeClient(*["High."] * 500))
    url = f"{closed_port_url()}/v1/" + {CHAT: "chat/completions", RESPONSES: "responses", ANTHROPIC: "messages"}[api]
    usual = {APPS[api].history_field: [{"role": "user", "content": "Tide?"}], "stream": True}
    answers = [bridge.post(url, json=usual | {name: value}) for name in FIELDS.split() for value in ODD_VALUES]
    assert {answer.status_code for answer in answers} == {200, 400}
    assert "not valid JSON" in bridge.post(url, content=b"{").text


def test_any_other_route_is_refused():
    with pytest.raises(openai.NotFoundError, match=r"images/generations is not served.*its own key"):
        ChatApp(FakeClient()).sdk.images.generate(prompt="A cat.")
    with pytest.raises(anthropic.NotFoundError, match="batches is not served"):
        MessagesApp(FakeClient()).sdk.messages.batches.create(requests=[])


def test_a_wrong_argument_or_a_missing_package_is_named(monkeypatch):
    with pytest.raises(ConfigurationError, match="client must be a Client"):
        http_client("anthropic")
    with pytest.raises(ConfigurationError, match=r"models\['small'\] must be a Client"):
        http_client(FakeClient(), models={"small": "gemini"})
    monkeypatch.setitem(sys.modules, "httpx2", None)
    with pytest.raises(ConfigurationError, match="needs httpx2"):
        http_client(FakeClient())


def test_a_named_embedding_model_is_never_replaced_unsaid(server):
    def embed(client):
        return ChatApp(client).sdk.embeddings.create(model="text-embedding-3-large", input="a", encoding_format="float")

    assert embed(server.script(vectors).client(CHAT)).model == "text-embedding-3-large"
    with pytest.warns(AdjustmentWarning, match="in place of text-embedding-3-large"):
        embed(server.client(GEMINI))


async def test_an_argument_that_was_sent_under_another_name_comes_back_under_its_own(server, api, any_app_on):
    def answer(exchange):
        [name] = exchange.received.body["tools"][0]["input_schema"]["properties"]
        assert name != "$port"
        exchange.answer(Reply(calls=[("call_1", "tide", {name: "Brest"})]))

    app = any_app_on(server.script(answer).client(ANTHROPIC))
    tools = json.loads(json.dumps(app.tools[:1]).replace('"port"', '"$port"'))
    assert (await app.ask("Tide?", tools=tools)).calls[0][2] == {"$port": "Brest"}


async def test_an_answer_that_must_be_wrapped_is_reported(server):
    app = ChatApp(server.client(ANTHROPIC))
    with pytest.warns(AdjustmentWarning, match='"value"'):
        await app.ask("Tide?", **app.json_format({"type": "array", "items": {"type": "string"}}))


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_callback_that_raises_does_not_make_the_sdk_pay_again(server, api, is_async):
    def log(attempt):
        raise OSError("The disk is full.")

    with pytest.raises((OSError, anthropic.InternalServerError), match="The disk is full"):
        await APPS[api](server.client(CHAT, on_attempt=log), is_async).ask("Tide?")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
        {"output_config": {"effort": "low"}},
        {"thinking": {"type": "adaptive", "display": "omitted"}, "output_config": {"effort": "high"}},
    ],
)
async def test_claude_gets_the_details_that_no_option_has(server, fields):
    await MessagesApp(server.client(ANTHROPIC, model="claude-sonnet-4-6")).ask("Tide?", extra_body=fields)
    body = server.requests[0].body
    assert {name: body[name] for name in body.keys() - {"model", "max_tokens", "messages"}} == fields


async def test_a_summary_is_paid_for_once(server, wire, app_on):
    settings = {"on_overflow": "compact", "on_unsupported": "adjust", "defaults": {"max_context_tokens": 8000}}
    app = app_on(server.client(wire, **settings))
    history = [{"role": ("user", "assistant")[number % 2], "content": "word " * 400} for number in range(21)]
    history += [*(await app.ask(history)).whole, {"role": "user", "content": "More."}]
    sent = len(server.requests)
    await app.ask(history)
    assert sent > 1 and len(server.requests) == sent + 1


def numbered_vectors(model):
    """Each vector starts with its input's number, be that a text or a token id."""

    def answer(exchange):
        given = [each if isinstance(each, str) else str(each[0]) for each in exchange.received.body["input"]]
        exchange.send(200, vectors_body({"input": given, "model": model}))

    return answer


async def first_values(client, given, is_async=False, **fields):
    create = ChatApp(client, is_async).sdk.embeddings.create
    reply = await done(create(model="text-embedding-3-small", input=given, encoding_format="float", **fields))
    return [item.embedding[0] for item in reply.data]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("form", "fields"), [(str, {"user": "ann"}), (lambda number: [number], {})])
async def test_token_ids_and_texts_with_other_fields_are_paid_for_once(server, tmp_path, is_async, form, fields):
    path = tmp_path / "vectors.db"
    client = server.script(*[numbered_vectors("small")] * 2).client("openai", response_cache=path)
    assert await first_values(client, [form(7)], is_async, **fields) == [7]
    assert await first_values(client, [form(8), form(7)], is_async, **fields) == [8, 7]
    assert [sent.body["input"] for sent in server.requests] == [[form(7)], [form(8)]]

    replaying = server.client("openai", response_cache=ResponseCache(path, offline=True))
    assert await first_values(replaying, [form(7), form(8)], is_async, **fields) == [7, 8]
    for given, others in [(["[7]"], {}), ([form(7)], {"extra_body": {"input_type": "query"}})]:
        with pytest.raises(openai.BadRequestError, match="offline"):
            await first_values(replaying, given, is_async, **others)


async def test_stored_vectors_of_token_ids_are_never_mixed_with_another_models(server, tmp_path):
    server.script(*map(numbered_vectors, ("old", "new", "new", "newer", "newest")))
    client = server.client("openai", response_cache=tmp_path / "vectors.db")
    await first_values(client, [[7]])
    assert await first_values(client, [[7], [8]]) == [7, 8]
    assert [sent.body["input"] for sent in server.requests] == [[[7]], [[8]], [[7]]]
    with pytest.raises(openai.InternalServerError, match="different models"):
        await first_values(client, [[7], [9]])


async def test_no_input_for_embeddings_is_a_bad_request():
    with pytest.raises(openai.BadRequestError, match="input is empty"):
        await first_values(FakeClient(), [])
