"""Applies `on_unsupported` to a request's lossy adjustments."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..values.adjustments import Adjustment, AdjustmentWarning
from ..values.errors import UnsupportedError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class CallSite(NamedTuple):
    """The line of the user's code that made a call, with the globals of its module."""

    filename: str
    line: int
    names: dict[str, Any]


# It is set for work in a thread or task of ours, whose stack does not hold the caller.
CALL_SITE: ContextVar[CallSite | None] = ContextVar("llmbridge_call_site", default=None)


def call_site() -> CallSite:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return CallSite(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)


def announce(adjustments: Iterable[Adjustment], policy: str, warned: set[Adjustment]) -> None:
    """`warned` holds those that this call has already warned of."""
    lossy = [each for each in adjustments if each.lossy and each not in warned]
    if not lossy or policy == "adjust":
        return
    if policy == "raise":
        error = UnsupportedError("the request would lose something: " + "; ".join(map(str, lossy)))
        error.adjustments = lossy
        raise error
    filename, line, names = CALL_SITE.get() or call_site()
    registry = names.setdefault("__warningregistry__", {})
    for adjustment in lossy:
        warned.add(adjustment)
        warnings.warn_explicit(
            str(adjustment), AdjustmentWarning, filename, line, names.get("__name__", "<string>"), registry
        )
