"""FakeClient, with which users test their own code."""

import pydantic
import pytest

from llmbridge import (
    ChatMessage,
    ChatResponse,
    Client,
    Provider,
    RateLimitError,
    StreamInterruptedError,
    ToolCall,
    Usage,
)
from llmbridge.testing import FakeClient


class Port(pydantic.BaseModel):
    name: str


async def test_every_kind_of_reply_is_served_in_order(mode):
    call, whole = ToolCall("1", "tide"), ChatResponse("Cut", stop_reason="length", usage=Usage(1, 2))
    client = FakeClient("Hi.", call, [call], Port(name="Brest"), whole, lambda messages: messages[-1].content)
    replies = [await mode(client.chat, "Echo.") for _ in range(6)]
    assert [reply.text for reply in replies] == ["Hi.", "", "", '{"name":"Brest"}', "Cut", "Echo."]
    assert replies[1].tool_calls == replies[2].tool_calls == [call]
    assert (replies[4].stop_reason, replies[4].usage) == ("length", Usage(1, 2)) and isinstance(client, Client)


async def test_calls_are_recorded_until_the_replies_run_out(mode):
    client = FakeClient(Port(name="Brest"), defaults={"seed": 1})
    assert (await mode(client.chat, "Go.", response_format=Port)).parsed == Port(name="Brest")
    [call] = client.calls
    assert (call.messages, call.options) == ([ChatMessage("user", "Go.")], {"seed": 1, "response_format": Port})
    with pytest.raises(AssertionError, match="no reply left"):
        await mode(client.chat, "Go.")


async def test_it_streams_and_an_errors_partial_comes_first(mode):
    client, pieces = FakeClient("One two.", StreamInterruptedError("Cut.", partial=ChatResponse("Three"))), []
    await mode(client.stream, "Go.", on_delta=pieces.append)
    with pytest.raises(StreamInterruptedError):
        await mode(client.stream, "Go.", on_delta=pieces.append)
    assert pieces == ["One", " two.", "Three"]


async def test_it_retries_only_when_told_to(mode, waits):
    with pytest.raises(RateLimitError):
        await mode(FakeClient(RateLimitError("Slow down."), "Hi.").chat, "Go.")
    assert (await mode(FakeClient(RateLimitError("Slow down."), "Hi.", max_retries=1).chat, "Go.")).text == "Hi."


def test_a_scripted_object_is_the_parsed_value_whatever_its_aliases():
    class Aliased(pydantic.BaseModel):
        name: str = pydantic.Field(validation_alias="portName")

    value = Aliased(portName="Brest")
    assert FakeClient(value).chat("Go.", response_format=Aliased | Port).parsed == value


async def test_it_sends_nothing_and_asks_for_no_key(server, mode):
    asked = []
    client = FakeClient("Hi.", provider="anthropic/large", base_url=server.url, api_key=lambda: asked.append(True))
    assert ((await mode(client.chat, "Go.")).text, await mode(client.list_models)) == ("Hi.", ["large"])
    assert not asked and not server.requests


async def test_its_copies_and_named_fallbacks_share_one_script(spare, mode):
    spare_provider = Provider("spare", base_url=spare.url, default_model="large")
    client = FakeClient("One.", RateLimitError("Slow down."), "Two.", fallbacks=[spare_provider])
    replies = [await mode(each.chat, "Go.") for each in (client.with_options(timeout=5), client)]
    assert [reply.text for reply in replies] == ["One.", "Two."]
    assert (replies[1].provider, len(client.calls), spare.requests) == ("spare", 3, [])


async def test_a_message_is_a_reply_with_all_its_parts(mode):
    message = ChatMessage("assistant", ["I will look.", ToolCall("c1", "tide")])
    client = FakeClient(message, message)
    reply = await mode(client.chat, "When?")
    _, stream = await mode.read(client, "When?")
    assert reply.message.parts == stream.response.message.parts == message.parts
    assert reply.stop_reason == "tool_calls" and message.origin is None
