"""Wire formats: values to dicts, and dicts to values. No I/O and no repair."""

from __future__ import annotations

import importlib

from ..values.base import ANTHROPIC, CHAT, CONVERSE, GEMINI, OLLAMA, RESPONSES
from ..values.errors import ConfigurationError, did_you_mean, importing
from .base import Adapter

PROTOCOLS = {
    CHAT: "OpenAIChatAdapter",
    RESPONSES: "OpenAIResponsesAdapter",
    ANTHROPIC: "AnthropicAdapter",
    GEMINI: "GeminiAdapter",
    CONVERSE: "BedrockConverseAdapter",
    OLLAMA: "OllamaAdapter",
}


def find_adapter(protocol: str | Adapter) -> Adapter:
    """A protocol's adapter. Only the wires that a program uses are imported."""
    if isinstance(protocol, Adapter):
        return protocol
    if isinstance(protocol, type):
        raise ConfigurationError(f"protocol must be an instance, not a class: write {protocol.__name__}()")
    if not isinstance(protocol, str) or protocol not in PROTOCOLS:
        raise ConfigurationError(
            f"unknown protocol {protocol!r}.{did_you_mean(str(protocol), PROTOCOLS)}",
            hint=f"Use one of {', '.join(PROTOCOLS)}, or an instance of an Adapter subclass.",
        )
    with importing():
        module = importlib.import_module(f"{__name__}.{protocol.replace('-', '_')}")
    adapter: Adapter = getattr(module, PROTOCOLS[protocol])()
    return adapter
