"""A large job of embed() goes side by side, wastes no request and loses no vector, on the clouds too."""

import pickle
import threading
import tracemalloc

import numpy
import pytest

from llmbridge import (
    Adapter,
    AdjustmentWarning,
    AuthenticationError,
    ConfigurationError,
    ContentFilterError,
    ContextLengthError,
    EmbeddingFormat,
    LlmError,
    ProtocolError,
    Provider,
    ServerError,
    UnsupportedError,
)
from llmbridge.testing import FakeClient
from tests.support.server import PATIENCE, refuse
from tests.support.vectors import numbered, positions, texts_of, vectors, vectors_body

TENS = Provider("tens", "openai-chat", embedding_model="small", embedding_limits=(10, 300_000))
TOO_LONG = "This model's maximum context length is 100 tokens, however you requested {} tokens."
ESSAY = "word " * 1000


def refusing(refusal_for):
    """A server that gives vectors, unless this function of the texts gives a refusal."""
    return lambda exchange: exchange.answer(refusal_for(texts_of(exchange.received.body)) or vectors)


def with_a_window(said=TOO_LONG):
    def refusal_for(texts):
        tokens = max(len(text.split()) for text in texts)
        return tokens > 100 and refuse(400, message=said.format(tokens))

    return refusing(refusal_for)


def missing(error):
    assert all(vector is None or vector[0] == position for position, vector in enumerate(error.vectors))
    return [position for position, vector in enumerate(error.vectors) if vector is None]


async def test_requests_go_side_by_side_up_to_the_limit(server, mode):
    together, room = threading.Barrier(3), threading.Semaphore(3)

    def answer(exchange):
        assert room.acquire(blocking=False)
        together.wait(PATIENCE)
        room.release()
        vectors(exchange)

    embeddings = await mode(server.script(answer).client(TENS).embed, numbered(90), concurrency=3)
    assert positions(embeddings) == list(range(90)) and len(server.requests) == 9


async def test_a_429_among_answers_uses_no_retry(server, mode):
    client = server.script(vectors, refuse(429, headers={"retry-after-ms": "1"}), vectors).client(TENS)
    assert positions(await mode(client.embed, numbered(30), concurrency=1)) == list(range(30))


async def test_a_request_that_fails_costs_only_its_own_texts(server, mode):
    client = server.script(refusing(lambda texts: " text 15" in texts and refuse(500))).client(TENS)
    with pytest.raises(ServerError) as caught:
        await mode(client.embed, numbered(200))
    error = pickle.loads(pickle.dumps(caught.value))
    assert missing(error) == list(range(10, 20)) and error.usage.input_tokens == 190 and "190 of 200" in error.hint


@pytest.mark.parametrize("status, kind, requests", [(401, AuthenticationError, 2), (400, LlmError, 6)])
async def test_a_fault_that_meets_every_request_ends_the_job(server, mode, status, kind, requests):
    with pytest.raises(kind) as caught:
        await mode(server.script(vectors, refuse(status)).client(TENS).embed, numbered(500), concurrency=1)
    assert missing(caught.value) == list(range(10, 500)) and len(server.requests) == requests


async def test_a_text_that_is_too_long_fails_alone(server, mode):
    texts = numbered(40)
    texts[3] = texts[25] = ESSAY
    with pytest.raises(ContextLengthError, match=r"texts\[3\]") as caught:
        await mode(server.script(with_a_window()).client(TENS).embed, texts)
    assert missing(caught.value) == [3, 25] and 'too_long="cut"' in caught.value.hint


def test_a_text_that_a_policy_refuses_fails_alone(server):
    policy = refuse(400, {"error": {"message": "Rejected.", "code": "content_policy_violation"}})
    with pytest.raises(ContentFilterError, match=r"texts\[7\]") as caught:
        server.script(refusing(lambda texts: " text 7" in texts and policy)).client(TENS).embed(numbered(20))
    assert missing(caught.value) == [7]


def test_long_texts_are_not_searched_for_again_and_again(server):
    texts = [ESSAY if number % 10 == 5 else text for number, text in enumerate(numbered(200))]
    with pytest.raises(ContextLengthError):
        server.script(with_a_window()).client(TENS).embed(texts, concurrency=1)
    assert len(server.requests) < 50


@pytest.mark.parametrize("said, least", [(TOO_LONG, 90), ("Input is too long for requested model.", 70)])
async def test_a_cut_embeds_as_much_as_fits_and_says_so(server, mode, said, least):
    with pytest.warns(AdjustmentWarning, match=r"texts\[1\]"):
        embeddings = await mode(server.script(with_a_window(said)).client(TENS).embed, ["A.", ESSAY], too_long="cut")
    start = max((text for each in server.requests for text in texts_of(each.body) if len(text) <= 500), key=len)
    assert ESSAY.startswith(start) and len(start.split()) >= least and len(embeddings.vectors) == 2
    assert [(each.code, each.path, each.lossy) for each in embeddings.adjustments] == [("text_cut", "texts[1]", True)]


def test_a_strict_client_cuts_nothing(server):
    client = server.script(with_a_window()).client(TENS, on_unsupported="raise")
    with pytest.raises(UnsupportedError, match="text_cut") as caught:
        client.embed([*numbered(2), ESSAY], too_long="cut")
    assert missing(caught.value) == [2]


def test_one_413_shrinks_no_later_request(server):
    server.script(refuse(413), vectors).client(TENS).embed(numbered(50), concurrency=1)
    assert [len(each.body["input"]) for each in server.requests] == [10, 5, 5, 10, 10, 10, 10]


def test_a_limit_that_is_met_again_is_learned(server):
    client = server.script(refusing(lambda texts: len(texts) > 5 and refuse(413))).client(TENS)
    assert positions(client.embed(numbered(100), concurrency=1)) == list(range(100))
    assert len(server.requests) == 22


@pytest.mark.parametrize("changed", [{"model": "other"}, {"dimensions": 5}])
async def test_vectors_of_two_models_are_never_joined(server, mode, changed):
    client = server.script(vectors, lambda exchange: exchange.answer(vectors_body(exchange.received.body | changed)))
    with pytest.raises(ProtocolError) as caught:
        await mode(client.client(TENS).embed, numbered(50), concurrency=1)
    assert missing(caught.value) == list(range(10, 50)) and caught.value.usage.input_tokens == 20


def test_long_vectors_come_in_smaller_answers(server):
    server.script(vectors).client(TENS).embed(numbered(19), dimensions=1 << 16, concurrency=1)
    assert [len(each.body["input"]) for each in server.requests] == [10, 8, 1]


def test_vectors_stay_packed_until_their_lists_are_asked_for():
    client = FakeClient()
    client.embed("This loads the code.")
    tracemalloc.start()
    embeddings = client.embed(numbered(200))
    matrix, shown = numpy.asarray(embeddings), repr(embeddings)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2 * matrix.nbytes and "<200 x 256>" in shown and matrix.dtype == numpy.float32
    assert matrix.tolist() == embeddings.vectors
    del embeddings.vectors[100:]
    assert (numpy.asarray(embeddings) == matrix[:100]).all()
    assert numpy.asarray(client.embed([])).shape == (0, 0)


async def test_the_bar_shows_failures_and_cost(server, mode, capsys):
    with pytest.raises(ContextLengthError):
        await mode(server.script(with_a_window()).client("openai").embed, [*numbered(30), ESSAY], progress=True)
    assert "30 of 31 done, 1 failed, $" in capsys.readouterr().err


PAIR = [0.5, 0.25]
NOVA = {
    "embeddingPurpose": "GENERIC_RETRIEVAL",
    "embeddingDimension": 2,
    "text": {"value": "A.", "truncationMode": "NONE"},
}
COHERE = {"texts": ["A."], "input_type": "search_query", "truncate": "NONE"}


@pytest.mark.parametrize(
    "model, sent, answer",
    [
        ("amazon.titan-embed-text-v2:0", {"inputText": "A.", "dimensions": 2}, {"embedding": PAIR}),
        ("amazon.titan-embed-text-v1", {"inputText": "A."}, {"embedding": PAIR}),
        ("us.cohere.embed-v4:0", COHERE | {"output_dimension": 2}, {"embeddings": {"float": [PAIR]}}),
        ("cohere.embed-english-v3", COHERE, {"embeddings": [PAIR]}),
        (
            "amazon.nova-2-multimodal-embeddings-v1:0",
            {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": NOVA},
            {"embeddings": [{"embedding": PAIR}]},
        ),
    ],
)
async def test_each_family_on_bedrock_gets_its_own_body(server, mode, model, sent, answer):
    server.script(lambda exchange: exchange.send(200, answer, {"x-amzn-bedrock-input-token-count": "7"}))
    client = server.client("bedrock", model="us.anthropic.claude-sonnet-4-6")
    embeddings = await mode(client.embed, "A.", model=model, dimensions=2, purpose="query")
    [request] = server.requests
    assert (request.path, request.body) == (f"/model/{model.replace(':', '%3A')}/invoke", sent)
    assert embeddings.vectors == [PAIR] and embeddings.usage.input_tokens == 7


def test_an_arn_needs_its_base_model(server):
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"
    with pytest.raises(UnsupportedError) as caught:
        server.client("bedrock", model=arn).embed("A.")
    assert "base_model" in caught.value.hint
    client = server.script({"embedding": PAIR}).client("bedrock", model=arn, base_model="amazon.titan-embed-text-v2:0")
    assert client.embed(["A.", "B."]).vectors == [PAIR, PAIR] and len(server.requests) == 2


@pytest.mark.parametrize(
    "said", ["Too many input tokens. Max input tokens: 8192", "#/texts/0: expected maxLength: 2048"]
)
def test_bedrocks_refusals_of_a_long_text_are_known(server, said):
    with pytest.raises(ContextLengthError):
        server.script(refuse(400, {"message": said})).client("bedrock", model=None).embed("A.")


@pytest.mark.parametrize(
    "model, count, methods, answer",
    [
        ("gemini-embedding-2", 1, ["embedContent"], {"embedding": {"values": PAIR}}),
        ("gemini-embedding-2", 2, ["batchEmbedContents"], {"embeddings": [{"values": PAIR}] * 2}),
        ("gemini-embedding-001", 2, ["predict"] * 2, {"predictions": [{"embeddings": {"values": PAIR}}]}),
        ("text-embedding-005", 2, ["predict"], {"predictions": [{"embeddings": {"values": PAIR}}] * 2}),
    ],
)
async def test_vertex_is_told_never_to_cut(server, mode, model, count, methods, answer):
    client = server.script(answer).client("vertex", model=model, project="shop", region="global")
    assert (await mode(client.embed, numbered(count))).vectors == [PAIR] * count
    resource = f"/v1beta1/projects/shop/locations/global/publishers/google/models/{model}"
    assert [each.path for each in server.requests] == [f"{resource}:{method}" for method in methods]
    assert all('"autoTruncate": false' in each.text for each in server.requests)


def test_a_cut_that_vertex_makes_all_the_same_is_not_silent(server):
    answer = {
        "predictions": [{"embeddings": {"values": [0, 1], "statistics": {"truncated": cut}}} for cut in (False, True)]
    }
    client = server.script(answer).client("vertex", model="text-embedding-005", on_unsupported="adjust")
    with pytest.raises(ContextLengthError) as caught:
        client.embed(numbered(2))
    assert missing(caught.value) == [1]
    assert [each.path for each in client.embed(numbered(2), too_long="cut").adjustments] == ["texts[1]"]


@pytest.mark.parametrize("field", ["embedding_limits", "max_batch"])
@pytest.mark.parametrize("limits", [64, (64,), (64, None), (0, 8000), "64"])
def test_limits_that_are_not_a_pair_are_named_when_the_provider_is_made(field, limits):
    with pytest.raises(ConfigurationError, match=f"{field} must be two numbers"):
        TENS.replace(**{field: limits})


def test_a_format_of_your_own_that_returns_bare_lists_is_named(server):
    class Bare(EmbeddingFormat):
        def url(self, base_url):
            return f"{base_url}/encode"

        def render(self, texts, purpose):
            return {"sentences": texts}

        def parse(self, body):
            return body["encodings"]

    class Own(Adapter):
        protocol = "own"
        url = render = parse = None

        def embedding_format(self):
            return Bare

    client = server.script({"encodings": [[1.0]]}).client(Provider("own", Own()), model="small")
    with pytest.raises(ConfigurationError, match=r"Bare\.parse must return Vectors"):
        client.embed("a")
