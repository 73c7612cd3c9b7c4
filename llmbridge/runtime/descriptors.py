"""Lets a call that finds no file descriptor free wait for one of ours. They belong to the process, and so does this."""

from __future__ import annotations

import contextlib
from collections import deque

from .deadline import Deadline
from .flow import Flow
from .loops import after_fork
from .mailbox import Mailbox


class Descriptors:
    """It needs no lock: a waiter joins the queue before it looks, and a holder lets go before it wakes anyone."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.holders: set[object] = set()  # the exchanges that have a connection, or are opening one
        self.releases = 0
        self.waiters: deque[Mailbox[None]] = deque()

    def release(self, holder: object) -> None:
        if holder in self.holders:
            self.holders.discard(holder)
            self.releases += 1
            if self.waiters:
                self._wake_next()

    def wait(self, holder: object, releases_before: int, patience: Deadline) -> Flow[bool]:
        """Say whether it is worth connecting again. `releases_before` is the count from before the failed try."""
        mailbox: Mailbox[None] = Mailbox()
        self.waiters.append(mailbox)
        self.holders.discard(holder)
        is_served = False
        try:
            if self.releases == releases_before and self.holders:
                yield mailbox.arrival(patience.limit())
            is_served = self.releases != releases_before and not patience.has_passed
            return is_served
        finally:
            with contextlib.suppress(ValueError):
                self.waiters.remove(mailbox)
            if not is_served and (mailbox.items or not self.holders):  # nobody else would wake the next
                self._wake_next()

    def _wake_next(self) -> None:
        with contextlib.suppress(IndexError):
            self.waiters.popleft().put(None)


DESCRIPTORS = Descriptors()
after_fork(DESCRIPTORS.reset)
