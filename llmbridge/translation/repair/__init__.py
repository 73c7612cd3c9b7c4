"""The passes that make a history acceptable to a target, in order.

Each takes a history and gives one, changes no message in place, and leaves alone what the target accepts. What a pass
does to a turn depends on no later complete turn, so a longer history extends a shorter one's request.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...values.messages import ChatMessage
from ...values.parts import Text
from ..history.trim import as_sent
from ..report import AdjustmentLog
from ..target import Target
from .calls import fit_calls, fit_speakers, pair_calls
from .handoff import hand_off
from .media import fit_media
from .turns import fit_system_messages, fit_turns, remove_blanks


def repair(
    history: list[ChatMessage],
    target: Target,
    report: AdjustmentLog,
    *,
    takes_name: Callable[[str], bool],
    argument_names: Mapping[str, Mapping[str, str]],
    allows_prefill: bool,
    resumes: bool = False,
    cites: bool = False,
    file_owner: Target | None = None,
    whole: list[ChatMessage] | None = None,
) -> list[ChatMessage]:
    """`whole` is the caller's history, where `history` may be a shortened one."""
    given = history
    is_plain = all([message.plain for message in history])  # noqa: C419  (a list is faster)
    if not is_plain:
        history = as_sent(history)
        if target.rules.refused_content:
            from .refused import without_refused

            history = without_refused(history, target, report)
        if file_owner:
            from .refused import without_stored_files

            history = without_stored_files(history, file_owner, target, report)
        history = hand_off(history, target, report)
        history = fit_speakers(history, target, report)
    history = pair_calls(history, report, resumes)
    if not is_plain:
        kept, history = history, fit_media(history, target, report, cites)
        if target.adapter.has_citations and _has_citations(history):
            from .refused import without_stale_citations

            history = without_stale_citations(history, whole or given, kept, report)
        history = remove_blanks(history, target, report)
    history = fit_calls(history, target, report, takes_name, argument_names)
    if not target.rules.history.isdisjoint(("single_calls", "calls_as_text", "string_content")):
        from .simplify import simplify

        history = simplify(history, target, report)
    history = fit_system_messages(history, target, report)
    return fit_turns(history, target, report, allows_prefill)


def _has_citations(history: list[ChatMessage]) -> bool:
    for message in history:
        if not message.plain:
            for part in message.parts:
                if part.native and type(part) is Text and "citations" in part.native.fields:
                    return True
    return False
