"""The vectors of any number of texts: requests side by side, with nothing lost to one that fails."""

from __future__ import annotations

import re
from array import array
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ...adapters.embeddings import Vectors, as_vector
from ...catalog.embeddings import is_same_model
from ...runtime.flow import Flow
from ...runtime.progress import Progress
from ...translation.embeddings import Chunk, ChunkQueue, EmbeddingRequests
from ...translation.report import apply_unsupported_policy
from ...values.adjustments import Adjustment, adjustment
from ...values.errors import (
    ContentFilterError,
    ContextLengthError,
    LlmError,
    ProtocolError,
    UnsupportedError,
    malformed,
    reword,
)
from ...values.results import Embeddings, PackedVectors
from ...values.usage import Bill, total_usage
from ..operation import Plan
from ..operations.embeddings import Embed, embed_at_any, equal_replicas, is_too_much
from ..route import Route
from .call_pool import CallPool, paced

if TYPE_CHECKING:
    from ..cache.vectors import StoredVector, VectorCache

_TEXTS_IN_A_LOOKUP = 512  # their entries are in memory together
_FAILURES_BEFORE_ABORT = 5  # requests in a row, each after its retries
_TOO_LONG_HINT = 'Split that text into shorter ones, or pass too_long="cut" to embed its start.'


class EmbedCall:
    """One call of `embed`. Only its requests run in threads or tasks; all that they bring is taken in one place."""

    def __init__(
        self, route: Route, plan: Plan, requests: EmbeddingRequests, concurrency: int, too_long: str, model: str | None
    ) -> None:
        """`model` is the one that the call names."""
        if too_long not in ("raise", "cut"):
            raise malformed("too_long", '"raise" or "cut"', too_long)
        self._pool: CallPool[Chunk, tuple[int, Vectors]] = CallPool(concurrency)
        self._route = paced(route)
        self._plan = plan
        self._requests = requests
        self._replicas = {0: (plan, requests)} | equal_replicas(route, plan, requests, model)
        self._may_cut = too_long == "cut"
        self._queue = ChunkQueue(requests)
        self._vectors = PackedVectors(len(requests.texts))
        self._model: str | None = None  # as the answers name it
        self._bills: list[Bill] = []
        self._cuts: dict[int, Adjustment] = {}
        self._refused: dict[int, LlmError] = {}  # the texts that failed alone
        self._failure: LlmError | None = None  # of the first request that failed whole
        self._failures_in_a_row = 0
        self._progress: Progress | None = None
        self._bills_shown = 0
        self._hits: list[int] = []  # the texts that the cache served, until an answer has borne out their model
        self._repeats: dict[int, list[int]] = {}  # for a text that is sent, the later positions of the same text
        self._caches: dict[int, VectorCache] = {}  # for each replica
        if route.store:
            from ..cache import vectors

            self._caches = {each: vectors.VectorCache(route.store, *self._replicas[each]) for each in self._replicas}

    def flow(self, shows_progress: bool) -> Flow[Embeddings]:
        requests = self._requests
        apply_unsupported_policy(requests.report.adjustments, self._plan.settings.on_unsupported, set())
        if shows_progress:
            self._progress = Progress(len(requests.texts), "texts")
        try:
            if self._caches:
                yield from self._look_up()
            else:
                self._queue.extend(range(len(requests.texts)))
            yield from self._send()
        except LlmError as error:
            self._pool.stop(error)
        finally:
            self._pool.abandon()
            if self._progress:
                self._show()
                self._progress.close()
        return self._result()

    def _look_up(self) -> Flow[None]:
        """Take what the cache holds, and queue the rest."""
        count, misses, store = len(self._vectors), [], self._caches[0].store
        for start in range(0, count, _TEXTS_IN_A_LOOKUP):
            positions, hits_before = range(start, min(start + _TEXTS_IN_A_LOOKUP, count)), len(self._hits)
            for position, hit in zip(positions, (yield from self._read(positions)), strict=True):
                if hit is None or (hit.is_cut and not self._may_cut) or self._misfit(len(hit.vector), hit.model):
                    misses.append(position)
                elif not hit.is_cut or self._policy_allows_cut(position):
                    self._model = self._model or hit.model
                    self._keep(position, hit.vector, hit.is_cut)
                    self._hits.append(position)
            self._show(done=len(self._hits) - hits_before)
        if misses and store.is_offline:
            raise self._own(store.offline_error(f"texts[{misses[0]}]"))
        firsts: dict[str, int] = {}
        for position in misses:
            if (first := firsts.setdefault(self._requests.texts[position], position)) != position:
                self._repeats.setdefault(first, []).append(position)
        self._queue.extend(list(firsts.values()))

    def _with_repeats(self, *positions: int) -> list[int]:
        return [each for position in positions for each in (position, *self._repeats.get(position, ()))]

    def _read(self, positions: Sequence[int]) -> Flow[list[StoredVector | None]]:
        """Each text's vector from the first replica that it is stored under."""
        found: dict[int, StoredVector | None] = dict.fromkeys(positions)
        for cache in self._caches.values():
            if missing := [position for position in positions if found[position] is None]:
                found.update(zip(missing, (yield from cache.read(missing)), strict=True))
        return list(found.values())

    def _ask(self, chunk: Chunk) -> Flow[tuple[int, Vectors]]:
        operations = {each: Embed(*self._replicas[each], chunk.positions, self._bills) for each in self._replicas}
        return embed_at_any(self._route, operations)

    def _send(self) -> Flow[None]:
        pool, queue = self._pool, self._queue
        while (may_start := queue and pool.has_room and self._is_worth_going_on()) or not pool.is_idle:
            if may_start:
                chunk = queue.pop()
                yield pool.start(
                    chunk, partial(self._ask, chunk), self._plan.deadline, may_block=pool.is_idle and not queue
                )
            else:
                yield from pool.wait()
            while ended := pool.take():
                self._take(*ended)
                for cache in self._caches.values():
                    yield from cache.write()

    def _show(self, done: int = 0, failed: int = 0) -> None:
        if self._progress:
            bills = self._bills[self._bills_shown :]
            self._bills_shown += len(bills)
            self._progress.add(done, failed, bills)

    def _is_worth_going_on(self) -> bool:
        is_late = self._failure is not None and self._plan.deadline.has_passed
        return self._failures_in_a_row < _FAILURES_BEFORE_ABORT and not is_late

    def _take(self, chunk: Chunk, outcome: tuple[int, Vectors] | LlmError) -> None:
        if not isinstance(outcome, LlmError):
            self._take_answer(chunk, *outcome)
        elif not (is_too_much(outcome) or isinstance(outcome, ContentFilterError)):
            self._failure = self._failure or outcome
            self._failures_in_a_row += 1
            self._show(failed=len(self._with_repeats(*chunk.positions)))
        elif len(chunk.positions) > 1:
            self._queue.split(chunk)
        elif isinstance(outcome, ContentFilterError):
            self._refuse(chunk.positions[0], outcome)
        else:
            [position] = chunk.positions
            self._queue.note_too_long(position)
            if self._allows_cut(position, outcome):
                if self._requests.cut(position, outcome):
                    self._queue.resend(chunk)
                else:
                    self._refuse(position, outcome)

    def _take_answer(self, chunk: Chunk, replica: int, answer: Vectors) -> None:
        width = len(answer.vectors[0])
        if self._hits and self._misfit(width, answer.model):
            self._forget_hits()
        self._hits = []
        if error := self._misfit(width, answer.model):
            self._pool.stop(self._own(error))
            return
        self._model = self._model or answer.model
        self._failures_in_a_row = 0
        self._queue.note_answer(chunk, width)
        for index, position in enumerate(chunk.positions):
            is_truncated = index in answer.truncated
            if not is_truncated or self._allows_cut(
                position, self._own(ContextLengthError("the server cut this text"))
            ):
                vector = self._requests.finished(as_vector(answer.vectors[index]))
                for each in self._with_repeats(position):
                    self._keep(each, vector, is_truncated or position in self._requests.cuts)
                if self._caches:
                    self._caches[replica].add(position, vector, self._model, is_cut=position in self._cuts)
        self._show(done=len(self._with_repeats(*(each for each in chunk.positions if each not in self._refused))))

    def _forget_hits(self) -> None:
        """The server now has another model under this name, so the stored vectors are asked for again."""
        self._queue.extend(self._hits)
        self._show(done=-len(self._hits))
        self._vectors, self._model, self._cuts = PackedVectors(len(self._vectors)), None, {}

    def _misfit(self, width: int, model: str | None) -> LlmError | None:
        """Why vectors cannot be joined with those that are kept, or are not what was asked for."""
        if (dimensions := self._requests.format.dimensions) not in (None, width):
            return UnsupportedError(
                f"the server ignored dimensions={dimensions}, and gave vectors of {width} values",
                hint="Leave dimensions out, or choose a model that can shorten its vectors.",
            )
        hint = "The vectors of two models cannot be compared. Name a model that the server maps to no other."
        if model and self._model and not is_same_model(model, self._model):
            return ProtocolError(f"the server gave vectors of {self._model}, which are kept, and of {model}", hint=hint)
        if self._vectors.width not in (0, width):
            lengths = f"{self._vectors.width} and {width}"
            return ProtocolError(f"the server gave vectors of different lengths: {lengths}", hint=hint)
        return None

    def _keep(self, position: int, vector: array[float], is_cut: bool) -> None:
        self._vectors.put(position, vector)
        if is_cut:
            self._cuts[position] = _cut_at(position)

    def _allows_cut(self, position: int, error: LlmError) -> bool:
        """Whether the caller takes the start of a text that is too long. If not, the text has failed."""
        if not self._may_cut:
            error.hint = _TOO_LONG_HINT
            self._refuse(position, error)
        return self._may_cut and self._policy_allows_cut(position)

    def _policy_allows_cut(self, position: int) -> bool:
        """Under `on_unsupported="raise"`, the text fails. A warning waits until the vector is there."""
        if self._plan.settings.on_unsupported == "raise":
            try:
                apply_unsupported_policy([_cut_at(position)], "raise", set())
            except UnsupportedError as lossy:
                self._refused[position] = self._own(lossy)
                self._show(failed=len(self._with_repeats(position)))
        return position not in self._refused

    def _refuse(self, position: int, error: LlmError) -> None:
        reword(error, f"texts[{position}]: {error.message}")
        self._refused[position] = error
        self._show(failed=len(self._with_repeats(position)))

    def _own(self, error: LlmError) -> LlmError:
        error.provider, error.model = self._plan.target.provider.name, self._plan.target.model
        return error

    def _result(self) -> Embeddings:
        cuts = [self._cuts[position] for position in sorted(self._cuts)]
        apply_unsupported_policy(cuts, self._plan.settings.on_unsupported, set())
        if error := self._pool.error or self._failure or (self._refused and self._refused[min(self._refused)]):
            raise self._completed(error) if isinstance(error, LlmError) else error
        model = self._model or self._plan.target.require_model()
        embeddings = Embeddings(self._vectors, model, total_usage(self._bills))
        embeddings.adjustments = [*self._requests.report.adjustments, *cuts]
        embeddings.bills = self._bills
        return embeddings

    def _completed(self, error: LlmError) -> LlmError:
        error.add_bills(self._bills)
        error.packed_vectors = self._vectors
        error.hint = re.sub(",? or add fallbacks", "", error.hint)  # another model's vectors would be of no use
        if kept := self._vectors.has_row.count(True):
            error.hint += f" error.vectors has the {kept:,} of {len(self._vectors):,} vectors that were made."
        return error


def _cut_at(position: int) -> Adjustment:
    return adjustment(
        "text_cut", f"texts[{position}]", "the text is too long for the model, so only its start is embedded"
    )
