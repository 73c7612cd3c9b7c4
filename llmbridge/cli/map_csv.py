"""CSV as spreadsheets write and read it, for `llmbridge map`."""

from __future__ import annotations

import csv
import io
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..translation.templates import Template
from ..values.errors import InvalidRequestError

_SEPARATORS = ",;\t"
_NO_SEPARATOR = "\x1f"
_ROWS_SEARCHED = 100  # for the header
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?([0-9]+\.)?[0-9]+")
_CUT_SHORT = {"length": "the answer was cut short by its limit of tokens", "content_filter": "the model refused"}


class Header(NamedTuple):
    """A CSV's header, and how the rows under it are written."""

    cells: list[str]
    names: list[str]  # the cells without the spaces around them
    separator: str
    skips_spaces: bool  # after each separator, as people type them
    line: int
    last_line: int
    has_title: bool

    def reader(self, lines: Iterable[str]) -> Any:
        """In a file of one column nothing separates, so a comma is text with or without quotes."""
        separator = self.separator if len(self.cells) > 1 else _NO_SEPARATOR
        return csv.reader(lines, delimiter=separator, skipinitialspace=self.skips_spaces, strict=True)


def find_header(start: str, template: str | None, id_column: str | None) -> Header:
    """The first row that has the columns that are used, under the separator that gives it the most cells.

    Where no row has them all, it is the likeliest row, so that the error can list its columns.
    """

    def missing(header: Header) -> int:
        lacks_id = bool(id_column) and id_column not in header.names
        if template is None:
            return lacks_id + all(name.lower() != "prompt" for name in header.names)
        try:
            return lacks_id + len({*Template(template, header.names).names} - {*header.names})
        except InvalidRequestError:  # the template's own fault is reported later
            return len(template)

    exact = {id_column, *re.findall(r"\{([^{}]*)\}", template or "")}
    rows = [header for separator in _SEPARATORS for header in _possible_headers(start, separator, exact)]
    if not rows:
        return Header([], [], ",", False, 1, start.count("\n"), False)
    rows.sort(key=lambda header: (header.line, -len(header.cells)))
    if fitting := [header for header in rows if not missing(header)]:
        first = fitting[0]
        below = next((header for header in rows if header.line > first.line), first)
        is_title = len(first.cells) == 1 < len(below.cells) and not missing(below)  # one that is also a column's name
        return below if is_title else first
    return min(rows, key=lambda header: (missing(header), sum(map(bool, header.names)) < 2 or header.line > 5))


def _possible_headers(start: str, separator: str, exact: set[str | None]) -> Iterator[Header]:
    lines = io.StringIO(start).readlines()
    reader, line, has_title = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1, False
    with suppress(csv.Error):  # under a wrong separator, a quote may run on
        for cells in itertools.islice(reader, _ROWS_SEARCHED):
            if any(cell.strip(f" {_SEPARATORS}") for cell in cells):
                as_written = next(csv.reader(lines[line - 1 : reader.line_num], delimiter=separator))
                is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in as_written[1:])
                cells = cells if is_spaced else as_written
                names = [cell if cell in exact else cell.strip() for cell in cells]
                yield Header(cells, names, separator, is_spaced, line, reader.line_num, has_title)
                has_title = True
            line = reader.line_num + 1


class Sheet:
    """An output that is a CSV: the input's columns and rows, with the answers beside them.

    Attributes:
        record: The file of JSON Lines that gets each answer as it comes. The CSV is made from it.
    """

    def __init__(self, path: Path, schema: dict[str, Any] | None) -> None:
        self.path = path
        self.record = path.with_name(f"{path.name}.jsonl")
        self._fields = dict.fromkeys((schema or {}).get("properties", ()))
        if path.exists() and not (path.is_file() and (self.record.exists() or not path.stat().st_size)):
            message = f"{path.name} exists, and its record {self.record.name} does not, so it is not overwritten"
            raise InvalidRequestError(message, hint="Choose another --output, or remove the file.")

    def note_fields(self, answer: dict[str, Any]) -> None:
        """A schema need not list the fields that its answers have."""
        if isinstance(parsed := answer.get("parsed"), dict):
            self._fields.update(dict.fromkeys(parsed))

    def write(self, columns: Sequence[str], separator: str, rows: Iterable[tuple[Iterable[Any], Any]]) -> None:
        """Replace the file in one step. Each row is its cells, and its line of the record or None."""
        target = self.path.resolve()
        unfinished = target.with_name(f"{target.name}.part")
        try:
            # Excel reads UTF-8 only after a byte order mark.
            with unfinished.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
                if target.exists():
                    shutil.copymode(target, unfinished)
                writer = csv.writer(file, delimiter=separator)
                writer.writerow(_as_cell(name, separator) for name in (*columns, *self._added_names(columns)))
                for cells, answer in rows:
                    writer.writerow(_as_cell(value, separator) for value in (*cells, *self._added_cells(answer)))
            os.replace(unfinished, target)
        except OSError as error:
            error.filename = error.filename or os.fspath(self.path)  # a full disk names no file
            raise
        finally:
            unfinished.unlink(missing_ok=True)

    def _added_names(self, columns: Sequence[str]) -> list[str]:
        taken, added = {name.strip().casefold() for name in columns}, []
        for name in ("error", *(self._fields or ["text"])):
            while name.casefold() in taken:
                name = f"answer_{name}"
            taken.add(name.casefold())
            added.append(name)
        return [*added[1:], added[0]]

    def _added_cells(self, answer: dict[str, Any] | None) -> list[Any]:
        answer = answer or {"error": {"message": "not answered yet"}}
        error = answer["error"]["message"] if answer.get("error") else _CUT_SHORT.get(answer.get("stop_reason", ""))
        if not self._fields:
            return [answer.get("text"), error]
        parsed = answer.get("parsed")
        return [*(parsed.get(name) if isinstance(parsed, dict) else None for name in self._fields), error]


def _as_cell(value: object, separator: str) -> str:
    """What a spreadsheet would run as a formula gets an apostrophe. A number stays a number."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    is_number = _NUMBER.fullmatch(value if separator == "," else value.replace(",", "."))
    return ("'" if _FORMULA.match(value) and not is_number else "") + value.replace("\0", "\\x00")
