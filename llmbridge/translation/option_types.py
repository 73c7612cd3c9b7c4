"""The options of a call and the items of a history, as types. A plain call does not load this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, Protocol

import httpx
from typing_extensions import TypedDict, TypeForm

from ..tools.definition import Tool
from ..tools.web_search import WebSearch
from ..values.messages import ChatMessage
from ..values.replies import ChatResponse


class Meter(Protocol):
    """The shape of `llmbridge.Meter`, which this layer cannot import."""

    max_cost: Decimal | None
    max_tokens: int | None


class CommonOptions(TypedDict, total=False):
    """The options of a call, less `response_format`."""

    system: str | None
    """Instructions, which go before the history's own system messages."""
    max_tokens: int | None
    """The most tokens in the reply. Where the wire needs it: 16,384, or the model's limit if that is lower.
    On Anthropic's wire, 0 fills the prompt cache and writes nothing."""
    temperature: float | None
    """How random the reply is."""
    top_p: float | None
    """Sample only from the likeliest tokens that add up to this share."""
    top_k: int | None
    """Sample only from this many of the likeliest tokens."""
    presence_penalty: float | None
    """Makes a token less likely once it has appeared."""
    frequency_penalty: float | None
    """Makes a token less likely the more often it has appeared."""
    seed: int | None
    """Asks for the same reply to the same request."""
    stop: str | Sequence[str] | None
    """Text that ends the reply."""
    n: int | None
    """The number of choices. Streams and runs take only one."""
    logprobs: int | None
    """Asks for `reply.logprobs`, with this many alternatives for each token. 0 gives the chosen tokens only."""
    tools: Sequence[Callable[..., Any] | Tool | WebSearch | Mapping[str, Any]] | None
    """Functions, `Tool`s, `WebSearch`, or dicts in the form of a vendor or of MCP."""
    tool_choice: Literal["auto", "required", "any", "none"] | Mapping[str, Any] | None
    """Whether the model must call a tool. See `use_tools`, `force_tool` and `no_tools`."""
    parallel_tool_calls: bool | None
    """`False` asks for one call at a time."""
    output_retries: int | None
    """How often a reply that does not match `response_format` is asked for again. By default, never."""
    reasoning: Literal["none", "low", "medium", "high", "xhigh", "max"] | None
    """How hard the model thinks. Its nearest level is used, and readable reasoning is asked for."""
    cache: bool | None
    """`True` turns prompt caching on where it is opt-in."""
    citations: bool | None
    """`True` asks for citations of all the history's documents. A text file is then a document too."""
    provider_options: Mapping[str, Mapping[str, Any]] | None
    """Vendor fields to merge into the body, under the name of a provider or a protocol."""
    model: str | None
    """Another model, for this call only."""
    headers: Mapping[str, str | None] | None
    """More headers, for this call only."""
    timeout: float | httpx.Timeout | None
    """As the client's, for this call only."""
    deadline: float | None
    """Seconds for the whole call, with its retries and fallbacks."""
    max_context_tokens: int | None
    """A longer request counts as an overflow before it is sent."""
    meter: Meter | None
    """Counts and limits this call, and all that its tools ask, with no `with` block."""
    sample: int | None
    """Tells repeated draws of one request apart in a `response_cache`; by default 0. It is never sent."""


class Options(CommonOptions, total=False):
    """The keywords of `chat`, which most other methods take too. `None` means not given."""

    response_format: Literal["json"] | Mapping[str, Any] | TypeForm[Any] | None
    """What `reply.parsed` is to be: a type that pydantic validates, a JSON Schema, or `"json"` for any JSON."""


class SdkObject(Protocol):
    """The shape of a message from a vendor's SDK."""

    def model_dump(self) -> Any: ...


Message = ChatMessage | ChatResponse[Any] | Mapping[str, Any] | SdkObject
"""One item of a history: a `ChatMessage`, a reply, a vendor's dict or an SDK's object."""
Messages = str | Sequence[Message]
"""A user's prompt, or a history."""
