"""One Python client for every LLM provider."""

from .adapters.base import Adapter
from .adjustments import Adjustment, AdjustmentWarning
from .catalog.profiles import ModelProfile
from .catalog.providers import Provider
from .client import Client
from .errors import (
    APIConnectionError,
    APITimeoutError,
    AuthenticationError,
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
    UnsupportedError,
)
from .events import Done, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallEnd, ToolCallStart
from .history.storage import dump_messages, load_messages
from .history.trim import estimate_tokens, trim_messages
from .media import File, Image
from .messages import ChatMessage
from .options import force_tool, no_tools, use_tools
from .parts import Opaque, Reasoning, Text, ToolCall, ToolResult
from .response import ChatResponse, PreparedRequest, RunResult
from .tools.definition import Tool, ToolError, tool
from .usage import Usage
from .version import __version__ as __version__

__all__ = [
    "APIConnectionError",
    "APITimeoutError",
    "Adapter",
    "Adjustment",
    "AdjustmentWarning",
    "AuthenticationError",
    "ChatMessage",
    "ChatResponse",
    "Client",
    "ConfigurationError",
    "ContentFilterError",
    "ContextLengthError",
    "Done",
    "File",
    "Image",
    "InvalidOutputError",
    "InvalidRequestError",
    "LlmError",
    "ModelProfile",
    "NotFoundError",
    "Opaque",
    "OverloadedError",
    "PermissionDeniedError",
    "PreparedRequest",
    "ProtocolError",
    "Provider",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "ReasoningDelta",
    "RunResult",
    "ServerError",
    "StreamInterruptedError",
    "Text",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolCallDelta",
    "ToolCallEnd",
    "ToolCallStart",
    "ToolError",
    "ToolResult",
    "UnsupportedError",
    "Usage",
    "dump_messages",
    "estimate_tokens",
    "force_tool",
    "load_messages",
    "no_tools",
    "tool",
    "trim_messages",
    "use_tools",
]
