"""Repairs for a refusal that names a tool, a schema, the tool choice or the form of the output."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from ...adapters.fields import inner
from ...catalog.rules import DropField, LimitOutput, LimitSchema, LimitToolChoice, LimitToolNames, Rule
from ...catalog.schema_rules import LOOKAROUND, PORTABLE_TOOL_NAMES
from ...schema.dialect import SchemaRepair
from ...tools.definition import Tool
from ...values.json import Json
from ..request.rules import takes_no_arguments
from .reading import Refusal, Repair, SchemaGuess, objects_in
from .vocabulary import (
    DUPLICATE,
    MISSING,
    OUTPUT_FORMAT,
    PATH_OF_A_TURN,
    REASONING,
    TOOL_CHOICE,
    TOOLS,
    UNKNOWN,
    UNSUPPORTED,
    any_of,
    spelled,
)

# The fault is inside a schema. "Schema" alone is not enough, since it is also in the name of an output format.
_INSIDE_A_SCHEMA = any_of(
    *(r"\bproperties\b", r"\.parameters", r"\$(ref|defs)", "grammar", "keyword", "too many states"),
    *("input_?schema", "function_?declaration", "parameters_?json"),
    r"(invalid|unsupported|malformed|compil\w{1,5}|convert\w{0,3}) (\w+ ){0,2}schemas?\b(?! is)",
    r"\bschemas?\b.{0,60}(exceed|nest|recursi)",
    r"\bschemas?:? (is (invalid|too)|for|must|error|validation|contains|has|conversion|missing|too)",
)
# What only a server that enforces the schema asks of it.
_STRICT_DEMANDS = any_of(
    spelled("additional_properties") + ".{0,40}(false|required)",
    "including every key",
    "too (complex|large)",
    "too many(?! states)",
    "nesting|depth",
)
_TOOL_NAME = r"(function|tools?)\S{0,24}[. ]name"
_MALFORMED = any_of("pattern", "match", "long", "length", "characters", "must (be|start)", "invalid")
# Keywords that only narrow a value. In the description, the model still reads them.
_CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"),
    *("format", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "default", "examples"),
    *("propertyNames", "patternProperties", "contains", "minContains", "maxContains", "dependentRequired", "not"),
    *("dependentSchemas", "unevaluatedProperties", "contentEncoding", "contentMediaType", "discriminator"),
    *("const", "if", "then", "else", "deprecated", "readOnly", "writeOnly", "$comment", "example"),
)
_STRUCTURAL = ("additionalProperties", "title", "prefixItems", "oneOf", "allOf", "anyOf", "enum")
# Each rewriting keeps a schema's meaning, and stands with the words that call for it.
_REWRITINGS: dict[SchemaRepair, str] = {
    "inline_refs": r"\$ref|\$defs|reference|definitions",
    "array_items": r"\bitems\b",
    "root_properties": r"missing.{0,20}properties|properties.{0,20}(missing|required|empty)",
    "typed_root": r"\btype\b",
    "listed_required": r"\brequired\b",
    "typed_values": r"\btype\b",
    "single_types": r"\btype\b",
    "plain_enums": r"\benum\b",
    "object_schemas": r"\bbool(ean)?\b",
    "complete_branches": r"any_?of",
    "no_nullable": "nullable",
    "no_identifiers": r"\$(schema|id)\b",
}
_LARGEST_COUNT = 1000  # a grammar repeats its rule so many times
_LARGEST_NUMBER = 2**53


def is_about_a_schema(refusal: Refusal) -> bool:
    has_schemas = refusal.request.tools or (refusal.request.output and refusal.request.output.schema)
    if refusal.says(PATH_OF_A_TURN) and not refusal.says("tool|function|format"):
        return False  # the schema is the server's own, for a request
    return bool(has_schemas) and (
        refusal.says(_INSIDE_A_SCHEMA) or (refusal.says("schema") and bool(_named_keywords(refusal)))
    )


def _nodes(refusal: Refusal) -> list[Json]:
    request = refusal.request
    schemas = [tool.parameters for tool in request.tools if isinstance(tool, Tool)]
    return list(objects_in([*schemas, request.output and request.output.schema]))


def _named_keywords(refusal: Refusal) -> list[str]:
    used = {key for node in _nodes(refusal) if "type" in node or "anyOf" in node or "oneOf" in node for key in node}
    known = (*_CONSTRAINTS, *_STRUCTURAL, *sorted(key for key in used if key.startswith("x-")))
    # "Pattern" and "format" are plain words, but beside a schema they are rarely anything else.
    plain = [
        key for key in ("pattern", "format", "minimum", "maximum") if refusal.blames(rf"(?<![.])(?<!response ){key}")
    ]
    return [
        key for key in known if key in used and (key in plain or (refusal.names(key) and key not in ("not", "format")))
    ]


def for_schemas(refusal: Refusal) -> Iterator[Repair]:
    """What the error names comes first. After that, the least that may help, and then more."""
    request = refusal.request
    of_tools = bool(request.tools) and refusal.says("tool|function")
    of_output = request.output is not None and (refusal.blames(OUTPUT_FORMAT) or not request.tools)
    on: Literal["tools", "output", "both"] = "both" if of_tools == of_output else "tools" if of_tools else "output"
    unenforced: list[Rule] = [] if on == "output" else [LimitOutput("strict_tools")]
    unenforced += [] if on == "tools" else [LimitOutput("native_schema")]

    formats = {node["format"] for node in _nodes(refusal) if type(node.get("format")) is str}
    yield (LimitSchema(on, refused_formats=sorted(each for each in formats if refusal.names(each))),)
    if refusal.says("look-?(ahead|behind|around)|regex|perl syntax"):
        yield (LimitSchema(on, refused_patterns=LOOKAROUND),)
    if refusal.says(_STRICT_DEMANDS):
        yield SchemaGuess(unenforced)
    named = _named_keywords(refusal)
    yield tuple(LimitSchema(on, refused=[key]) for key in named if key in _CONSTRAINTS or key.startswith("x-"))
    yield tuple(LimitSchema(on, repairs=(name,)) for name, words in _REWRITINGS.items() if refusal.says(words))
    yield tuple(LimitSchema(on, refused=[key]) for key in named)

    steps: list[Rule] = [LimitSchema(on, max_count=_LARGEST_COUNT), LimitSchema(on, max_number=_LARGEST_NUMBER)]
    steps += [
        LimitSchema(on, refused_patterns=LOOKAROUND),
        *(LimitSchema(on, repairs=(each,)) for each in _REWRITINGS),
    ]
    yield SchemaGuess(steps)
    steps += [LimitSchema(on, refused=[key]) for key in _CONSTRAINTS]
    yield SchemaGuess(steps)
    yield SchemaGuess(unenforced)
    yield SchemaGuess((*steps, *unenforced))


def for_tool_fields(refusal: Refusal) -> Iterator[Repair]:
    if refusal.names("strict") or refusal.blames("strict (mode|tools?|function)"):
        if not refusal.blames(OUTPUT_FORMAT):
            is_about_these = refusal.says("too many", "mixed", _INSIDE_A_SCHEMA) and not refusal.says(UNKNOWN)
            yield (SchemaGuess if is_about_these else tuple)([LimitOutput("strict_tools")])
            yield LimitOutput("strict_tools"), DropField("tools.*.strict", lossy=False)
        yield DropField("response_format.json_schema.strict"), DropField("text.format.strict")
    if refusal.says(_TOOL_NAME) and refusal.says(_MALFORMED) and not refusal.says(DUPLICATE):
        yield (PORTABLE_TOOL_NAMES,)
    tools = [tool for tool in refusal.request.tools if isinstance(tool, Tool)]
    if refusal.says("reserved", rf"\bnames?\b.{{0,40}}{UNSUPPORTED}") and refusal.blames(TOOLS):
        reserved = [tool.name for tool in tools if refusal.says(rf"[\['\"`]{re.escape(tool.name.lower())}[\]'\"`]")]
        yield tuple(LimitToolNames(f"(?!{re.escape(name)}$).+") for name in reserved)
    has_bare_tool = any(map(takes_no_arguments, tools))
    if has_bare_tool and refusal.names("parameters") and refusal.blames(TOOLS) and refusal.says(MISSING):
        yield (LimitSchema("tools", ("root_properties", "typed_root")),)


def for_tool_choice(refusal: Refusal) -> Iterator[Repair]:
    if not refusal.blames(TOOL_CHOICE):
        return
    if not refusal.says(UNKNOWN):
        if refusal.blames(REASONING):
            yield (LimitToolChoice("required", "reasoning"),)
        # Where only the name is refused, sending that one tool and demanding a call does the same.
        if not refusal.blames(REASONING, "any", "forced?", "forcing") and not refusal.says(r"only.{0,12}auto"):
            yield (LimitToolChoice("named"),)
        yield (LimitToolChoice("required_unnamed"),)
        yield (LimitToolChoice("required"),)
    yield (LimitToolChoice("field"),)


def for_output(refusal: Refusal) -> Iterator[Repair]:
    is_named = (
        refusal.blames(OUTPUT_FORMAT)
        or refusal.param == "format"
        or ("format" in refusal.body and refusal.names("format"))
    )
    output = refusal.request.output
    written = inner(refusal.body, "response_format") or inner(inner(refusal.body, "text"), "format")
    if not (is_named and (output or written.get("type") == "json_object")):  # an SDK's JSON mode goes as written
        return
    if refusal.blames(TOOLS):
        yield (LimitOutput("schema_with_tools"),)
    is_whole_field = refusal.says(UNKNOWN) and not refusal.says("json|type")
    if not is_whole_field:
        yield (LimitOutput("native_schema"),)
    if is_whole_field or refusal.says(UNSUPPORTED) or output is None or output.schema is None:
        yield LimitOutput("native_schema"), LimitOutput("json_mode")
