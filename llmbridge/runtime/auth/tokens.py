"""Bearer tokens from an Azure token credential."""

from __future__ import annotations

import time
from typing import Any

from .refreshing import Credential, RefreshingAuth, as_token

_ENTRA_SCOPE = "https://ai.azure.com/.default"
_MARGIN_SECONDS = 120  # within the five minutes in which azure-identity renews its own cache


class EntraAuth(RefreshingAuth[Credential]):
    """Takes any object with `get_token(scope)`, sync or async."""

    remedy = "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"

    def _fetch(self, is_rejected: bool) -> Any:
        return self._given.get_token(_ENTRA_SCOPE)

    def _read(self, fetched: Any) -> Credential:
        stale_at = fetched.expires_on - _MARGIN_SECONDS
        return Credential([as_token(fetched.token)], is_fresh=lambda: time.time() < stale_at)
