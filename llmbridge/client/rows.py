"""The `requests` argument of the methods that make many calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..translation.option_types import Messages
from ..values.errors import InvalidRequestError, malformed, short_repr
from ..values.json import from_numpy

Requests = Mapping[Any, Messages] | Iterable[Messages]


def read_rows(requests: object) -> Iterator[tuple[Any, Any]]:
    """Each item with its key: a mapping's own, a pandas label, or else its position. Items are lazy and unchecked."""
    if isinstance(requests, Mapping):
        if "role" in requests and "content" in requests:
            raise InvalidRequestError("requests is one message", hint="Pass a history for each call: [[message]].")
        return iter(requests.items())
    if isinstance(requests, str | bytes) or not isinstance(requests, Iterable):
        raise malformed("requests", "a mapping or an iterable, with a prompt or a history for each call", requests)
    if hasattr(requests, "columns"):  # iterating over a data frame gives the names of its columns
        raise InvalidRequestError("requests is a whole table", hint='Pass one column, such as table["text"].')
    if hasattr(getattr(requests, "index", None), "is_unique"):
        return _by_label(requests)
    return enumerate(requests)


def _by_label(series: Any) -> Iterator[tuple[Any, Any]]:
    index = series.index
    if not index.is_unique:
        label = from_numpy(index[index.duplicated()][0])
        raise InvalidRequestError(
            f"the index of requests repeats the label {short_repr(label)}, so answers could not be told apart",
            hint="Give each row its own label, as with reset_index(drop=True).",
        )
    return ((from_numpy(label), item) for label, item in series.items())
