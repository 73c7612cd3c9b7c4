"""One tool for every provider's own web search."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..values.errors import InvalidRequestError, malformed
from ..values.json import from_numpy
from .definition import BuiltIn

_DOMAINS = 'a list of domains, such as ["python.org"]'


class WebSearch(BuiltIn):
    """The provider's own web search, as one of `tools`. The provider runs it, and `reply.citations` has the sources.

    A provider that lacks the search, or one of these limits, reports that as a lossy adjustment.

    Args:
        max_uses: The most searches in one request.
        allowed_domains: Only these are searched.
        blocked_domains: These are never searched.
    """

    __slots__ = __match_args__ = ("max_uses", "allowed_domains", "blocked_domains")
    name = "web_search"

    def __init__(
        self,
        max_uses: int | None = None,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> None:
        max_uses = from_numpy(max_uses)
        if max_uses is not None and (type(max_uses) is not int or max_uses < 1):
            raise malformed("max_uses", "a whole number above 0", max_uses)
        allowed, blocked = _domains("allowed_domains", allowed_domains), _domains("blocked_domains", blocked_domains)
        if allowed == []:
            raise InvalidRequestError("allowed_domains is empty", hint="Leave it out to search the whole web.")
        if both := [domain for domain in allowed or () if domain in (blocked or ())]:
            raise InvalidRequestError(f"{both[0]} is in both allowed_domains and blocked_domains")
        self.max_uses = max_uses
        self.allowed_domains = allowed
        self.blocked_domains = blocked or None


def _domains(name: str, given: Iterable[str] | None) -> list[str] | None:
    if given is None:
        return None
    if not isinstance(given, Iterable):
        raise malformed(name, _DOMAINS, given)
    return [_domain(name, each) for each in ([given] if isinstance(given, str) else given)]


def _domain(name: str, written: object) -> str:
    """People paste addresses, and the vendors refuse a scheme."""
    domain = re.sub(r"(?i)^https?://", "", written.strip()).rstrip("/") if isinstance(written, str) else ""
    if not re.fullmatch(r"[^\s,]+", domain):
        raise malformed(name, _DOMAINS, written)
    host, slash, path = domain.partition("/")
    return host.lower() + slash + path
