"""A function that gives a key or a token serves its own call, is asked again after a 401, and has a time limit."""

import asyncio
import contextvars
import threading
from types import SimpleNamespace

import pytest

from llmbridge import APITimeoutError, AuthenticationError, Client
from tests.support.clouds import CLAUDE_ON_BEDROCK, GEMINI_MODEL
from tests.support.server import KEY, PATIENCE, refuse

USER = contextvars.ContextVar("user")
PROVIDERS = {
    "openai-chat/m": {},
    "anthropic": {},
    "gemini": {},
    "azure/large": {},
    f"bedrock/{CLAUDE_ON_BEDROCK}": {"region": "us-east-1"},
    f"vertex/{GEMINI_MODEL}": {"project": "acme"},
}


@pytest.fixture(params=["api_key", "credentials"])
def argument(request):
    return request.param


def client_of(cloud, name="openai-chat/m", **arguments):
    return Client(name, base_url=cloud.url, max_retries=0, **PROVIDERS[name], **arguments)


def secrets_sent(cloud):
    names = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
    values = [each.headers[name] for each in cloud.requests for name in names if name in each.headers]
    return [value.removeprefix("Bearer ") for value in values]


async def test_calls_that_overlap_each_send_their_own_users_token(cloud, mode, argument):
    users, together = ["ann", "bob", "cy"], threading.Barrier(3)

    def token():
        together.wait(PATIENCE)
        return USER.get()

    async def ask(user):
        USER.set(user)
        await mode.at_once(client.chat, user)

    client = client_of(cloud, **{argument: token})
    await asyncio.gather(*map(ask, users))
    assert cloud.bearers() == [request.body["messages"][0]["content"] for request in cloud.requests]


@pytest.mark.parametrize("method", ["stream", "stream_run", "map"])
@pytest.mark.parametrize("kind", ["sync", "async", "async function"])
async def test_what_is_read_later_has_the_token_of_the_user_who_made_it(cloud, argument, method, kind):
    async def awaited():
        await asyncio.sleep(0)
        return USER.get()

    client = client_of(cloud, **{argument: awaited if kind == "async function" else USER.get})
    USER.set("maker")
    start = getattr(client, method if kind == "sync" else f"a{method}")
    events = start(["Hello."]) if method == "map" else start("Hello.")
    USER.set("reader")
    assert list(events) if kind == "sync" else [event async for event in events]
    assert cloud.bearers() == ["maker"] and USER.get() == "reader"


def test_a_sync_call_asks_in_its_own_thread(cloud, argument):
    local = threading.local()
    local.key = KEY
    client_of(cloud, **{argument: lambda: local.key}).chat("Hello.")
    assert cloud.bearers() == [KEY]


@pytest.mark.parametrize("name", PROVIDERS)
async def test_after_a_401_a_new_value_is_tried_once(cloud, mode, argument, name):
    values = iter(["one", "two", "three", "four", "same", "same"])
    client = client_of(cloud.script(refuse(401), "ok", refuse(401)), name, **{argument: values.__next__})
    assert (await mode(client.chat, "Hello.")).text == "ok"
    for _ in range(2):
        with pytest.raises(AuthenticationError):
            await mode(client.chat, "Hello.")
    assert secrets_sent(cloud) == ["one", "two", "three", "four", "same"]


@pytest.mark.parametrize("source", ["api_key", "credentials", "object"])
async def test_the_timeout_covers_a_source_that_hangs(cloud, any_mode, source):
    released = threading.Event()

    def hang(*scope):
        released.wait(PATIENCE)

    given = {"credentials": SimpleNamespace(get_token=hang)} if source == "object" else {source: hang}
    with pytest.raises(APITimeoutError, match="timeout passed while it waited for credentials"):
        await any_mode(client_of(cloud, "azure/large", timeout=0.02, **given).chat, "Hello.")
    released.set()
