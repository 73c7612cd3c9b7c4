"""The requests of one batch, checked against the provider's rules before any is sent."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from ...adapters.batches import BatchFormat
from ...values.adjustments import Adjustment
from ...values.errors import InvalidRequestError, LlmError, reword, shown
from ..history.inputs import read_history
from ..target import Target
from .prepare import Prepared, Question

if TYPE_CHECKING:
    from ..option_types import Options

_KEY = re.compile(r"[A-Za-z0-9_-]{1,64}")  # the strictest vendor's; a later process could not undo a rewrite
_NEED_A_LIVE_CALL = ("output_retries", "max_context_tokens")
_ENVELOPE_BYTES = 200  # what a wire may put around its items


class BatchInput:
    def __init__(self, format: BatchFormat, options: Options, target: Target, providers: Collection[str]) -> None:
        assert target.provider.max_batch is not None
        if options.get("max_tokens") == 0:
            raise InvalidRequestError("max_tokens must be above 0 in a batch", hint="Warm a cache with chat().")
        self._format = format
        self._options = options
        self._target = target
        self._providers = providers
        self._max_items, self._max_bytes = target.provider.max_batch
        self._size = _ENVELOPE_BYTES
        self._unkept = [name for name in _NEED_A_LIVE_CALL if options.get(name)]
        self.items: dict[str, bytes] = {}
        self.adjustments: dict[Adjustment, None] = {}  # each once, in order

    def add(self, key: object, messages: object) -> Prepared:
        name = self._name(key)
        try:
            prepared = Prepared(Question(read_history(messages), self._options, self._target, False, self._providers))
        except LlmError as error:
            reword(error, f"requests[{key!r}]: {error.message}")
            raise
        for option in self._unkept:
            prepared.report.add("option_dropped", option, "a request in a batch is sent once, as it stands")
        self.adjustments.update(dict.fromkeys(prepared.report.adjustments))
        item = self.items[name] = self._format.item(name.encode(), prepared.content)
        self._size += len(item) + 1
        if len(self.items) > self._max_items:
            raise self._over_limit(f"{self._max_items:,} requests")
        if self._size > self._max_bytes:
            raise self._over_limit(f"{self._max_bytes / 1e6:g} MB, which its first {len(self.items):,} requests exceed")
        return prepared

    def _name(self, key: object) -> str:
        name = str(key)
        if not _KEY.fullmatch(name):
            raise InvalidRequestError(
                f"a key in a batch must be 1 to 64 ASCII letters, digits, _ or -; got {shown(key)}",
                hint="Pass a list, whose keys are positions, and keep your own keys beside it.",
            )
        if name in self.items:
            raise InvalidRequestError(f"two keys in the batch are both written {name!r}")
        return name

    def _over_limit(self, limit: str) -> InvalidRequestError:
        message = f"a batch at {self._target.provider.name} holds at most {limit}"
        return InvalidRequestError(message, hint="Submit the requests as several batches.")
