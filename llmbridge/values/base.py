"""A base for small values, and the vendor data that rides on them so that it can go back exactly as it came."""

from __future__ import annotations

from typing import ClassVar

from .json import Json

CHAT = "openai-chat"
RESPONSES = "openai-responses"
ANTHROPIC = "anthropic"
GEMINI = "gemini"
CONVERSE = "bedrock-converse"
OLLAMA = "ollama"
SHARED = "chat-or-anthropic"  # a dict that fits both belongs to whichever it is sent to


class Value:
    """The base of small values, which compare, hash and print by the fields in `__match_args__`."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]] = ()

    def _key(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.__match_args__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(tuple(item for item in self._key() if isinstance(item, str)))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__match_args__)
        return f"{type(self).__name__}({fields})"


class VendorData(Value):
    """A vendor's own `fields`, in the format of `protocol`. With an `issuer`, only that vendor may see them again."""

    __slots__ = __match_args__ = ("protocol", "fields", "issuer")

    def __init__(self, protocol: str, fields: Json, issuer: str | None = None) -> None:
        self.protocol = protocol
        self.fields = fields
        self.issuer = issuer

    def belongs_to(self, protocol: str, issuer: str | None) -> bool:
        if self.protocol == protocol:
            return self.issuer is None or self.issuer == issuer
        return self.protocol == SHARED and protocol in (CHAT, ANTHROPIC)


def native_of(protocol: str, fields: Json) -> VendorData | None:
    return VendorData(protocol, fields) if fields else None
