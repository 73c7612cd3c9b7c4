"""The input of `llmbridge map`: a JSON object on each line."""

from __future__ import annotations

import io
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..translation.history.inputs import read_history
from ..values.errors import InvalidRequestError, malformed, shown
from .terminal import note

_MAX_ROW_BYTES = 64 << 20
_TOO_LARGE = f"it is over the limit of {_MAX_ROW_BYTES >> 20} MiB for a row"
_KEYS = {"id", "prompt", "messages"}
_FORM = 'Write one JSON object on each line, such as {"id": "a1", "prompt": "Hello."}.'


class Row(NamedTuple):
    line: int
    id: str | int
    messages: Any
    other_keys: set[str]


def id_key(given: object) -> str:
    """What tells ids apart. Tools rewrite 7 as "7" or 7.0, and that must not make a row new."""
    if isinstance(given, float) and given.is_integer():
        return str(int(given))
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise malformed("id", "a string or a whole number", given)
    return str(given)


class RowFile:
    """It is copied first, so the rows that are sent are those that were checked, and a pipe can be read twice."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        content: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        with path.open("rb") as original:
            try:
                _copy(original, content)
                content.seek(0)
            except OSError as error:
                error.filename = f"a copy of {path.name} in {tempfile.gettempdir()} (TMPDIR chooses the folder)"
                raise
        self._text = io.TextIOWrapper(content, json.detect_encoding(content.read(4)), errors="surrogateescape")

    def close(self) -> None:
        self._text.close()

    def check(self) -> dict[str, int]:
        """Raise for the first bad line. Gives each row's line by its id's key."""
        lines: dict[str, int] = {}
        other_keys: set[str] = set()
        for row in self:
            other_keys |= row.other_keys
            try:
                if not read_history(row.messages).messages:
                    raise InvalidRequestError("messages is empty")
            except InvalidRequestError as error:
                raise self._fault(row.line, error.message) from None
            if (first := lines.setdefault(id_key(row.id), row.line)) != row.line:
                hint = "Give each row an id of its own. A row with no id has its line's number."
                raise self._fault(row.line, f"the id {shown(row.id)} is also that of line {first}", hint)
        if other_keys:
            note(f"warning: only id, prompt and messages are read from a row, and not {shown(sorted(other_keys))}")
        return lines

    def __iter__(self) -> Iterator[Row]:
        self._text.seek(0)
        number = 0
        try:
            for number, line in enumerate(iter(partial(self._text.readline, _MAX_ROW_BYTES + 1), ""), 1):
                if _size(line) > _MAX_ROW_BYTES:
                    raise InvalidRequestError(_TOO_LARGE)
                if line := line.lstrip("\ufeff").strip():  # files that were joined keep their marks
                    yield _read_row(number, line)
        except InvalidRequestError as error:
            raise self._fault(number, error.message) from None
        except json.JSONDecodeError as error:
            raise self._fault(number, f"it is not valid JSON: {error.msg}, column {error.colno}") from None
        except UnicodeError:
            raise self._fault(number, "it is neither UTF-8 nor UTF-16 text", "Save the file as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise self._fault(number, f"it cannot be read: {error}") from None

    def _fault(self, line: int, what: str, hint: str = _FORM) -> InvalidRequestError:
        return InvalidRequestError(f"{self._name}, line {line}: {what}", hint=hint)


def _copy(original: IO[bytes], copy: IO[bytes]) -> None:
    """It stops inside a line that is too long in any encoding, since a pipe may never end that line."""
    line_size = 0
    while line_size <= 4 * (_MAX_ROW_BYTES + 2) and (chunk := original.read(1 << 20)):
        copy.write(chunk)
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        line_size = line_size + len(chunk) if end < 0 else len(chunk) - end - 1


def _size(line: str) -> int:
    """The line's bytes in UTF-8, less its end."""
    return len(line if line.isascii() else line.encode(errors="replace")) - line.endswith("\n")


def _read_row(number: int, line: str) -> Row:
    fields = json.loads(line.encode())  # encoding refuses the bytes that could not be decoded
    if not isinstance(fields, dict):
        raise malformed("a row", "a JSON object", fields)
    prompt, messages, given_id = fields.get("prompt"), fields.get("messages"), fields.get("id")
    if (prompt is None) == (messages is None):
        raise InvalidRequestError(f"a row must have either prompt or messages; its keys are {shown(list(fields))}")
    if messages is None and not (isinstance(prompt, str) and prompt.strip()):
        raise malformed("prompt", "a string that is not empty", prompt)
    if prompt is None and not isinstance(messages, list):
        raise malformed("messages", "a list", messages)
    row = Row(number, number if given_id is None else given_id, prompt or messages, fields.keys() - _KEYS)
    id_key(row.id)
    return row
