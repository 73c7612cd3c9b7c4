"""Log probabilities from a real model on real servers."""

import math

import pytest

from examples import local_model
from llmbridge import Client
from tests.support.wires import CHAT

from .test_local_model import FRANCE, TIME_TO_DOWNLOAD, started

pytestmark = TIME_TO_DOWNLOAD
LAUNCHERS = {"ollama": local_model.ollama, "llamacpp": local_model.llama_server}


@pytest.fixture(params=LAUNCHERS, scope="module")
def client(request):
    with started(LAUNCHERS[request.param]) as server:
        place = {"model": server.model, "base_url": server.base_url(CHAT), "api_key": server.api_key}
        yield Client(request.param, defaults={"temperature": 0, "max_tokens": 20}, **place)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("method, options", [("chat", {}), ("stream", {"on_delta": None})])
async def test_the_tokens_spell_the_reply_and_each_is_the_likeliest(client, method, options, count, mode):
    reply = await mode(getattr(client, method), FRANCE, logprobs=count, **options)
    assert "Paris" in reply.text and "".join(each.token for each in reply.logprobs) == reply.text
    for each in reply.logprobs:
        assert each.logprob <= 0 and len(each.top) <= count
        assert sum(map(math.exp, each.top.values())) <= 1.001
        assert list(each.top.items())[:1] == [(each.token, each.logprob)][:count]
    assert len(reply.logprobs[0].top) == count
