"""LangChain's standard tests, straight at a scripted model and through llmbridge. `make frameworks` runs this file."""

import json

import httpx
import pytest
import tiktoken
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langchain_tests.integration_tests import ChatModelIntegrationTests, EmbeddingsIntegrationTests

from llmbridge.sdk import async_http_client, http_client
from tests.support.histories import PNG
from tests.support.rules import assert_accepted
from tests.support.server import KEY
from tests.support.vectors import vectors_body
from tests.support.wires import ANTHROPIC, CHAT, MODELS, RESPONSES, WIRES, Reply, error_body, sse

from .frameworks import on_loopback_alone  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::llmbridge.AdjustmentWarning")

DIRECT = "direct"
JOKE = {"setup": "Why did the cat sit on the keyboard?", "punchline": "To watch the mouse."}
ARGUMENTS = {
    "magic_function_no_args": {},
    "magic_function": {"input": 3},
    "greeting_generator": {"answer_style": "pirate"},
    "get_weather": {"location": "San Francisco"},
    "unicode_customer": {"customer_name": "你好 こんにちは", "description": "A company."},
    "Joke": JOKE,
    "JokeDict": JOKE,
}


def reply_to(body):
    """What a capable model would answer to each of the standard tests."""
    text, tools = json.dumps(body), json.dumps(body.get("tools"))
    chosen = json.dumps([body.get("tool_choice"), body.get("toolConfig")])
    offered = [name for name in ARGUMENTS if f'"{name}"' in tools]
    if offered and "sunny" not in text:
        name = next((name for name in offered if f'"{name}"' in chosen), offered[0])
        return Reply(calls=[("call_1", name, ARGUMENTS[name])], thinking="I need a tool.")
    return Reply(json.dumps(JOKE) if "punchline" in text else "Hello there.", thinking="That is easy.")


def as_openai_writes(response, asked):
    """A Responses object, with the keys that LangChain reads and the usual mock leaves out."""
    usage = response.get("usage") and response["usage"] | {"total_tokens": 37}
    return response | {"created_at": 1, "usage": usage, "text": asked.get("text", {"format": {"type": "text"}})}


def as_openai_streams(events, asked):
    for event in events:
        if "response" in event:
            event = event | {"response": as_openai_writes(event["response"], asked)}
        yield {"content_index": 0, "summary_index": 0} | event if "delta" in event else event
        if event["type"] == "response.output_item.added" and event["item"]["type"] == "message":
            place = {"item_id": event["item"]["id"], "output_index": event["output_index"], "content_index": 0}
            part = {"type": "output_text", "text": "", "annotations": []}
            yield {"type": "response.content_part.added", **place, "part": part}


def scripted_model(is_strict):
    def answer(exchange):
        wire, body = exchange.received.wire, exchange.received.body
        try:
            if is_strict:
                assert_accepted(wire, body)
        except AssertionError as error:
            return exchange.send(400, error_body(wire, 400, str(error)))
        reply = reply_to(body)
        if wire == ANTHROPIC and "thinking" not in body:
            reply.thinking = ""
        written = json.dumps(reply.events(wire) if exchange.received.is_stream else reply.body(wire))
        written = json.loads(written.replace(MODELS[wire], body.get("model", MODELS[wire])))
        if not exchange.received.is_stream:
            return exchange.send(200, as_openai_writes(written, body) if wire == RESPONSES else written)
        return exchange.stream([sse(as_openai_streams(written, body) if wire == RESPONSES else written)])

    return answer


def connection(server, provider):
    """The arguments that send a LangChain model's requests straight to the server, or through llmbridge."""
    if provider == DIRECT:
        return {"api_key": KEY, "base_url": server.url}
    client = server.client(provider, model=None)
    return {"api_key": "unused", "http_client": http_client(client), "http_async_client": async_http_client(client)}


class Standard(ChatModelIntegrationTests):
    __test__ = False
    supports_image_inputs = supports_image_tool_message = supports_pdf_inputs = True

    @pytest.fixture(autouse=True, params=[DIRECT, *WIRES])
    def provider(self, request, server, monkeypatch):
        """The tests fetch a picture and a document, for which there are local ones."""

        def fetch(url, **options):
            return httpx.Response(200, content=b"%PDF-1.4" if url.endswith(".pdf") else PNG)

        monkeypatch.setattr(httpx, "get", fetch)
        self.connection = connection(server.script(scripted_model(request.param != DIRECT)), request.param)
        self.has_the_models = request.param in (DIRECT, *self.own_wires)

    @property
    def chat_model_params(self):
        return self.settings | self.connection

    @property
    def model_override_value(self):
        """Another vendor's model cannot answer, so without a value those tests are skipped."""
        return self.other_model if self.has_the_models else None


class TestChatCompletions(Standard):
    __test__ = supports_json_mode = True
    chat_model_class, own_wires, other_model = ChatOpenAI, (CHAT, RESPONSES), "gpt-4.1-mini"
    settings = {"model": "gpt-4.1", "stream_usage": True}  # noqa: RUF012


class TestResponses(TestChatCompletions):
    supports_pdf_tool_message = True
    settings = {"model": "gpt-4.1", "use_responses_api": True}  # noqa: RUF012


class TestMessages(Standard):
    __test__ = supports_anthropic_inputs = supports_pdf_tool_message = True
    chat_model_class, own_wires, other_model = ChatAnthropic, (ANTHROPIC,), "claude-sonnet-4-6"
    settings = {"model": "claude-haiku-4-5"}  # noqa: RUF012


class TestEmbeddings(EmbeddingsIntegrationTests):
    """With LangChain's defaults, which send token ids."""

    embeddings_class = OpenAIEmbeddings

    @pytest.fixture(autouse=True, params=[DIRECT, "openai"])
    def provider(self, request, server, monkeypatch):
        def answer(exchange):
            body = exchange.received.body
            assert all(isinstance(token, int) for tokens in body["input"] for token in tokens)
            exchange.send(200, vectors_body(body | {"input": list(map(str, body["input"]))}))

        ranks = {bytes([byte]): byte for byte in range(256)}  # the real vocabulary would be downloaded
        by_byte = tiktoken.Encoding("bytes", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={})
        monkeypatch.setattr(tiktoken, "encoding_for_model", lambda model: by_byte)
        self.connection = connection(server.script(answer), request.param)

    @property
    def embedding_model_params(self):
        return {"model": "text-embedding-3-small"} | self.connection
