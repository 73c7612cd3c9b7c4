"""A reply is an answer, or says that it is none."""

import json

import pytest

from llmbridge import (
    AdjustmentWarning,
    APITimeoutError,
    ChatMessage,
    InvalidOutputError,
    InvalidRequestError,
    PermissionDeniedError,
    RateLimitError,
    ServerError,
    StepRestart,
    ToolCall,
    UnsupportedError,
    no_tools,
)
from llmbridge.testing import FakeClient

from ..support.mocks import prepared
from ..support.runs import Watcher
from ..support.server import events, refuse
from ..support.wires import ALL_WIRES, ANTHROPIC, CHAT, CONVERSE, GEMINI, PLACES, RESPONSES, Reply

pytestmark = pytest.mark.usefixtures("waits")

CALL = '{"name": "look_up", "arguments": {"order": 41}}'
CALLING = Reply(calls=[("c1", "look_up", {"order": 41})])


def look_up(order: int) -> str:
    return "It has shipped."


def client_of(server, wire, *answers, **arguments):
    return server.script(*answers).client(wire, **{"max_retries": 1} | PLACES.get(wire, {}) | arguments)


def ending_in(wire, word, reply=None):
    body = (reply or Reply("Let me see.")).body(wire)
    if wire == CHAT:
        body["choices"][0]["native_finish_reason"] = word
    elif wire == GEMINI:
        body["candidates"][0]["finishReason"] = word
    else:
        body[{ANTHROPIC: "stop_reason", CONVERSE: "stopReason", RESPONSES: "status"}[wire]] = word
    return body


@pytest.mark.parametrize("wire", ALL_WIRES)
async def test_an_empty_reply_that_read_nothing_is_retried(server, mode, wire):
    unread = {name: value for name, value in Reply().body(wire).items() if not name.startswith("usage")}
    assert (await mode(client_of(server, wire, unread, "Paris.").chat, "Hello.")).text == "Paris."
    assert (await mode(client_of(server, wire, Reply(), "Paris.").chat, "Hello.")).text == ""


@pytest.mark.parametrize(
    "message",
    [
        "1 validation error for list[function-wrap[__log_extra_fields__()]]\n  Invalid JSON: EOF while parsing",
        "2 validation errors for list[FunctionDefinition]\n0.name\n  Field required",
        "Model generated invalid JSON syntax and the output could not be parsed.",
    ],
)
def test_a_refusal_of_the_models_own_json_is_retried(server, message):
    assert client_of(server, CHAT, refuse(400, message=message), "Paris.").chat("Hello.").text == "Paris."


def test_a_refusal_of_the_requests_json_is_not(server):
    with pytest.raises(InvalidRequestError):
        client_of(server, CHAT, refuse(400, message="Invalid JSON: EOF while parsing"), "Paris.").chat("Hello.")


async def test_the_reason_that_follows_an_empty_failure_is_read(server, mode):
    failed = {"type": "response.failed", "response": {"status": "failed", "error": None, "output": []}}
    error = {"type": "error", "error": {"code": "rate_limit_exceeded", "message": "Please retry after 12 seconds."}}
    client = client_of(server, RESPONSES, events([failed, error]), events([failed]), max_retries=0)
    with pytest.raises(RateLimitError) as raised:
        await mode(client.stream, "Hello.", on_delta=None)
    assert raised.value.retry_after == 12
    with pytest.raises(ServerError, match="gave no reason"):
        await mode(client.stream, "Hello.", on_delta=None)


@pytest.mark.parametrize(
    ("wire", "turn"),
    [
        *((wire, Reply(thinking="The order, then.")) for wire in ALL_WIRES),
        *((wire, Reply(f"<tool_call>{CALL}</tool_call>")) for wire in ALL_WIRES),
        *((wire, Reply()) for wire in ALL_WIRES),
        (RESPONSES, Reply().body(RESPONSES) | {"output": [{"type": "web_search_call", "id": "ws_1"}]}),
        (ANTHROPIC, Reply().body(ANTHROPIC) | {"content": [{"type": "server_tool_use", "id": "s", "input": {}}]}),
        (CHAT, Reply("<think>The order, then.</think>\n")),
        (CHAT, ending_in(CHAT, "MALFORMED_FUNCTION_CALL")),
        (CONVERSE, ending_in(CONVERSE, "malformed_tool_use")),
        (CONVERSE, ending_in(CONVERSE, "malformed_model_output", CALLING)),
        (GEMINI, ending_in(GEMINI, "TOO_MANY_TOOL_CALLS")),
        (GEMINI, ending_in(GEMINI, "OTHER", Reply())),
        (RESPONSES, ending_in(RESPONSES, "cancelled")),
    ],
)
async def test_a_turn_with_no_answer_is_asked_again_and_then_raises(server, mode, wire, turn):
    result = await mode(client_of(server, wire, CALLING, turn, "Shipped.").run, "Where is it?", tools=[look_up])
    assert (result.status, result.text, len(result.messages)) == ("done", "Shipped.", 4)
    assert result.usage.input_tokens == 90
    with pytest.raises(ServerError) as raised:
        await mode(client_of(server, wire, CALLING, turn).run, "Where is it?", tools=[look_up])
    assert [message.role for message in raised.value.history] == ["user", "assistant", "tool"]


async def test_a_watched_run_restarts_a_step_that_gave_no_answer(server, mode):
    watch = Watcher(mode)
    await watch(client_of(server, CHAT, f"<tool_call>{CALL}</tool_call>", "Shipped."), tools=[look_up])
    assert len(watch.of(StepRestart)) == 1
    assert watch.events[-1].result.text == "Shipped."


@pytest.mark.parametrize(
    ("wire", "turn", "kind"),
    [
        (ANTHROPIC, ending_in(ANTHROPIC, "server_timeout"), APITimeoutError),
        (GEMINI, ending_in(GEMINI, "MISSING_THOUGHT_SIGNATURE"), InvalidRequestError),
        (GEMINI, ending_in(GEMINI, "PUP_LIMITED_DISABLED"), PermissionDeniedError),
        (CHAT, Reply(thinking="The order", stop="length"), InvalidOutputError),
    ],
)
def test_an_ending_that_another_try_would_not_mend_raises_at_once(server, wire, turn, kind):
    with pytest.raises(kind) as raised:
        client_of(server, wire, turn, "Shipped.").run("Where is it?", tools=[look_up])
    assert raised.value.partial.message.parts


def test_a_pause_for_compaction_is_resumed(server):
    block = {"type": "compaction", "content": "The story so far."}
    paused = ending_in(ANTHROPIC, "compaction") | {"content": [block]}
    assert client_of(server, ANTHROPIC, paused, "Shipped.").run("Where is it?").text == "Shipped."
    assert server.requests[1].body["messages"][-1] == {"role": "assistant", "content": [block]}


def test_a_turn_that_called_a_remote_tool_and_gave_no_answer_is_not_asked_again(server):
    turn = Reply().body(RESPONSES) | {"output": [{"type": "mcp_call", "id": "mcp_1", "name": "refund"}]}
    with pytest.raises(ServerError, match="no answer") as raised:
        client_of(server, RESPONSES, turn, "Refunded.").run("Refund it.")
    assert len(server.requests) == 1 and raised.value.partial.message.parts


def test_a_picture_is_an_answer(server):
    turn = Reply().body(RESPONSES) | {"output": [{"type": "image_generation_call", "id": "ig_1", "result": "aGk="}]}
    assert client_of(server, RESPONSES, turn).run("Draw it.").status == "done"


MARKUPS = [
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>\n{CALL}",
    "<tool_call>\n<function=look_up>\n<parameter=order>\n41\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>look_up\n<arg_key>order</arg_key>\n<arg_value>41</arg_value>\n</tool_call>",
    '<function=look_up>{"order": 41}</function>',
    '<minimax:tool_call>\n<invoke name="look_up">\n</invoke>\n</minimax:tool_call>',
    f"[TOOL_CALLS] [{CALL}]",
    '[TOOL_CALLS]look_up[ARGS]{"order": 41}',
    f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"<|python_tag|>{CALL}",
    "<|tool_call_start|>[look_up(order=41)]<|tool_call_end|>",
    '<|tool▁call▁begin|>function<|tool▁sep|>look_up\n```json\n{"order": 41}\n```<|tool▁call▁end|>'.replace(
        "|", "\uff5c"
    ),
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.look_up:0<|tool_call_argument_begin|>{"order": 41}',
    '<|channel|>commentary to=functions.look_up <|constrain|>json<|message|>{"order": 41}<|call|>',
    "<|tool_call>call:look_up{order:41}<tool_call|>",
    "```tool_code\nprint(default_api.look_up(order=41))\n```",
    '{"name": "look_up", "parameters": {"order": 41}}',
    f"{CALL}; {CALL}",
    json.dumps([json.loads(CALL)], indent=2),
]


@pytest.mark.parametrize(
    "text",
    [
        *(lead + markup for markup in MARKUPS for lead in ("", "Let me check.\n\n", "<think>Hm.</think>On it. ")),
        "[look_up(order=41)]",
        f"```json\n{CALL}\n```",
        '<tool_call>{"name": "made_up", "arguments": {}}</tool_call>',
        f"<tool_call>{CALL}</tool_call>\nOne moment.",
    ],
)
def test_a_call_written_as_text_is_no_answer(text):
    with pytest.raises(ServerError, match="call as text") as raised:
        FakeClient(text).run("Where is it?", tools=[look_up])
    assert raised.value.partial.text == text
    assert FakeClient(text).chat("Where is it?", tools=[look_up]).text == text


@pytest.mark.parametrize(
    "text",
    [
        *(form.format(markup) for markup in MARKUPS for form in ("A call is {} there.", "Thus:\n```\n{}\n```\nSee?")),
        f"Qwen's form is `<tool_call>{CALL}</tool_call>`",
        f"<tool_call>{CALL}</tool_call> is how Qwen calls a tool.",
        f"For example:\n<tool_call>{CALL}</tool_call>",
        f"It goes:\n<tool_call>{CALL}</tool_call>\nThe server parses that.",
        "<tool_call> is a tag, and so is </tool_call>",
        "<think> is the tag that opens reasoning.",
        "<analysis>It has shipped.</analysis>",
        '{"name": "Ann", "arguments": ["price"]}',
        "look_up(order=41) says that it has shipped.",
    ],
)
def test_prose_that_quotes_markup_is_an_answer(text):
    assert FakeClient(text).run("How do calls look?", tools=[look_up]).text == text


async def test_a_call_that_the_tool_choice_forbids_is_not_run(mode):
    client = FakeClient(ToolCall("c1", "look_up", {"order": 41}), "I cannot tell.")
    result = await mode(client.run, "Where is it?", tools=[look_up], tool_choice=no_tools())
    assert "No tool may be called" in result.messages[2].content


def test_json_that_was_asked_for_is_an_answer():
    assert FakeClient(CALL).run("Plan a call.", tools=[look_up], response_format="json").parsed == json.loads(CALL)


async def test_fewer_choices_than_n_are_a_lossy_adjustment(server, mode):
    with pytest.warns(AdjustmentWarning, match="1 of the 5 choices"):
        reply = await mode(client_of(server, CHAT, "Seven.").chat, "Pick a number.", n=5)
    assert [(each.path, each.lossy) for each in reply.adjustments] == [("n", True)]
    with pytest.raises(UnsupportedError) as raised:
        await mode(client_of(server, CHAT, "Seven.", on_unsupported="raise").chat, "Pick a number.", n=5)
    assert (raised.value.partial.text, raised.value.usage.output_tokens) == ("Seven.", 7)


@pytest.mark.parametrize("wire", ALL_WIRES)
def test_a_call_with_no_result_may_have_taken_effect(wire):
    history = [
        ChatMessage("user", "Pay."),
        ChatMessage("assistant", [ToolCall("c1", "pay")]),
        ChatMessage("user", "So?"),
    ]
    assert "no result was recorded, and it may have taken effect" in json.dumps(prepared(wire, history).body)
