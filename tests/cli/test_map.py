"""`llmbridge map`."""

import contextlib
import fcntl
import json
import os
import pty
import resource
import signal
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from llmbridge.cli import main
from tests.support.command import COMMAND, started
from tests.support.server import PATIENCE, Exchange, refuse

SAMPLES = Path(__file__).parents[1] / "samples"


def echo(exchange):
    prompt = exchange.received.body["messages"][-1]["content"]
    exchange.answer(refuse(400) if prompt == "bad" else prompt)


class Job:
    def __init__(self, server, folder, capsys):
        self.server, self._capsys = server.script(echo), capsys
        self.input, self.output = folder / "rows.jsonl", folder / "answers.jsonl"
        target = ["-p", "openai-chat/gpt-4.1", "--base-url", server.url]
        self.arguments = ["map", str(self.input), "--output", str(self.output), *target]

    def give(self, *prompts):
        self.input.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
        return self

    def run(self, *flags):
        status = main([*self.arguments, *map(str, flags)])
        self.said = self._capsys.readouterr().err
        return status

    @property
    def lines(self):
        return [json.loads(line) for line in self.output.read_text("utf-8").splitlines()]

    @property
    def texts(self):
        return {line["id"]: line.get("text") for line in self.lines}


@pytest.fixture
def job(server, tmp_path, capsys):
    return Job(server, tmp_path, capsys)


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_each_row_gets_a_line_however_the_input_was_saved(job, encoding, end):
    rows = ['{"id": "é", "prompt": "Marée\u2028?"}', " ", '{"messages": [{"role": "user", "content": "b"}]}']
    job.input.write_bytes(end.join(rows).encode(encoding))
    assert job.run() == 0
    assert job.texts == {"é": "Marée\u2028?", 3: "b"} and "2 of 2 done, 0 failed" in job.said


def test_flags_reach_every_row(job, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps({"type": "object", "properties": {"n": {"type": "integer"}}}), "utf-16")
    assert job.give('{"n": 1}').run("--schema", schema, "--system", "Be brief.", "--max-tokens", 77) == 0
    [line], [request] = job.lines, job.server.requests
    assert (line["parsed"], line["usage"]["input_tokens"]) == ({"n": 1}, 30)
    assert "Be brief." in request.text and 77 in request.body.values()


def test_only_failed_rows_are_tried_again(job):
    assert job.give("a", "bad", "c").run() == 1
    assert "line 2: It went wrong." in job.said
    assert [line["error"]["type"] for line in job.lines if line["id"] == 2] == ["invalid_request"]
    assert job.give("a", "b", "c").run() == job.run() == 0
    assert job.texts == {1: "a", 2: "b", 3: "c"} and len(job.server.requests) == 4


@pytest.mark.parametrize(
    "line, named",
    [
        (b'{"prompt": "b"', "not valid JSON"),
        (b'{"id": "1", "prompt": "b"}', "also that of line 1"),
        (b'{"prompt": "b", "messages": ["c"]}', "prompt or messages"),
        (b'{"prompt": 7}', "prompt must be"),
        (b'{"messages": [{"role": "king", "content": "b"}]}', "king"),
        (b'{"id": [], "prompt": "b"}', "id must be"),
        (b'"b"', "JSON object"),
        (b'{"prompt": "Mar\xe9e"}', "UTF-8"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_sent(job, line, named):
    job.input.write_bytes(b'{"prompt": "a"}\n\n' + line)
    assert job.run() == 1
    assert "rows.jsonl, line 3" in job.said and named in job.said
    assert not job.server.requests and not job.output.exists()


@pytest.mark.parametrize("kept, asked_again", [(3, 1), (20, 1), (-1, 0)])
def test_a_last_line_that_was_cut_is_mended(job, kept, asked_again):
    job.give("a", "b").run("--concurrency", 1)
    first, second = job.output.read_bytes().splitlines(keepends=True)
    job.output.write_bytes(first + second[:kept])
    assert job.give("a", "b", "c").run() == 0
    assert job.texts == {1: "a", 2: "b", 3: "c"} and len(job.server.requests) == 3 + asked_again


@pytest.mark.parametrize("content", [b"My notes", b'{"id": 1, "prompt": "a"}', b"a,b\n1,2\n"])
def test_a_file_of_another_kind_is_left_alone(job, content):
    job.output.write_bytes(content)
    assert job.give("a").run() == 1 and "answers.jsonl, line 1" in job.said
    assert job.output.read_bytes() == content and not job.server.requests


@pytest.mark.parametrize("stop, status", [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_it_goes_on_after_a_signal_and_admits_no_second_writer(job, stop, status):
    job.give(*"abcd").server.script(echo, echo, Exchange.hang, echo)
    with started(*job.arguments, "--concurrency", "1") as first:
        assert job.server.hanging.wait(PATIENCE)
        second_status = job.run()
        first.send_signal(stop)
    assert (first.returncode, second_status) == (status, 1) and "another" in job.said
    assert job.run() == 0
    assert job.texts == dict(enumerate("abcd", 1)) and len(job.server.requests) == 5


def test_a_failed_row_shows_in_the_status_although_nobody_reads_the_notes(job):
    with started(*job.give("a", "bad").arguments) as process:
        process.stderr.close()
    assert process.returncode == 1 and job.texts == {1: "a", 2: None}


def test_it_goes_on_after_a_full_disk(job, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or the limit would leave cut .pyc files behind

    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    command = [*COMMAND, *job.give(*"abcdef").arguments]
    full = subprocess.run(command, preexec_fn=leave_little_room, capture_output=True, text=True)
    assert full.returncode == 1 and "answers.jsonl" in full.stderr
    assert job.run() == 0 and "were done before" in job.said
    assert job.texts == dict(enumerate("abcdef", 1)) and len(job.lines) == 6


def test_max_cost_stops_the_run_and_keeps_what_is_paid_for(job):
    assert job.give(*"abc").run("--max-cost", "$0.00001", "--concurrency", 1) == 1
    assert "--max-cost" in job.said and job.texts == {1: "a"} and len(job.server.requests) == 1


def test_a_terminal_gets_a_progress_bar(job):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    every_update = os.environ | {"TQDM_MININTERVAL": "0"}
    subprocess.run([*COMMAND, *job.give("a", "bad").arguments], stderr=theirs, env=every_update)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    last_bar = shown.decode().rpartition("100%")[2]
    assert all(part in last_bar for part in ("1 of 2 done, 1 failed, $0.0", "rows/s", "left"))


def test_keys_that_are_not_read_are_named(job):
    job.input.write_text('{"prompt": "a", "system": "Be brief."}')
    assert job.run() == 0 and "not ['system']" in job.said


def test_a_schema_that_is_not_valid_is_refused_before_any_row_is_paid_for(job, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"type": "objekt"}')
    assert job.give("a").run("--schema", schema) == 1
    assert "not a valid JSON Schema" in job.said and not job.server.requests


def test_an_answer_that_fails_the_schema_is_kept_beside_its_error(job, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    assert job.give("No idea.").run("--schema", schema) == 1
    assert job.lines[0]["error"]["partial"] == "No idea."


@pytest.mark.parametrize("flags", [["-p", "openai-chat/gpt-4o"], ["--system", "Be brief."], ["--max-tokens", 9]])
def test_a_row_is_asked_again_when_its_request_changes(job, flags):
    assert job.give("a", "b").run() == job.give("a", "c").run() == 0
    assert job.texts == {1: "a", 2: "c"} and len(job.server.requests) == 3 and "changed: 1" in job.said
    assert job.run(*flags) == job.run(*flags, "--concurrency", 2) == 0
    assert len(job.server.requests) == 5


@pytest.mark.parametrize("version, without_digest", [("0.2.0", True), ("0.3.0", False)])
def test_the_output_of_each_version_still_answers_its_rows(job, version, without_digest):
    job.output.write_bytes((SAMPLES / f"map-output-{version}.jsonl").read_bytes())
    assert job.give("Marée", "bad", "c").run("--system", "Be brief.") == 1
    assert [request.body["messages"][-1]["content"] for request in job.server.requests] == ["bad"]
    assert ("even if the request has changed: 2" in job.said) == without_digest


def test_the_output_is_strict_json_with_no_control_character(job, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    assert job.give('{"n": 1e999}', '{"n": "\x9b2J"}').run("--schema", schema) == 1
    lines = {line["id"]: line for line in job.lines}
    assert lines[1]["error"]["partial"] == '{"n": 1e999}' and lines[2]["parsed"] == {"n": "\x9b2J"}
    assert "Infinity" not in job.output.read_text("utf-8") and "\x9b" not in job.output.read_text("utf-8")


def test_no_row_is_paid_for_that_there_is_no_room_to_save(job, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    for _ in range(2):
        command = [*COMMAND, *job.give(*"a" * 20).arguments]
        assert subprocess.run(command, preexec_fn=leave_little_room, capture_output=True).returncode == 1
        assert 0 < len(job.lines) == len(job.server.requests) < 20


def test_a_row_over_the_limit_is_named_before_anything_is_sent(job):
    assert job.give("a", "x" * (64 << 20)).run() == 1
    job.input.unlink()
    assert "line 2: it is over the limit of 64 MiB" in job.said and not job.server.requests
