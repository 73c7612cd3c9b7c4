"""The parts that a message is made of."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from .base import ANTHROPIC, Value, VendorData, native_of
from .errors import InvalidOutputError, InvalidRequestError, malformed
from .json import Json, dumps, loads, without
from .media import File, Image, Media

if TYPE_CHECKING:
    from .messages import ChatMessage

MINTED_ID_PREFIX = "call_auto_"  # of the ids that we give to calls that came without one


class Text(Value):
    """Text that a person or a model wrote."""

    __slots__ = ("native", "text")
    __match_args__ = ("text",)

    def __init__(self, text: str, native: VendorData | None = None) -> None:
        self.text = text
        self.native = native


class Reasoning(Value):
    """A model's reasoning: what can be read of it, and the vendor's signed or encrypted original."""

    __slots__ = ("native", "text")
    __match_args__ = ("text",)

    def __init__(self, text: str, native: VendorData | None = None) -> None:
        self.text = text
        self.native = native

    def _key(self) -> tuple[object, ...]:
        return self.text, self.native and self.native.fields


class Summary(Value):
    """A model's notes on earlier turns, which every provider is sent in their place.

    It stands at the front of an assistant message. It covers the messages before that one, less the last `spares`.
    System messages are not counted, and are always sent.
    """

    __slots__ = ("native", "spares", "text")
    __match_args__ = ("text", "spares")

    def __init__(self, text: str, spares: int = 0) -> None:
        self.text = text
        self.spares = spares
        self.native: VendorData | None = None


class Opaque(Value):
    """A block that only its own wire understands, such as the result of a vendor's web search."""

    __slots__ = ("native",)
    __match_args__ = ("protocol", "data")

    def __init__(self, protocol: str, data: Json) -> None:
        self.native = VendorData(protocol, data)

    @property
    def protocol(self) -> str:
        return self.native.protocol

    @property
    def data(self) -> Json:
        return self.native.fields


class ToolCall(Value):
    """A model's request to run a tool. `arguments` is a dict, or the JSON text of one."""

    __slots__ = ("_error", "_object", "_text", "id", "name", "native")
    __match_args__ = ("id", "name", "arguments")

    def __init__(self, id: str, name: str, arguments: Mapping[str, Any] | str | None = None) -> None:
        self.id = id
        self.name = name
        self.native: VendorData | None = None
        self._text: str | None = arguments if isinstance(arguments, str) else _arguments_text(arguments)
        self._object: Json | None = None
        self._error: str | None = None

    @classmethod
    def from_object(cls, id: str, name: str, arguments: Json) -> ToolCall:
        """A call that borrows parsed JSON, and so spares writing it out and reading it again."""
        call = cls(id, name, "")
        call._text, call._object = None, arguments
        return call

    @property
    def raw_arguments(self) -> str:
        """The arguments as the model wrote them."""
        if self._text is None:
            self._text = _arguments_text(self._object)
        return self._text

    @property
    def error(self) -> str | None:
        """Why the arguments cannot be read, or None if the call is sound."""
        if self._object is None and self._error is None:
            self._parse()
        return self._error

    @property
    def arguments(self) -> Json:
        """The arguments, in a dict of the caller's own. Raises InvalidOutputError if `error` is set."""
        if self.error is not None:
            raise InvalidOutputError(
                f"the call to {self.name} cannot be run: {self._error}",
                hint="Answer with call.result(call.error, is_error=True), so that the model can try again.",
            )
        arguments: Json = loads(self.raw_arguments) if self._object else {}
        return arguments

    def borrow_arguments(self) -> Json:
        """The parsed arguments of a sound call, to be read and not changed."""
        if self._object is None and self._error is None:
            self._parse()
        return self._object or {}

    def _parse(self) -> None:
        text = self._text
        try:
            value = loads(text) if text and not text.isspace() else None
        except ValueError as error:
            self._error = f"its arguments are not valid JSON: {error}"
            return
        if value is None or isinstance(value, dict):
            self._object = value or {}
        else:
            self._error = "its arguments are not a JSON object"

    def renamed(self, id: str, name: str, arguments: Json | None = None) -> ToolCall:
        """A copy with the same vendor data."""
        call = with_native(self, self.native) if arguments is None else ToolCall.from_object(id, name, arguments)
        call.id, call.name, call.native = id, name, self.native
        return call

    def mark_broken(self, why: str) -> None:
        self._text, self._object, self._error = self.raw_arguments, None, why

    def result(self, value: Any, is_error: bool = False) -> ChatMessage:
        """The message that answers this call: a string as it is, parts as parts, anything else as JSON."""
        from .messages import ChatMessage, build_message

        if type(value) is str and type(self.id) is str:  # there is nothing to check
            return build_message("tool", (ToolResult(self.id, value, is_error),))
        return ChatMessage("tool", [ToolResult(self.id, _result_content(value), is_error)])

    def _key(self) -> tuple[object, ...]:
        return self.id, self.name, [self.raw_arguments] if self.error else self._object

    def __repr__(self) -> str:
        shown = self.raw_arguments if self.error else self._object
        return f"ToolCall(id={self.id!r}, name={self.name!r}, arguments={shown!r})"


class ToolResult(Value):
    """The answer to a call. `content` is a string, or a tuple of parts."""

    __slots__ = ("call_id", "content", "is_error", "native")
    __match_args__ = ("call_id", "content", "is_error")

    def __init__(self, call_id: str, content: str | Iterable[Part], is_error: bool = False) -> None:
        self.call_id = call_id
        self.content: str | tuple[Part, ...] = content if isinstance(content, str) else tuple(content)
        self.is_error = is_error
        self.native: VendorData | None = None

    @property
    def parts(self) -> tuple[Part, ...]:
        return (Text(self.content),) if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else text_of(self.content, "\n")

    def with_content(self, content: str | Iterable[Part]) -> ToolResult:
        result = ToolResult(self.call_id, content, self.is_error)
        result.native = self.native
        return result

    def with_call_id(self, call_id: str) -> ToolResult:
        result = self.with_content(self.content)
        result.call_id = call_id
        return result


Part = Text | Image | File | Reasoning | ToolCall | ToolResult | Opaque | Summary
"""Any part of a message."""
P = TypeVar("P", bound=Part)


def with_native(part: P, native: VendorData | None) -> P:
    """A copy of the part with other vendor data."""
    twin = object.__new__(type(part))
    for name in Media.__slots__ if isinstance(part, Media) else part.__slots__:
        setattr(twin, name, getattr(part, name))
    twin.native = native
    return twin


def without_citations(part: Part) -> Part:
    """A text less the citations that Anthropic's wire would check against the request."""
    if type(part) is Text and part.native and "citations" in part.native.fields:
        return Text(part.text, native_of(ANTHROPIC, without(part.native.fields, "citations")))
    return part


def text_of(parts: Iterable[Part], separator: str = "") -> str:
    return separator.join([part.text for part in parts if type(part) is Text])


def _arguments_text(arguments: object) -> str:
    if arguments is not None and not isinstance(arguments, Mapping):
        raise malformed("ToolCall.arguments", "a dict", arguments)
    return _json_text(dict(arguments or {}), "ToolCall.arguments")


def _result_content(value: Any) -> str | list[Part]:
    if isinstance(value, str):
        return value
    value = list(value) if isinstance(value, Iterator) else value
    items = value if isinstance(value, list | tuple) else [value]
    if not any(isinstance(item, Part) for item in items):
        return _json_text(value, "the tool's result")
    return [
        item if isinstance(item, Part) else Text(item if isinstance(item, str) else _json_text(item, "the result"))
        for item in items
    ]


def _json_text(value: object, what: str) -> str:
    try:
        return dumps(value)
    except ValueError as error:
        raise InvalidRequestError(f"{what} cannot be written as JSON: {error}") from None
