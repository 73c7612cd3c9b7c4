"""Claude on Microsoft Foundry."""

from __future__ import annotations

import re

from ...adapters.base import Adapter
from ...catalog.location import first_value
from ...catalog.providers import Provider
from ...values.errors import ConfigurationError, UnsupportedError
from . import Account, Host, Listing

_RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"


class FoundryHost(Host):
    """Foundry as the host of Anthropic Messages."""

    def __init__(self, provider: Provider, base_url: str | None, account: Account) -> None:
        if base_url is None and (resource := first_value([_RESOURCE])):
            if not re.fullmatch(r"[A-Za-z0-9-]+", resource):
                raise ConfigurationError(f"{_RESOURCE} must be the resource's name alone, and not its URL")
            base_url = f"https://{resource}.services.ai.azure.com/anthropic"
        super().__init__(provider, base_url, account)

    def _default_url(self) -> str:
        variables = " or ".join((_RESOURCE, *self.provider.base_url_variables))
        raise ConfigurationError(f"{self.provider.name} needs base_url=, or {variables} set")

    def listings(self, adapter: Adapter) -> list[Listing]:
        raise UnsupportedError(
            f"{self.provider.name} has no list of models",
            provider=self.provider.name,
            hint="The model is the name of a deployment, which the Foundry portal shows.",
        )
