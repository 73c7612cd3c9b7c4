"""What a reply says about its own text: its sources, and how likely each token was."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice


@dataclass(frozen=True, slots=True)
class Citation:
    """One source of a message's text. A field that the vendor does not give is None.

    Attributes:
        url: The source's address.
        title: The name of the page or the document.
        quote: Words of the source.
        start: With `end`, the characters of the message's text that cite it: `text[start:end]`.
        end: Where they end.
        document: The position of the cited document among those of the request, from 0.
        pages: The first and the last cited page, from 1.
    """

    url: str | None = None
    title: str | None = None
    quote: str | None = None
    start: int | None = None
    end: int | None = None
    document: int | None = None
    pages: tuple[int, int] | None = None

    def after_edit(self, before: str, after: str) -> Citation:
        """The citation for a changed text. It keeps its span only if the text is the same up to there."""
        is_intact = before[: self.end] == after[: self.end]
        return self if is_intact else replace(self, start=None, end=None)


Span = tuple[int, int]


def citation(url: object, title: object, quote: object = None, span: Span | None = None) -> Citation:
    """A citation of a vendor's fields. An odd one is not worth losing the reply for, so it counts as not given."""
    start, end = span if span and span[0] < span[1] else (None, None)
    return Citation(_given(url), _given(title), _given(quote), start, end)


def in_document(cited: Citation, document: object, first_page: object, page_after: object) -> Citation:
    """The citation with its place in a document. Vendors give the page after the last."""
    if type(document) is int and document >= 0:
        cited = replace(cited, document=document)
    if type(first_page) is int and type(page_after) is int and first_page >= 1:
        cited = replace(cited, pages=(first_page, max(first_page, page_after - 1)))
    return cited


def _given(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


@dataclass(frozen=True, slots=True)
class Logprob:
    """One token of a reply.

    Attributes:
        token: Its text, which may be part of a character.
        logprob: The natural logarithm of its probability.
        top: The likeliest tokens at this place with theirs, the likeliest first.
    """

    token: str
    logprob: float
    top: dict[str, float] = field(default_factory=dict)


Scored = tuple[object, object]  # a token and its log probability, as a vendor wrote them


def read_logprobs(tokens: Iterable[tuple[Scored, Iterable[Scored]]]) -> list[Logprob]:
    """Each item has the chosen token and the alternatives. What is odd is left out."""
    return [
        Logprob(token, logprob, _ranked(alternatives))
        for chosen, alternatives in tokens
        for token, logprob in _sound([chosen])
    ]


def narrowed(logprobs: list[Logprob], most: int) -> list[Logprob]:
    """Some servers send more alternatives than were asked for."""
    return [Logprob(each.token, each.logprob, dict(islice(each.top.items(), most))) for each in logprobs]


def _ranked(alternatives: Iterable[Scored]) -> dict[str, float]:
    top: dict[str, float] = {}
    for token, logprob in sorted(_sound(alternatives), key=lambda pair: -pair[1]):
        top.setdefault(token, logprob)  # parts of different characters may have the same text
    return top


def _sound(pairs: Iterable[Scored]) -> list[tuple[str, float]]:
    return [
        (token, float(value)) for token, value in pairs if isinstance(token, str) and isinstance(value, int | float)
    ]
