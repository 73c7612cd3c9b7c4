"""What many chats would use and cost, with no request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...runtime.flow import Flow, sleep
from ...translation.option_types import Options
from ...translation.options import is_count
from ...translation.reply.billing import bill_for
from ...translation.request.prepare import RenderedRequest, RequestInputs
from ...translation.rows import history_of, read_rows
from ...values.errors import LlmError, malformed
from ...values.json import from_numpy
from ...values.replies import ChatResponse
from ...values.results import Estimate
from ...values.usage import Usage
from ..cache.replies import CachedCall, reply_key
from ..call import FallbackChain, plans_in_cache
from ..operation import CallState, Plan
from ..operations.batches import ROWS_BETWEEN_PAUSES, BatchMethods
from ..operations.counts import estimate
from .map import read_options


class Estimator:
    """What adds requests up to an `Estimate`. A price may depend on a request's size, so each size is priced apart."""

    def __init__(self, plan: Plan, output_tokens: int, is_batched: bool) -> None:
        self._target = plan.target
        limit = plan.options.get("max_tokens")
        self._output_tokens = output_tokens if limit is None else min(output_tokens, limit)
        self._is_batched = is_batched
        self._counts: Counter[tuple[int, int]] = Counter()

    def add(self, rendered: RenderedRequest) -> None:
        self._counts[estimate(rendered).tokens, self._output_tokens * rendered.request.settings.get("n", 1)] += 1

    def estimate(self) -> Estimate:
        whole, reply = Estimate(), ChatResponse[Any]()
        for (input_tokens, output_tokens), count in self._counts.items():
            bill = bill_for(self._target, reply, Usage(input_tokens, output_tokens))
            bill.is_batched = self._is_batched
            whole.bills.append((bill, count))
            whole.requests += count
            whole.usage += Usage(input_tokens * count, output_tokens * count)
        return whole


def plans_for(chain: FallbackChain, options: Options) -> list[Plan]:
    """Those under which the cache may hold a row's reply. The first is the client's own, and can render a request."""
    return [chain.first.plan_offline(options), *plans_in_cache(chain.candidates(options))[1:]]


def estimate_rows(
    chain: FallbackChain, requests: object, output_tokens: int, given: Mapping[str, Any]
) -> Flow[Estimate]:
    """A row that would fail before it is sent costs nothing, and so is left out."""
    if not is_count(output_tokens := from_numpy(output_tokens)):
        raise malformed("output_tokens", "a whole number, 0 or more", output_tokens)
    options, own = read_options(chain, given, "estimate()")
    if is_batched := own.get("batch", False):
        BatchMethods(chain.first, options, "estimate()")  # raises where the provider has no batches
    plans, store = plans_for(chain, options), chain.first.store
    plan = plans[0]
    counted: set[int] = set()  # equal rows are sent once in a batch or under a cache; a hash is smaller than its key
    estimator = Estimator(plan, output_tokens, is_batched)
    for number, (_, item) in enumerate(read_rows(requests, own.get("template")), 1):
        if number % ROWS_BETWEEN_PAUSES == 0:
            yield sleep(0)  # lets the event loop's other tasks run
        try:
            state = CallState(history_of(item))
            if store and (yield from CachedCall(store, plans, state).look_up()):
                continue
            if is_batched or store:
                if (key := hash(reply_key(plan, state))) in counted:
                    continue
                counted.add(key)
            estimator.add(
                RenderedRequest(RequestInputs(state.history, plan.options, plan.target, False, chain.providers))
            )
        except LlmError as error:
            if error.error_type == "configuration":
                raise
    return estimator.estimate()
