"""A pandas Series keeps its index, and numpy's numbers are numbers."""

import json

import numpy
import pandas
import pytest

from llmbridge import (
    ChatMessage,
    Client,
    InvalidRequestError,
    Meter,
    Price,
    RateLimit,
    Tool,
    ToolCall,
    ToolRunProgress,
    WebSearch,
    dump_messages,
    load_messages,
    trim_messages,
)
from llmbridge.testing import FakeClient

from ..support.mocks import prepared


def echoing():
    return FakeClient(*[lambda messages: messages[-1].content] * 3)


def texts(pairs):
    return {key: reply.text for key, reply in pairs}


async def test_a_series_is_keyed_by_its_index():
    column = pandas.Series(["pear", None, "apple"]).dropna().sort_values()
    assert texts(echoing().map(column)) == {0: "pear", 2: "apple"}
    assert texts([pair async for pair in echoing().amap(column)]) == {0: "pear", 2: "apple"}
    client = echoing()
    assert texts(client.batch_results(client.submit_batch(column).id)) == {"0": "pear", "2": "apple"}


def test_a_label_of_a_nullable_index_is_a_plain_number():
    column = pandas.Series(["pear"], index=pandas.Index([7], dtype="Int64"))
    assert json.dumps(texts(echoing().map(column))) == '{"7": "pear"}'


@pytest.mark.parametrize("method", ["map", "submit_batch"])
def test_a_repeated_label_is_refused(method):
    with pytest.raises(InvalidRequestError, match="repeats the label 5"):
        getattr(FakeClient(), method)(pandas.Series(["a", "b", "c"], index=[5, 6, 5]))


def test_an_array_of_strings_holds_prompts():
    assert texts(echoing().map(numpy.array(["a", "b"]), concurrency=numpy.int64(2))) == {0: "a", 1: "b"}


def test_options_are_sent_as_plain_numbers(wire):
    def body(whole, real):
        extra = {wire: {"more": [whole(1), real(0.1)]}}
        return prepared(wire, max_tokens=whole(50), seed=whole(7), temperature=real(0.7), provider_options=extra).body

    assert body(numpy.int32, numpy.float32) == body(numpy.uint64, numpy.float64) == body(int, float)


def test_a_bad_numpy_option_is_still_refused():
    for value in (numpy.int64(-1), numpy.True_, numpy.float32(1.5), numpy.array([1, 2])):
        with pytest.raises(InvalidRequestError, match="max_tokens"):
            prepared("openai", max_tokens=value)


def test_other_arguments_take_them():
    two = numpy.int64(2)
    Client("openai", timeout=two, max_retries=two, rate_limit=RateLimit(two, two, two))
    assert type(WebSearch(two).max_uses) is type(Tool("act", timeout=two).timeout) is int
    assert Meter(two, two).max_cost == 2 and Price(numpy.float32(0.1), two) == Price(0.1, 2)
    assert len(trim_messages([ChatMessage("user", "Hi.")], numpy.int64(100))) == 1


def test_a_result_and_a_report_hold_them():
    value = {
        numpy.int64(1): numpy.int64(2),
        "share": numpy.float32(0.1),
        "ok": numpy.True_,
        "rows": numpy.eye(2, dtype="float32"),
        "day": numpy.datetime64("2026-01-02T00:00:00", "ns"),
    }
    plain = {"1": 2, "share": 0.1, "ok": True, "rows": [[1, 0], [0, 1]], "day": "2026-01-02T00:00:00.000000000"}
    call = ToolCall("c", "count", {})
    assert json.loads(call.result(value).content) == ToolRunProgress(call, value).to_dict()["value"] == plain


def test_a_history_holds_them(wire):
    def history(number):
        use = {"type": "tool_use", "id": "c", "name": "count", "input": {"n": number}, "more": number}
        return [
            {"role": "user", "content": "Count."},
            {"role": "assistant", "content": [use]},
            ToolCall("c", "count", {"n": number}).result(number),
        ]

    given = history(numpy.int64(3))
    stored = load_messages(dump_messages(given))
    assert prepared(wire, given).body == prepared(wire, stored).body == prepared(wire, history(3)).body
