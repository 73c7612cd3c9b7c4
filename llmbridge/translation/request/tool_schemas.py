"""Fits one tool's schema to a target, and takes a call's arguments back to the schema as it was written."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from ...schema.dialect import Dialect, SchemaRules
from ...schema.normalize import NormalizedSchema
from ...schema.outgoing import Enforceable, inlined
from ...schema.restore import decoded, inside_strings, without_added_nulls
from ...schema.rewrite import repaired, with_plain_root, without_refused
from ...schema.walk import UNUSABLE, is_too_deep, memoized, unusable_schema
from ...tools.definition import Tool
from ...values.json import Json
from ...values.parts import ToolCall
from ..repair.calls import portable_name
from ..target import Target

if TYPE_CHECKING:
    from ...schema.fit import Fitted

_NAMES_KEPT = 512


class Fitter:
    """A target's rules for tools' schemas, and the schemas fitted to them. Targets with equal rules share one."""

    def __init__(
        self, rules: SchemaRules, refused_at_root: tuple[str, ...], names: re.Pattern[str] | None, inlines: bool
    ) -> None:
        self.rules = rules
        self.refused_at_root = refused_at_root
        self.argument_names = names
        self.inlines = inlines or "inline_refs" in rules.repairs
        self._unchanged: dict[str, ToolSchema] = {}  # by the tool's name: one comparison is quicker than `memoized`

    def fit(self, tool: Tool, index: int) -> ToolSchema:
        known = self._unchanged.get(tool.name)
        if known is not None and not tool.strict and known.given == tool.parameters:
            return known
        try:
            fitted = memoized(ToolSchema, tool.parameters, self)
        except UNUSABLE as error:
            raise unusable_schema(f"tools[{index}] has a schema that", error) from None
        if fitted.sent is None and not tool.strict:  # equality overlooks the order of keys, which a rewritten one keeps
            if len(self._unchanged) >= _NAMES_KEPT:
                self._unchanged.clear()
            self._unchanged[tool.name] = fitted
        return fitted


_shared_fitter = lru_cache(maxsize=64)(Fitter)


def fitter_for(target: Target) -> Fitter:
    adapter, rules = target.adapter, target.rules.for_schemas("tools")
    refused_at_root = tuple(adapter.refused_at_schema_root)
    return _shared_fitter(rules, refused_at_root, adapter.argument_names, "refs" in target.rules.lacks)


class ToolSchema:
    """One tool's schema, fitted to a target.

    `sent` is None where the schema goes as it was written. A change is a code, a path, and what the target does.
    """

    def __init__(self, given: Json, fitter: Fitter) -> None:
        normalized = NormalizedSchema(given)
        self.given, self._written = normalized.plain, normalized.schema
        self.changes: list[tuple[str, str, str]] = []
        self.argument_names: dict[str, str] = {}
        self._note_relaxed(normalized.unreadable)
        if normalized.schema != normalized.hoisted and not normalized.unreadable:
            self.changes.append(("schema_reshaped", "", "gets the schema in the spelling of draft 2020-12"))
        schema = self._with_object_root(normalized.schema, fitter)
        schema = self._with_arguments_renamed(schema, fitter.argument_names)
        if fitter.inlines:
            schema = self._reshaped(schema, inlined(schema), "needs each $ref written out")
        schema, paths = without_refused(schema, fitter.rules)
        self._note_relaxed(paths)
        self._enforceable = Enforceable({"properties": {}, **schema}, fitter.rules)
        schema = self._reshaped(schema, repaired(schema, fitter.rules), "refuses the schema as it is written")
        if schema == normalized.hoisted and not {"bare_refs", "no_identifiers"}.isdisjoint(fitter.rules.repairs):
            # Hoisting alone made these repairs, so the schema as it was written still needs them.
            self._reshaped(normalized.plain, schema, "needs each $ref to point into $defs")
            self.sent = None if schema == normalized.plain else schema
        else:
            self.sent = None if schema == normalized.hoisted else schema

    def _note_relaxed(self, paths: list[str]) -> None:
        self.changes += [("schema_relaxed", path, "refuses it, so it is in the description") for path in paths]

    def _reshaped(self, before: Json, after: Json, why: str) -> Json:
        if after != before:
            self.changes.append(("schema_reshaped", "", why))
        return after

    def _with_object_root(self, schema: Json, fitter: Fitter) -> Json:
        if refused := [key for key in fitter.refused_at_root if key in schema]:
            schema, moved = with_plain_root(schema)
            why = f"refuses {', '.join(refused)} at the root of a schema"
            self.changes.append(("schema_relaxed" if moved else "schema_reshaped", "", why))
        elif schema.get("type") != "object" and "$ref" not in schema:
            schema = {"properties": {}, **schema, "type": "object"}
        elif "root_properties" in fitter.rules.repairs and "$ref" not in schema:
            schema = {**schema, "properties": schema.get("properties", {})}
        return schema

    def _with_arguments_renamed(self, schema: Json, pattern: re.Pattern[str] | None) -> Json:
        properties = schema.get("properties", {})
        names = {key: portable_name(key) for key in properties if pattern and not pattern.fullmatch(key)}
        if not names:
            return schema
        self.argument_names = names
        self.changes.append(("name_rewritten", "", f"gets the arguments {list(names)} under other names"))
        required = {"required": [names.get(key, key) for key in schema["required"]]} if "required" in schema else {}
        return {**schema, "properties": {names.get(key, key): child for key, child in properties.items()}, **required}

    def strict(self, dialect: Dialect, index: int) -> Fitted:
        """Raises InexpressibleError."""
        try:
            return self._enforceable.fitted(dialect)
        except UNUSABLE as error:
            raise unusable_schema(f"tools[{index}] has a schema that", error) from None

    def written_arguments(self, call: ToolCall, has_added_nulls: bool) -> Json | None:
        """None where the call's own will do."""
        given = _object_in_string(call) if call.error else call.borrow_arguments()
        if given is None:
            return None
        written_names = {sent: key for key, sent in self.argument_names.items()}
        arguments = {written_names.get(key, key): value for key, value in given.items()}
        if not is_too_deep(arguments):
            with suppress(*UNUSABLE):  # the reply is sound, and the check before the tool runs names the fault
                arguments = decoded(arguments, self._written)
                arguments = without_added_nulls(arguments, self._written) if has_added_nulls else arguments
        return arguments if call.error or arguments != given else None


def _object_in_string(call: ToolCall) -> Json | None:
    """The arguments of a call whose only fault is that all of them were encoded twice."""
    with suppress(ValueError):
        inner = inside_strings(call.raw_arguments)
        if isinstance(inner, dict) and call.error == ToolCall(call.id, call.name, call.raw_arguments).error:
            return inner
    return None
