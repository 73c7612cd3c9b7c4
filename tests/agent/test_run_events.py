"""`stream_run` and `astream_run`."""

import itertools
import json
import threading

import pydantic
import pytest

from llmbridge import (
    ChatMessage,
    Done,
    Event,
    Image,
    InvalidRequestError,
    RunDone,
    ServerError,
    StepRestart,
    StepStart,
    StreamInterruptedError,
    TextDelta,
    Tool,
    ToolCall,
    ToolContext,
    ToolRunEnd,
    ToolRunProgress,
    ToolRunStart,
)
from llmbridge.testing import FakeClient
from tests.support.histories import PNG
from tests.support.runs import Watcher, answered, calls_to, tools
from tests.support.server import KEY, PATIENCE, Exchange, events, refuse
from tests.support.wires import ANTHROPIC, GEMINI, SIGNATURES, Reply

TIDE = tools(tide=lambda: "6 m")
ASKS_FOR_THE_TIDE = Reply("Looking.", [("call_1", "tide", {})], thinking="Hm.")


class Plan(pydantic.BaseModel):
    berth: int


@pytest.fixture
def watch(mode):
    return Watcher(mode)


def cut_short(wire, then=None):
    return events(Reply("Lost word.").events_through(wire, "Lost "), then)


async def test_a_run_gives_its_events_in_order_and_the_result_of_a_plain_run(server, wire, any_mode):
    client, watch = server.script(*[ASKS_FOR_THE_TIDE, "High."] * 2).client(wire), Watcher(any_mode)
    run = await watch(client, tools=TIDE)
    kinds = [kind for kind, _ in itertools.groupby(event.to_dict()["type"] for event in watch.events)]
    assert " ".join(kinds) == (
        "step_start reasoning_delta text_delta tool_call_start tool_call_delta tool_call_end done "
        "tool_run_start tool_run_end step_start text_delta done run_done"
    )
    assert watch.of(StepStart) == [StepStart(1), StepStart(2)]
    assert watch.of(ToolRunEnd) == [ToolRunEnd(run.messages[1].tool_calls[0], run.messages[2])]
    assert watch.events[-1].result is run.result
    assert run.messages == run.result.messages == client.run("Go.", tools=TIDE).messages


async def test_the_text_stream_has_the_text_of_every_step(server, watch):
    await watch(server.script(ASKS_FOR_THE_TIDE, "High.").client(ANTHROPIC), tools=TIDE, text_only=True)
    assert "".join(watch.events) == "Looking.High."


@pytest.mark.parametrize(
    "status, options",
    [
        ("max_steps", {"tools": TIDE, "max_steps": 1}),
        ("needs_approval", {"tools": [Tool("tide")]}),
        ("stopped", {"before_step": lambda step: step.stop()}),
    ],
)
async def test_run_done_is_last_whatever_the_status(watch, status, options):
    run = await watch(FakeClient(calls_to("tide")), **options)
    assert watch.of(RunDone) == watch.events[-1:] and run.result.status == status


async def test_each_tool_is_seen_to_end_while_a_slower_one_runs(watch):
    quick_was_seen, histories = threading.Event(), []

    def note(event):
        if isinstance(event, ToolRunEnd):
            histories.append(answered(watch.run.messages))
            quick_was_seen.set()

    both = tools(slow=lambda: quick_was_seen.wait(PATIENCE), quick=lambda: "Done.")
    run = await watch(FakeClient(calls_to("slow", "quick"), "Done."), each=note, tools=both)
    assert [event.call.id for event in watch.of(ToolRunEnd)] == ["quick", "slow"]
    assert histories == [["quick"], ["slow", "quick"]] and run.messages[2].content == "true"


async def test_a_call_that_is_refused_or_wrong_has_its_events_too(watch):
    paused = [ChatMessage("user", "Go."), ChatMessage("assistant", tool_calls=calls_to("tide"))]
    await watch(FakeClient(calls_to("unknown"), "Done."), paused, tools=TIDE, approvals={"tide": False})
    assert [event.call.id for event in watch.of(ToolRunStart)] == ["tide", "unknown"]
    assert [event.result.parts[0].is_error for event in watch.of(ToolRunEnd)] == [True, True]


async def test_leaving_in_mid_reply_hangs_up(server, watch):
    client = server.script(cut_short(ANTHROPIC, Exchange.hang)).client(ANTHROPIC)
    run = await watch(client, each=lambda event: isinstance(event, TextDelta))
    assert server.hung_up.wait(PATIENCE) and run.messages == [ChatMessage("user", "Go.")]
    with pytest.raises(StreamInterruptedError, match="left before its end") as caught:
        _ = run.result
    assert caught.value.history == run.messages


@pytest.mark.parametrize("kind, length", [(StepStart, 1), (Done, 2), (ToolRunStart, 2), (ToolRunEnd, 3)])
async def test_leaving_does_nothing_more_and_stores_what_was_done(watch, kind, length):
    client, stored, ran = FakeClient(calls_to("tide"), "Never."), [], []
    options = {"tools": tools(tide=lambda: ran.append(1)), "on_message": stored.append}
    run = await watch(client, each=lambda event: isinstance(event, kind), **options)
    assert len(run.messages) == length and stored == run.messages[1:]
    assert (len(client.calls), len(ran)) == (length > 1, length > 2)


async def test_the_history_can_be_read_after_any_exception(watch):
    with pytest.raises(ServerError) as caught:
        await watch(FakeClient(calls_to("tide"), ServerError("Down.")), tools=TIDE)
    assert answered(watch.run.messages) == ["tide"] and caught.value.history == watch.run.messages
    with pytest.raises(ServerError):
        _ = watch.run.result
    with pytest.raises(ZeroDivisionError):
        await watch(
            FakeClient(calls_to("tide")), each=lambda event: isinstance(event, ToolRunEnd) and 1 / 0, tools=TIDE
        )
    assert answered(watch.run.messages) == ["tide"]


async def test_asking_for_the_result_runs_the_rest():
    client = FakeClient(*[calls_to("tide"), "High."] * 2)
    with client.stream_run("Go.", tools=TIDE) as run:
        assert run.result.text == "High."
    async with client.astream_run("Go.", tools=TIDE) as run:
        with pytest.raises(InvalidRequestError, match="get_result"):
            _ = run.result
        assert (await run.get_result()).text == run.result.text == "High."


async def test_nothing_is_sent_until_the_run_is_iterated_over():
    client = FakeClient("One.", "Two.")
    runs = client.stream_run("Go."), client.astream_run("Go.")
    assert not client.calls
    assert "".join(runs[0].text_stream) + "".join([text async for text in runs[1].text_stream]) == "One.Two."


async def test_a_step_that_is_cut_starts_again_and_no_tool_runs_twice(server, wire, watch, waits):
    ran, client = [], server.script(ASKS_FOR_THE_TIDE, cut_short(wire), "High.").client(wire, max_retries=1)
    run = await watch(client, tools=tools(tide=lambda: ran.append(1)))
    [restart] = watch.of(StepRestart)
    assert restart.number == 2 and isinstance(restart.error, StreamInterruptedError)
    place = watch.events.index(restart)
    assert watch.events[place - 1 : place + 2] == [TextDelta("Lost "), restart, TextDelta("High.")]
    assert ran == [1] and len(watch.of(StepStart)) == 2 and "Lost" not in repr(run.messages)


async def test_a_step_starts_again_at_a_fallback(server, spare, watch):
    client = server.script(cut_short(ANTHROPIC)).client(ANTHROPIC, fallbacks=[spare.client(GEMINI)])
    run = await watch(client)
    assert len(watch.of(StepRestart)) == 1 and run.result.replies[0].provider == GEMINI


async def test_only_a_step_that_showed_something_and_is_asked_again_restarts(server, watch, waits):
    with pytest.raises(StreamInterruptedError):
        await watch(server.script(refuse(500), cut_short(ANTHROPIC)).client(ANTHROPIC, max_retries=2))
    assert len(server.requests) == 3 and len(watch.of(StepRestart)) == 1


@pytest.mark.parametrize("options", [{"text_only": True}, {"on_delta": len}, {"on_event": repr}])
async def test_text_that_cannot_be_taken_back_makes_a_cut_step_raise(server, watch, waits, options):
    with pytest.raises(StreamInterruptedError):
        await watch(server.script(cut_short(ANTHROPIC), "High.").client(ANTHROPIC, max_retries=2), **options)
    assert len(server.requests) == 1


async def test_callbacks_get_the_same_whether_or_not_the_run_is_iterated_over(server, mode, watch):
    client = server.script(*[ASKS_FOR_THE_TIDE, "High."] * 2).client(ANTHROPIC)
    names = ("on_event", "on_delta", "on_tool_call", "on_message", "on_tool_result", "on_done")

    def noting(heard):
        return {name: lambda *given, name=name: heard.append((name, *given)) for name in names}

    plain, iterated = [], []
    await mode(client.run, "Go.", tools=TIDE, **noting(plain))
    await watch(client, tools=TIDE, **noting(iterated))
    assert plain == iterated and {each[0] for each in plain} == set(names)
    assert [each[1] for each in plain if each[0] == "on_event"] == watch.of(Event)


async def test_every_event_is_json_with_no_signature_header_or_raw_body(server, wire, watch, waits):
    def tide(context: ToolContext):
        context.report({"nan": float("nan"), "bytes": b"\xff", "lock": threading.Lock(), 1: {"\ud800"}})
        return ["6 m", Image(PNG)]

    server.script(ASKS_FOR_THE_TIDE, cut_short(wire), '{"berth": 7}')
    client = server.client(wire, max_retries=1, on_unsupported="adjust")
    await watch(client, tools=[tide], response_format=Plan)
    written = json.dumps([event.to_dict() for event in watch.events], allow_nan=False, ensure_ascii=False).encode()
    assert not any(private.encode() in written for private in (*SIGNATURES.values(), KEY, "req_1", '"raw"'))
    by_type = {event["type"]: event for event in json.loads(written)}
    assert by_type["step_restart"]["error"]["error_type"] == "stream_interrupted"
    assert by_type["tool_run_progress"]["value"]["lock"] == "<lock>"
    assert by_type["tool_run_end"]["result"]["content"] == "6 m"
    assert by_type["run_done"]["result"]["parsed"] == {"berth": 7}


def test_an_events_dict_has_its_fields():
    call = ToolCall("c1", "tide", {"port": "Brest"})
    written = {"id": "c1", "name": "tide", "arguments": {"port": "Brest"}, "error": None}
    assert StepStart(3).to_dict() == {"type": "step_start", "number": 3}
    assert ToolRunProgress(call, 0.5).to_dict() == {"type": "tool_run_progress", "call": written, "value": 0.5}
    assert ToolRunStart(ToolCall("c1", "tide", "{")).to_dict()["call"]["arguments"] is None


def test_a_reported_event_keeps_its_content():
    call = ToolCall("c", "delegate", {})
    inner = ToolRunProgress(call, [TextDelta("Hello.")])
    assert ToolRunProgress(call, inner).to_dict()["value"] == inner.to_dict()
    assert inner.to_dict()["value"] == [{"type": "text_delta", "text": "Hello."}]
