"""Takes a value that a model wrote back to the schema as it was written."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..values.json import Json, loads
from .references import followed
from .walk import combined, is_of, omit, type_of, types_of

if TYPE_CHECKING:
    from .validate import Check

_MAX_FORMS = 2000
_SHAPING = {"type", "enum", "const", "properties", "required", "items", "prefixItems", "additionalProperties"}
_ANYTHING: Json = {}
_START_OF_JSON = r'\s*(?:["\[{\d-]|true|false|null)'


def decoded(value: Any, root: Json) -> Any:
    """The value with JSON text read, wherever the schema allows no string. Some servers encode once too often."""
    if not _may_hold_json(value):
        return value
    variants = SchemaVariants(root)

    def visit(value: Any, schemas: list[Any]) -> Any:
        if isinstance(value, str) and not any(map(variants.allows_strings, schemas)):
            with suppress(ValueError):
                inner = inside_strings(value)
                if any(variants.allows(schema, inner) for schema in schemas):
                    value = inner
        if not isinstance(value, dict | list):
            return value
        candidates = {id(form): form for schema in schemas for form in variants.matching(schema, value)}.values()
        if not any(candidates):  # nothing is said of its members
            return value
        if isinstance(value, list):
            return [
                visit(item, [member_schema(form, index) for form in candidates]) for index, item in enumerate(value)
            ]
        return {name: visit(item, [member_schema(form, name) for form in candidates]) for name, item in value.items()}

    return visit(value, [root])


def _may_hold_json(value: Any) -> bool:
    if isinstance(value, str):
        return re.match(_START_OF_JSON, value) is not None
    if isinstance(value, (dict, list)):
        return any(map(_may_hold_json, value.values() if isinstance(value, dict) else value))
    return False


def inside_strings(value: Any) -> Any:
    """What JSON text holds, however often it was encoded. Raises ValueError if that is only text."""
    while isinstance(value, str):
        value = loads(value)
    return value


def without_added_nulls(value: Any, root: Json) -> Any:
    """The value less each null that stands for an optional property left out."""
    return _NullRemover(root).visit(value, root) if _holds_null(value) else value


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_null, value.values() if isinstance(value, dict) else value))
    return value is None


class _NullRemover:
    """One walk through a value, which drops the nulls that a strict schema made the model write."""

    def __init__(self, root: Json) -> None:
        self._variants = SchemaVariants(root)
        self._done: dict[tuple[int, int], Any] = {}
        self._check: Check | None = None

    def visit(self, value: Any, schema: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        forms = self._variants.matching(schema, value)
        if isinstance(value, dict):  # a strict model writes every property of the form that it means, and no other
            forms = [form for form in forms if value.keys() == form.get("properties", {}).keys()] or forms
        results = []
        for form in forms:
            key = (id(value), id(form))
            if key not in self._done:
                self._done[key] = self._by_form(value, form)
            results.append(self._done[key])
        if all(result == results[0] for result in results[1:]):
            return results[0] if results else value
        valid = (result for result, form in zip(results, forms, strict=True) if self._is_valid(result, form))
        return next(valid, results[0])

    def _by_form(self, value: Json | list[Any], form: Json) -> Any:
        if isinstance(value, list):
            return [self.visit(item, member_schema(form, index)) for index, item in enumerate(value)]
        properties, required = form.get("properties", {}), set(form.get("required", ()))
        return {
            name: self.visit(member, member_schema(form, name))
            for name, member in value.items()
            if member is not None or name in required or self._variants.allows(properties.get(name), None)
        }

    def _is_valid(self, value: Any, form: Json) -> bool:
        from .validate import Check, Checker

        self._check = self._check or Check(Checker(self._variants.root).root)
        return not self._check.problems(value, Checker(form).root)


class SchemaVariants:
    """The forms that a value may take under each part of one schema, with unions and references expanded.

    It errs only by allowing too much. The schemas that it is asked about must be parts of `root`, or forms.
    """

    def __init__(self, root: Json) -> None:
        self.root = root
        self._known: dict[object, list[Json]] = {}

    def of(self, schema: Any) -> list[Json]:
        """Schemas with no union or reference at their top. A value that `schema` allows matches one of them."""
        if not isinstance(schema, dict):
            return [] if schema is False else [_ANYTHING]
        is_reference = "$ref" in schema and schema.keys().isdisjoint((*_SHAPING, "nullable", "anyOf", "oneOf", "allOf"))
        key = schema["$ref"] if is_reference else id(schema)
        if key not in self._known:
            self._known[key] = [_ANYTHING]  # for a cycle
            self._known[key] = self._expanded(followed(schema, self.root))
        return self._known[key]

    def _expanded(self, schema: Json) -> list[Json]:
        unions = [schema[key] for key in ("anyOf", "oneOf") if key in schema]
        unions += [[part] for part in schema.get("allOf", ())]
        forms = [omit(schema, "anyOf", "oneOf", "allOf")]
        for branches in unions:
            alternatives = list({id(form): form for branch in branches for form in self.of(branch)}.values())
            if len(forms) == 1 and forms[0].keys().isdisjoint(_SHAPING):
                forms = alternatives
            elif len(forms) * len(alternatives) <= _MAX_FORMS:
                forms = [combined(outer, inner) for outer in forms for inner in alternatives]
        return [*forms, {"type": "null"}] if schema.get("nullable") is True else forms

    def allows(self, schema: Any, value: Any) -> bool:
        """Whether the value's type, or the value itself, may stand there. Its members are not looked at."""
        return any(_allows(form, value) for form in self.of(schema))

    def allows_strings(self, schema: Any) -> bool:
        return any(map(_allows_strings, self.of(schema)))

    def matching(self, schema: Any, value: Any) -> list[Json]:
        """The forms that an array or an object may be meant as, by its type and then by its keys and tags."""
        forms = [form for form in self.of(schema) if _allows(form, value)]
        if len(forms) > 1 and isinstance(value, dict):
            return [form for form in forms if self._has_keys_of(form, value)] or forms
        return forms

    def _has_keys_of(self, form: Json, value: Json) -> bool:
        if any(name not in value for name in form.get("required", ())):
            return False
        for name, member in value.items():
            rule = member_schema(form, name)
            is_tag = isinstance(rule, dict) and ("const" in rule or "enum" in rule) and member is not None
            if rule is False or (is_tag and not self.allows(rule, member)):
                return False
        return True


def member_schema(form: Json, step: str | int) -> Any:
    """The schema of an array's item or an object's property."""
    if isinstance(step, int):
        positions = form.get("prefixItems", ())
        return positions[step] if step < len(positions) else form.get("items", True)
    if step in form.get("properties", ()):
        return form["properties"][step]
    return "patternProperties" in form or form.get("additionalProperties", True)


def _listed(form: Json) -> list[Any] | None:
    return [form["const"]] if "const" in form else form.get("enum")


def _allows(form: Json, value: Any) -> bool:
    if "type" in form and not any(is_of(value, kind) for kind in types_of(form)):
        return False
    return (listed := _listed(form)) is None or value in listed


def _allows_strings(form: Json) -> bool:
    if "type" in form and "string" not in types_of(form):
        return False
    return (listed := _listed(form)) is None or "string" in map(type_of, listed)
