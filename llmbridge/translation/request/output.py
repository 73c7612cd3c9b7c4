"""Structured output: how a value is asked for on a target, and how it is read from the reply."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ...adapters.base import OutputFormat
from ...schema.dialect import Dialect
from ...schema.extract import find_answer, unfinished_answer
from ...schema.fit import InexpressibleError, joint_size
from ...schema.outgoing import OutputSchema
from ...schema.restore import SchemaVariants, without_added_nulls
from ...schema.rewrite import WRAPPER_KEY
from ...schema.walk import MAX_VALUE_DEPTH, UNUSABLE, is_too_deep, memoized, unusable_schema
from ...values.errors import InvalidRequestError, malformed
from ...values.forms.blocks import need
from ...values.json import FEW_VALUES_SIZE, Json, core, dumps, has_too_many_values
from ...values.messages import ChatMessage
from ...values.parts import Text
from ..report import AdjustmentLog
from ..target import Target
from .toolset import Toolset

_ANY_JSON = "Answer with one JSON value and nothing else."
_BY_SCHEMA = "Give your final answer as one JSON value, and nothing else, that matches this JSON Schema:\n"


class OutputSpec:
    """A `response_format`, read from any of its forms. With a `validator`, it is a Python type."""

    def __init__(self, schema: Json | None, name: object = None, strict: bool = True, validator: Any = None) -> None:
        self.schema = schema
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", str(name or (schema or {}).get("title") or "output"))[:64]
        self.strict = strict
        self.validator = validator
        self.description: str | None = None


def read_response_format(given: Any) -> OutputSpec | None:
    if isinstance(given, str):
        if given != "json":
            raise malformed("response_format", 'a type, a JSON Schema or "json"', given)
        return OutputSpec(None)
    if not isinstance(given, Mapping):
        try:
            hash(given)
        except TypeError:
            return _read_type.__wrapped__(given, "")
        return _read_type(given, repr(given))
    kind = given.get("type")
    if kind in ("text", "json_object"):
        return OutputSpec(None) if kind == "json_object" else None
    is_wrapper = kind is None and any(isinstance(given.get(key), dict) for key in ("schema", "json_schema"))
    if kind != "json_schema" and not is_wrapper:
        return OutputSpec(dict(given))
    fields = given["json_schema"] if isinstance(given.get("json_schema"), dict) else dict(given)
    spec = OutputSpec(
        need(fields, "schema", dict, "response_format.json_schema."), fields.get("name"), bool(fields.get("strict"))
    )
    spec.description = fields.get("description")
    return spec


@lru_cache(maxsize=128)
def _read_type(kind: Any, spelling: str) -> OutputSpec:
    """`spelling` keeps `A | B` and `B | A` apart in the cache."""
    import pydantic

    from ...schema.types import UNSUPPORTED_TYPE, schema_of

    try:
        validator: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
        return OutputSpec(schema_of(validator), getattr(kind, "__name__", None), validator=validator)
    except UNSUPPORTED_TYPE as error:
        why = str(error).partition("\n")[0]
        raise InvalidRequestError(f"response_format {kind!r} has no JSON Schema: {why}") from None


class OutputPlan:
    """How one target is asked for a value, by a `format`, an `instruction` or both, and how the value is read."""

    def __init__(self, spec: OutputSpec, target: Target, toolset: Toolset, report: AdjustmentLog) -> None:
        self._spec, self._toolset = spec, toolset
        self._schema: OutputSchema | None = None
        self.is_wrapped = self._adds_nulls = False
        lacks = target.rules.lacks
        may_constrain = not (toolset.tools and "schema_with_tools" in lacks)
        has_json_mode = may_constrain and "json_mode" not in lacks
        is_searching = toolset.search and toolset.search.tool  # OpenAI refuses that in JSON mode
        self.format = OutputFormat() if has_json_mode and not is_searching else None
        self.instruction: str | None = _ANY_JSON  # OpenAI's JSON mode also demands the word
        if spec.schema is None:
            return
        dialect, rules = target.adapter.dialect, target.rules.for_schemas("output")
        is_native = may_constrain and "native_schema" not in lacks
        needs_object = bool(dialect and dialect.object_root)
        try:
            schema = memoized(OutputSchema, spec.schema, rules, needs_object, "refs" in lacks)
            native = self._native(schema, dialect, target, report) if dialect and is_native else None
        except UNUSABLE as error:
            raise unusable_schema("response_format", error) from None
        for location in schema.normalized.unreadable:
            report.add("schema_relaxed", f"response_format{location}", "it is not valid, so it is in the description")
        self._schema, self.is_wrapped = schema, schema.is_wrapped
        self.format = native or self.format
        told = native.schema if native else schema.told
        self.instruction = None if native and "reads_schema" not in lacks else _BY_SCHEMA + dumps(told)

    @property
    def form(self) -> list[bool]:
        """How the value was asked for, which a reply that is read again later must be read by."""
        return [self.is_wrapped, self._adds_nulls]

    @form.setter
    def form(self, form: list[bool]) -> None:
        self.is_wrapped, self._adds_nulls = form

    def _native(
        self, schema: OutputSchema, dialect: Dialect, target: Target, report: AdjustmentLog
    ) -> OutputFormat | None:
        spec = self._spec
        sent, relaxed = schema.lenient
        is_enforced = spec.strict or not dialect.has_lenient_mode
        try:
            if is_enforced:
                fitted = schema.strict(dialect)
                joint_size(fitted, self._toolset.strict_size, dialect)
                sent, relaxed, self._adds_nulls = fitted.schema, [*relaxed, *fitted.relaxed], fitted.adds_nulls
        except InexpressibleError as why:
            report.add("schema_reshaped", "response_format", f"{target.name} is told it and cannot enforce it: {why}")
            if not dialect.has_lenient_mode:
                return None
            is_enforced = False
        for location in relaxed:
            why_moved = f"{target.name} refuses it, so it is in the description"
            report.add("schema_relaxed", f"response_format{location}", why_moved)
        return OutputFormat(sent, spec.name, is_enforced, spec.description)

    def read(self, message: ChatMessage) -> Any:
        """The validated value, or a ValueError that tells the model what is wrong."""
        blocks = [part.text for part in message.parts if type(part) is Text]
        if self._schema is None:
            return find_answer(blocks, lambda value: isinstance(value, dict | list))[0]
        try:
            return self._read(blocks, self._schema)
        except UNUSABLE as error:
            raise unusable_schema("response_format", error) from None

    def _read(self, blocks: list[str], schema: OutputSchema) -> Any:
        normalized, validator = schema.normalized, self._spec.validator
        variants = SchemaVariants(normalized.schema)
        written, text = find_answer(blocks, lambda value: variants.allows(normalized.schema, self._unwrapped(value)))
        value = self._unwrapped(written)
        if self._adds_nulls:
            if is_too_deep(value):
                raise ValueError(f"the answer is nested more than {MAX_VALUE_DEPTH} levels deep, which is the limit")
            value = without_added_nulls(value, normalized.schema)
        if validator is None:
            if found := normalized.problems(value):
                raise ValueError("; ".join(found))
            return value
        from pydantic import ValidationError

        from ...schema.types import explain

        try:
            validated = validator.validate_json(text if value == written and text.isascii() else dumps(value))
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        if normalized.has_union:
            from ...schema.unions import union_problems

            if found := union_problems(value, normalized.schema, validated):
                raise ValueError(found[0])
        return validated

    def _unwrapped(self, value: Any) -> Any:
        is_wrapper = self.is_wrapped and isinstance(value, dict) and value.keys() == {WRAPPER_KEY}
        return value[WRAPPER_KEY] if is_wrapper else value


def read_unfinished(text: str, plan: OutputPlan | None) -> Any:
    """The plain JSON in an answer so far, or None."""
    if len(text) > FEW_VALUES_SIZE and has_too_many_values(text):
        return None
    try:
        value = core().from_json(unfinished_answer(text), allow_partial="trailing-strings")
    except ValueError:
        return None
    is_wrapper = plan and plan.is_wrapped and isinstance(value, dict) and value.keys() <= {WRAPPER_KEY}
    return value.get(WRAPPER_KEY) if is_wrapper else value
