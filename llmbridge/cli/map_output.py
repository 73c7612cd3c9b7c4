"""The output of `llmbridge map`, which is also its record of what is done."""

from __future__ import annotations

import codecs
import contextlib
import errno
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from ..values.errors import InvalidRequestError, malformed

_LINE_START = b'{"id"'
_SHORTEST_LINE = 256
_ROOM_FOR_A_ROW = 1 << 16
# Some readers end a line at some of these, and a terminal obeys the others.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def id_key(given: object) -> str:
    """What tells ids apart. Tools rewrite 7 as "7" or 7.0, and that must not make a row new."""
    if isinstance(given, float) and given.is_integer():
        return str(int(given))
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise malformed("id", "a string or a whole number", given)
    return str(given)


class AnswerFile:
    """A file with a line of JSON for each answer, or standard output where `path` is None.

    Lines are only ever added, each by a write of its own, so a kill or a full disk can harm only the last.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path or Path("standard output")
        self._file = open(path or os.dup(1), "ab", buffering=0)  # noqa: SIM115
        self._is_a_file = path is not None and path.is_file()  # and not a pipe or a terminal
        self._longest_line = _SHORTEST_LINE
        self._spare: IO[bytes] | None = None  # a file with no name, which holds room on the disk for rows under way

    def close(self) -> None:
        self._free_spare()
        self._file.close()

    def resume(self) -> dict[str, str | None]:
        """Each answer's digest by its id's key, or None for a line from 0.2.0. It mends a last line that was cut."""
        answered: dict[str, str | None] = {}
        if not self._is_a_file:
            return answered
        self._lock()
        line = b"\n"
        with self._path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                self._longest_line = max(self._longest_line, len(line))
                if answer := _read_answer(line):
                    key, is_answered, digest = answer
                    if is_answered:
                        answered[key] = digest
                    else:
                        answered.pop(key, None)
                elif _is_cut_short(line):
                    self._file.truncate(lines.tell() - len(line))
                    return answered
                elif line.removeprefix(codecs.BOM_UTF8).strip():
                    raise InvalidRequestError(
                        f"{self._path.name}, line {number}: it is not a line that `llmbridge map` writes",
                        hint="Choose another --output, or mend that line. The file must be UTF-8, with line feeds.",
                    )
        if not line.endswith(b"\n"):
            self._write(b"\n")
        return answered

    def reserve(self, rows: int) -> None:
        """Hold room for so many answers, or raise OSError.

        Nobody knows an answer's size beforehand. Rows that go side by side get ample room each, and a row that goes
        alone gets that of the longest line so far.
        """
        size = self._longest_line if rows == 1 else rows * max(_ROOM_FOR_A_ROW, 2 * self._longest_line)
        try:
            if not self._is_a_file:
                self._file.write(b"")  # a device that is full refuses even this
                return
            if os.fstat(self._file.fileno()).st_size + size > _largest_file():
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
            with contextlib.suppress(PermissionError):  # the folder may take no new file
                spare = self._spare or tempfile.TemporaryFile(buffering=0, dir=self._path.resolve().parent)  # noqa: SIM115
                self._spare = spare
                while (missing := size - spare.tell()) > 0:
                    spare.write(os.urandom(min(missing, 1 << 20)))  # a disk may keep zeros in no room
        except OSError as error:
            error.filename = os.fspath(self._path)
            raise

    def add(self, row_id: str | int, digest: str, fields: dict[str, Any]) -> None:
        """Raises ValueError, and writes nothing, for a number that JSON cannot hold."""
        line = json.dumps({"id": row_id, "digest": digest, **fields}, ensure_ascii=not self._is_a_file, allow_nan=False)
        line = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
        content = f"{line}\n".encode(errors="backslashreplace")  # half a surrogate pair has no UTF-8
        self._longest_line = max(self._longest_line, len(content))
        self._write(content)

    def _write(self, content: bytes) -> None:
        while content:
            try:
                content = content[self._file.write(content) :]
            except OSError as error:
                if not self._spare:
                    error.filename = os.fspath(self._path)
                    raise
                self._free_spare()

    def _free_spare(self) -> None:
        if self._spare:
            self._spare.close()
        self._spare = None

    def _lock(self) -> None:
        """Two commands on one file would each pay for every row."""
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # some network file systems have no locks
                try:
                    fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    message = f"another `llmbridge map` is writing to {self._path.name}"
                    raise InvalidRequestError(message, hint="Wait until it ends, or stop it.") from None


def last_lines(path: Path) -> dict[str, tuple[int, bool, str | None]]:
    """For each id's key: where its last line begins, whether that holds a reply, and its digest. It changes nothing."""
    found, offset = {}, 0
    with path.open("rb") as lines:
        for line in lines:
            if answer := _read_answer(line):
                found[answer[0]] = offset, *answer[1:]
            offset += len(line)
    return found


def _largest_file() -> float:
    """The size past which this process may not write a file."""
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            return limit
    return float("inf")


def _read_answer(line: bytes) -> tuple[str, bool, str | None] | None:
    """The key of its id, whether it holds a reply, and its digest. None for any other line."""
    try:
        fields = json.loads(line)
        key = id_key(fields["id"])
    except (ValueError, RecursionError, TypeError, KeyError, InvalidRequestError):
        return None
    if fields.get("error") is not None:
        return key, False, fields.get("digest")
    return (key, True, fields.get("digest")) if "text" in fields and "prompt" not in fields else None


def _is_cut_short(line: bytes) -> bool:
    written = line.rstrip(b"\0")  # a power cut may leave zeros
    if line.endswith(b"\n") or not _LINE_START.startswith(written[: len(_LINE_START)]):
        return False
    try:
        _, end = json.JSONDecoder().raw_decode(text := written.decode(errors="replace"))
    except (ValueError, RecursionError):
        return True
    return written != line and end == len(text)  # or else it is somebody else's, or many answers that were joined
