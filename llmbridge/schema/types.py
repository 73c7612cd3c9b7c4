"""Python types as JSON Schema, through pydantic. It stands apart so that a schema given as a dict loads no pydantic."""

from __future__ import annotations

from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from ..values.json import Json

UNSUPPORTED_TYPE = (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError, NameError)


class _ForModels(GenerateJsonSchema):
    """pydantic's schema generator, less what a model has no use for."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it would repeat the name, at the cost of tokens


def schema_of(adapter: pydantic.TypeAdapter[Any]) -> Json:
    return adapter.json_schema(schema_generator=_ForModels)


def explain(error: pydantic.ValidationError) -> str:
    """Each problem with its place, in words for a model to act on."""
    found = error.errors(include_url=False, include_input=False)
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in found[:20])
