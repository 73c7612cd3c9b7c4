"""Keeps an MCP server's secrets out of names, errors and logs.

Nothing says which word of a command or a URL is a secret, so a word is hidden unless it is plainly something else.
"""

from __future__ import annotations

import base64
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from ..values.errors import harmless
from ..values.headers import MASK, is_secret_parameter

_URL = re.compile(r"\b\w+://[^\s\"']+")
# A password may hold any character, and a path may hold an @.
_URL_PARTS = re.compile(r"(\w+://)(?:([^/:]*:(?!\d+/).*|[^/?#]*)@)?([^/?#]*)([^?#]*)(.*)", re.DOTALL)
_PLAIN_SEGMENT = re.compile(r"[a-z._-]{0,10}|v\d+")
_FLAG = re.compile(r"--[a-zA-Z][\w.-]*|-[a-zA-Z]")
_PATH = re.compile(r"(/|~/|\.\.?(/|$)|[A-Za-z]:\\)[^\s=:]*")
_LAUNCHER = re.compile(r"(.*[/\\])?(npx|bunx|uvx|node|python[\d.]*)(\.exe)?")
_PACKAGE = re.compile(r"@?[a-z][a-z_./-]*(@[\w.]+)?")
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]+)["']?\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|(?:(?i:bearer|basic) +)?([^\s;&,{]+))"""
)
_FLAG_AND_VALUE = re.compile(r"""(?<!\S)(--[\w-]+)\s+(?:"([^"]*)"|'([^']*)'|(\S+))""")
_TOKEN = re.compile(r"[\w+=-]{12,}")
_MORE_SECRET_NAMES = re.compile(r"(?i)passw|passphrase|credential|bearer|(^|[_-])(pat|pass|pwd|dsn)$")
_OTHER_LOGGERS = ("mcp", "httpx2", "httpcore2", "client")  # the mcp package's session logs as "client"
_LOADED_LATE = ("connection", "http11", "http2", "proxy", "socks")


class Secrets:
    """The values that a server was given and that no message may repeat.

    Some are known to be secret, by their name or form. The others only may be, and a model is still told of those.
    """

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._possible: set[str] = set()
        self._patterns: dict[bool, re.Pattern[str]] = {}

    def add(self, name: str, value: str) -> None:
        """Take in a variable, a header, a parameter or a flag's value."""
        if value.lower() in ("true", "false"):
            return
        if _names_a_secret(name):
            self._known |= {value, *(word for word in value.split() if word.lower() not in ("bearer", "basic"))}
        elif not (_PATH.fullmatch(value) or _URL.fullmatch(value)):
            self._possible.add(value)
            self._known.update(filter(_is_token, _TOKEN.findall(value)))
        for url in _URL.findall(value):
            self.add_url(url)
        for inner, *forms in _SETTING.findall(value) + _FLAG_AND_VALUE.findall(value):
            if _names_a_secret(inner):
                self._known.add("".join(forms))
            elif not _PATH.fullmatch("".join(forms)):
                self._possible.add("".join(forms))

    def add_url(self, url: str) -> str:
        """Take in a URL, and give what may be shown of it."""
        if not (parts := _URL_PARTS.match(url)):
            return MASK
        scheme, login, host, path, query = parts.groups("")
        if login:
            self._known |= {login, login.partition(":")[2], base64.b64encode(_bytes(unquote(login))).decode()}
        for parameter in re.split(r"[?&#;]", query):
            name, equals, value = parameter.partition("=")
            self.add(name if equals else "", value if equals else name)
        segments = path.split("/")
        for index, segment in enumerate(segments):
            if not _PLAIN_SEGMENT.fullmatch(segment):
                self.add("", segment)
                segments[index] = MASK
        return scheme + host + "/".join(segments)

    def add_command(self, program: str, arguments: list[str]) -> str:
        """Take in a command, and give what may be shown of it: flags, paths, and the package that it runs."""
        first, *more = program.split() or [""]
        if more and not _PATH.match(program):  # a whole command was given as one word
            program, arguments = first, more + arguments
        shown = [self._add_word("", program) if "=" in program else program]
        for index, (previous, word) in enumerate(zip(["", *arguments], arguments, strict=False)):
            is_first = arguments[:index] in ([], ["-m"], ["-y"])
            if is_first and _LAUNCHER.fullmatch(program) and _PACKAGE.fullmatch(word):
                shown.append(word)
            else:
                shown.append(self._add_word(previous if _FLAG.fullmatch(previous) else "", word))
        return " ".join(shown)

    def _add_word(self, flag: str, word: str) -> str:
        if _FLAG.fullmatch(word):
            return word
        if setting := re.fullmatch(r"([\w.-]+=)([^=].*)", word, re.DOTALL):
            self.add(flag if _names_a_secret(flag) else setting[1][:-1], setting[2])
            return setting[1] + MASK
        self.add(flag, word)
        if re.match(r"-[a-zA-Z]\S", word):  # as in -pPASSWORD
            self.add("", word[2:])
        if _names_a_secret(flag):
            return MASK
        if _URL.fullmatch(word):
            return self.add_url(word)
        return word if _PATH.fullmatch(word) else MASK

    def redact(self, text: str, only_known: bool = False) -> str:
        """The text with the secrets masked, and with control characters spelt out."""
        if only_known not in self._patterns:
            possible = set() if only_known else self._possible
            forms = {*_forms(self._known, shortest=4), *_forms(possible, shortest=6)}
            self._patterns[only_known] = re.compile("|".join(map(_pattern, sorted(forms, key=len)[::-1])) or "(?!)")
        # pydantic shortens the values that it quotes, and half a secret would not be found.
        text = re.sub(r"(?<=input_value=).{0,30}\.\.\..{0,30}(?=, input_type=)", MASK, text)
        return harmless(self._patterns[only_known].sub(MASK, text))

    @contextmanager
    def kept_from_logs(self) -> Iterator[None]:
        """The mcp package and its HTTP client log whole URLs, and whatever a server sends."""
        names = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] in _OTHER_LOGGERS]
        for name in (*names, "httpx2", *(f"httpcore2.{name}" for name in _LOADED_LATE)):
            logging.getLogger(name).addFilter(_redact_record)
        _in_use.append(self)
        try:
            yield
        finally:
            _in_use.remove(self)


_in_use: list[Secrets] = []


def _redact_record(record: logging.LogRecord) -> bool:
    for secrets in _in_use.copy():
        message = record.getMessage()
        if (redacted := secrets.redact(message)) != message:
            record.msg, record.args = redacted, ()
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else record.exc_text
        if trace and (redacted := secrets.redact(trace)) != trace:
            record.exc_info, record.exc_text = None, redacted
    return True


def _names_a_secret(name: str) -> bool:
    return is_secret_parameter(name) or bool(_MORE_SECRET_NAMES.search(name))


def _is_token(word: str) -> bool:
    return bool(re.search(r"\d", word) and re.search(r"[A-Za-z]", word))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _forms(values: Iterable[str], shortest: int) -> Iterator[str]:
    """Each value as a URL, JSON or a repr would write it, and line by line, since standard error is read so."""
    for value in values:
        for plain in {value, unquote(value), unquote_plus(value), *map(str.strip, value.splitlines())}:
            if len(plain) >= shortest:
                yield from (plain, json.dumps(plain)[1:-1], repr(plain)[1:-1])
                yield from (quote(_bytes(plain)), quote(_bytes(plain), ""), quote_plus(_bytes(plain)))


def _pattern(secret: str) -> str:
    """A short secret is part of many words, so it counts only where it stands alone."""
    return re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
