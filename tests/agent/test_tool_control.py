"""`around_tool`, `sequential`, changed copies of a tool, and `meter=`."""

import pickle
import sqlite3
import threading
from contextlib import closing
from datetime import date

import anyio
import pytest

from llmbridge import (
    BudgetError,
    ChatResponse,
    InvalidRequestError,
    Meter,
    OverloadedError,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    ToolRunEnd,
    ToolRunProgress,
    ToolRunStart,
    Usage,
    tool,
)
from llmbridge.testing import FakeClient
from tests.support.runs import Watcher, answered, calls_to, tools
from tests.support.server import PATIENCE


def book(port: str, day: date):
    return f"{port} on {day:%d.%m.}"


@tool(timeout=5)
def moor():
    return "Moored."


def booking(id="c1", **arguments):
    return ToolCall(id, "book", {"port": "Brest", "day": "2030-01-02", **arguments})


def outcomes(result):
    return [(message.content, message.result.is_error) for message in result.messages if message.role == "tool"]


def passing(**changed):
    return lambda call, proceed: proceed(**changed)


async def test_the_hook_changes_arguments_and_results_and_may_refuse(any_mode):
    def check(call):
        if call.arguments["port"] == "Cork":
            raise ToolError("Cork is closed.")

    def hook(call, proceed):
        check(call)
        return proceed(day=date(2031, 3, 4)).upper()

    async def async_hook(call, proceed):
        check(call)
        return (await proceed(day=date(2031, 3, 4))).upper()

    client, around = FakeClient([booking(), booking("c2", port="Cork")], "Done."), any_mode.name != "sync"
    result = await any_mode(client.run, "Go.", tools=[book], around_tool=async_hook if around else hook)
    assert outcomes(result) == [("BREST ON 04.03.", False), ("Cork is closed.", True)]
    assert result.messages[1].calls[0] == booking()


@pytest.mark.parametrize("changed", [{"day": "never"}, {"crew": 3}, {"port": object()}])
async def test_changed_arguments_are_validated(mode, changed):
    result = await mode(FakeClient(booking(), "Done.").run, "Go.", tools=[book], around_tool=passing(**changed))
    [(text, is_error)] = outcomes(result)
    assert is_error and text.startswith("invalid arguments")


async def test_a_refused_call_does_not_reach_the_hook(mode):
    seen, given = [], [tool(book, needs_approval=True)]
    client = FakeClient([booking(), booking("c2", day="never"), ToolCall("c3", "sink")], "Done.")
    options = {"tools": given, "around_tool": lambda call, proceed: seen.append(call)}
    paused = await mode(client.run, "Go.", **options)
    result = await mode(client.run, paused.messages, approvals={"c1": False}, **options)
    assert seen == [] and [is_error for _, is_error in outcomes(result)] == [True] * 3


@pytest.mark.parametrize("names", [["sink"], ["sink", "moor"]])
async def test_an_exception_that_leaves_the_hook_ends_the_run_and_finished_work_is_kept(any_mode, names):
    bug, stored = KeyError("keel"), []

    def sink():
        raise bug

    client = FakeClient(calls_to(*names), "Never asked.")
    with pytest.raises(KeyError) as raised:
        await any_mode(client.run, "Go.", tools=[sink, moor], around_tool=passing(), on_message=stored.append)
    assert raised.value is bug and len(client.calls) == 1 and answered(stored) == names[1:]


async def test_proceed_keeps_the_tools_timeout(mode):
    release, client = threading.Event(), FakeClient(calls_to("wait"), "Done.")
    given = tools(wait=lambda: release.wait(PATIENCE))
    result = await mode(client.run, "Go.", tools=given, tool_timeout=0.02, around_tool=passing())
    release.set()
    assert "timed out" in outcomes(result)[0][0]


async def test_a_hook_that_forgets_to_await_is_told_so():
    async def hook(call, proceed):
        return f"Got {proceed()}"

    with pytest.raises(InvalidRequestError, match="did not await"):
        await FakeClient(booking()).arun("Go.", tools=[book], around_tool=hook)


async def test_a_plain_hook_holds_its_lock_while_the_tool_runs(any_mode):
    lock = threading.Lock()

    def hook(call, proceed):
        with lock:
            try:
                return proceed().upper()
            except ZeroDivisionError:
                return "broken"

    given = tools(look=lambda: f"locked: {lock.locked()}", divide=lambda: 1 / 0)
    result = await any_mode(FakeClient(calls_to("look", "divide"), "Done.").run, "Go.", tools=given, around_tool=hook)
    assert outcomes(result) == [("LOCKED: TRUE", False), ("broken", False)]


async def test_a_plain_hook_may_return_a_coroutine():
    async def upper(proceed):
        return (await proceed()).upper()

    client = FakeClient(calls_to("look"), "Done.")
    result = await client.arun("Go.", tools=tools(look=lambda: "seen"), around_tool=lambda call, go: upper(go))
    assert outcomes(result) == [("SEEN", False)]


async def test_a_cancelled_run_frees_a_plain_hooks_lock():
    lock = threading.Lock()

    def hook(call, proceed):
        with lock:
            return proceed()

    async def wait():
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await FakeClient(calls_to("wait")).arun("Go.", tools=[wait], around_tool=hook)
    assert scope.cancelled_caught and lock.acquire(timeout=PATIENCE)


async def test_sequential_calls_run_alone_and_in_order_and_the_others_side_by_side(any_mode):
    both, watch = threading.Barrier(2), Watcher(any_mode)
    a, b, c, d = tools(a=lambda: both.wait(PATIENCE), b=lambda: both.wait(PATIENCE), c=str, d=str)
    given = [a, b, tool(c, sequential=True), d]
    run = await watch(FakeClient(calls_to(*"abcd"), "Done."), tools=given)
    steps = [(type(event), event.call.id) for event in watch.of(ToolRunStart | ToolRunEnd)]
    assert steps[4:] == [(ToolRunStart, "c"), (ToolRunEnd, "c"), (ToolRunStart, "d"), (ToolRunEnd, "d")]
    assert not any(is_error for _, is_error in outcomes(run.result))


def test_a_sequential_tool_runs_in_the_callers_thread_even_if_it_reports():
    with closing(sqlite3.connect(":memory:")) as database:

        @tool(sequential=True)
        def count(context: ToolContext):
            context.report("Counting.")
            return database.execute("select 1").fetchone()[0]

        client = FakeClient([ToolCall("c1", "count"), ToolCall("c2", "count")], "Done.")
        with client.stream_run("Go.", tools=[count], around_tool=passing()) as run:
            assert sum(isinstance(event, ToolRunProgress) for event in run) == 2
        assert outcomes(run.result) == [("1", False)] * 2


def test_a_copy_of_a_tool_changes_only_what_is_given():
    original = Tool("moor", "Moor.", function=moor, needs_approval=True, sequential=True)
    twin = pickle.loads(pickle.dumps(tool(original, name="tie", needs_approval=False, defer=True)))
    assert (twin.name, twin.description, twin.timeout, twin.sequential) == ("tie", "Moor.", 5, True)
    assert (twin.needs_approval, twin.defer) == (False, True)
    assert (original.name, original.needs_approval, original.defer) == ("moor", True, False)
    with pytest.raises(InvalidRequestError, match="sequential"):
        tool(original, sequential="no")


def costly(*calls):
    return ChatResponse("Yes.", calls, usage=Usage(7, 3))


async def test_a_meter_that_is_passed_counts_the_run_and_what_its_tools_ask(any_mode):
    expert, meter = FakeClient(*[costly()] * 3), Meter(max_tokens=40)

    def ask():
        return expert.chat("Well?").text

    client = FakeClient(costly(ToolCall("c1", "ask"), ToolCall("c2", "ask")), costly())
    await Watcher(any_mode)(client, each=lambda event: None, tools=[ask], meter=meter)
    expert.chat("Not counted.")
    assert meter.usage.total_tokens == 40
    with pytest.raises(BudgetError):
        await any_mode(client.chat, "More?", meter=meter)


async def test_a_meter_counts_once_and_on_every_kind_of_call(mode):
    client, meter, outer = FakeClient(*[costly()] * 4), Meter(), Meter()
    with outer, meter:
        await mode(client.chat, "Go.", meter=meter)
    await mode.read(client, "Go.", meter=meter)
    assert len(list(client.map(["a", "b"], meter=meter))) == 2
    assert (meter.usage.total_tokens, outer.usage.total_tokens) == (40, 10)
    with pytest.raises(InvalidRequestError, match="a Meter"):
        await mode(client.chat, "Go.", meter=5)


async def test_a_default_meter_counts_a_fallback_too(mode):
    meter = Meter()
    client = FakeClient(OverloadedError("Busy."), fallbacks=[FakeClient(costly())], defaults={"meter": meter})
    await mode(client.chat, "Go.")
    assert meter.usage.total_tokens == 10


async def test_runs_side_by_side_keep_their_meters_apart():
    meters = [Meter(), Meter()]

    async def run(meter):
        await FakeClient(costly(*calls_to("moor")), costly()).arun("Go.", tools=[moor], meter=meter)

    async with anyio.create_task_group() as group:
        for meter in meters:
            group.start_soon(run, meter)
    assert [meter.usage.total_tokens for meter in meters] == [20, 20]
