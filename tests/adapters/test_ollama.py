"""Ollama's own API: nothing is cut or ignored in silence, and any history works on it and from it."""

import base64
import json

import pytest

from llmbridge import (
    ChatMessage,
    Client,
    ContextLengthError,
    Image,
    InvalidRequestError,
    ModelProfile,
    Provider,
    ServerError,
    StreamInterruptedError,
    ToolCall,
    UnsupportedError,
    convert,
    dump_messages,
    load_messages,
)
from llmbridge.testing import FakeClient
from tests.support.histories import PNG
from tests.support.mocks import client_given, codes, parsed, prepared
from tests.support.server import refuse
from tests.support.wires import CHAT, Reply

QWEN = "ollama/qwen3"
CALL = {"id": "call_1", "function": {"index": 0, "name": "weather", "arguments": {"city": "Tromsø"}}}
PICTURE = ChatMessage("user", ["What is this?", Image(PNG)])


def weather(city: str) -> str:
    """Today's weather."""
    return "Cold."


def piece(**message):
    return {"model": "qwen3", "message": {"role": "assistant", "content": "", **message}, "done": False}


def whole(reason="stop", **message):
    return piece(**message) | {"done": True, "done_reason": reason, "prompt_eval_count": 9, "eval_count": 4}


def lines(*events):
    return b"".join(json.dumps(event, ensure_ascii=False).encode() + b"\n" for event in events)


def streamed(*events):
    return lambda exchange: exchange.stream([lines(*events)])


def client_of(server, *answers, **arguments):
    return server.script(*answers).client("ollama", model="qwen3", **arguments)


def test_a_request_forbids_cuts_and_has_its_options_in_ollamas_form():
    options = {"max_tokens": 5, "top_k": 3, "stop": "x", "reasoning": "none", "logprobs": 2, "response_format": "json"}
    body = prepared(QWEN, [ChatMessage("developer", "Be brief."), PICTURE], **options).body
    assert body["options"] == {"num_predict": 5, "top_k": 3, "stop": ["x"]}
    assert [body[name] for name in ("truncate", "shift", "stream", "think")] == [False] * 4
    assert (body["format"], body["logprobs"], body["top_logprobs"]) == ("json", True, 2)
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    image = base64.b64encode(PNG).decode()
    assert body["messages"][-1] == {"role": "user", "content": "What is this?", "images": [image]}


@pytest.mark.parametrize(
    "options", [{"n": 2}, {"tool_choice": "required"}, {"parallel_tool_calls": False}, {"reasoning": "xhigh"}]
)
def test_what_ollama_would_ignore_is_reported(options):
    [adjustment] = prepared(QWEN, tools=[weather], **options).adjustments
    assert adjustment.lossy and adjustment.path in options


def test_only_the_callers_window_is_sent(server):
    assert Client("ollama/glm-4.6").profile.context_window and "options" not in prepared("ollama/glm-4.6").body
    profile = ModelProfile(context_window=9000)
    own = Client(Provider("mine", "ollama", server.url, profile=profile), model="m")
    assert own.prepare("Hello.").body["options"] == {"num_ctx": 9000}
    client = client_of(server, whole(content="Hi."), {"embeddings": [[0.6, 0.8]]}, profile=profile)
    client.chat("Hello.")
    client.embed("Hello.", model="qwen3")
    assert [request.body["options"] for request in server.requests] == [{"num_ctx": 9000}] * 2


@pytest.mark.parametrize(
    "written, server",
    [
        ("box", "http://box:11434"),
        (' "box:9" ', "http://box:9"),
        (":9", "http://127.0.0.1:9"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("http://0.0.0.0:9", "http://127.0.0.1:9"),
        ("::", "http://[::1]:11434"),
        ("[::1]:9", "http://[::1]:9"),
        ("box/llm", "http://box:11434/llm"),
        ("http://box/v1/", "http://box"),
        ("http://api", "http://api"),
        ("ollama.com", "https://ollama.com"),
        ("https://ollama.com/api", "https://ollama.com"),
    ],
)
def test_the_address_is_read_as_ollama_reads_it(written, server, monkeypatch):
    assert Client(QWEN, base_url=written).prepare("Hello.").url == f"{server}/api/chat"
    monkeypatch.setenv("OLLAMA_HOST", written)
    assert Client(QWEN).prepare("Hello.").url == f"{server}/api/chat"


async def test_a_stream_cut_at_every_byte_is_the_plain_reply(server, mode):
    content = lines(piece(thinking="Hm"), piece(content="Blå\u2028"), piece(tool_calls=[CALL]), whole())
    plain = whole(thinking="Hm", content="Blå\u2028", tool_calls=[CALL])
    client = client_of(server, plain, lambda exchange: exchange.stream(bytes([byte]) for byte in content.strip()))
    pieces = []
    replies = await mode(client.chat, "Hello."), await mode(client.stream, "Hello.", on_delta=pieces.append)
    for reply in replies:
        assert (reply.reasoning, reply.text, reply.stop_reason) == ("Hm", "".join(pieces), "tool_calls")
        assert list(reply.tool_calls) == [ToolCall("call_1", "weather", {"city": "Tromsø"})]
        assert (reply.raw, reply.usage.total_tokens) == (plain, 13)


async def test_a_reply_that_is_not_done_is_no_answer(server, mode):
    client = client_of(server, piece(content="la la"), streamed(piece(content="la la")))
    with pytest.raises(ServerError) as plain:
        await mode(client.chat, "Sing.")
    with pytest.raises(StreamInterruptedError) as stream:
        await mode(client.stream, "Sing.", on_delta=lambda text: None)
    assert plain.value.partial.text == stream.value.partial.text == "la la"


def test_a_stream_that_breaks_says_how(server):
    with pytest.raises(ServerError, match="runner died"):
        client_of(server, streamed(piece(content="a"), {"error": "runner died"})).stream("Hi.", on_delta=len)
    with pytest.raises(StreamInterruptedError):
        client_given(QWEN, lines(piece(content="a"), whole())[:-9]).stream("Hi.", on_delta=len)


@pytest.mark.parametrize(
    "status, words, kind",
    [
        (400, "the input length exceeds the context length", ContextLengthError),
        (400, "the prompt is longer than the context length currently available", ContextLengthError),
        (400, '{"error":{"message":"request (9 tokens) exceeds the available context size"}}', ContextLengthError),
        (500, "invalid JSON schema in format", InvalidRequestError),
        (500, 'option "stop" must be of type array', InvalidRequestError),
    ],
)
def test_a_refusal_has_its_type(server, status, words, kind):
    with pytest.raises(kind):
        client_of(server, refuse(status, {"error": words})).stream("Hello.", on_delta=len)


async def test_an_image_for_a_model_without_vision_is_refused(server, mode):
    client = client_of(server, {"capabilities": ["completion"]})
    with pytest.raises(UnsupportedError, match="no vision"):
        await mode(client.chat, [PICTURE, ChatMessage("user", "Be brief.")])
    assert [request.path for request in server.requests] == ["/api/show"]
    assert FakeClient("A cat.", provider=QWEN).chat([PICTURE]).text == "A cat."


def test_an_earlier_image_becomes_a_note_for_such_a_model(server):
    client = client_of(server, {"capabilities": ["completion"]}, whole(content="No."), on_unsupported="adjust")
    reply = client.chat([PICTURE, ChatMessage("assistant", "A cat."), ChatMessage("user", "Is it a dog?")])
    assert codes(reply) == ["part_replaced"] and "images" not in server.requests[-1].text


def test_a_model_with_vision_is_asked_about_once(server):
    client = client_of(server, {"capabilities": ["completion", "vision"]}, whole(content="A cat."))
    assert client.chat([PICTURE]).text == client.with_options(timeout=9).chat([PICTURE]).text == "A cat."
    assert [request.path for request in server.requests] == ["/api/show", "/api/chat", "/api/chat"]


@pytest.mark.parametrize("shown", [{}, refuse(404, b"404 page not found")])
def test_the_image_is_sent_where_the_server_does_not_say(server, shown):
    client_of(server, shown, whole(content="A cat.")).chat([PICTURE])
    assert server.requests[-1].body["messages"][0]["images"]


def test_a_stored_turn_goes_back_whole_and_to_any_other_wire(server, wire):
    reply = client_of(server, whole(thinking="Look it up.", tool_calls=[CALL])).chat("Weather?", tools=[weather])
    history = [ChatMessage("user", "Weather?"), reply.message, reply.tool_calls[0].result("Cold.")]
    history = load_messages(dump_messages(history))
    _, turn, result = prepared(QWEN, history, tools=[weather]).body["messages"]
    assert turn["thinking"] == "Look it up." and turn["tool_calls"][0]["function"]["arguments"] == {"city": "Tromsø"}
    assert result == {"role": "tool", "content": "Cold.", "tool_call_id": "call_1", "tool_name": "weather"}
    elsewhere = prepared(wire, history, tools=[weather])
    assert "Cold." in str(elsewhere.body) and not any(each.lossy for each in elsewhere.adjustments)


def test_another_wires_turn_works_here(wire):
    call = ToolCall("call_1", "weather", '{"city": ')
    history = [ChatMessage("user", "Hi."), parsed(wire, Reply("Hello.")).message, ChatMessage("user", "Weather?")]
    history += [ChatMessage("assistant", tool_calls=[call]), call.result(["A map:", Image(PNG)])]
    messages = prepared(QWEN, history, tools=[weather]).body["messages"]
    assert all(type(message["content"]) is str for message in messages) and messages[1]["content"] == "Hello."
    assert type(messages[3]["tool_calls"][0]["function"]["arguments"]) is dict
    assert messages[-1]["role"] == "user" and messages[-1]["images"]


def test_bodies_and_streams_convert():
    request = {"model": "qwen3", "messages": [{"role": "user", "content": "Hi."}], "max_tokens": 5}
    assert convert.request(request, to="ollama").body["options"] == {"num_predict": 5}
    assert convert.response(whole(content="Hi."), to=CHAT)["choices"][0]["message"]["content"] == "Hi."
    events = convert.stream([lines(piece(content="Hi."), whole("length"))], source="ollama", to=CHAT)
    reply = client_given(CHAT, *events).stream("Hi.", on_delta=len)
    assert (reply.text, reply.stop_reason) == ("Hi.", "length")


async def test_models_and_embeddings(server, mode):
    client = client_of(server, {"models": [{"name": "a:latest"}]}, {"embeddings": [[0, 1]], "prompt_eval_count": 2})
    assert await mode(client.list_models) == ["a:latest"]
    assert (await mode(client.embed, "Hello.", model="e", dimensions=2)).vectors == [[0, 1]]
    assert [request.path for request in server.requests] == ["/api/tags", "/api/embed"]
    assert server.requests[1].body == {"model": "e", "input": ["Hello."], "truncate": False, "dimensions": 2}


async def test_a_cached_answer_that_filled_the_window_is_asked_again_under_another(server, mode, tmp_path):
    server.script(whole("length", content="Once"), whole(content="Once upon a time."))

    async def ask(window):
        profile = ModelProfile(context_window=window)
        client = server.client("ollama", model="qwen3", profile=profile, response_cache=tmp_path / "replies.db")
        reply = await mode(client.chat, "Tell a story.")
        return reply.stop_reason, reply.cached

    found = [await ask(window) for window in (None, None, 9000, 20_000)]
    assert found == [("length", False), ("length", True), ("stop", False), ("stop", True)]
