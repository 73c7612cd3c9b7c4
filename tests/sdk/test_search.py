"""The SDKs' own search, citations and log probabilities, on any provider."""

import pytest

from llmbridge import AdjustmentWarning
from tests.support.cited import CLAIM, TEXT, TOKENS, URL, Cited, Scored
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES

SEARCHES = {
    CHAT: {"web_search_options": {}},
    RESPONSES: {"tools": [{"type": "web_search"}]},
    ANTHROPIC: {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
}
SENT = {wire: SEARCHES[wire]["tools"] for wire in (RESPONSES, ANTHROPIC)} | {GEMINI: [{"googleSearch": {}}]}
LOGPROBS = {
    CHAT: {"logprobs": True, "top_logprobs": 2},
    RESPONSES: {"include": ["message.output_text.logprobs"], "top_logprobs": 2},
}


def sources(api, turn):
    """Each one's URL, and the words that cite it."""
    if api == ANTHROPIC:
        texts = [block for block in turn.reply.content if block.type == "text"]
        return [(cited.url, block.text) for block in texts for cited in block.citations or ()]
    if api == CHAT:
        links = [each.url_citation for each in turn.reply.choices[0].message.annotations]
    else:
        links = turn.reply.output[-1].content[0].annotations
    return [(link.url, turn.text[link.start_index : link.end_index]) for link in links]


@pytest.mark.parametrize("wire", SENT)
async def test_a_search_and_its_sources(api, any_app_on, wire, server):
    app = any_app_on(server.script(Cited(thinking="Hm.")).client(wire))
    turn = await app.ask("Tide?", **SEARCHES[api])
    assert server.requests[0].body["tools"] == SENT[wire]
    assert sources(api, turn) == [(URL, TEXT if api == ANTHROPIC != wire and app.is_streamed else CLAIM)]
    await app.ask([{"role": "user", "content": "Tide?"}, *turn.whole, {"role": "user", "content": "And?"}])
    assert CLAIM in server.requests[1].text and '"encrypted_index": ""' not in server.requests[1].text


@pytest.mark.parametrize("api", [RESPONSES])
async def test_the_same_wire_gets_the_search_as_written(app_on, server):
    tools = [{"type": "web_search", "search_context_size": "low"}]
    await app_on(server.client("openai", model="gpt-4.1")).ask("Tide?", tools=tools)
    assert server.requests[0].wire == RESPONSES and server.requests[0].body["tools"] == tools


async def test_a_provider_without_search_warns(api, app_on, server):
    with pytest.warns(AdjustmentWarning, match="no web search"):
        await app_on(server.client("mistral/m")).ask("Tide?", **SEARCHES[api])
    assert "search" not in server.requests[0].text


@pytest.mark.parametrize("api", LOGPROBS)
async def test_logprobs(api, app_on, server):
    reply = (await app_on(server.script(Scored()).client(GEMINI)).ask("Tide?", **LOGPROBS[api])).reply
    entries = reply.choices[0].logprobs.content if api == CHAT else reply.output[0].content[0].logprobs
    read = [(each.token, each.logprob, {top.token: top.logprob for top in each.top_logprobs}) for each in entries]
    assert read == TOKENS and server.requests[0].body["generationConfig"]["logprobs"] == 2
