"""Any value as plain JSON, for when sending most of it is better than sending none."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from .jsontext import core, from_numpy, mend

_MAX_DEPTH = 100


def type_name(value: object) -> str:
    return f"<{type(value).__name__}>"


def writable(value: Any, describe: Callable[[Any], Any] = type_name) -> Any:
    """What JSON can hold of the value. `describe` gives what stands in for each piece of the rest."""
    ancestors: list[int] = []

    def write(item: Any) -> Any:
        if item is None or type(item) in (bool, int, str):
            return mend(item)
        if type(item) is float:
            return item if math.isfinite(item) else None
        if id(item) in ancestors or len(ancestors) > _MAX_DEPTH:
            return type_name(item)
        ancestors.append(id(item))
        written = write_other(item)
        ancestors.pop()
        return written

    def write_other(item: Any) -> Any:
        if (plain := from_numpy(item)) is not item:
            return write(plain)
        if isinstance(item, Mapping):
            return {mend(str(key)): write(each) for key, each in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            return [write(each) for each in item]
        try:
            return write(core().to_jsonable_python(item, fallback=write_rest))
        except Exception:  # bytes that are no text, or a serialiser of the user's own
            return write(vars(item)) if hasattr(item, "__dict__") else type_name(item)

    def write_rest(item: Any) -> Any:
        plain = from_numpy(item)
        return write(describe(item) if plain is item else plain)

    return write(value)
