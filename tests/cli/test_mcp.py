"""`llmbridge chat --mcp`."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest

from llmbridge import load_messages
from tests.support.command import COMMAND, llmbridge, started
from tests.support.mcp_by_hand import command_that
from tests.support.server import PATIENCE, Exchange, refuse
from tests.support.wires import Reply

CLOCK = shlex.join([sys.executable, "-m", "mcp_server_time"])
TO_TOKYO = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}


@pytest.fixture
def chat(server):
    return ["chat", "-p", "openai-chat/large", "--base-url", server.url]


def test_the_model_uses_the_tools_of_two_servers_whose_names_clash(server, chat):
    calls = [("c1", "convert_time", TO_TOKYO), ("c2", "server2_get_current_time", {"timezone": "Nowhere"})]
    server.script(Reply("Looking.", calls), "At nine.")
    status, shown, remarks = llmbridge(*chat, "--mcp", CLOCK, "--mcp", CLOCK, "When?")
    assert (status, shown) == (0, "Looking.\nAt nine.\n")
    assert "[convert_time {" in remarks and "[server2_get_current_time failed: " in remarks
    assert "+9.0h" in server.requests[1].text


def test_what_a_tool_did_is_saved_though_the_next_step_fails(server, chat, tmp_path):
    call = Reply(calls=[("c1", "convert_time", TO_TOKYO)])
    server.script(call, refuse(400), call, "At nine.")
    command = [*chat, "--mcp", CLOCK, "--history", tmp_path / "chat.json", "--json", "When?"]
    assert llmbridge(*command)[0] == 1
    saved = load_messages((tmp_path / "chat.json").read_text())
    assert [message.role for message in saved] == ["user", "assistant", "tool"]
    reply = json.loads(llmbridge(*command)[1])
    assert (reply["text"], reply["usage"]["input_tokens"]) == ("At nine.", 60)


@pytest.mark.parametrize("target, status, said", [("no-such-server", 1, "`no-such-server`"), ("a 'b", 2, "quotation")])
def test_a_wrong_server_ends_the_command_before_anything_is_sent(server, chat, target, status, said):
    ended, _, complaint = llmbridge(*chat, "--mcp", target, "When?")
    assert ended == status and said in complaint and not server.requests


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_and_its_server(server, chat, tmp_path, stop):
    noting_its_pid = shlex.join(["sh", "-c", f'echo $$ > "$0"; exec {CLOCK}', str(tmp_path / "pid")])
    server.script(Exchange.hang)
    with started(*chat, "--mcp", noting_its_pid, "When?") as process:
        assert server.hanging.wait(PATIENCE * 3)
        process.send_signal(stop)
        assert (process.wait(PATIENCE), process.stderr.read().strip()) == (128 + stop, b"")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize(
    "typed, flags, runs", [(None, [], False), (None, ["--yes"], True), ("y\n", [], True), ("\n", [], False)]
)
def test_a_tool_that_may_write_runs_only_with_leave(server, chat, tmp_path, typed, flags, runs):
    writer = shlex.join(command_that(f"open({str(tmp_path / 'written')!r}, 'w').close(); send(done)"))
    server.script(Reply(calls=[("c1", "write", {"to": "a\nb\u200b"})]), "Over.")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, (typed or "").encode())
    command, stdin = [*COMMAND, *chat, *flags, "--mcp", writer, "Go."], terminal if typed else subprocess.DEVNULL
    done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=PATIENCE * 6)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, done.stdout, (tmp_path / "written").exists()) == (0, "Over.\n", runs)
    assert ("refused" not in server.requests[1].text) == runs
    assert (r'Run write {"to": "a\nb\u200b"}? [y/N]' in done.stderr) == bool(typed)
    assert ("--yes" in done.stderr) == (not typed and not flags)


def test_what_a_server_writes_does_not_drive_the_terminal(server, chat):
    dying = command_that(r"print('\x1b[2Jout', flush=True); sys.exit('\x1b]0;title\x07')")
    server.script(Reply(calls=[("c1", "read", {})]), "Over.")
    _, shown, remarks = llmbridge(*chat, "--mcp", shlex.join(dying), "Go.")
    assert "may have taken effect" in remarks and "\x1b" not in shown + remarks
