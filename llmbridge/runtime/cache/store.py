"""Where a response cache keeps its entries: an SQLite file, or any store with `get` and `set`."""

from __future__ import annotations

import hashlib
import inspect
import logging
import os
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from ...values.errors import ConfigurationError, importing, short_repr
from ...values.json import from_numpy
from ..concurrency import run_blocking
from ..deadline import Deadline
from ..flow import Flow

if TYPE_CHECKING:
    from .sqlite import Reader, SqliteFile

logger = logging.getLogger("llmbridge")
VERSION = 1
_SECONDS_BETWEEN_WARNINGS = 10.0


class KeyValueStore(Protocol):
    """The shape of a store of the caller's own, such as a Redis client."""

    def get(self, key: str, /) -> Any: ...

    def set(self, key: str, value: bytes, /) -> object: ...


class ResponseCache:
    """A store of replies, which answers a call that was made before. Pass it as a client's `response_cache`.

    Args:
        where: The path of an SQLite file, which threads and processes can share. Or any object with
            `get(key: str) -> bytes | None` and `set(key: str, value: bytes)`, such as a `redis.Redis`.
        max_age: Seconds after which an entry is asked for again. By default, never.
        offline: Whether a call that the cache does not hold raises `ConfigurationError`, and is not sent.
    """

    def __init__(
        self, where: str | os.PathLike[str] | KeyValueStore, *, max_age: float | None = None, offline: bool = False
    ) -> None:
        max_age = from_numpy(max_age)
        if max_age is not None and not (type(max_age) in (int, float) and max_age >= 0):
            raise ConfigurationError(f"max_age must be seconds, 0 or more; got {short_repr(max_age)}")
        if not isinstance(offline, bool):
            raise ConfigurationError(f"offline must be True or False; got {short_repr(offline)}")
        self._store = Store(_backend(where, offline), max_age, offline)

    def __repr__(self) -> str:
        store = self._store
        return f"ResponseCache({store.name}, max_age={store.max_age}, offline={store.is_offline})"


def store_of(cache: ResponseCache) -> Store:
    """The one way into a ResponseCache for the rest of the package."""
    return cache._store


def make_key(namespace: str, content: bytes) -> str:
    """The key of whatever `content` describes, which cannot be read back from it."""
    return f"llmbridge:{namespace}:{hashlib.sha256(content).hexdigest()[:40]}"


class _OwnStore:
    """The caller's own store, with the methods of `SqliteFile`. Each method may block, and may raise anything."""

    def __init__(self, store: KeyValueStore) -> None:
        self._store = store
        self.name = f"<{type(store).__name__}>"  # its repr may hold a password
        self.identity: object = id(store)

    def open(self) -> None:
        if ping := getattr(self._store, "ping", None):  # a Redis client connects only when it is used
            _refuse_awaitable(ping())

    def read(self, keys: Sequence[str]) -> list[Any]:
        return [self._store.get(key) for key in keys]

    def read_at_once(self, keys: Sequence[str]) -> list[Any] | None:
        """As `read` if that takes no waiting, and else None."""
        return None

    def write(self, entries: Iterable[tuple[str, bytes]], condition: Callable[[Reader], bool] | None = None) -> bool:
        """With only `get` and `set`, another process may write between the condition and the entries."""
        if condition and not condition(self.read):
            return False
        for key, entry in entries:
            self._store.set(key, entry)
        return True

    def close(self) -> None:
        """Let go of what was opened here. The next use opens it again."""


class Store:
    """Values by key, as flows. Once it is open, a failure is logged and never raised."""

    def __init__(self, backend: SqliteFile | _OwnStore, max_age: float | None, is_offline: bool) -> None:
        self._backend = backend
        self.name = backend.name
        self.identity = backend.identity  # equal for two caches on one file or store
        self.max_age = max_age
        self.is_offline = is_offline
        self._is_open = False
        self._warned_at = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._backend, self.max_age, self.is_offline)  # another process opens it for itself

    def open(self, deadline: Deadline | None = None) -> Flow[None]:
        """Raises ConfigurationError. The first `get` or `set` does this itself."""
        if not self._is_open:
            yield run_blocking(self._open, deadline)

    def _open(self) -> None:
        try:
            self._backend.open()
        except Exception as error:
            raise ConfigurationError(
                f"the response cache {self.name} cannot be opened: {error}",
                hint="Give response_cache a new file in a folder that exists, an earlier cache, or a store that is up.",
            ) from None
        self._is_open = True

    def close(self) -> Flow[None]:
        try:
            yield run_blocking(self._backend.close)
        except Exception as error:
            self.warn("could not be closed", error)

    def get(self, key: str, deadline: Deadline | None = None, *, expires: bool = True) -> Flow[bytes | None]:
        return (yield from self.get_many([key], deadline, expires=expires))[0]

    def get_many(
        self, keys: Sequence[str], deadline: Deadline | None = None, *, expires: bool = True
    ) -> Flow[list[bytes | None]]:
        """None stands for a value that is missing, damaged or, if it `expires`, older than `max_age`."""
        if not self._is_open:
            yield from self.open(deadline)
        if (entries := self._backend.read_at_once(keys)) is None:
            entries = yield run_blocking(partial(self._read, keys), deadline)
        oldest = time.time() - self.max_age if expires and self.max_age is not None else 0
        return [
            None if entry is None else self._value(key, entry, oldest) for key, entry in zip(keys, entries, strict=True)
        ]

    def _read(self, keys: Sequence[str]) -> list[Any]:
        try:
            return self._backend.read(keys)
        except Exception as error:
            self.warn("could not be read", error)
            return [None] * len(keys)

    def _value(self, key: str, entry: Any, oldest: float) -> bytes | None:
        try:
            head, _, value = (entry.encode() if isinstance(entry, str) else bytes(entry)).partition(b"\n")
            version, written_at, checksum = head.split()
            if int(version) != VERSION:
                raise ValueError(f"its format version is {int(version)}, and this llmbridge reads {VERSION}")
            if checksum != _checksum(key, value):
                raise ValueError("its checksum is wrong")
            return value if float(written_at) > oldest else None
        except (ValueError, TypeError) as error:
            self.warn("has an entry that cannot be used", error)
            return None

    def set(self, key: str, value: bytes, deadline: Deadline | None = None) -> Flow[bool]:
        return self.set_many({key: value}, deadline)

    def set_many(
        self,
        values: Mapping[str, bytes],
        deadline: Deadline | None = None,
        *,
        expected: Mapping[str, bytes | None] | None = None,
    ) -> Flow[bool]:
        """Whether they were written: not if a key of `expected` has another value. A file takes all of them or none."""
        yield from self.open(deadline)
        now = time.time()
        entries = [(key, b"%d %.6f %b\n%b" % (VERSION, now, _checksum(key, v), v)) for key, v in values.items()]
        condition = partial(self._holds, expected) if expected else None
        try:
            return bool((yield run_blocking(partial(self._backend.write, entries, condition), deadline)))
        except Exception as error:
            self.warn("could not be written", error)
            return False

    def _holds(self, expected: Mapping[str, bytes | None], read: Reader) -> bool:
        found = zip(expected.items(), read(list(expected)), strict=True)
        return all(value == (None if entry is None else self._value(key, entry, 0)) for (key, value), entry in found)

    def warn(self, what: str, why: object) -> None:
        """A store that is down fails for each row of a map, so most of its failures go to a lower level."""
        level, now = logging.INFO, time.time()
        if now - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            level, self._warned_at = logging.WARNING, now
        logger.log(level, "the response cache %s %s: %r", self.name, what, str(why))

    def offline_error(self, what: str = "this request") -> ConfigurationError:
        return ConfigurationError(
            f"the response cache {self.name} is offline, and has no answer to {what}",
            code="cache_miss",
            hint="Record it first: make the same call with offline=False.",
        )


def _checksum(key: str, value: bytes) -> bytes:
    return b"%08x" % zlib.crc32(value, zlib.crc32(key.encode()))


def _refuse_awaitable(result: object) -> None:
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError("it is async; pass a sync store, which async calls use from a thread")


def _backend(where: Any, is_offline: bool) -> SqliteFile | _OwnStore:
    if isinstance(where, str | os.PathLike):
        with importing():
            from .sqlite import SqliteFile

        path = os.fsdecode(where)
        if not path.strip() or path == ":memory:" or "://" in path:
            raise ConfigurationError(
                "response_cache must be the path of a file, and not a URL, an empty string or :memory:",
                hint="For Redis, pass ResponseCache(redis.Redis.from_url(url)).",
            )
        return SqliteFile(os.path.abspath(os.path.expanduser(path)), is_offline)
    methods = [getattr(where, name, None) for name in ("get", "set")]
    if not all(map(callable, methods)) or any(map(inspect.iscoroutinefunction, methods)):
        found = type(where).__name__
        raise ConfigurationError(f"response_cache must be a path, or a store with a sync get and set; got {found}")
    return _OwnStore(where)
