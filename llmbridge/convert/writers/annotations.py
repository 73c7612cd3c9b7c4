"""A reply's citations and log probabilities, as OpenAI's two wires write them."""

from __future__ import annotations

from ...values.annotations import Citation, Logprob
from ...values.base import RESPONSES
from ...values.forms.citations import texts_with_offsets
from ...values.json import Json, at, objects
from ...values.messages import ChatMessage

_OFFSETS = ("start_index", "end_index", "index")


def url_citations(turn: ChatMessage) -> list[Json]:
    """Every field is required, so an empty span stands for none."""
    return [_url_citation(cited) for cited in turn.citations if cited.url]


def _url_citation(cited: Citation) -> Json:
    return {"url": cited.url, "title": cited.title or "", "start_index": cited.start or 0, "end_index": cited.end or 0}


def item_annotations(turn: ChatMessage, start: int, end: int | None) -> list[Json]:
    """Those of the Responses message that holds this stretch of the text. The last has no `end`."""
    cited = [{"type": "url_citation", **fields} for fields in url_citations(turn)]
    placed = [each for each in cited if each["end_index"]] + _of_files(turn)
    inside = [each for each in placed if start <= _anchor(each) and (end is None or _anchor(each) < end)]
    unplaced = [each for each in cited if not each["end_index"]] if end is None else []
    return [_shifted(each, -start) for each in inside] + unplaced


def _of_files(turn: ChatMessage) -> list[Json]:
    """Only Responses has these, so they go as it wrote them."""
    return [
        _shifted(annotation, offset)
        for part, offset in texts_with_offsets(turn)
        if part.native and part.native.protocol == RESPONSES
        for annotation in objects(at(part.native.fields, "content", "annotations"))
        if annotation.get("type") != "url_citation"
    ]


def _anchor(annotation: Json) -> int:
    """The offset at which it begins. A point belongs to the character before it."""
    start, point = annotation.get("start_index"), annotation.get("index")
    return start if type(start) is int else max(point - 1, 0) if type(point) is int else 0


def _shifted(annotation: Json, by: int) -> Json:
    return annotation | {name: annotation[name] + by for name in _OFFSETS if type(annotation.get(name)) is int}


def logprob_entries(logprobs: list[Logprob]) -> list[Json]:
    return [
        _entry(each.token, each.logprob) | {"top_logprobs": [_entry(*pair) for pair in each.top.items()]}
        for each in logprobs
    ]


def item_logprobs(logprobs: list[Logprob], start: int, end: int | None) -> list[Json]:
    """Those of the tokens that begin in this stretch of the text."""
    inside, offset = [], 0
    for each in logprobs:
        if start <= offset and (end is None or offset < end):
            inside.append(each)
        offset += len(each.token)
    return logprob_entries(inside)


def _entry(token: str, logprob: float) -> Json:
    return {"token": token, "logprob": logprob, "bytes": list(token.encode(errors="replace"))}
