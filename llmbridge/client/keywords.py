"""The keywords that the client's methods take besides a call's options, for type checkers."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

import httpx
from typing_extensions import TypedDict, TypeForm

from ..agent.steps import Step
from ..catalog.profiles import ModelProfile
from ..catalog.providers import Provider
from ..runtime.auth.base import ApiKey
from ..runtime.cache.store import ResponseCache
from ..runtime.limits.rate_limit import RateLimit
from ..translation.option_types import CommonOptions, Options
from ..values.events import Event
from ..values.messages import ChatMessage
from ..values.parts import ToolCall
from ..values.replies import Attempt, StopReason, T

C = TypeVar("C")


class Listening(TypedDict, total=False):
    """The callbacks of `stream` and `run`. The async methods await one that is async."""

    on_delta: Callable[[str], object] | None
    """Gets the reply's text, piece by piece."""
    on_tool_call: Callable[[str, dict[str, Any]], object] | None
    """Gets the name and arguments of each sound call, once the stop reason is known."""
    on_done: Callable[[StopReason], object] | None
    """Gets the stop reason: once, last, and only on success."""
    on_event: Callable[[Event], object] | None
    """Gets every `Event`."""


class Running(Listening, total=False):
    """The further keywords of `run`."""

    on_tool_result: Callable[[ToolCall, ChatMessage], object] | None
    """Gets each call with the message that answers it, in the calls' order."""
    on_message: Callable[[ChatMessage], object] | None
    """Gets each new message of the history, and finishes before the run goes on."""
    before_step: Callable[[Step], object] | None
    """Gets a `Step` before each request, to change it or to stop the run."""
    around_tool: Callable[[ToolCall, Callable[..., Any]], object] | None
    """Gets each call and `proceed`, which runs its tool. What it returns is the call's result."""
    tool_timeout: float | None
    """Seconds to wait for a tool that has no timeout of its own."""
    max_steps: int | None
    """The most replies that the model is asked for; by default 10."""
    approvals: Mapping[str, bool | str] | None
    """For each pending call's id: `True` to run it, and `False` or a reason to refuse it."""


class Mapped(TypedDict, total=False):
    """The further keywords of `map` and `estimate`."""

    template: str | None
    """Makes each item a row, whose prompt is this text with each `{column}` filled in."""
    progress: bool | None
    """Shows a bar on standard error, with the failures and the cost."""
    batch: bool | None
    """Goes through the provider's batches, at half price. It needs a `response_cache`."""
    poll_interval: float | None
    """The most seconds between two looks at a batch; by default 60."""


class TypedOptions(CommonOptions, Generic[T]):
    """Options with a type as `response_format`. mypy reads `A | B` as a type only where nothing else may stand."""

    response_format: TypeForm[T]


class StreamOptions(Options, Listening):
    """All the keywords of `stream` with callbacks."""


class TypedStreamOptions(TypedOptions[T], Listening):
    """The same, with a type as `response_format`."""


class MapOptions(Options, Mapped):
    """All the keywords of `map` and `estimate`."""


class TypedMapOptions(TypedOptions[T], Mapped):
    """The same, with a type as `response_format`."""


class RunOptions(Options, Running):
    """All the keywords of `run`."""


class TypedRunOptions(TypedOptions[T], Running):
    """The same, with a type as `response_format`."""


class ClientArguments(TypedDict, Generic[C], total=False):
    """The arguments of `Client`. `C` is Client, which this module cannot name without a circle."""

    provider: str | Provider | None
    model: str | None
    api_key: ApiKey | None
    credentials: object
    region: str | None
    project: str | None
    base_model: str | None
    base_url: str | httpx.URL | None
    headers: Mapping[str, str | None] | None
    timeout: float | httpx.Timeout | None
    max_retries: int
    defaults: Mapping[str, Any] | None
    fallbacks: Sequence[str | Provider | C]
    replicas: Sequence[str | Provider | C]
    on_unsupported: Literal["warn", "adjust", "raise"]
    on_overflow: Literal["raise", "trim", "compact"]
    profile: ModelProfile | None
    on_attempt: Callable[[Attempt], object] | None
    trace: bool | Literal["content"]
    rate_limit: RateLimit | None
    response_cache: str | os.PathLike[str] | ResponseCache | None
    upload_over: int | None
    http_client: httpx.Client | None
    async_http_client: httpx.AsyncClient | None
