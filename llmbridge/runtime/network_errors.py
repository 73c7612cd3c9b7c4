"""A network failure as an LlmError that says which step failed."""

from __future__ import annotations

import socket
import ssl
from urllib.request import proxy_bypass

import httpx

from ..values.errors import (
    DESCRIPTORS_HINT,
    NO_DESCRIPTOR,
    APIConnectionError,
    APITimeoutError,
    LlmError,
    ProtocolError,
    StreamInterruptedError,
)
from .pool import proxy_for

_PROXY_HINT = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list this host in NO_PROXY."
_CERTIFICATE_HINT = "If a proxy or a private server has its own authority, point SSL_CERT_FILE at its certificate."
_HANDSHAKE_HINT = "Check whether base_url should begin with http:// and not https://."
_DNS_HINT = "Check the host name in base_url, and this machine's DNS and network."
_MAX_CAUSES = 8


def explain(error: Exception, url: httpx.URL) -> LlmError:
    """A failure before any response."""
    host, causes = url.netloc.decode(), _Causes(error)
    if isinstance(error, httpx.DecodingError):  # a hook on the caller's client read the body
        return explain_broken_reply(error, url, is_streaming=False)
    if causes.show_no_descriptor():
        message = f"no file descriptor is free to connect to {host}"
        return APIConnectionError(message, code="descriptors", hint=DESCRIPTORS_HINT)
    is_connecting = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
    is_timeout = isinstance(error, httpx.TimeoutException | TimeoutError)
    if is_timeout and not is_connecting:
        return APITimeoutError(f"{host} did not answer in time")
    if causes.include(ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY" in causes.detail:
        message = f"the TLS certificate of {host} is not trusted: {causes.detail}"
        return APIConnectionError(message, retryable=False, code="certificate", hint=_CERTIFICATE_HINT)
    if is_connecting and not is_timeout and causes.include(ssl.SSLError):
        message = f"the TLS handshake with {host} failed: {causes.detail}"
        return APIConnectionError(message, code="tls", hint=_HANDSHAKE_HINT)
    kind = APITimeoutError if is_timeout else APIConnectionError
    is_proxied = proxy_for(url) and not proxy_bypass(host)
    if isinstance(error, httpx.ProxyError) or (is_connecting and is_proxied):
        return kind(f"the proxy did not connect us to {host}: {causes.detail}", code="proxy", hint=_PROXY_HINT)
    if causes.include(socket.gaierror, UnicodeError):
        return APIConnectionError(f"the name lookup for {url.host} failed: {causes.detail}", code="dns", hint=_DNS_HINT)
    if is_connecting:
        return kind(f"the connection to {host} failed: {causes.detail}", code="connect", hint=APIConnectionError.hint)
    return APIConnectionError(f"the connection to {host} broke before any reply: {causes.detail}")


def explain_broken_reply(error: Exception, url: httpx.URL, is_streaming: bool) -> LlmError:
    """A failure while the body was being read."""
    host, detail = url.netloc.decode(), _Causes(error).detail
    if isinstance(error, httpx.DecodingError):
        return ProtocolError(f"the body from {host} cannot be decoded: {detail}")
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return APITimeoutError(f"{host} fell silent in the middle of its reply")
    kind = StreamInterruptedError if is_streaming else APIConnectionError
    return kind(f"the connection to {host} broke in the middle of the reply: {detail}")


def lacks_descriptor(error: Exception) -> bool:
    """Whether a connection failed because no file can be opened. A name lookup does not say so, hence the probe."""
    if _Causes(error).show_no_descriptor():
        return True
    try:
        socket.socket().close()
    except OSError as probe:
        return probe.errno in NO_DESCRIPTOR
    return False


class _Causes:
    """An error and the network errors under it. `detail` is what the innermost of them says."""

    def __init__(self, error: Exception) -> None:
        self._errors: list[BaseException] = []
        self.detail = type(error).__name__
        cause: BaseException | None = error
        while cause is not None and len(self._errors) < _MAX_CAUSES:
            self._errors.append(cause)
            self.detail = str(cause) or self.detail
            inner = (*cause.args, *getattr(cause, "exceptions", ()))  # anyio groups its tries at each address
            wrapped = next((each for each in inner if isinstance(each, BaseException)), None)
            cause = cause.__cause__ or wrapped

    def include(self, *kinds: type[BaseException]) -> bool:
        return any(isinstance(error, kinds) for error in self._errors)

    def show_no_descriptor(self) -> bool:
        return any(getattr(error, "errno", None) in NO_DESCRIPTOR for error in self._errors)
