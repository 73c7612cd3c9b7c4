"""An Azure credential is asked once for all who wait, off the loop and within the deadline."""

import asyncio
import ssl
import threading
import time
from itertools import count

import pytest
import trustme
from azure.core.credentials import AccessToken
from azure.identity import DefaultAzureCredential, get_bearer_token_provider

from llmbridge import APITimeoutError, AuthenticationError, Client, ConfigurationError, LlmError
from tests.support.clouds import Cloud, oauth_tokens
from tests.support.server import KEY, PATIENCE, refuse

SCOPE = "https://ai.azure.com/.default"


def azure(cloud, credentials, name="azure/large", **arguments):
    return Client(name, credentials=credentials, base_url=cloud.url, max_retries=0, **arguments)


class Credential:
    """Its fetches last until `may_answer` is set."""

    def __init__(self, lifetime=3600):
        self.lifetime, self.fetches = lifetime, 0
        self.is_asked, self.may_answer = threading.Event(), threading.Event()

    def get_token(self, scope):
        self.fetches += 1
        self.is_asked.set()
        assert self.may_answer.wait(PATIENCE)
        return AccessToken(f"token-{self.fetches}", time.time() + self.lifetime)


@pytest.fixture
def entra(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Cloud(tls) as running:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", running.url)
        for name in ("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET"):
            monkeypatch.setenv(f"AZURE_{name}", "acme")
        root = f"{running.url}/acme"
        addresses = {"token_endpoint": f"{root}/token", "authorization_endpoint": f"{root}/a", "issuer": f"{root}/v2.0"}
        yield running.script(addresses, oauth_tokens(3600)), addresses


@pytest.mark.parametrize("name", ["azure/large", "foundry/large"])
async def test_azure_identity_gives_the_bearer_token(cloud, entra, mode, name):
    client = azure(cloud, DefaultAzureCredential(disable_instance_discovery=True), name)
    await mode.at_once(client.chat, "Hello.", "Hello.")
    _, asked = entra[0].requests
    assert asked.body["scope"] == [SCOPE] and cloud.bearers() == ["access-token-1"] * 2
    assert not {"api-key", "x-api-key"} & cloud.requests[0].headers.keys()


@pytest.mark.parametrize("as_function", [False, True])
async def test_no_exception_of_azure_identity_escapes(cloud, entra, mode, as_function):
    server, addresses = entra
    server.script(addresses, refuse(401, {"error": "invalid_client", "error_description": "The secret has expired."}))
    credential = DefaultAzureCredential(disable_instance_discovery=True)
    client = azure(cloud, get_bearer_token_provider(credential, SCOPE) if as_function else credential)
    with pytest.raises(LlmError, match="The secret has expired"):
        await mode(client.chat, "Hi.")


def test_on_azure_a_key_beats_the_variables_token_and_a_key_function_stays_a_key(cloud, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "token")
    azure(cloud, None).chat("Hello.")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    azure(cloud, None).chat("Hello.")
    azure(cloud, None, api_key=lambda: "given").chat("Hello.")
    sent = [(each.headers.get("api-key"), each.headers.get("authorization")) for each in cloud.requests]
    assert sent == [(None, "Bearer token"), (KEY, None), ("given", None)]


async def test_a_token_near_its_end_is_replaced(cloud, mode):
    credential = Credential(lifetime=10)
    credential.may_answer.set()
    client = azure(cloud, credential)
    await mode(client.chat, "Hello.")
    await mode(client.chat, "Hello.")
    assert cloud.bearers() == ["token-1", "token-2"]


async def test_on_any_provider_a_function_is_asked_for_each_attempt_and_once_after_a_401(cloud, mode):
    client = azure(cloud.script("ok", refuse(401), "ok"), iter(["one", "two\n", "three"]).__next__, "anthropic")
    await mode(client.chat, "Hello.")
    await mode(client.chat, "Hello.")
    assert cloud.bearers() == ["one", "two", "three"] and "x-api-key" not in cloud.requests[0].headers


async def test_fifty_rejected_calls_cause_one_refresh(cloud):
    def answer(exchange):
        exchange.answer(refuse(401) if exchange.received.headers["authorization"].endswith("-1") else "ok")

    credential = Credential()
    credential.may_answer.set()
    client = azure(cloud.script(answer), credential)
    await asyncio.gather(*(client.achat("Hello.") for _ in range(50)))
    assert credential.fetches == 2


async def test_the_loop_runs_on_and_the_first_caller_may_leave(cloud):
    credential = Credential()
    client = azure(cloud, credential)
    first, *others = [asyncio.create_task(client.achat("Hello.")) for _ in range(50)]
    await asyncio.to_thread(credential.is_asked.wait, PATIENCE)
    first.cancel()
    await asyncio.wait([first])
    credential.may_answer.set()
    await asyncio.gather(*others)
    assert cloud.bearers() == ["token-1"] * 49


async def test_a_fetch_that_hangs_ends_at_the_deadline_and_holds_up_no_later_call(cloud, any_mode):
    credential, answers = Credential(), count()
    client = azure(cloud, lambda: KEY if next(answers) else credential.get_token(SCOPE).token)
    with pytest.raises(APITimeoutError, match="waited for credentials"):
        await any_mode(client.chat, "Hello.", deadline=0.05)
    assert credential.is_asked.wait(PATIENCE)
    assert (await any_mode(client.chat, "Hello.")).text == "ok"
    credential.may_answer.set()


async def test_an_async_source_is_awaited_once_and_taken_over_if_its_caller_leaves(cloud):
    started, numbers = asyncio.Event(), count(1)

    class AsyncCredential:
        async def get_token(self, scope):
            if (number := next(numbers)) == 1:
                started.set()
                await asyncio.sleep(PATIENCE)
            return AccessToken(f"token-{number}", time.time() + 3600)

    client = azure(cloud, AsyncCredential())
    with pytest.raises(TypeError, match="achat"):
        client.chat("Hello.")
    first, *others = [asyncio.create_task(client.achat("Hello.")) for _ in range(10)]
    await started.wait()
    first.cancel()
    await asyncio.gather(*others)
    assert cloud.bearers() == ["token-2"] * 9


async def test_a_bad_token_is_named_and_a_fault_in_the_function_passes_through(cloud, mode):
    for token, words in [(None, "empty"), (b"bytes", "must be a string"), ("two\nlines", "line break")]:
        with pytest.raises(ConfigurationError, match=words):
            await mode(azure(cloud, lambda token=token: token).chat, "Hello.")
    with pytest.raises(ZeroDivisionError):
        await mode(azure(cloud, lambda: 1 / 0).chat, "Hello.")


def test_credentials_never_follow_a_change_of_provider(cloud, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", cloud.url)
    client = azure(cloud.script(refuse(401)), lambda: KEY, fallbacks=["anthropic"])
    with pytest.raises(AuthenticationError):
        client.chat("Hello.")
    assert [each.headers.get("authorization") for each in cloud.requests] == [f"Bearer {KEY}", None]
