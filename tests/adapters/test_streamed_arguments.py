"""Arguments that a stream delivered are never replaced by empty ones."""

import copy

import pytest

from llmbridge import ToolCallDelta

from ..support.mocks import client_given
from ..support.wires import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, Reply, framed

REPLY = Reply(calls=[("c1", "look_up", {"word": "tern"}), ("c2", "look_up", {"word": "auk"})])


def assert_whole(wire, events):
    seen = []
    reply = client_given(wire, framed(wire, events)).stream("Hello.", on_event=seen.append)
    assert [call.arguments for call in reply.tool_calls] == [{"word": "tern"}, {"word": "auk"}]
    shown = "".join(event.text for event in seen if isinstance(event, ToolCallDelta))
    assert shown.replace(" ", "") == '{"word":"tern"}{"word":"auk"}'


@pytest.mark.parametrize("empty", ["", "{}", " { } ", None])
@pytest.mark.parametrize("source", ["deltas", "arguments.done", "item.done"])
@pytest.mark.parametrize("final_output", ["same ids", "other ids", "none"])
def test_a_later_item_without_arguments_erases_none(empty, source, final_output):
    events = []
    for event in map(copy.deepcopy, REPLY.events(RESPONSES)):
        if event["type"].endswith("arguments.delta") and source != "deltas":
            continue
        if event["type"].endswith("item.done") and source != "item.done":
            if source == "arguments.done":
                stated = {"output_index": event["output_index"], "arguments": event["item"]["arguments"]}
                events.append({"type": "response.function_call_arguments.done", **stated})
            event["item"]["arguments"] = empty
        events.append(event)
    response = events[-1]["response"]
    for item in response["output"]:
        item |= {"arguments": empty, "call_id": item["call_id"] + "x" * (final_output == "other ids")}
    if final_output == "none":
        response["output"] = []
    assert_whole(RESPONSES, events)


@pytest.mark.parametrize("names_it", [True, False])
def test_a_chunk_that_restates_a_call_without_arguments_is_no_new_call(names_it):
    events = REPLY.events(CHAT)
    entry = {"index": 1, "function": {"arguments": "{}"}}
    if names_it:
        entry |= {"id": "c2", "function": {"name": "look_up", "arguments": "{}"}}
    events.insert(-3, {"choices": [{"index": 0, "delta": {"tool_calls": [entry]}}]})
    assert_whole(CHAT, events)


def test_arguments_in_a_blocks_start_outlast_an_empty_delta():
    events = [{"type": "message_start", "message": {"id": "m", "content": []}}]
    for index, block in enumerate(REPLY.body(ANTHROPIC)["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        delta = {"type": "input_json_delta", "partial_json": "{}"}
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    assert_whole(ANTHROPIC, [*events, {"type": "message_stop"}])


def test_arguments_in_a_converse_blocks_start_are_kept():
    blocks = REPLY.body(CONVERSE)["output"]["message"]["content"]
    events = [{"type": "contentBlockStart", "contentBlockIndex": at, "start": each} for at, each in enumerate(blocks)]
    assert_whole(CONVERSE, [*events, {"type": "messageStop", "stopReason": "tool_use"}])


def test_arguments_that_gemini_streams_value_by_value_are_joined():
    values = [
        {"jsonPath": "$.word", "stringValue": "te", "willContinue": True},
        {"jsonPath": "$.word", "stringValue": "rn"},
        {"jsonPath": "$.pages[0].first", "numberValue": 4},
        {"jsonPath": "$.pages[1]['is last']", "boolValue": False},
        {"jsonPath": "$.note", "nullValue": None},
    ]
    calls = [{"name": "look_up", "willContinue": True}, *({"partialArgs": [v], "willContinue": True} for v in values)]

    def call_after(pieces):
        events = [{"candidates": [{"content": {"parts": [{"functionCall": piece}]}}]} for piece in pieces]
        stream = framed(GEMINI, [*events, {"candidates": [{"finishReason": "STOP"}]}])
        [call] = client_given(GEMINI, stream).stream("Hello.", on_delta=None).tool_calls
        return call

    whole = {"word": "tern", "pages": [{"first": 4}, {"is last": False}], "note": None}
    assert call_after([*calls, {}]).arguments == whole
    assert call_after(calls).error
