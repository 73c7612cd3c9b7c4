"""Whether to send the same request again, and after how long."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from ..values.errors import LlmError

LONGEST_WAIT = 60.0
LONGEST_CREDIBLE_WAIT = 32 * 86400.0  # no quota's period is longer than a month
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8
_JITTER = 0.25


def may_retry(error: LlmError, headers: Mapping[str, str]) -> bool:
    """Whether the same request could fare better, within a wait that is worth taking."""
    if (error.retry_after or 0) > LONGEST_WAIT:
        return False
    verdict = headers.get("x-should-retry")
    if verdict == "true" and error.error_type != "quota":
        return True
    is_redirect = 300 <= (error.status_code or 0) < 400
    return error.retryable and verdict != "false" and not is_redirect


def wait_before_retry(error: LlmError, failures: int) -> float:
    """Seconds to wait after this many failed requests."""
    if error.retry_after is not None:
        return error.retry_after
    try:
        import tenacity
    except OSError:  # no file can be opened, which must not hide the failure that brought us here
        return _FIRST_BACKOFF
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = failures
    backoff = tenacity.wait_exponential(_FIRST_BACKOFF, _LONGEST_BACKOFF) + tenacity.wait_random(0, _JITTER)
    return backoff(state)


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
    try:
        moment = parsedate_tz(written)
        return None if moment is None else max(0.0, mktime_tz(moment) - time.time())
    except (ValueError, OverflowError):
        return None


def as_seconds(text: str | None) -> float | None:
    try:
        seconds = float(text or "")
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
