"""One turn of a conversation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from .base import Value, VendorData
from .errors import InvalidRequestError, malformed
from .json import Json
from .media import Media
from .parts import Opaque, Part, Reasoning, Summary, Text, ToolCall, ToolResult, text_of

if TYPE_CHECKING:
    from .annotations import Citation

ROLES = ("system", "developer", "user", "assistant", "tool")
SYSTEM_ROLES = ("system", "developer")

# How a dict wrote its content, where the parts alone do not say: as a list, or with no such key.
Shape = Literal["list", "omitted"]


class Origin(Value):
    """The `provider`, `protocol` and `model` that wrote a message."""

    __slots__ = ("model", "protocol", "provider", "replica", "token_counts")
    __match_args__ = ("provider", "protocol", "model")

    def __init__(self, provider: str, protocol: str, model: str) -> None:
        self.provider = provider
        self.protocol = protocol
        self.model = model
        self.token_counts: tuple[float, float] | None = None  # up to here, reported and estimated; never stored
        self.replica: int | None = None  # the writer's position among a client's replicas


class ChatMessage(Value):
    """One turn of a conversation: a role and ordered parts.

    Args:
        role: `system`, `developer`, `user`, `assistant` or `tool`.
        content: A string, a part, or a list of both.
        tool_call_id: For the role `tool`, the call that it answers.
        tool_calls: For the role `assistant`, its calls.
        name: Who speaks, where several share a role.

    Attributes:
        origin: Who wrote it, or `None` if no provider did.
    """

    __slots__ = ("_parts", "calls", "cited", "name", "native", "origin", "paused", "plain", "role", "shape")
    __match_args__ = ("role", "parts", "name", "origin")

    role: str
    name: str | None
    origin: Origin | None
    _parts: tuple[Part, ...]
    calls: tuple[ToolCall, ...]
    native: VendorData | None
    cited: tuple[Citation, ...] | None  # those of its citations that no vendor data holds; never sent
    shape: Shape | None
    paused: bool  # the provider stopped here and expects the turn back as it is
    plain: bool  # holds only what every wire takes, so most repairs need not look inside

    def __init__(
        self,
        role: str,
        content: str | Part | Sequence[str | Part | Mapping[str, Any]] | None = None,
        tool_call_id: str | None = None,
        tool_calls: Sequence[ToolCall | Mapping[str, Any]] | None = None,
        name: str | None = None,
    ) -> None:
        from .forms.read import read_arguments

        if role not in ROLES:
            raise malformed("role", "one of " + ", ".join(ROLES), role)
        if name is not None and not isinstance(name, str):
            raise malformed("name", "a string", name)
        parts = read_arguments(role, content, tool_call_id, tool_calls)
        check_parts(role, parts)
        self._fill(role, parts, name, None, None, None, False)

    def _fill(
        self,
        role: str,
        parts: Iterable[Part],
        name: str | None,
        origin: Origin | None,
        native: VendorData | None,
        shape: Shape | None,
        paused: bool,
    ) -> None:
        self.role, self.name, self.origin = role, name, origin
        self.native, self.shape, self.paused = native, shape, paused
        self.cited = None
        self._parts = parts = tuple(parts)
        self.calls = tuple([part for part in parts if type(part) is ToolCall])
        self.plain = bool(parts) and native is None and name is None and not paused and all(map(_is_plain, parts))

    if TYPE_CHECKING:

        @property
        def parts(self) -> tuple[Part, ...]: ...

    else:
        parts = property(attrgetter("_parts"), doc="The parts, in order.")

    @property
    def content(self) -> str | None:
        """The message's text, or None if it has none."""
        if self.role == "tool":
            return self.result.text
        return text_of(self._parts) if any(type(part) is Text for part in self._parts) else None

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls among its parts."""
        return list(self.calls)

    @property
    def citations(self) -> list[Citation]:
        """The sources of `content`, in the vendor's order."""
        if self.plain:
            return list(self.cited or ())
        from .forms.citations import citations_of

        return citations_of(self)

    @property
    def tool_call_id(self) -> str | None:
        """The id of the call that it answers, if it does."""
        return self.result.call_id if self.role == "tool" else None

    @property
    def result(self) -> ToolResult:
        """The one part of a tool message."""
        return self._parts[0]  # type: ignore[return-value]

    def with_parts(self, parts: Iterable[Part]) -> ChatMessage:
        message = build_message(self.role, parts, self.name, self.origin, self.native, self.shape, self.paused)
        if self.cited:
            before, after = text_of(self._parts), text_of(message.parts)
            message.cited = tuple(each.after_edit(before, after) for each in self.cited)
        return message

    def to_dict(self) -> Json:
        """A JSON-safe Chat dict. What Chat cannot say goes under the key `llmbridge`, so nothing is lost."""
        from .forms.dicts import write_message

        return write_message(self)

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"ChatMessage({self.role!r}, {list(self._parts)!r}{name})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from .forms.dicts import message_schema

        return message_schema()


def build_message(
    role: str,
    parts: Iterable[Part],
    name: str | None = None,
    origin: Origin | None = None,
    native: VendorData | None = None,
    shape: Shape | None = None,
    paused: bool = False,
) -> ChatMessage:
    """A message of parts that are known to be valid."""
    message = _new(ChatMessage)
    message._fill(role, parts, name, origin, native, shape, paused)
    return message


def plain_message(
    role: str, parts: tuple[Part, ...], calls: tuple[ToolCall, ...] = (), shape: Shape | None = None
) -> ChatMessage:
    """As `build_message`, for parts that are known to be plain. A long history is mostly these."""
    message = _new(ChatMessage)
    message.role = role
    message._parts = parts
    message.calls = calls
    message.shape = shape
    message.name = message.origin = message.native = message.cited = None
    message.paused = False
    message.plain = True
    return message


_new = object.__new__


def content_parts(message: ChatMessage) -> tuple[Part, ...]:
    """Its parts, or for a tool message those inside its result."""
    return message.result.parts if message.role == "tool" else message.parts


def with_content_parts(message: ChatMessage, parts: Iterable[Part]) -> ChatMessage:
    """A copy with these in the place of its `content_parts`."""
    return message.with_parts([message.result.with_content(parts)] if message.role == "tool" else parts)


def _is_plain(part: Part) -> bool:
    if part.native is not None:
        return False
    if type(part) is Text:
        return bool(part.text) and not part.text.isspace()
    if type(part) is ToolResult:
        return type(part.content) is str and not part.content.isspace()
    return type(part) is ToolCall


def check_parts(role: str, parts: Sequence[Part]) -> None:
    """Refuse parts that the role cannot hold, or whose fields are of the wrong type."""
    if role == "tool" and not (len(parts) == 1 and isinstance(parts[0], ToolResult)):
        raise InvalidRequestError("content of a tool message must be one result")
    for index, part in enumerate(parts):
        path = f"content[{index}]"
        if isinstance(part, ToolResult):
            if role != "tool":
                raise InvalidRequestError(f"{path} is a tool result, which belongs in a tool message")
            _check_strings(path, part, "call_id")
            for inner in part.parts:
                if not isinstance(inner, Media | Opaque) and not (type(inner) is Text and isinstance(inner.text, str)):
                    raise malformed(f"{path}.content", "text, images and files", inner)
        elif isinstance(part, Summary):
            if role != "assistant" or index:
                raise InvalidRequestError(f"{path} is a Summary, which belongs at the front of an assistant message")
            _check_strings(path, part, "text")
            if type(part.spares) is not int or part.spares < 0:
                raise malformed(f"{path}.spares", "a whole number, 0 or more", part.spares)
        elif isinstance(part, ToolCall | Reasoning) and role != "assistant":
            raise InvalidRequestError(f"{path} is a {type(part).__name__}, which belongs in an assistant message")
        elif isinstance(part, ToolCall):
            _check_strings(path, part, "id", "name")
        elif isinstance(part, Text | Reasoning):
            _check_strings(path, part, "text")


def _check_strings(path: str, part: Part, *names: str) -> None:
    for name in names:
        if not isinstance(getattr(part, name), str):
            raise malformed(f"{path}.{name}", "a string", getattr(part, name))
