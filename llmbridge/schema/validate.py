"""Checks plain JSON against a schema, with jsonschema. `format` is an annotation, as the standard has it."""

from __future__ import annotations

import math
import re
import reprlib
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from itertools import groupby, islice
from types import SimpleNamespace
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from ..values.json import Json, core, dumps
from .references import resolve
from .walk import MAX_VALUE_DEPTH, SchemaError, is_of, is_too_deep, omit, rewritten, types_of, without_nullable

_MAX_PROBLEMS = 20
_MAX_VISITS = 5000
_PIECE = re.compile(r"\\[pP]\{[\w=]*\}|\\u\{[0-9a-fA-F]{1,6}\}|\\k<\w+>|\\.|\(\?<(?![=!])|\[\^\]|.", re.DOTALL)
_CATEGORIES = {"Letter": "L", "Number": "N", "Mark": "M", "Punctuation": "P", "Symbol": "S", "Separator": "Z"}
_Errors = Iterator[ValidationError]
_Problem = tuple[tuple[str | int, ...], str]  # a path, and what is wrong there


class Checker:
    """A normalized schema, made ready to check values against it or its parts. Threads may share it."""

    def __init__(self, normalized: Json) -> None:
        self.root = rewritten(normalized, _for_jsonschema)

    def problems(self, value: Any) -> list[str]:
        """The first few ways in which the value breaks the schema, each with its path and its keyword."""
        return Check(self.root).problems(value, self.root)


class Check:
    """One use of a schema. It checks each part of a value once for each reference, or a union would be exponential."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._known: dict[tuple[str, int], tuple[Any, list[_Problem] | None]] = {}  # holds the value, for its id
        self._visits: Counter[tuple[str, int]] = Counter()
        # Keywords are given only the validator, so this object rides in the slot for formats, which we do not check.
        self._validator = _Validator(root, registry=Registry(), format_checker=self)

    def problems(self, value: Any, schema: Any) -> list[str]:
        if is_too_deep(value):
            return [f"$: is nested more than {MAX_VALUE_DEPTH} levels deep, which is the limit"]
        try:
            found = _first_problems(self._validator.descend(value, schema))
        except (Unresolvable, re.error) as error:  # met by `unevaluatedProperties`, on its own walk
            raise SchemaError(f"has a $ref or a pattern that cannot be used: {str(error)[:200]}") from None
        except RecursionError:
            self._known.clear()
            return ["$: is nested too deeply to be checked against this schema"]
        return [f"${''.join(map(_step, path))}: {words}" for path, words in found]

    def follow(self, reference: str, value: Any) -> list[_Problem]:
        key = (reference, id(value))
        if key not in self._known:
            self._known[key] = (value, None)
            errors = list(islice(self._validator.descend(value, resolve(reference, self._root)), _MAX_PROBLEMS))
            self._known[key] = (value, _first_problems(errors))
        elif isinstance(value, dict | list):
            self._visits[key] += 1  # `unevaluatedProperties` walks references by itself, on every route
            if self._visits[key] > _MAX_VISITS:
                raise SchemaError(f"reaches {reference!r} by more than {_MAX_VISITS:,} routes, which is the limit")
        found = self._known[key][1]
        if found is None:
            raise SchemaError(f"has the $ref {reference!r}, which leads back to itself with no value in between")
        return found


def _for_jsonschema(schema: Json, path: str) -> Json:
    """Under `$schema`, jsonschema would change to a validator without our keywords."""
    if "$dynamicRef" in schema:
        raise SchemaError("has a $dynamicRef, which is not supported; use $ref")
    schema = without_nullable(omit(schema, "$schema", "$id"))
    if "patternProperties" in schema:  # `unevaluatedProperties` gives these to `re` by itself
        with suppress(re.error):
            schema["patternProperties"] = {_for_python(key): rule for key, rule in schema["patternProperties"].items()}
    return schema


def _step(step: str | int) -> str:
    return f"[{step}]" if isinstance(step, int) else f".{step}"


def _first_problems(errors: Iterable[ValidationError]) -> list[_Problem]:
    return list(dict.fromkeys((tuple(error.path), _words(error)) for error in islice(errors, _MAX_PROBLEMS)))


def _words(error: Any) -> str:
    """jsonschema's own messages quote the whole value, and seldom name the keyword."""
    keyword, argument = error.validator, error.validator_value
    if keyword in ("$ref", "required", "additionalProperties"):  # ours
        return str(error.message)
    if keyword is None:
        return "is not allowed"
    if keyword == "type":
        return f"must be of type {' or '.join(types_of(error.schema))}"
    if keyword in ("enum", "const"):
        return f"must be one of {dumps(argument if keyword == 'enum' else [argument])[:2000]} ({keyword})"
    if keyword in ("anyOf", "oneOf") and error.context:
        nearest = max(error.context, key=lambda each: len(each.path))
        detail = f"{''.join(map(_step, nearest.path))} {_words(nearest)}".strip()
        return f"matches none of the forms in {keyword} (in one, {detail[:300]})"
    if keyword == "oneOf":
        return "must match exactly one of the forms in oneOf"
    if keyword.startswith(("dependen", "unevaluated")):
        return f"breaks {keyword}: {error.message[:300]}"
    name = f" in the name {reprlib.repr(error.instance)}" if "propertyNames" in error.schema_path else ""
    return f"breaks {keyword} {dumps(argument)[:300]}{name}"


def _ref(validator: Any, reference: str, value: Any, schema: Json) -> list[ValidationError]:
    return [ValidationError(words, path=path) for path, words in validator.format_checker.follow(reference, value)]


def _required(validator: Any, names: list[str], value: Any, schema: Json) -> _Errors:
    if isinstance(value, dict):
        yield from (ValidationError("is required", path=[name]) for name in names if name not in value)


def _enum(validator: Any, allowed: list[Any], value: Any, schema: Json) -> _Errors:
    """jsonschema compares in Python, which is slow for a long list of strings."""
    if not (value in allowed if isinstance(value, str) else _identity(value) in map(_identity, allowed)):
        yield ValidationError("is not listed")


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> _Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("does not match")


def _pattern_properties(validator: Any, rules: Json, value: Any, schema: Json) -> _Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], rule, path=name)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Json) -> _Errors:
    listed, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for name in value if isinstance(value, dict) else ():
        if name in listed or any(_matches(pattern, name) for pattern in patterns):
            continue
        if rule is False:
            yield ValidationError("is not allowed (additionalProperties)", path=[name])
        else:
            yield from validator.descend(value[name], rule, path=name)


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> _Errors:
    """By the digits as written: in floats, 19.99 is no multiple of 0.01."""
    if is_of(value, "number") and (value in (math.inf, -math.inf) or Fraction(str(value)) % Fraction(str(step))):
        yield ValidationError("is no multiple")


def _unique_items(validator: Any, is_wanted: bool, value: Any, schema: Json) -> _Errors:
    """jsonschema compares every pair of objects."""
    if is_wanted and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
        yield ValidationError("has an item twice")


def _identity(value: Any) -> object:
    """Equal where JSON values are equal; Python alone would take true for 1."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    return tuple(map(_identity, value)) if isinstance(value, list) else (type(value) is bool, value)


def _matches(pattern: str, text: str) -> bool:
    return bool(_matcher(pattern)(text))


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], object]:
    """pydantic's engine takes linear time and knows `\\p{L}`. Python's has lookaround and backreferences."""
    try:
        matcher: Callable[[str], bool] = core().SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    except (core().SchemaError, UnicodeError):
        pass
    else:
        return matcher
    try:
        return re.compile(_for_python(pattern)).search
    except (re.error, OverflowError, RecursionError):
        raise SchemaError(f"has the pattern {pattern!r}, which is not a regular expression") from None


def _for_python(pattern: str) -> str:
    """A schema's pattern, which is written for JavaScript, in the spelling of `re`."""
    pieces = []
    is_in_class = False
    for piece in _PIECE.findall(pattern):
        if piece[:3] in (r"\p{", r"\P{"):
            ranges = _ranges(piece[3:-1].rpartition("=")[2], is_negated=piece[1] == "P")
            piece = ranges if is_in_class else f"[{ranges}]"
        elif piece.startswith(r"\u{"):
            piece = rf"\U{piece[3:-1]:0>8}"
        elif piece.startswith(r"\k<"):
            piece = f"(?P={piece[3:-1]})"
        elif is_in_class:
            is_in_class = not piece.endswith("]") or piece == r"\]"
            piece = r"\[" if piece == "[" else piece
        else:
            is_in_class = piece == "["
            piece = {"(?<": "(?P<", "[^]": r"[\s\S]"}.get(piece, piece)
        pieces.append(piece)
    return "".join(pieces)


def _ranges(name: str, is_negated: bool) -> str:
    """The inside of a character class for a Unicode category."""
    prefix = _CATEGORIES.get(name, name)
    runs = _category_runs()
    if not any(category.startswith(prefix) for category, _ in runs):
        raise re.error(f"unknown category {name}")
    return "".join(span for category, span in runs if category.startswith(prefix) != is_negated)


@cache
def _category_runs() -> list[tuple[str, str]]:
    runs, start = [], 0
    for category, members in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(members))
        runs.append((category, rf"\U{start:08x}-\U{end - 1:08x}"))
        start = end
    return runs


_extend: Any = validators.extend
_Validator = _extend(
    Draft202012Validator,
    {
        "$ref": _ref,
        "additionalProperties": _additional_properties,
        "dependencies": Draft7Validator.VALIDATORS["dependencies"],
        "enum": _enum,
        "format": lambda *_: (),
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "required": _required,
        "uniqueItems": _unique_items,
    },
    # jsonschema's own looks types up in Rust, which turns a RecursionError into a panic.
    type_checker=SimpleNamespace(is_type=is_of),
)
