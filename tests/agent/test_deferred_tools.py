"""Tools that stay out of the request until the model finds them."""

import pytest

from llmbridge import (
    ChatMessage,
    InvalidRequestError,
    Summary,
    Tool,
    ToolCall,
    dump_messages,
    force_tool,
    load_messages,
)
from llmbridge.testing import FakeClient
from tests.support.mocks import prepared
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, Reply


def deferred(name, description, **settings):
    return Tool(name, description, function=lambda: f"{name} ran", defer=True, **settings)


TOOLS = [
    *(deferred(f"report_{number}", f"Give a list of the sales of shop {number}.") for number in range(40)),
    deferred("trackParcel", "Where a delivery is."),
    deferred("mail.send", "Write to a customer.", needs_approval=True),
    deferred("tianqi", "查询城市天气"),
    Tool("clock", "The time.", function=lambda: "Noon."),
]


def find(query, id="f1"):
    return ToolCall(id, "find_tools", {"query": query})


def found(client, step=-1):
    names = [tool.name for tool in client.calls[step].options["tools"]]
    assert names[:2] == ["clock", "find_tools"]
    return names[2:]


@pytest.mark.parametrize("before_step", [None, lambda step: None])
async def test_what_is_found_is_offered_from_then_on_after_the_others(mode, before_step):
    client = FakeClient(find("tracking a parcel"), find("send mail", "f2"), ToolCall("c1", "trackParcel"), "Done.")
    result = await mode(client.run, "Go.", tools=TOOLS, before_step=before_step)
    assert [found(client, step) for step in range(4)] == [[], ["trackParcel"], *[["trackParcel", "mail.send"]] * 2]
    assert result.messages[-2].content == "trackParcel ran"


@pytest.mark.parametrize(
    ("query", "first", "count"),
    [
        ("sales", ["report_0"], 10),
        ("report_33", ["report_33"], None),
        ("deliveries", ["trackParcel"], 1),
        ("天气", ["tianqi"], 1),
        ("submarine", [], 0),
        ("", [], 0),
    ],
)
def test_a_search_gives_the_best_first_and_ten_at_most(query, first, count):
    client = FakeClient(find(query), "Done.")
    client.run("Go.", tools=TOOLS)
    assert found(client)[:1] == first and count in (None, len(found(client)))


async def test_finds_survive_storage_a_summary_and_a_hook_and_belong_to_one_history(mode):
    def hook(call, proceed):
        return f"<checked>{proceed()}</checked>"

    first = FakeClient(find("parcel"), "Which?").run("Go.", tools=TOOLS, around_tool=hook)
    later = [ChatMessage("user", "P1."), ChatMessage("assistant", [Summary("A parcel."), "Well."])]
    client = FakeClient("Done.", "Hello.")
    await mode(client.run, [*load_messages(dump_messages(first.messages + later)), later[0]], tools=TOOLS)
    await mode(client.run, 'Hello, "trackParcel".', tools=TOOLS)
    assert (found(client, 0), found(client, 1)) == (["trackParcel"], [])


async def test_a_deferred_tool_can_be_forced_and_approved(mode):
    client = FakeClient(ToolCall("c1", "mail.send"), "Done.", on_unsupported="adjust")
    paused = await mode(client.run, "Go.", tools=TOOLS, tool_choice=force_tool("mail.send"))
    result = await mode(client.run, paused.messages, tools=TOOLS, approvals={"c1": True})
    assert found(client, 0) == found(client, 1) == ["mail.send"] and result.messages[2].content == "mail.send ran"


def test_a_tool_that_before_step_takes_away_is_neither_offered_nor_run():
    def before_step(step):
        if step.number > 1:
            step.options["tools"].remove(TOOLS[40])

    client = FakeClient(find("parcel"), ToolCall("c1", "trackParcel"), "Done.")
    result = client.run("Go.", tools=TOOLS, before_step=before_step)
    assert found(client) == [] and result.messages[-2].content.endswith("The tools are: clock, find_tools.")


async def test_thinking_that_a_find_makes_stale_is_refused_only_once(server, mode):
    stale = refuse(400, message="Invalid signature in thinking block. It is bound to a different conversation")
    finds = [
        Reply(calls=[(f"f{step}", "find_tools", {"query": query})], thinking="Hm.")
        for step, query in enumerate(["parcel", "1"])
    ]
    client = server.script(finds[0], stale, finds[1], "Done.").client(ANTHROPIC, on_unsupported="adjust")
    assert (await mode(client.run, "Go.", tools=TOOLS)).text == "Done."
    assert ["drop_block" in request.text for request in server.requests] == [False, False, True, True]


def test_chat_offers_deferred_tools_as_plain_ones():
    assert len(prepared("anthropic", tools=TOOLS).body["tools"]) == len(TOOLS)


def test_the_name_of_the_search_cannot_be_taken():
    with pytest.raises(InvalidRequestError, match="find_tools"):
        FakeClient("Done.").run("Go.", tools=[*TOOLS, Tool("find_tools")])


def test_a_find_whose_quote_is_never_closed_is_read_in_one_pass():
    call = find("parcel")
    text = '"trackParcel" "' + '\\"' * 300_000  # a web page can write any result into the history
    client = FakeClient("Done.")
    client.run([ChatMessage("user", "Go."), ChatMessage("assistant", [call]), call.result(text)], tools=TOOLS)
    assert found(client) == ["trackParcel"]
