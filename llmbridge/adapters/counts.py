"""What a wire must know to have a request's tokens counted."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from ..values.jsontext import Json


class CountRequest(NamedTuple):
    url: str
    body: Json
    answer_field: str


Counter = Callable[[str, str, Json], CountRequest]  # of the base URL, the model and a chat's body


def only(body: Json, fields: Collection[str]) -> Json:
    """A counter refuses the fields that have no bearing on the input."""
    return {name: value for name, value in body.items() if name in fields}
