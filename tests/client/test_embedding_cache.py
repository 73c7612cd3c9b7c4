"""With a response cache, embed() pays for each text once."""

import base64
import json
import time
from pathlib import Path

import pytest

from llmbridge import (
    AdjustmentWarning,
    AuthenticationError,
    Client,
    ConfigurationError,
    ContextLengthError,
    Meter,
    ModelProfile,
    ResponseCache,
    UnsupportedError,
)
from tests.support.server import KEY, refuse
from tests.support.vectors import numbered, positions, texts_of, vectors, vectors_body

SAMPLE = Path(__file__).parents[1] / "samples/cache-vectors-v1.json"
ESSAY = "word " * 200


class Entries(dict):
    set = dict.__setitem__


@pytest.fixture(params=["file", "store"])
def where(request, tmp_path):
    return tmp_path / "replies.db" if request.param == "file" else Entries()


def sent(server):
    """The texts that were sent since the last look."""
    texts = sorted(text for request in server.requests for text in texts_of(request.body))
    server.requests.clear()
    return texts


def short_texts_only(exchange):
    is_too_long = max(map(len, texts_of(exchange.received.body))) > 500
    exchange.answer(refuse(400, message="Input is too long.") if is_too_long else vectors)


async def test_only_what_is_missing_is_sent_again(server, mode, where):
    client, texts = (
        server.script(vectors, refuse(401)).client("gemini", response_cache=ResponseCache(where)),
        numbered(600),
    )
    with pytest.raises(AuthenticationError):
        await mode(client.embed, texts, concurrency=1)
    sent(server.script(vectors))
    embeddings = await mode(client.embed, texts[::-1])
    assert sent(server) == sorted(texts[100:]) and embeddings.usage.input_tokens == 500
    with Meter(max_tokens=0):
        again = await mode(client.embed, texts)
    assert (
        positions(again) == positions(embeddings)[::-1] == list(range(600)) and again.cost() == 0 and not sent(server)
    )


@pytest.mark.parametrize(
    "provider, other, is_shared",
    [
        ("openai", {"model": "other"}, False),
        ("openai", {"dimensions": 2}, False),
        ("gemini", {"purpose": "query"}, False),
        ("openai", {"purpose": "query"}, True),
    ],
)
def test_a_vector_serves_only_a_call_that_would_get_the_same(server, provider, other, is_shared):
    client = server.script(vectors).client(provider, response_cache=ResponseCache(Entries()))
    client.embed("Tea.")
    client.embed("Tea.", **other)
    assert len(server.requests) == (1 if is_shared else 2)


async def test_a_cut_text_never_serves_without_its_adjustment(server, mode, where):
    client = server.script(short_texts_only).client("openai", response_cache=ResponseCache(where))
    for _ in range(2):
        sent(server)
        with pytest.warns(AdjustmentWarning, match="text_cut"):
            embeddings = await mode(client.embed, ["Tea.", ESSAY], too_long="cut")
        assert [each.path for each in embeddings.adjustments] == ["texts[1]"]
    with pytest.raises(UnsupportedError, match="text_cut"):
        await mode(client.with_options(on_unsupported="raise").embed, ESSAY, too_long="cut")
    assert not sent(server)
    with pytest.raises(ContextLengthError):
        await mode(client.embed, ESSAY)


async def test_offline_needs_no_key_and_sends_nothing(server, mode, where):
    server.script(vectors).client("openai", response_cache=ResponseCache(where)).embed(numbered(2))
    client = server.client("openai", api_key=None, response_cache=ResponseCache(where, offline=True))
    assert positions(await mode(client.embed, numbered(2))) == [0, 1]
    with pytest.raises(ConfigurationError, match=r"texts\[2\]") as caught:
        await mode(client.embed, numbered(3))
    assert [vector and vector[0] for vector in caught.value.vectors] == [0, 1, None] and len(server.requests) == 1


def test_an_old_vector_is_asked_for_again(server, where, monkeypatch):
    client, now = server.script(vectors).client("openai", response_cache=ResponseCache(where, max_age=60)), time.time()
    for seconds, asked in [(0, ["Tea."]), (50, []), (70, ["Tea."])]:
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        client.embed("Tea.")
        assert sent(server) == asked


def test_stored_vectors_are_not_joined_with_another_models(server, where):
    client = server.script(vectors).client("openai", response_cache=ResponseCache(where))
    client.embed(numbered(2))
    sent(server.script(lambda exchange: exchange.answer(vectors_body(exchange.received.body | {"model": "newer"}))))
    embeddings = client.embed(numbered(3))
    assert embeddings.model == "newer" and positions(embeddings) == [0, 1, 2] and sent(server) == numbered(3)
    assert client.embed(numbered(3)).model == "newer" and not sent(server)


def test_an_entry_shows_no_text_and_a_damaged_one_is_a_miss(server):
    entries = Entries()
    client = server.script(vectors).client("openai", response_cache=ResponseCache(entries))
    client.embed("A private text 7")
    assert "private" not in repr(entries) and KEY not in repr(entries)
    entries.update({key: entry[:-4] for key, entry in entries.items()})
    assert client.embed("A private text 7").vectors == [[7, 0.5, 0.5]] and len(server.requests) == 2


def test_a_cache_that_cannot_be_opened_fails_before_anything_is_sent(server, tmp_path):
    with pytest.raises(ConfigurationError, match="cannot be opened"):
        server.client("openai", response_cache=tmp_path / "missing/replies.db").embed("Tea.")
    assert not server.requests


def test_the_entries_of_the_first_version_still_serve():
    entries = Entries({key: base64.b64decode(entry) for key, entry in json.loads(SAMPLE.read_bytes()).items()})
    client = Client("openai", on_unsupported="adjust", response_cache=ResponseCache(entries, offline=True))
    embeddings = client.embed(["Tea.", ESSAY], dimensions=2, too_long="cut")
    assert embeddings.vectors == [[0.5, -0.25]] * 2 and embeddings.model == "text-embedding-3-small"
    assert [each.path for each in embeddings.adjustments] == ["texts[1]"]


async def test_a_text_that_stands_twice_in_a_call_is_sent_once(server, mode, capsys):
    client = server.script(short_texts_only).client("openai", response_cache=ResponseCache(Entries()))
    embeddings = await mode(client.embed, numbered(2) * 3)
    assert positions(embeddings) == [0, 1] * 3 and sent(server) == numbered(2)
    with pytest.raises(ContextLengthError) as raised:
        await mode(client.embed, [ESSAY, "text 7"] * 2, progress=True)
    assert [vector and vector[0] for vector in raised.value.vectors] == [None, 7, None, 7]
    assert "2 of 4 done, 2 failed" in capsys.readouterr().err
    with pytest.warns(AdjustmentWarning):
        cut = await mode(client.embed, [ESSAY, ESSAY], too_long="cut")
    assert [each.path for each in cut.adjustments] == ["texts[0]", "texts[1]"]


def test_a_text_that_was_cut_for_one_window_is_embedded_again_for_another(server):
    def answer(exchange):
        body = exchange.received.body
        fits = len(body["input"][0]) < body["options"]["num_ctx"]
        exchange.answer({"embeddings": [[0.6, 0.8]]} if fits else refuse(400, message="Input is too long."))

    def is_cut(window):
        profile = ModelProfile(context_window=window)
        client = server.client("ollama", model="minilm", profile=profile, response_cache=cache, on_unsupported="adjust")
        return bool(client.embed(ESSAY, too_long="cut").adjustments)

    cache = ResponseCache(Entries())
    server.script(answer)
    assert is_cut(500) and sent(server)
    assert is_cut(500) and not sent(server)
    assert not is_cut(5000)
