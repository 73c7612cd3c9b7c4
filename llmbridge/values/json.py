"""JSON in and out: fast, safe for lone surrogates, and able to write any value.

pydantic's engine is several times faster than the standard library, and loading it takes longer than all of llmbridge.
So short bodies and errors go through the `standard_` functions.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any, NoReturn

Json = dict[str, Any]
MAX_DEPTH = 201  # the engine's own limit on reading
MAX_VALUES = 5_000_000  # each takes up to a hundred bytes of memory, for as little as two of text
FEW_VALUES_SIZE = 2 * MAX_VALUES  # JSON of up to this length cannot pass that limit
TOO_MANY_VALUES = f"holds more than {MAX_VALUES:,} JSON values"
_COUNTED_PIECE = 1 << 18
_UNCOUNTED_TAIL = FEW_VALUES_SIZE * 19 // 20  # bytes; if few values come before them, they cannot hold too many

_MAX_WRITTEN_DEPTH = 100


@cache
def core() -> ModuleType:
    """pydantic's JSON engine, loaded by the first call that needs it."""
    import pydantic_core

    return pydantic_core


def loads(data: str | bytes) -> Any:
    """Parse JSON, or raise ValueError. Half a surrogate pair becomes U+FFFD."""
    if len(data) > FEW_VALUES_SIZE and has_too_many_values(data):
        raise ValueError(f"it {TOO_MANY_VALUES}")
    try:
        return core().from_json(data, allow_inf_nan=False)
    except (ValueError, TypeError, OSError):  # TypeError: a str with half a pair. OSError: no file can be opened.
        return standard_loads(data)


def standard_loads(data: str | bytes, keep_halves: bool = False) -> Any:
    """As `loads`."""
    text = data if isinstance(data, str) else data.decode(json.detect_encoding(data), "surrogatepass")
    if len(text) > FEW_VALUES_SIZE and has_too_many_values(text):
        raise ValueError(f"it {TOO_MANY_VALUES}")
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    may_be_deep = text.count("[") + text.count("{") >= MAX_DEPTH
    may_hold_halves = not text.isascii() or "\\ud" in text or "\\uD" in text
    if not (may_be_deep or may_hold_halves):
        return value
    mended = replace_lone_surrogates(value, MAX_DEPTH)
    return value if keep_halves else mended


def has_too_many_values(text: str | bytes | bytearray) -> bool:
    """Counts without parsing: each value but the first follows a comma or an opening bracket, outside any string."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    cut = max(0, len(data) - _UNCOUNTED_TAIL)
    marks = sum(data.count(mark, 0, cut) for mark in b",[{")
    if marks + _UNCOUNTED_TAIL // 2 < MAX_VALUES or marks + sum(data.count(mark, cut) for mark in b",[{") < MAX_VALUES:
        return False
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count, is_in_string, last = 1, 0, b""
    for start in range(0, len(data), _COUNTED_PIECE):
        runs = bytes(data[start : start + _COUNTED_PIECE]).split(b'"')
        bare = b"0".join(runs[is_in_string::2]).translate(None, b" \t\r\n")
        is_in_string ^= (len(runs) - 1) % 2
        joined = last + bare + b"0" * is_in_string
        count += sum(map(bare.count, b",[{")) - joined.count(b"[]") - joined.count(b"{}")
        last = joined[-1:]
        if count - (last in (b"[", b"{")) > MAX_VALUES:
            return True
    return False


def count_values(value: Any) -> int:
    """The number of values in parsed JSON. The count stops once it is past MAX_VALUES."""
    count, level = 1, [value]
    while level and count <= MAX_VALUES:
        groups = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        count += sum(map(len, groups))
        level = [item for group in groups for item in group if item and type(item) in (dict, list)]
    return count


def from_numpy(value: Any) -> Any:
    """A number or an array of numpy's as Python's own number or list. Any other value is returned as it is."""
    if not (hasattr(type(value), "__array_interface__") and hasattr(value, "dtype")):
        return value
    if value.dtype.kind == "f" and value.dtype.itemsize != 8:  # by its digits, so that 0.7 does not become 0.699999988
        value = value.astype(str).astype(float)
    elif value.dtype.kind in "mM":  # a time would become a bare count of nanoseconds
        value = value.astype(str)
    return value.tolist()


def write_unknown(value: Any) -> Any:
    """What an encoder writes in place of a value that it does not know, or ValueError."""
    if (plain := from_numpy(value)) is value:
        raise ValueError(f"{type(value).__name__} is not a type that JSON has")
    return plain


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
standard_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def encode(value: Any) -> bytes:
    """Compact JSON, or ValueError. Half a surrogate pair is an error: see `replace_lone_surrogates`."""
    encoded: bytes = core().to_json(value, fallback=write_unknown)
    return encoded


def dumps(value: Any) -> str:
    """Compact JSON of anything that pydantic can serialise, or ValueError."""
    try:
        return encode(value).decode()
    except ValueError:
        return encode(replace_lone_surrogates(value)).decode()


def replace_lone_surrogates(value: Any, depth: int = 300) -> Any:
    """Join the halves of surrogate pairs, and turn a lone half into U+FFFD."""
    if not depth:
        raise ValueError("it is nested too deeply, or contains itself")
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {replace_lone_surrogates(key): replace_lone_surrogates(item, depth - 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [replace_lone_surrogates(item, depth - 1) for item in value]
    return value


def merged(base: Json, changes: Json) -> Json:
    """`base` with `changes` laid over it: dicts merge deeply, and None removes a field."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            below = result.get(key)
            result[key] = merged(below if isinstance(below, dict) else {}, value)
        else:
            result[key] = value
    return result


def without(fields: Json, *names: str) -> Json:
    """The fields that are neither named nor null."""
    return {key: value for key, value in fields.items() if value is not None and key not in names}


def objects(value: object) -> list[Json]:
    """The objects in a list, or none if it is no list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def at(value: Any, *path: str) -> Any:
    """What is at this path of keys, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def nested(path: str, value: Any) -> Json:
    """An object that holds only this value, at a dotted path."""
    name, _, rest = path.partition(".")
    return {name: nested(rest, value) if rest else value}


def type_name(value: object) -> str:
    return f"<{type(value).__name__}>"


def writable(value: Any, describe: Callable[[Any], Any] = type_name) -> Any:
    """What JSON can hold of the value. `describe` gives what stands in for each piece of the rest."""
    ancestors: list[int] = []

    def write(item: Any) -> Any:
        if item is None or type(item) in (bool, int, str):
            return replace_lone_surrogates(item)
        if type(item) is float:
            return item if math.isfinite(item) else None
        if id(item) in ancestors or len(ancestors) > _MAX_WRITTEN_DEPTH:
            return type_name(item)
        ancestors.append(id(item))
        written = write_other(item)
        ancestors.pop()
        return written

    def write_other(item: Any) -> Any:
        if (plain := from_numpy(item)) is not item:
            return write(plain)
        if isinstance(item, Mapping):
            return {replace_lone_surrogates(str(key)): write(each) for key, each in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            return [write(each) for each in item]
        try:
            return write(core().to_jsonable_python(item, fallback=write_rest))
        except Exception:  # bytes that are no text, or a serialiser of the user's own
            return write(vars(item)) if hasattr(item, "__dict__") else type_name(item)

    def write_rest(item: Any) -> Any:
        plain = from_numpy(item)
        return write(describe(item) if plain is item else plain)

    return write(value)
