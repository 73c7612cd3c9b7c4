"""A base URL as it was written: whether it is valid, where it leads, and which of its parts are secret."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

import httpx

from ..catalog.providers import Provider
from ..values.errors import ConfigurationError
from ..values.headers import MASK, is_secret_parameter


def is_loopback(url: httpx.URL) -> bool:
    try:
        address = ipaddress.ip_address(url.host)
    except ValueError:
        return url.host == "localhost"
    return address.is_loopback or address.is_unspecified  # a connection to 0.0.0.0 stays on this machine too


def is_same_server(url: httpx.URL, written: str | None) -> bool:
    try:
        other = httpx.URL((written or "").strip())
    except (httpx.InvalidURL, ValueError):
        return False
    return (url.scheme, url.netloc) == (other.scheme, other.netloc)


def as_url(written: str, provider: Provider) -> str:
    """An address as a URL, for a provider whose own tools take `host`, `:port` or `host:port`."""
    if provider.bare_host_port is None:
        return written
    scheme, has_scheme, rest = written.strip("\"' ").rpartition("://")
    server, slash, path = rest.partition("/")
    if server.count(":") > 1 and not set(server) & set("[@"):
        server = f"[{server}]"
    # The server reads the same variable, to which these mean every interface.
    server = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:|$)", lambda every: "[::1]" if "[" in every[0] else "127.0.0.1", server)
    if not has_scheme:
        scheme = "https" if server.lower() in provider.domains else "http"
        if scheme == "http" and not re.search(r":[^\]]*$", server):
            server += f":{provider.bare_host_port}"
    return f"{scheme}://{server}{slash}{path}"


def parse_url(written: str, source: str) -> httpx.URL:
    try:
        url = httpx.URL(written)
        # A password with a slash in it ends the host early, and the user's name is taken for one.
        is_login = "@" in written and not url.userinfo and "." not in url.host and url.host not in ("localhost", "::1")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536 and not is_login:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    shown = re.sub(r"(?s)^(\w+://)?.*@", rf"\1{MASK}@", written)
    shown = re.sub(r"(?s)\?.*", f"?{MASK}", shown)
    raise ConfigurationError(
        f"{source} must be an http:// or https:// URL; got {shown!r}",
        hint="In a password, write / as %2F, ? as %3F and # as %23." if "@" in written else None,
    )


class PrivateParts:
    """A base URL's login and query. They are kept out of the URL, which shows in errors and logs."""

    def __init__(self, url: httpx.URL, variable: str | None = None) -> None:
        self._url = url
        self._variable = variable
        self.query = url.query.decode()
        self.headers: dict[str, str] = {}
        parameters = [pair.partition("=") for pair in self.query.split("&")]
        written = [value for name, _, value in parameters if is_secret_parameter(unquote(name))]
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            self.headers["authorization"] = f"Basic {login}"
            written.append(url.userinfo.decode().split(":", 1)[-1])  # with no password, the name is a token
        spellings = {spelling for secret in written for spelling in _spellings(secret)}
        self.secrets = sorted(spellings, key=len, reverse=True)

    def __reduce__(self) -> tuple[Any, ...]:
        if not (self._variable and self.secrets):
            return PrivateParts, (self._url, self._variable)
        public = self._url.copy_with(userinfo=b"")
        for name in filter(is_secret_parameter, public.params):
            public = public.copy_remove_param(name)
        return _from_environment, (public, self._variable)


def _spellings(secret: str) -> tuple[str, ...]:
    return secret, unquote(secret), unquote_plus(secret), quote(unquote(secret), safe="")


def _from_environment(public: httpx.URL, variable: str) -> PrivateParts:
    """A secret from the environment is in no pickle. The other side's is used if it is for the same server."""
    written = os.environ.get(variable, "").strip()
    url = parse_url(written, variable) if written else public
    return PrivateParts(url if is_same_server(public, written) else public, variable)
