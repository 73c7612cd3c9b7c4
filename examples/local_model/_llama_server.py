"""llama.cpp's server. A larger download than Ollama, but it refuses a wrong key and an overlong prompt."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._downloads import conda_program
from ._ollama import model_gguf
from ._process import HOST, free_port, server_environment, serving
from ._server import CONTEXT_TOKENS, EMBEDDER, MODEL, LocalServer

_VERSION = "9222"
_FOR_CHAT = {
    "--override-kv": "tokenizer.ggml.pre=str:smollm",  # Ollama's import names the wrong pre-tokenizer.
    "--chat-template-file": Path(__file__).with_name("chat.jinja"),
    "--ctx-size": CONTEXT_TOKENS,
    "--top-k": 1,  # As in the Modelfile, which says why.
}


def program() -> Path:
    return conda_program("llama.cpp", _VERSION, "llama-server")


@contextmanager
def llama_server(*, embeddings: bool = False) -> Iterator[LocalServer]:
    """Serve the model with llama-server for the length of a `with` block. Raises LocalModelError if it cannot.

    With `embeddings`, it serves the embedding model instead.
    """
    binary, gguf = program(), model_gguf(embeddings=embeddings)
    port = free_port()
    server = LocalServer(f"http://{HOST}:{port}", EMBEDDER if embeddings else MODEL)
    options = {
        "--model": gguf,
        "--alias": server.model,
        "--api-key": server.api_key,
        "--host": HOST,
        "--port": port,
        "--parallel": 1,  # Slots would share the context.
        "--cache-ram": 0,
        "--threads": 1,  # As in the Modelfile, which says why.
        **({} if embeddings else _FOR_CHAT),
    }
    arguments = [str(word) for option in options.items() for word in option]
    if embeddings:
        arguments.append("--embeddings")
    env = server_environment(MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
    with serving([binary, "--offline", "--no-ui", *arguments], env, port, "/health"):
        yield server
