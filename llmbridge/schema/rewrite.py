"""Rewrites a valid schema that an endpoint would still refuse or misread. `dialect.SchemaRepair` names the reasons."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ..values.json import Json, dumps
from .dialect import SchemaRepair, SchemaRules
from .references import followed, references_in, with_bare_refs
from .walk import (
    DEFINITIONS,
    TYPES,
    check_limits,
    combined,
    described,
    is_of,
    map_children,
    omit,
    rewritten,
    type_of,
    types_of,
    without_nullable,
)

_NOTES = ("description", "title", "default", "examples")
_NOT_FOR_BRANCHES = ("anyOf", "oneOf", "discriminator", "deprecated", *_NOTES, *DEFINITIONS)
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_KEYWORDS_OF = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("pattern", "minLength", "maxLength"),
    "number": ("minimum", "maximum"),
}
WRAPPER_KEY = "value"
_UNIONS = ("anyOf", "oneOf")
_OTHERS = ("enum", "const", "not")


def repaired(root: Json, rules: SchemaRules) -> Json:
    """An equal schema, with the repairs that the rules name."""
    steps: dict[SchemaRepair, Callable[[Json], Json]] = {  # in the order in which they must run
        "no_identifiers": lambda schema: omit(schema, "$schema", "$id"),
        "no_nullable": without_nullable,
        "plain_enums": _with_plain_enum,
        "single_types": _with_single_types,
        "complete_branches": partial(_with_notes_apart, root=root),
        "listed_required": _with_required_listed,
        "array_items": _with_items,
        "object_schemas": _with_object_schemas,
        "typed_values": _with_typed_children,
        "open_objects": _opened,
    }
    chosen = [step for name, step in steps.items() if name in rules.repairs]

    def repair(schema: Json, path: str) -> Json:
        for step in chosen:
            schema = step(schema)
        return schema

    result = rewritten(root, repair) if chosen else root
    return with_bare_refs(result) if "bare_refs" in rules.repairs and references_in(result) else result


def without_refused(root: Json, rules: SchemaRules) -> tuple[Json, list[str]]:
    """The schema with each keyword that the rules refuse moved into a description, and the paths of those."""
    paths: list[str] = []

    def relax(schema: Json, path: str) -> Json:
        moved = {key: value for key, value in schema.items() if _is_refused(key, value, rules)}
        paths.extend(f"{path}.{key}" for key in moved)
        unread = {key: value for key, value in schema.items() if key in rules.unread and value is not None}
        return described(omit(schema, *moved), moved | unread)

    return rewritten(root, relax), paths


def _is_refused(key: str, value: Any, rules: SchemaRules) -> bool:
    if key in rules.refused or (key == "format" and value in rules.refused_formats):
        return True
    if rules.max_number is not None and key.lower().endswith(("minimum", "maximum")):
        return isinstance(value, int | float) and abs(value) > rules.max_number
    if key in ("pattern", "patternProperties") and rules.refused_patterns:
        return any(re.search(rules.refused_patterns, each) for each in ([value] if key == "pattern" else value))
    return key in _COUNTS and rules.max_count is not None and bool(value > rules.max_count)


def with_branches_complete(schema: Json) -> Json:
    """A union that says nothing itself: what held for all its branches is said in each."""
    unions = [key for key in ("anyOf", "oneOf") if key in schema]
    shared = omit(schema, *_NOT_FOR_BRANCHES) if len(unions) == 1 else None
    if not shared:
        return schema
    branches = [each if isinstance(each, dict) else {} for each in schema[unions[0]] if each is not False]
    return {**omit(schema, *shared), unions[0]: [_own_keywords(combined(shared, each)) for each in branches]}


def _own_keywords(schema: Json) -> Json:
    """Less the keywords for types that it does not have."""
    types = {"number" if kind == "integer" else kind for kind in types_of(schema)}
    foreign = [key for kind, keys in _KEYWORDS_OF.items() if types and kind not in types for key in keys]
    return omit(schema, *foreign)


def _with_notes_apart(schema: Json, root: Json) -> Json:
    """Complete branches, which also take over a note where one of them has its like."""
    schema = with_branches_complete(schema)
    if "anyOf" not in schema:
        return schema
    branches = [followed(each, root) for each in schema["anyOf"]]
    notes = {key: schema[key] for key in _NOTES if key in schema and any(key in each for each in branches)}
    if not notes:
        return schema
    noted = [combined(notes, each) if isinstance(each, dict) else each for each in schema["anyOf"]]
    return {**omit(schema, *notes), "anyOf": noted}


def _with_plain_enum(schema: Json) -> Json:
    if "enum" not in schema or "anyOf" in schema:
        return schema
    groups: dict[str, list[Any]] = {}
    for value in schema["enum"]:
        if any(is_of(value, kind) for kind in types_of(schema) or TYPES):
            groups.setdefault(type_of(value), []).append(value)
    if len(groups) == 1 and "null" not in groups:
        [values] = groups.values()
        return {**schema, "enum": values}
    branches = [{"type": kind} if kind == "null" else {"type": kind, "enum": values} for kind, values in groups.items()]
    return {**omit(schema, "enum", "type"), "anyOf": branches} if branches else schema


def _with_single_types(schema: Json) -> Json:
    if not isinstance(schema.get("type"), list) or any(key in schema for key in _UNIONS):
        return schema
    return with_branches_complete({**omit(schema, "type"), "anyOf": [{"type": kind} for kind in schema["type"]]})


def _with_required_listed(schema: Json) -> Json:
    if "required" not in schema:
        return schema
    properties = schema.get("properties", {})
    rule = schema.get("additionalProperties")
    missing = {name: rule if isinstance(rule, dict) else {} for name in schema["required"] if name not in properties}
    return {**schema, "properties": properties | missing}


def _with_items(schema: Json) -> Json:
    return {**schema, "items": {}} if "items" not in schema and "array" in types_of(schema) else schema


def _with_object_schemas(schema: Json) -> Json:
    if schema.get("items") is False:  # no items but the listed ones
        most = min(len(schema.get("prefixItems", ())), schema.get("maxItems", float("inf")))
        schema = {**omit(schema, "items"), "maxItems": most}
    elif schema.get("items") is True:
        schema = {**schema, "items": {}}
    return map_children(schema, lambda child, step: {} if child is True else {"not": {}} if child is False else child)


def _with_typed_children(schema: Json) -> Json:
    def typed(child: Any, step: str) -> Any:
        is_typed = not isinstance(child, dict) or child.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf", "not"}
        if is_typed or not step.startswith((".properties.", ".anyOf[", ".items", ".$defs.", ".definitions.")):
            return child
        if step == ".items" and not child:
            return child
        listed = [child["const"]] if "const" in child else child.get("enum", ())
        types = list(dict.fromkeys(map(type_of, listed)))
        types = types or [kind for kind, keys in _KEYWORDS_OF.items() if child.keys() & keys]
        if len(types) == 1:
            return {"type": types[0], **child}
        if listed:
            return child
        return {**child, "anyOf": [{"type": kind} for kind in types or TYPES if kind != "integer"]}

    return map_children(schema, typed)


def _opened(schema: Json) -> Json:
    """Only an object that lists no properties: closed, it could hold nothing."""
    has_keys = schema.keys() & {"properties", "additionalProperties", "anyOf", "oneOf", "allOf", "$ref"}
    return {**schema, "additionalProperties": True} if "object" in types_of(schema) and not has_keys else schema


def is_object(schema: Json) -> bool:
    root = followed(schema, schema)
    return root.get("type", "properties" in root and "object") == "object" and root.keys().isdisjoint(_UNIONS)


def wrapped(schema: Json) -> Json:
    """An object whose one property is the schema, whose references must be hoisted."""

    def repoint(part: Json, path: str) -> Json:
        return {**part, "$ref": f"#/properties/{WRAPPER_KEY}"} if part.get("$ref") == "#" else part

    inner = rewritten(schema, repoint)
    definitions = {key: inner.pop(key) for key in DEFINITIONS if key in inner}
    return {"type": "object", "properties": {WRAPPER_KEY: inner}, "required": [WRAPPER_KEY], **definitions}


def with_plain_root(root: Json) -> tuple[Json, list[str]]:
    """One object with the properties of every branch, and the keywords that only its description now holds."""
    schema = _Flattener(root).flattened(root)
    moved = {key: schema[key] for key in (*_UNIONS, *_OTHERS) if key in schema}
    return described({**omit(schema, *moved), "type": "object"}, moved), list(moved)


class _Flattener:
    """One walk that merges the branches of a schema into one object, each branch once."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._done: dict[int, Json] = {}

    def flattened(self, written: Any) -> Json:
        if id(written) not in self._done:
            self._done[id(written)] = {}  # for a cycle
            self._done[id(written)] = self._flatten(followed(written, self._root))
        return self._done[id(written)]

    def _flatten(self, schema: Json) -> Json:
        parts = [schema, *map(self.flattened, schema.get("allOf", ()))]
        properties = _joined(parts, "allOf")
        required = [name for part in parts for name in part.get("required", ())]
        for part in parts[1:]:
            inherited = {key: part[key] for key in (*_UNIONS, *_OTHERS, "description") if key in part}
            schema = {**inherited, **schema}
        for union in _UNIONS:
            if branches := [self.flattened(each) for each in schema.get(union, ())]:
                for name, child in _joined(branches, "anyOf").items():
                    properties.setdefault(name, child)
                in_all = set.intersection(*(set(branch.get("required", ())) for branch in branches))
                required += [name for name in properties if name in in_all]
        schema = {**omit(schema, "allOf"), "properties": properties}
        return {**schema, "required": list(dict.fromkeys(required))} if required else schema


def _joined(parts: list[Json], keyword: str) -> Json:
    """The properties of all the parts. One that they define differently has each definition, under `keyword`."""
    found: dict[str, list[Any]] = {}
    for part in parts:
        for name, child in part.get("properties", {}).items():
            is_joined = isinstance(child, dict) and child.keys() == {keyword}
            found.setdefault(name, []).append(child[keyword] if is_joined else [child])
    properties = {}
    for name, groups in found.items():
        forms = [form for group in groups for form in group]
        if len(groups) > 1:
            check_limits(forms)
            forms = list({dumps(form): form for form in forms}.values())
        properties[name] = forms[0] if len(forms) == 1 else {keyword: forms}
    return properties
