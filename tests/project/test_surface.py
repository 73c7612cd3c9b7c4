"""What programs may rely on, and what a plain call loads."""

import inspect
import subprocess
import sys

import pytest

import llmbridge
import llmbridge.convert
import llmbridge.testing
import llmbridge.web

# A name may be added here. None may ever leave.
EXPORTS = """
    Client Provider ModelProfile Adapter PreparedRequest ChatResponse RunResult Usage Adjustment AdjustmentWarning
    ChatMessage Text Image File Reasoning ToolCall ToolResult Opaque
    dump_messages load_messages trim_messages estimate_tokens
    Tool ToolError tool use_tools force_tool no_tools
    TextDelta ReasoningDelta ToolCallStart ToolCallDelta ToolCallEnd Done
    LlmError InvalidRequestError ContextLengthError UnsupportedError AuthenticationError PermissionDeniedError
    NotFoundError QuotaError RateLimitError ServerError OverloadedError APIConnectionError APITimeoutError
    StreamInterruptedError ProtocolError ContentFilterError InvalidOutputError ConfigurationError
    Event Stream AsyncStream Attempt Part Message Messages Options Choice Origin StopReason RunStatus Request
    Summary RunStream AsyncRunStream RunEvent StepStart StepRestart ToolRunStart ToolRunProgress ToolRunEnd RunDone
    Step ToolContext Meter Price BudgetError
    Batch Embeddings Estimate TokenCount ResponseCache
    RateLimit Citation Logprob WebSearch EmbeddingFormat Vectors
"""
CLIENT_ARGUMENTS = """
    provider model api_key credentials region project base_model base_url headers timeout max_retries defaults
    fallbacks replicas on_unsupported on_overflow profile on_attempt trace rate_limit response_cache
    upload_over http_client async_http_client
"""
HEAVY = "pydantic tenacity docstring_parser opentelemetry genai_prices openai anthropic google.genai"


def test_the_exports_are_pinned():
    assert sorted(llmbridge.__all__) == sorted(EXPORTS.split())
    assert all(hasattr(llmbridge, name) for name in llmbridge.__all__)
    assert llmbridge.convert.__all__ == ["Converted", "astream", "detect", "request", "response", "stream"]
    assert llmbridge.testing.__all__ == ["FakeClient", "RecordedCall"]
    assert llmbridge.web.__all__ == ["AgUi", "AiSdk"]


def test_the_constructors_are_pinned():
    assert list(inspect.signature(llmbridge.Client).parameters) == CLIENT_ARGUMENTS.split()
    arguments = list(inspect.signature(llmbridge.ChatMessage).parameters)
    assert arguments == ["role", "content", "tool_call_id", "tool_calls", "name"]


def test_importing_leaves_the_import_system_alone():
    assert not [finder for finder in sys.meta_path if type(finder).__module__.startswith("llmbridge")]


def test_a_module_that_never_was_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        __import__("llmbridge.nothing")
    assert not hasattr(llmbridge, "nothing")


def modules_loaded_by(program):
    """Those beyond what httpx loads for itself, which depends on what else is installed."""
    before = "import sys, httpx; httpx.Client().close(); known = set(sys.modules)"
    after = "print(*set(sys.modules) - known)"
    return set(subprocess.check_output([sys.executable, "-c", f"{before}\n{program}\n{after}"], text=True).split())


def test_importing_loads_nothing_heavy():
    loaded = modules_loaded_by("import llmbridge")
    assert "llmbridge.client" in loaded
    assert not loaded & {*HEAVY.split(), "pydantic_core", "anyio", "asyncio", "concurrent.futures"}


def test_the_web_edge_is_loaded_only_when_asked_for_and_loads_no_framework():
    assert "llmbridge.web" not in modules_loaded_by("import llmbridge")
    assert not modules_loaded_by("import llmbridge.web") & {"fastapi", "starlette", "uvicorn"}


def test_a_plain_call_loads_nothing_heavy_and_no_other_wire(server):
    client = f"llmbridge.Client('anthropic', base_url={server.url!r})"
    loaded = modules_loaded_by(f"import llmbridge; assert {client}.chat('Hello.').text == 'ok'")
    assert "llmbridge.adapters.anthropic" in loaded
    assert not loaded & {*HEAVY.split(), "anyio", "asyncio", "llmbridge.adapters.gemini", "llmbridge.agent"}
    assert not loaded & {"pydantic_core", "llmbridge.adapters.embeddings", "llmbridge.adapters.batches"}
