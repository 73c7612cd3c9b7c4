"""No secret of an MCP server reaches a log, an error or a repr."""

import logging
import traceback

import pytest

from llmbridge import LlmError
from llmbridge.mcp import McpServer
from tests.support.mcp_by_hand import command_that, entered, http_server_that, results_of, text

SECRET = "open-sesame"


@pytest.mark.parametrize(
    "arguments, env",
    [
        ([SECRET], {}),
        ([f"-p{SECRET}"], {}),
        ([f"postgresql://app:{SECRET}@db/shop"], {}),
        (["postgresql://app:open%2Dsesame@db/shop"], {}),
        (["--header", f"Authorization: Bearer {SECRET}"], {}),
        (["--config", f'{{"apiKey": "{SECRET}"}}'], {}),
        ([f"TOKEN={SECRET} serve"], {}),
        ([], {"SHOP": SECRET}),
        ([], {"DATABASE_URL": f"mysql://app:{SECRET}@db"}),
        ([], {"PEM": f"begin\n{SECRET}\nend"}),
    ],
)
def test_a_command_that_repeats_its_secret(arguments, env, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    (script := tmp_path / "serve").write_text(f"echo 'Out {SECRET}'; printf 'Refused {SECRET}\\033[2J\\n' >&2")
    server = McpServer(["sh", script, *arguments], env=env)
    with pytest.raises(LlmError, match=r"Refused \*\*\*\\x1b") as caught, server:
        pass
    assert SECRET not in "".join([repr(server), caplog.text, *traceback.format_exception(caught.value)])


@pytest.mark.parametrize("form", ["http://{}?api_key=%s", "http://{}?k=%s", "http://{}/%s/mcp", "http://ann:%s@{}"])
async def test_a_url_that_holds_a_secret(mode, form, caplog):
    caplog.set_level(logging.DEBUG)
    answers = [500, text("7 left")]
    with http_server_that(lambda: answers.pop(0)) as remote:
        async with entered(mode, McpServer(form.format(remote.url.removeprefix("http://")) % SECRET)) as shop:
            lost, answered = [(await results_of(mode, shop))[0] for _ in range(2)]
    assert answered.text == "7 left" and "HTTP Request" in caplog.text
    assert SECRET not in repr(shop) + lost.text + caplog.text


async def test_a_failure_reaches_the_model_with_its_settings_and_no_secret(mode):
    async with entered(mode, McpServer(command_that("send(arguments)"), env={"TOKEN": SECRET, "AT": "Lisbon"})) as shop:
        [failed] = await results_of(mode, shop, text(f"{SECRET} is not valid in Lisbon.", isError=True))
    assert failed.text == "*** is not valid in Lisbon."


def test_a_command_that_is_given_in_the_wrong_form():
    with pytest.raises(LlmError) as caught:
        McpServer(f"go {SECRET}")
    assert SECRET not in str(caught.value) + repr(McpServer([f"serve --token {SECRET}"]))


def test_a_variable_that_is_not_text_is_named_and_not_shown():
    with pytest.raises(LlmError, match=r"env\['TOKEN'\] must be a string; got bytes$"):
        McpServer(["serve"], env={"AT": "Lisbon", "TOKEN": SECRET.encode()})
