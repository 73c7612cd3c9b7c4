"""A finished HTTP request, as auth and the exchange see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import httpx

from ..catalog.location import Place
from .deadline import Deadline

_CONNECT_SECONDS = 10.0


class HttpRequest:
    """It is made anew for each attempt. A header that is None was removed by the caller, and is never sent."""

    __slots__ = ("content", "headers", "key_headers", "method", "place", "refusal_hint", "secrets", "timeout", "url")

    def __init__(
        self,
        method: str,
        url: httpx.URL,
        headers: Mapping[str, str | None],
        content: bytes,
        timeout: float | httpx.Timeout | None,
        key_headers: Callable[[str], Mapping[str, str]],
        place: Place,
    ) -> None:
        self.method = method
        self.url = url
        self.headers = headers
        self.content = content
        self.timeout = timeout
        self.key_headers = key_headers  # how this wire carries a key
        self.place = place
        self.secrets: list[str] = []  # what no error may show
        self.refusal_hint: str | None = None  # why it has no credentials, in case the server wants some

    def authorize(self, headers: Mapping[str, str], *secrets: str) -> None:
        """Add credentials. The caller's own headers win."""
        self.headers = {**headers, **self.headers}
        self.secrets += secrets

    def for_httpx(self, deadline: Deadline) -> httpx.Request:
        timeout = self.timeout
        if isinstance(timeout, httpx.Timeout):
            limits = timeout.as_dict()
        else:
            connect = min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)
            limits = {"connect": connect, "read": timeout, "write": timeout, "pool": timeout}
        if deadline.is_set:
            limits = {phase: deadline.limit(limit) for phase, limit in limits.items()}
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items() if value is not None]
        # Given `content`, httpx adds these two itself, by copying all the headers twice. That is 3% of a small call.
        if not self.headers.get("host"):
            headers.insert(0, (b"host", self.url.netloc))
        if self.content or self.method == "POST":
            headers.append((b"content-length", b"%d" % len(self.content)))
        body = httpx.ByteStream(self.content)
        return httpx.Request(self.method, self.url, headers=headers, stream=body, extensions={"timeout": limits})
