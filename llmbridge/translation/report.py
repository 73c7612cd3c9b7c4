"""Collects the adjustments made to one request, and applies `on_unsupported` to the lossy ones."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..values.adjustments import Adjustment, AdjustmentWarning, adjustment
from ..values.errors import UnsupportedError
from ..values.messages import ChatMessage
from .history.inputs import History

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SDK_MODULES = ("httpx2.", "openai.", "anthropic.")  # between the caller and llmbridge.sdk


class AdjustmentLog:
    """The adjustments of one request, each under the path of the caller's own message or option."""

    def __init__(self, history: History) -> None:
        self.adjustments: list[Adjustment] = []
        self._history = history
        self._paths: dict[int, str] | None = None  # built only if something is adjusted
        self._sources: dict[int, tuple[ChatMessage, ChatMessage | str]] = {}

    def add(self, code: str, where: ChatMessage | str, message: str) -> None:
        while not isinstance(where, str) and id(where) in self._sources:
            where = self._sources[id(where)][1]
        if not isinstance(where, str):
            self._paths = self._paths or self._history.paths()
            where = self._paths.get(id(where), "messages")
        self.adjustments.append(adjustment(code, where, message))

    def note_source(self, message: ChatMessage, source: ChatMessage | str) -> ChatMessage:
        """Note what a new message stands for, so that later adjustments to it get the caller's path."""
        self._sources[id(message)] = message, source  # holding the message keeps its id from being reused
        return message


class CallSite(NamedTuple):
    """The line of the user's code that made a call, with the globals of its module."""

    filename: str
    line: int
    names: dict[str, Any]


# It is set for work in a thread or task of ours, whose stack does not hold the caller.
CALL_SITE: ContextVar[CallSite | None] = ContextVar("llmbridge_call_site", default=None)


def call_site() -> CallSite:
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE) or str(frame.f_globals.get("__name__")).startswith(_SDK_MODULES)
    ):
        frame = frame.f_back
    return CallSite(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)


def apply_unsupported_policy(adjustments: Iterable[Adjustment], policy: str, warned: set[Adjustment]) -> None:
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
    for each in lossy:
        warned.add(each)
        warnings.warn_explicit(
            str(each), AdjustmentWarning, filename, line, names.get("__name__", "<string>"), registry
        )
