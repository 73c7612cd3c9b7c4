"""Histories that outgrow the context window."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmbridge import (
    AdjustmentWarning,
    ChatMessage,
    ContextLengthError,
    File,
    Image,
    ToolCall,
    dump_messages,
    estimate_tokens,
    load_messages,
    trim_messages,
)
from tests.support.histories import PNG, histories
from tests.support.mocks import codes, prepared
from tests.support.rules import assert_accepted
from tests.support.server import refuse
from tests.support.wires import CHAT

SYSTEM, LAST = ChatMessage("system", "Be brief."), ChatMessage("user", "And now?")


def long_history(exchanges):
    history = [SYSTEM]
    for number in range(exchanges):
        call = ToolCall(f"call_{number}", "tide")
        history += [ChatMessage("user", f"Tide {number}?"), ChatMessage("assistant", tool_calls=[call])]
        history += [call.result("High. " * 80), ChatMessage("assistant", "High.")]
    return [*history, LAST]


def window(wording, limit=3000):
    def answer(exchange):
        used = len(exchange.received.text) // 3
        exchange.answer("ok" if used <= limit else refuse(400, message=wording.format(used=used, limit=limit)))

    return answer


@pytest.mark.parametrize(
    "wording, most_requests",
    [
        ("prompt is too long: {used} tokens > {limit} maximum", 2),
        ("This model's maximum context length is {limit} tokens. However, you requested {used:,} tokens.", 2),
        ("The input token count ({used}) exceeds the maximum number of tokens allowed ({limit}).", 2),
        ("Please reduce the length of the messages.", 5),
    ],
)
async def test_a_history_ten_times_too_long_is_trimmed_to_fit(server, wire, mode, wording, most_requests):
    with pytest.warns(AdjustmentWarning, match="oldest"):
        reply = await mode(server.script(window(wording)).client(wire, on_overflow="trim").chat, long_history(110))
    first, *_, last = server.requests
    assert len(first.text) // 3 > 27_000 and len(server.requests) <= most_requests
    assert codes(reply) == ["history_trimmed"]
    assert all(text in last.text for text in ("Be brief.", "Tide 109?", "And now?"))
    assert_accepted(wire, last.body)


@pytest.mark.parametrize(
    "policy, history", [("raise", long_history(50)), ("trim", "High. " * 9000)], ids=["off", "one turn"]
)
async def test_an_overflow_is_raised_where_nothing_may_be_dropped(server, mode, policy, history):
    with pytest.raises(ContextLengthError):
        await mode(server.script(window("prompt is too long")).client(CHAT, on_overflow=policy).chat, history)
    assert len(server.requests) == 1


def test_trimming_by_hand_drops_as_little_as_it_can():
    history = long_history(5)
    assert trim_messages(history, 10**6) == history
    assert trim_messages(history, 11, count=len) == [SYSTEM, *history[-9:]]
    assert trim_messages(history, 1) == [SYSTEM, LAST]


@given(histories(), st.integers(1, 10))
def test_trimming_keeps_what_matters_and_parts_no_call_from_its_result(given_history, budget):
    history = load_messages(dump_messages(given_history))
    kept = trim_messages(history, budget, count=len)
    essential = [each for each in history if each.role in ("system", "developer")]
    assert all(each in kept for each in essential + [each for each in history if each.role == "user"][-1:])
    for code in ("result_added", "result_as_text"):
        assert codes(prepared(CHAT, kept)).count(code) <= codes(prepared(CHAT, history)).count(code)


def test_the_estimate_is_fair_to_chinese_and_to_images():
    assert 200 < estimate_tokens("word " * 200) < 300
    assert 700 < estimate_tokens("潮汐" * 500) < 1500
    small, large = (estimate_tokens([ChatMessage("user", Image(PNG * size))]) for size in (1, 100_000))
    assert 500 < small == large < 2000


def test_text_beside_a_result_is_not_the_last_user_turn():
    blocks = [{"type": "tool_result", "tool_use_id": "1", "content": "High."}, {"type": "text", "text": "A reminder."}]
    history = [LAST, ChatMessage("assistant", tool_calls=[ToolCall("1", "tide")]), {"role": "user", "content": blocks}]
    assert [message.role for message in trim_messages(history, 1)] == ["user", "assistant", "tool", "user"]


def test_a_question_in_a_list_after_a_result_is_kept():
    first, second = (ToolCall(id, "tide") for id in "12")
    question = {"role": "user", "content": [{"type": "text", "text": "And in Brest?"}]}
    history = [LAST, ChatMessage("assistant", [first]), first.result("High."), question]
    history += [ChatMessage("assistant", [second]), second.result("Low.")]
    assert [message.content for message in trim_messages(history, 1)] == [LAST.content, "And in Brest?", None, "Low."]


async def test_a_large_scan_of_few_pages_is_not_taken_for_an_overflow(server, mode):
    page = b"1 0 obj << /Type /Page >> endobj " + b"\0" * 500_000
    asked = [ChatMessage("user", [File(b"%PDF-1.4 << /Type /Pages >>" + page * 3), "What is this?"])]
    assert 4500 < estimate_tokens(asked) < 4600
    reply = await mode(server.script("A scan.").client(CHAT).chat, asked, max_context_tokens=10_000)
    assert reply.text == "A scan."
