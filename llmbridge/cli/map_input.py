"""The input of `llmbridge map`: JSON Lines, a JSON array or CSV, told apart by their content."""

from __future__ import annotations

import csv
import io
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..translation.history.inputs import read_history
from ..translation.templates import Template, unknown_column
from ..values.errors import InvalidRequestError, malformed, short_repr
from .map_csv import Header, find_header
from .map_output import id_key
from .terminal import note

_MAX_ROW_BYTES = 64 << 20
_TOO_LARGE = f"it is over the limit of {_MAX_ROW_BYTES >> 20} MiB for a row"
_CHUNK = 1 << 20
_JSON_HINT = 'Write one JSON object on each line, such as {"id": "a1", "prompt": "Hello."}, or an array of them.'
_CSV_HINT = "Put a cell that holds a separator or a quote in quotes, and write each quote inside it twice."
_ENCODING_HINT = "Save the file as UTF-8, or name its encoding, as in --encoding cp1252."
_TEMPLATE_HINT = 'Say how a row becomes a prompt, as in --template "Label: {text}".'
_ARRAY = re.compile(r'\[\s*[\[\]{"]')
# A comment or a fence above JSON does not make it a CSV, and is reported as a line that is not JSON.
_JSON_LINES = re.compile(r'\{|(#|//|```).*\n\s*(\[\s*)?\{\s*"')
_BLANK = re.compile(r"\s*")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Record = tuple[int, dict[str, Any], Sequence[str]]  # its default id, its fields, and its cells if it is of a CSV


class Row(NamedTuple):
    """One row of the input, with the line on which it begins."""

    line: int
    id: str | int
    messages: Any  # a prompt, a history, or the LlmError of a row that has neither
    fields: dict[str, Any]
    cells: Sequence[str]


class RowFile:
    """The rows of a file, or of standard input where `path` is None.

    It is copied first, so the rows that are sent are those that were checked, and a pipe can be read twice.

    Attributes:
        header: That of a CSV, once `check` has found it.
        columns: The names of a CSV's columns or of all the JSON keys, once `check` has read them.
    """

    def __init__(self, path: Path | None, encoding: str | None, template: str | None, id_column: str | None) -> None:
        self._name = path.name if path else "standard input"
        self._template_text, self._id_column = template, id_column
        self._template: Template | None = None
        self._line = 1  # where the row that is being read begins
        self.header: Header | None = None
        self.columns: list[str] = []
        content: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as original:
            try:
                _copy(original, content)
                content.seek(0)
            except OSError as error:
                error.filename = f"a copy of {self._name} in {tempfile.gettempdir()} (TMPDIR chooses the folder)"
                raise
        self._start = content.read(4)
        self._encoding = encoding or "UTF-8 or UTF-16"
        self._text = io.TextIOWrapper(content, encoding or json.detect_encoding(self._start), errors="surrogateescape")
        self._records = self._json_lines

    def close(self) -> None:
        self._text.close()

    def check(self) -> int:
        """Raise for the first bad line. Gives the number of rows."""
        self._choose_format()
        if self.header:  # a wrong header would be blamed on the rows
            self.columns = self.header.names
            self._check_columns()
        lines: dict[str, int] = {}
        keys: dict[str, None] = {}
        for row in self:
            keys.update(dict.fromkeys(row.fields))
            try:
                if isinstance(row.messages, list):
                    read_history(row.messages)
            except InvalidRequestError as error:
                raise self._fault(error.message) from None
            if first := lines.get(key := id_key(row.id)):
                hint = 'Give each row an id of its own, or number the rows with --id "". One with no id has its number.'
                raise self._fault(f"the id {short_repr(row.id)} is also that of line {first}", hint)
            lines[key] = row.line
        if lines and not self.header:
            self.columns = list(keys)
            self._check_columns()
        return len(lines)

    def _choose_format(self) -> None:
        if self._start in _WORKBOOKS:
            raise InvalidRequestError(f"{self._name} is a workbook or an archive", hint="Save the sheet as CSV.")
        self._text.seek(0)
        try:
            start = self._text.read(_CHUNK).lstrip("\ufeff")
        except UnicodeError:
            raise self._not_text() from None
        if _ARRAY.match(start.lstrip()):
            self._records = self._json_array
        elif start.strip() and not _JSON_LINES.match(start.lstrip()):
            if "\0" in start.partition("\n")[0]:
                raise self._not_text()
            self.header = find_header(start, self._template_text, self._id_column)
            self._records = self._csv_records
            if self.header.has_title:
                note(f"The header is on line {self.header.line}, and what stands above it is not read.")

    def _check_columns(self) -> None:
        try:
            if self._id_column and self._id_column not in self.columns:
                raise unknown_column(self._id_column, self.columns, "--id names")
            if self._template_text is not None:
                Template(self._template_text, self.columns).check(self.columns)
                return
        except InvalidRequestError as error:
            raise InvalidRequestError(f"{self._name}: {error.message}", hint=error.hint) from None
        names = [_plain(name) for name in self.columns] if self.header else self.columns
        if not ("prompt" in names or ("messages" in names and not self.header)):
            message = f"{self._name}: no row has a prompt or messages; its columns are {short_repr(self.columns)}"
            raise InvalidRequestError(message, hint=_TEMPLATE_HINT)
        if names.count("prompt") > 1:
            raise InvalidRequestError(f"{self._name}: two columns are named 'prompt'", hint="Rename one of them.")
        if not self.header and (others := set(names) - {"id", "prompt", "messages", self._id_column}):
            note(f"warning: only id, prompt and messages are read from a row, and not {short_repr(sorted(others))}")

    def __iter__(self) -> Iterator[Row]:
        self._text.seek(0)
        try:
            for record in self._records():
                yield self._row(*record)
        except _Unreadable as error:
            raise self._fault(str(error)) from None
        except json.JSONDecodeError as error:
            raise self._fault(f"it is not valid JSON: {error.msg}, column {error.colno}") from None
        except UnicodeError:
            raise self._not_text() from None
        except csv.Error as error:
            what = _TOO_LARGE if "limit" in str(error) else f"a quote is not closed where its cell ends ({error})"
            raise self._fault(what) from None
        except (ValueError, RecursionError) as error:
            raise self._fault(f"it cannot be read: {error}") from None

    def _row(self, number: int, fields: Any, cells: Sequence[str]) -> Row:
        if self._template_text is not None and not self._template:
            self._template = Template(self._template_text, fields if isinstance(fields, dict) else ())
        try:
            if not isinstance(fields, dict):
                raise malformed("a row", "a JSON object", fields)
            known = {_plain(name): cell for name, cell in fields.items()} if self.header else fields
            given = known.get("id") if self._id_column is None else fields.get(self._id_column or "\0")
            if self.header and given is not None:
                given = given.strip() or None
            id_key(row_id := number if given is None else given)
            if self._template:
                return Row(self._line, row_id, self._template.fill(fields), fields, cells)
            messages = _messages(known.get("prompt"), None if self.header else known.get("messages"))
            return Row(self._line, row_id, messages, fields, cells)
        except InvalidRequestError as error:
            raise _Unreadable(error.message) from None

    def _lines(self) -> Iterator[str]:
        for number, line in enumerate(iter(partial(self._text.readline, _MAX_ROW_BYTES + 1), ""), 1):
            before, self._line = self._line, number
            size = len(line if line.isascii() else line.encode())  # encoding refuses the bytes that were not decoded
            if size - line.endswith("\n") > _MAX_ROW_BYTES:
                raise _Unreadable(_TOO_LARGE)
            self._line = before
            yield line.lstrip("\ufeff")  # files that were joined keep their marks

    def _json_lines(self) -> Iterator[Record]:
        for number, line in enumerate(self._lines(), 1):
            self._line = number
            if line := line.strip():
                yield number, json.loads(line), ()

    def _json_array(self) -> Iterator[Record]:
        """It holds one row at a time, so an array may be as long as a file of lines."""
        text, at, decode = "", 0, json.JSONDecoder().raw_decode
        self._line, number = 1, 0

        def read_more() -> bool:
            nonlocal text, at
            more = self._text.read(max(_CHUNK, len(text) - at))
            text, at = text[at:] + (more if text else more.lstrip("\ufeff")), 0
            return bool(more)

        def move_to(end: int) -> None:
            nonlocal at
            self._line += text.count("\n", at, end)
            at = end

        def peek() -> str:
            while True:
                move_to(blank.end() if (blank := _BLANK.match(text, at)) else at)
                if at < len(text) or not read_more():
                    return text[at : at + 1]

        peek()
        move_to(at + 1)
        while peek() != "]":
            try:
                fields, end = decode(text, at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(text) - 16
                if is_cut and len(text) - at > _MAX_ROW_BYTES:
                    raise _Unreadable(_TOO_LARGE) from None
                if is_cut and read_more():
                    continue
                self._line += error.doc.count("\n", len(error.doc) - len(text) + at, error.pos)
                raise _Unreadable(f"it is not valid JSON: {error.msg}") from None
            if len(text[at:end].encode()) > _MAX_ROW_BYTES:
                raise _Unreadable(_TOO_LARGE)
            yield (number := number + 1), fields, ()
            move_to(end)
            if peek() not in (",", "]"):
                raise _Unreadable("it is not valid JSON: a comma or the array's ] is missing")
            move_to(at + (peek() == ","))
        move_to(at + 1)
        if peek():
            raise _Unreadable("more follows the end of the array")

    def _csv_records(self) -> Iterator[Record]:
        assert self.header is not None
        names, number = self.header.names, 0
        csv.field_size_limit(_MAX_ROW_BYTES)
        lines = self._lines()
        for _ in range(self.header.last_line):
            next(lines)
        reader = self.header.reader(lines)
        self._line = self.header.last_line + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise _Unreadable(f"it has {len(cells)} cells, and the header has {len(names)}")
            cells = (cells + [""] * len(names))[: len(names)]
            is_header_again = len(names) > 1 and cells == self.header.cells  # as in files that were joined
            text = "".join(cells).strip()
            is_closing_fence = self.header.has_title and text == "```"  # of a table that was copied from Markdown
            if text and not (is_header_again or is_closing_fence):
                yield (number := number + 1), dict(zip(names, cells, strict=True)), cells
            self._line = self.header.last_line + reader.line_num + 1

    def _not_text(self) -> InvalidRequestError:
        return self._fault(f"it is not {self._encoding} text", _ENCODING_HINT)

    def _fault(self, what: str, hint: str | None = None) -> InvalidRequestError:
        usual = _CSV_HINT if self.header else _JSON_HINT
        return InvalidRequestError(f"{self._name}, line {self._line}: {what}", hint=hint or usual)


class _Unreadable(Exception):
    """What is wrong with the row that is being read."""


def _plain(name: str) -> str:
    """People write the columns `id` and `prompt` with capitals too."""
    return name.strip().lower()


def _messages(prompt: object, messages: object) -> object:
    prompt, messages = (None if each != each else each for each in (prompt, messages))  # pandas' empty cell is NaN
    if prompt is not None and not isinstance(prompt, str):
        raise malformed("prompt", "a string", prompt)
    if messages is not None and not isinstance(messages, list):
        raise malformed("messages", "a list", messages)
    if not (prompt and prompt.strip()):
        if messages and not _is_empty_turn(messages[-1]):
            return messages
        return InvalidRequestError("the row has no prompt", hint="Give it one, or leave the row out.")
    if messages:
        raise InvalidRequestError("a row must have either prompt or messages, and this has both")
    return prompt


def _is_empty_turn(message: object) -> bool:
    if not (isinstance(message, dict) and message.get("role") == "user" and "content" in message):
        return False
    content = message["content"]
    return not content.strip() if isinstance(content, str) else content is None or content != content


def _copy(original: IO[bytes], copy: IO[bytes]) -> None:
    """It stops inside a row that is too long in any encoding, since a pipe may never end that row."""
    row_size, ends = 0, b""
    while row_size <= 4 * (_MAX_ROW_BYTES + 2) and (chunk := original.read(_CHUNK)):
        copy.write(chunk)
        ends = ends or (b"\n\r}" if b"[" in chunk[:16] else b"\n\r")  # an array may stand on one line
        end = max(map(chunk.rfind, ends))
        row_size = row_size + len(chunk) if end < 0 else len(chunk) - end - 1
