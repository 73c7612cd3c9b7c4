"""`cache=True` marks what stays the same from call to call, on every wire that has marks."""

import copy
import json
import re

import pytest

from llmbridge import ChatMessage, File, Tool, ToolCall
from tests.support.converse import assert_valid
from tests.support.mocks import prepared

CLAUDE = "claude-sonnet-4-6"
CONVERSE, OPENROUTER = f"bedrock-converse/anthropic.{CLAUDE}", "openrouter/anthropic/claude-sonnet-4.6"
TARGETS = [f"anthropic/{CLAUDE}", f"bedrock/anthropic.{CLAUDE}", f"vertex/{CLAUDE}", OPENROUTER, CONVERSE]
CALL = ToolCall("c1", "TOOL", {})
PDF = File(b"%PDF-1.4", filename="report.pdf")
SHARED = {"system": "SYSTEM", "tools": [Tool("TOOL")], "cache": True}


@pytest.fixture(autouse=True)
def place(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "demo")


def outline(body):
    """The words in capitals and the marks, in the order of the prompt."""
    prompt = [body.get("toolConfig") or body.get("tools"), body.get("system"), body["messages"]]
    text = json.dumps(prompt).replace(PDF.base64, " PDF ") + " cache_control" * ("cache_control" in body)
    blocks = re.findall(r"\b(?:[A-Z]{3,}|cache_control|cachePoint)\b", text)
    return " ".join("|" if block.startswith("cache") else block for block in blocks)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "history, expected",
    [
        ([ChatMessage("user", "QUESTION")], ""),
        ([ChatMessage("user", [PDF, "QUESTION"])], "PDF | "),
        ([ChatMessage("user", "ONE"), ChatMessage("assistant", "TWO"), ChatMessage("user", "QUESTION")], "ONE TWO | "),
    ],
)
def test_the_tools_the_system_text_and_the_block_before_the_question_are_marked(target, history, expected):
    body = prepared(target, history, **SHARED).body
    before, _, _ = outline(body).rpartition("QUESTION")
    assert before.startswith(f"TOOL | SYSTEM | {expected}") and outline(body).count("|") == 3 + bool(expected)
    if target == CONVERSE:
        assert_valid(body)


@pytest.mark.parametrize("target", TARGETS)
def test_a_step_of_a_run_has_no_question_to_mark_before(target):
    history = [ChatMessage("user", "GOAL"), ChatMessage("assistant", [CALL]), CALL.result("ok")]
    assert outline(prepared(target, history, **SHARED).body) == "TOOL | SYSTEM | GOAL TOOL |"


@pytest.mark.parametrize("target", TARGETS)
def test_a_caller_who_places_marks_gets_only_the_one_at_the_end(target):
    marked = {"type": "text", "text": "Long.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    history = [{"role": "user", "content": [marked, {"type": "text", "text": "Why?"}]}]
    assert outline(prepared(target, history, **SHARED).body) == "TOOL SYSTEM | |"


def test_every_mark_has_the_lifetime_of_the_last_and_the_callers_tools_are_not_changed():
    hour = {"type": "ephemeral", "ttl": "1h"}
    given = [{"name": "look", "input_schema": {"type": "object"}}, {"type": "bash_20250124", "name": "bash"}]
    given[1]["defer_loading"] = True
    tools, options = copy.deepcopy(given), {"anthropic": {"cache_control": hour}}
    body = prepared(TARGETS[0], system="Be brief.", tools=tools, cache=True, provider_options=options).body
    assert [block.get("cache_control") for block in body["tools"] + body["system"]] == [hour, None, hour]
    assert tools == given


def test_nova_gets_no_point_among_its_tools():
    assert outline(prepared("bedrock/amazon.nova-pro-v1:0", "GOAL", **SHARED).body) == "TOOL SYSTEM | GOAL |"
