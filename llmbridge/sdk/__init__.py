"""Run code that is written for the `openai` or `anthropic` package on any provider, in process."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..client import Client
from ..values.errors import ConfigurationError
from .router import Router

if TYPE_CHECKING:
    import httpx2

__all__ = ["async_http_client", "http_client"]


def http_client(client: Client, *, models: Mapping[str, Client] | None = None) -> httpx2.Client:
    """What `openai.OpenAI` and `anthropic.Anthropic` take as `http_client`, so that `client` answers their requests.

    A model that the client names answers every request. Otherwise the request's does, if it is one of the provider's.
    `models` maps a requested name to another client. The SDK's key and URL go nowhere, and nor do its headers, but
    for those that are parameters. Closing the SDK leaves the clients open.
    """
    router = _router(client, models)
    from .transport import sync_client

    return sync_client(router)


def async_http_client(client: Client, *, models: Mapping[str, Client] | None = None) -> httpx2.AsyncClient:
    """As `http_client`, for `openai.AsyncOpenAI` and `anthropic.AsyncAnthropic`."""
    router = _router(client, models)
    from .transport import async_client

    return async_client(router)


def _router(client: Client, models: Mapping[str, Client] | None) -> Router:
    if find_spec("httpx2") is None:
        raise ConfigurationError(
            "llmbridge.sdk needs httpx2, which comes with current versions of the openai and anthropic packages",
            hint="Run `pip install --upgrade openai` or `pip install --upgrade anthropic`.",
        )
    return Router(client, {} if models is None else models)
