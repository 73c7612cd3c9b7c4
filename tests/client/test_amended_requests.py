"""A request that is changed after a refusal is never sent unchanged, nor without end."""

import pytest

from llmbridge import ContextLengthError, InvalidOutputError, InvalidRequestError
from llmbridge.testing import FakeClient
from tests.support.server import refuse
from tests.support.wires import ANTHROPIC

STALE = refuse(400, message="messages.1: this block is bound to a different conversation")
ASK = {"role": "user", "content": "Hello."}
THOUGHT = [{"type": "thinking", "thinking": "Hm.", "signature": "c2Vh"}, {"type": "text", "text": "Yes?"}]
SIGNED = [ASK, {"role": "assistant", "content": THOUGHT}, ASK]


async def test_a_change_that_leaves_the_body_as_it_was_is_not_sent(server, mode):
    remedy = {"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}}
    client = server.script(STALE).client(ANTHROPIC)
    with pytest.raises(InvalidRequestError, match="different conversation") as raised:
        await mode(client.chat, SIGNED, provider_options={"anthropic": remedy})
    assert len(server.requests) == 1 and raised.value.status_code == 400


async def test_a_changed_request_is_retried_as_it_is(server, mode, waits):
    client = server.script(STALE, refuse(500), "Hi.").client(ANTHROPIC, max_retries=1)
    assert (await mode(client.chat, SIGNED)).text == "Hi."
    assert server.requests[1].body == server.requests[2].body


async def test_changes_after_refusals_are_bounded(mode, monkeypatch):
    monkeypatch.setattr("llmbridge.runtime.retry._MAX_AMENDMENTS", 2)
    refusals = [ContextLengthError("prompt is too long") for _ in range(20)]
    client = FakeClient(*refusals, on_overflow="trim", on_unsupported="adjust")
    history = [{"role": role, "content": "word " * 50} for role in ["user", "assistant"] * 100 + ["user"]]
    with pytest.raises(ContextLengthError):
        await mode(client.chat, history)
    assert len(client.calls) == 3


def test_the_bound_leaves_output_retries_alone():
    client = FakeClient(*["No JSON."] * 41)
    with pytest.raises(InvalidOutputError):
        client.chat("Hello.", response_format="json", output_retries=40)
    assert len(client.calls) == 41
