"""A vendor's own way to word a failure, a wait or an early finish gets the class that says what to do."""

import time

import pytest

from llmbridge import LlmError, ServerError
from tests.support.server import events, refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply

NO_CREDIT = "Your team has either used all available credits or reached its monthly spending limit."
PER_DAY = "Rate limit reached on tokens per day (TPD): Limit 100000. Please try again in "
PER_MINUTE = "Request too large for gpt-4.1 on tokens per min (TPM). The input or output tokens must be reduced."
TOKEN_LIMIT = "You exceeded your current quota. See https://help.test/error-code#token-limit"


def failure_of(client, streams=False):
    with pytest.raises(LlmError) as caught:
        client.stream("Hello.", on_delta=None) if streams else client.chat("Hello.")
    return caught.value


@pytest.mark.parametrize(
    "provider, status, code, message, error_type, retryable",
    [
        ("zai", 400, "1261", "Prompt exceeds max length", "context_length", False),
        (
            "dashscope",
            400,
            "invalid_parameter_error",
            "Range of input length should be [1, 9]",
            "context_length",
            False,
        ),
        ("together", 422, None, "`inputs` tokens + `max_new_tokens` must be <= 4097", "context_length", False),
        ("mistral", 400, "3051", "Too large for model with 32768 maximum context length", "context_length", False),
        ("fireworks", 400, None, "The prompt is too long: 140000", "context_length", False),
        ("moonshot", 400, None, "Your request exceeded model token limit: 262144", "context_length", False),
        ("ollama", 500, None, "the input length exceeds the context length", "context_length", False),
        ("lmstudio", 400, None, "Context size has been exceeded.", "context_length", False),
        ("vllm", 400, None, "max_tokens must be at least 1, got -186.", "context_length", False),
        ("xai", 429, None, NO_CREDIT, "quota", False),
        ("xai", 403, "permission-denied", NO_CREDIT, "quota", False),
        ("dashscope", 400, "Arrearage", "Access denied.", "quota", False),
        ("openrouter", 403, None, "Key limit exceeded (total limit).", "quota", False),
        ("openrouter", 429, None, "Rate limit exceeded: free-models-per-day.", "quota", False),
        ("fireworks", 412, None, "Account is suspended, due to reaching the monthly spending limit.", "quota", False),
        ("gemini", 429, None, "Your prepayment credits are depleted.", "quota", False),
        ("ollama", 429, None, "you have reached your session usage limit", "quota", False),
        ("cerebras", 429, None, "Tokens per day limit exceeded - too many tokens processed.", "quota", False),
        ("groq", 429, "rate_limit_exceeded", PER_DAY + "9m38.016s.", "quota", False),
        ("groq", 429, "rate_limit_exceeded", PER_DAY + "8s.", "rate_limit", True),
        ("dashscope", 429, "insufficient_quota", TOKEN_LIMIT, "rate_limit", True),
        ("openai", 429, "rate_limit_exceeded", PER_MINUTE, "rate_limit", False),
        ("groq", 413, "rate_limit_exceeded", "Request too large for model `m`: Limit 6000", "rate_limit", False),
        ("anthropic", 429, "rate_limit_error", "The prompt is too long for this minute's tokens.", "rate_limit", True),
        ("anthropic", 400, None, "Output blocked by content filtering policy", "content_filter", False),
        ("openai", 400, "cyber_policy", "Refused.", "content_filter", False),
        ("azure", 400, None, "Filtered by Azure OpenAI's content management policy.", "content_filter", False),
        ("deepseek", 400, None, "Content Exists Risk", "content_filter", False),
        ("dashscope", 400, "data_inspection_failed", "Refused.", "content_filter", False),
        ("zai", 400, "1301", "Refused.", "content_filter", False),
        ("xai", 403, None, "Content violates usage guidelines.", "content_filter", False),
        ("mistral", 400, "invalid_model", "Invalid model: mistral-smal", "not_found", False),
        ("groq", 400, "tool_use_failed", "Tool call validation failed.", "server", True),
        ("groq", 498, "capacity_exceeded", "No capacity.", "overloaded", True),
    ],
)
def test_a_wording_outranks_the_status_and_holds_in_a_stream(
    server, provider, status, code, message, error_type, retryable
):
    body = {"error": {"code": code, "message": message}}
    in_a_stream = body if provider == "ollama" else events([body])  # its stream is lines of JSON
    client = server.script(refuse(status, body), in_a_stream).client(provider, model="m")
    for error in (failure_of(client), failure_of(client, streams=True)):
        assert (error.error_type, error.retryable, error.message) == (error_type, retryable, message)


def test_the_callers_own_words_in_a_validation_error_decide_nothing(server):
    body = {"detail": [{"msg": "Extra inputs are not permitted", "input": "My prompt is too long."}]}
    assert failure_of(server.script(refuse(422, body)).client(CHAT)).error_type == "invalid_request"


@pytest.mark.parametrize("code", ["image_too_small", "empty_image_file", "data_residency_mismatch"])
def test_a_failed_response_that_would_fail_again_is_not_retried(server, code):
    failed = {"status": "failed", "output": [], "error": {"code": code, "message": "No."}}
    client = server.script(failed, events([{"type": "response.failed", "response": failed}])).client(RESPONSES)
    assert {failure_of(client).error_type, failure_of(client, streams=True).error_type} == {"invalid_request"}


@pytest.mark.parametrize(
    "fields, seconds",
    [
        ({"message": "Please try again in 12.5s."}, 12.5),
        ({"message": "Please try again in 250ms. Visit our site."}, 0.25),
        ({"message": "Please retry after 20 seconds."}, 20),
        ({"message": "Please retry in 0m30.5s."}, 30.5),
        ({"message": "Later.", "headers": {"Retry-After": "7"}}, 7),
        ({"message": "Later.", "metadata": {"retry_after_seconds": 9}}, 9),
    ],
)
async def test_a_wait_in_a_streamed_error_is_taken(server, wire, mode, waits, fields, seconds):
    limited = {"type": "error", "error": {"code": "rate_limit_exceeded", **fields}}
    client = server.script(events([limited]), "ok").client(wire, max_retries=1)
    _, stream = await mode.read(client, "Hello.")
    assert (stream.response.text, waits) == ("ok", [seconds])


@pytest.mark.parametrize(
    "fields, headers, seconds",
    [
        ({"message": "Quota reached. Resets in 2h5m10s."}, {}, 7510),
        ({"message": "Please wait about 1 hour and 20 minutes."}, {}, 4800),
        ({"message": "Try again in a minute."}, {}, 60),
        ({"message": "You will regain access on 2027-01-15 at 09:00 UTC."}, {}, 3600),
        ({"message": "It resets at 2027-01-15 09:00:00, in some zone."}, {}, None),
        ({"resets_in_seconds": 756}, {}, 756),
        ({"resets_at": 1_800_000_090}, {}, 90),
        ({}, {"x-ratelimit-reset": "1800000030"}, 30),
        ({}, {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}, 360),
        ({}, {"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m0s"}, None),
        ({"message": "Try again in 2s."}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "50"}, 2),
        (
            {},
            {
                "anthropic-ratelimit-tokens-remaining": "0",
                "anthropic-ratelimit-tokens-reset": "2027-01-15T08:00:20.5Z",
            },
            20.5,
        ),
    ],
)
def test_every_stated_wait_is_read(server, monkeypatch, fields, headers, seconds):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    server.script(refuse(429, {"error": {"message": "Later.", **fields}}, headers=headers))
    assert failure_of(server.client(CHAT)).retry_after == seconds


def test_a_header_outranks_a_wait_in_words(server):
    server.script(refuse(429, headers={"retry-after": "3"}, message="Try again in 20s."))
    assert failure_of(server.client(CHAT)).retry_after == 3


def test_the_moment_of_a_reset_becomes_a_wait(server, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    body = {"error": {"message": "Later.", "metadata": {"headers": {"X-RateLimit-Reset": "1800000045000"}}}}
    assert failure_of(server.script(refuse(429, body)).client(CHAT)).retry_after == 45


class Ended(Reply):
    """A reply whose finish reason is this very word."""

    def __init__(self, text, word):
        super().__init__(text)
        self.word = word

    def body(self, wire):
        body = super().body(wire)
        if wire == RESPONSES:
            return body | {"status": "incomplete", "incomplete_details": {"reason": self.word}}
        holder = body if wire == ANTHROPIC else body["choices" if wire == CHAT else "candidates"][0]
        holder[{CHAT: "finish_reason", ANTHROPIC: "stop_reason", GEMINI: "finishReason"}[wire]] = self.word
        return body


@pytest.mark.parametrize(
    "word, error_type",
    [("network_error", "server"), ("error", "server"), ("insufficient_system_resource", "overloaded")],
)
@pytest.mark.parametrize("streams", [False, True])
def test_a_failed_finish_is_an_error_that_keeps_the_text_and_the_usage(server, wire, word, error_type, streams):
    error = failure_of(server.script(Ended("Half", word)).client(wire), streams)
    assert (error.error_type, error.code, error.partial.text, error.usage.input_tokens) == (
        error_type,
        word,
        "Half",
        30,
    )


@pytest.mark.parametrize("word", ["network_error", "MALFORMED_FUNCTION_CALL", "tool_calls"])
async def test_a_run_does_not_end_as_done_on_a_lost_turn(server, wire, mode, waits, word):
    server.script(Ended("", word), Ended("", word), "Sunny.")
    with pytest.raises(ServerError):
        await mode(server.client(wire).run, "Hello.")
    assert (await mode(server.client(wire, max_retries=1).run, "Hello.")).text == "Sunny."


@pytest.mark.parametrize(
    "text, word, stop_reason",
    [
        ("Half", "model_context_window_exceeded", "length"),
        ("Half", "sensitive", "content_filter"),
        ("Sunny.", "tool_calls", "stop"),
        ("Sunny.", "tool_use", "stop"),
        ("", "tool_calls", "other"),
    ],
)
def test_a_stop_reason_says_what_happened(server, wire, text, word, stop_reason):
    client = server.script(Ended(text, word)).client(wire)
    for reply in (client.chat("Hello."), client.stream("Hello.", on_delta=None)):
        assert (reply.stop_reason, reply.raw_stop_reason) == (stop_reason, word)


def test_a_stream_that_groq_stopped_early_is_an_error(server):
    begun = Reply("Half").events_through(CHAT, "Half")
    stopped = {"id": "reply_1", "choices": [{"delta": {}}], "x_groq": {"error": "over_capacity"}}
    error = failure_of(server.script(events([*begun, stopped, "[DONE]"])).client("groq/m"), streams=True)
    assert (error.error_type, error.partial.text) == ("overloaded", "Half")


def test_a_failure_that_a_gateway_calls_a_stop_is_an_error(server):
    body = Reply("Half").body(CHAT)
    body["choices"][0]["native_finish_reason"] = "network_error"
    assert failure_of(server.script(body).client("openrouter/m")).error_type == "server"
