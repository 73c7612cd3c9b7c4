"""Whether to send a request again, and after how long."""

from __future__ import annotations

from collections.abc import Mapping

from ..values.errors import LlmError
from ..values.headers import LONGEST_WAIT

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8
_JITTER = 0.25
_MAX_FREE_RETRIES = 30  # a request that is refused so often while others pass is itself the cause
_MAX_AMENDMENTS = 32


class Retries:
    """The failures of one operation at one provider, and what they leave of its right to send again."""

    __slots__ = ("_amendments", "_failures", "_free_retries", "_max_retries")

    def __init__(self, max_retries: int) -> None:
        self._max_retries = max_retries
        self._failures = self._free_retries = self._amendments = 0

    def record(self, is_free: bool) -> None:
        """Count a failure. One that the limiter caused is free: it does not count against `max_retries`."""
        if is_free and self._free_retries < _MAX_FREE_RETRIES:
            self._free_retries += 1
        else:
            self._failures += 1

    def record_progress(self) -> None:
        """The next request continues the last one, and has retries of its own."""
        self._failures = 0

    def record_amendment(self) -> None:
        """Count a refusal that is answered with a changed request. That uses no retry."""
        self._amendments += 1

    @property
    def is_exhausted(self) -> bool:
        return self._failures > self._max_retries

    @property
    def may_amend(self) -> bool:
        return self._amendments <= _MAX_AMENDMENTS

    def next_wait(self, error: LlmError) -> float:
        """Seconds until the retry. Before the first free one, the limiter's own wait is enough."""
        backoffs = self._failures + max(0, self._free_retries - 1)
        return _wait_before_retry(error, backoffs) if backoffs else error.retry_after or 0


def may_retry(error: LlmError, headers: Mapping[str, str]) -> bool:
    """Whether the same request could fare better, within a wait that is worth taking."""
    if (error.retry_after or 0) > LONGEST_WAIT:
        return False
    verdict = headers.get("x-should-retry")
    if verdict == "true" and error.error_type != "quota":
        return True
    is_redirect = 300 <= (error.status_code or 0) < 400
    return error.retryable and verdict != "false" and not is_redirect


def blames_the_model(error: LlmError) -> bool:
    """Whether the server failed on what the model wrote. That says nothing against the request or the server."""
    return error.error_type == "server" and error.status_code == 400


def _wait_before_retry(error: LlmError, failures: int) -> float:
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
