"""The wait that an error's body asks for. An error inside a stream has no header to say it."""

from __future__ import annotations

import re
import time

from ..catalog.wordings import WAIT_OPENINGS
from ..values.headers import LONGEST_CREDIBLE_WAIT, as_seconds, wait_in_headers
from ..values.jsontext import Json
from .fields import inner

_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|millisecond|s|sec|second|m|min|minute|h|hour|d|day)s?(?![a-z])"
_STATED_WAIT = rf"(?:{'|'.join(WAIT_OPENINGS)}):? ((?:{_AMOUNT} ?)+)"
_SECONDS_IN = {"ms": 0.001, "millisecond": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def wait_in_error(fields: Json, details: list[Json], message: str) -> float | None:
    """Seconds, from a field if there is one, or else from the message, which is in lower case."""
    metadata = inner(fields, "metadata")  # OpenRouter's
    written = inner(fields, "headers") or inner(metadata, "headers")
    headers = {name.lower(): str(value) for name, value in written.items()}
    waits = (
        *(as_seconds(str(each.get("retryDelay")).removesuffix("s")) for each in details),
        wait_in_headers(headers),
        as_seconds(str(metadata.get("retry_after_seconds"))),
        _until(headers.get("x-ratelimit-reset")),
        _wait_in_words(message),
    )
    return next((wait for wait in waits if wait is not None and wait <= LONGEST_CREDIBLE_WAIT), None)


def _until(epoch_milliseconds: str | None) -> float | None:
    seconds = (as_seconds(epoch_milliseconds) or 0) / 1000 - time.time()
    return seconds if seconds > 0 else None


def _wait_in_words(message: str) -> float | None:
    """Durations look like "20ms", "9m38.016s" or "20 seconds"."""
    stated = re.search(_STATED_WAIT, message)
    if stated is None:
        return None
    amounts = re.findall(_AMOUNT, stated[1])
    return sum(float(number) * (_SECONDS_IN.get(unit) or _SECONDS_IN[unit[0]]) for number, unit in amounts)
