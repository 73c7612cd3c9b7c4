"""Runs the `llmbridge` command in a process of its own."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "llmbridge"]


def llmbridge(*arguments, piped=b""):
    """Its exit status, output and standard error."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=piped, capture_output=True, timeout=180)
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode()
