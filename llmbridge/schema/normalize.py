"""Reads a schema as people and older tools write it, and gives it in the spelling of draft 2020-12."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..values.json import Json, dumps, loads
from .references import with_refs_hoisted
from .walk import (
    LISTED,
    MAX_SCHEMA_DEPTH,
    MAX_SCHEMA_SIZE,
    NAMED,
    SINGLE,
    TYPES,
    SchemaError,
    described,
    has_union,
    is_of,
    rewritten,
    too_deep,
    too_large,
    types_of,
)

if TYPE_CHECKING:
    from .validate import Checker

_OTHER_TYPE_NAMES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = tuple(end + what for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains"))


def _is_names(value: Any) -> bool:
    return type(value) is list and all(type(name) is str for name in value)


# What the argument of each keyword must be, for those that hold no schema.
_ARGUMENTS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(_BOUNDS, lambda value: is_of(value, "number")),
    **dict.fromkeys(_COUNTS, lambda value: is_of(value, "integer") and value >= 0),
    **dict.fromkeys(("title", "description", "pattern", "format"), lambda value: type(value) is str),
    **dict.fromkeys(("enum", "examples"), lambda value: type(value) is list),
    "multipleOf": lambda value: is_of(value, "number") and value > 0,
    "uniqueItems": lambda value: type(value) is bool,
    "required": _is_names,
    "dependentRequired": lambda value: type(value) is dict and all(map(_is_names, value.values())),
    "type": lambda value: value in TYPES or (_is_names(value) and bool(value) and set(value) <= set(TYPES)),
}
_NEVER_NULL = {*_ARGUMENTS, *NAMED, *LISTED, *SINGLE, "$ref", "dependencies"}
# As the objects of google-genai dump them.
_SNAKE_CASE = {re.sub("[A-Z]", r"_\g<0>", key).lower(): key for key in ("anyOf", "additionalProperties", *_COUNTS)}


class NormalizedSchema:
    """A schema as it was given, copied and respelt as `schema`. No part of it is to be changed.

    Its references are hoisted. `plain` is the copy as it was written, and `hoisted` has only that done to it.
    `unreadable` has the path of each keyword that made no sense, and that only a description now holds.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.unreadable: list[str] = []
        self._size = 0
        self._holders: set[int] = set()
        self.plain: Json = self._copy(given, "")
        self.hoisted = with_refs_hoisted(self.plain)
        self.schema = rewritten(self.hoisted, self._respelt)

    def problems(self, value: Any) -> list[str]:
        """The first few ways in which the value breaks the schema, each with its path and its keyword."""
        found = self._checker.problems(value)
        if found or not self.has_union:
            return found
        from .unions import union_problems

        return union_problems(value, self.schema)

    @cached_property
    def has_union(self) -> bool:
        return has_union(self.schema)

    @cached_property
    def _checker(self) -> Checker:
        from .validate import Checker

        return Checker(self.schema)

    def _copy(self, value: Any, path: str) -> Any:
        self._size += 1
        if self._size > MAX_SCHEMA_SIZE:
            raise too_large()
        if type(value) in (str, bool, float, type(None)):
            return value
        if not isinstance(value, Mapping | list | tuple):
            return _as_json(value, path)
        if id(value) in self._holders:
            raise SchemaError(f"contains itself at {_shown_path(path)}; write that with a $ref")
        if len(self._holders) >= MAX_SCHEMA_DEPTH:
            raise too_deep()
        self._holders.add(id(value))
        copy: Any
        if isinstance(value, Mapping):
            copy = {_as_key(key, path): self._copy(item, f"{path}.{key}") for key, item in value.items()}
        else:
            copy = [self._copy(item, f"{path}[{index}]") for index, item in enumerate(value)]
        self._holders.remove(id(value))
        return copy

    def _respelt(self, written: Json, path: str) -> Json:
        schema = {_SNAKE_CASE.get(key, key): value for key, value in written.items()}
        schema = {key: value for key, value in schema.items() if value is not None or key not in _NEVER_NULL}
        _respell_tuple(schema)
        _check_structure(schema, path)
        _respell_type(schema)
        _respell_numbers(schema)
        _respell_required(schema)
        told = _take_non_finite(schema, path)
        for key in [key for key in schema if key in _ARGUMENTS and not _ARGUMENTS[key](schema[key])]:
            told[key] = schema.pop(key)
            self.unreadable.append(f"{path}.{key}")
        return described(schema, told)


def _shown_path(path: str) -> str:
    return path[1:] or "the root"


def _as_json(value: Any, path: str) -> Any:
    """Such as an enum's member, a date or a set."""
    if type(value) is int and value.bit_length() < 1024:
        return value
    try:
        return loads(dumps(value))
    except ValueError:
        raise SchemaError(f"has a value at {_shown_path(path)} that JSON cannot hold: {type(value).__name__}") from None


def _as_key(key: Any, path: str) -> str:
    name = key if type(key) is str else _as_json(key, path)
    return name if type(name) is str else dumps(name)


def _check_structure(schema: Json, path: str) -> None:
    def need(value: Any, kinds: Any, step: str, expected: str) -> None:
        if not isinstance(value, kinds):
            found = dumps(value)[:60]
            raise SchemaError(f"is not valid JSON Schema: {_shown_path(path + step)} must be {expected}; got {found}")

    for key, value in schema.items():
        if key in NAMED or key == "dependencies":
            if value == []:  # PHP and R write an empty object so
                value = schema[key] = {}
            need(value, dict, f".{key}", "an object")
            for name, child in value.items():
                if not (key == "dependencies" and _is_names(child)):
                    need(child, dict | bool, f".{key}.{name}", "a schema")
        elif key in LISTED:
            need(value, list, f".{key}", "a list")
            for index, child in enumerate(value):
                need(child, dict | bool, f".{key}[{index}]", "a schema")
        elif key in SINGLE:
            need(value, dict | bool, f".{key}", "a schema")
        elif key == "$ref":
            need(value, str, f".{key}", "a string")


def _respell_tuple(schema: Json) -> None:
    if isinstance(schema.get("items"), list):
        if positions := schema.pop("items"):
            schema["prefixItems"] = positions
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")


def _respell_type(schema: Json) -> None:
    """Gemini's types are in capitals, and people write Python's."""
    written = schema.get("type")
    if not (type(written) is str or _is_names(written)):
        return
    names = [_OTHER_TYPE_NAMES.get(name.lower(), name.lower()) for name in types_of(schema)]
    if "any" in names or "type_unspecified" in names:
        del schema["type"]
    elif set(names) <= set(TYPES):
        schema["type"] = names[0] if type(written) is str else list(dict.fromkeys(names))


def _respell_numbers(schema: Json) -> None:
    for key in schema.keys() & _COUNTS:
        if type(count := schema[key]) is str and count.isdecimal() and len(count) < 20:  # Gemini's int64
            schema[key] = int(count)
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if type(schema.get(flag)) is bool and schema.pop(flag) and bound in schema:  # draft 4 and OpenAPI 3.0
            schema[flag] = schema.pop(bound)


def _respell_required(schema: Json) -> None:
    """Draft 3 has `required: true` on the property itself."""
    required = schema.get("required", [])
    if type(required) is bool:
        del schema["required"]
        required = []
    required = [required] if type(required) is str else required
    properties = schema.get("properties", {})
    flagged = [name for name, child in properties.items() if type(child) is dict and child.get("required") is True]
    if _is_names(required) and (required or flagged):
        schema["required"] = list(dict.fromkeys([*required, *flagged]))


def _take_non_finite(schema: Json, path: str) -> Json:
    """Remove infinities and NaN, which JSON cannot hold. Gives those that the model should still hear of."""
    told = {}
    for key in [key for key in schema if key not in (*NAMED, *LISTED, *SINGLE) and not _is_finite(schema[key])]:
        value = schema.pop(key)
        if key in _BOUNDS or key in _COUNTS:
            is_no_bound = value == (-math.inf if "min" in key.lower() else math.inf)
            if is_no_bound:
                continue
        elif key == "enum" and type(value) is list and any(map(_is_finite, value)):
            schema[key] = list(filter(_is_finite, value))
            continue
        elif key not in ("enum", "const", "multipleOf"):
            told[key] = value
            continue
        raise SchemaError(f"has {json.dumps(value)} at {_shown_path(f'{path}.{key}')}, which no JSON value can match")
    return told


def _is_finite(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    members = value.values() if type(value) is dict else value if type(value) is list else ()
    return all(map(_is_finite, members))
