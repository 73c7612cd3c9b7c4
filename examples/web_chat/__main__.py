"""Serves the chat on loopback. With LLMBRIDGE_PROVIDER set it uses that, and else a local model."""

import argparse
import os
import socket
import sys
from contextlib import ExitStack

import uvicorn

from llmbridge import Client, LlmError

from ..local_model import LocalModelError, ollama
from . import create_app


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.web_chat", description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one (default: %(default)s)")
    port = parser.parse_args().port
    with socket.create_server(("127.0.0.1", port)) as listener, ExitStack() as stack:
        if os.environ.get("LLMBRIDGE_PROVIDER", "").strip():
            client = Client()
        else:
            model = stack.enter_context(ollama())
            wire = "openai-chat"
            client = Client(wire, model=model.model, base_url=model.base_url(wire), api_key=model.api_key)
        print(f"The chat is at http://127.0.0.1:{listener.getsockname()[1]}/ and Ctrl-C stops it.", flush=True)
        uvicorn.Server(uvicorn.Config(create_app(client), log_level="warning", lifespan="off")).run([listener])


if __name__ == "__main__":
    try:
        main()
    except LlmError as error:
        sys.exit(f"error: {error}\nhint: {error.hint}")
    except LocalModelError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f'{error}\nFor another port: make chat ARGS="--port 8001"')
    except KeyboardInterrupt:
        sys.exit(130)
