"""Real servers and a real model, on loopback."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pydantic
import pytest

from examples import local_model
from examples.retrieval import similarity
from llmbridge import (
    APIConnectionError,
    AuthenticationError,
    ChatMessage,
    Client,
    ContextLengthError,
    Image,
    ModelProfile,
    NotFoundError,
    Summary,
    TokenCount,
    UnsupportedError,
    estimate_tokens,
)
from tests.support.command import llmbridge
from tests.support.histories import PNG
from tests.support.mocks import codes
from tests.support.wires import ANTHROPIC, CHAT, RESPONSES

pytestmark = TIME_TO_DOWNLOAD = pytest.mark.timeout(1800)  # the first test fetches the servers and the model
FRANCE, WEATHER = "What is the capital of France?", "What is the weather in Paris?"


@contextlib.contextmanager
def started(launch):
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(launch())
        except local_model.LocalModelError as error:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
        yield server


@pytest.fixture(scope="module")
def ollama():
    with started(local_model.ollama) as server:
        yield server


@pytest.fixture(scope="module")
def llama_server():
    with started(local_model.llama_server) as server:
        yield server


@pytest.fixture(params=["ollama", "llama_server"], scope="module")
def real(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[CHAT, RESPONSES, ANTHROPIC])
def wire(request):
    return request.param


def client_of(server, wire, **arguments):
    usual = {"model": server.model, "base_url": server.base_url(wire), "api_key": server.api_key}
    return Client(wire, **usual | {"defaults": {"max_tokens": 80}} | arguments)


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"It is 21 degrees and sunny in {city}."


async def test_chat_and_stream(real, wire, mode):
    client, pieces = client_of(real, wire), []
    plain = await mode(client.chat, FRANCE)
    streamed = await mode(client.stream, FRANCE, on_delta=pieces.append)
    assert "".join(pieces) == streamed.text and len(pieces) > 1
    for reply in plain, streamed:
        assert "Paris" in reply.text and reply.stop_reason == "stop" and reply.usage.output_tokens > 0
    assert plain.usage.input_tokens == streamed.usage.input_tokens > 0


@pytest.mark.parametrize("options", [{}, {"on_delta": None}], ids=["plain", "streamed"])
async def test_a_tool_turn(real, wire, mode, options):
    result = await mode(client_of(real, wire).run, WEATHER, tools=[get_weather], **options)
    assert result.replies[0].tool_calls[0].arguments == {"city": "Paris"}
    assert result.status == "done" and "21" in result.text


def test_a_reply_cut_by_the_limit_says_so(real, wire):
    assert client_of(real, wire).chat("Tell a long story about the sea.", max_tokens=16).stop_reason == "length"


def test_one_conversation_moves_across_three_wires(real):
    history, tools = [ChatMessage("user", WEATHER)], [get_weather]
    history.append(client_of(real, CHAT).chat(history, tools=tools).message)
    [call] = history[-1].tool_calls
    history.append(call.result(get_weather(**call.arguments)))
    history.append(client_of(real, RESPONSES).chat(history, tools=tools).message)
    assert "21" in history[-1].content
    reply = client_of(real, ANTHROPIC).chat(
        [*history, ChatMessage("user", "What is the weather in Rome?")], tools=tools
    )
    assert reply.tool_calls[0].arguments == {"city": "Rome"}


class Person(pydantic.BaseModel):
    name: str
    age: int


@pytest.mark.parametrize("name, wire", [("ollama", CHAT), ("ollama", RESPONSES), ("llama_server", CHAT)])
async def test_structured_output(ollama, llama_server, name, wire, mode):
    client = client_of(ollama if name == "ollama" else llama_server, wire)
    reply = await mode(client.chat, "Alice is 30 years old. Give her name and age.", response_format=Person)
    assert reply.parsed == Person(name="Alice", age=30)


async def test_a_wrong_key(llama_server, wire, mode):
    with pytest.raises(AuthenticationError) as caught:
        await mode(client_of(llama_server, wire, api_key="wrong").chat, FRANCE)
    assert caught.value.status_code == 401


def test_an_unknown_model(ollama, wire):
    with pytest.raises(NotFoundError):
        client_of(ollama, wire, model="missing").chat(FRANCE)


OLD_TURNS = [ChatMessage("user", "Say something about the sea. " * 20), ChatMessage("assistant", "It is wet.")] * 160


async def test_an_overflow(llama_server, wire, mode):
    with pytest.raises(ContextLengthError):
        await mode(client_of(llama_server, wire).stream, [*OLD_TURNS, ChatMessage("user", FRANCE)], on_delta=None)


def test_a_history_ten_times_too_long_is_trimmed_to_fit(llama_server):
    attempts = []
    client = client_of(llama_server, CHAT, on_overflow="trim", on_unsupported="adjust", on_attempt=attempts.append)
    reply = client.chat([*OLD_TURNS, ChatMessage("user", FRANCE)], max_tokens=16)
    assert attempts[0].error.body["error"]["n_prompt_tokens"] > 10 * 2048
    assert reply.text and codes(reply) == ["history_trimmed"] and len(attempts) <= 5


def test_a_conversation_goes_on_past_the_window_by_compaction(llama_server):
    attempts, history = [], []
    client = client_of(llama_server, CHAT, on_overflow="compact", on_unsupported="adjust", on_attempt=attempts.append)
    one_sentence = {CHAT: {"stop": ["."]}}  # or this small model may ramble on in its summary
    for port in ("Brest", "Calais", "Dover", "Cork", "Oslo", "Riga", "Bari", "Cadiz"):
        history.append(ChatMessage("user", f"The sea at {port} is calm today. " * 32 + "Which port is it?"))
        history.append(client.chat(history, max_tokens=16, temperature=0, provider_options=one_sentence).message)
    [summary] = [part for message in history for part in message.parts if isinstance(part, Summary)]
    assert summary.text in attempts[-1].request.body["messages"][1]["content"] and history[-1].content
    assert [each.error.error_type for each in attempts if each.error] == ["context_length"]


@pytest.fixture
def native(ollama):
    """A client on Ollama's own API."""
    return client_of(ollama, "ollama", on_unsupported="adjust")


async def test_ollamas_own_api_chats_calls_tools_and_enforces_a_schema(native, mode):
    pieces = []
    plain, streamed = await mode(native.chat, FRANCE), await mode(native.stream, FRANCE, on_delta=pieces.append)
    assert "Paris" in plain.text and "".join(pieces) == streamed.text and len(pieces) > 1
    assert plain.usage.input_tokens == streamed.usage.input_tokens > 0
    for options in {}, {"on_delta": None}:
        result = await mode(native.run, WEATHER, tools=[get_weather], **options)
        assert result.replies[0].tool_calls[0].arguments == {"city": "Paris"} and "21" in result.text
    reply = await mode(native.chat, "Alice is 30 years old. Give her name and age.", response_format=Person)
    assert reply.parsed == Person(name="Alice", age=30)


def test_ollama_refuses_a_long_prompt_so_that_it_can_be_trimmed(native):
    history = [*OLD_TURNS[:40], ChatMessage("user", FRANCE)]
    with pytest.raises(ContextLengthError):
        native.stream(history, on_delta=None)
    reply = native.with_options(on_overflow="trim").chat(history, max_tokens=16)
    assert reply.text and codes(reply) == ["history_trimmed"]


def test_an_answer_that_fills_ollamas_window_ends_in_length(native):
    small = native.with_options(profile=ModelProfile(context_window=64))
    reply = small.chat("Tell a long story about the sea.", max_tokens=400)
    assert reply.stop_reason == "length" and reply.usage.total_tokens <= 65


def test_ollama_is_not_left_to_ignore_an_image(native):
    with pytest.raises(UnsupportedError, match="no vision"):
        native.chat([ChatMessage("user", ["What is this?", Image(PNG)])])


def test_ollama_refuses_a_text_that_it_cannot_embed_whole():
    with started(lambda: local_model.ollama(embeddings=True)) as server:
        client = client_of(server, "ollama")
        assert len(client.embed(["Bread.", "Butter."]).vectors[1]) == 384
        with pytest.raises(ContextLengthError, match=r"texts\[1\]"):
            client.embed(["Bread.", "word " * 3000])


def test_doctor_finds_ollama_by_its_variable(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama.origin.removeprefix("http://"))
    status, shown, _ = llmbridge("doctor", "-p", f"ollama/{ollama.model}")
    assert (status, shown.count("ok  ")) == (0, 6) and "/api/chat" in shown and "listed by" in shown, shown
    assert "FAIL model" in llmbridge("doctor", "-p", "ollama/missing")[1]


@pytest.mark.parametrize("launch", [local_model.ollama, local_model.llama_server])
def test_embeddings_put_related_texts_together(launch):
    texts = [
        "How do I bake bread?",
        "Knead the dough and put it in a hot oven.",
        "The stock market fell sharply today.",
    ]
    with started(lambda: launch(embeddings=True)) as server:
        embeddings = client_of(server, CHAT).embed(texts)
    question, near, far = embeddings.vectors
    assert len(question) == 384 and embeddings.usage.input_tokens > 0
    assert similarity(question, near) > 0.5 > 0.2 > similarity(question, far)


async def test_a_count_equals_the_replys_usage(llama_server, mode):
    client, options = client_of(llama_server, ANTHROPIC), {"system": "Be brief.", "tools": [get_weather]}
    count = await mode(client.count_tokens, WEATHER, **options)
    assert count == TokenCount(client.chat(WEATHER, **options).usage.input_tokens, exact=True)


def test_a_server_without_a_counter_gives_an_estimate(ollama, wire):
    assert client_of(ollama, wire).count_tokens(FRANCE) == TokenCount(estimate_tokens(FRANCE), exact=False)


def test_the_retrieval_example_answers_from_the_right_note(ollama):
    command = [sys.executable, "-m", "examples.retrieval", "examples/notes", "Where is the spare key?"]
    answer, _, sources = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).partition(
        "Sources:"
    )
    assert "flowerpot" in answer and sources.strip().startswith("house.md")


def test_doctor(real, wire, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, real.api_key)
    status, shown, _ = llmbridge("doctor", "-p", f"{wire}/{real.model}", "--base-url", real.base_url(wire))
    assert (status, shown.count("ok  ")) == (0, 6), shown


def test_the_demo(ollama):
    shown = subprocess.check_output([sys.executable, "-m", "examples.demo"], cwd=Path(__file__).parents[2], text=True)
    *tours, moved = shown.strip().split("\n\n")
    assert [tour.split()[0] for tour in tours] == ["ollama", CHAT, RESPONSES, ANTHROPIC]
    assert all("is Paris" in tour and "get_weather('Paris')" in tour and "21" in tour for tour in tours)
    assert "get_weather('Rome')" in moved


def test_the_launcher_stops_what_it_started():
    with started(local_model.ollama) as server:
        client = client_of(server, CHAT).with_options(max_retries=0)
        assert client.list_models()
    with pytest.raises(APIConnectionError):
        client.list_models()


def test_the_launcher_says_what_to_do_about_a_cache_that_it_cannot_write(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(local_model.LocalModelError, match="set XDG_CACHE_HOME"), local_model.ollama():
        pass
