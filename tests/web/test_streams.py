"""What a chat page is shown of a run, and that the history which it sends back is the run's own."""

import json

import anyio
import pytest
import trio
import trio.testing

from llmbridge import (
    ChatMessage,
    ChatResponse,
    Image,
    ServerError,
    StepRestart,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    tool,
    web,
)
from llmbridge.testing import FakeClient
from tests.support.cited import URL, Cited
from tests.support.histories import PNG
from tests.support.modes import Mode
from tests.support.runs import calls_to, tools
from tests.support.server import PATIENCE, Exchange, events, refuse
from tests.support.wires import ALL_WIRES, ANTHROPIC, PLACES, Reply

from .pages import SECRET, AgUiPage, AiSdkPage, events_in

EXACT = {"2": 20.0, "1": 2**53 + 1}  # JavaScript would change both numbers


def measure(size: float, count: int) -> dict:
    """Measure something."""
    return EXACT


def broken() -> str:
    """Fail."""
    raise ToolError("It is out of order.")


@pytest.mark.parametrize("secret", [SECRET, None])
@pytest.mark.parametrize("wire", ALL_WIRES)
async def test_a_history_that_went_through_the_page_makes_the_same_request(page, server, wire, secret):
    calls = [("c1", "measure", {"size": 20.0, "count": 2**53 + 1}), ("c2", "broken", {})]
    script = [Reply("Look\u2028\n\ndata: 🌍", calls, thinking="Hm."), Cited(), "Bye."]
    client = server.script(*script, *script).client(wire, **PLACES.get(wire, {}))
    page.open(client, tools=[measure, broken]).secret = secret
    await page.say("Go.")
    assert page.text == script[0].text + script[1].text and URL.encode() in page.stream
    await page.say("Thanks.")
    kept = client.stream_run("Go.", tools=[measure, broken]).result.messages
    assert client.stream_run([*kept, ChatMessage("user", "Thanks.")], tools=[measure, broken]).result.text == "Bye."
    assert server.requests[2].content == server.requests[5].content


async def test_a_request_after_an_approval_extends_the_one_before(page):
    client = FakeClient(calls_to("pay", "look"), "Paid.", "Bye.")
    pay = Tool("pay", function=lambda: Image(PNG), needs_approval=True)
    await page.open(client, tools=[pay, *tools(look=lambda: "Seen.")]).say("Go.")
    await page.decide(True)
    await page.say("Thanks.")
    assert client.calls[2].messages[:4] == client.calls[1].messages
    assert client.calls[2].messages[3].result.parts == (Image(PNG),)


async def test_the_pages_edit_of_a_reply_stays(page, server):
    await page.open(server.script(Reply("It is Rome.", thinking="Hm."), "Yes.").client(ANTHROPIC)).say("Where?")
    page.edit("It is Rome.", "It is Oslo.")
    await page.say("Sure?")
    thinking, text = server.requests[1].body["messages"][1]["content"]
    assert thinking["signature"] and text["text"] == "It is Oslo."


@pytest.mark.parametrize("piece", ["Hm.", "One, ", "{"])
async def test_closing_hangs_up_and_the_stopped_step_spoils_nothing(page, server, piece):
    reply = Reply("One, two.", [("c1", "measure", {"size": 1, "count": 2})], thinking="Hm.")
    shown = {"{": '{\\"siz'}.get(piece, piece)
    same_id = Reply(calls=reply.calls, thinking="Hm.")
    server.script(events(reply.events_through(ANTHROPIC, shown), Exchange.hang), same_id, "Done.", "Bye.")
    await page.open(server.client(ANTHROPIC), tools=[measure]).say("Go.", stop_at=shown.encode())
    assert await anyio.to_thread.run_sync(server.hung_up.wait, PATIENCE)
    await page.say("Again.")
    assert "thinking" not in server.requests[1].text and "tool_use" not in server.requests[1].text
    await page.say("Thanks.")
    assert server.requests[3].body["messages"][:-2] == server.requests[2].body["messages"]


async def test_no_tool_starts_once_the_page_has_gone(page):
    ran = []
    page.open(FakeClient(calls_to("look"), "Never."), tools=tools(look=lambda: ran.append(1)))
    await page.say("Go.", stop_at=b"llmbridge:")
    assert (ran, len(page.client.calls)) == ([], 1)


@pytest.mark.parametrize("next_id", ["c1", "c2"])
async def test_a_step_that_is_asked_again_leaves_only_its_last_try(page, server, waits, next_id):
    first, second = (Reply(calls=[(id, "measure", {"size": 1, "count": 2})], thinking="Hm.") for id in ("c1", next_id))
    server.script(events(first.events_through(ANTHROPIC, "siz")), second, "Done.", "Bye.")
    await page.open(server.client(ANTHROPIC, max_retries=1), tools=[measure]).say("Go.")
    assert (page.error, page.text) == (None, "Done.")
    if isinstance(page, AgUiPage):
        assert isinstance(json.loads(page.call("c1")["function"]["arguments"]), dict)
    await page.say("Thanks.")
    assert server.requests[3].body["messages"][:-2] == server.requests[2].body["messages"]


async def test_text_that_was_shown_is_never_shown_twice(page, server, waits):
    server.script(events(Reply("One, two.").events_through(ANTHROPIC, "One, ")), "One, two.")
    await page.open(server.client(ANTHROPIC, max_retries=1)).say("Go.")
    assert (page.error, page.text, len(server.requests)) == ("stream_interrupted", "One, ", 1)


async def test_a_call_that_was_cut_off_gets_its_result(page):
    client = FakeClient(ChatResponse(tool_calls=calls_to("look"), stop_reason="length"), "Bye.")
    await page.open(client, tools=[Tool("look")]).say("Go.")
    assert b"tool-input-available" not in page.stream
    await page.say("Well?")
    assert "was not run" in client.calls[1].messages[2].content


@pytest.mark.parametrize("failure, kind", [(refuse(401, message="marigold"), "authentication"), (None, "unknown")])
async def test_an_errors_text_goes_to_the_log_alone(page, server, caplog, failure, kind):
    def before_step(step):
        if failure is None:
            raise KeyError("marigold")

    await page.open(server.script(failure).client(ANTHROPIC), before_step=before_step).say("Go.")
    assert page.error == kind and b"marigold" not in page.stream and "marigold" in caplog.text


async def test_a_tools_progress_is_shown_without_a_vendors_text(page):
    def work(context: ToolContext) -> str:
        """Work."""
        context.report({"percent": 50})
        context.report(StepRestart(1, ServerError("marigold")))
        return "Done."

    await page.open(FakeClient(calls_to("work"), "Bye."), tools=[work]).say("Go.")
    assert (
        b'"value":{"percent":50}' in page.stream and b"step_restart" in page.stream and b"marigold" not in page.stream
    )


async def test_a_key_that_would_fail_vercels_client_arrives_as_text(mode):
    call = ToolCall("c1", "echo", {"__proto__": 1})
    echo = Tool("echo", parameters={"type": "object"}, function=lambda **given: given, needs_approval=True)
    page = AiSdkPage(mode).open(FakeClient(call, "Bye."), tools=[echo])
    await page.say("Go.")
    await page.decide(True)
    assert page.call("c1")["input"] == page.call("c1")["output"] == '{"__proto__":1}'


@pytest.mark.parametrize("text", ["[1e999]", '{"\\u005f_proto__": 1}'])
async def test_json_that_would_fail_vercels_client_once_it_is_parsed_arrives_as_text(mode, text):
    def fetch(context: ToolContext):
        context.report({"__proto__": 1})
        return text

    page = AiSdkPage(mode).open(FakeClient(ToolCall("c1", "fetch"), "Bye."), tools=[fetch])
    await page.say("Go.")
    assert page.call("c1")["output"] == text and b'"__proto__"' not in page.stream and b"progress" in page.stream


async def test_ag_ui_has_a_source_as_a_custom_event(mode, server):
    page = AgUiPage(mode)
    await page.open(server.script(Cited()).client(ANTHROPIC)).say("Go.")
    assert [event["value"]["url"] for event in events_in(page.stream) if event.get("name") == "source"] == [URL]


def test_a_comment_comes_after_each_15_quiet_seconds():
    @tool
    async def wait(context: ToolContext) -> str:
        """Wait."""
        await trio.sleep(10)
        context.report("Still here.")
        await trio.sleep(40)
        return "Done."

    async def times_of_comments():
        page = AgUiPage(Mode("trio")).open(FakeClient(calls_to("wait"), "Bye."), tools=[wait])
        page.add("user", "Go.")
        return [trio.current_time() async for piece in page.events() if piece.startswith(b":")]

    assert trio.run(times_of_comments, clock=trio.testing.MockClock(autojump_threshold=0)) == [25, 40]


async def test_comments_come_on_asyncio_until_closing_cancels_the_tool(monkeypatch):
    monkeypatch.setattr("llmbridge.web.turn._QUIET_SECONDS", 0.01)
    cancelled = []

    async def wait():
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.append(True)

    page = AiSdkPage(Mode("asyncio")).open(FakeClient(calls_to("wait")), tools=tools(wait=wait))
    page.add("user", "Go.")
    stream = page.events()
    while not (await anext(stream)).startswith(b":"):
        pass
    await stream.aclose()
    assert cancelled == [True]


@pytest.mark.parametrize("protocol", [web.AiSdk, web.AgUi])
def test_a_body_may_be_bytes(protocol):
    turn = protocol(
        json.dumps({"messages": [{"role": "user", "content": "é", "parts": [{"type": "text", "text": "é"}]}]}).encode()
    )
    assert turn.messages == [ChatMessage("user", "é")] and turn.headers["content-type"] == "text/event-stream"
