"""Work that a call of this process is doing, and that equal calls wait for: an entry of a cache, or an upload."""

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


class InFlight:
    """Work that one call is doing. It takes no lock, as the garbage collector may end it at any moment."""

    def __init__(self) -> None:
        self._process, self._thread = os.getpid(), threading.get_ident()
        self._waiters: list[Mailbox[None]] = []
        self.has_ended = False

    def wait(self, deadline: Deadline) -> Flow[None]:
        """Until it ends. A forked child does not wait, nor a sync call that blocks the work's own event loop."""
        if self._process != os.getpid() or self._thread in (yield blocked_threads):
            return
        ended: Mailbox[None] = Mailbox()
        self._waiters.append(ended)
        while not (self.has_ended or deadline.has_passed):
            yield ended.arrival(deadline.limit())

    def end(self) -> None:
        self.has_ended = True
        while self._waiters:
            self._waiters.pop().put(None)


class Claim(InFlight):
    """One call's right to fill an entry of a cache."""

    def __init__(self, entry: Hashable) -> None:
        super().__init__()
        self._entry = entry

    def holder(self) -> Claim | None:
        return _claims.get(self._entry)

    def take(self) -> Claim:
        """The claim that holds the entry, which is this one unless another came first."""
        return _claims.setdefault(self._entry, self)

    def release(self) -> None:
        if self.holder() is self:
            del _claims[self._entry]
            self.end()
