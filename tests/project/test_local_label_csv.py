"""The example that labels a CSV, with a real model."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

from examples import local_model
from examples.local_model.__main__ import client_environment

from .test_local_model import TIME_TO_DOWNLOAD, started

pytestmark = TIME_TO_DOWNLOAD
EXAMPLE = Path(__file__).parents[2] / "examples" / "label_csv"


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_it_is_killed_goes_on_and_runs_again_with_no_request(tmp_path):
    path = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    with started(local_model.ollama) as server:
        environment = os.environ | path | client_environment(server)
        done = subprocess.run(["sh", EXAMPLE / "run.sh", tmp_path], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 3 <= int(re.search(r"\((\d+) were done before", done.stderr)[1]) < 12
    assert done.stderr.endswith("12 of 12 done, 0 failed, 0 tokens\n")
    labelled = rows_of(tmp_path / "labelled.csv")
    assert [row[:3] for row in labelled] == rows_of(EXAMPLE / "reviews.csv")
    assert all(row[3:] in (["positive", ""], ["negative", ""]) for row in labelled[1:])
    assert labelled == rows_of(tmp_path / "again.csv")
    assert len((tmp_path / "labelled.csv.jsonl").read_text("utf-8").splitlines()) == 12
