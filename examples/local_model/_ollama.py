"""Ollama, with a model store of its own that leaves the user's `~/.ollama` alone."""

import hashlib
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._cache import announce, cached
from ._downloads import EMBEDDER_FILES, EMBEDDER_REVISION, REVISION, conda_program, embedder_weights, model_weights
from ._errors import explained
from ._process import HOST, failure, free_port, server_environment, serving
from ._server import CONTEXT_TOKENS, EMBEDDER, MODEL, LocalServer

_VERSION = "0.24"
_QUANTIZATION = "q8_0"  # llama-server is several times slower on 16-bit weights.


@contextmanager
def ollama(*, embeddings: bool = False) -> Iterator[LocalServer]:
    """Serve the model with Ollama for the length of a `with` block. Raises LocalModelError if it cannot.

    With `embeddings`, it serves the embedding model instead.
    """
    with _serve(_embedder_store() if embeddings else _model_store()) as env:
        yield LocalServer(env["OLLAMA_HOST"], EMBEDDER if embeddings else MODEL, protocol="ollama")


def model_gguf(*, embeddings: bool = False) -> Path:
    """The GGUF file that Ollama made of the weights, which spares us a converter."""
    store = _embedder_store() if embeddings else _model_store()
    with explained(f"Could not find the model in {store}", "Delete that folder and run this again."):
        layers = json.loads(_manifest(store))["layers"]
        [digest] = [str(layer["digest"]) for layer in layers if layer["mediaType"].endswith(".model")]
    return store / "blobs" / digest.replace(":", "-")


def _manifest(store: Path) -> str:
    [path] = store.glob("manifests/*/*/*/latest")  # a store holds one model
    return path.read_text(encoding="utf-8")


def _drop_intermediate_blobs(store: Path) -> None:
    """The import leaves more copies of the weights behind, over 500 MB for the chat model."""
    manifest = _manifest(store)
    for blob in store.glob("blobs/sha256-*"):
        if blob.name.replace("-", ":") not in manifest:
            blob.unlink()


def _program() -> Path:
    return conda_program("ollama", _VERSION, "ollama")


def _model_store() -> Path:
    settings = Path(__file__).with_name("Modelfile").read_text(encoding="utf-8")

    def build(store: Path) -> None:
        program, weights = _program(), model_weights()
        announce("Importing the model with Ollama ...")
        modelfile = store / "Modelfile"
        modelfile.write_text(f"FROM ../{weights.name}\n{settings}", encoding="utf-8")
        with _serve(store) as env:
            command = [str(program), "create", MODEL, "--file", str(modelfile), "--quantize", _QUANTIZATION]
            result = subprocess.run(command, env=env, capture_output=True)
        if result.returncode:
            raise failure("Ollama could not import the model", result.stderr.decode(errors="replace"))
        _drop_intermediate_blobs(store)

    # Named after its inputs, so that an edit to the Modelfile takes effect.
    inputs = hashlib.sha256(f"{_VERSION} {REVISION} {_QUANTIZATION} {settings}".encode()).hexdigest()
    return cached(f"{MODEL}-{inputs[:12]}", build)


def _embedder_store() -> Path:
    def build(store: Path) -> None:
        weights, digests = embedder_weights(), {}
        announce("Importing the embedding model with Ollama ...")
        # `ollama create` does not know this architecture, though the server does.
        with _serve(store) as env, explained("Ollama could not import the embedding model", "Run this again."):
            import httpx

            with httpx.Client(base_url=env["OLLAMA_HOST"], timeout=300, trust_env=False) as http:
                for name in EMBEDDER_FILES:
                    content = (weights / name).read_bytes()
                    digests[name] = f"sha256:{hashlib.sha256(content).hexdigest()}"
                    http.post(f"/api/blobs/{digests[name]}", content=content).raise_for_status()
                http.post("/api/create", json={"model": EMBEDDER, "files": digests, "stream": False}).raise_for_status()
        _drop_intermediate_blobs(store)

    return cached(f"{EMBEDDER}-{_VERSION}-{EMBEDDER_REVISION[:12]}", build)


@contextmanager
def _serve(store: Path) -> Iterator[dict[str, str]]:
    """Run Ollama on `store`, and give the environment with which its command line reaches it."""
    program, port = _program(), free_port()
    env = server_environment(
        HOME=str(store),  # Ollama writes a key pair there.
        OLLAMA_HOST=f"http://{HOST}:{port}",
        OLLAMA_MODELS=str(store),
        OLLAMA_CONTEXT_LENGTH=str(CONTEXT_TOKENS),
        OLLAMA_KEEP_ALIVE="-1",
        OLLAMA_NO_CLOUD="1",  # Otherwise it contacts ollama.com at start.
    )
    with serving([program, "serve"], env, port, "/api/version"):
        yield env
