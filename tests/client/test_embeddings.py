"""embed() gives one vector for each text, in order, or an error."""

import base64
import math
import re
import struct
from decimal import Decimal
from pathlib import Path

import pytest

from llmbridge import (
    BudgetError,
    Client,
    ConfigurationError,
    ContextLengthError,
    InvalidRequestError,
    Meter,
    ProtocolError,
    ServerError,
    UnsupportedError,
)
from llmbridge.testing import FakeClient
from tests.support.server import KEY, refuse
from tests.support.vectors import numbered, positions, texts_of, vectors


def sizes(server):
    return sorted((len(texts_of(request.body)) for request in server.requests), reverse=True)


@pytest.mark.parametrize(
    "provider, count, parts",
    [("openai", 2049, [2048, 1]), ("gemini", 250, [100, 100, 50]), ("mistral", 600, [512, 88])],
)
async def test_any_number_of_texts_is_split_to_the_vendors_limit(server, mode, provider, count, parts):
    embeddings = await mode(server.script(vectors).client(provider).embed, iter(numbered(count)))
    assert positions(embeddings) == list(range(count)) and sizes(server) == parts
    assert embeddings.usage.input_tokens == count


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_base64_may_be_wrapped_in_lines(server, line_end):
    wrapped = base64.encodebytes(struct.pack("<40f", *range(40))).decode().replace("\n", line_end)
    client = server.script({"data": [{"index": 0, "embedding": wrapped}]}).client("openai")
    assert client.embed(["A text."]).vectors == [list(range(40))]


def test_long_texts_are_split_by_their_tokens(server):
    embeddings = server.script(vectors).client("mistral").embed(numbered(5, "word " * 4000))
    assert positions(embeddings) == list(range(5)) and sizes(server) == [2, 2, 1]


async def test_a_part_that_proves_too_large_is_split_again(server, mode):
    def picky(exchange):
        is_too_much = len(texts_of(exchange.received.body)) > 3
        exchange.answer(refuse(400, message="Too many tokens, split into more batches.") if is_too_much else vectors)

    assert positions(await mode(server.script(picky).client("mistral").embed, numbered(10))) == list(range(10))


async def test_only_the_part_that_failed_is_sent_again(server, mode, waits):
    client = server.script(vectors, refuse(500), vectors, refuse(500), vectors).client("gemini", max_retries=1)
    assert positions(await mode(client.embed, numbered(210), concurrency=1)) == list(range(210))
    assert sizes(server) == [100, 100, 100, 10, 10]


def test_a_text_that_is_too_long_is_named(server):
    def picky(exchange):
        is_too_long = "text 2" in exchange.received.text
        exchange.answer(refuse(500, message="input is too large to process") if is_too_long else vectors)

    with pytest.raises(ContextLengthError, match=r"texts\[2\]"):
        server.script(picky).client("openai", max_retries=2).embed(numbered(4))


async def test_it_never_falls_back_and_the_error_has_what_was_spent(server, spare, mode):
    client = server.script(vectors, refuse(500, message=KEY)).client("gemini", fallbacks=[spare.client("openai")])
    with pytest.raises(ServerError) as caught:
        await mode(client.embed, numbered(150), concurrency=1)
    assert not spare.requests and caught.value.usage.input_tokens == 100 and KEY not in str(caught.value)
    assert "fallbacks" not in caught.value.hint


@pytest.mark.parametrize(
    "data",
    [
        [{"index": 0, "embedding": [1.0]}],
        [{"index": 0, "embedding": [1.0]}, {"index": 0, "embedding": [2.0]}],
        [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [1.0, 2.0]}],
        [{"index": 0, "embedding": []}, {"index": 1, "embedding": []}],
        [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [None]}],
        [{"index": 0, "embedding": "AAAAAA=="}, {"index": 1, "embedding": "AA=="}],
        [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [1e300]}],
        None,
    ],
)
def test_vectors_that_do_not_fit_the_texts_are_an_error(server, data):
    with pytest.raises(ProtocolError):
        server.script({"data": data}).client("openai").embed(["One.", "Two."])


def test_dimensions_that_the_server_ignores_are_an_error(server):
    client = server.script({"data": [{"embedding": [1.0, 2.0, 3.0]}]}).client("openai")
    with pytest.raises(UnsupportedError, match="ignored dimensions=2"):
        client.embed("One.", dimensions=2)


def test_the_model_is_the_calls_else_the_clients_else_the_default(server):
    server.script(vectors)
    assert server.client("openai", model="mine").embed("A.", model="other").model == "other"
    assert server.client("openai", model="mine").embed("A.").model == "mine"
    assert server.client("openai", model="gpt-4.1").embed("A.").model == "text-embedding-3-small"
    with pytest.raises(ConfigurationError, match="model="):
        server.client("azure", model="my-deployment", base_model="gpt-4.1").embed("A.")


def test_a_purpose_goes_where_the_model_reads_it(server):
    client = server.script(vectors).client("gemini")
    client.embed("Why?", purpose="query")
    [vector] = client.embed("So.", model="gemini-embedding-001", purpose="document", dimensions=8).vectors
    newer, older = (request.body["requests"][0] for request in server.requests)
    assert newer["content"]["parts"] == [{"text": "task: search result | query: Why?"}] and "taskType" not in newer
    assert older["taskType"] == "RETRIEVAL_DOCUMENT" and math.hypot(*vector) == pytest.approx(1)
    [unused] = server.client("openai").embed("Why?", purpose="query").adjustments
    assert (unused.code, unused.lossy) == ("purpose_unused", False)


@pytest.mark.parametrize(
    "texts, options, said",
    [
        (["One.", ""], {}, r"texts\[1\]"),
        (["One.", None], {}, r"texts\[1\]"),
        ({"id": "One."}, {}, "texts"),
        ("One.", {"dimensions": 0}, "dimensions"),
        ("One.", {"purpose": "search"}, "purpose"),
        ("One.", {"concurrency": 0}, "concurrency"),
        ("One.", {"too_long": "trim"}, "too_long"),
    ],
)
def test_bad_input_is_named_before_anything_is_sent(server, texts, options, said):
    with pytest.raises(InvalidRequestError, match=said):
        server.client("openai").embed(texts, **options)
    assert not server.requests


def test_no_texts_need_no_request(server):
    assert server.client("openai").embed([]).vectors == [] and not server.requests


@pytest.mark.parametrize("provider", ["anthropic", "foundry/x", "groq/x"])
def test_a_provider_without_embeddings_says_so(provider):
    with pytest.raises(UnsupportedError, match="no embeddings"):
        Client(provider).embed("One.")


async def test_meters_count_and_limit_them(server, mode):
    client = server.script(vectors).client("openai")
    with Meter(max_tokens=100) as meter:
        embeddings = await mode(client.embed, numbered(100))
        with pytest.raises(BudgetError):
            await mode(client.embed, "One more.")
    assert meter.cost() == embeddings.cost() == Decimal("0.000002")


async def test_the_fake_gives_the_same_unit_vector_for_the_same_text(mode):
    first, second, again = (await mode(FakeClient().embed, ["One.", "Two.", "One."])).vectors
    assert first == again != second and math.hypot(*first) == pytest.approx(1)


@pytest.fixture
def manuals_own_wire(server):
    """The names that the manual's section on a wire of one's own defines, with the test's server as its address."""
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block.replace("http://localhost:9000", server.url), names)
    return names


async def test_a_wire_from_outside_the_package_has_its_own_embeddings(server, mode, manuals_own_wire, waits):
    def encode(exchange):
        texts = exchange.received.body["sentences"]
        exchange.answer({"encodings": [[float(text.split()[-1]), 1.0] for text in texts], "tokens": len(texts)})

    server.script(refuse(500), encode)
    embeddings = await mode(manuals_own_wire["encoder"].embed, numbered(100), concurrency=1)
    assert positions(embeddings) == list(range(100)) and embeddings.usage.input_tokens == 100
    assert [(each.path, len(each.body["sentences"])) for each in server.requests] == [
        ("/encode", 64),
        ("/encode", 64),
        ("/encode", 36),
    ]


def test_a_wire_that_names_no_format_has_no_embeddings(manuals_own_wire):
    with pytest.raises(UnsupportedError, match="no embeddings on own"):
        manuals_own_wire["client"].embed("text")
