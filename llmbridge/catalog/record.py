"""A frozen record with many optional fields. Dataclasses in its place would add a tenth to our import time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from ..values.errors import did_you_mean

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**settings):
        return lambda decorated: decorated


@dataclass_transform(frozen_default=True)
class FrozenRecord:
    """A record that cannot be changed.

    Fields are annotated class attributes, which hold the defaults. An instance stores only those that are given.
    """

    _positional: ClassVar[tuple[str, ...]] = ()
    _names: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        cls._names = cls._names.union(cls.__annotations__)

    def __init__(self, *values: Any, **fields: Any) -> None:
        if values:
            if len(values) > len(self._positional):
                raise TypeError(f"{type(self).__name__}() takes at most {len(self._positional)} arguments by position")
            fields.update(zip(self._positional, values, strict=False))
        if not self._names.issuperset(fields):
            name = next(name for name in fields if name not in self._names)
            raise TypeError(f"{type(self).__name__}() has no field {name!r}.{did_you_mean(name, sorted(self._names))}")
        vars(self).update(fields)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return type(self)(**vars(self) | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; use .replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        names = vars(self).keys() | getattr(other, "__dict__", {}).keys()
        return type(other) is type(self) and all(getattr(self, name) == getattr(other, name) for name in names)

    def __hash__(self) -> int:
        return hash(getattr(self, "name", None))
