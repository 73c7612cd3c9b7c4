"""Finds the JSON answer in a reply's text, past the reasoning, drafts and examples that precede it.

The answer is the last value that stands out from the prose. If that one is wrong, no earlier one takes its place.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from ..values.json import loads

_TAGS = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad|scratch_pad)"
_OPENS = rf"<{_TAGS}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)"
_CLOSES = rf"</{_TAGS}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<channel\|>|<\|channel\|>final"
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*'  # less its last quote
_SCALAR = rf'(?:{_STRING}"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)'
_LANDMARK = re.compile(
    rf"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|(?P<fence>```+(?P<language>(?!true|false|null)[A-Za-z]\w*)?)"
    r'|(?P<container>\{|\[(?=\s*(?:[\[\]{"/\d-]|true|false|null))(?![\d., -]*\)))'  # not a link or an interval
    rf"|(?:^[ \t]*|(?:[:=]|\bis)[ *]+)(?P<scalar>{_SCALAR})(?=[ \t\r*.]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_REASONING_BEGINS = re.compile(r"\s*(?:<(?:\w{1,12}:)?think>|\[THINK\]|◁think▷|<\|channel\|?>(?:analysis|thought))")
_REASONING_ENDS = re.compile(_CLOSES, re.IGNORECASE)
_LONE_SCALAR = re.compile(rf"\s*({_SCALAR})(?=\s*(?:```|\Z))")
_PROSE_LINE = r"\n(?!true|false|null)[A-Za-z']+(?:[ ,.]|:[ \r]*\n)"
_INSIDE = re.compile(rf'{_STRING}"?|(?P<open>[\[{{])|(?P<close>[\]}}])|(?P<stop>```|{_CLOSES}|{_PROSE_LINE})')
_LINE_BEGINS = re.compile(r"(?:\A|[\n>\]▷]|```\w*)[ \t*`\ufeff]*\Z")
_LINE_ENDS = re.compile(r"[ \t\r*`.]*(?:\Z|[\n<])|[ \t]*```")
_ANNOUNCED = re.compile(r"(?:[:=]|\bis)[ *`]*\Z")
_NAMED = re.compile(r"\b(?:answer|result|output|json)\b[\w *]{0,20}(?:[:=]|\bis)[ *`]*\Z", re.IGNORECASE)
_FIRST_LINE = re.compile(r"\s*([^\s`][^\n`]*)")
_MEANT_AS_JSON = re.compile(r"""["']\s*:|\A\{\s*(?:\Z|"|\w+\s*:)|\A\[\s*["{\[]""")
_LOOK_BACK = 80
_JSON_LANGUAGES = ("", "json", "jsonc", "json5", "js", "javascript", "text")
_BROKEN: Any = object()


class _Piece(NamedTuple):
    """A stretch of text that may be a value."""

    text: str
    language: str | None = None  # of the fence around it
    begins_line: bool = True
    ends_line: bool = True
    is_announced: bool = False  # as by a colon
    is_named: bool = False  # as the answer

    @property
    def is_alone(self) -> bool:
        return self.begins_line and self.ends_line


def find_answer(blocks: list[str], is_wanted: Callable[[Any], bool]) -> tuple[Any, str]:
    """The value and its text, or a ValueError in words for the model. `is_wanted` judges a value's type alone."""
    text = "".join(blocks)
    for whole in (text, *blocks[1:][-1:]):  # the last block may follow commentary
        with suppress(ValueError):
            return loads(whole), whole
    text = _last_answer(_pieces(text), is_wanted) or ""
    try:
        return loads(text), text
    except ValueError as error:
        raise ValueError(f"the answer is not valid JSON: {error if text else 'it holds no value'}") from None


def after_reasoning(text: str) -> str:
    """The text less the reasoning that it begins with, in a chat template's tags. A prompt may ask for other tags."""
    if not (opening := _REASONING_BEGINS.match(text)):
        return text
    if closing := _REASONING_ENDS.search(text):
        return text[closing.end() :]
    return text if text.startswith(" ", opening.end()) else ""  # a sentence about the tag, or reasoning with no end


def unfinished_answer(text: str) -> str:
    """The text of the answer, as far as it has come."""
    if text.lstrip().startswith(("{", '"')) and not _REASONING_ENDS.search(text):
        return text
    pieces = [piece for piece in _pieces(text) if piece.begins_line or piece.is_named]
    return pieces[-1].text if pieces else text


def _last_answer(pieces: list[_Piece], is_wanted: Callable[[Any], bool]) -> str | None:
    answer, value, is_in_doubt = None, None, False
    for piece in pieces:
        if answer and piece.language not in (None, *_JSON_LANGUAGES):  # code that shows the answer's use
            continue
        found = _BROKEN
        with suppress(ValueError):
            found = loads(piece.text)
        if _stands_out(piece, found, is_wanted):
            answer, value, is_in_doubt = piece.text, found, False
        elif answer and _is_rival(piece, found, value):
            is_in_doubt = True
    if is_in_doubt:
        raise ValueError("the answer is followed by another value, and it is not clear which one is meant")
    return answer


def _stands_out(piece: _Piece, value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    is_fenced = piece.language is not None
    if value is _BROKEN:
        is_placed = piece.begins_line or piece.ends_line or piece.is_announced
        is_json = (is_fenced and piece.is_alone) or piece.language == "json"
        return is_json or (is_placed and bool(_MEANT_AS_JSON.search(piece.text)))
    if piece.is_alone:
        return is_fenced or isinstance(value, dict | list) or is_wanted(value)
    if _may_be_prose(value):
        return piece.is_named and piece.ends_line and is_wanted(value)
    if piece.is_announced and piece.ends_line:
        return True
    return (piece.begins_line or piece.ends_line) and is_wanted(value)


def _may_be_prose(value: Any) -> bool:
    """Such as a number, a citation, or a pair of braces."""
    if isinstance(value, list):
        return all(type(item) is int for item in value)
    return not (isinstance(value, dict) and value)


def _is_rival(piece: _Piece, later: Any, answer: Any) -> bool:
    """Whether a value inside a sentence could be a correction of the answer."""
    if type(later) is not type(answer) or later == answer:
        return False
    if _may_be_prose(later):
        return piece.is_announced or (isinstance(later, list) and len(later) > 1 and _may_be_prose(answer))
    return isinstance(later, list) or later.keys() >= answer.keys()


def _pieces(text: str) -> list[_Piece]:
    """Those outside the reasoning, in one pass. Tags and fences inside a value are that value's own."""
    pieces: list[_Piece] = []
    language: str | None = None
    last_closing = max((closing.start() for closing in _REASONING_ENDS.finditer(text)), default=-1)
    position = 0
    while mark := _LANDMARK.search(text, position):
        start, position = mark.span("scalar" if mark["scalar"] else 0)
        if mark["container"] or mark["scalar"]:
            position = _end_of_container(text, start) if mark["container"] else position
            pieces.append(_placed(text, start, position, language))
            continue
        if mark["fence"]:
            language = (mark["language"] or "").lower() if language is None else None
            if language is None:
                continue
        elif mark["closes"]:  # the chat template opened it, so all so far was reasoning
            pieces, language = [], None
        elif position <= last_closing and (closing := _REASONING_ENDS.search(text, position)):
            position = closing.end()
        elif not pieces or _LINE_BEGINS.search(_before(text, start)):
            return []  # the model never stopped reasoning
        if scalar := _LONE_SCALAR.match(text, position):
            pieces.append(_Piece(scalar[1], language or ""))
            position = scalar.end()
        elif mark["fence"] and language == "json" and (line := _FIRST_LINE.match(text, position)):
            pieces.append(_Piece(line[1], language))  # the fence promises an answer, even if no value follows
    return pieces


def _before(text: str, start: int) -> str:
    return text[max(0, start - _LOOK_BACK) : start]


def _placed(text: str, start: int, end: int, language: str | None) -> _Piece:
    before = _before(text, start)
    return _Piece(
        text[start:end],
        language,
        begins_line=bool(_LINE_BEGINS.search(before)),
        ends_line=bool(_LINE_ENDS.match(text, end)),
        is_announced=bool(_ANNOUNCED.search(before)),
        is_named=bool(_NAMED.search(before)),
    )


def _end_of_container(text: str, start: int) -> int:
    """Where its brackets balance. One that was abandoned ends where prose, a fence or a tag takes over."""
    depth = 0
    for token in _INSIDE.finditer(text, start):
        if token["stop"]:
            return token.start()
        depth += bool(token["open"]) - bool(token["close"])
        if not depth:
            return token.end()
    return len(text)
