"""Connections that are kept for reuse, and sending through an httpx client in their place.

httpcore's pool takes time quadratic in its open connections, so each connection here has a transport of its own, and
the idle ones wait on a stack. Stacks are kept apart by process and by event loop, which a connection cannot cross.
The process is told by its id and not by `after_fork`, since a server that forks in C may run no hook.
"""

from __future__ import annotations

import contextlib
import logging
import os
import ssl
import time
from collections import deque
from collections.abc import AsyncGenerator
from functools import lru_cache
from typing import Any
from urllib.request import getproxies
from weakref import WeakSet

import httpx

from ...values.errors import ConfigurationError
from ...values.headers import MASK, is_secret_parameter
from ..concurrency import running_loop

_KEEP_SECONDS = 60.0  # long enough to outlast a slow tool
_MAX_IDLE = 100
_LIMITS = httpx.Limits(keepalive_expiry=_KEEP_SECONDS)


_all_idle: WeakSet[IdleConnections] = WeakSet()


@lru_cache(maxsize=8)
def _tls_context(needs_certificates: bool, cert_file: str | None, cert_dir: str | None) -> ssl.SSLContext:
    """Loading certificates is slow, so it is done once for each setting of the variables that httpx reads."""
    try:
        return httpx.create_ssl_context() if needs_certificates else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise ConfigurationError(f"cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    return proxies.get(url.scheme) or proxies.get("all")


class IdleConnections:
    """The idle transports to one origin. Threads share it without a lock, as a deque's ends are atomic."""

    def __init__(self, url: httpx.URL, loop: object = None) -> None:
        self._idle: deque[tuple[Any, float]] = deque()
        self._is_async = loop is not None
        self.loop = loop
        self.is_closed = False
        proxy = proxy_for(url)
        self._may_use_proxy = proxy is not None
        needs_certificates = url.scheme == "https" or (proxy or "").startswith("https")
        self._tls = _tls_context(needs_certificates, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        _all_idle.add(self)

    def take(self) -> Any:
        try:
            return self._idle.pop()[0]
        except IndexError:
            pass
        if not self._may_use_proxy:
            return (httpx.AsyncHTTPTransport if self._is_async else httpx.HTTPTransport)(
                verify=self._tls, limits=_LIMITS
            )
        try:  # only a client reads the proxy variables
            return ClientTransport(
                (httpx.AsyncClient if self._is_async else httpx.Client)(verify=self._tls, limits=_LIMITS)
            )
        except ImportError as error:
            raise ConfigurationError(str(error)) from None
        except (ValueError, httpx.InvalidURL):
            raise ConfigurationError("HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY holds an invalid URL") from None

    def give_back(self, transport: Any) -> list[Any]:
        """Gives the transports that are now to be closed."""
        now = time.monotonic()
        self._idle.append((transport, now))
        spare = []
        with contextlib.suppress(IndexError):
            while self.is_closed or len(self._idle) > _MAX_IDLE or now - self._idle[0][1] > _KEEP_SECONDS:
                spare.append(self._idle.popleft()[0])
        return spare

    def empty(self) -> list[Any]:
        self.is_closed = True
        return self.take_all()

    def take_all(self) -> list[Any]:
        taken = []
        with contextlib.suppress(IndexError):
            while True:
                taken.append(self._idle.pop()[0])
        return taken

    def __del__(self) -> None:
        for transport, _ in () if self._is_async else self._idle:
            transport.close()


def idle_transports(loop: object) -> list[Any]:
    """Take every client's idle transports of this event loop, or with None those of sync calls."""
    everywhere: list[IdleConnections] = []
    with contextlib.suppress(RuntimeError):  # another thread added some meanwhile; the next shortage will see them
        everywhere += _all_idle
    return [transport for idle in everywhere if idle.loop is loop for transport in idle.take_all()]


class _LoopConnections:
    """One event loop's idle connections. A loop finalises async generators as it ends, and that closes them."""

    def __init__(self) -> None:
        self.by_origin: dict[object, IdleConnections] = {}
        self.closer = _close_at_the_end(self.by_origin)

    @property
    def is_closed(self) -> bool:
        return self.closer.ag_frame is None  # type: ignore[attr-defined]


async def _close_at_the_end(by_origin: dict[object, IdleConnections]) -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        await aclose_all([transport for idle in by_origin.values() for transport in idle.empty()])


async def aclose_all(closables: list[Any]) -> None:
    """Close them even while the task is being cancelled."""
    import anyio

    with anyio.CancelScope(shield=True):
        for closable in closables:
            await closable.aclose()


class Pool:
    """A client's connections, or the caller's own httpx clients, which are never closed."""

    def __init__(self, http_client: object = None, async_http_client: object = None) -> None:
        for name, client, kind in (
            ("http_client", http_client, httpx.Client),
            ("async_http_client", async_http_client, httpx.AsyncClient),
        ):
            if client is not None and not isinstance(client, kind):
                given = f"{type(client).__module__.partition('.')[0]}.{type(client).__name__}"
                raise ConfigurationError(
                    f"{name} must be an httpx.{kind.__name__}, from the package httpx; got {given}"
                )
        self.user_client = ClientTransport(http_client) if http_client else None
        self.user_async_client = ClientTransport(async_http_client) if async_http_client else None
        self._sync: dict[object, IdleConnections] = {}
        self._async: dict[tuple[int, Any], _LoopConnections] = {}

    def idle_to(self, url: httpx.URL) -> IdleConnections:
        key = os.getpid(), url.scheme, url.netloc
        return self._sync.get(key) or self._sync.setdefault(key, IdleConnections(url))

    async def async_idle_to(self, url: httpx.URL) -> IdleConnections:
        loop = running_loop()
        key = os.getpid(), loop
        of_loop = self._async.get(key)
        if of_loop is None:
            for old, ended in list(self._async.items()):
                if ended.is_closed or getattr(old[1], "is_closed", bool)():
                    self._async.pop(old, None)
            of_loop = self._async[key] = _LoopConnections()
            await anext(of_loop.closer)
        origin, by_origin = (url.scheme, url.netloc), of_loop.by_origin
        return by_origin.get(origin) or by_origin.setdefault(origin, IdleConnections(url, loop))

    def close(self) -> None:
        closing, self._sync = self._sync, {}
        for idle in list(closing.values()):
            for transport in idle.empty():
                transport.close()

    async def aclose(self) -> None:
        self.close()
        if of_loop := self._async.pop((os.getpid(), running_loop()), None):
            await of_loop.closer.aclose()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.user_client or self.user_async_client:
            raise TypeError("a Client with http_client or async_http_client cannot be pickled")
        return Pool, ()


class ClientTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """An httpx client as a transport, with its own headers, cookies, hooks and proxies."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def handle_request(self, request: httpx.Request) -> Any:
        if self._client.is_closed:
            raise ConfigurationError("the httpx client that was passed in has been closed")
        if request.url.query:
            logging.getLogger("httpx").addFilter(_mask_urls)  # a client logs each URL whole
        own = self._client.build_request(
            request.method, request.url, headers=request.headers, content=request.read(), extensions=request.extensions
        )
        return self._client.send(own, stream=True, follow_redirects=False)

    async def handle_async_request(self, request: httpx.Request) -> Any:
        return await self.handle_request(request)

    def close(self) -> None:
        self._client.close()

    async def aclose(self) -> None:
        await self._client.aclose()


def _mask_urls(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(_masked(each) if isinstance(each, httpx.URL) else each for each in record.args)
    return True


def _masked(url: httpx.URL) -> httpx.URL:
    for name in filter(is_secret_parameter, url.params):
        url = url.copy_set_param(name, MASK)
    return url
