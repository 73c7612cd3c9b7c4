"""What a refusal's words lead to. The wordings are in the manner of the servers' own, and no model is in the catalog."""

# ruff: noqa: E501  (one wording on each line of a table)

import json
import re

import pytest

from llmbridge import ChatMessage, ContextLengthError, File, Image, LlmError
from tests.support.histories import PDF, PNG
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply

ASK = {"role": "user", "content": "When does the ferry leave?"}
SYSTEM = {"role": "system", "content": "You sell tickets."}
SAID = {"role": "assistant", "content": "At noon."}
AGAIN = {"role": "user", "content": "And on Sundays?"}
SCHEMA = {"type": "object", "properties": {"hour": {"type": "integer"}}, "required": ["hour"]}
SAMPLED = {"temperature": 0.3, "top_p": 0.5, "seed": 4, "stop": ["END"], "max_tokens": 9000}


def tools(**properties):
    schema = {"type": "object", "properties": properties or {"port": {"type": "string"}}}
    return {"tools": [{"type": "function", "function": {"name": "find", "parameters": schema}}]}


def step(*ids):
    calls = [{"id": id, "type": "function", "function": {"name": "find", "arguments": "{}"}} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": f"Pier {n}."} for n, id in enumerate(ids)]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def refusing(server, pattern, words, status=400):
    """Refuses each request whose roles and JSON match, and answers the others."""

    def answer(exchange):
        request = exchange.received
        roles = " ".join(each.get("role", "") for each in request.body.get("messages", ()))
        if re.search(pattern, f"{roles} {request.text}{' streamed' * request.is_stream}"):
            return refuse(status, None if isinstance(words, str) else words, message=words)(exchange)
        return exchange.answer('{"hour": 12}')

    return server.script(answer)


def client_of(server, wire=CHAT, **arguments):
    return server.client(wire, model="harbour-1", on_unsupported="adjust", **arguments)


def forbidden(*loc):
    problem = {"type": "extra_forbidden", "loc": ("body", *loc), "msg": "Extra inputs are not permitted"}
    return str([problem | {"input": {"temperature": 0.3}}])


def upstream(message):
    return f"litellm.BadRequestError: Error code: 400 - { ({'error': {'message': message}}) }. Model Group=harbour-1"


# What is refused, in which words, the options, and what the accepted request holds.
OPTIONS = [
    ('"seed"', "property 'seed' is unsupported", SAMPLED, '"top_p": 0.5'),
    ('"seed"', forbidden("seed"), SAMPLED, '"temperature": 0.3'),
    ('"seed"', "Unknown field seed. Supported parameters: temperature, top_p, stop", SAMPLED, '"temperature": 0.3'),
    ('"stop"', upstream("Argument not supported on this model: stop"), SAMPLED, '"seed": 4'),
    ('"seed"|"stop"', "this route does not support parameters: ['seed', 'stop']", SAMPLED, '"top_p": 0.5'),
    ('"temperature": 1.7', "temperature: range: 0..1", {"temperature": 1.7}, ""),
    ('"temperature": 1.7', "Temperature should be in [0.0, 1.5)", {"temperature": 1.7}, '"temperature": 1.49'),
    ('"temperature": 1.7', "temperature: Input should be less than or equal to 1", {"temperature": 1.7}, '"temperature": 1'),
    ('"temperature": 0[,}]', "`temperature` must be greater than 0", {"temperature": 0}, '"temperature": 0.01'),
    ('"temperature": 1.7', "temperature: range: -1 or 0..1", {"temperature": 1.7}, '"temperature": 1'),
    ('"temperature": 1.7', "The range of temperature is 0-1.5", {"temperature": 1.7}, '"temperature": 1.5'),
    ('"temperature": 0[,}]', "temperature must lie in (0, +inf)", {"temperature": 0}, '"temperature": 0.01'),
    ('"temperature": 0[,}]', "temperature must be strictly positive", {"temperature": 0}, '"temperature": 0.01'),
    ("9000", "With max_tokens > 4096, you must stream", SAMPLED, '"max_tokens": 4096'),
    ('"top_p": 0.5', "#/p: 0.5 is not less or equal to 0.4", SAMPLED, '"top_p": 0.4'),
    ('"c"', "expected maximum item count: 2, found: 3", {"stop": ["a", "b", "c"]}, '["a", "b"]'),
    ("9000", "max token参数非法", SAMPLED, '"max_tokens": 8192'),
    (r'"type": \[', "cannot unmarshal array into .parameters.properties.type", tools(port={"type": ["string", "null"]}), '"anyOf"'),
    ('"top_p"', "top_p参数非法", SAMPLED, '"temperature": 0.3'),
    ("_penalty", "Penalty is not enabled for this model", {"presence_penalty": 1, "seed": 4}, '"seed": 4'),
    ("logprobs", "logprobs are not available here", {"logprobs": 2}, ""),
    ("9000", "`max_tokens` must be less than or equal to `8192`", SAMPLED, '"max_tokens": 8192'),
    ("9000", "The maximum tokens you requested exceeds the model limit of 4,096", SAMPLED, '"max_tokens": 4096'),
    ("9000", upstream("Range of max_tokens should be [1, 2000]"), SAMPLED, '"max_tokens": 2000'),
    ("9000", "maximum context length is 8192 tokens. You requested 9030 (30 in the messages, 9000 in the completion)", SAMPLED, '"max_tokens": 8162'),
    ('"max_tokens": 5', "max_output_tokens: integer below minimum value. Expected a value >= 16, but got 5", {"max_tokens": 5}, '"max_tokens": 16'),
    ('"max_tokens"', "max_tokens is deprecated. Use max_completion_tokens", SAMPLED, '"max_completion_tokens": 9000'),
    ('"medium"', "reasoning_effort: Input should be 'low' or 'high'", {"reasoning": "medium"}, '"high"'),
    ("_effort", "`reasoning_effort` must be one of `none` or `default`", {"reasoning": "medium"}, ""),
    ('"none"', "Reasoning is mandatory for this endpoint and cannot be disabled.", {"reasoning": "none"}, '"low"'),
    ("tool_choice", "Unknown parameter: 'tool_choice'.", tools() | {"tool_choice": "auto"}, '"find"'),
    ('"tool_choice": {', "Invalid tool_choice type: 'object'. Supported string values: none, auto, required", tools() | {"tool_choice": {"type": "function", "function": {"name": "find"}}}, '"required"'),
    ("response_format", "This response_format type is unavailable now", {"response_format": SCHEMA}, "hour"),
    ("response_format", "json mode cannot be combined with tool/function calling", tools() | {"response_format": SCHEMA}, "hour"),
    ('"pattern"', "Invalid JSON schema: regex lookaround is not supported", tools(port={"type": "string", "pattern": "^(?!x)"}), "port"),
    ('"uniqueItems"', "Invalid schema for function 'find': 'uniqueItems' is not permitted.", tools(temperature={"type": "array", "items": {}, "uniqueItems": True}) | SAMPLED, '"temperature": 0.3'),
    ("9000", "`max_tokens` must be at most `8192`, which is less than the `context_window`", SAMPLED, '"max_tokens": 8192'),
    ("9000", "input length and `max_tokens` exceed context limit: 7000 + 9000 > 12000", SAMPLED, '"max_tokens": 5000'),
    ("response_format", "This one does not support output format.", {"response_format": SCHEMA}, "hour"),
    ("response_format", "A forced function call with a response mime type is unsupported", tools() | {"tool_choice": "required", "response_format": SCHEMA}, '"tool_choice": "required"'),
    ('"array"}', "Invalid schema for function 'find': array schema missing items.", tools(ports={"type": "array"}), '"items"'),
    ('"find"}', 'The function of a tool is missing "parameters"', {"tools": [{"type": "function", "function": {"name": "find"}}]}, '"parameters"'),
    ("json_schema", "A schema in the request exceeds the allowed nesting depth.", {"response_format": SCHEMA}, "hour"),
    ('"port": {"enum": ."a".}', "The schema of `find` gives `port` no type", tools(port={"enum": ["a"]}), '"string"'),
    ("logprobs", "this route does not support parameters: {'logprobs': 1}", SAMPLED | {"logprobs": 1}, '"seed": 4'),
    ('"high"', "max_tokens must be above the thinking budget. Fallbacks=None", {"reasoning": "high"}, '"medium"'),
    ('"find"', "The tool name 'find' is reserved", tools(), '"find_'),
    ('"max"', '"max" is not one of low, medium, high', {"reasoning": "max"}, '"high"'),
    ('"n"', "body -> n\n  Extra inputs are not permitted", SAMPLED | {"n": 2}, '"seed": 4'),
    ('"temperature": 0[,}]', "When n > 1, temperature must be greater than 0. Got n=2", {"n": 2, "temperature": 0}, '"n": 2'),
]  # fmt: skip

HISTORIES = [
    ("developer", "messages.0.role: Input should be 'system', 'user', 'assistant' or 'tool', not developer", [{**SYSTEM, "role": "developer"}, ASK]),
    ("^system", "This model doesn't support system messages.", [SYSTEM, ASK]),
    ("system system", "Only one system message is allowed", [SYSTEM, SYSTEM, ASK]),
    ("user user", "does not support successive user or assistant messages", [ASK, AGAIN]),
    ("user user", "Twice.", [ASK, AGAIN]),
    ("^assistant", "A conversation must start with a user message.", [SAID, ASK]),
    ("assistant {", "Expected last role User or Tool but got assistant", [ASK, SAID]),
    ("tool user", "Unexpected role 'user' after role 'tool'", [ASK, *step("a"), AGAIN]),
    ("tool tool", "This model only supports single tool-calls at once!", [ASK, *step("a", "b")]),
    ("^[a-z ]*(system|tool|user user)", "Jinja Exception: Who is that?", [SYSTEM, ASK, *step("a", "b"), AGAIN]),
    ('"content": ""', "contents[1].parts[0].data: the field 'data' must be set", [ASK, {**SAID, "content": ""}, AGAIN]),
    ("a:1", "messages.1.tool_calls.0.id: String should match pattern '^[a-zA-Z0-9_-]+$'", [ASK, *step("a:1")]),
    ('"content": null', "messages[1].content: expected a string, got null", [ASK, *step("a")]),
    (r'"content": \[', "messages.0.content must be a string", [{**ASK, "content": [{"type": "text", "text": "Which pier?"}]}]),
    ('"name": "Ann"', "messages.0.name: Extra inputs are not permitted", [{**ASK, "name": "Ann"}]),
    ('"name": "Ann"', "'messages.0': property 'name' is unsupported", [{**ASK, "name": "Ann"}]),
    ('"content": null', "messages.1.assistant.content: Input should be a valid string", [ASK, *step("a")]),
    ('"content": (null|"")', "message content must not be an empty string", [ASK, *step("a")]),
    ('"content": null', "required properties at '/messages/1' are 'role,content', got null", [ASK, *step("a")]),
    ('("tool_call_id": "a".*){2}', "A tool call id was reused", [ASK, *step("a"), *step("a")]),
    ("reasoning_content", "Please remove the reasoning_content", [ASK, {**SAID, "reasoning_content": "Hm."}, AGAIN]),
    ("reasoning_content", "The jinja template takes content or thinking, and not both", [ASK, {**SAID, "reasoning_content": "Hm."}, AGAIN]),
    ("^(?!.*thought_signature)", "Function call is missing a thought_signature", [ASK, *step("a")]),
]  # fmt: skip

FINAL = [
    (400, "Your prompt was flagged. Lower the temperature and try again."),
    (400, "max_tokens above 1000 is not available on your plan"),
    (400, "The guardrail does not support stop_sequences"),
    (404, "model 'harbour-1' not found"),
    (400, "harbour-1 does not support function calling"),
    (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
    (400, "The model had to stop, as the system is busy"),
    (400, "Could not read the text 'is top_p not supported by the ferry company at all'"),
    (400, "Unknown parameter: 'mirostat'. It cannot go with temperature"),
    (400, {"error": {"message": "Bad input", "received": {"seed": 4, "message": "seed is not supported"}}}),
    (500, "The server failed while it sampled at temperature 0.3"),
    (429, "temperature is not supported"),
    (400, "This role is not authorized to send a system message"),
    (400, "System detected sensitive content in the system prompt"),
    (400, "The tokenizer has no chat template, so a system message cannot be rendered"),
    (400, "Could not finish, because max_tokens or the output limit was reached"),
    (400, "The model produced an invalid stop sequence"),
    (422, "`inputs` tokens + `max_new_tokens` must be <= 6000. Given: 9500 `inputs` tokens and 9000 `max_new_tokens`"),
]

FORCED = tools() | {"tool_choice": {"type": "function", "function": {"name": "find"}}}
# What is refused, in which words, the options, and those of a later call that the server takes as they are.
NARROW = [
    ('"temperature": 0,.*top_p', "top_p must be 1 when sampling is greedy.", {"temperature": 0, "top_p": 0.5}, {"temperature": 0.5, "top_p": 0.5}),
    ('"temperature": 0[,}]', "`temperature` must be strictly positive", {"temperature": 0}, {"temperature": 0.5}),
    ("presence.*frequency", "frequency_penalty and presence_penalty cannot be used together", {"presence_penalty": 1, "frequency_penalty": 1}, {"frequency_penalty": 1}),
    ('_penalty": 0[,}]', "Frequency penalty must satisfy p > 0.", {"frequency_penalty": 0}, {"frequency_penalty": 1}),
    ('"(low|medium|x?high|max)"', "think value 'high' is not supported", {"reasoning": "high"}, {"reasoning": "none"}),
    ("top_p", "top_p must be at least 0.95 while thinking is on", {"top_p": 0.5, "reasoning": "low"}, {"top_p": 0.5, "reasoning": "none"}),
    ("9999999999", "Invalid value at 'config.seed' (TYPE_INT32)", {"seed": 9999999999}, {"seed": 4}),
    ('"high"', "`reasoning_effort` must be `none` or `default`", {"reasoning": "high"}, {"reasoning": "none"}),
    ('"none"', "The value of the thinking parameter is restricted to True.", {"reasoning": "none"}, {"reasoning": "high"}),
    ('"high"', "The thinking budget (32000) is invalid.", {"reasoning": "high"}, {"reasoning": "low"}),
    ('"tool_choice": "required"', 'tool_choice must either be a named tool, "auto", or "none".', tools() | {"tool_choice": "required"}, FORCED),
    ('"maxItems"', "The schema has too many states", tools(piers={"type": "array", "items": {}, "maxItems": 900}), tools(piers={"type": "array", "items": {}, "maxItems": 2})),
]  # fmt: skip


@pytest.mark.parametrize(("pattern", "words", "options", "kept"), OPTIONS, ids=lambda each: str(each)[:30])
def test_a_refused_option_is_repaired_and_the_others_are_kept(server, pattern, words, options, kept):
    client = client_of(refusing(server, pattern, words))
    reply = client.chat([ASK], **options)
    assert reply.adjustments and len(server.requests) <= 3 and kept in server.requests[-1].text
    server.requests.clear()
    assert client.chat([ASK], **options).adjustments == reply.adjustments and len(server.requests) == 1


@pytest.mark.parametrize(("pattern", "words", "options", "later"), NARROW, ids=lambda each: str(each)[:30])
def test_a_lesson_leaves_alone_what_the_server_may_take(server, pattern, words, options, later):
    client = client_of(refusing(server, pattern, words))
    untaught = client.prepare([ASK], **later).body
    assert client.chat([ASK], **options).adjustments == client.prepare([ASK], **options).adjustments != []
    assert client.prepare([ASK], **later).body == untaught


@pytest.mark.parametrize(("pattern", "words", "history"), HISTORIES, ids=lambda each: str(each)[:30])
def test_a_refused_history_is_reshaped_and_loses_no_word(server, pattern, words, history):
    reply = client_of(refusing(server, pattern, words)).chat(history, **tools())
    assert reply.adjustments and len(server.requests) <= 5
    said = [each["content"] for each in history if isinstance(each["content"], str)]
    assert all(text in server.requests[-1].text for text in said)


@pytest.mark.parametrize(("status", "words"), FINAL, ids=lambda each: str(each)[:30])
def test_what_must_not_be_repaired_raises_after_one_request(server, status, words):
    ask = {"role": "user", "content": "Tell me: is top_p not supported by the ferry company at all?"}
    options = SAMPLED | tools() | {"provider_options": {CHAT: {"mirostat": 1}}}
    with pytest.raises(LlmError):
        client_of(refusing(server, ".", words, status)).chat([SYSTEM, ask], **options)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "words",
    [
        "This organization has been disabled.",
        "Your prompt contains blocked words",
        "upstream-reasoner does not support function calling",
        "tools is not supported in this model.",
        "Model response did not respect the format",
        "Over budget. Current cost: 1.5",
    ],
)
def test_a_history_is_not_reshaped_for_an_error_about_something_else(server, words):
    with pytest.raises(LlmError, match=words):
        client_of(refusing(server, ".", words)).chat([ASK, AGAIN], **tools())
    assert len(server.requests) == 1


def test_a_system_message_keeps_its_role_where_only_a_later_one_is_refused(server):
    client_of(refusing(server, "user system", "invalid message role: system")).chat([SYSTEM, ASK, SYSTEM, AGAIN])
    assert [each.body["messages"][0]["role"] for each in server.requests] == ["system", "system"]


def test_a_conversation_that_quotes_the_refusal_does_not_hide_it(server):
    words = "Unsupported parameter: 'temperature' is not supported with this model."
    client_of(refusing(server, '"temperature": ', words)).chat(f"Why do I get this? {words}", temperature=0.3)
    assert len(server.requests) == 2


def test_a_limit_that_shares_the_window_follows_the_length_of_the_prompt(server):
    words = "'max_tokens' is too large: 8000. The maximum context length is 8192 tokens and your request has 5000 input tokens"
    client = client_of(refusing(server, '(?=.*"max_tokens": 8000).*ferry', words))
    client.chat("ferry " * 3300, max_tokens=8000)
    client.chat("Hello.", max_tokens=8000)
    assert [each.body["max_tokens"] for each in server.requests] == [8000, 3192, 8000]


def test_a_prompt_that_nearly_fills_the_window_is_an_overflow_and_no_reason_to_cut_the_reply(server):
    words = "maximum context length is 8192 tokens. You requested 9000 (8000 in the messages, 1000 in the completion)"
    with pytest.raises(ContextLengthError):
        client_of(refusing(server, ".", words)).chat("Hello.", max_tokens=1000)
    assert len(server.requests) == 1


@pytest.mark.parametrize("wire", [RESPONSES, ANTHROPIC, GEMINI])
def test_refused_state_is_left_out_of_that_turn_alone(server, wire):
    client = client_of(server.script(Reply("At noon.", thinking="Hm.")), wire)
    stale = client.chat([ASK]).message
    fresh = json.loads(json.dumps(stale.to_dict()).replace("c2VhbGVk", "ZnJlc2gt"))
    refusing(server, "c2VhbGVk", "The signature or the encrypted content could not be verified.")
    assert [each.code for each in client.chat([ASK, stale, AGAIN]).adjustments] == ["vendor_data_omitted"]
    assert "At noon." in server.requests[-1].text
    assert not client.chat([ASK, fresh, AGAIN]).adjustments and "ZnJlc2gt" in server.requests[-1].text


BAD, GOOD = Image(PNG + b"tall"), Image(PNG + b"fine and larger")


@pytest.mark.parametrize("words", ["Could not process image", "messages.2.content.1.image.source: too many pixels"])
def test_a_refused_image_in_an_earlier_turn_becomes_a_note_and_the_others_stay(server, words):
    history = [ChatMessage("user", ["See.", GOOD]), SAID, ChatMessage("user", ["And.", BAD]), AGAIN]
    reply = client_of(refusing(server, re.escape(BAD.base64), words), ANTHROPIC).chat(history)
    assert [(each.code, each.path) for each in reply.adjustments] == [("part_replaced", "messages[2]")]
    assert len(server.requests) == 2 and GOOD.base64 in server.requests[-1].text


def shown(images):
    return [*(turn for image in images for turn in (ChatMessage("user", ["See.", image]), SAID)), AGAIN]


@pytest.mark.parametrize("words", ["Could not process image", "At most 1 image may be provided"])
def test_an_image_that_went_with_a_refused_one_is_still_sent_in_another_conversation(server, words):
    client = client_of(refusing(server, "image_url.*At noon.*image_url.*At noon.*|" + re.escape(BAD.base64), words))
    assert client.chat(shown([GOOD, BAD] if "process" in words else [GOOD, Image(PNG)])).adjustments
    assert not client.chat(shown([GOOD])).adjustments and GOOD.base64 in server.requests[-1].text


@pytest.mark.parametrize("fault", ["image", "signature"])
def test_a_history_with_many_faults_is_not_spoilt_by_a_server_that_names_one_at_a_time(server, fault):
    def answer(exchange):
        turns = [index for index, each in enumerate(exchange.received.body["messages"]) if f'"{fault}"' in json.dumps(each)]  # fmt: skip
        return refuse(400, message=f"messages.{turns[0]}: Invalid {fault}")(exchange) if turns else exchange.answer("Ok.")  # fmt: skip

    thoughts = [[{"type": "thinking", "thinking": "Hm.", "signature": f"c2{n}"}, {"type": "text", "text": "Yes."}] for n in range(30)]  # fmt: skip
    signed = [turn for content in thoughts for turn in (ASK, {**SAID, "content": content})]
    history = shown(Image(PNG + bytes([n])) for n in range(30)) if fault == "image" else [*signed, AGAIN]
    assert len(client_of(server.script(answer), ANTHROPIC).chat(history).adjustments) == 30
    assert len(server.requests) <= 8


def test_a_refused_file_in_a_result_becomes_a_note(server, wire):
    file, (turn, _) = File(PDF), step("a")
    history = [ASK, turn, ChatMessage("tool", [file], tool_call_id="a")]
    reply = client_of(refusing(server, re.escape(file.base64), "The PDF is password protected."), wire).chat(history)
    assert "part_replaced" in [each.code for each in reply.adjustments]


def test_a_model_that_thinks_unasked_is_told_not_to_only_in_a_loop_that_lacks_its_thinking(server):
    client = client_of(refusing(server, "^(?!.*disabled).*tool_use", "Missing thinking block in a turn"), ANTHROPIC)
    assert [each.code for each in client.chat([ASK, *step("a")], **tools()).adjustments] == ["reasoning_disabled"]
    assert "thinking" not in client.prepare([ASK], **tools()).body


def test_a_server_that_takes_no_image_in_a_result_is_not_taken_for_one_without_vision(server):
    history = [ASK, step("a")[0], ChatMessage("tool", [BAD], tool_call_id="a")]
    words = 'tool_result content block type "image" is not supported'
    reply = client_of(refusing(server, re.escape(BAD.base64), words), ANTHROPIC).chat(history)
    assert [each.code for each in reply.adjustments] == ["part_replaced"]


def test_a_field_of_the_callers_that_is_named_by_its_type_is_not_worked_around(server):
    options = {"reasoning": "none", "provider_options": {ANTHROPIC: {"edits": [{"type": "clear_old"}]}}}
    with pytest.raises(LlmError):
        client_of(refusing(server, '^(?!.*budget)', "`clear_old` needs `thinking` to be on"), ANTHROPIC).chat("Hi.", **options)  # fmt: skip
    assert len(server.requests) == 1


def test_an_image_in_the_question_is_never_replaced_even_after_it_was_learned(server, wire):
    client = client_of(refusing(server, re.escape(BAD.base64), "Could not process image"), wire)
    question = ChatMessage("user", ["What is this?", BAD])
    client.chat([question, AGAIN])
    server.requests.clear()
    with pytest.raises(LlmError, match="Could not process image"):
        client.chat([ASK, SAID, question])
    assert len(server.requests) == 1


@pytest.mark.parametrize("words", ["This model does not support image input.", "Unsupported part type: 'image_url'", "Invalid modality: image"])  # fmt: skip
def test_a_model_without_vision_raises_wherever_the_image_is(server, words):
    client = client_of(refusing(server, "image_url", words, 500), max_retries=2)
    with pytest.raises(LlmError, match=words):
        client.chat([ChatMessage("user", ["See.", GOOD]), SAID, AGAIN])
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"error": {"message": "No.", "param": "top_p"}}, "top_p"),
        ({"error": {"message": "messages.1.content.0: No."}}, "messages.1.content.0"),
        ({"detail": [{"loc": ["body", "tools", 0], "msg": "No."}]}, "tools.0"),
        ({"error": {"message": "No.", "details": [{"fieldViolations": [{"field": "contents[0]"}]}]}}, "contents[0]"),
        ({"error": {"message": "Upstream", "metadata": {"raw": '{"error": {"param": "seed"}}'}}}, "seed"),
        ({"error": {"message": "Sorry: no.", "param": None}}, None),
    ],
)
def test_an_error_has_the_field_that_the_server_named(server, body, param):
    with pytest.raises(LlmError) as caught:
        client_of(server.script(refuse(400, body))).chat("Hello.")
    assert caught.value.param == param


@pytest.mark.parametrize(
    "body",
    [
        b'{"detail": [{"loc": [1e999], "msg": []}]}',
        b"\xff\x00" * 5000,
        {"error": {"message": f"messages.{'9' * 5000}: bad image"}},
        {"error": {"message": "messages.\u00b2: bad image"}},
    ],
    ids=["infinite", "binary", "long index", "odd digit"],
)
def test_an_error_in_any_shape_is_raised_as_an_llm_error(server, body):
    with pytest.raises(LlmError):
        client_of(server.script(refuse(400, body))).chat(shown([GOOD]))


def test_a_413_is_an_overflow(server, wire):
    with pytest.raises(ContextLengthError):
        client_of(server.script(refuse(413, b"<html>Request Entity Too Large</html>")), wire).chat("Hello.")
