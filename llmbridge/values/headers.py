"""Header values: users' are checked so that they stay text and masked where secret, and servers' waits are read."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from .errors import ConfigurationError

MASK = "***"
LONGEST_WAIT = 60.0  # that a call takes at a server's request
LONGEST_CREDIBLE_WAIT = 32 * 86400.0  # no quota's period is longer than a month
_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_CONTROL = r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]"
_SECRET_WORDS = ("auth", "key", "token", "secret", "cookie", "password", "signature")
_CREDENTIAL_ENDINGS = ("authorization", "api-key", "apikey", "subscription-key", "auth-token", "access-token")
_FRAMING = ("content-length", "transfer-encoding")
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|milli(?:second)?|s|sec(?:ond)?|m|min(?:ute)?|h|hr|hour|d|day)s?(?![a-z])"
DURATION = rf"(?:{_AMOUNT},? ?(?:and )?)+"  # in lower case: "20ms", "9m38.016s" or "1 hour and 20 minutes"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_RESET_TEXT = 64
_EPOCH_SECONDS, _EPOCH_MILLISECONDS = 1e9, 1e12  # a number from there on is a moment, and no count of seconds


def clean_headers(headers: Mapping[Any, Any] | None) -> dict[str, str | None]:
    """Lower-case names and stripped values. None removes a header that we would send."""
    if headers is not None and not isinstance(headers, Mapping):
        raise ConfigurationError("headers must be a dict")
    cleaned: dict[str, str | None] = {}
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not re.fullmatch(_NAME, name.strip()) or name.strip().lower() in _FRAMING:
            raise ConfigurationError(f"{name!r} is not a header that can be set")
        if value is not None and (not isinstance(value, str) or re.search(_CONTROL, value.strip())):
            raise ConfigurationError(
                f"the value of the header {name} must be a string with no line break or control character"
            )
        cleaned[name.strip().lower()] = value and value.strip()
    return cleaned


def comma_items(*values: str | None) -> list[str]:
    """The items of comma lists, such as `anthropic-beta`: in order, and each once."""
    items = (item.strip() for value in values for item in (value or "").split(","))
    return list(dict.fromkeys(filter(None, items)))


def clean_key(key: object, source: str) -> str:
    """The key as typed, pasted or read from a file. No error shows it."""
    if not isinstance(key, str):
        raise ConfigurationError(f"{source} must be a string, not {type(key).__name__}")
    key = key.strip().lstrip("\ufeff").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError(
            f"{source} has a line break or another character in it that no key has", hint="Copy the key again."
        )
    return key


def is_secret(name: str) -> bool:
    return any(word in name.lower() for word in _SECRET_WORDS)


def is_secret_parameter(name: str) -> bool:
    """The same for a URL's query, where signed links and Azure Functions have shorter names."""
    return is_secret(name) or name.lower() in ("sig", "code", "pass", "pwd")


def is_credential(name: str) -> bool:
    """Whether the header can stand in for a key. Many that are masked cannot, such as Idempotency-Key."""
    return name.replace("_", "-").endswith(_CREDENTIAL_ENDINGS)


def masked(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if is_secret(name) else value for name, value in headers.items()}


def scrub(value: Any, secrets: list[str]) -> Any:
    """Text, or parsed JSON, with every secret masked. A very short one is a placeholder, and part of many words."""
    if isinstance(value, str):
        for secret in secrets:
            if len(secret) >= 8:
                value = value.replace(secret, MASK)
            elif len(secret) >= 6:
                value = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, value)
        return value
    if isinstance(value, dict):
        return {scrub(name, secrets): scrub(item, secrets) for name, item in value.items()}
    return [scrub(item, secrets) for item in value] if isinstance(value, list) else value


def wait_in_headers(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, unless they are absurd."""
    seconds = _stated_wait(headers)
    return seconds if seconds is not None and seconds <= LONGEST_CREDIBLE_WAIT else None


def _stated_wait(headers: Mapping[str, str]) -> float | None:
    milliseconds, written = as_seconds(headers.get("retry-after-ms")), headers.get("retry-after", "")
    # Azure sends 0 beside a true `retry-after`.
    if milliseconds is not None and (0 < milliseconds <= LONGEST_CREDIBLE_WAIT * 1000 or not written):
        return milliseconds / 1000
    if (seconds := as_seconds(written)) is not None:
        return seconds
    moment = _timestamp(written)
    return None if moment is None else max(0.0, moment - time.time())


def wait_until_reset(headers: Mapping[str, str]) -> float | None:
    """The seconds until the last reset among the limits that are spent."""
    waits = [
        seconds_until_reset(headers[name], headers) or 0
        for name in headers
        if "reset" in name and "ratelimit" in name.replace("-", "") and _is_spent(name, headers)
    ]
    return max(waits, default=0) or None


def _is_spent(reset_name: str, headers: Mapping[str, str]) -> bool:
    remaining = headers.get(reset_name.replace("reset", "remaining"))
    # A reset that names no unit is that of the limit that refused.
    return reset_name.endswith("limit-reset") if remaining is None else as_seconds(remaining) == 0


def seconds_until_reset(reset: str, headers: Mapping[str, str]) -> float | None:
    """`reset` is seconds, a duration or a moment on the server's clock. None if it is absurd or past."""
    if not 0 < len(reset) <= _LONGEST_RESET_TEXT:
        return None
    seconds = seconds_in(reset) if re.fullmatch(DURATION, reset) else as_seconds(reset)
    if seconds is None or seconds >= _EPOCH_SECONDS:
        moment = _timestamp(reset) if seconds is None else seconds / (1000 if seconds >= _EPOCH_MILLISECONDS else 1)
        seconds = (moment or 0) - (_timestamp(headers.get("date", "")) or time.time())
    return seconds if 0 <= seconds <= LONGEST_CREDIBLE_WAIT else None


def seconds_in(duration: str) -> float:
    """The seconds of a text that matches DURATION."""
    amounts = re.findall(_AMOUNT, duration)
    return sum(float(n) * (0.001 if unit.startswith(("ms", "milli")) else _SECONDS_IN[unit[0]]) for n, unit in amounts)


def _timestamp(text: str) -> float | None:
    """Of an HTTP date, or of an ISO 8601 moment that names its zone."""
    try:
        if http_date := parsedate_tz(text):
            return mktime_tz(http_date)
        # Python 3.10 reads neither a Z nor every length of fraction.
        text = re.sub(r"\.(\d+)", lambda fraction: f".{fraction[1]:0<6.6}", text.upper().replace("Z", "+00:00"))
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def as_seconds(text: str | None) -> float | None:
    try:
        seconds = float(text or "")
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
