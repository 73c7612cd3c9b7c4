"""WebSearch is each provider's own search, or a lossy adjustment that says what is missing."""

import json
import subprocess
import sys

import pytest

from llmbridge import Client, InvalidRequestError, UnsupportedError, WebSearch, force_tool
from tests.support import batch_vendors
from tests.support.cited import TITLE, URL, Cited
from tests.support.command import llmbridge
from tests.support.mocks import codes, prepared
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply

CLAUDES = {"type": "web_search_20250305", "name": "web_search"}
FORMS = {ANTHROPIC: CLAUDES, RESPONSES: {"type": "web_search"}, GEMINI: {"googleSearch": {}}}
LIMITED = WebSearch(max_uses=2, allowed_domains=["a.example"], blocked_domains=["b.example"])
NOVA = "bedrock-converse/us.amazon.nova-2-lite-v1:0"
each_wire_that_searches = pytest.mark.parametrize("wire", FORMS)


def tide(port: str) -> str:
    """The tide."""
    return "6 m"


def asked(provider, search, **options):
    places = {"bedrock": {"region": "us-east-1"}, "vertex": {"project": "p"}, "azure": {"base_url": "http://127.0.0.1"}}
    place = places.get(provider.partition("/")[0].partition("-")[0], {})
    return Client(provider, on_unsupported="adjust", **place).prepare("Tide?", tools=[search], **options)


def lost(request):
    return [each.path.removeprefix("tools[0].") for each in request.adjustments if each.lossy]


@pytest.mark.parametrize(
    "provider, fields, missing",
    [
        (ANTHROPIC, {"tools": [CLAUDES | {"max_uses": 2, "allowed_domains": ["a.example"]}]}, "blocked_domains"),
        (
            "openai",
            {"tools": [{"type": "web_search", "filters": {"allowed_domains": ["a.example"]}}]},
            "max_uses blocked_domains",
        ),
        (GEMINI, {"tools": [{"googleSearch": {}}]}, "max_uses allowed_domains blocked_domains"),
        (
            "vertex/gemini-4-hydrogen",
            {"tools": [{"googleSearch": {"excludeDomains": ["b.example"]}}]},
            "max_uses allowed_domains",
        ),
        ("openai/gpt-4o-search-preview", {"web_search_options": {}}, "max_uses allowed_domains blocked_domains"),
        (
            "groq/groq/compound",
            {"search_settings": {"include_domains": ["a.example"], "exclude_domains": ["b.example"]}, "tools": None},
            "max_uses",
        ),
        (
            NOVA,
            {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
            "max_uses allowed_domains blocked_domains",
        ),
    ],
)
def test_each_provider_gets_its_form_and_reports_the_limits_that_it_lacks(provider, fields, missing):
    request = asked(provider, LIMITED)
    assert {name: request.body.get(name) for name in fields} == fields
    assert lost(request) == missing.split()
    assert not asked(provider, WebSearch()).adjustments


def test_openrouter_takes_every_limit():
    request = asked("openrouter/any/model", LIMITED)
    limits = {"max_uses": 2, "allowed_domains": ["a.example"], "excluded_domains": ["b.example"]}
    assert request.body["tools"] == [{"type": "openrouter:web_search", "parameters": limits}] and not lost(request)


@pytest.mark.parametrize(
    "provider",
    [CHAT, "ollama/m", "mistral/m", "groq/llama-3.3", "bedrock/anthropic.claude-haiku-5-5", "bedrock/meta.llama4"],
)
def test_a_provider_without_search_says_so(provider):
    request = asked(provider, WebSearch(), tool_choice="auto")
    assert codes(request) == ["tool_dropped"] and "search" not in str(request.body) and "tool" not in str(request.body)


def test_it_can_be_made_an_error(server):
    with pytest.raises(UnsupportedError, match="no web search"):
        server.client(CHAT, on_unsupported="raise").chat("Tide?", tools=[WebSearch()])
    assert not server.requests


@pytest.mark.parametrize("provider", ["openai/gpt-4.1", "azure/gpt-4.1", "xai", "deepseek"])
def test_it_selects_responses_for_that_call_alone(provider):
    request = asked(provider, WebSearch(), headers={"x-trace": "1"})
    assert request.url.endswith("/responses") and request.body["tools"] == [FORMS[RESPONSES]]
    assert request.headers["x-trace"] == "1" and not request.adjustments
    assert asked(provider, tide).url.endswith("/chat/completions")


@each_wire_that_searches
async def test_a_run_searches_beside_its_functions(wire, server, mode):
    client = server.script(Reply(calls=[("call_1", "tide", {"port": "Brest"})]), Cited()).client(wire)
    result = await mode(client.run, "Tide?", tools=[WebSearch(), tide])
    assert result.status == "done" and result.messages[-1].citations[0].url == URL
    assert all(FORMS[wire] in each.body["tools"] and len(each.body["tools"]) == 2 for each in server.requests)
    assert "6 m" in server.requests[1].text


def test_gemini_is_told_that_both_kinds_are_there():
    assert prepared(GEMINI, tools=[WebSearch(), tide]).body["toolConfig"] == {"includeServerSideToolInvocations": True}


async def test_it_follows_a_fallback(server, spare, mode):
    fallback = spare.script(Cited()).client("openai", model="gpt-4.1")
    client = server.script(refuse(529)).client(ANTHROPIC, fallbacks=[fallback])
    reply = await mode(client.chat, "Tide?", tools=[WebSearch()])
    assert (server.requests[0].body["tools"], spare.requests[0].body["tools"]) == ([CLAUDES], [FORMS[RESPONSES]])
    assert reply.citations[0].url == URL


@pytest.mark.parametrize(
    "provider, wire, kind",
    [
        ("openai/gpt-4.1", RESPONSES, batch_vendors.OpenAI),
        (ANTHROPIC, ANTHROPIC, batch_vendors.Anthropic),
        (GEMINI, GEMINI, batch_vendors.Gemini),
    ],
)
def test_a_batch_searches(provider, wire, kind, server):
    vendor = kind()
    client = server.script(vendor).client(provider, base_url=server.url + "/v1" * (wire == RESPONSES))
    batch = client.submit_batch({"a": "Tide?"}, tools=[WebSearch()])
    assert vendor.job.requests["a"]["tools"] == [FORMS[wire]]
    vendor.job.end(outcomes={"a": Cited()})
    for tools in None, [WebSearch()]:
        assert dict(client.batch_results(batch.id, tools=tools))["a"].citations[0].url == URL


def test_tokens_are_counted_with_it(server):
    client = server.script({"input_tokens": 321}).client("openai", model="gpt-4.1")
    count = client.count_tokens("Tide?", tools=[WebSearch()])
    assert (count.tokens, count.exact, server.requests[0].body["tools"]) == (321, True, [FORMS[RESPONSES]])
    server.script(refuse(400, message="Server tools are not supported in the count_tokens endpoint"))
    assert not server.client(ANTHROPIC).count_tokens("Tide?", tools=[WebSearch()]).exact


def test_it_can_be_forced_where_the_wire_allows():
    forced = {wire: prepared(wire, tools=[WebSearch(), tide], tool_choice=force_tool("web_search")) for wire in FORMS}
    assert forced[ANTHROPIC].body["tool_choice"] == {"type": "tool", "name": "web_search"}
    assert forced[RESPONSES].body["tool_choice"]["tools"] == [FORMS[RESPONSES]]
    assert [codes(each) for each in forced.values()] == [[], [], ["tool_choice_relaxed"]]
    assert codes(asked(GEMINI, WebSearch(), tool_choice="required")) == ["tool_choice_relaxed"]


def test_choice_none_keeps_gemini_from_searching():
    request = asked(GEMINI, WebSearch(), tool_choice="none")
    assert "tools" not in request.body and codes(request) == ["tools_narrowed"]


def test_json_is_asked_for_in_words_beside_it():
    body = asked("openai", WebSearch(), response_format="json").body
    assert "text" not in body and "JSON" in body["input"][0]["content"]


@pytest.mark.parametrize("order", [1, -1])
async def test_claude_searches_beside_a_function_with_the_name_of_its_search(server, mode, order):
    def web_search() -> str:
        """Search our own pages."""
        return "Found."

    tools = [WebSearch(), web_search][::order]
    request = prepared(ANTHROPIC, tools=tools, tool_choice=force_tool("web_search"))
    search, function = request.body["tools"][::order]
    sent = function["name"]
    assert search == CLAUDES and sent != "web_search" and codes(request) == ["name_rewritten"]
    assert request.body["tool_choice"]["name"] == sent

    client = server.script(Reply(calls=[("call_1", sent, {})]), "Done.").client(ANTHROPIC)
    result = await mode(client.run, "Tide?", tools=tools)
    assert result.messages[1].tool_calls[0].name == "web_search" and result.messages[2].content == "Found."
    assert server.requests[1].body["messages"][1]["content"][0]["name"] == sent


def test_domains_may_be_written_as_people_paste_them():
    assert WebSearch(allowed_domains=" HTTPS://Python.org/ ") == WebSearch(allowed_domains=("python.org",))


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: [WebSearch(max_uses=0)], "max_uses must be"),
        (lambda: [WebSearch(allowed_domains=[])], "allowed_domains is empty"),
        (lambda: [WebSearch(blocked_domains="a.example, b.example")], "blocked_domains must be a list"),
        (lambda: [WebSearch(blocked_domains=7)], "blocked_domains must be a list"),
        (lambda: [WebSearch(None, ["a.example"], ["a.example"])], "a.example is in both"),
        (lambda: [WebSearch(), WebSearch()], "a second web_search"),
        (lambda: [WebSearch], r"write WebSearch\(\)"),
    ],
)
def test_a_mistake_is_named(make, words):
    with pytest.raises(InvalidRequestError, match=words):
        prepared(ANTHROPIC, tools=make())


def test_the_command_prints_each_source_once_and_harmlessly(server, tmp_path):
    class Twice(Cited):
        def body(self, wire):
            body = super().body(wire)
            [cited] = citations = body["output"][0]["content"][0]["annotations"]
            citations += [cited, cited | {"url": "https://b.example", "title": "Two\nlines\x1b[2J"}]
            return body

    server.script(Twice())
    command = ("chat", "-p", "openai/gpt-4.1", "--base-url", server.url, "--search", "Tide?")
    status, shown, _ = llmbridge(*command)
    sources = f"resa!\n\nSources:\n[1] {TITLE} {URL}\n[2] Two lines\\x1b[2J https://b.example\n"
    assert status == 0 and shown.endswith(sources) and server.requests[0].body["tools"] == [FORMS[RESPONSES]]
    assert json.loads(llmbridge(*command, "--json")[1])["citations"][0]["url"] == URL


def test_a_chat_that_uses_none_of_this_loads_none_of_it(wire, server):
    program = f"""
import sys, llmbridge
client = llmbridge.Client({wire!r}, base_url={server.url!r})
client.chat("Hello."), client.stream("Hello.", on_delta=None, tools=[llmbridge.Tool("tide")])
print([name for name in sys.modules if name.endswith(("search", "citations", "logprobs"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
