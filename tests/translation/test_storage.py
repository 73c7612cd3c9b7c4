"""Stored histories keep opening, whole. A sample of each format version stays in samples/, and is never edited."""

import json
from pathlib import Path

import pytest

from llmbridge import (
    ChatMessage,
    File,
    Image,
    InvalidRequestError,
    Opaque,
    Reasoning,
    Summary,
    Text,
    ToolCall,
    ToolResult,
    dump_messages,
    load_messages,
)
from tests.support.histories import PDF, PNG
from tests.support.mocks import parsed, prepared
from tests.support.wires import ANTHROPIC, GEMINI, RESPONSES, SIGNATURES, Reply

SAMPLE = (Path(__file__).parents[1] / "samples" / "history-v1.json").read_text()


def test_version_1_opens_whole():
    messages = load_messages(SAMPLE)
    kinds = {type(part) for message in messages for part in message.parts}
    assert kinds == {Text, Image, File, Reasoning, ToolCall, ToolResult, Opaque}
    assert messages[2] == ChatMessage(
        "user", ["Tides à Brest? 🌊", Image(PNG), File(PDF, filename="tides.pdf")], name="ann"
    )
    assert messages[4].tool_calls == [ToolCall("call_0", "tide", {"port": "Brest"})]
    assert json.loads(dump_messages(messages)) == json.loads(SAMPLE)


@pytest.mark.parametrize("wire", [ANTHROPIC, GEMINI, RESPONSES])
def test_version_1_still_gives_each_vendor_its_signature(wire):
    assert SIGNATURES[wire] in str(prepared(wire, load_messages(SAMPLE)).body)


def test_version_2_opens_whole_and_is_written_only_for_a_summary():
    sample = (Path(__file__).parents[1] / "samples" / "history-v2.json").read_text()
    messages = load_messages(sample)
    assert messages[6].parts[0] == Summary("Calais: high at 12:00.", spares=1)
    assert json.loads(dump_messages(messages)) == json.loads(sample)
    assert json.loads(dump_messages(messages[:6]))["version"] == 1
    assert [each.to_dict().get("llmbridge", {}).get("version") for each in messages[5:]] == [None, 2, None]


def test_version_3_opens_whole_and_is_written_only_for_a_cited_place():
    sample = (Path(__file__).parents[1] / "samples" / "history-v3.json").read_text()
    messages = load_messages(sample)
    assert [(each.document, each.pages) for each in messages[1].citations] == [(0, (3, 4))]
    assert json.loads(dump_messages(messages)) == json.loads(sample)
    assert load_messages(json.dumps([each.to_dict() for each in messages]))[1].citations == messages[1].citations
    assert json.loads(dump_messages(messages[:1]))["version"] == 1


def test_to_dict_loses_nothing():
    dicts = json.dumps([message.to_dict() for message in load_messages(SAMPLE)])
    assert json.loads(dump_messages(load_messages(dicts))) == json.loads(SAMPLE)
    assert ChatMessage("user", "Hi.").to_dict() == {"role": "user", "content": "Hi."}


def test_an_edit_to_a_dict_wins_over_what_it_stores():
    fields = parsed(ANTHROPIC, Reply("Secret.", thinking="Hm.")).message.to_dict() | {"content": "Redacted."}
    sent = str(prepared(ANTHROPIC, [ChatMessage("user", "Hi."), fields]).body)
    assert "Redacted." in sent and "Secret." not in sent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_loads_the_same_however_it_was_saved(encoding):
    saved = json.dumps(json.loads(SAMPLE), indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    assert load_messages(saved) == load_messages("\ufeff" + SAMPLE) == load_messages(SAMPLE)


@pytest.mark.parametrize(
    "damaged, place",
    [
        (SAMPLE[:200], r"line \d+ column \d+"),
        (SAMPLE.replace('"version": 1', '"version": 4'), "version 4"),
        (SAMPLE.replace('"developer"', '"robot"'), r"messages\[1\]\.role"),
        (SAMPLE.replace('"Use metres."', "3"), r"messages\[1\]\.parts\[0\]\.text"),
        (SAMPLE.replace('"name": "ann"', '"nom": "ann"'), r"messages\[2\]\.nom"),
        ('[{"role": "user"}]', r"messages\[0\]\.content"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=["cut off", "newer", "role", "text", "unknown field", "bare list", "deep"],
)
def test_damage_is_named(damaged, place):
    with pytest.raises(InvalidRequestError, match=place) as caught:
        load_messages(damaged)
    assert caught.value.hint.startswith("Upgrade" if place == "version 4" else "Restore")
