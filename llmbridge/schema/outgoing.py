"""A schema or a Python type on its way to one endpoint, with the results kept for the next request."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from ..values.json import Json
from .dialect import Dialect, SchemaRules
from .normalize import NormalizedSchema
from .references import followed, is_recursive, references_in, resolve, with_refs_inlined
from .rewrite import is_object, repaired, without_refused, wrapped

if TYPE_CHECKING:
    from .fit import Fitted

UNSUPPORTED_TYPE = (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError, NameError)


def inlined(schema: Json) -> Json:
    """The schema with its references written out, where that can be done."""
    return with_refs_inlined(schema) if references_in(schema) and not is_recursive(schema) else schema


class Enforceable:
    """A schema that is fitted once to each dialect."""

    def __init__(self, schema: Json, rules: SchemaRules) -> None:
        self._schema, self._rules = schema, rules
        self._fits: dict[Dialect, Fitted | str] = {}

    def fitted(self, dialect: Dialect) -> Fitted:
        """Raises InexpressibleError."""
        from .fit import Fitted, InexpressibleError

        if dialect not in self._fits:
            try:
                fitted = Fitted(self._schema, dialect, self._rules)
                fitted.schema = repaired(fitted.schema, self._rules)  # fitting adds unions, which have rules too
                self._fits[dialect] = fitted
            except InexpressibleError as why:
                self._fits[dialect] = str(why)
        if isinstance(result := self._fits[dialect], str):
            raise InexpressibleError(result)
        return result


class OutputSchema:
    """`told` is the schema for an instruction, to which no endpoint's rules apply."""

    def __init__(self, given: Json, rules: SchemaRules, needs_object: bool, needs_inlining: bool) -> None:
        self._rules = rules
        self.normalized = NormalizedSchema(given)
        schema = self.normalized.schema
        for reference in references_in(schema):
            resolve(reference, schema)  # no answer could be checked, so none is paid for
        self.is_wrapped = needs_object and not is_object(schema)
        schema = wrapped(schema) if self.is_wrapped else schema
        self.told = inlined(schema) if needs_inlining else schema

    @cached_property
    def _relaxed(self) -> tuple[Json, list[str]]:
        return without_refused(followed(self.told, self.told), self._rules)

    @cached_property
    def lenient(self) -> tuple[Json, list[str]]:
        """The schema as guidance, and the places of the keywords that moved into a description."""
        schema, places = self._relaxed
        return repaired(schema, self._rules), places

    @cached_property
    def _enforceable(self) -> Enforceable:
        return Enforceable(self._relaxed[0], self._rules)

    def strict(self, dialect: Dialect) -> Fitted:
        return self._enforceable.fitted(dialect)


class _ForModels(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it would repeat the name, at the cost of tokens


def schema_of(adapter: pydantic.TypeAdapter[Any]) -> Json:
    return adapter.json_schema(schema_generator=_ForModels)


def explain(error: pydantic.ValidationError) -> str:
    """Each problem with its place, in words for a model to act on."""
    found = error.errors(include_url=False, include_input=False)
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in found[:20])
