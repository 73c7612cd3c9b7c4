"""The command line: `python -m examples.local_model [ollama|llama-server] [-- COMMAND ...]`."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from types import FrameType
from typing import NoReturn

from . import LocalModelError, LocalServer, llama_server, ollama
from ._cache import announce

SERVERS = {"ollama": ollama, "llama-server": llama_server}
GRACE_SECONDS = 5


def parse_arguments(arguments: list[str]) -> tuple[str, list[str]]:
    parser = argparse.ArgumentParser(
        prog="python -m examples.local_model",
        usage="%(prog)s [ollama|llama-server] [-- COMMAND ...]",
        description="Serve SmolLM2-135M on a loopback port until Ctrl-C, or for as long as COMMAND runs.",
    )
    parser.add_argument("server", nargs="?", choices=SERVERS, default="ollama", help="default: ollama")
    # argparse would take the command's first word for the server.
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if split == len(arguments) - 1:
        parser.error("expected a command after --")
    return parser.parse_args(arguments[:split]).server, arguments[split + 1 :]


def client_environment(server: LocalServer) -> dict[str, str]:
    return {
        "LLMBRIDGE_PROVIDER": f"{server.protocol}/{server.model}",
        **({"OLLAMA_HOST": server.origin} if server.protocol == "ollama" else {}),
        "OPENAI_BASE_URL": server.base_url("openai-chat"),
        "OPENAI_API_KEY": server.api_key,
        "ANTHROPIC_BASE_URL": server.base_url("anthropic"),
        "ANTHROPIC_API_KEY": server.api_key,
    }


def serve_until_stopped(server: LocalServer) -> NoReturn:
    print(f"# {server.model} is ready at {server.origin}. Ctrl-C stops it. In another shell:")
    for name, value in client_environment(server).items():
        print(f"export {name}={shlex.quote(value)}")
    print("# The providers openai-chat, openai-responses and anthropic all reach it.", flush=True)
    while True:
        signal.pause()


def run_command(command: list[str], server: LocalServer) -> int:
    """Return the command's exit status as a shell would report it."""
    try:
        process = subprocess.Popen(command, env=os.environ | client_environment(server))
    except OSError as error:
        announce(f"Could not run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126

    # The terminal sends Ctrl-C to the command too. It may carry on, as a REPL does, and keeps its server until it ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        status = process.wait()
    finally:
        process.terminate()
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
    return status if status >= 0 else 128 - status


def exit_on_signal(number: int, frame: FrameType | None) -> NoReturn:
    sys.exit(128 + number)


def main(arguments: list[str]) -> int:
    name, command = parse_arguments(arguments)
    signal.signal(signal.SIGTERM, exit_on_signal)
    try:
        with SERVERS[name]() as server:
            if command:
                return run_command(command, server)
            serve_until_stopped(server)
    except LocalModelError as error:
        announce(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
