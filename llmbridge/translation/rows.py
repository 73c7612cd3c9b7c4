"""The `requests` argument of the methods that make many calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from ..values.errors import InvalidRequestError, LlmError, malformed, short_repr
from ..values.json import from_numpy
from .history.inputs import History, read_history
from .option_types import Messages


class DataFrame(Protocol):
    """A table of pandas or polars."""

    @property
    def columns(self) -> Any: ...


Row = Messages | Mapping[str, Any]
Requests = Mapping[Any, Row] | Iterable[Row] | DataFrame
Rows = Iterator[tuple[Any, Any]]


def read_rows(requests: object, template: object = None) -> Rows:
    """Each item with its key: a mapping's own, a pandas label, or else its position. Items are lazy and unchecked.

    With a template, an item is its row's prompt, or its row's error.
    """
    if template is not None:
        return _filled(requests, template)
    if isinstance(requests, Mapping) and "role" in requests and "content" in requests:
        raise InvalidRequestError("requests is one message", hint="Pass a history for each call: [[message]].")
    if hasattr(type(requests), "columns"):  # iterating over a data frame gives the names of its columns
        hint = 'Pass template="Label: {text}", or one column, such as table["text"].'
        raise InvalidRequestError("requests is a whole table", hint=hint)
    if _is_series(requests):
        from .templates import unless_empty

        return ((key, unless_empty(cell)) for key, cell in _keyed(requests))
    return _keyed(requests)


def _is_series(requests: object) -> bool:
    return hasattr(type(requests), "to_frame")


def history_of(item: object) -> History:
    """Raises the row's error."""
    if isinstance(item, LlmError):
        raise item
    return read_history(item)


def _filled(requests: Any, template: object) -> Rows:
    from .templates import fill_from_dicts, fill_from_frame

    if not isinstance(template, str):
        raise malformed("template", "a string", template)
    if _is_series(requests) and len(requests) and not any(isinstance(cell, Mapping) for cell in requests):
        requests = requests.to_frame()
    if not hasattr(type(requests), "columns"):
        return fill_from_dicts(template, _keyed(requests), requests)
    if hasattr(requests, "iter_rows"):
        return enumerate(fill_from_frame(template, requests))
    if hasattr(requests, "iat"):
        return zip(_labels(requests.index), fill_from_frame(template, requests), strict=True)
    hint = "Pass a pandas or polars DataFrame, or dicts. Collect or compute a lazy table first."
    raise InvalidRequestError(f"the rows of a {type(requests).__name__} cannot be read", hint=hint)


def _keyed(requests: Any) -> Rows:
    if isinstance(requests, Mapping):
        return iter(requests.items())
    if isinstance(requests, str | bytes) or not isinstance(requests, Iterable):
        raise malformed("requests", "a mapping or an iterable, with a prompt or a history for each call", requests)
    index: Any = getattr(requests, "index", None)
    return zip(_labels(index), requests, strict=True) if hasattr(index, "is_unique") else enumerate(requests)


def _labels(index: Any) -> Iterator[Any]:
    if not index.is_unique:
        label = from_numpy(index[index.duplicated()][0])
        raise InvalidRequestError(
            f"the index of requests repeats the label {short_repr(label)}, so answers could not be told apart",
            hint="Give each row its own label, as with reset_index(drop=True).",
        )
    return map(from_numpy, index)
