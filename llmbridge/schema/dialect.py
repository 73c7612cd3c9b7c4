"""The description of a vendor's subset of JSON Schema."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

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
