"""A provider's address, as the client's arguments and the environment give it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import httpx

from ..catalog.location import first_set
from ..catalog.providers import Provider
from ..values.headers import clean_headers
from .hosts import find_host
from .hosts.base import Account, Host
from .urls import PrivateParts, is_loopback, is_same_server, parse_url

_NO_ACCOUNT = Account()


class Endpoint:
    """A provider's address and the headers that are always sent to it."""

    def __init__(
        self,
        provider: Provider,
        base_url: str | httpx.URL | None,
        headers: Mapping[str, Any] | None,
        account: Account = _NO_ACCOUNT,
    ) -> None:
        self.provider = provider
        self.base_url: str | None = None
        self._private = PrivateParts(httpx.URL())
        kind, variable = find_host(provider.host), None
        self.is_own_address = True  # so that it gets what the environment holds for the provider
        if given := str(base_url or "").strip():
            self.is_own_address = _is_own_address(self._read_url(given), provider, kind)
        elif variable := first_set(kind.address_variables(provider)):
            self._read_url(os.environ[variable].strip(), variable)
        elif provider.base_url:
            self._read_url(provider.base_url)
        is_custom = self.base_url != provider.base_url.rstrip("/") if provider.base_url else bool(base_url)
        self.needs_key = bool(provider.key_variables) and not provider.key_optional and not is_custom
        header_variables = (self.is_own_address and provider.header_env) or {}
        in_env = {name: os.environ.get(variable) for name, variable in header_variables.items()}
        self._headers = clean_headers({name: value for name, value in in_env.items() if value}) | clean_headers(headers)
        # A login goes with every request, so an address that has one serves them all, as a given one does.
        url_variable = None if self._private.secrets else variable
        self.host = kind(provider, self.base_url, account._replace(url_variable=url_variable))
        self._by_wire = {
            wire: Endpoint(provider.replace(**fields, wire_fields=None), base_url, headers, account)
            for wire, fields in (provider.wire_fields or {}).items()
        }

    def _read_url(self, written: str, variable: str | None = None) -> httpx.URL:
        url = parse_url(written, variable or "base_url")
        self._private = PrivateParts(url, variable)
        path = url.raw_path.decode().partition("?")[0]
        path = re.sub(r"(/v1)+$", "/v1", path.rstrip("/"))
        if f"{self.provider.base_path}/".startswith(f"{path}/"):
            path = self.provider.base_path
        self.base_url = f"{url.scheme}://{url.netloc.decode()}{path}"
        return url

    @property
    def headers(self) -> dict[str, str | None]:
        return {**self._private.headers, **self._headers}

    @property
    def secrets(self) -> list[str]:
        return self._private.secrets

    def for_wire(self, protocol: object) -> Endpoint:
        return self._by_wire.get(protocol, self) if isinstance(protocol, str) else self

    def require_base_url(self) -> str:
        return self.host.base_url()

    def full_url(self, url: str) -> httpx.URL:
        """The URL with the base URL's own query."""
        query = self._private.query
        separator = "&" if "?" in url else "?"
        return httpx.URL(url + separator + query if query else url)


def _is_own_address(url: httpx.URL, provider: Provider, host: type[Host]) -> bool:
    """Whether it is loopback, the address in one of the provider's variables, or in the provider's domain."""
    known = (provider.base_url, *map(os.environ.get, host.address_variables(provider)))
    if is_loopback(url) or any(is_same_server(url, written) for written in known):
        return True
    return host.owns(provider, url)
