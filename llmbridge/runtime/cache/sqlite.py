"""A response cache's SQLite file, which threads and processes share."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

Reader = Callable[[Sequence[str]], list[Any]]

_APPLICATION_ID = int.from_bytes(b"llmb", "big")
_LOCK_SECONDS = 5.0  # the longest wait for another writer
_QUEUE_LOCKS = 12  # a thread waits so many times as long for this process's other threads, unless one of them fails
_MOST_KEYS_AT_ONCE = 64  # more would hold up an event loop
_SELECT = "SELECT value FROM entries WHERE key = ?"

_opening = threading.Lock()  # closing the descriptor that creates a file would drop another thread's locks on it
_connections: weakref.WeakSet[_Connection] = weakref.WeakSet()
_held_for_fork = ExitStack()


class SqliteFile:
    """A cache's file. With its write-ahead log, readers wait for no writer, and a killed process loses nothing."""

    def __init__(self, path: str, is_offline: bool) -> None:
        self.name = repr(path)
        self.identity: object = path
        self._path = path
        self._is_offline = is_offline
        self._blocking = _Connection(path, _LOCK_SECONDS)
        self._nonblocking = _Connection(path, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return SqliteFile, (self._path, self._is_offline)

    def open(self) -> None:
        path = self._path
        if self._is_offline:
            os.stat(path)
        else:
            with _opening, suppress(FileExistsError):
                os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        if not os.path.isfile(path):
            raise OSError("it is not a file")
        if not (os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)):
            if not self._is_offline:
                raise PermissionError("the file or its folder cannot be written; offline=True only reads")
            self._blocking.mode = self._nonblocking.mode = "ro" if os.path.exists(f"{path}-wal") else "ro&immutable=1"
        with self._blocking as database:
            self._set_up(database)

    def _set_up(self, database: sqlite3.Connection) -> None:
        query = "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        owner, tables = database.execute(query).fetchone()
        if owner == _APPLICATION_ID:
            return
        if owner or tables:
            raise ValueError("it is another program's database")
        os.chmod(self._path, 0o600)  # it may have been made empty beforehand
        give_up_at = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                database.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # SQLite does not wait for this lock itself
                if "locked" not in str(error) or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.01)
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    def read(self, keys: Sequence[str]) -> list[Any]:
        with self._blocking as database:
            return _select(database, keys)

    def read_at_once(self, keys: Sequence[str]) -> list[Any] | None:
        if len(keys) > _MOST_KEYS_AT_ONCE:
            return None
        try:
            with self._nonblocking as database:
                return _select(database, keys)
        except (sqlite3.Error, TimeoutError):  # `read` waits for a lock, and reports any other fault
            return None

    def write(self, entries: Iterable[tuple[str, bytes]], condition: Callable[[Reader], bool] | None = None) -> bool:
        """Whether the condition held. Nobody else writes between it and the entries."""
        with self._blocking as database, database:
            database.execute("BEGIN IMMEDIATE")
            if condition and not condition(partial(_select, database)):
                return False
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries)
        return True

    def close(self) -> None:
        for connection in (self._nonblocking, self._blocking):
            with connection.lock:
                connection.close()


def _select(database: sqlite3.Connection, keys: Sequence[str]) -> list[Any]:
    return [rows[0][0] if (rows := database.execute(_SELECT, (key,)).fetchall()) else None for key in keys]


class _Connection:
    """A connection that one thread has at a time, in a `with` block. It waits `seconds` for another program."""

    def __init__(self, path: str, seconds: float) -> None:
        self._path = path
        self._seconds = seconds
        self._database: sqlite3.Connection | None = None
        self._failures = 0  # of its blocks
        self.mode = "rw"
        self.lock = threading.Lock()
        with _opening:
            _connections.add(self)

    def __enter__(self) -> sqlite3.Connection:
        # To give up behind threads that are only slow, as on a busy machine, would lose a paid reply.
        failures, give_up_at = self._failures, time.monotonic() + _QUEUE_LOCKS * self._seconds
        while not self.lock.acquire(timeout=self._seconds):
            if self._failures != failures or time.monotonic() >= give_up_at:
                raise TimeoutError("the file is locked")
        try:
            return self._database or self._connect()
        except BaseException:
            self.close()
            self.lock.release()
            raise

    def __exit__(self, kind: object, *exception: object) -> None:
        self._failures += kind is not None
        self.lock.release()

    def _connect(self) -> sqlite3.Connection:
        address = f"{Path(self._path).as_uri()}?mode={self.mode}"
        database = sqlite3.connect(
            address, timeout=self._seconds, isolation_level=None, check_same_thread=False, uri=True
        )
        # The last connection to close folds the log into the file, which can then be copied alone.
        self._database, self._close = database, weakref.finalize(self, _close_if_idle, database, self.lock)
        database.execute("PRAGMA synchronous = NORMAL")
        return database

    def close(self) -> None:
        """Call it with the lock held."""
        if database := self._database:
            self._database = None
            self._close.detach()
            database.close()


def _close_if_idle(database: sqlite3.Connection, lock: threading.Lock) -> None:
    """At exit, a daemon thread may still be using it."""
    if lock.acquire(blocking=False):
        database.close()
        lock.release()


def _close_before_fork() -> None:
    """A child that inherits a connection believes that it holds the parent's locks, which can corrupt the file."""
    _opening.acquire()
    _held_for_fork.callback(_opening.release)
    for connection in list(_connections):
        _held_for_fork.enter_context(connection.lock)
        connection.close()


def _release_after_fork() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_release_after_fork, after_in_child=_release_after_fork
    )
