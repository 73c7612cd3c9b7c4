"""Folders in the user's cache that are built once, whatever interrupts or races the build."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from ._errors import explained


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llmbridge", "local-model").absolute()


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the folder `name`, first calling `build` on it, empty, unless an earlier build finished."""
    folder = cache_root() / name
    # A marker, since conda packages embed their path and so cannot be built aside and renamed.
    marker = folder / ".complete"
    with explained(f"Could not prepare {folder}", "Free some disk space, or set XDG_CACHE_HOME to a writable folder."):
        if marker.exists():
            return folder

        from filelock import FileLock

        announce(f"Preparing {folder} (first run only) ...")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{name}.lock"):
            if not marker.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                marker.touch()
    return folder
