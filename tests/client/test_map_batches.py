"""`map(batch=True)` splits, waits, cleans up, and submits nothing twice."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import anyio
import pytest

from llmbridge import BudgetError, Client, ConfigurationError, LlmError, Meter, ModelProfile, Price, ResponseCache
from llmbridge.catalog.presets import PRESETS
from llmbridge.testing import FakeClient
from tests.support import batch_vendors as vendors
from tests.support.server import KEY, PATIENCE
from tests.support.wires import MODELS, Reply

SAMPLE = Path(__file__).parents[1] / "samples" / "batch-log-v1.json"
VENDORS = {"openai": vendors.OpenAI, "anthropic": vendors.Anthropic, "gemini": vendors.Gemini}
ROWS = {7: "row0", "7": "row1", ("a", 1): "row2", "naïve key": "row3", None: "row4"}
pytestmark = pytest.mark.parametrize("provider", VENDORS)


class Killed(BaseException):
    pass


class Memory(dict):
    is_full = False

    def set(self, key, value):
        if self.is_full:
            raise OSError("No space left on device")
        self[key] = value


def prompt_in(body):
    return re.search(r"row\d+", json.dumps(body))[0]


class Account:
    """A vendor whose batches hold two rows each, and end when the client first sleeps."""

    def __init__(self, server, provider, mode, monkeypatch):
        self.vendor, self.store, self._mode = VENDORS[provider](), Memory(), mode
        self.server, self.waits, self.refused, self.on_wait = server.script(self.vendor), [], set(), self.end_all
        self.client = Client(
            PRESETS[provider].replace(max_batch=(2, 5000)),
            model=MODELS.get(provider, "gpt-4.1"),
            base_url=server.url + ("/v1" if provider == "openai" else ""),
            api_key=KEY,
            max_retries=0,
            profile=ModelProfile(price=Price(2, 10)),
            response_cache=ResponseCache(self.store),
        )

        async def asleep(seconds):
            self._sleep(seconds)

        monkeypatch.setattr(time, "sleep", self._sleep)
        monkeypatch.setattr(anyio, "sleep", asleep)

    def _sleep(self, seconds):
        self.waits.append(seconds)
        self.on_wait()

    def end_all(self):
        for job in self.vendor.jobs.values():
            prompts = {key: prompt_in(body) for key, body in job.requests.items()}
            if not job.has_ended:
                job.end(outcomes={key: 400 if text in self.refused else Reply(text) for key, text in prompts.items()})

    def kill(self):
        self.on_wait = self.end_all
        raise Killed

    @property
    def submitted(self):
        return sorted(prompt_in(body) for job in self.vendor.jobs.values() for body in job.requests.values())

    async def map(self, rows=ROWS, **options):
        self.pairs = []
        if self._mode.name == "sync":
            self.pairs.extend(self.client.map(rows, batch=True, **options))
        else:
            async for pair in self.client.amap(rows, batch=True, **options):
                self.pairs.append(pair)
        return {key: None if isinstance(reply, LlmError) else reply.text for key, reply in self.pairs}


@pytest.fixture
def account(server, provider, mode, monkeypatch):
    return Account(server, provider, mode, monkeypatch)


def lose_the_answer(exchange, content):
    exchange.send(502, b"Bad gateway")


async def test_rows_are_split_billed_once_at_half_price_and_deleted(account, provider):
    with Meter() as meter:
        assert await account.map(ROWS | {"twin": "row0", "huge": "x" * 5000}) == ROWS | {"twin": "row0", "huge": None}
    assert account.submitted == sorted(ROWS.values()) and len(account.vendor.jobs) == 3
    assert len(set(account.vendor.deleted)) == (6 if provider == "openai" else 3)
    paid = [reply for _, reply in account.pairs if reply.bills]
    assert meter.cost() == sum(reply.cost() for reply in paid) == 5 * Price(1, 5).of(paid[0].usage)
    before = len(account.server.requests)
    assert await account.map() == ROWS and account.client.chat("row3").cached
    assert len(account.server.requests) == before


async def test_only_a_row_that_failed_or_expired_is_asked_again(account):
    account.on_wait = lambda: account.vendor.job.end("expired", {})
    assert await account.map(["row0", "row1"]) == {0: None, 1: None}
    account.on_wait, account.refused = account.end_all, {"row1"}
    assert await account.map(["row0", "row1"]) == {0: "row0", 1: None}
    account.refused = set()
    assert await account.map(["row0", "row1"]) == {0: "row0", 1: "row1"}
    assert account.submitted == ["row0"] * 2 + ["row1"] * 3


async def test_a_later_call_takes_over_the_batches_whatever_its_rows(account):
    account.on_wait = account.kill
    with pytest.raises(Killed):
        await account.map()
    assert await account.map(["row9", "row2", "row0"]) == {0: "row9", 1: "row2", 2: "row0"}
    assert await account.map() == ROWS and account.submitted == [*sorted(ROWS.values()), "row9"]


async def test_a_batch_whose_answer_was_lost_is_found_among_others(account):
    account.vendor.faults["create"].append(lose_the_answer)
    with pytest.raises(LlmError, match="may have been created"):
        await account.map(["row0", "row1"])
    other = account.client.submit_batch(["row8", "row9"]).id.removeprefix("batches/")
    assert await account.map(["row0", "row1"]) == {0: "row0", 1: "row1"}
    assert account.submitted == ["row0", "row1", "row8", "row9"] and other not in account.vendor.deleted


async def test_a_submit_that_never_arrived_is_sent_again_only_once_that_is_sure(account, monkeypatch):
    account.vendor.faults["create"].append(lose_the_answer)
    with pytest.raises(LlmError):
        await account.map(["row0"])
    account.vendor.jobs.clear()
    with pytest.raises(LlmError, match="does not list it yet") as raised:
        await account.map(["row0"])
    later = time.time() + raised.value.retry_after
    monkeypatch.setattr(time, "time", lambda: later)
    assert not account.submitted and await account.map(["row0"]) == {0: "row0"}


async def test_a_refused_submit_may_be_sent_again_at_once(account):
    account.vendor.faults["create"].append(lambda exchange, content: exchange.send(400, b"No."))
    with pytest.raises(LlmError):
        await account.map(["row0"])
    account.vendor.jobs.clear()
    assert await account.map(["row0"]) == {0: "row0"}


async def test_the_waits_grow_to_poll_interval_and_outlast_an_outage(account):
    account.vendor.faults["poll"] += [lose_the_answer] * 2
    account.on_wait = lambda: len(account.waits) == 5 and account.end_all()
    assert await account.map(["row0"], poll_interval=5) == {0: "row0"} and account.waits == [1, 2, 4, 5, 5]


@pytest.mark.parametrize("as_option", [False, True])
async def test_a_budget_counts_the_batches_under_way(account, as_option):
    meter = Meter(max_cost=0.015)  # a batch is about a cent
    with nullcontext() if as_option else meter, pytest.raises(BudgetError, match="would cost about"):
        await account.map(max_tokens=1000, **{"meter": meter} if as_option else {})
    assert account.submitted == ["row0", "row1"] and len(account.pairs) == 2
    assert meter.cost() == sum(reply.cost() for _, reply in account.pairs) > 0


@pytest.mark.parametrize("other_has_ended", [False, True])
async def test_rows_that_another_call_submits_meanwhile_are_not_submitted_again(account, other_has_ended, tmp_path):
    account.client = account.client.with_options(response_cache=tmp_path / "replies.db")

    def rows():
        yield from ("row0", "row1")
        account.on_wait = account.end_all if other_has_ended else account.kill
        with suppress(Killed):
            list(account.client.map(["row1", "row2"], batch=True))

    assert await account.map(rows()) == {0: "row0", 1: "row1"} and account.submitted == ["row0", "row1", "row2"]


async def test_a_submit_that_another_call_has_under_way_is_waited_for(account):
    arrived, may_answer = threading.Event(), threading.Event()

    def answer_late(exchange, content):
        arrived.set()
        may_answer.wait(PATIENCE)
        exchange.send(200, content)

    def let_the_other_end():
        if threading.current_thread() is threading.main_thread():
            may_answer.set()
            other.result(PATIENCE)
        account.end_all()

    account.vendor.faults["create"].append(answer_late)
    account.vendor.faults["list"].append(lose_the_answer)
    account.on_wait = let_the_other_end
    with ThreadPoolExecutor(1) as threads:
        other = threads.submit(list, account.client.map(["row0"], batch=True))
        assert arrived.wait(PATIENCE)
        assert await account.map(["row0"]) == {0: "row0"} and account.submitted == ["row0"]


async def test_nothing_is_submitted_or_deleted_that_the_cache_cannot_record(account):
    with pytest.raises(ConfigurationError, match="needs a response_cache"):
        account.client.with_options(response_cache=None).map(ROWS, batch=True)
    account.store.is_full = True
    with pytest.raises(ConfigurationError, match="cannot be written"):
        await account.map(["row0"])
    assert not account.submitted

    def fill_the_disk():
        account.store.is_full = True
        account.end_all()

    account.store.is_full, account.on_wait, account.vendor.deleted = False, fill_the_disk, []
    assert await account.map(["row0"]) == {0: "row0"} and not account.vendor.deleted
    account.store.is_full = False
    assert await account.map(["row0"]) == {0: "row0"} and account.submitted == ["row0"] and account.vendor.deleted


def test_a_fake_client_takes_batches_of_rows(provider):
    client = FakeClient('{"n": 1}', provider=provider, response_cache=ResponseCache(Memory()))
    for is_cached in (False, True):
        [(key, reply)] = client.map([{"a": 1}], template="{a}", response_format={"type": "object"}, batch=True)
        assert (key, reply.parsed, reply.cached) == (0, {"n": 1}, is_cached)


def test_a_stored_record_of_a_batch_is_still_taken_over(provider):
    sample = json.loads(SAMPLE.read_text())[provider]
    client = FakeClient(provider=provider, model="m", response_cache=ResponseCache(Memory(sample)))
    [(_, outcome)] = client.map(["row0"], batch=True)
    assert "has no batch 'batch_1'" in outcome.message and not client.calls
