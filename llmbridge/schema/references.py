"""Following, moving and writing out `$ref`s. Nothing outside the schema is ever fetched."""

from __future__ import annotations

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote, urljoin

from ..values.json import Json, dumps
from .walk import (
    DEFINITIONS,
    MAX_SCHEMA_SIZE,
    SchemaError,
    check_limits,
    children,
    descendants,
    map_children,
    omit,
    rewritten,
    too_large,
)

TOP_LEVEL = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")


def resolve(reference: str, root: Json) -> Any:
    """The schema that a JSON pointer inside `root` points to."""
    target = _pointed_to(reference, root)
    if target is None:
        raise SchemaError(f"has the $ref {reference!r}, which points to no schema inside it")
    return target


def _pointed_to(reference: str, root: Json) -> Json | bool | None:
    document, *steps = reference.split("/")
    target: Any = {"#": root}
    try:
        for step in map(unquote, (document, *steps)):
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return target if isinstance(target, dict | bool) else None


def references_in(root: Json) -> list[str]:
    return [each["$ref"] for each in descendants(root) if isinstance(each.get("$ref"), str)]


def followed(schema: Any, root: Json) -> Json:
    """The schema with its own `$ref`, if it has one, replaced by what that points to."""
    seen = set()
    while isinstance(schema, dict) and (reference := schema.get("$ref")) is not None and reference not in seen:
        seen.add(reference)
        target = resolve(reference, root)
        schema = {**(target if isinstance(target, dict) else {}), **omit(schema, "$ref")}
    return schema if isinstance(schema, dict) else {}


def is_recursive(root: Json, *, optional_too: bool = True) -> bool:
    """Whether references form a cycle; without `optional_too`, one that runs through required properties alone."""
    graph: dict[str, set[str]] = {}
    waiting = ["#"]
    while waiting:
        if (reference := waiting.pop()) not in graph:
            graph[reference] = set(_used_by(resolve(reference, root), optional_too))
            waiting += graph[reference]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def _used_by(schema: Any, optional_too: bool) -> Iterator[str]:
    waiting = [schema] if isinstance(schema, dict) else []
    while waiting:
        inner = omit(waiting.pop(), *DEFINITIONS)
        if "$ref" in inner:
            yield inner["$ref"]
        if not optional_too and "properties" in inner:
            required = set(inner.get("required", ()))
            inner["properties"] = {name: child for name, child in inner["properties"].items() if name in required}
        waiting += children(inner)


def with_refs_inlined(root: Json) -> Json:
    """An equal schema with no `$ref`. It must not be recursive."""
    inlined: dict[int, Any] = {}  # a part that is used twice is shared, so its size is known before it is paid for

    def inline(schema: Any, step: str = "") -> Any:
        if isinstance(schema, dict) and id(schema) not in inlined:
            inlined[id(schema)] = map_children(omit(followed(schema, root), *DEFINITIONS), inline)
        return inlined.get(id(schema), schema)

    result: Json = inline(root)
    check_limits(result)
    return result


class _Definitions:
    """The new entries of a root's `$defs`, each made once."""

    def __init__(self, taken: Any = ()) -> None:
        self.entries: Json = {}
        self.unvisited: list[str] = []
        self._taken = set(taken)
        self._names: dict[object, str] = {}

    def reference_to(self, schema: Any, identity: object, reference: str) -> str:
        if identity not in self._names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2], flags=re.ASCII) or "schema"
            while name in self._taken:
                name = f"{name}_{len(self._taken)}"
            self._taken.add(name)
            self._names[identity] = name
            self.entries[name] = schema
            self.unvisited.append(name)
        return f"#/$defs/{self._names[identity]}"


def with_refs_hoisted(root: Json) -> Json:
    """An equal schema whose references point to the root or its definitions, so that its other parts can move.

    A reference that leads nowhere stays as it is.
    """
    scopes = _Scopes(root)
    own = root.get("$defs") or {}
    if not isinstance(own, dict) or all(map(scopes.is_top_level, scopes.referrers)):
        return root
    definitions = _Definitions(own)

    def repoint(schema: Json, path: str) -> Json:
        if not isinstance(schema.get("$ref"), str) or scopes.is_top_level(schema):
            return omit(schema, "$id") if path else schema
        if (target := scopes.target(schema)) is None:
            return schema
        reference = "#" if target is root else definitions.reference_to(target, id(target), schema["$ref"])
        return {**schema, "$ref": reference}

    result = rewritten(root, repoint)
    _visit_definitions(definitions, repoint)
    return (
        {**result, "$defs": {**(result.get("$defs") or {}), **definitions.entries}} if definitions.entries else result
    )


def with_bare_refs(root: Json) -> Json:
    """An equal schema whose references point into `$defs` and stand alone. What stood beside one joins its target."""
    definitions = _Definitions()

    def repoint(schema: Json, path: str) -> Json:
        reference = schema.get("$ref")
        if reference is None or schema == {"$ref": "#"}:
            return schema
        target = omit(followed(schema, root), *DEFINITIONS)
        return {"$ref": definitions.reference_to(target, dumps(schema), reference)}

    result = rewritten(omit(followed(root, root), *DEFINITIONS), repoint)
    _visit_definitions(definitions, repoint)
    return {**result, "$defs": definitions.entries} if definitions.entries else result


def _visit_definitions(definitions: _Definitions, repoint: Any) -> None:
    size = 0
    while definitions.unvisited:
        name = definitions.unvisited.pop()
        if isinstance(entry := definitions.entries[name], dict):
            entry = definitions.entries[name] = rewritten(omit(entry, "$id", "$anchor"), repoint)
            size += sum(map(len, descendants(entry)))
        if size > MAX_SCHEMA_SIZE:
            raise too_large()


class _Scopes:
    """Where references lead, given that an `$id` starts a schema of its own and an `$anchor` names a place."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._named: dict[str, Json] = {"": root}
        self._bases: dict[int, str] = {}
        self.referrers: list[Json] = []
        waiting = [(root, "")]
        while waiting:
            schema, base = waiting.pop()
            if isinstance(name := schema.get("$id"), str):
                address = _joined(base, name).rstrip("#")
                self._named.setdefault(address, schema)
                base = address.partition("#")[0]
            if "$anchor" in schema:
                self._named[f"{base}#{schema['$anchor']}"] = schema
            if isinstance(schema.get("$ref"), str):
                self._bases[id(schema)] = base
                self.referrers.append(schema)
            waiting += [(child, base) for child in children(schema)]

    def target(self, referrer: Json) -> Json | bool | None:
        address = _joined(self._bases.get(id(referrer), ""), referrer["$ref"])
        if address in self._named:
            return self._named[address]
        document, _, pointer = address.partition("#")
        found = _pointed_to(f"#{pointer}", self._named[document]) if document in self._named else None
        return _pointed_to(referrer["$ref"], self._root) if found is None else found

    def is_top_level(self, referrer: Json) -> bool:
        reference = referrer["$ref"]
        return bool(TOP_LEVEL.fullmatch(reference)) and self.target(referrer) is _pointed_to(reference, self._root)


def _joined(base: str, reference: str) -> str:
    if reference.startswith("#"):
        return base + reference
    try:
        return urljoin(base, reference)
    except ValueError:  # not a URL
        return reference
