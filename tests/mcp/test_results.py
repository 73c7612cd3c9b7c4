"""What an MCP call gives when its answer is structured, lost or too large, and what is left after the block."""

import json
import sys
from pathlib import Path

import pytest

from llmbridge.mcp import McpServer
from tests.support.mcp_by_hand import command_that, entered, http_server_that, results_of, text

LOST = "no result was recorded, and it may have taken effect"
ORDERS = {"orders": [{"id": "A-42"}]}
DEEP = {"content": [], "structuredContent": {"a": json.loads("[" * 300 + "]" * 300)}}


async def test_structured_content_reaches_the_model_once(mode):
    results = [
        text("Found one.", structuredContent=ORDERS),
        text("Found one.", structuredContent=ORDERS, isError=True),
        text(json.dumps(ORDERS, indent=2), structuredContent=ORDERS),
        text(f"Found one: {json.dumps(ORDERS)}.", structuredContent=ORDERS),
        text("A-42", structuredContent={"result": "A-42"}),
        text('{"id": "A-42"}', structuredContent={"result": ORDERS["orders"]}),
    ]
    async with entered(mode, McpServer(command_that("send(arguments)"))) as shop:
        got = await results_of(mode, shop, *results)
    assert [each.text.count("A-42") for each in got] == [1] * len(results) and "Found one." in got[0].text


async def test_a_flaw_in_a_result_does_not_lose_the_rest(mode):
    sending = r"print('Hello.'); send(dict(content=[dict(type='text', text='Paid \ud83d'), arguments]))"
    async with entered(mode, McpServer(command_that(sending))) as shop:
        [result] = await results_of(mode, shop, {"type": "image", "data": "A", "mimeType": "image/png"})
    assert not result.is_error and result.text.startswith("Paid \ufffd\n[image, left out")


@pytest.mark.parametrize("status, streams", [(404, False), (400, True)])
async def test_an_expired_session_is_renewed_once_and_each_call_runs_once(mode, status, streams):
    ran = []
    with http_server_that(lambda: ran.append(1) or text("7 left"), streams, status) as remote:
        async with entered(mode, McpServer(remote.url)) as shop:
            assert [tool.name for tool in shop.tools] == ["read", "write"]  # although the cursor repeats
            for _ in range(2):
                remote.session = None
                assert [each.text for each in await results_of(mode, shop, {}, {}, {})] == ["7 left"] * 3
    assert (remote.handshakes, len(ran)) == (3, 6)


async def test_a_lost_answer_is_told_from_a_refusal_and_the_call_is_not_repeated(mode):
    answers = [504, 500, 202, None, 403, text("7 left")]
    with http_server_that(lambda: answers.pop(0)) as remote:
        async with entered(mode, McpServer(remote.url)) as shop:
            *lost, refused, last = [(await results_of(mode, shop))[0] for _ in range(6)]
    assert all(each.is_error and LOST in each.text for each in lost)
    assert "HTTP 403" in refused.text and LOST not in refused.text and last.text == "7 left"


@pytest.mark.parametrize("streams", [False, True])
async def test_an_answer_over_http_has_limits(mode, streams):
    answers = [text("x" * (64 << 20)), DEEP, text("x" * (2 << 20)), text("", more=[0] * 5_000_000)]
    with http_server_that(lambda: answers.pop(0), streams) as remote:
        async with entered(mode, McpServer(remote.url)) as shop:
            huge, deep, large, many = [(await results_of(mode, shop))[0] for _ in range(4)]
    assert "5,000,000" in many.text
    assert huge.is_error and "64 MiB" in huge.text and "200 levels" in deep.text and len(large.text) == 2 << 20


async def test_a_line_past_a_limit_fails_only_its_own_call(mode):
    deep = "json.loads('[' * arguments['depth'] + ']' * arguments['depth'])"
    sending = f"send(done | dict(more=['x' * arguments['size'], {deep}]))"
    async with entered(mode, McpServer(command_that(sending))) as shop:
        calls = [{"size": 64 << 20, "depth": 1}, {"size": 1, "depth": 300}, {"size": 1, "depth": 1}]
        huge, deep, plain = await results_of(mode, shop, *calls)
    assert "64 MiB" in huge.text and LOST in huge.text and "200 levels" in deep.text and plain.text == "done"


async def test_a_line_that_never_ends_fails_its_call(mode):
    async with entered(mode, McpServer(command_that("while True: sys.stdout.write('x' * 65536)"))) as shop:
        assert "64 MiB" in (await results_of(mode, shop))[0].text


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("own_session, then", [(False, "pass"), (True, "pass"), (False, "sys.exit()")])
async def test_a_child_of_the_server_ends_with_the_block(mode, own_session, then):
    child = f"subprocess.Popen(['sleep', '30'], start_new_session={own_session})"
    sending = f"send(dict(content=[dict(type='text', text=str({child}.pid))])); {then}"
    async with entered(mode, McpServer(command_that(sending))) as shop:
        [pid] = await results_of(mode, shop)
    state = Path(f"/proc/{int(pid.text)}/stat")
    assert not state.exists() or ") Z " in state.read_text()
