"""A citation names its source and the right characters, wherever the message goes."""

import json
import pickle

import pytest
from openai.types.chat import ChatCompletionMessage

from llmbridge import (
    ChatMessage,
    ChatResponse,
    Citation,
    InvalidRequestError,
    StreamInterruptedError,
    Text,
    dump_messages,
    load_messages,
)
from llmbridge.testing import FakeClient
from tests.support.cited import CLAIM, END, LEAD, QUOTE, START, TEXT, TITLE, URL, Cited, grounding
from tests.support.mocks import client_given, parsed, prepared
from tests.support.wires import ALL_WIRES, ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, Reply, gemini_segment, sse

KEPT_AS_VENDOR_DATA = (RESPONSES, ANTHROPIC, CONVERSE)


@pytest.fixture(params=ALL_WIRES)
def wire(request):
    return request.param


def expected(wire):
    return [Citation(URL, TITLE, QUOTE if wire in (ANTHROPIC, CONVERSE) else None, START, END)]


def reply_of(wire, body):
    return client_given(wire, json.dumps(body).encode()).chat("Hello.")


def chat_reply(text, beside=(), **fields):
    body = Reply(text).body(CHAT) | dict(beside)
    body["choices"][0]["message"] |= fields
    return reply_of(CHAT, body)


def link(start, end, **fields):
    return {"type": "url_citation", "url_citation": {"url": URL, "start_index": start, "end_index": end, **fields}}


def grounded(parts, metadata):
    candidate = {"content": {"parts": parts}, "finishReason": "STOP", "groundingMetadata": metadata}
    return reply_of(GEMINI, {"candidates": [candidate]})


async def test_the_span_is_the_claim_plain_and_streamed(wire, server, mode):
    client = server.script(Cited()).client(wire)
    for reply in await mode(client.chat, "Tide?"), await mode(client.stream, "Tide?", on_delta=None):
        assert reply.citations == reply.message.citations == expected(wire)
        assert reply.text[reply.citations[0].start : reply.citations[0].end] == CLAIM


def test_a_reply_without_sources_has_none(wire):
    assert parsed(wire, Reply("Hello.", thinking="Hm.")).citations == []


def test_they_outlive_reasoning_and_calls_in_the_same_turn(wire):
    assert parsed(wire, Cited(thinking="Hm.", calls=[("call_1", "tide", {})])).citations == expected(wire)


def test_they_are_stored_in_the_oldest_format_that_holds_them(wire):
    message = parsed(wire, Cited()).message
    stored = dump_messages([message])
    assert json.loads(stored)["version"] == (1 if wire in KEPT_AS_VENDOR_DATA else 2)
    for [copy] in load_messages(stored), load_messages(json.dumps([message.to_dict()])):
        assert copy.citations == expected(wire) and dump_messages([copy]) == stored
    assert pickle.loads(pickle.dumps(message)).citations == expected(wire)


@pytest.mark.parametrize("target", ALL_WIRES)
def test_after_a_switch_the_history_keeps_them_and_only_their_vendor_is_sent_them(wire, target):
    history = [ChatMessage("user", "Tide?"), parsed(wire, Cited()).message, ChatMessage("user", "And?")]
    request = prepared(target, history)
    assert (URL in str(request.body)) == (wire == target and wire in (RESPONSES, ANTHROPIC))
    assert CLAIM in str(request.body) and not any(each.lossy for each in request.adjustments)
    assert history[1].citations == expected(wire)


def test_the_stored_form_keeps_opening():
    turn = {"role": "assistant", "parts": [{"type": "text", "text": "Six."}]}
    cited = {"url": URL, "title": TITLE, "quote": QUOTE, "start": 0, "end": 3}
    [message] = load_messages(json.dumps({"version": 2, "messages": [turn | {"citations": [cited]}]}))
    assert message.citations == [Citation(URL, TITLE, QUOTE, 0, 3)]


def test_a_damaged_stored_citation_is_named():
    stored = dump_messages([parsed(GEMINI, Cited())]).replace(f'"start": {START}', '"start": "here"')
    with pytest.raises(InvalidRequestError, match=r"messages\[0\].citations\[0\].start"):
        load_messages(stored)


def test_an_edit_before_the_claim_takes_the_span_and_leaves_the_source():
    message = parsed(GEMINI, Cited()).message
    assert message.with_parts([Text(LEAD + CLAIM)]).citations == expected(GEMINI)
    assert message.with_parts([Text("Well. " + TEXT)]).citations == [Citation(URL, TITLE)]


def test_a_chat_dict_and_the_sdks_message_keep_theirs():
    fields = Cited().body(CHAT)["choices"][0]["message"]
    for written in fields, ChatCompletionMessage(**fields):
        assert load_messages(dump_messages([written]))[0].citations == expected(CHAT)


@pytest.mark.parametrize("extra", [0, 2], ids=["characters", "utf-16"])
def test_a_link_after_emoji_is_found_however_they_were_counted(extra):
    markdown = f"([tides.example]({URL}))"
    reply = chat_reply(f"🌊🌊 At six {markdown}. Go.", annotations=[link(10 + extra, 10 + extra + len(markdown))])
    assert reply.text[reply.citations[0].start : reply.citations[0].end] == markdown


def test_a_second_part_counts_from_its_own_start():
    body = Cited().body(RESPONSES)
    body["output"][0]["content"].insert(0, {"type": "output_text", "text": "First. "})
    reply = reply_of(RESPONSES, body)
    assert reply.text[reply.citations[0].start : reply.citations[0].end] == CLAIM


def test_a_broken_stream_keeps_the_citations_that_arrived():
    [annotation] = Cited().body(RESPONSES)["output"][0]["content"][0]["annotations"]
    added = {"type": "response.output_text.annotation.added", "output_index": 0, "annotation": annotation}
    with pytest.raises(StreamInterruptedError) as caught:
        client_given(RESPONSES, sse([*Cited().events(RESPONSES)[:-2], added])).stream("Tide?", on_delta=None)
    assert caught.value.partial.citations == expected(RESPONSES)


def test_geminis_wrong_offsets_give_way_to_the_nearest_place_of_its_words():
    [cited] = grounded([{"text": "At six. Then low. At six."}], grounding(16, 23, "At six.")).citations
    assert (cited.start, cited.end) == (18, 25)


def test_gemini_counts_within_a_part_and_skips_thoughts():
    parts = [{"text": "Hm, å.", "thought": True}, {"text": "Å. "}, {"text": "Å. Ä."}]
    [cited] = grounded(parts, grounding(0, 3, "Å.", partIndex=2)).citations
    assert (cited.start, cited.end) == (3, 5)


def test_a_gemini_reply_in_segments_has_the_sources_of_each(server):
    first, second = gemini_segment("Å six. "), Reply("Å six.").body(GEMINI)
    first["candidates"][0]["groundingMetadata"] = grounding(0, 7, "Å six.")
    second["candidates"][0]["groundingMetadata"] = grounding(0, 7, "Å six.", url="https://b.example")
    reply = server.script(first, second).client(GEMINI).chat("Tide?")
    assert [(each.url, each.start, each.end) for each in reply.citations] == [(URL, 0, 6), ("https://b.example", 7, 13)]


def test_novas_citations_have_no_text_of_their_own():
    body = Reply("At six").body(CONVERSE)
    source = {"location": {"web": {"url": URL, "domain": "tides.example"}}}
    body["output"]["message"]["content"] += [{"citationsContent": {"citations": [source]}}, {"text": "."}]
    reply = reply_of(CONVERSE, body)
    assert (reply.text, reply.citations) == ("At six.", [Citation(URL, "tides.example")])
    sent = prepared(CONVERSE, [ChatMessage("user", "Tide?"), reply, ChatMessage("user", "And?")]).body
    assert sent["messages"][1]["content"] == [{"text": "At six"}, {"text": "."}]


def test_the_forms_of_the_smaller_vendors():
    results = [{"url": URL, "title": TITLE}]
    perplexity = chat_reply("Six.[1]", {"citations": [URL, "https://b.example"], "search_results": results})
    assert perplexity.citations == [Citation(URL, TITLE), Citation("https://b.example")]
    groq = chat_reply("Six.", executed_tools=[{"search_results": {"results": results}}] * 2)
    assert groq.citations == [Citation(URL, TITLE)]
    openrouter = chat_reply("Six.", annotations=[link(0, 0, content=QUOTE), {"type": "file", "file": {"name": "a"}}])
    assert openrouter.citations == [Citation(URL, quote=QUOTE)]
    xai = chat_reply(f"[[1]]({URL})", annotations=[link(0, len(URL) + 7, title="1")])
    assert xai.citations == [Citation(URL, None, None, 0, len(URL) + 7)]


@pytest.mark.parametrize("odd", [7, "text", [None, 7, []], {"a": 1}, -1, True])
def test_an_odd_citation_never_costs_the_reply(odd):
    support = {"segment": dict.fromkeys(("startIndex", "endIndex", "partIndex", "text"), odd)}
    supports = [support | {"groundingChunkIndices": indices} for indices in (odd, [0, 9, odd])]
    replies = [
        chat_reply("Six.", {"citations": odd, "search_results": odd}, annotations=odd, executed_tools=odd),
        chat_reply("Six.", annotations=[link(odd, odd, title=odd), link(2, 99)]),
        grounded([{"text": "Six."}], odd),
        grounded([{"text": "Six."}], {"groundingChunks": [{"web": odd}], "groundingSupports": supports}),
    ]
    for reply in replies:
        assert reply.text == "Six." and all(each.end is None or each.end <= 4 for each in reply.citations)


def test_a_fake_reply_may_have_them_and_a_browser_gets_them():
    with FakeClient(ChatResponse("Six.", citations=[Citation(URL, start=0, end=3)])).stream("Tide?") as stream:
        *_, done = stream
    absent = dict.fromkeys(("title", "quote", "document", "pages"))
    assert done.to_dict()["response"]["citations"] == [{"url": URL, "start": 0, "end": 3, **absent}]
