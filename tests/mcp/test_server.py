"""`McpServer`, against real servers."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from llmbridge import (
    APIConnectionError,
    APITimeoutError,
    AuthenticationError,
    ConfigurationError,
    File,
    Image,
    NotFoundError,
    Text,
    ToolCall,
    ToolRunProgress,
)
from llmbridge.mcp import McpServer
from llmbridge.testing import FakeClient
from tests.support import mcp_server
from tests.support.mcp_server import NAMES, TOKEN, harbour
from tests.support.rules import assert_accepted
from tests.support.server import PATIENCE, Exchange, closed_port_url
from tests.support.wires import Reply

HARBOUR = [sys.executable, "-m", "tests.support.mcp_server"]
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(autouse=True)
def at_the_root(monkeypatch):
    monkeypatch.chdir(Path(mcp_server.__file__).parents[2])


@contextlib.contextmanager
def serving_http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command, root = [*HARBOUR, str(listener.fileno())], Path(mcp_server.__file__).parents[2]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=root)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    with process:
        try:
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with serving_http() as url:
        yield url


class User:
    """Uses a server in a `with` block or in an `async with` block."""

    def __init__(self, mode):
        self.mode = mode

    def use(self, server):
        return self._within(server) if self.mode.name == "sync" else server

    @contextlib.asynccontextmanager
    async def _within(self, server):
        with server:
            yield server

    async def call(self, server, tool, /, **arguments):
        client = FakeClient(ToolCall("c1", tool, arguments), "Done.")
        result = await self.mode(client.run, "Go.", tools=server.tools)
        assert result.status == "done"
        return result.messages[2].parts[0]


@pytest.fixture
def user(mode):
    return User(mode)


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def silent(pid_file):
    """A command that never answers, and does not end when its input does."""
    return ["sh", "-c", 'echo $$ > "$0"; echo Waiting for a login. >&2; exec sleep 60', pid_file]


async def test_the_time_server_answers_and_reports_a_failure(user):
    noon = {"source_timezone": "UTC", "time": "12:00"}
    async with user.use(McpServer([sys.executable, "-m", "mcp_server_time"])) as clock:
        assert "+9.0h" in (await user.call(clock, "convert_time", **noon, target_timezone="Asia/Tokyo")).text
        failed = await user.call(clock, "convert_time", **noon, target_timezone="Nowhere/Land")
        assert failed.is_error and "Nowhere/Land" in failed.text
        assert "target_timezone" in (await user.call(clock, "convert_time", **noon)).text


def test_the_git_server_works_on_every_wire_and_asks_before_it_writes(server, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / "tides.txt").write_text("6 m")
    command, place = [sys.executable, "-m", "mcp_server_git", "--repository", tmp_path], {"repo_path": str(tmp_path)}
    calls = [("call_1", "git_status", place), ("call_2", "git_add", place | {"files": ["tides.txt"]})]
    with McpServer(command, needs_approval=lambda tool: not tool.annotations.read_only_hint) as git:
        for wire in ("openai-chat", "openai-responses", "anthropic", "gemini"):
            client = server.script(Reply(calls=calls), "Added.").client(wire)
            paused = client.run("Add it.", tools=git.tools)
            assert "tides.txt" in paused.messages[-1].content and [call.name for call in paused.pending] == ["git_add"]
        assert not (tmp_path / ".git/index").exists()
        assert client.run(paused.messages, tools=git.tools, approvals={paused.pending[0].id: True}).text == "Added."
    assert b"tides.txt" in (tmp_path / ".git/index").read_bytes()


async def test_a_command_gets_only_its_own_variables_and_ends_with_the_block(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    with pytest.raises(KeyError, match="mine"):
        async with user.use(McpServer(HARBOUR, env={"PORT_NAME": "Brest"})) as remote:
            assert (await user.call(remote, "variable", name="PORT_NAME")).text == "Brest"
            assert (await user.call(remote, "variable", name="OPENAI_API_KEY")).text == "None"
            pid = (await user.call(remote, "pid")).text
            assert is_running(pid)
            raise KeyError("mine")
    assert not is_running(pid)
    assert "was not run" in (await user.call(remote, "pid")).text


async def test_every_page_and_every_kind_of_result_comes_over_http(user, url):
    async with user.use(McpServer(url, headers=HEADERS, prefix="port")) as remote:
        assert [tool.name for tool in remote.tools] == [f"port_{name}" for name in NAMES]
        odd_names = {"self": 1, "name": "Marée", "context": None}
        assert (await user.call(remote, "port_harbour.echo", **odd_names)).content == str(odd_names)
        assert (await user.call(remote, "port_structured")).content == '{"metres":6}'
        assert (await user.call(remote, "port_chart")).content == (
            Text("The chart:"),
            Image(b"\x89PNG\r\n\x1a\n"),
            File(b"\0\0\0", media_type="audio/wav"),
            Text("Resource harbour://tides (tides)"),
            Text("Resource harbour://log:\nCalm."),
            Text("Resource harbour://maps/a.pdf:"),
            File(b"%PDF", filename="a.pdf"),
        )
        failed, refused = await user.call(remote, "port_failure"), await user.call(remote, "port_refuse")
    assert failed.is_error and failed.text == "No such port.\n[image/png, left out]"
    assert refused.is_error and "Not today." in refused.text


def test_a_name_that_vendors_refuse_is_sent_in_a_form_that_they_take(server, wire):
    with McpServer(harbour) as remote:
        server.client(wire).run("Go.", tools=remote.tools)
    assert_accepted(wire, server.requests[0].body)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_progress_becomes_events_and_leaving_cancels_the_call(backend, url):
    async def watch():
        client = FakeClient(ToolCall("c1", "hang"))
        async with McpServer(url, headers=HEADERS) as remote, client.astream_run("Go.", tools=remote.tools) as run:
            while not isinstance(event := await anext(run), ToolRunProgress):
                pass
        return event.value

    assert anyio.run(watch, backend=backend) == {"progress": 1, "total": 2, "message": "Half."}


def test_leaving_a_sync_block_ends_the_calls_that_are_under_way():
    client = FakeClient(ToolCall("c1", "hang"), "Done.")
    with McpServer(harbour) as remote:
        run = client.stream_run("Go.", tools=remote.tools)
        while not isinstance(next(run), ToolRunProgress):
            pass
    assert "no longer connected" in run.result.messages[2].content


async def test_a_result_that_breaks_its_schema_does_not_pass_for_a_tool_that_did_nothing(user):
    async with user.use(McpServer(harbour)) as remote:
        result = await user.call(remote, "malformed")
    assert not result.is_error and result.text == "{}"


async def test_a_call_that_hangs_times_out_and_the_server_is_still_of_use(user, caplog):
    async with user.use(McpServer(harbour, timeout=2)) as remote:
        hung = await user.call(remote, "hang")
        assert hung.is_error and "timed out after 2 s" in hung.text and "may have taken effect" in hung.text
        assert not (await user.call(remote, "pid")).is_error
    assert "no answer for the tool hang" in caplog.text


@pytest.mark.parametrize("is_http", [False, True])
async def test_a_server_that_dies_fails_its_calls_and_not_the_block(user, is_http, caplog):
    caplog.set_level("INFO", "llmbridge.mcp")
    with serving_http() if is_http else contextlib.nullcontext(HARBOUR) as target:
        async with user.use(McpServer(target, headers=HEADERS if is_http else None)) as remote:
            for name in ("die", "pid"):
                lost = await user.call(remote, name)
                assert lost.is_error and "harbour is no longer connected" in lost.text
    assert (target if is_http else "The harbour is on fire.") in caplog.text


async def test_a_command_that_cannot_start_is_named_with_its_last_words_and_no_secret(user):
    with pytest.raises(ConfigurationError, match=r"`no-such-server --token \*\*\* KEY=\*\*\* db://host` cannot be run"):
        async with user.use(McpServer(["no-such-server", "--token", "a", "KEY=b", "db://ann:c@host?sig=d"])):
            pass
    with pytest.raises(APIConnectionError, match=r"(?s)`sh -c .*did not start.*\nRefused: \*\*\*$"):
        async with user.use(McpServer(["sh", "-c", "echo Refused: $TOKEN >&2"], env={"TOKEN": TOKEN})):
            pass
    with pytest.raises(APIConnectionError, match=r"(?s)did not start.*\nUnknown: --token \*\*\*$"):
        async with user.use(McpServer(["sh", "-c", "echo Unknown: $0 $1 >&2", "--token", TOKEN])):
            pass


async def test_a_command_that_never_answers_is_ended(user, tmp_path):
    with pytest.raises(APITimeoutError, match=r"(?s)`sh -c .*did not answer in 2 s.*\nWaiting for a login"):
        async with user.use(McpServer(silent(tmp_path / "pid"), timeout=2)):
            pass
    assert not is_running((tmp_path / "pid").read_text())


async def test_cancelling_again_and_again_leaves_no_process(tmp_path):
    pid_file = tmp_path / "pid"
    starting = asyncio.create_task(McpServer(silent(pid_file)).__aenter__())
    with anyio.fail_after(PATIENCE):
        while not starting.done():
            await asyncio.sleep(0.05)
            if pid_file.exists():
                starting.cancel()
    assert starting.cancelled() and not is_running(pid_file.read_text())


async def test_a_url_that_fails_is_named_with_its_status_and_no_secret(user, url):
    closed = closed_port_url()
    for target, headers, kind, said in [
        (f"{url}?key=hunter2", None, AuthenticationError, f"`{url}` refused.*HTTP 401"),
        (f"{url}s", HEADERS, NotFoundError, "HTTP 404"),
        (closed, None, APIConnectionError, f"`{closed}` did not start"),
    ]:
        with pytest.raises(kind, match=said):
            async with user.use(McpServer(target, headers=headers)):
                pass


async def test_a_url_that_never_answers_times_out(user, server):
    with pytest.raises(APITimeoutError, match=f"`{server.url}` did not answer"):
        async with user.use(McpServer(server.script(Exchange.hang).url, timeout=0.3)):
            pass


@pytest.mark.parametrize(
    "target, settings, said",
    [
        ("mcp-server-git --repository .", {}, "starts with http"),
        ([], {}, "list of strings"),
        (["serve", 80], {}, "list of strings"),
        ({"command": "serve"}, {}, "got a dict"),
        (["serve"], {"headers": HEADERS}, "a command takes env"),
        (["serve"], {"env": {"PORT": 80}}, "PORT.* must be a string"),
        ("http://127.0.0.1/mcp", {"env": {"A": "b"}}, "a URL takes headers"),
        ("http://127.0.0.1/mcp", {"headers": {"A": "b\nC: d"}}, "line break"),
        (["serve"], {"timeout": 0}, "above 0"),
        (["serve"], {"needs_approval": "no"}, "a bool or a function"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(target, settings, said):
    with pytest.raises(ConfigurationError, match=said):
        McpServer(target, **settings)


def test_a_server_is_in_one_block_at_a_time():
    remote = McpServer(harbour, needs_approval=True)
    with pytest.raises(ConfigurationError, match="has not started"):
        _ = remote.tools
    for _ in range(2):
        with remote:
            assert all(tool.needs_approval for tool in remote.tools)
            with pytest.raises(ConfigurationError, match="already"), remote:
                pass
            assert remote.tools[1].function() == str(os.getpid())


def test_without_the_extra_the_error_names_it():
    program = "import sys; sys.modules['mcp'] = None; from llmbridge.mcp import McpServer; McpServer(['serve'])"
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ConfigurationError: McpServer needs the `mcp` extra" in failed.stderr


async def test_a_servers_tools_can_be_deferred(user):
    name = NAMES[0]
    client = FakeClient(ToolCall("f1", "find_tools", {"query": name}), "Done.")

    async with user.use(McpServer(harbour, defer=True)) as server:
        await user.mode(client.run, "Go.", tools=server.tools)
    before, after = ([tool.name for tool in call.options["tools"]] for call in client.calls)
    assert (before, after[:2]) == (["find_tools"], ["find_tools", name])
