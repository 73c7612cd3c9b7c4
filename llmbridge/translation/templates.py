"""Prompts made from a template and the rows of a table. Data frames are known by their shape, and never imported."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ..values.base import Value
from ..values.errors import InvalidRequestError, LlmError, did_you_mean, malformed, short_repr
from ..values.json import from_numpy

_BRACES = "Write {{ and }} for braces that are text."
_ROWS_SEARCHED = 1000  # of an iterator, for a column that its first rows lack


class Template:
    """A text in which `{name}` stands for a row's cell.

    Attributes:
        names: The columns that it uses, each once.
    """

    def __init__(self, text: str, columns: Iterable[str]) -> None:
        """Only `columns` can tell a brace inside a name from one around it."""
        braced = sorted((name for name in columns if "{" in name or "}" in name), key=len, reverse=True)
        name = "|".join([*map(re.escape, braced), "[^{}]*"])
        self._parts: list[tuple[str, str | None]] = []  # each text, and the column that follows it
        at = 0
        for found in re.finditer(rf"\{{({name})\}}|\{{\{{|\}}\}}|[{{}}]", text):
            if len(found[0]) == 1:
                message = f"the template has a lone {found[0]} at character {found.end()}"
                raise InvalidRequestError(message, hint=_BRACES)
            self._parts.append((text[at : found.start() + (found[1] is None)], found[1]))
            at = found.end()
        self._parts.append((text[at:], None))
        self.names = list(dict.fromkeys(name for _, name in self._parts if name is not None))
        if not self.names:
            hint = 'Name a column in braces, as in "Label: {text}". Do not write the template as an f-string.'
            raise InvalidRequestError("the template names no column, so every row would ask the same", hint=hint)

    def check(self, columns: Sequence[str]) -> None:
        for name in self.names:
            if name not in columns:
                raise unknown_column(name, columns, "the template names", f" {_BRACES}")
            if columns.count(name) > 1:
                raise InvalidRequestError(f"two columns are named {name!r}", hint="Rename one of them.")

    def fill(self, cells: Mapping[str, object]) -> str | LlmError:
        """The row's prompt, or its error."""
        try:
            texts = {name: _as_text(name, cells.get(name)) for name in self.names}
        except InvalidRequestError as error:
            return error.with_traceback(None)
        return "".join(text if name is None else text + texts[name] for text, name in self._parts)


def unknown_column(name: str, columns: Sequence[str], who_names: str, advice: str = "") -> InvalidRequestError:
    spelt_otherwise = [each for each in columns if each.strip().casefold() == name.strip().casefold()]
    nearest = f" Did you mean {spelt_otherwise[0]!r}?" if spelt_otherwise else did_you_mean(name, columns)
    listed = ", ".join(map(repr, columns[:30])) + (", ..." if len(columns) > 30 else "")
    message = f"{who_names} the column {short_repr(name)}, which the rows do not have.{nearest}"
    return InvalidRequestError(message, hint=f"The columns are {listed or 'none'}.{advice}")


def _as_text(name: str, cell: object) -> str:
    if isinstance(cell, bytes | bytearray | memoryview | Value) or hasattr(type(cell), "columns"):
        raise malformed(f"the column {name!r}", "text, a number or a date", cell)
    plain = cell.to_list() if hasattr(cell, "to_list") else from_numpy(cell)  # a Series would be printed in part
    if isinstance(plain, list | tuple | dict):
        try:
            return json.dumps(plain, ensure_ascii=False, default=_as_json)
        except (TypeError, ValueError, RecursionError):
            raise malformed(f"the column {name!r}", "something that JSON can hold", cell) from None
    if _is_missing(cell) or not (text := str(plain)).strip():
        raise _empty(f"the column {name!r}")
    return text


def _is_missing(cell: object) -> bool:
    """NaN and NaT differ from themselves. pandas' NA and a signalling NaN refuse to say."""
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def _empty(what: str) -> InvalidRequestError:
    return InvalidRequestError(f"{what} is empty", hint="Fill the cell, or leave the row out.")


def unless_empty(cell: object) -> object:
    """A cell that is a whole prompt or history, or its row's error."""
    is_empty = not cell.strip() if isinstance(cell, str) else not isinstance(cell, Iterable) and _is_missing(cell)
    return _empty("the cell") if is_empty else cell


def _as_json(value: object) -> object:
    return str(value) if (plain := from_numpy(value)) is value else plain


def fill_from_frame(text: str, frame: Any) -> Iterator[str | LlmError]:
    """It reads column by column, since a row of pandas' turns whole numbers into floats."""
    columns = [str(name) for name in frame.columns]
    template = Template(text, columns)
    template.check(columns)
    cells = zip(*(_column(frame, columns.index(name)) for name in template.names), strict=True)
    return (template.fill(dict(zip(template.names, row, strict=True))) for row in cells)


def _column(frame: Any, position: int) -> Iterable[object]:
    if hasattr(frame, "iloc"):
        return (cell for cell in frame.iloc[:, position].array)
    column = frame.to_series(position)
    if str(column.dtype) == "Float32":  # by its digits, so that 0.7 does not become 0.699999988
        column = column.cast(str).cast(float)
    return (cell for (cell,) in column.to_frame().iter_rows())


def fill_from_dicts(text: str, rows: Iterator[tuple[Any, Any]], source: object) -> Iterator[tuple[Any, str | LlmError]]:
    """A dict may leave out its empty cells, so a column is unknown only if no row of `source` has it."""
    read: list[tuple[Any, Any]] = []
    columns: dict[str, None] = {}
    template = None
    for key, row in rows if isinstance(source, Collection) else itertools.islice(rows, _ROWS_SEARCHED):
        if not (read or isinstance(row, Mapping)):
            raise malformed("with a template, a row", "a dict", row)
        read.append((key, cells := _cells(row)))  # a copy, as the input may reuse its dict
        columns.update(dict.fromkeys(cells if isinstance(cells, dict) else ()))
        template = template or Template(text, columns)
        if all(name in columns for name in template.names):
            break
    if template:
        template.check(list(columns))
        for key, cells in itertools.chain(read, ((key, _cells(row)) for key, row in rows)):
            yield key, template.fill(cells) if isinstance(cells, dict) else cells


def _cells(row: object) -> dict[str, object] | LlmError:
    if not isinstance(row, Mapping):
        return malformed("with a template, a row", "a dict", row)
    return {str(name): cell for name, cell in row.items()}
