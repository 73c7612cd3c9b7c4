"""Rows of a table under a template, the progress bar, and estimates."""

from decimal import Decimal

import numpy
import pandas
import polars
import pytest

from llmbridge import Client, Image, InvalidRequestError, LlmError, ModelProfile, Price, UnsupportedError
from llmbridge.testing import FakeClient

from ..support.histories import PNG

PRICED = ModelProfile(price=Price(2, 10))
TABLES = [list, iter, pandas.DataFrame, polars.DataFrame]


def echoing(**arguments):
    return FakeClient(*[lambda messages: messages[-1].content] * 20, **arguments)


def texts(pairs):
    return {key: reply.message if isinstance(reply, LlmError) else reply.text for key, reply in pairs}


@pytest.mark.parametrize("table", TABLES)
async def test_a_name_may_hold_any_character_and_a_cell_is_never_a_template(table):
    rows = [{"a.b": "{n}", "n": 0, "price ($)": 1.5, "x{1}": "!"}, {"a.b": "{{", "n": 3, "price ($)": 2.0, "x{1}": "?"}]
    template, filled = "{{{n}}} {a.b} {price ($)}{x{1}}", {0: "{0} {n} 1.5!", 1: "{3} {{ 2.0?"}
    assert texts(echoing().map(table(rows), template=template)) == filled
    assert texts([pair async for pair in echoing().amap(table(rows), template=template)]) == filled
    client = echoing()
    results = client.batch_results(client.submit_batch(table(rows), template=template).id)
    assert list(texts(results).values()) == list(filled.values())


def test_a_pandas_frame_is_keyed_by_its_index_which_must_not_repeat():
    frame = pandas.DataFrame([[1, 0.5], [2, 0.7]], index=["x", "y"]).astype({1: "float32"})
    assert texts(echoing().map(frame[::-1], template="{0} {1}")) == {"x": "1 0.5", "y": "2 0.7"}
    with pytest.raises(InvalidRequestError, match="repeats the label 'x'"):
        echoing().map(pandas.concat([frame, frame]), template="{0}")


def test_lists_are_written_as_json_and_short_floats_by_their_digits():
    frame = polars.DataFrame({"tags": [["é", "b"]], "score": polars.Series([0.7], dtype=polars.Float32)})
    assert texts(echoing().map(frame, template="{tags} {score}")) == {0: '["é", "b"] 0.7'}
    rows = [{"cell": cell} for cell in (pandas.Series([1, 2]), polars.Series([1, 2]), frame, memoryview(b"a"))]
    found = texts(echoing().map(rows, template="{cell}"))
    assert found[0] == found[1] == "[1, 2]" and "must be text" in found[2] and "must be text" in found[3]


@pytest.mark.parametrize(
    "empty", [None, float("nan"), Decimal("sNaN"), pandas.NA, pandas.NaT, numpy.datetime64("NaT", "s"), "", " "]
)
def test_an_empty_cell_fails_its_row_alone(empty):
    client, rows = echoing(), {"a": {"text": empty}, "b": {"text": False, "unused": empty}, "c": {}}
    error = "the column 'text' is empty"
    assert texts(client.map(rows, template="{text}")) == {"a": error, "b": "False", "c": error}
    assert len(client.calls) == 1
    with pytest.raises(InvalidRequestError, match=r"requests\['a'\]: the column"):
        client.submit_batch(rows, template="{text}")


def test_a_first_row_may_lack_a_column_and_an_image_is_not_text():
    found = texts(echoing().map(iter([{}, {"text": "b"}, {"text": Image(PNG)}]), template="{text}"))
    assert "is empty" in found[0] and found[1] == "b" and "must be text" in found[2]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    "template, named", [("{headlnie}", "Did you mean 'headline'"), ("{headline} {", "lone {"), ("Hi.", "no column")]
)
def test_a_wrong_template_raises_before_anything_is_sent(table, template, named):
    client = echoing()
    with pytest.raises(InvalidRequestError, match=named):
        list(client.map(table([{"headline": "Shares fell."}]), template=template))
    assert not client.calls


@pytest.mark.parametrize("rows, named", [(["a"], "must be a dict"), (polars.LazyFrame({"a": [1]}), "LazyFrame")])
def test_what_has_no_rows_is_named(rows, named):
    with pytest.raises(InvalidRequestError, match=named):
        echoing().estimate(rows, template="{a}", output_tokens=1)


def test_a_bar_shows_the_failures_and_the_cost(server, capsys):
    client = server.script("Hi.").client("anthropic", profile=PRICED)
    [cost] = [reply.cost() for _, reply in client.map(["a", 7], progress=True) if not isinstance(reply, LlmError)]
    assert f"1 of 2 done, 1 failed, ${cost:.4f}" in capsys.readouterr().err


@pytest.mark.parametrize("batch, share", [(False, 1), (True, 2)])
async def test_an_estimate_prices_the_rows_that_would_be_sent_and_needs_no_key(mode, batch, share):
    client, rows = Client("anthropic", profile=PRICED), [{"text": "word " * 400 + n} for n in "123"] + [{}]
    found = await mode(client.estimate, rows, template="{text}", output_tokens=20, max_tokens=15, batch=batch)
    assert (found.requests, found.usage.output_tokens) == (3, 45) and 1000 < found.usage.input_tokens < 2500
    assert found.cost() == Decimal(2 * found.usage.input_tokens + 450) / 10**6 / share


def test_an_estimate_leaves_out_what_the_cache_holds(tmp_path):
    client = echoing(response_cache=tmp_path / "replies.db")
    client.chat("a")
    assert client.estimate(["a", "b", "b", "c"], output_tokens=1).requests == 2
    assert client.estimate(["a", "b", "b"], output_tokens=1, batch=True).requests == 1


def test_many_short_requests_are_not_priced_as_one_long_one():
    client, prompt = Client("gemini/gemini-2.5-pro"), "word " * 2000
    one, many = (client.estimate([prompt] * count, output_tokens=5) for count in (1, 200))
    assert many.usage.input_tokens > 200_000 and many.cost() == 200 * one.cost() > 0


def test_an_estimate_has_no_cost_without_a_price_and_no_batch_where_there_is_none():
    assert FakeClient().estimate(["a"], output_tokens=1).cost() is None
    with pytest.raises(UnsupportedError):
        Client("deepseek").estimate(["a"], output_tokens=1, batch=True)


@pytest.mark.parametrize("series", [pandas.Series, polars.Series])
def test_an_empty_cell_of_a_series_fails_its_row_and_is_not_paid_for(series):
    client, error = echoing(), "the cell is empty"
    assert texts(client.map(series(["a", None, "", " "]))) == {0: "a", 1: error, 2: error, 3: error}
    assert len(client.calls) == 1


@pytest.mark.parametrize("series", [pandas.Series, polars.Series])
def test_under_a_template_a_series_is_one_column_unless_it_holds_dicts(series):
    column = series(name="text", **{"data" if series is pandas.Series else "values": [None, "a"]})
    assert texts(echoing().map(column, template="{text}!")) == {0: "the column 'text' is empty", 1: "a!"}
    assert texts(echoing().map(series([{"text": "a"}]), template="{text}!")) == {0: "a!"}


def test_a_series_may_hold_histories():
    assert texts(echoing().map(pandas.Series({"x": [{"role": "user", "content": "a"}]}))) == {"x": "a"}
