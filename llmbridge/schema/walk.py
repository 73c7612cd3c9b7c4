"""Walking a schema within the limits that docs/limits.md states, and memoizing the work done on one."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import Any, TypeVar

from ..values.errors import InvalidRequestError
from ..values.json import Json, dumps

DEFINITIONS = ("$defs", "definitions")
NAMED = ("properties", "patternProperties", "dependentSchemas", *DEFINITIONS)
LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
SINGLE = (
    *("items", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else"),
)
TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_TYPE_NAMES = dict(zip((str, float, int, bool, dict, list, type(None)), TYPES, strict=True))

MAX_SCHEMA_DEPTH = 128  # levels of JSON, so an object inside an object takes two
MAX_SCHEMA_SIZE = 200_000  # JSON values
MAX_VALUE_DEPTH = 100

T = TypeVar("T")


def map_children(schema: Json, change: Callable[[Any, str], Any]) -> Json:
    """A copy with `change(child, step)` in place of each direct subschema."""
    result = dict(schema)
    for key, value in schema.items():
        if isinstance(value, dict):
            if key in NAMED or key == "dependencies":
                result[key] = {name: change(child, f".{key}.{name}") for name, child in value.items()}
            elif key in SINGLE:
                result[key] = change(value, f".{key}")
        elif isinstance(value, list) and (key in LISTED or key == "items"):
            result[key] = [change(child, f".{key}[{index}]") for index, child in enumerate(value)]
    return result


def rewritten(root: Json, change: Callable[[Json, str], Json]) -> Json:
    """A copy with `change(schema, path)` in place of each schema, parents first. It cannot grow past the limits."""
    visits = count()

    def visit(schema: Any, path: str, depth: int) -> Any:
        if not isinstance(schema, dict):
            return schema
        if depth > MAX_SCHEMA_DEPTH:
            raise too_deep()
        if next(visits) > MAX_SCHEMA_SIZE // 2:  # each is a value, and holds one
            raise too_large()
        return map_children(change(schema, path), lambda child, step: visit(child, path + step, depth + 1))

    result: Json = visit(root, "", 1)
    return result


def children(schema: Json) -> list[Json]:
    found: list[Any] = []
    map_children(schema, lambda child, step: found.append(child))
    return [child for child in found if isinstance(child, dict)]


def descendants(root: Json) -> Iterator[Json]:
    waiting = [root]
    while waiting:
        yield (schema := waiting.pop())
        waiting += reversed(children(schema))


def has_union(root: Json) -> bool:
    """Whether a value anywhere in the schema may take two forms other than null."""
    unions = (schema[key] for schema in descendants(root) for key in ("anyOf", "oneOf") if key in schema)
    return any(len(branches) - branches.count({"type": "null"}) > 1 for branches in unions)


def omit(schema: Json, *keywords: str) -> Json:
    """Unlike `values.json.without`, it keeps nulls, which `const` and `default` may hold."""
    return {key: value for key, value in schema.items() if key not in keywords}


def types_of(schema: Json) -> list[str]:
    """The types that a schema names; none where it takes any."""
    written = schema.get("type", ())
    return [written] if isinstance(written, str) else list(written)


def type_of(value: Any) -> str:
    return _TYPE_NAMES[type(value)]


def is_of(value: Any, kind: str) -> bool:
    """Whether parsed JSON has this type. 1 is also a number, and 1.0 an integer."""
    own = _TYPE_NAMES.get(type(value))
    if own == "number" and kind == "integer":
        return bool(value.is_integer())
    return own == kind or (own == "integer" and kind == "number")


def combined(outer: Json, inner: Json) -> Json:
    """One schema for two that both hold. Where they cannot be joined, the inner one speaks, which only widens it."""
    result = {**outer, **inner}
    shared = {key for key in outer.keys() & inner.keys() if outer[key] != inner[key]}
    if "properties" in shared:
        result["properties"] = properties = dict(outer["properties"])
        for name, child in inner["properties"].items():
            are_objects = isinstance(child, dict) and isinstance(properties.get(name), dict)
            properties[name] = combined(properties[name], child) if are_objects else child
    if "required" in shared:
        result["required"] = list(dict.fromkeys([*outer["required"], *inner["required"]]))
    if "description" in shared:
        result["description"] = f"{outer['description']}\n{inner['description']}"
    return result


def described(schema: Json, keywords: Json) -> Json:
    """The schema with `keywords` told in its description, where the model still reads them."""
    note = ", ".join(f"{key}: {dumps(value)}" for key, value in keywords.items())
    return {**schema, "description": f"{schema.get('description') or ''} ({note})".lstrip()} if note else schema


def without_nullable(schema: Json, path: str = "") -> Json:
    """OpenAPI's `nullable`, said with a type."""
    if "nullable" not in schema:
        return schema
    result = omit(schema, "nullable")
    if schema["nullable"] is not True:
        return result
    if schema.keys() & {"$ref", "const", "anyOf", "oneOf", "allOf"}:
        outer: Json = {key: result.pop(key) for key in ("description", "$defs", "definitions") if key in result}
        return {**outer, "anyOf": [result, {"type": "null"}]}
    if "type" in schema:
        result["type"] = list(dict.fromkeys([*types_of(schema), "null"]))
    if "enum" in schema and None not in schema["enum"]:
        result["enum"] = [*schema["enum"], None]
    return result


class SchemaError(Exception):
    """A schema cannot be used. The message goes on from the schema's name, which only the catcher knows."""


UNUSABLE = (SchemaError, RecursionError)


def unusable_schema(name: str, error: Exception) -> InvalidRequestError:
    """What the caller is told of an error in UNUSABLE."""
    why = error if isinstance(error, SchemaError) else "has a chain of references that is too long to follow"
    return InvalidRequestError(f"{name} {why}")


def too_large() -> SchemaError:
    return SchemaError(f"holds more than {MAX_SCHEMA_SIZE:,} values when it is written out, which is the limit")


def too_deep() -> SchemaError:
    return SchemaError(f"is nested more than {MAX_SCHEMA_DEPTH} levels deep, which is the limit")


def check_limits(schema: Any) -> None:
    level, size = [schema], 0
    for _ in range(MAX_SCHEMA_DEPTH):
        size += sum(map(len, level))
        if size > MAX_SCHEMA_SIZE:
            raise too_large()
        if not (level := _containers_in(level)):
            return
    raise too_deep()


def is_too_deep(value: Any) -> bool:
    """Whether parsed JSON is past the limit for a check against a schema."""
    level = _containers_in([[value]])
    depth = 0
    while level and depth < MAX_VALUE_DEPTH:
        level, depth = _containers_in(level), depth + 1
    return bool(level)


def _containers_in(containers: list[Any]) -> list[Any]:
    groups = (each.values() if isinstance(each, dict) else each for each in containers)
    return [member for group in groups for member in group if isinstance(member, dict | list)]


_MAX_MEMOIZED_BYTES = 2 << 20
_results: dict[tuple[Any, ...], Any] = {}
_held_bytes = 0


def memoized(work: Callable[..., T], schema: Json, *settings: Hashable) -> T:
    """`work(schema, *settings)`. The key is the schema's content, so a dict that was changed is seen anew."""
    global _held_bytes
    try:
        content = marshal.dumps(schema)  # the quickest exact snapshot, and a dict that contains itself is safe
    except ValueError:
        return work(schema, *settings)
    key = (work, content, settings)
    result: T | None = _results.get(key)
    if result is None:
        result = work(schema, *settings)
        if _held_bytes > _MAX_MEMOIZED_BYTES:
            _results.clear()
            _held_bytes = 0
        _results[key] = result
        _held_bytes += len(content) + 200
    return result
