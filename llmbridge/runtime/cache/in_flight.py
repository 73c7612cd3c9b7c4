"""The calls of this process that are about to fill an entry of a cache, so that equal calls can wait for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable

from ..concurrency import Mailbox, blocked_threads
from ..deadline import Deadline
from ..flow import Flow

_claims: dict[Hashable, Claim] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_claims.clear)  # their calls go on in the parent alone


class Claim:
    """One call's right to fill an entry. It takes no lock, as the garbage collector may release it at any moment."""

    __slots__ = ("_entry", "_thread", "_waiters")

    def __init__(self, entry: Hashable) -> None:
        self._entry = entry
        self._thread = threading.get_ident()
        self._waiters: list[Mailbox[None]] = []

    def holder(self) -> Claim | None:
        return _claims.get(self._entry)

    def take(self) -> Claim:
        """The claim that holds the entry, which is this one unless another came first."""
        return _claims.setdefault(self._entry, self)

    def release(self) -> None:
        if self.holder() is self:
            del _claims[self._entry]
            while self._waiters:
                self._waiters.pop().put(None)

    def wait(self, deadline: Deadline) -> Flow[None]:
        """Until it is released. A sync call does not wait for a task of the event loop that it blocks."""
        if self._thread in (yield blocked_threads):
            return
        released: Mailbox[None] = Mailbox()
        self._waiters.append(released)
        while self.holder() is self and not deadline.has_passed:
            yield released.arrival(deadline.limit())
