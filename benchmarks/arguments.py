"""Types for command-line arguments."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Collection
from pathlib import Path


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = text.split(",")
        if not set(chosen) <= set(known):
            raise ArgumentTypeError(f"choose from {', '.join(known)}")
        return [name for name in known if name in chosen]

    return names


def at_least(minimum: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < minimum:
            raise ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return number


def output_file(text: str) -> Path:
    """Checked now, since it is written only after minutes of measuring."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise ArgumentTypeError(f"{path} is not a file in an existing folder")
    return path
