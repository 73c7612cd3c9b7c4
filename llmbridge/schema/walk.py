"""Ways around a schema that know keywords from property names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from ..values.jsontext import Json, dumps
from .limits import MAX_SCHEMA_DEPTH, MAX_SCHEMA_SIZE, too_deep, too_large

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
    """Unlike `jsontext.without`, it keeps nulls, which `const` and `default` may hold."""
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
