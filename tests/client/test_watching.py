"""Attempts, logs, spans and cost."""

import json
import logging
import subprocess
import sys
from decimal import Decimal

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from llmbridge import ChatMessage, Image, ServerError
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, Reply


async def test_on_attempt_and_the_log_see_every_attempt(server, spare, mode, waits, caplog):
    attempts = []
    fallback = spare.client(GEMINI, on_attempt=attempts.append)
    client = server.script(refuse(500)).client(CHAT, max_retries=1, fallbacks=[fallback], on_attempt=attempts.append)
    with caplog.at_level(logging.INFO, "llmbridge"):
        reply = await mode(client.chat, "Secret.")
    assert [(each.number, each.provider, type(each.error), each.response) for each in attempts] == [
        (1, CHAT, ServerError, None),
        (2, CHAT, ServerError, None),
        (3, GEMINI, type(None), reply),
    ]
    assert attempts[0].request.body == server.requests[0].body and attempts[0].seconds > 0
    assert [record.levelname for record in caplog.records if record.name == "llmbridge"] == ["INFO", "WARNING"]
    assert "Secret." not in caplog.text


@pytest.fixture(scope="module")
def exporter():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return exporter


@pytest.fixture
def spans(exporter):
    exporter.clear()
    return exporter.get_finished_spans


async def test_a_run_is_a_tree_of_spans_with_no_content(server, any_mode, spans):
    def tide(port: str):
        with trace.get_tracer("app").start_as_current_span("query"):
            return "Secret result."

    server.script(Reply(calls=[("call_1", "tide", {"port": "Secret port"})]), "Secret answer.")
    with trace.get_tracer("app").start_as_current_span("request"):
        await any_mode(server.client(CHAT, trace=True).run, "Secret question.", tools=[tide], max_tokens=50)
    names = {span.context.span_id: span.name for span in spans()}
    assert [(span.name, names[span.parent.span_id]) for span in spans() if span.parent] == [
        ("chat gpt-4.1", "invoke_agent"),
        ("query", "execute_tool tide"),
        ("execute_tool tide", "invoke_agent"),
        ("chat gpt-4.1", "invoke_agent"),
        ("invoke_agent", "request"),
    ]
    assert dict(spans()[0].attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.request.max_tokens": 50,
        "gen_ai.response.model": "gpt-4.1",
        "gen_ai.response.id": "reply_1",
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 10,
    }
    assert not any("Secret" in span.to_json() for span in spans())


async def test_a_span_ends_with_a_failed_call_or_an_abandoned_stream(server, mode, spans):
    client = server.script(refuse(500, message="Secret."), "One, two.").client(CHAT, trace=True)
    with pytest.raises(ServerError):
        await mode(client.chat, "Hello.")
    await mode.read(client, "Hello.", lambda *_: True)
    await mode(client.with_options(trace=False).chat, "Hello.")
    failed, abandoned = spans()
    assert (failed.attributes["error.type"], failed.status.is_ok, abandoned.status.is_ok) == ("server", False, True)
    assert "Secret" not in failed.to_json()


def test_cache_writes_go_out_under_one_name(server, spans):
    server.script(Reply("Hi.").body(ANTHROPIC) | {"usage": {"cache_creation_input_tokens": 40}})
    server.client(ANTHROPIC, trace=True).chat("Hello.")
    [span] = spans()
    assert {name: value for name, value in span.attributes.items() if "cache" in name} == {
        "gen_ai.usage.cache_write.input_tokens": 40
    }


def test_a_reply_from_the_response_cache_adds_no_usage_to_a_trace(server, spans, tmp_path):
    client = server.client(ANTHROPIC, response_cache=tmp_path / "replies.db")
    client.run("Hello.")
    client.with_options(trace=True).run("Hello.")
    assert [span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans()] == [0, 0]
    assert any(span.attributes.get("llmbridge.cached") for span in spans())


def test_cost_prices_cached_tokens_as_such(server):
    # gpt-4.1, in dollars for a million tokens: 2 for input, 0.5 for cached input, 8 for output.
    one_reply = Decimal("0.000001") * (20 * 2 + 10 * Decimal("0.5") + 7 * 8)
    client = server.script("ok", Reply(calls=[("call_1", "tide", {})]), "ok").client(CHAT)
    assert client.chat("Hello.").cost() == one_reply
    assert client.run("Hello.").cost() == 2 * one_reply


def test_an_unpriced_model_has_no_cost(server):
    assert server.client("llamacpp/smollm2").chat("Hello.").cost() is None


@pytest.mark.parametrize(
    "missing, call, extra",
    [("genai_prices", "ChatResponse().cost()", "cost"), ("opentelemetry", "Client('openai', trace=True)", "otel")],
)
def test_a_missing_extra_says_what_to_install(missing, call, extra):
    program = f"import sys; sys.modules[{missing!r}] = None; from llmbridge import *; {call}"
    last_line = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "ConfigurationError" in last_line and f"`{extra}` extra" in last_line


def test_cost_covers_long_lived_cache_writes_and_searches(server):
    usage = {"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
    usage["server_tool_use"] = {"web_search_requests": 10}
    server.script(Reply("Hi.").body(ANTHROPIC) | {"model": "claude-sonnet-4-6", "usage": usage})
    assert server.client(ANTHROPIC).chat("Hello.").cost() == Decimal("0.60") + Decimal("0.10")


async def test_on_attempt_sees_a_fallback_client_that_has_its_own(server, spare, mode):
    seen, own = [], []
    fallback = spare.client(GEMINI, on_attempt=own.append)
    client = server.script(refuse(500)).client(CHAT, max_retries=0, fallbacks=[fallback], on_attempt=seen.append)
    await mode(client.chat, "Hello.")
    assert [each.provider for each in seen] == [CHAT, GEMINI] and own == seen[1:]


def test_each_attempt_keeps_its_own_usage(server):
    attempts = []
    client = server.script("Not JSON.", "{}").client(CHAT, on_attempt=attempts.append)
    client.chat("Go.", response_format="json", output_retries=1)
    assert [attempt.response.usage.input_tokens for attempt in attempts] == [30, 30]


async def test_an_async_on_attempt_is_awaited(server):
    numbers = []

    async def record(attempt):
        numbers.append(attempt.number)

    await server.client(CHAT, on_attempt=record).achat("Hello.")
    assert numbers == [1]


async def test_content_is_traced_on_request_without_bytes_or_signatures(server, mode, spans):
    def tide(port: str):
        return "High."

    server.script(Reply(thinking="Hm.", calls=[("c1", "tide", {"port": "Brest"})]), "Sail.")
    question = ChatMessage("user", ["When?", Image(data=b"\x89PNG chart")])
    await mode(server.client(ANTHROPIC, trace="content").run, [question], tools=[tide], system="Be brief.")
    first, call, last, run = (span.attributes for span in spans())
    picture = {"type": "blob", "content": "", "modality": "image", "mime_type": "image/png"}
    asked = {"role": "user", "parts": [{"type": "text", "content": "When?"}, picture]}
    used = {"type": "tool_call", "id": "c1", "name": "tide", "arguments": {"port": "Brest"}}
    called = {"role": "assistant", "parts": [{"type": "reasoning", "content": "Hm."}, used]}
    told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "High."}]}
    assert json.loads(first["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert json.loads(first["gen_ai.output.messages"]) == [called | {"finish_reason": "tool_call"}]
    assert json.loads(last["gen_ai.input.messages"]) == [asked, called, told]
    assert json.loads(call["gen_ai.tool.call.arguments"]) == {"port": "Brest"}
    assert call["gen_ai.tool.call.result"] == "High."
    assert json.loads(run["gen_ai.input.messages"]) == [asked] and "Sail." in run["gen_ai.output.messages"]
