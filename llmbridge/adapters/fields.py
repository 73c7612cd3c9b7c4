"""Reading a vendor's reply: a missing field is tolerated, and one of the wrong type is a TypeError."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..values.json import Json


def string(value: Any) -> str:
    if type(value) is str:
        return value
    _check_missing(value, "str")
    return ""


def mapping(value: Any) -> Json:
    if type(value) is dict:
        return value
    _check_missing(value, "dict")
    return {}


def mappings(value: Any) -> list[Json]:
    if type(value) is list:
        return [mapping(item) for item in value if item is not None]
    _check_missing(value, "list")
    return []


def _check_missing(value: object, expected: str) -> None:
    if value is not None:
        raise TypeError(f"{type(value).__name__} where {expected} belongs")


def inner(fields: Any, name: str) -> Json:
    """An object that only adds detail, so that an odd one counts as empty."""
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, dict) else {}


def listed(fields: Any, name: str) -> list[Json]:
    """A list of objects that only adds detail, so that an odd one is left out."""
    value = fields.get(name) if isinstance(fields, dict) else None
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def counts(fields: Any, paths: Mapping[str, tuple[str, str]]) -> dict[str, int]:
    """Those of the counts at these paths that are above 0."""
    if not isinstance(fields, dict):
        return {}
    return {name: number for name, path in paths.items() if path[0] in fields and (number := count(fields, *path))}


def count(fields: Any, *path: str) -> int:
    """A token count. An odd one is not worth losing the reply for, so it counts as unreported."""
    for name in path:
        fields = fields.get(name) if isinstance(fields, dict) else None
    return int(fields) if type(fields) in (int, float) and 0 <= fields < 1e15 else 0
