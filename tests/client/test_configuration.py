"""Choosing a provider, a model, an address and a key."""

import httpx
import httpx2
import pytest
import respx

from llmbridge import (
    Adapter,
    ChatResponse,
    Client,
    ConfigurationError,
    EmbeddingFormat,
    ModelProfile,
    ProtocolError,
    Provider,
    ServerError,
    Vectors,
)
from tests.support.server import KEY, refuse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, Reply

PRESET_URLS = {
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "together": "https://api.together.xyz/v1",
    "fireworks": "https://api.fireworks.ai/inference/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "dashscope": "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    "moonshot": "https://api.moonshot.ai/v1",
    "zai": "https://api.z.ai/api/paas/v4",
    "vercel": "https://ai-gateway.vercel.sh/v1",
    "deepinfra": "https://api.deepinfra.com/v1/openai",
    "cohere": "https://api.cohere.ai/compatibility/v1",
    "nvidia": "https://integrate.api.nvidia.com/v1",
    "nebius": "https://api.tokenfactory.nebius.com/v1",
    "baseten": "https://inference.baseten.co/v1",
    "novita": "https://api.novita.ai/openai",
    "sambanova": "https://api.sambanova.ai/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
    "vllm": "http://localhost:8000/v1",
    "lmstudio": "http://localhost:1234/v1",
}


@pytest.mark.parametrize(
    "written, provider, model, protocol",
    [
        (" Anthropic\n", "anthropic", "claude-sonnet-5-6", ANTHROPIC),
        ("groq/openai/gpt-oss-20b", "groq", "openai/gpt-oss-20b", CHAT),
        ("openai", "openai", "gpt-6.2-sol", RESPONSES),
        ("openai/gpt-5.4-mini", "openai", "gpt-5.4-mini", RESPONSES),
        ("openai/gpt-5.2-pro", "openai", "gpt-5.2-pro", RESPONSES),
        ("openai/gpt-5.2", "openai", "gpt-5.2", CHAT),
        ("openai/gpt-oss-120b", "openai", "gpt-oss-120b", CHAT),
        ("openai-chat/gpt-6.2-sol", "openai-chat", "gpt-6.2-sol", CHAT),
        ("azure/gpt-6-luna", "azure", "gpt-6-luna", RESPONSES),
    ],
)
def test_one_value_names_provider_model_and_wire(monkeypatch, written, provider, model, protocol):
    monkeypatch.setenv("LLMBRIDGE_PROVIDER", written)
    for client in Client(written), Client():
        assert (client.provider, client.model, client.protocol) == (provider, model, protocol)


@pytest.mark.parametrize(
    "written, advice",
    [("antropic", "'anthropic'"), ("claude-haiku-5-5", "anthropic/claude-haiku-5-5"), (None, "LLMBRIDGE_PROVIDER")],
)
def test_an_unknown_provider_gets_advice(written, advice):
    with pytest.raises(ConfigurationError, match=advice):
        Client(written)


@pytest.mark.parametrize(
    "arguments",
    [
        {"timeout": -1},
        {"timeout": httpx2.Timeout(5)},
        {"max_retries": "2"},
        {"on_unsupported": "ignore"},
        {"fallbacks": "gemini"},
        {"base_url": "localhost:8080"},
        {"http_client": httpx2.Client()},
        {"async_http_client": httpx.Client()},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ConfigurationError, match=next(iter(arguments))):
        Client("anthropic", **arguments)


@pytest.mark.parametrize("name", PRESET_URLS)
def test_a_preset_knows_its_address(name):
    assert Client(f"{name}/large").prepare("Hello.").url == f"{PRESET_URLS[name]}/chat/completions"


@pytest.mark.parametrize(
    "provider, base_url, url",
    [
        ("anthropic", "http://host/gateway/v1/", "http://host/gateway/v1/messages"),
        ("openai-chat", " http://host/v1/ ", "http://host/v1/chat/completions"),
        ("openai-responses", "http://host/v1?tenant=a", "http://host/v1/responses?tenant=a"),
        ("gemini/models/large", "http://host/v1beta", "http://host/v1beta/models/large:generateContent"),
        ("vllm/large", "http://host:8000", "http://host:8000/v1/chat/completions"),
        ("ollama/large", None, "http://localhost:11434/api/chat"),
        ("perplexity/large", None, "https://api.perplexity.ai/v1/responses"),
        ("minimax/large", None, "https://api.minimax.io/anthropic/v1/messages"),
        ("azure/large", "https://host/", "https://host/openai/v1/chat/completions"),
    ],
)
def test_base_url_is_taken_as_people_write_it(provider, base_url, url):
    assert Client(provider, base_url=base_url).prepare("Hello.").url == url


@pytest.mark.parametrize(
    "provider, variable, header, value",
    [
        ("openai", "OPENAI_API_KEY", "authorization", f"Bearer {KEY}"),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization", f"Bearer {KEY}"),
        ("gemini", "GEMINI_API_KEY", "x-goog-api-key", KEY),
        ("azure/large", "AZURE_OPENAI_API_KEY", "api-key", KEY),
    ],
)
def test_the_key_comes_from_the_vendors_variable(server, monkeypatch, provider, variable, header, value):
    monkeypatch.setenv(variable, f"\ufeff{KEY}\r\n")
    server.client(provider, model=None, api_key=None).chat("Hello.")
    assert server.requests[0].headers[header] == value


@respx.mock
async def test_a_missing_key_names_its_variable_at_the_first_request(mode):
    client = Client("anthropic")
    with pytest.raises(ConfigurationError, match="ANTHROPIC_API_KEY"):
        await mode(client.chat, "Hello.")


async def test_a_key_function_is_asked_before_each_request(server, mode, waits):
    tokens = iter(["first", "second"])
    await mode(server.script(refuse(500), "ok").client(ANTHROPIC, api_key=tokens.__next__, max_retries=1).chat, "Hi.")
    assert [request.headers["x-api-key"] for request in server.requests] == ["first", "second"]


def test_headers_are_set_once_and_a_call_may_change_them(server):
    client = server.client(ANTHROPIC, headers={"Anthropic-Beta": "one"})
    client.chat("Hello.", headers={"anthropic-beta": "two"})
    client.chat("Hello.")
    assert [request.headers["anthropic-beta"] for request in server.requests] == ["two", "one"]
    assert server.requests[0].headers["anthropic-version"] == "2023-06-01"


def test_with_options_changes_a_copy_that_shares_connections(server):
    client = server.client(CHAT, defaults={"seed": 1})
    client.with_options(model="other").chat("Hello.")
    client.chat("Hello.", seed=2)
    first, second = server.requests
    assert [(each.body["model"], each.body["seed"]) for each in (first, second)] == [("other", 1), ("gpt-4.1", 2)]
    assert first.port == second.port


def test_a_new_provider_inherits_nothing_that_belongs_to_the_old(server, spare):
    client = server.client(ANTHROPIC, headers={"x-team": "blue"}, defaults={"max_tokens": 99})
    client.with_options(provider="gemini", base_url=spare.url).chat("Hello.")
    [request] = spare.requests
    assert KEY not in str(request) and "blue" not in str(request) and "claude" not in str(request)
    assert request.body["generationConfig"]["maxOutputTokens"] == 99


def test_a_compatible_vendor_is_one_row(server, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    acme = Provider("acme", protocol="openai-chat", base_url=f"{server.url}/v1", api_key_env="ACME_API_KEY")
    client = Client(acme, model="large", profile=ModelProfile(max_output_tokens=8192), on_unsupported="adjust")
    assert client.chat("Hello.", max_tokens=9000).provider == "acme"
    assert server.requests[0].body["max_tokens"] == 8192
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


class Completion(Adapter):
    protocol = "completion"

    def url(self, base_url, model, stream):
        return f"{base_url}/complete"

    def render(self, request):
        return {"prompt": "\n".join(message.content for message in request.messages), **request.settings}

    def parse(self, body):
        return ChatResponse(text=body["completion"])


async def test_an_adapter_adds_a_wire(server, mode):
    client, pieces = Client(Provider("own", Completion(), server.url), model="large", max_retries=0), []
    server.script({"completion": "Hi."}, {"completion": "Hi again."}, {"other": 1})
    assert (await mode(client.chat, "Hello.", seed=3)).text == "Hi."
    assert server.requests[0].body == {"prompt": "Hello.", "seed": 3}
    await mode(client.stream, "Hello.", on_delta=pieces.append)
    assert pieces == ["Hi again."]
    with pytest.raises(ProtocolError, match="it lacks 'completion'"):
        await mode(client.chat, "Hello.")


async def test_a_wire_may_answer_with_bare_arrays(server, mode):
    class Encoding(EmbeddingFormat):
        def url(self, base_url):
            return f"{base_url}/embed"

        def render(self, texts, purpose):
            return {"inputs": texts}

        def parse(self, body):
            return Vectors(body["items"], tokens=body.get("tokens"))

    class Listing(Completion):
        list_field = "items"

        def parse(self, body):
            return super().parse(body["items"][0])

        def embedding_format(self):
            return Encoding

    client = Client(Provider("own", Listing(), server.url), model="large", max_retries=0)
    server.script(
        lambda exchange: exchange.send(200, [{"completion": "Hi."}]), lambda exchange: exchange.send(200, [[1, 2]])
    )
    assert (await mode(client.chat, "Hello.")).text == "Hi."
    assert (await mode(client.embed, "Hello.")).vectors == [[1, 2]]


def test_a_wire_that_is_written_wrongly_is_named_and_not_asked_again(server):
    class Bare(Completion):
        def parse(self, body):
            return body["completion"]

    with pytest.raises(ConfigurationError, match=r"write Bare\(\)"):
        Client(Provider("own", Bare, server.url), model="large")
    with pytest.raises(ConfigurationError, match=r"Bare\.parse must return ChatResponse"):
        server.script({"completion": "Hi."}).client(Provider("own", Bare()), model="large", max_retries=2).chat(
            "Hello."
        )
    assert len(server.requests) == 1


def test_an_address_in_place_of_a_name_is_pointed_to_base_url(server):
    with pytest.raises(ConfigurationError, match="goes in base_url"):
        server.client(CHAT, replicas=[server.url])


def test_an_empty_key_is_not_blamed_on_the_variable_that_it_hides(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with respx.mock, pytest.raises(ConfigurationError, match="api_key is empty") as raised:
        Client("anthropic", api_key=lambda: None).chat("Hello.")
    assert "leave it out to use ANTHROPIC_API_KEY" in raised.value.hint


@pytest.mark.parametrize(
    "provider, pages, query",
    [
        (CHAT, [{"data": [{"id": "a"}], "has_more": True}, {"data": [{"id": "b"}]}], "after=a"),
        (ANTHROPIC, [{"data": [{"id": "a"}], "has_more": True, "last_id": "a"}, {"data": [{"id": "b"}]}], "after_id=a"),
        (
            GEMINI,
            [{"models": [{"name": "models/a"}], "nextPageToken": "t"}, {"models": [{"name": "b"}]}],
            "pageToken=t",
        ),
    ],
)
async def test_list_models_reads_every_page(server, mode, provider, pages, query):
    assert await mode(server.script(*pages).client(provider).list_models) == ["a", "b"]
    assert server.requests[1].path.endswith(f"/models?{query}")


@respx.mock
async def test_respx_works_on_a_real_client(mode):
    respx.post("https://api.anthropic.com/v1/messages").respond(json=Reply("Mocked.").body(ANTHROPIC))
    assert (await mode(Client("anthropic", api_key=KEY).chat, "Hello.")).text == "Mocked."


async def test_the_callers_httpx_clients_are_used_and_left_open(server, mode):
    with httpx.Client(headers={"x-own": "1"}) as own:
        async with httpx.AsyncClient(headers={"x-own": "1"}) as own_async:
            client = server.client(CHAT, http_client=own, async_http_client=own_async)
            await mode(client.chat, "Hello.")
            await mode(client.close)
            assert not own.is_closed and not own_async.is_closed
    assert server.requests[0].headers["x-own"] == "1"


async def test_list_models_retries_and_takes_a_bare_list(server, mode, waits):
    client = server.script(refuse(500), [{"id": "a"}]).client("together", max_retries=1)
    assert await mode(client.list_models) == ["a"]


async def test_list_models_waits_between_tries_until_retries_are_spent(server, mode, waits):
    busy = refuse(500, headers={"retry-after": "7"})
    with pytest.raises(ServerError):
        await mode(server.script(busy, busy, busy, {"data": []}).client(CHAT, max_retries=2).list_models)
    assert waits == [7, 7]


async def test_list_models_asks_a_key_function_before_each_try_and_page(server, mode, waits):
    server.script(refuse(500), {"data": [{"id": "a"}], "has_more": True, "last_id": "a"}, {"data": []})
    await mode(server.client(ANTHROPIC, api_key=iter("123").__next__, max_retries=1).list_models)
    assert [request.headers["x-api-key"] for request in server.requests] == ["1", "2", "3"]


async def test_list_models_stops_at_a_page_that_leads_to_itself(server, mode):
    with pytest.raises(ProtocolError, match="never ends"):
        await mode(server.script({"data": [{"id": "a"}], "has_more": True}).client(CHAT).list_models)
    assert len(server.requests) == 2


async def test_an_async_key_function_is_awaited_by_async_methods_alone(server):
    async def fetch_key():
        return KEY

    client = server.client(ANTHROPIC, api_key=fetch_key)
    await client.achat("Hello.")
    with pytest.raises(TypeError, match="achat"):
        client.chat("Hello.")
    assert [request.headers["x-api-key"] for request in server.requests] == [KEY]


async def test_the_environments_key_never_stands_in_for_a_key_function(server, mode, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    await mode(server.client(ANTHROPIC, api_key=lambda: None).chat, "Hello.")
    assert KEY not in str(server.requests[0].headers)
