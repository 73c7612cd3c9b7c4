"""A value that is invalid for the member of a union that it was meant as never passes for another member."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter, field_validator
from typing_extensions import TypedDict

from llmbridge import InvalidOutputError, Tool, ToolCall
from llmbridge.testing import FakeClient


class Table(BaseModel):
    guests: int = Field(ge=1, le=8)
    name: str = ""

    @field_validator("name")
    @classmethod
    def _is_welcome(cls, name):
        assert name != "Mallory"
        return name


class NoBooking(BaseModel):
    pass


class Callback(BaseModel):
    caller: str = Field(alias="name")


@dataclass
class Note:
    name: str = ""


class Remark(TypedDict, total=False):
    name: str


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]


class Evening(BaseModel):
    bookings: list[Table | NoBooking]


def parsed(kind, value):
    return FakeClient(json.dumps(value), on_unsupported="adjust").chat("Book.", response_format=kind).parsed


@pytest.mark.parametrize(
    ("kind", "value", "why"),
    [
        (Table | NoBooking, {"guests": 12}, "guests: breaks maximum 8"),
        (NoBooking | Table | None, {"guests": 0}, "guests: breaks minimum 1"),
        *((Table | other, {"guests": 12, "name": "Ann"}, "maximum 8") for other in (Callback, Note, Remark)),
        (Table | NoBooking, {"name": "Ann"}, "guests: is required"),
        (Table | Note, {"guests": 2, "name": "Mallory"}, "not a valid Table"),
        (Table | NoBooking, {"party": 2}, "party"),
        (Evening, {"bookings": [{}, {"guests": 12}]}, r"bookings\[1\].guests"),
        (dict[str, Table | NoBooking], {"six": {"guests": 12}}, "six.guests"),
        (list[Table] | list[NoBooking], [{"guests": 12}], "maximum 8"),
        (Annotated[int, Field(le=8)] | datetime, 12, "maximum 8"),
        (TypeAdapter(Table | NoBooking).json_schema(), {"guests": 12}, "maximum 8"),
    ],
)
def test_an_invalid_value_is_no_other_member(kind, value, why):
    with pytest.raises(InvalidOutputError, match=why):
        parsed(kind, value)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Table | NoBooking, {}, NoBooking()),
        (Table | NoBooking, {"guests": "8", "mood": "good"}, Table(guests=8)),
        (Table | Callback, {"name": "Ann"}, Callback(name="Ann")),
        (Table | Note, {"name": "Ann"}, Note("Ann")),
        (Table | dict[str, int], {"guests": 12}, {"guests": 12}),
        (Cat | Dog, {"kind": "dog", "lives": 1}, Dog(kind="dog")),
        (TypeAdapter(Table | NoBooking).json_schema(), {"guests": 8}, {"guests": 8}),
    ],
)
def test_a_value_that_fits_a_member_is_that_member(kind, value, expected):
    assert parsed(kind, value) == expected


@pytest.mark.parametrize("is_typed", [True, False])
async def test_a_tool_is_not_run_with_another_member(mode, is_typed):
    ran = []

    def book(booking: Table | NoBooking):
        ran.append(booking)

    members = [Table.model_json_schema(), NoBooking.model_json_schema()]
    schema = {"type": "object", "properties": {"booking": {"anyOf": members}}}
    calls = [ToolCall(f"c{guests}", "book", {"booking": {"guests": guests}}) for guests in (12, 8)]
    tool = book if is_typed else Tool("book", "Book.", schema, function=book)
    result = await mode(FakeClient(*calls, "Booked.").run, "Book.", tools=[tool])
    assert "booking.guests: breaks maximum 8" in result.messages[2].content
    assert ran == [Table(guests=8) if is_typed else {"guests": 8}]
