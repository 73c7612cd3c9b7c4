"""What a client needs to know about a running server."""

from dataclasses import dataclass

MODEL = "smollm2"
EMBEDDER = "minilm"
CONTEXT_TOKENS = 2048

# OpenAI's base URLs include the version; Anthropic's and Ollama's clients add their own paths.
_BASE_PATHS = {"openai-chat": "/v1", "openai-responses": "/v1", "anthropic": "", "ollama": ""}


@dataclass(frozen=True)
class LocalServer:
    """A model server on loopback. llama-server checks `api_key`; Ollama accepts any key."""

    origin: str
    model: str = MODEL
    api_key: str = "local"
    protocol: str = "openai-chat"  # the one that serves it best

    def base_url(self, protocol: str) -> str:
        """The base URL for "openai-chat", "openai-responses", "anthropic" or, on that server alone, "ollama"."""
        if protocol not in _BASE_PATHS:
            raise ValueError(f"The local model does not speak {protocol!r}. Use one of: {', '.join(_BASE_PATHS)}.")
        return self.origin + _BASE_PATHS[protocol]
