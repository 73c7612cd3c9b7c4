"""Describes a vendor's subset of JSON Schema, and what else one endpoint refuses in a schema."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, NamedTuple

STRUCTURE = (
    "type",
    "title",
    "description",
    "enum",
    "items",
    "anyOf",
    "properties",
    "additionalProperties",
    "required",
    "$defs",
    "definitions",
    "$ref",
)
FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")

SchemaRepair = Literal[
    "root_properties",  # a tool's root needs `properties`, even an empty one
    "typed_root",  # a Chat dict's `parameters` may not be `{}`, or absent
    "array_items",  # an array needs `items`
    "object_schemas",  # `true` and `false` are refused as schemas
    "listed_required",  # a required property must be under `properties`
    "complete_branches",  # a union's branches must repeat what their parent says
    "typed_values",  # every property needs a `type`
    "single_types",  # `type` may not be a list
    "plain_enums",  # the values of an enum must be of one type
    "open_objects",  # an object is closed unless it says otherwise
    "no_nullable",  # OpenAPI's `nullable` is refused
    "no_identifiers",  # `$schema` and `$id` are refused
    "bare_refs",  # a `$ref` must point into `$defs`, and have nothing beside it
    "inline_refs",  # a `$ref` is not followed
]


class Dialect:
    """What a vendor enforces under strict tools and schema output. The defaults are the most lenient."""

    keywords: Collection[str] = STRUCTURE
    formats: Collection[str] | None = None
    closed = False  # every object must forbid other properties, and every value must have a type
    all_required = False
    object_root = False
    recursion: Literal["any", "optional", "none"] = "any"
    max_min_items: int | None = None
    max_depth: int | None = None
    max_schemas: int | None = None
    max_properties: int | None = None
    max_optional: int | None = None
    max_unions: int | None = None
    has_lenient_mode = False  # takes any schema, as guidance, when told not to be strict


class SchemaRules(NamedTuple):
    """What one endpoint needs of every schema, strict or not, beyond its wire's rules. The defaults need nothing."""

    repairs: tuple[SchemaRepair, ...] = ()
    """Rewritings that keep a schema's meaning."""
    refused: tuple[str, ...] = ()
    """Keywords that move into the description."""
    refused_when_strict: tuple[str, ...] = ()
    """More of them, where the schema is enforced."""
    refused_patterns: str | None = None
    """A `pattern` in which this expression is found moves into the description."""
    max_count: int | None = None
    """So does a bound on a length or a number of items that is above it."""
    max_number: int | None = None
    """So does a bound on a number that is further from zero."""
    refused_formats: tuple[str, ...] = ()
    """So do these values of `format`."""
    unread: tuple[str, ...] = ()
    """Keywords that the server takes and hides from the model. The description repeats them."""
    recursion: Literal["none"] | None = None
    """Set where a recursive schema cannot be enforced, though the wire's own vendor can."""
