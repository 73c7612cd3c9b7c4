"""One Python client for every LLM provider."""

import importlib
from typing import TYPE_CHECKING

from .adapters.base import Adapter, Request
from .catalog.profiles import ModelProfile
from .catalog.providers import Provider
from .client.client import Client
from .client.streams import AsyncStream, Stream
from .tools.context import ToolContext
from .tools.definition import Tool, tool
from .translation.history.inputs import dump_messages, load_messages
from .translation.history.trim import estimate_tokens, trim_messages
from .translation.options import force_tool, no_tools, use_tools
from .values.adjustments import Adjustment, AdjustmentWarning
from .values.errors import (
    APIConnectionError,
    APITimeoutError,
    AuthenticationError,
    BudgetError,
    ConfigurationError,
    ContentFilterError,
    ContextLengthError,
    InvalidOutputError,
    InvalidRequestError,
    LlmError,
    NotFoundError,
    OverloadedError,
    PermissionDeniedError,
    ProtocolError,
    QuotaError,
    RateLimitError,
    ServerError,
    StreamInterruptedError,
    ToolError,
    UnsupportedError,
)
from .values.events import Done, Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallEnd, ToolCallStart
from .values.media import File, Image
from .values.messages import ChatMessage, Origin
from .values.parts import Opaque, Part, Reasoning, Summary, Text, ToolCall, ToolResult
from .values.replies import Attempt, ChatResponse, Choice, PreparedRequest, RunResult, RunStatus, StopReason
from .values.usage import Usage
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .adapters.embeddings import EmbeddingFormat, Vectors
    from .agent.steps import Step
    from .client.run import AsyncRunStream, RunStream
    from .runtime.cache.store import ResponseCache
    from .runtime.limits.meter import Meter
    from .runtime.limits.rate_limit import RateLimit
    from .tools.web_search import WebSearch
    from .translation.option_types import Message, Messages, Options
    from .values.annotations import Citation, Logprob
    from .values.pricing import Price
    from .values.results import Batch, Embeddings, Estimate, TokenCount
    from .values.run_events import RunDone, RunEvent, StepRestart, StepStart, ToolRunEnd, ToolRunProgress, ToolRunStart

__all__ = [
    "APIConnectionError",
    "APITimeoutError",
    "Adapter",
    "Adjustment",
    "AdjustmentWarning",
    "AsyncRunStream",
    "AsyncStream",
    "Attempt",
    "AuthenticationError",
    "Batch",
    "BudgetError",
    "ChatMessage",
    "ChatResponse",
    "Choice",
    "Citation",
    "Client",
    "ConfigurationError",
    "ContentFilterError",
    "ContextLengthError",
    "Done",
    "EmbeddingFormat",
    "Embeddings",
    "Estimate",
    "Event",
    "File",
    "Image",
    "InvalidOutputError",
    "InvalidRequestError",
    "LlmError",
    "Logprob",
    "Message",
    "Messages",
    "Meter",
    "ModelProfile",
    "NotFoundError",
    "Opaque",
    "Options",
    "Origin",
    "OverloadedError",
    "Part",
    "PermissionDeniedError",
    "PreparedRequest",
    "Price",
    "ProtocolError",
    "Provider",
    "QuotaError",
    "RateLimit",
    "RateLimitError",
    "Reasoning",
    "ReasoningDelta",
    "Request",
    "ResponseCache",
    "RunDone",
    "RunEvent",
    "RunResult",
    "RunStatus",
    "RunStream",
    "ServerError",
    "Step",
    "StepRestart",
    "StepStart",
    "StopReason",
    "Stream",
    "StreamInterruptedError",
    "Summary",
    "Text",
    "TextDelta",
    "TokenCount",
    "Tool",
    "ToolCall",
    "ToolCallDelta",
    "ToolCallEnd",
    "ToolCallStart",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "ToolRunEnd",
    "ToolRunProgress",
    "ToolRunStart",
    "UnsupportedError",
    "Usage",
    "Vectors",
    "WebSearch",
    "dump_messages",
    "estimate_tokens",
    "force_tool",
    "load_messages",
    "no_tools",
    "tool",
    "trim_messages",
    "use_tools",
]

# These load when they are first named, so that a program pays only for what it uses.
_LATE_EXPORTS = {
    ".adapters.embeddings": "EmbeddingFormat Vectors",
    ".agent.steps": "Step",
    ".client.run": "AsyncRunStream RunStream",
    ".runtime.cache.store": "ResponseCache",
    ".runtime.limits.meter": "Meter",
    ".runtime.limits.rate_limit": "RateLimit",
    ".tools.web_search": "WebSearch",
    ".translation.option_types": "Message Messages Options",
    ".values.annotations": "Citation Logprob",
    ".values.pricing": "Price",
    ".values.results": "Batch Embeddings Estimate TokenCount",
    ".values.run_events": "RunDone RunEvent StepRestart StepStart ToolRunEnd ToolRunProgress ToolRunStart",
}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name

    def __getattr__(name):
        for module, names in _LATE_EXPORTS.items():
            if name in names.split():
                return getattr(importlib.import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
