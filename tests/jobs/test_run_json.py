"""A model's folder can be handed to others: the record of its run quotes no row."""

import json

import numpy as np
import pytest

from dask_ecoc.model import folder as model_folder
from tests.catalogue import catalogue, write_tsv

ROWS = catalogue(20, 6)
MISLABELLED = [(ROWS[-1 - n][0], f"{text} quorbel {n}") for n, (_, text) in enumerate(ROWS)]


def stored_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "rows.tsv", ROWS)
    write_tsv(tmp_path / "test.tsv", MISLABELLED)
    return tmp_path


def test_a_model_folder_holds_no_text_of_a_test_row(ecoc, folder):
    run = json.loads(ecoc("train", "rows.tsv", "--test", "test.tsv", "--out", "model", "--json").stdout)
    assert "quorbel" in run["test"]["confusions"][0]["examples"][0]
    assert b"quorbel" not in stored_in(folder / "model")
    assert json.loads((folder / "model/run.json").read_text())["test"]["confusions"]


def test_the_model_of_a_store_holds_no_text_of_a_judged_row(ecoc, folder):
    (folder / "job.toml").write_text('train = "rows.tsv"\ntest = "test.tsv"\nout = "store"\n[store]\ngate_share = 0.2')
    ecoc("run", "job.toml")
    (model,) = folder.glob("store/versions/*/model")
    assert json.loads((model / "run.json").read_text())["test"]["confusions"]
    stored = stored_in(model)
    assert not [text for _, text in ROWS + MISLABELLED if text.encode() in stored]


def test_recorded_notes_hold_no_value_of_a_skipped_or_clipped_row(ecoc, folder):
    rng = np.random.default_rng(0)
    lines = [f"c{n % 4},{n % 4 + rng.random():.3f},{rng.random():.3f}" for n in range(2000)]
    (folder / "rows.csv").write_text("\n".join(["label,a,b", *lines, "c0,0.5,4929", "c1,quorbel,1", "c1,zephwick,1"]))
    said = ecoc("train", "rows.csv", "--numeric-columns", "a,b", "--skip-bad-rows", "--out", "model").stderr
    assert "quorbel" in said and "from 4929" in said
    assert json.loads((folder / "model/run.json").read_text())["notes"] == [
        "skipped 2 bad rows",
        "1 values far outside the usual range are clipped, in column 'b'",
    ]


def test_a_report_shows_examples_only_of_rows_that_it_is_given(ecoc, folder):
    with_examples = ecoc("train", "rows.tsv", "--test", "test.tsv", "--out", "model", "--json").stdout
    (folder / "model/run.json").write_text(with_examples)  # as release 0.2.0 stored it
    ecoc("report", "model")
    page = (folder / "model.html").read_text("utf-8")
    assert "Examples need rows" in page and "quorbel" not in page
    ecoc("report", "model", "test.tsv")
    assert "quorbel" in (folder / "model.html").read_text("utf-8")


def test_a_record_that_no_run_wrote_is_passed_over(ecoc, folder):
    ecoc("train", "rows.tsv", "--out", "model")
    for content in "[1]", "3", '{"test": 1}', '{\n "seconds": 1':
        (folder / "model/run.json").write_text(content)
        assert json.loads(ecoc("inspect", "model", "--json").stdout)["run"] == {}
        ecoc("report", "model")


def test_no_task_of_training_reads_the_saved_scorers(ecoc, folder, monkeypatch):
    read, whole = [], model_folder._read_part
    monkeypatch.setattr(model_folder, "_read_part", lambda url, entry: read.append(entry["kind"]) or whole(url, entry))
    assert json.loads(ecoc("train", "rows.tsv", "--out", "model", "--json").stdout)["validation"]["rows"]
    assert "classes" in read
    assert not {"packed-profiles", "packed-scorer", "group-decoder"} & set(read)
