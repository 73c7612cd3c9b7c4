"""The `llmbridge` command."""

import json
import os
import pty
import signal
import ssl
import subprocess
import threading

import pytest
import trustme

from llmbridge import dump_messages, load_messages
from tests.support.command import COMMAND, llmbridge, started
from tests.support.histories import PNG
from tests.support.server import KEY, PATIENCE, Exchange, Server, closed_port_url, events, refuse
from tests.support.wires import ANTHROPIC, CHAT, Reply

REQUEST = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Marée ?"}], "seed": 1}
LISTED = {"data": [{"id": "large"}, {"id": "small"}]}
UNFINISHED = events(Reply("One, two.").events_through(CHAT, "One, "), Exchange.hang)


@pytest.fixture
def at_server(server):
    return ["-p", "openai-chat/large", "--base-url", server.url]


def test_chat_streams_the_answer_to_a_prompt_a_pipe_and_an_attachment(server, at_server, tmp_path):
    (tmp_path / "chart.png").write_bytes(PNG)
    flags = ["--system", "Be brief.", "--attach", tmp_path / "chart.png"]
    assert llmbridge("chat", *at_server, *flags, "Explain.", piped="Marée\r\n".encode("utf-16")) == (0, "ok\n", "")
    [request] = server.requests
    assert request.is_stream and all(
        text in request.text for text in ("Be brief.", "image/png", 'Explain.\\n\\nMarée"')
    )


def test_json_and_dry_run(server, at_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    _, shown, _ = llmbridge(*at_server, "chat", "--dry-run", "Hi.")
    assert json.loads(shown)["body"]["model"] == "large" and KEY not in shown and not server.requests
    reply = json.loads(llmbridge(*at_server, "chat", "--json", "Hi.")[1])
    assert (reply["text"], reply["usage"]["input_tokens"]) == ("ok", 30)


def test_control_characters_do_not_reach_the_terminal(server, at_server):
    server.script("a\x1b[2Jb\x9b\tc", refuse(400, message="\x1b]0;title\x07"))
    assert llmbridge("chat", *at_server, "Hi.")[1] == "a\\x1b[2Jb\\x9b\tc\n"
    status, _, complaint = llmbridge("chat", *at_server, "Hi.")
    assert status == 1 and "\\x1b]0;title\\x07" in complaint


def test_history_goes_on_from_any_save_and_is_replaced_whole_or_not_at_all(server, at_server, tmp_path):
    file = tmp_path / "history.json"
    file.write_bytes(json.dumps(REQUEST["messages"], ensure_ascii=False).encode("utf-16"))
    saved, first_inode = file.read_bytes(), file.stat().st_ino
    server.script(refuse(403), "ok")
    assert llmbridge("chat", *at_server, "--history", file, "Again.")[0] == 1 and file.read_bytes() == saved
    assert llmbridge("chat", *at_server, "--history", file, "Again.")[0] == 0
    assert [message.content for message in load_messages(file.read_bytes())] == ["Marée ?", "Again.", "ok"]
    assert file.stat().st_ino != first_inode and os.listdir(tmp_path) == ["history.json"]


def test_a_damaged_history_is_named_and_left_alone(server, at_server, tmp_path):
    (file := tmp_path / "history.json").write_text('[{"role": ')
    status, _, complaint = llmbridge("chat", *at_server, "--history", file, "Hi.")
    assert (status, file.read_text(), server.requests) == (1, '[{"role": ', []) and "history.json" in complaint


def test_the_interactive_chat_switches_provider_in_mid_conversation(server, spare, at_server):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"First.\n/switch nowhere\n/switch anthropic {spare.url}\nSecond.\n/exit\n".encode())
    done = subprocess.run([*COMMAND, "chat", *at_server], stdin=terminal, capture_output=True, timeout=PATIENCE)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0 and b"unknown provider" in done.stderr
    [request] = spare.requests
    assert request.wire == ANTHROPIC and [turn["content"] for turn in request.body["messages"]] == [
        "First.",
        "ok",
        "Second.",
    ]


def test_two_writers_of_one_history_lose_no_exchange_and_leave_no_other_file(server, at_server, tmp_path):
    both = threading.Barrier(2, timeout=PATIENCE)
    server.script(lambda exchange: (both.wait(), exchange.answer("ok")))
    command = ["chat", *at_server, "--history", str(tmp_path / "shared.json")]
    with started(*command, "One.") as first, started(*command, "Two.") as second:
        assert (first.wait(PATIENCE), second.wait(PATIENCE)) == (0, 0)
    [saved] = tmp_path.iterdir()
    assert sorted(message.content for message in load_messages(saved.read_bytes())) == ["One.", "Two.", "ok", "ok"]


def test_a_reply_is_printed_although_it_cannot_be_saved(server, at_server, tmp_path):
    (tmp_path / "folder").mkdir()
    server.script(lambda exchange: ((tmp_path / "folder").rmdir(), exchange.answer("Paid for.")))
    status, shown, _ = llmbridge("chat", *at_server, "--json", "--history", tmp_path / "folder" / "chat.json", "Hi.")
    assert status != 0 and "Paid for." in shown


def test_ctrl_c_ends_cleanly(server, at_server):
    server.script(UNFINISHED)
    with started("chat", *at_server, "Hi.") as process:
        assert process.stdout.read(5) == b"One, "
        process.send_signal(signal.SIGINT)
        assert (process.wait(PATIENCE), process.stderr.read().strip()) == (130, b"")


def test_a_closed_pipe_ends_cleanly(at_server):
    with started("chat", *at_server, "Hi.") as process:
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    "arguments, status, named",
    [
        (["chat", "-p", "anthropic"], 2, "no prompt"),
        (["convert", "--to", "cobol"], 2, "cobol"),
        (["chat", "Hi."], 1, "LLMBRIDGE_PROVIDER"),
        (["chat", "-p", "anthropic", "--attach", "missing.png", "Hi."], 1, "missing.png"),
        (["convert", "--to", "gemini", "~nobody-at-all/missing.json"], 1, "missing.json"),
        (["convert", "--to", "gemini"], 1, "not valid JSON"),
    ],
)
def test_mistakes_are_named(arguments, status, named):
    got, shown, complaint = llmbridge(*arguments)
    assert (got, shown) == (status, "") and named in complaint


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_convert_reads_a_request_however_it_was_saved(tmp_path, encoding):
    (file := tmp_path / "a.json").write_text(
        json.dumps(REQUEST, ensure_ascii=False, indent=1), encoding, newline="\r\n"
    )
    status, shown, complaint = llmbridge("convert", "--to", "anthropic", "-p", "anthropic/claude-haiku-5-5", file)
    assert json.loads(shown) == {"model": "claude-haiku-5-5", "max_tokens": 16384, "messages": REQUEST["messages"]}
    assert status == 0 and complaint.startswith("lossy: seed")


def test_convert_takes_a_reply_or_a_stored_history():
    shown = llmbridge("convert", "--to", CHAT, piped=json.dumps(Reply("Hi.").body(ANTHROPIC)).encode())[1]
    assert json.loads(shown)["choices"][0]["message"]["content"] == "Hi."
    history = [{"role": "system", "content": "Be brief."}, *REQUEST["messages"]]
    assert (
        json.loads(llmbridge("convert", "--to", CHAT, piped=dump_messages(history).encode())[1])["messages"] == history
    )


def test_models_and_providers(server, at_server, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    server.script(LISTED)
    assert llmbridge("models", *at_server) == (0, "large\nsmall\n", "")
    shown = llmbridge("providers")[1]
    assert "set (GROQ_API_KEY)" in shown and "missing (XAI_API_KEY)" in shown and KEY not in shown


def diagnosis(*arguments):
    status, shown, _ = llmbridge("doctor", *arguments)
    assert status == 1 and "remedy: " in shown
    return shown[shown.index("FAIL ") :]


def test_doctor_passes_a_sound_setup(server, at_server):
    server.script(LISTED, "OK.")
    status, shown, _ = llmbridge("doctor", *at_server)
    steps = ["configuration:", "reachability:", "TLS:", "key:", "model:", "reply:"]
    assert status == 0 and [line.split()[:2] for line in shown.splitlines()] == [["ok", step] for step in steps]


@pytest.mark.parametrize(
    "answers, step, named",
    [
        ([refuse(401)], "key", "API key"),
        ([{"data": [{"id": "larger"}]}, refuse(404, message="No such model.")], "model", "'larger'"),
        ([LISTED, refuse(404, b"404 page not found")], "reply", "does not speak the protocol"),
        ([LISTED, Reply("Hi.").body(ANTHROPIC)], "reply", "does not speak the protocol"),
        ([LISTED, refuse(529)], "reply", "overloaded"),
    ],
)
def test_doctor_names_what_the_server_refuses(server, at_server, answers, step, named):
    server.script(*answers)
    found = diagnosis(*at_server)
    assert found.startswith(f"FAIL {step}:") and named in found


def test_doctor_names_what_keeps_it_from_the_server():
    assert diagnosis("-p", "antropic").startswith("FAIL configuration:")
    assert diagnosis("-p", CHAT, "--base-url", closed_port_url()).startswith("FAIL reachability:")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls) as server:
        assert diagnosis("-p", CHAT, "--base-url", server.url).startswith("FAIL TLS:")
