"""A script that runs a server for only as long as the launcher wants it.

A byte on stdin asks for the stop. So does the end of stdin, which the kernel delivers however the launcher
dies, so the launcher needs no signal handlers inside its caller's process.
"""

import os
import signal
import subprocess
import sys
import time
from threading import Thread

GRACE_SECONDS = 3


def kill_group() -> None:
    """End this script with all that it started, such as Ollama's runner. The launcher made us a group leader."""
    os.killpg(os.getpid(), signal.SIGKILL)


def stop_when_asked(server: subprocess.Popen[bytes]) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.terminate()
    time.sleep(GRACE_SECONDS)
    kill_group()


def main(command: list[str]) -> None:
    try:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        Thread(target=stop_when_asked, args=(server,), daemon=True).start()
        print(f"Exit status: {server.wait()}", flush=True)
    except OSError as error:
        print(error, flush=True)
    finally:
        kill_group()


if __name__ == "__main__":
    main(sys.argv[1:])
