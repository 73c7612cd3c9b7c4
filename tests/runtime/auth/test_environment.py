"""A key from the environment goes to its provider's own address, and to no other."""

import httpx
import pytest

from llmbridge import AuthenticationError, Client, Provider
from tests.support.server import KEY

OPENAI = {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "org-secret", "OPENAI_PROJECT_ID": "proj-secret"}
BEDROCK, VERTEX = "bedrock/amazon.nova-pro-v1:0", "vertex/gemini-3-flash-preview"
VARIABLES = [
    *("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "AZURE_OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
    *("DASHSCOPE_API_KEY", "OLLAMA_API_KEY", "ACME_KEY"),
]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, value in (OPENAI | dict.fromkeys(VARIABLES, KEY)).items():
        monkeypatch.setenv(name, value)


def refused(provider, **arguments):
    """A client whose every request gets a 401 with no socket, and the header values of each of those requests."""
    sent = []

    def answer(request):
        sent.append(" ".join(request.headers.values()))
        return httpx.Response(401, json={"error": {"message": "No key."}})

    transport = httpx.MockTransport(answer)
    clients = {
        "http_client": httpx.Client(transport=transport),
        "async_http_client": httpx.AsyncClient(transport=transport),
    }
    return Client(provider, **clients, **arguments), sent


@pytest.mark.parametrize(
    "provider, base_url, gets_the_key",
    [
        ("openai", "https://eu.api.openai.com/v1", True),
        ("openai", "http://localhost:4000", True),
        ("openai", "http://[::1]:4000", True),
        ("openai", "http://api.openai.com/v1", False),
        ("openai", "https://other.example/v1", False),
        ("openai", "https://notopenai.com/v1", False),
        ("openai", "https://api.openai.com.other.example/v1", False),
        ("openai", "https://127.0.0.1.other.example/v1", False),
        ("anthropic", "https://other.example", False),
        ("dashscope/qwen3", "https://dashscope.aliyuncs.com/compatible-mode/v1", True),
        ("dashscope/qwen3", "https://customer.fc.aliyuncs.com/v1", False),
        ("ollama/qwen3", "https://ollama.com", True),
        ("ollama/qwen3", "http://other.example:11434", False),
        ("azure/large", "https://other.example", True),
        (BEDROCK, "https://vpce-1a-b2.bedrock-runtime.us-east-1.vpce.amazonaws.com", True),
        (BEDROCK, "https://customer.execute-api.us-east-1.amazonaws.com", False),
        (VERTEX, "https://aiplatform.eu.rep.googleapis.com", True),
        (VERTEX, "https://other.example", False),
    ],
)
async def test_only_the_providers_own_addresses_get_the_key(mode, provider, base_url, gets_the_key):
    client, sent = refused(provider, base_url=base_url)
    with pytest.raises(AuthenticationError) as raised:
        await mode(client.chat, "Hello.")
    assert (KEY in sent[0]) == gets_the_key == ("api_key=" not in raised.value.hint)
    assert getattr(raised.value, "__notes__", []) == ([] if gets_the_key else [raised.value.hint])


@pytest.mark.parametrize("own_url, gets_the_key", [(None, True), ("https://llm.acme.example", False)])
def test_the_rule_holds_for_your_own_provider(own_url, gets_the_key):
    client, sent = refused(Provider("acme", "openai-chat", own_url, "ACME_KEY"), base_url="https://other.example")
    with pytest.raises(AuthenticationError):
        client.list_models()
    assert (KEY in sent[0]) == gets_the_key


def test_the_organization_and_project_go_where_the_key_may_go(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    first, sent = refused("openai")
    elsewhere = first.with_options(base_url="https://other.example/v1")
    chain = [elsewhere, elsewhere.with_options(api_key="given"), first.with_options(base_url="https://gateway.example")]
    with pytest.raises(AuthenticationError):
        first.with_options(fallbacks=chain).chat("Hello.")
    assert [sum(value in each for value in OPENAI.values()) for each in sent] == [3, 0, 0, 3]


def test_googles_default_credentials_are_not_even_fetched_for_another_address():
    client, sent = refused(VERTEX, project="acme", base_url="https://other.example")
    with pytest.raises(AuthenticationError) as raised:
        client.chat("Hello.")
    assert "Bearer" not in sent[0] and "credentials=" in raised.value.hint


def test_an_aws_signature_goes_to_any_address_as_it_is_good_for_no_other(monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIATEST")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    client, sent = refused(BEDROCK, region="us-east-1", base_url="https://other.example")
    with pytest.raises(AuthenticationError):
        client.chat("Hello.")
    assert "AWS4-HMAC-SHA256" in sent[0]
