"""One Python client for every LLM provider."""

import importlib
from typing import TYPE_CHECKING

from .adapters.base import Adapter, Request
from .catalog.profiles import ModelProfile
from .catalog.providers import Provider
from .client.facade import Client
from .client.streams import AsyncStream, Stream
from .tools.context import ToolContext
from .tools.definition import Tool, tool
from .translation.history.storage import dump_messages, load_messages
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
    from .agent.step import Step
    from .client.run_streams import AsyncRunStream, RunStream
    from .runtime.limits.rate_limit import RateLimit
    from .runtime.meter import Meter
    from .tools.search import WebSearch
    from .translation.history.item_types import Message, Messages
    from .translation.option_types import Options
    from .values.batches import Batch
    from .values.citations import Citation
    from .values.embeddings import Embeddings
    from .values.logprobs import Logprob
    from .values.pricing import Price
    from .values.run_events import RunDone, RunEvent, StepRestart, StepStart, ToolRunEnd, ToolRunProgress, ToolRunStart
    from .values.token_counts import TokenCount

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
    ".agent.step": "Step",
    ".client.run_streams": "AsyncRunStream RunStream",
    ".runtime.limits.rate_limit": "RateLimit",
    ".runtime.meter": "Meter",
    ".tools.search": "WebSearch",
    ".translation.history.item_types": "Message Messages",
    ".translation.option_types": "Options",
    ".values.batches": "Batch",
    ".values.citations": "Citation",
    ".values.embeddings": "Embeddings",
    ".values.logprobs": "Logprob",
    ".values.pricing": "Price",
    ".values.run_events": "RunDone RunEvent StepRestart StepStart ToolRunEnd ToolRunProgress ToolRunStart",
    ".values.token_counts": "TokenCount",
}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name

    def __getattr__(name):
        for module, names in _LATE_EXPORTS.items():
            if name in names.split():
                return getattr(importlib.import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
