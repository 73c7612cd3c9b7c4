"""`llmbridge map` on CSV files, JSON arrays and pipes."""

import csv
import json
import shutil
import signal

import pytest

from tests.support import batch_vendors
from tests.support.command import llmbridge, started
from tests.support.server import PATIENCE, Exchange

from .test_map import SAMPLES, Job, echo

BY_SKU = ("--template", "{text}", "--id", "sku")
TEXTS = {"007": 'Café, "au"; lait\nchaud', "b": "Two"}
QUOTED = '"Café, ""au""; lait\nchaud"'


@pytest.fixture
def job(server, tmp_path, capsys):
    return Job(server, tmp_path, capsys)


@pytest.fixture
def sheet(job):
    """The job's output is this CSV."""
    path = job.output.with_name("out.csv")
    job.arguments += ["--output", str(path)]
    return path


def cells(path, separator=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(
    "content",
    [
        f"sku,text\n007,{QUOTED}\nb,Two",
        f"sep=;\nsku;text;;\n007;{QUOTED};;\n;;;\n\nb;Two\n;;;\n",
        f"Reviews, March\n\t\n text \tsku\n{QUOTED}\t007\nTwo\tb\t\t\n",
        f"```csv\nsku,text\n007,{QUOTED}\nb,Two\n```\n",
        f"sku, text\n007, {QUOTED}\nsku, text\nb, Two\n",
        json.dumps([{"sku": sku, "text": text} for sku, text in TEXTS.items()], indent=1),
    ],
)
def test_a_table_is_read_however_it_was_saved(job, content, encoding, end):
    job.input.write_bytes(content.replace("\n", end).encode(encoding))
    assert job.run(*BY_SKU) == 0 and job.texts == TEXTS


def test_in_a_single_column_a_comma_is_text(job):
    job.input.write_text('Prompt\nGood, cheap; new\n"A ""b"""\n')
    assert job.run() == 0 and job.texts == {1: "Good, cheap; new", 2: 'A "b"'}


def test_a_first_column_may_be_named_as_a_comment_begins(job):
    job.input.write_text("#,a {b},prompt\n{1},,One\n")
    assert job.run() == 0 and job.texts == {1: "One"}


def test_an_array_longer_than_one_read_is_whole(job):
    prompts = [letter * 700_000 for letter in "abc"]
    job.input.write_text(json.dumps([{"prompt": prompt} for prompt in prompts]))
    assert job.run() == 0 and job.texts == dict(enumerate(prompts, 1))


@pytest.mark.parametrize(
    "content, named",
    [
        (b"sku,text\na,One\nb,Caf\xe9\n", "line 3: it is not UTF-8"),
        (b"sku,text\na,One\nb,Good, cheap\n", "line 3: it has 3 cells"),
        (b'sku,text\na,"One\nb,Two\n', "line 2: a quote"),
        (b"sku,text\na,One\na,Two\n", "also that of line 2"),
        (b"Title\nsku;Text\na;One\n", "Did you mean 'Text'"),
        (b"code,text\na,One\n", "--id names the column 'sku'"),
        (b"sku,text,text\na,One,Two\n", "two columns"),
        (b'[\n{"sku": "a", "text": "One"},\n{"sku": b}]', "line 3: it is not valid JSON"),
        (b'[{"sku": "a", "text": "One"}', "] is missing"),
        (b'```json\n{"sku": "a", "text": "One"}\n```', "line 1: it is not valid JSON"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_an_ambiguous_file_is_explained_before_anything_is_sent(job, content, named):
    job.input.write_bytes(content)
    assert job.run(*BY_SKU) == 1 and named in job.said and not job.server.requests


def test_another_encoding_is_read_once_it_is_named(job):
    job.input.write_bytes("prompt\nCafé €\n".encode("cp1252"))
    assert job.run() == 1 and "--encoding" in job.said
    assert job.run("--encoding", "cp1252") == 0 and job.texts == {1: "Café €"}


def test_a_row_with_no_prompt_fails_alone_and_a_file_with_none_is_refused(job):
    assert job.give("a", None, " ", float("nan")).run() == 1 and job.texts == {1: "a", 2: None, 3: None, 4: None}
    job.input.write_text('{"prompt": "a"}\n{"messages": [{"role": "user", "content": null}]}')
    assert job.run() == 1 and "1 of 2 done, 1 failed" in job.said
    job.input.write_text("sku,text\na,One\n")
    assert job.run() == 1 and "--template" in job.said and len(job.server.requests) == 1


def test_another_run_is_advised_only_if_it_can_help_and_an_empty_row_hides_no_other_failure(job):
    assert job.give("a", None).run() == 1 and "line 2: the row has no prompt" in job.said and "again" not in job.said
    assert job.give("a", None, "bad").run() == 1 and "It went wrong" in job.said and "command again" in job.said


def test_a_csv_output_keeps_the_rows_and_holds_no_formula(job, sheet):
    job.input.write_text("text;error\n=1+2;-1,5\nbad;@a\n;x\n")
    assert job.run("--template", "{text}") == 1
    assert cells(sheet, ";") == [
        ["text", "error", "answer_text", "answer_error"],
        ["'=1+2", "-1,5", "'=1+2", ""],
        ["bad", "'@a", "", cells(sheet, ";")[2][3]],
        ["", "x", "", "the column 'text' is empty"],
    ]
    assert "It went wrong." in cells(sheet, ";")[2][3]


def test_a_csv_output_has_the_schemas_fields_and_no_answer_to_another_request(job, sheet, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"type": "object", "properties": {"prompt": {}, "n": {}}}')
    answer = '{"prompt": ["é"], "n": -2}'
    assert job.give(answer).run("--schema", schema) == 0
    assert cells(sheet) == [["prompt", "answer_prompt", "n", "error"], [answer, '["é"]', "-2", ""]]
    assert job.run("--seed", 1, "--max-cost", 0) == 1 and cells(sheet)[1] == [answer, "", "not answered yet"]


def test_a_csv_of_somebody_elses_is_not_overwritten(job, sheet):
    sheet.write_text("mine")
    assert job.give("a").run() == 1 and sheet.read_text() == "mine" and not job.server.requests


def test_a_kill_loses_no_finished_row_of_a_csv(job, sheet):
    job.give(*"abcd").server.script(echo, echo, Exchange.hang, echo)
    with started(*job.arguments, "--concurrency", "1") as first:
        assert job.server.hanging.wait(PATIENCE)
        first.send_signal(signal.SIGKILL)
    assert job.run() == 0 and len(job.server.requests) == 5
    assert cells(sheet)[1:] == [[letter, letter, ""] for letter in "abcd"]


def test_the_stored_record_of_a_csv_still_answers_its_rows(job, sheet):
    shutil.copy(SAMPLES / "map-output-0.3.0.csv.jsonl", f"{sheet}.jsonl")
    job.input.write_text("sku;text\na;Marée\nb;=1+2\nc;\n", "utf-8")
    assert job.run(*BY_SKU, "--temperature", 0, "--seed", 7) == 1 and not job.server.requests
    assert cells(sheet, ";") == cells(SAMPLES / "map-output-0.3.0.csv", ";")


def test_pipes_and_a_cache(job, tmp_path):
    flags = [*job.arguments[4:], "--output", "-", "--cache", tmp_path / "replies.db", "--temperature", 0.5, "--seed", 7]
    for _ in range(2):
        status, lines, _ = llmbridge("map", "-", *flags, piped=b"prompt\nOne\n")
        assert (status, json.loads(lines)["text"]) == (0, "One")
    [request] = job.server.requests
    assert (request.body["temperature"], request.body["seed"]) == (0.5, 7)


def test_a_dry_run_leaves_out_what_is_answered_and_writes_nothing(job):
    job.give("a").run()
    before = job.output.read_bytes()
    status, shown, _ = llmbridge(*job.give("a", None, "walrus", "d").arguments, "--dry-run")
    assert status == 0 and all(part in shown for part in ("Rows: 4", "walrus", "Requests to send: 2", "$0.00"))
    assert job.output.read_bytes() == before and len(job.server.requests) == 1


def test_a_dry_run_counts_equal_rows_once_under_a_new_cache(job, tmp_path):
    status, shown, _ = llmbridge(*job.give("a", "a").arguments, "--dry-run", "--cache", tmp_path / "replies.db")
    assert status == 0 and "Requests to send: 1" in shown and not (tmp_path / "replies.db").exists()


@pytest.mark.parametrize("end", [b"\r", b""])
def test_answers_that_lost_their_line_feeds_are_not_taken_for_a_half_written_line(job, end):
    job.give("a", "b").run()
    job.output.write_bytes(joined := job.output.read_bytes().replace(b"\n", end))
    assert job.run() == 1 and "line feed" in job.said
    assert job.output.read_bytes() == joined and len(job.server.requests) == 2


def test_rows_go_through_a_batch(job, tmp_path, monkeypatch):
    job.give("a", None).server.script(vendor := batch_vendors.OpenAI())
    monkeypatch.setattr("time.sleep", lambda seconds: vendor.job.end())
    openai = ["-p", "openai/gpt-4.1"]
    assert job.run("--batch") == 2 and "--cache" in job.said
    assert job.run("--batch", "--cache", tmp_path / "replies.db", "--base-url", f"{job.server.url}/v1", *openai) == 1
    assert job.texts == {1: next(iter(vendor.job.requests)), 2: None}


@pytest.mark.parametrize("name", ["out.xlsx", "out.TSV", "out.parquet"])
def test_an_output_named_for_another_format_is_refused_unless_it_has_answers_to_go_on_from(job, name):
    output = job.output.with_name(name)
    assert job.give("One").run("--output", output) == 2 and "name a .csv or .jsonl file" in job.said
    assert not output.exists() and not job.server.requests
    assert job.run() == 0
    job.output.rename(output)
    assert job.run("--output", output) == 0 and len(job.server.requests) == 1
