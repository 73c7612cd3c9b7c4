"""From the arguments of `embed` to the requests that a target takes."""

from __future__ import annotations

import math
from array import array
from collections import deque
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import httpx

from ..adapters.embeddings import EmbeddingFormat
from ..adapters.errors import stated_sizes
from ..catalog.embeddings import TEXT_LIMIT, cloud_form, embedding_rules, is_same_model
from ..values.errors import LlmError, UnsupportedError, malformed
from ..values.json import encode, from_numpy, replace_lone_surrogates
from .history.inputs import History
from .history.trim import text_tokens
from .options import is_count
from .report import AdjustmentLog
from .target import Target

_SAFE_SHARE = 0.8  # of a limit on tokens, since ours are estimates
_SHARE_OF_A_STATED_LIMIT = 0.95  # a text's tokens are not spread evenly over it
_SHARE_OF_A_REFUSED_TEXT = 0.7  # what a cut keeps where the refusal gives no size
_REFUSALS_THAT_SHOW_A_LIMIT = 2
# An answer takes several times the size of its vectors while it is read, and the process may keep that memory.
_VALUES_IN_AN_ANSWER = 1 << 19
_LARGE_JOB = 10_000  # texts
_PRESUMED_WIDTH = 1536  # of a large job's vectors, until the first has come


def require_embeddings(target: Target) -> type[EmbeddingFormat]:
    known_as = target.base_model or target.model or ""
    kind = target.provider.embedding_limits and target.host.embedding_format(target.adapter, known_as)
    if not kind:
        raise UnsupportedError(
            f"llmbridge has no embeddings on {target.provider.name}",
            provider=target.provider.name,
            hint='Make a client for another provider, such as Client("openai") or Client("ollama/MODEL").',
        )
    return kind


class EmbeddingRequests:
    """The checked arguments of one call, and the request for any of its texts."""

    def __init__(self, target: Target, texts: Any, dimensions: Any, purpose: Any) -> None:
        dimensions = from_numpy(dimensions)
        if dimensions is not None and not (is_count(dimensions) and dimensions):
            raise malformed("dimensions", "a whole number above 0", dimensions)
        if purpose not in (None, "query", "document"):
            raise malformed("purpose", '"query" or "document"', purpose)
        kind, limits = require_embeddings(target), target.provider.embedding_limits
        assert limits is not None
        self.format = kind(target.provider, target.require_model(), dimensions, target.base_model)
        self.report = AdjustmentLog(History([]))
        self.texts = self._read(texts)
        self.cuts: dict[int, int] = {}  # for the position of a text that was too long, the characters that are sent
        form = cloud_form(target.provider, self.format.base_model)
        self.max_texts, self.max_tokens = min(limits[0], (form and form.max_texts) or limits[0]), limits[1]

        rules = embedding_rules(self.format.base_model)
        self._scales = rules.needs_scaling and dimensions is not None
        self._prefix = rules.prefixes[purpose] if purpose and rules.prefixes else ""
        self._purpose = None if self._prefix else purpose
        self._given_purpose = purpose
        self.used_purpose = purpose if self._prefix or self.format.has_purpose else None
        if purpose and not self.used_purpose:
            self.report.add("purpose_unused", "purpose", f"{target.name} embeds queries and documents alike")

    def share_with(self, target: Target) -> EmbeddingRequests | None:
        """The same texts for a replica, or None if its vectors would differ. From now on, requests fit both."""
        twin = EmbeddingRequests(target, (), self.format.dimensions, self._given_purpose)
        if not is_same_model(twin.format.base_model, self.format.base_model) or twin.used_purpose != self.used_purpose:
            return None
        twin.texts, twin.cuts = self.texts, self.cuts
        self.max_texts, self.max_tokens = min(self.max_texts, twin.max_texts), min(self.max_tokens, twin.max_tokens)
        return twin

    def url(self, target: Target, count: int) -> httpx.URL:
        """It is made for each attempt, since a cloud's region or project may be found only then."""
        model = target.require_model()
        try:
            return target.endpoint.full_url(self.format.url_for(target.host.embedding_base_url(model), count))
        except (httpx.InvalidURL, UnicodeError):
            raise malformed("model", "an id that a URL can hold", model) from None

    def text_at(self, position: int) -> str:
        return self.texts[position][: self.cuts.get(position)]

    def content(self, positions: Sequence[int]) -> bytes:
        return encode(self.format.render([self._prefix + self.text_at(each) for each in positions], self._purpose))

    def finished(self, vector: array[float]) -> array[float]:
        return array("f", unit_vector(vector)) if self._scales else vector

    def cut(self, position: int, refusal: LlmError) -> bool:
        """Shorten a text to what its refusal suggests will fit. False if nothing would be left."""
        text = self.text_at(position)
        limit, used = stated_sizes(refusal)
        if stated := TEXT_LIMIT.search(refusal.message):
            limit = int(stated[1])
        if 0 < limit < used <= len(text.encode()):  # a larger number is no count of this text's tokens
            share = limit / used * _SHARE_OF_A_STATED_LIMIT
        else:
            share = min(_SHARE_OF_A_REFUSED_TEXT, (limit or math.inf) / text_tokens(text))
        if length := int(len(text) * share):
            self.cuts[position] = length
        return bool(length)

    def _read(self, given: Any) -> list[str]:
        is_table = hasattr(given, "columns")  # iterating over a data frame gives the names of its columns
        if isinstance(given, Mapping | Set | bytes) or is_table or not isinstance(given, Iterable):
            raise malformed("texts", "a string or a list of strings", given)
        texts = []
        for position, text in enumerate([given] if isinstance(given, str) else given):
            if not isinstance(text, str) or not text:
                raise malformed(f"texts[{position}]", "a string that is not empty", text)
            texts.append(replace_lone_surrogates(text))
            if texts[-1] != text:
                self.report.add("text_mended", f"texts[{position}]", "half a surrogate pair is not valid text")
        return texts


class Chunk:
    """The positions of the texts of one request. `whole` is the refused chunk that this is a half of."""

    def __init__(self, positions: Sequence[int], whole: Chunk | None = None) -> None:
        self.positions = positions
        self.whole = whole
        self.answered_halves = 0


class ChunkQueue:
    """The texts that are yet to be sent, in chunks that the server should take.

    A refusal shrinks only the chunks that it says something about: those with at least as many texts and tokens.
    """

    def __init__(self, requests: EmbeddingRequests) -> None:
        self._requests = requests
        self._max_texts = requests.max_texts
        if len(requests.texts) > _LARGE_JOB:
            self._fit_to(requests.format.dimensions or _PRESUMED_WIDTH)
        self._waiting: deque[int] = deque()
        self._again: list[Chunk] = []
        self._too_large: list[tuple[int, float]] = []  # texts and tokens, of chunks in which no one text was at fault
        self._too_long = math.inf  # the fewest tokens of a text that was refused alone

    def __bool__(self) -> bool:
        return bool(self._again or self._waiting)

    def extend(self, positions: Iterable[int]) -> None:
        self._waiting.extend(positions)

    def pop(self) -> Chunk:
        while True:
            chunk = self._again.pop() if self._again else self._fill()
            if len(chunk.positions) == 1 or not self._split_by_known_limits(chunk.positions):
                return chunk

    def _fill(self) -> Chunk:
        """As many texts as the provider's limits allow, and at least one."""
        room = self._requests.max_tokens * _SAFE_SHARE
        positions: list[int] = []
        while self._waiting and len(positions) < self._max_texts:
            room -= self._tokens(self._waiting[0])
            if room < 0 and positions:
                break
            positions.append(self._waiting.popleft())
        return Chunk(positions)

    def _split_by_known_limits(self, positions: Sequence[int]) -> bool:
        if not self._too_large and self._too_long == math.inf:
            return False
        tokens = {position: self._tokens(position) for position in positions}
        if suspects := [position for position in positions if tokens[position] >= self._too_long]:
            others = [position for position in positions if tokens[position] < self._too_long]
            self._again += [Chunk(each) for each in (*([position] for position in suspects), others) if each]
            return True
        total = sum(tokens.values())
        smaller = sum(count <= len(positions) and size <= total for count, size in self._too_large)
        if smaller >= _REFUSALS_THAT_SHOW_A_LIMIT:
            self._halve(positions, None)
        return smaller >= _REFUSALS_THAT_SHOW_A_LIMIT

    def _halve(self, positions: Sequence[int], whole: Chunk | None) -> None:
        middle = (len(positions) + 1) // 2
        self._again += Chunk(positions[middle:], whole), Chunk(positions[:middle], whole)

    def _fit_to(self, width: int) -> None:
        self._max_texts = min(self._requests.max_texts, max(1, _VALUES_IN_AN_ANSWER // width))

    def _tokens(self, position: int) -> float:
        return text_tokens(self._requests.text_at(position)) + 1

    def split(self, refused: Chunk) -> None:
        self._halve(refused.positions, refused)

    def resend(self, chunk: Chunk) -> None:
        self._again.append(Chunk(chunk.positions))

    def note_too_long(self, position: int) -> None:
        """Texts that are as long then go alone, and spoil no request for others."""
        self._too_long = min(self._too_long, self._tokens(position))

    def note_answer(self, chunk: Chunk, width: int) -> None:
        self._fit_to(width)
        if whole := chunk.whole:
            whole.answered_halves += 1
            if whole.answered_halves == 2:
                self._too_large.append((len(whole.positions), sum(map(self._tokens, whole.positions))))


def unit_vector(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]
