"""Fits a schema to the subset that a vendor enforces under strict tools and schema output."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from ..values.json import Json
from .dialect import Dialect, SchemaRules
from .references import TOP_LEVEL, followed, is_recursive, resolve
from .restore import SchemaVariants
from .rewrite import with_branches_complete
from .walk import (
    DEFINITIONS,
    children,
    combined,
    descendants,
    described,
    map_children,
    omit,
    rewritten,
    types_of,
    without_nullable,
)

# They constrain nothing, so leaving them out loses nothing.
_ANNOTATIONS = ("$schema", "$id", "$comment", "discriminator", "deprecated", "readOnly", "writeOnly")
_HINTS = {"default", "examples"}
_TYPED_BY = {"type", "enum", "const", "anyOf", "$ref"}
_NEEDS_BACKTRACKING = re.compile(r"\(\?<?[=!]|(?<!\\)\\[1-9k]")


class InexpressibleError(Exception):
    """The subset cannot say this schema at all."""


class Fitted:
    """A schema in a vendor's dialect. `relaxed` has the path of each keyword that had to move into a description."""

    def __init__(self, schema: Json, dialect: Dialect, rules: SchemaRules) -> None:
        self._dialect, self._rules = dialect, rules
        self.relaxed: list[str] = []
        self.adds_nulls = False
        discriminators = (each.get("discriminator") for each in descendants(schema))
        self._tags = {str(each.get("propertyName")) for each in discriminators if isinstance(each, dict)}
        recursion = rules.recursion or dialect.recursion
        if recursion != "any" and is_recursive(schema, optional_too=recursion == "none"):
            raise InexpressibleError("it is recursive")
        self._variants = SchemaVariants(rewritten(schema, self._respelt))
        self.schema: Json = self._fit(self._respelt(followed(self._variants.root, self._variants.root)), "")
        if dialect.max_depth and _is_deeper(self.schema, dialect.max_depth):
            raise InexpressibleError(f"there are more than {dialect.max_depth} levels of objects")
        self.size = _size(self.schema)

    def _respelt(self, schema: Json, path: str = "") -> Json:
        schema = without_nullable(omit(schema, *_ANNOTATIONS))
        while len(schema.get("allOf", ())) == 1 and isinstance(only := schema["allOf"][0], dict):
            schema = combined(without_nullable(omit(only, *_ANNOTATIONS)), omit(schema, "allOf"))
        if "oneOf" in schema and "oneOf" not in self._dialect.keywords and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")
        if "const" in schema and "const" not in self._dialect.keywords:
            schema["enum"] = [schema.pop("const")]
        return with_branches_complete(schema) if self._dialect.closed and path else schema

    def _fit(self, schema: Any, path: str) -> Any:
        dialect = self._dialect
        if not isinstance(schema, dict):
            if dialect.closed and not isinstance(schema, list):  # a list is of names, under `dependencies`
                raise InexpressibleError(f"{path[1:]} has no type")
            return schema
        schema = self._with_tags_required(schema)
        if dialect.closed:
            schema = _closed(schema, path)
        moved = {key: value for key, value in schema.items() if not self._takes(key, value)}
        self.relaxed += [f"{path}.{key}" for key in moved if key not in _HINTS]
        fitted = map_children(omit(schema, *moved), lambda child, step: self._fit(child, path + step))
        fitted = described(fitted, {key: value for key, value in moved.items() if value is not None})
        if "$ref" in fitted and len(fitted) > 1:  # a reference takes no siblings
            fitted["anyOf"] = [{"$ref": fitted.pop("$ref")}]
        return self._all_required(fitted, schema) if dialect.all_required and "properties" in fitted else fitted

    def _with_tags_required(self, schema: Json) -> Json:
        """A tag tells a union's members apart, so the model must write it even though it has a default."""
        tags = [
            name
            for name, child in schema.get("properties", {}).items()
            if isinstance(child, dict) and "default" in child
            if name in self._tags or "const" in child or len(child.get("enum", ())) == 1
        ]
        return {**schema, "required": list(dict.fromkeys([*schema.get("required", ()), *tags]))} if tags else schema

    def _takes(self, key: str, value: Any) -> bool:
        dialect = self._dialect
        if key in self._rules.refused_when_strict:
            return False
        if key == "format":
            return dialect.formats is None or value in dialect.formats
        if key == "minItems" and dialect.max_min_items is not None:
            return bool(value <= dialect.max_min_items)
        if key == "enum" and not dialect.closed:
            return all(type(item) in (str, int, float) for item in value)
        return key in dialect.keywords and not (key == "pattern" and _NEEDS_BACKTRACKING.search(value))

    def _all_required(self, fitted: Json, written: Json) -> Json:
        """An optional property becomes a required one that may be null; `without_added_nulls` undoes that."""
        properties, required = dict(fitted["properties"]), set(written.get("required", ()))
        for name, child in written["properties"].items():
            if name not in required and not self._variants.allows(child, None):
                properties[name] = {"anyOf": [properties[name], {"type": "null"}]}
                self.adds_nulls = True
        return {**fitted, "properties": properties, "required": list(properties)}


def _closed(schema: Json, path: str) -> Json:
    where = path[1:] or "the root"
    types = types_of(schema) or (["object"] if "properties" in schema else [])
    if not (types or _TYPED_BY & schema.keys()) or "allOf" in schema or ("anyOf" in schema and "object" in types):
        raise InexpressibleError(f"{where} has no single type")
    if "$ref" in schema and not TOP_LEVEL.fullmatch(schema["$ref"]):
        raise InexpressibleError(f"{where} refers into another schema")
    if "$ref" in schema and ("anyOf" in schema or "properties" in schema):
        raise InexpressibleError(f"{where} adds to the schema that it refers to")
    if "array" in types and ("prefixItems" in schema or not isinstance(schema.get("items"), dict)):
        raise InexpressibleError(f"the items of {where} are not all of one type")
    if "$ref" in schema:
        return omit(schema, "type")
    if "object" not in types:
        return schema
    is_open = schema.get("additionalProperties", "properties" not in schema)
    has_unlisted = not schema.get("properties", {}).keys() >= set(schema.get("required", ()))
    if is_open is not False or "patternProperties" in schema or has_unlisted:
        raise InexpressibleError(f"{where} is an object with free keys")
    return {"type": "object", "properties": {}, **schema, "additionalProperties": False}


def _is_deeper(root: Json, limit: int) -> bool:
    """Whether more objects than that lie within one another, through references too. A cycle counts once."""
    depths: dict[str, int] = {}

    def depth(schema: Json) -> int:
        below = [depth(child) for child in children(omit(schema, *DEFINITIONS))]
        if (reference := schema.get("$ref")) is not None:
            if reference not in depths:
                depths[reference] = 0
                depths[reference] = depth({"allOf": [resolve(reference, root)]})
            below.append(depths[reference])
        return ("properties" in schema) + max(below, default=0)

    try:
        return depth(root) > limit
    except RecursionError:
        return True


def _size(root: Json) -> Counter[str]:
    size = Counter({"strict tools": 1})
    for schema in descendants(root):
        required = set(schema.get("required", ()))
        for name, child in schema.get("properties", {}).items():
            size["properties"] += 1
            size["optional properties"] += name not in required
            size["unions"] += isinstance(child, dict) and ("anyOf" in child or isinstance(child.get("type"), list))
    return size


def joint_size(fitted: Fitted, others: Counter[str] | None, dialect: Dialect) -> Counter[str]:
    """The size of a request's enforced schemas with one more. Raises InexpressibleError if that is too much."""
    size = fitted.size + others if others else fitted.size
    limits = {
        "strict tools": dialect.max_schemas,
        "properties": dialect.max_properties,
        "optional properties": dialect.max_optional,
        "unions": dialect.max_unions,
    }
    for what, limit in limits.items():
        if limit is not None and size[what] > limit:
            raise InexpressibleError(f"there are more than {limit} {what}")
    return size
