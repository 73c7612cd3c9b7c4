"""What carries an operation's request to the provider."""

from __future__ import annotations

from weakref import WeakValueDictionary

from ..runtime.auth.base import Auth
from ..runtime.auth.keys import KeyAuth
from ..runtime.exchange import exchange
from ..runtime.flow import Flow
from ..runtime.pool import Pool
from ..runtime.request import HttpRequest
from ..translation.reply.body import BodyReader
from ..translation.target import Target
from .operation import Operation, T
from .settings import Settings


class Sender:
    """All that a client does beyond its own process. FakeClient has one that answers from a script."""

    def __init__(self, settings: Settings) -> None:
        self.pool = Pool(settings.http_client, settings.async_http_client)
        self._auths: WeakValueDictionary[object, Auth] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_auths": None}

    def auth(self, settings: Settings, target: Target) -> Auth:
        key, endpoint = settings.api_key, target.endpoint
        fixed_key = None if callable(key) else key
        keys = KeyAuth(settings.provider, fixed_key, endpoint.needs_key, endpoint.is_own_address)
        if key is fixed_key and settings.credentials is None and settings.provider.cloud is None:
            return keys
        from ..runtime.auth.clouds import choose_auth

        if self._auths is None:
            self._auths = WeakValueDictionary()
        return choose_auth(settings.provider, settings.api_key, settings.credentials, keys, self._auths)

    def send(self, operation: Operation[T], request: HttpRequest, reader: BodyReader) -> Flow[T]:
        """One attempt. Raises LlmError."""
        yield from exchange(self.pool, request, reader, operation.plan.deadline)
        return operation.result(reader)
