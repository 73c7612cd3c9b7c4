"""A provider gets its signatures back, whatever the code above the SDK keeps of a turn."""

import json

import pytest

from llmbridge import Provider
from llmbridge.sdk import call_ids, chat
from tests.support.rules import assert_accepted
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, SIGNATURES, Reply

from .apps import APPS, ChatApp, MessagesApp, ResponsesApp
from .vendors import StrictVendor, signed, signed_calls

ASK = {"role": "user", "content": "Tide?"}
CALLS = Reply("Checking.", [("call_0", "tide", {"port": "Brest"}), ("call_1", "clock", {})], thinking="Hm.")
ONE_CALL = Reply("Checking.", CALLS.calls[:1], thinking="Hm.")
on_signers = pytest.mark.parametrize("wire", SIGNATURES)
on_claude_and_gemini = pytest.mark.parametrize("wire", [ANTHROPIC, GEMINI])


@pytest.fixture
def forget(monkeypatch):
    """What a restart of the process does."""
    return lambda: monkeypatch.setattr(chat, "TURN_STORE", call_ids.TurnStore())


async def test_a_provider_gets_the_turn_as_it_wrote_it_from_text_and_calls_alone(server, wire, app_on):
    client = server.script(CALLS, "High.", CALLS, "High.").client(wire)
    app = app_on(client)
    turn = await app.ask([ASK], tools=app.tools)
    assert (turn.text, [call[1:] for call in turn.calls]) == ("Checking.", [call[1:] for call in CALLS.calls])
    assert all(len(call[0]) <= 40 for call in turn.calls)
    assert (await app_on(client).ask([ASK, *turn.bare, *app.results(turn.calls)], tools=app.tools)).text == "High."
    reply = client.chat([ASK], tools=app.tools)
    client.chat([ASK, reply, *(call.result("6 m") for call in reply.tool_calls)], tools=app.tools)
    field = {"gemini": "contents", "openai-responses": "input"}.get(wire, "messages")
    assert server.requests[1].body[field] == server.requests[3].body[field]


async def test_the_calls_of_every_choice_go_back_under_the_providers_ids(server):
    first, second = (Reply(calls=[(id, "tide", {"port": "Brest"})]).body(CHAT) for id in ("call_a", "call_b"))
    first["choices"].append(second["choices"][0] | {"index": 1})
    app = ChatApp(server.script(first, "High.").client(CHAT))
    reply = (await app.ask([ASK], tools=app.tools, n=2)).reply
    for choice, own_id in zip(reply.choices, ("call_a", "call_b"), strict=True):
        result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "6 m"}
        await app.ask([ASK, choice.message, result], tools=app.tools)
        _, turn, sent_result = server.requests[-1].body["messages"]
        assert turn["tool_calls"][0]["id"] == sent_result["tool_call_id"] == own_id


@on_signers
async def test_a_whole_turn_keeps_its_signature_in_another_process(server, wire, app_on, forget, caplog):
    app = app_on(server.script(CALLS, "High.").client(wire))
    turn = await app.ask([ASK], tools=app.tools)
    forget()
    await app.ask([ASK, *turn.whole, *app.results(turn.calls)], tools=app.tools)
    sent = server.requests[1]
    assert_accepted(wire, sent.body)
    assert sent.text.count(SIGNATURES[wire]) == sent.text.count("Checking.") == 1
    assert "llmbridge" not in sent.text and not caplog.records


async def test_a_signed_call_without_readable_reasoning_keeps_its_signature_too(server, app_on, forget):
    body = Reply(calls=ONE_CALL.calls).body(GEMINI)
    body["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "c2lnbmVk"
    app = app_on(server.script(body, "High.").client(GEMINI))
    turn = await app.ask([ASK], tools=app.tools)
    forget()
    await app.ask([ASK, *turn.whole, *app.results(turn.calls)], tools=app.tools)
    assert [signature for _, signature in signed_calls(GEMINI, server.requests[1].body)] == ["c2lnbmVk"]


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_claudes_blocks_reach_anthropics_sdk_as_they_are(server, is_streamed):
    app = APPS[ANTHROPIC](server.script(ONE_CALL).client(ANTHROPIC), is_streamed=is_streamed)
    thinking = (await app.ask([ASK], tools=app.tools)).reply.content[0]
    assert (thinking.thinking, thinking.signature) == ("Hm.", SIGNATURES[ANTHROPIC])


@on_claude_and_gemini
async def test_conversations_with_the_same_words_and_ids_keep_their_own_signatures(server, wire, app_on):
    app = app_on(server.script(signed(ONE_CALL, "Zmlyc3Q="), signed(ONE_CALL, "c2Vjb25k"), "High.").client(wire))
    turns = [await app.ask([ASK], tools=app.tools) for _ in range(2)]
    for turn in turns:
        await app.ask([ASK, *turn.bare, *app.results(turn.calls)], tools=app.tools)
    await app.ask([ASK, *app.turn("Checking.", ONE_CALL.calls), *app.results(ONE_CALL.calls)], tools=app.tools)
    first, second, strangers = server.requests[2:]
    assert signed_calls(wire, first.body) == [("call_0", "Zmlyc3Q=")]
    assert signed_calls(wire, second.body) == [("call_0", "c2Vjb25k")]
    assert not any(secret in strangers.text for secret in ("Zmlyc3Q=", "c2Vjb25k", "Hm."))


@on_claude_and_gemini
async def test_an_edited_turn_stays_edited_and_signed(server, wire, api):
    app = APPS[api](server.script(CALLS, "High.").client(wire))
    turn = await app.ask([ASK], tools=app.tools)
    calls = [(turn.calls[0][0], "tide", {"port": "Cork"})]
    await app.ask([ASK, *app.turn("Looking.", calls), *app.results(calls)])
    sent = server.requests[1]
    assert signed_calls(wire, sent.body) == [("call_0", SIGNATURES[wire])]
    assert "Cork" in sent.text and "Looking." in sent.text
    assert not any(word in sent.text for word in ("Brest", "Checking.", "clock"))


async def test_a_cache_mark_on_a_remembered_turn_is_sent(server):
    app = APPS[ANTHROPIC](server.script(ONE_CALL, "High.").client(ANTHROPIC))
    turn = await app.ask([ASK], tools=app.tools)
    turn.bare[0]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    await app.ask([ASK, *turn.bare, *app.results(turn.calls)], tools=app.tools)
    thinking, _, call = server.requests[1].body["messages"][1]["content"]
    assert thinking["signature"] == SIGNATURES[ANTHROPIC] and call["cache_control"] == {"type": "ephemeral"}


async def test_another_vendor_sees_neither_signature_nor_reasoning(server, app_on):
    server.script(CALLS, "High.")
    app = app_on(server.client(GEMINI))
    turn = await app.ask([ASK], tools=app.tools)
    for wire in (ANTHROPIC, CHAT):
        await app_on(server.client(wire)).ask([ASK, *turn.whole, *app.results(turn.calls)], tools=app.tools)
        assert_accepted(wire, server.requests[-1].body)
        assert not any(word in server.requests[-1].text for word in (SIGNATURES[GEMINI], "Hm.", "llmbridge"))


async def test_past_its_bound_the_memory_forgets_the_turn_used_longest_ago(server, forget, monkeypatch, caplog):
    forget()
    monkeypatch.setattr(call_ids, "MAX_BYTES", 250_000)
    signatures = [letter * 100_000 for letter in "ABC"]
    first, second, third = (signed(ONE_CALL, signature) for signature in signatures)
    app = ChatApp(server.script(first, second, "High.", third, "High.").client(GEMINI))

    async def signature_sent(turn):
        await app.ask([ASK, *turn.bare, *app.results(turn.calls)])
        return signed_calls(GEMINI, server.requests[-1].body)[0][1]

    kept, lost = await app.ask([ASK]), await app.ask([ASK])
    await signature_sent(kept)
    await app.ask([ASK])
    assert await signature_sent(kept) == signatures[0] and not caplog.records
    assert await signature_sent(lost) not in signatures
    assert_accepted(GEMINI, server.requests[-1].body)
    assert lost.calls[0][0] in caplog.text and "not remembered" in caplog.text


async def test_a_damaged_seal_is_named(server):
    app = APPS[ANTHROPIC](server.script(ONE_CALL).client(GEMINI))
    turn = await app.ask([ASK], tools=app.tools, thinking={"type": "adaptive"})
    turn.reply.content[0].signature = turn.reply.content[0].signature[:60]
    with pytest.raises(app.package.BadRequestError, match=r"messages\[1\] holds a signature .* cut or damaged"):
        await app.ask([ASK, *turn.whole, *app.results(turn.calls)])


@on_claude_and_gemini
async def test_the_strict_vendors_do_refuse_a_call_without_its_signature(server, wire, forget):
    app = ChatApp(server.script(StrictVendor(("tide", {}), "High.")).client(wire))
    turn = await app.ask([ASK])
    forget()
    unsigned = json.loads(json.dumps([*turn.bare, *app.results(turn.calls)]).replace(turn.calls[0][0], "call_0"))
    with pytest.raises(app.package.BadRequestError, match="lacks its signature"):
        await app.ask([ASK, *unsigned])


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_two_replies_in_a_row_keep_both_signatures(server, is_streamed):
    server.script(*(signed(Reply(word, thinking="Hm."), f"signed-{word}") for word in ("one", "two", "three")))
    app = ResponsesApp(server.client(ANTHROPIC), is_streamed=is_streamed)
    first, second = await app.ask([ASK]), await app.ask([ASK])
    await app.ask([ASK, *first.whole, *second.whole, ASK])
    blocks = server.requests[-1].body["messages"][1]["content"]
    assert [block.get("signature") or block["text"] for block in blocks] == ["signed-one", "one", "signed-two", "two"]


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_another_vendors_signature_on_the_same_wire_is_not_sent_to_claude(server, is_streamed):
    server.script(signed(Reply("High.", thinking="Hm."), "not-claudes"))
    other = server.client(Provider("other", protocol=ANTHROPIC), model="m")
    app = MessagesApp(server.client(ANTHROPIC), is_streamed=is_streamed, models={"other": other})
    history = [ASK, *(await app.ask([ASK], model="other")).whole, ASK]
    await app.ask(history)
    await app.ask(history, model="other")
    assert ["not-claudes" in request.text for request in server.requests[1:]] == [False, True]
