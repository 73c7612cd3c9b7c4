"""Keeps a value that is invalid for the member of a union that it was meant as from passing for another member.

Validators ignore the keys that a member does not declare. So `{"guests": 12}`, which is too many for a table, would be
taken for a member that has no fields.
"""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..values.json import Json
from .restore import SchemaVariants, member_schema
from .walk import UNUSABLE, is_too_deep, types_of

if TYPE_CHECKING:
    from .validate import Check

_READ_FROM_NUMBERS = (bool, datetime.date, datetime.time, datetime.timedelta)
_UNKNOWN: Any = object()


def union_problems(value: Any, root: Json, validated: Any = _UNKNOWN) -> list[str]:
    """The first fault, if any, of a value that passed validation. `validated` is what pydantic made of it."""
    if is_too_deep(value):
        return []
    members = _Members(root, is_typed=validated is not _UNKNOWN)
    return list(islice(members.problems(value, validated, [root], "$"), 1))


class _Members:
    """One walk through a value, beside its schema and what it was validated as."""

    def __init__(self, root: Json, is_typed: bool) -> None:
        self._variants = SchemaVariants(root)
        self._is_typed = is_typed
        self._checkable: dict[int, Json] = {}

    def problems(self, value: Any, validated: Any, schemas: list[Any], path: str) -> Iterator[str]:
        forms = list({id(form): form for schema in schemas for form in self._variants.of(schema)}.values())
        if getattr(validated, "__pydantic_root_model__", False):
            validated = validated.root
        if isinstance(value, dict):
            yield from self._in_object(value, validated, _of_type(forms, "object"), path)
        elif isinstance(value, list) and (arrays := _of_type(forms, "array")):
            is_parallel = isinstance(validated, list | tuple) and len(validated) == len(value)
            for index, item in enumerate(value):
                members = [member_schema(form, index) for form in arrays]
                yield from self.problems(item, validated[index] if is_parallel else None, members, f"{path}[{index}]")
        elif type(value) in (int, float) and isinstance(validated, _READ_FROM_NUMBERS):
            numbers = _of_type(forms, "integer") + _of_type(forms, "number")
            if numbers and all(self._broken_rules(value, form) for form in numbers):
                yield self._explained(value, numbers[0], path)

    def _in_object(self, value: Json, validated: Any, forms: list[Json], path: str) -> Iterator[str]:
        fields = _fields_of(validated, value)
        written = {key for key, member in value.items() if member is not None}
        if len(forms) > 1 and (fields is not None or not self._is_typed):
            kept = self._declared(value, written, forms) if fields is None else written & fields.keys()
            forms = [form for form in forms if self._has_tags_of(form, value, kept)]
            lost = written - kept
            for form in forms:
                is_meant = self._is_typed or value.keys() >= set(form.get("required", ()))
                if is_meant and not lost.isdisjoint(form.get("properties", ())):
                    yield self._explained(value, form, path)
            if lost and not kept and self._is_typed:
                yield f"{path}: no form of the union has the key {min(lost)!r}"
        for key, member in value.items() if forms else ():
            members = [member_schema(form, key) for form in forms]
            yield from self.problems(member, (fields or {}).get(key), members, f"{path}.{key}")

    def _declared(self, value: Json, keys: set[str], forms: list[Json]) -> set[str]:
        """Those of the keys that are declared by a form for which the value is valid."""
        declared = [keys & form["properties"].keys() if _is_record(form) else keys for form in forms]
        if all(each == keys for each in declared):
            return keys
        valid = [each for form, each in zip(forms, declared, strict=True) if not self._broken_rules(value, form)]
        return set().union(*valid) if valid else keys

    def _has_tags_of(self, form: Json, value: Json, kept: set[str]) -> bool:
        """A constant that the chosen member has read, and that this form does not allow, rules the form out."""
        rules = ((value[key], member_schema(form, key)) for key in kept)
        return all(self._variants.allows(rule, member) for member, rule in rules if self._is_tag(rule))

    def _is_tag(self, rule: Any) -> bool:
        return any("const" in form or "enum" in form for form in self._variants.of(rule))

    def _explained(self, value: Any, form: Json, path: str) -> str:
        found = [path + each.removeprefix("$") for each in self._broken_rules(value, form)]
        return "; ".join(found) or f"{path}: is not a valid {form.get('title', 'value of the form that has its keys')}"

    def _broken_rules(self, value: Any, form: Json) -> list[str]:
        from .validate import Checker

        with suppress(*UNUSABLE):  # pydantic takes patterns that jsonschema does not
            if id(form) not in self._checkable:
                self._checkable[id(form)] = Checker(form).root
            return self._check.problems(value, self._checkable[id(form)])
        return []

    @cached_property
    def _check(self) -> Check:
        from .validate import Check, Checker

        return Check(Checker(self._variants.root).root)


def _of_type(forms: list[Json], kind: str) -> list[Json]:
    return [form for form in forms if kind in types_of(form) or (kind == "object" and "properties" in form)]


def _is_record(form: Json) -> bool:
    return "properties" in form and not form.get("additionalProperties") and "patternProperties" not in form


def _fields_of(validated: Any, value: Json) -> Json | None:
    """A validated object's members by their keys in JSON, or None if it is of no kind that shows them."""
    if isinstance(validated, dict):
        is_renamed = len(validated) == len(value) and not validated.keys() & value.keys()  # such as keys that are ints
        return dict(zip(value, validated.values(), strict=True)) if is_renamed else validated
    kind = type(validated)
    infos = getattr(kind, "__pydantic_fields__", None) or getattr(kind, "model_fields", None)
    if infos is None and dataclasses.is_dataclass(validated):
        infos = {field.name: field.default for field in dataclasses.fields(validated)}
    if infos is None:
        return None
    fields = dict(getattr(validated, "model_extra", None) or {})
    for name, info in infos.items():
        alias = getattr(info, "validation_alias", None)
        for choice in (name, *getattr(alias, "choices", [alias])):
            fields[getattr(choice, "path", [choice])[0]] = getattr(validated, name, None)
    return fields
