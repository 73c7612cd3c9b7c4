"""The four wires, and what every client is configured with on them."""

from typing import Any

Json = dict[str, Any]

MODELS = {
    "openai-chat": "gpt-4.1",
    "openai-responses": "gpt-5.4",
    "anthropic": "claude-sonnet-5-5",
    "gemini": "gemini-3.8-flash",
}
WIRES = tuple(MODELS)
HOST = "127.0.0.1"
API_KEY = "not-a-key"
MAX_TOKENS = 1024


def vendor_of(wire: str) -> str:
    return wire.partition("-")[0]


def module_name(name: str) -> str:
    """The module that holds the code for a wire or a contender."""
    return name.replace("-", "_")


def base_url(wire: str, origin: str) -> str:
    """The base URL as the vendor's SDK takes it."""
    return f"{origin}/v1" if vendor_of(wire) == "openai" else origin
