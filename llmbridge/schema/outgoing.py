"""A schema on its way to one endpoint, with the results kept for the next request."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ..values.json import Json
from .dialect import Dialect, SchemaRules
from .normalize import NormalizedSchema
from .references import followed, is_recursive, references_in, resolve, with_refs_inlined
from .rewrite import is_object, repaired, without_refused, wrapped

if TYPE_CHECKING:
    from .fit import Fitted


class OutputSchema:
    """An output's schema for one endpoint. `told` is the one for an instruction, to which no rules apply."""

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
        """The schema as guidance, and the paths of the keywords that moved into a description."""
        schema, paths = self._relaxed
        return repaired(schema, self._rules), paths

    @cached_property
    def _enforceable(self) -> Enforceable:
        return Enforceable(self._relaxed[0], self._rules)

    def strict(self, dialect: Dialect) -> Fitted:
        return self._enforceable.fitted(dialect)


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


def inlined(schema: Json) -> Json:
    """The schema with its references written out, where that can be done."""
    return with_refs_inlined(schema) if references_in(schema) and not is_recursive(schema) else schema
