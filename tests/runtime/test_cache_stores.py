"""A response cache's store: a private file that many share, or the caller's own, whose failure costs no reply."""

import asyncio
import multiprocessing
import os
import pickle
import shutil
import sqlite3
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from llmbridge import APITimeoutError, Client, ConfigurationError, ResponseCache
from llmbridge.runtime.cache import sqlite
from llmbridge.testing import FakeClient
from tests.client.test_response_cache import Entries
from tests.support.server import PATIENCE
from tests.support.wires import CHAT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replies #1?.db"


def echoing(cache):
    return FakeClient(*[lambda messages: messages[-1].content] * 200, response_cache=cache)


@pytest.mark.parametrize("exists", [False, True])
async def test_the_file_is_private_and_whole_once_the_client_is_closed(any_mode, path, exists):
    if exists:
        path.touch(0o644)
    client = echoing(path)
    await any_mode(client.chat, "Hi.")
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    await any_mode(client.close)
    copy = shutil.copy(path, path.with_name("copy.db"))
    assert (await any_mode(echoing(ResponseCache(copy, offline=True)).chat, "Hi.")).cached
    assert (await any_mode(client.chat, "Hi.")).cached


async def test_what_is_no_cache_fails_before_a_request_and_is_left_as_it_was(mode, server, tmp_path):
    (tmp_path / "notes.csv").write_text("id,text\n" * 100)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE entries (key, value)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    caches = [*before, tmp_path, tmp_path / "no" / "a.db", ResponseCache(tmp_path / "a.db", offline=True)]
    for cache in caches:
        with pytest.raises(ConfigurationError, match="cannot be opened"):
            await mode(server.client(CHAT, response_cache=cache).chat, "Hi.")
    assert not server.requests and before == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.parametrize("where", ["", ":memory:", "redis://:hunter22@127.0.0.1", True, {}, b"a.db"])
def test_a_wrong_argument_is_named(where):
    with pytest.raises(ConfigurationError, match="response_cache must be") as caught:
        Client("openai", response_cache=where)
    assert "hunter22" not in str(caught.value)


def test_an_entry_is_asked_for_again_after_max_age(path, monkeypatch):
    client = echoing(ResponseCache(path, max_age=60))
    assert [client.chat("Hi.").cached for _ in "12"] == [False, True]
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert echoing(path).chat("Hi.").cached
    assert [client.chat("Hi.").cached for _ in "12"] == [False, True]


@pytest.mark.parametrize(
    "damage",
    [lambda entry: entry[:-9], lambda entry: entry.replace(b"Hi.", b"Ho."), lambda entry: b"2" + entry[1:], len],
    ids=["cut", "changed", "of a later version", "no bytes"],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(damage, caplog):
    client = echoing(ResponseCache(entries := Entries()))
    client.chat("Hi.")
    entries.update({key: damage(entry) for key, entry in entries.items()})
    assert [(reply.text, reply.cached) for reply in map(client.chat, ["Hi."] * 2)] == [("Hi.", False), ("Hi.", True)]
    assert "cannot be used" in caplog.text


async def test_a_store_that_fails_is_logged_and_costs_no_reply(mode, caplog):
    class Down:
        def get(self, *arguments):
            raise OSError("the store is down")

        set = get

    client = echoing(ResponseCache(Down()))
    assert [(await mode(client.chat, "Hi.")).text for _ in "12"] == ["Hi."] * 2
    assert [record.levelname for record in caplog.records] == ["WARNING"] and "the store is down" in caplog.text


@pytest.mark.parametrize("method", ["get", "set"])
async def test_a_slow_store_blocks_no_event_loop(method):
    entries, entered, released = Entries(), threading.Event(), threading.Event()
    setattr(entries, method, lambda *_: entered.set() or (released.wait(PATIENCE) and None))
    call = asyncio.create_task(echoing(ResponseCache(entries)).achat("Hi."))
    await asyncio.to_thread(entered.wait, PATIENCE)
    assert not call.done()
    released.set()
    assert (await call).text == "Hi."


async def test_a_deadline_holds_over_a_store_and_a_late_write_costs_no_reply(mode):
    entries, released = Entries(), threading.Event()
    client = echoing(ResponseCache(entries))
    await mode(client.chat, "Load the code.")
    entries.set = lambda *_: released.wait(PATIENCE)
    assert (await mode(client.chat, "Hi.", deadline=1)).text == "Hi."
    entries.get = entries.set
    with pytest.raises(APITimeoutError):
        await mode(client.chat, "Hi.", deadline=0.01)
    released.set()


def test_no_write_is_lost_behind_a_thread_that_is_only_slow(path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 0.25)
    file, is_writing = sqlite.SqliteFile(str(path), is_offline=False), threading.Event()

    def slowly():
        is_writing.set()
        time.sleep(0.4)
        yield "first", b"1"

    file.open()
    with closing(file), ThreadPoolExecutor() as threads:
        threads.submit(file.write, slowly())
        assert is_writing.wait(PATIENCE)
        file.write([("second", b"2")])
        assert file.read(["first", "second"]) == [b"1", b"2"]


async def test_a_locked_file_blocks_no_event_loop_and_no_hit(path):
    client = echoing(path)
    await client.achat("Old.")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        call = asyncio.create_task(client.achat("New."))
        while len(client.calls) < 2:
            await asyncio.sleep(0)
        assert (await client.achat("Old.")).cached and not call.done()
        other.execute("ROLLBACK")
    await call
    assert (await client.achat("New.")).cached


def test_threads_open_a_new_file_together(path):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: echoing(path).chat(f"{number}"), range(32)))
    assert all(reply.cached for _, reply in echoing(path).map(map(str, range(32))))


def test_a_pickled_client_shares_the_file_from_any_folder(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = server.client(CHAT, response_cache="replies.db")
    client.chat("Hi.")
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickle.dumps(client)).chat("Hi.").cached


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_its_replies_though_the_parent_closes_the_file(path):
    client, context = echoing(path), multiprocessing.get_context("fork")
    client.chat("Parent.")
    opened, closed = context.Event(), context.Event()

    def child():
        client.chat("First.")
        opened.set()
        closed.wait(PATIENCE)
        client.chat("Second.")
        os._exit(0)

    process = context.Process(target=child)
    process.start()
    opened.wait(PATIENCE)
    client.close()
    closed.set()
    process.join(PATIENCE)
    assert all(client.chat(prompt).cached for prompt in ("Parent.", "First.", "Second."))
