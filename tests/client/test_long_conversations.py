"""Conversations and runs that outgrow the window: limits, lasting cuts, summaries and long results."""

import json
from itertools import chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmbridge import (
    AdjustmentWarning,
    ChatMessage,
    ChatResponse,
    ContextLengthError,
    File,
    InvalidOutputError,
    InvalidRequestError,
    Meter,
    ModelProfile,
    ServerError,
    Summary,
    ToolCall,
    UnsupportedError,
    Usage,
    dump_messages,
    estimate_tokens,
    load_messages,
    trim_messages,
)
from llmbridge.testing import FakeClient
from tests.support.histories import histories
from tests.support.mocks import codes, prepared
from tests.support.rules import assert_accepted
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, CHAT, Reply

TASK, WINDOW = "Chart every port.", 4000
STATED, UNSTATED = "prompt is too long: {used} tokens > {limit} maximum", "prompt is too long"


def read(port: int) -> str:
    """Read a port's tides."""
    return f"port-{port}. " + "tide " * 200


def text_of(messages):
    return "\n".join(message.content or "" for message in messages)


def asks_for_notes(text):
    return "Write those notes now" in text


class Model:
    """Calls `read` so many times, then answers. It counts half as many tokens again as llmbridge estimates."""

    def __init__(self, steps=0, wording=STATED):
        self.steps, self.wording = steps, wording
        self.prompts, self.summarized, self.refused, self.billed = [], [], 0, 0

    def client(self, **arguments):
        return FakeClient(*[self] * 500, **{"on_unsupported": "adjust"} | arguments)

    def __call__(self, messages):
        used = estimate_tokens(messages) * 3 // 2
        if used > WINDOW:
            self.refused += 1
            return ContextLengthError(self.wording.format(used=used, limit=WINDOW))
        self.billed += used
        if asks_for_notes(messages[-1].content):
            self.summarized.append(messages)
            return ChatResponse(f"Note {len(self.summarized)}.", usage=Usage(used, 3))
        self.prompts.append(messages)
        step = len(self.prompts)
        if step > self.steps:
            return ChatResponse("Done.", usage=Usage(used, 2))
        return ChatResponse("", [ToolCall(f"call_{step}", "read", {"port": step})], usage=Usage(used, 9))


def talk(exchanges):
    turns = [ChatMessage("system", "Be brief."), ChatMessage("user", TASK), ChatMessage("assistant", "Yes.")]
    for number in range(exchanges):
        turns += [ChatMessage("user", read(number)), ChatMessage("assistant", "Noted.")]
    return [*turns, ChatMessage("user", "And now?")]


def summaries_in(messages):
    return [part for message in messages for part in message.parts if isinstance(part, Summary)]


@pytest.mark.parametrize("wording", [STATED, UNSTATED])
@pytest.mark.parametrize("policy", ["trim", "compact"])
async def test_a_long_run_is_refused_once_and_mostly_extends_its_last_prompt(mode, policy, wording):
    model = Model(60, wording)
    result = await mode(model.client(on_overflow=policy).run, TASK, tools=[read], max_steps=99)
    assert (result.text, len(result.messages), model.refused) == ("Done.", 122, 1)
    assert result.usage.input_tokens == model.billed
    for step, prompt in enumerate(model.prompts[1:], 1):
        assert prompt[0].content == TASK and prompt[-1].content == read(step)
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(model.prompts)) <= 15
    assert len(summaries_in(result.messages)) == len(model.summarized)
    assert bool(model.summarized) == (policy == "compact")


async def test_no_turn_is_summarized_twice_or_skipped(mode):
    model = Model(40)
    result = await mode(model.client(on_overflow="compact").run, TASK, tools=[read], max_steps=99)
    seen = text_of(chain(*model.summarized, model.prompts[-1]))
    assert [seen.count(f"port-{port}.") for port in range(1, 41)] == [1] * 40
    assert all(f"Note {number}." in text_of(later) for number, later in enumerate(model.summarized[1:], 1))
    assert [bool(summaries_in([each.message])) for each in result.replies] == [
        codes(each) == ["history_compacted"] for each in result.replies
    ]


REMINDER = ChatMessage("user", "Mind the rocks.")


def send_copies(step):
    step.prompt = [*load_messages(dump_messages(step.prompt)), REMINDER]


def ask_aside(step):
    if step.number == 5:
        step.prompt = talk(14)


@pytest.mark.parametrize(
    "steer", [lambda step: step.add(REMINDER), lambda step: step.prompt.insert(0, REMINDER), send_copies, ask_aside]
)
def test_whatever_a_step_is_sent_a_summary_covers_only_turns_that_it_saw(steer):
    model = Model(30)
    result = model.client(on_overflow="compact").run(TASK, tools=[read], max_steps=99, before_step=steer)
    own_summaries = [each for each in model.summarized if "Noted." not in text_of(each)]
    seen = text_of(chain(*own_summaries)) + str(prepared(CHAT, result.messages).body)
    assert all(f"port-{port}." in seen for port in range(1, 31)) and summaries_in(result.messages)
    assert not prepared(CHAT, result.messages).adjustments


def test_a_trim_keeps_the_task_when_a_step_puts_a_message_in_front():
    def steer(step):
        step.prompt.insert(0, ChatMessage("system", "Be brief."))
        if step.number == 2:
            step.add(REMINDER)

    model = Model(30)
    model.client(on_overflow="trim").run(TASK, tools=[read], max_steps=99, before_step=steer)
    assert TASK in text_of(model.prompts[-1]) and "port-1." not in text_of(model.prompts[-1])


def test_a_server_that_counts_the_longest_reply_refuses_only_once():
    model = Model(40)

    def counting_the_reply(messages):
        if (used := estimate_tokens(messages) * 3 // 2 + 2500) > WINDOW:
            model.refused += 1
            return ContextLengthError(f"maximum context length is {WINDOW} tokens, and you requested {used} tokens")
        return model(messages)

    client = FakeClient(*[counting_the_reply] * 99, on_overflow="trim", on_unsupported="adjust")
    assert client.run(TASK, tools=[read], max_steps=99, max_tokens=2500).text == "Done." and model.refused == 1


@pytest.mark.parametrize("policy", ["trim", "compact"])
async def test_a_given_limit_is_kept_with_no_refusal(mode, policy):
    model = Model(30)
    await mode(model.client(on_overflow=policy).run, TASK, tools=[read], max_steps=99, max_context_tokens=2000)
    assert 1500 < max(map(estimate_tokens, model.prompts + model.summarized)) * 3 // 2 < 2000 + 150
    assert model.refused == 0


async def test_compaction_acts_at_four_fifths_of_a_known_window(mode):
    model = Model(30)
    client = model.client(on_overflow="compact", profile=ModelProfile(context_window=WINDOW))
    await mode(client.run, TASK, tools=[read], max_steps=99)
    assert 0.7 * WINDOW < max(map(estimate_tokens, model.prompts)) * 3 // 2 < 0.85 * WINDOW
    assert model.refused == 0


async def test_a_request_over_the_given_limit_is_not_sent_and_falls_back(server, spare, mode):
    small = server.client(CHAT, defaults={"max_context_tokens": 500})
    with pytest.raises(ContextLengthError, match="max_context_tokens is 500"):
        await mode(small.chat, talk(3))
    reply = await mode(small.with_options(fallbacks=[spare.client(ANTHROPIC)]).chat, talk(3))
    assert (reply.provider, server.requests) == (ANTHROPIC, [])


async def test_the_last_reported_usage_judges_a_chat_loop(mode):
    client = FakeClient(ChatResponse("Yes.", usage=Usage(990, 2)), defaults={"max_context_tokens": 1000})
    history = [ChatMessage("user", "Hello.")]
    history += [await mode(client.chat, history), ChatMessage("user", "word " * 20)]
    with pytest.raises(ContextLengthError, match="about 1,021 tokens"):
        await mode(client.chat, history)


async def test_a_usage_that_cannot_be_true_gives_way_to_the_estimate(server, mode):
    server.script(*[Reply(calls=[("1", "read", {"port": 1})])] * 12, "Done.")
    client = server.client(CHAT, on_overflow="trim", on_unsupported="adjust")
    await mode(client.run, TASK, tools=[read], max_steps=99, max_context_tokens=1500)
    assert max(estimate_tokens(request.body["messages"]) for request in server.requests) <= 1500


async def test_a_run_does_not_ask_again_where_it_has_overflowed(mode):
    small = Model(99)
    large = FakeClient(*[ToolCall("1", "read", {"port": 0})] * 5, "Done.")
    result = await mode(small.client(fallbacks=[large]).run, TASK, tools=[read], max_steps=99)
    assert (result.text, small.refused) == ("Done.", 1)


async def test_a_trimming_run_keeps_its_task_when_the_user_speaks_again(mode):
    model = Model(30)
    speak = lambda step: step.add("Hurry.") if step.number == 3 else None  # noqa: E731
    await mode(model.client(on_overflow="trim").run, TASK, tools=[read], max_steps=99, before_step=speak)
    assert [message.content for message in model.prompts[-1][:2]] == [TASK, "Hurry."]


async def test_a_summary_counts_from_the_history_when_the_prompt_has_more(mode):
    model = Model(20)
    remind = lambda step: step.prompt.append(ChatMessage("user", "A reminder."))  # noqa: E731
    client = model.client(on_overflow="compact")
    result = await mode(client.run, TASK, tools=[read], max_steps=99, before_step=remind)
    assert model.summarized and codes(prepared(CHAT, [*result.messages, ChatMessage("user", "Go on.")])) == []


@pytest.mark.parametrize("options", [{}, {"on_delta": None}], ids=["plain", "streamed"])
async def test_every_wire_takes_the_request_for_a_summary_and_what_follows(server, wire, mode, options):
    server.script("The notes.", "The answer.")
    client = server.client(wire, on_overflow="compact")
    with pytest.warns(AdjustmentWarning, match="history_compacted") as warned, Meter() as meter:
        result = await mode(client.run, talk(6), tools=[read], max_context_tokens=1500, max_tokens=20, **options)
    asked, answered = server.requests
    assert [each.category for each in warned].count(AdjustmentWarning) == 1
    assert (result.text, result.usage.input_tokens, meter.usage) == ("The answer.", 60, result.usage)
    assert result.messages[-1].parts[0].text == "The notes." and result.messages[:-1] == talk(6)
    assert asks_for_notes(asked.text) and "Read a port" in asked.text and not asked.is_stream
    assert all(text in answered.text for text in ("Be brief.", TASK, "The notes.", "And now?"))
    assert "port-0." not in answered.text
    for request in server.requests:
        assert_accepted(wire, request.body)


@pytest.mark.parametrize(
    "options, field",
    [
        ({"max_tokens": 20}, "max_completion_tokens"),
        ({"stop": ["."]}, "stop"),
        ({"n": 2}, "n"),
        ({"response_format": {"type": "object"}}, "response_format"),
        ({"response_format": {"type": "object"}, "output_retries": 1}, "response_format"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"logprobs": 2}, "logprobs"),
    ],
)
async def test_an_option_that_shapes_the_answer_does_not_reach_the_request_for_a_summary(server, mode, options, field):
    call = Reply(calls=[("call_1", "read", {"port": 1})])
    server.script(*[call, "The notes.", call] * 2)  # a summary that calls a tool is asked for again, with no tools
    client = server.client(CHAT, model="gpt-4.1", on_overflow="compact", on_unsupported="adjust")
    for extra in ({}, options):
        await mode(client.chat, talk(6), tools=[read], max_context_tokens=1500, **extra)
    plain, shaped = ([request.body for request in part] for part in (server.requests[:3], server.requests[3:]))
    assert shaped[:2] == plain[:2] and all(asks_for_notes(json.dumps(body)) for body in shaped[:2])
    assert field in shaped[2] and field not in plain[2]


async def test_a_summary_makes_no_deltas(mode):
    pieces, client = [], FakeClient("The notes.", "The answer.", on_overflow="compact", on_unsupported="adjust")
    reply = await mode(client.stream, talk(6), max_context_tokens=1500, on_delta=pieces.append)
    assert "".join(pieces) == reply.text == reply.message.content == "The answer."


@pytest.mark.parametrize("wording", [STATED, UNSTATED])
async def test_a_history_ten_times_too_long_is_summarized_piece_by_piece(mode, wording):
    model = Model(wording=wording)
    reply = await mode(model.client(on_overflow="compact").chat, talk(100))
    seen = text_of(chain(*model.summarized, model.prompts[0]))
    assert [seen.count(f"port-{port}.") for port in range(100)] == [1] * 100
    assert summaries_in([reply.message])[0].text == f"Note {len(model.summarized)}."
    assert model.refused <= (1 if wording == STATED else 5)


async def compacted_talk(mode):
    history = talk(12)
    history.append((await mode(Model().client(on_overflow="compact").chat, history)).message)
    return [*history, ChatMessage("user", "Go on.")]


async def test_a_stored_summary_goes_to_any_provider_as_user_text(wire, mode):
    history = await compacted_talk(mode)
    request = prepared(wire, history)
    assert_accepted(wire, request.body)
    assert "Note 1." in str(request.body) and "port-0." not in str(request.body) and codes(request) == []
    assert "Note 1." not in str([request.body.get(name) for name in ("system", "instructions", "systemInstruction")])
    as_dicts = json.loads(json.dumps([message.to_dict() for message in history]))
    assert prepared(wire, load_messages(dump_messages(history))) == prepared(wire, as_dicts) == request


async def test_a_summary_stays_right_when_earlier_messages_come_or_go(mode):
    history = await compacted_talk(mode)
    sent = prepared(CHAT, history).body["messages"]
    assert [each["role"] for each in sent if "Note 1." in each["content"]] == ["user"]
    assert prepared(CHAT, history[:3] + history[9:]).body["messages"] == sent
    assert prepared(CHAT, [ChatMessage("system", "More."), *history]).body["messages"][1:] == sent
    assert estimate_tokens(history) == estimate_tokens(sent) < estimate_tokens(talk(12)) / 2
    assert trim_messages(history, estimate_tokens(sent)) == history


@given(histories(), st.integers(0, 12))
def test_a_summary_of_any_history_leaves_a_request_that_is_accepted(history, spares):
    history = [*history, ChatMessage("assistant", [Summary("The notes.", spares), "Yes."]), ChatMessage("user", "Go.")]
    body = prepared(ANTHROPIC, history).body
    assert_accepted(ANTHROPIC, body)
    assert str(body["messages"]).count("The notes.") == 1


@pytest.mark.parametrize(
    "answer, kind",
    [
        (refuse(500), ServerError),
        (Reply(" "), InvalidOutputError),
        (Reply("The no", stop="length"), InvalidOutputError),
    ],
)
async def test_a_summary_that_fails_is_raised_and_leaves_the_history(server, mode, answer, kind):
    client = server.script(answer).client(CHAT, on_overflow="compact", on_unsupported="adjust")
    with pytest.raises(kind) as caught:
        await mode(client.run, talk(6), max_context_tokens=1500)
    assert caught.value.history == talk(6) and len(server.requests) == 1


async def test_a_summary_that_runs_into_the_windows_end_is_asked_for_of_fewer_turns(mode):
    cut_off = ChatResponse("The no", stop_reason="length", usage=Usage(1300, 200))
    settings = {"on_overflow": "compact", "on_unsupported": "adjust", "defaults": {"max_context_tokens": 1500}}
    client = FakeClient(cut_off, *["The notes."] * 9, **settings)
    assert (await mode(client.chat, talk(6))).message.parts[0].text == "The notes."
    assert len(client.calls[1].messages) < len(client.calls[0].messages)
    with pytest.raises(InvalidOutputError, match="does not fit"):
        await mode(FakeClient(cut_off, cut_off, **settings).chat, talk(6))


async def test_a_model_that_calls_a_tool_for_its_summary_is_asked_without_tools(mode):
    replies = ToolCall("1", "read"), "The notes.", "The answer."
    client = FakeClient(*replies, on_overflow="compact", on_unsupported="adjust")
    reply = await mode(client.chat, talk(6), tools=[read], max_context_tokens=1500)
    assert [bool(call.options.get("tools")) for call in client.calls] == [True, False, True]
    assert reply.message.parts[0].text == "The notes."


async def test_a_fallback_gets_the_summary_that_was_paid_for(server, spare, mode):
    server.script("The notes.", refuse(500))
    fallback = spare.client(ANTHROPIC, on_unsupported="adjust")
    client = server.client(CHAT, on_overflow="compact", on_unsupported="adjust", fallbacks=[fallback])
    reply = await mode(client.chat, talk(6), max_context_tokens=1500)
    assert "The notes." in spare.requests[0].text and reply.message.parts[0].text == "The notes."


async def test_compaction_that_is_forbidden_is_not_paid_for(mode):
    client = FakeClient(on_overflow="compact", on_unsupported="raise")
    with pytest.raises(UnsupportedError, match="history_compacted"):
        await mode(client.chat, talk(6), max_context_tokens=1500)
    assert client.calls == []


LOG = "first line\n" + "more " * 20_000 + "\nlast line"


@pytest.mark.parametrize("log", [LOG, ["A log:", File(LOG.encode(), media_type="text/plain")]], ids=["text", "parts"])
@pytest.mark.parametrize("policy", ["trim", "compact"])
async def test_a_result_that_cannot_fit_is_sent_with_its_middle_cut_out(mode, policy, log):
    def read(port: int):
        """Read a port's log."""
        return log if port == 2 else "Calm."

    model = Model(4)
    result = await mode(model.client(on_overflow=policy).run, TASK, tools=[read])
    sent = [prompt[4].content for prompt in model.prompts[2:]]
    assert sent[0] == sent[1] == sent[2] and all(text in sent[0] for text in ("first line", "cut out", "last line"))
    assert [(each.code, each.path) for each in result.replies[2].adjustments] == [("result_shortened", "messages[4]")]
    assert result.messages[4] == ToolCall("call_2", "read").result(log)
    assert (model.refused, model.summarized) == (1, [])


@pytest.mark.parametrize("policy", ["trim", "compact"])
async def test_a_question_that_cannot_fit_is_an_overflow_and_buys_no_summary(mode, policy):
    model = Model()
    with pytest.raises(ContextLengthError, match="4000 maximum"):
        await mode(model.client(on_overflow=policy).chat, [*talk(2), ChatMessage("user", LOG)])
    assert model.summarized == []


@pytest.mark.parametrize(
    "role, parts", [("user", [Summary("A.")]), ("assistant", ["A.", Summary("B.")]), ("assistant", [Summary("A.", -1)])]
)
def test_a_summary_that_is_misplaced_or_malformed_is_refused(role, parts):
    with pytest.raises(InvalidRequestError, match=r"content\[\d\]"):
        ChatMessage(role, parts)
