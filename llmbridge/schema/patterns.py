"""A schema's regular expressions, which are written for JavaScript."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import groupby

from ..values.json import core
from .walk import SchemaError

_PIECE = re.compile(r"\\[pP]\{[\w=]*\}|\\u\{[0-9a-fA-F]{1,6}\}|\\k<\w+>|\\.|\(\?<(?![=!])|\[\^\]|.", re.DOTALL)
_CATEGORIES = {"Letter": "L", "Number": "N", "Mark": "M", "Punctuation": "P", "Symbol": "S", "Separator": "Z"}


def matches(pattern: str, text: str) -> bool:
    return bool(_matcher(pattern)(text))


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], object]:
    """pydantic's engine takes linear time and knows `\\p{L}`. Python's has lookaround and backreferences."""
    try:
        matcher: Callable[[str], bool] = core().SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    except (core().SchemaError, UnicodeError):
        pass
    else:
        return matcher
    try:
        return re.compile(for_python(pattern)).search
    except (re.error, OverflowError, RecursionError):
        raise SchemaError(f"has the pattern {pattern!r}, which is not a regular expression") from None


def for_python(pattern: str) -> str:
    """The pattern in the spelling of `re`."""
    pieces = []
    is_in_class = False
    for piece in _PIECE.findall(pattern):
        if piece[:3] in (r"\p{", r"\P{"):
            ranges = _ranges(piece[3:-1].rpartition("=")[2], is_negated=piece[1] == "P")
            piece = ranges if is_in_class else f"[{ranges}]"
        elif piece.startswith(r"\u{"):
            piece = rf"\U{piece[3:-1]:0>8}"
        elif piece.startswith(r"\k<"):
            piece = f"(?P={piece[3:-1]})"
        elif is_in_class:
            is_in_class = not piece.endswith("]") or piece == r"\]"
            piece = r"\[" if piece == "[" else piece
        else:
            is_in_class = piece == "["
            piece = {"(?<": "(?P<", "[^]": r"[\s\S]"}.get(piece, piece)
        pieces.append(piece)
    return "".join(pieces)


def _ranges(name: str, is_negated: bool) -> str:
    """The inside of a character class for a Unicode category."""
    prefix = _CATEGORIES.get(name, name)
    runs = _category_runs()
    if not any(category.startswith(prefix) for category, _ in runs):
        raise re.error(f"unknown category {name}")
    return "".join(span for category, span in runs if category.startswith(prefix) != is_negated)


@cache
def _category_runs() -> list[tuple[str, str]]:
    runs, start = [], 0
    for category, members in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(members))
        runs.append((category, rf"\U{start:08x}-\U{end - 1:08x}"))
        start = end
    return runs
