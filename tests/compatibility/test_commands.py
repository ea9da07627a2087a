"""The commands that use a model, the files that they write, and where their work runs."""

import csv
import json
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from tests.compatibility.inputs import CLASSES, IDS, LABELS, NUMBERS, ROWS, write_inputs


@pytest.fixture(scope="module")
def model(ecoc, scheduler, tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("trained"))
    ecoc("train", folder / "text.csv", "--out", folder / "model", "--scheduler", scheduler)
    return folder / "model"


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def assert_answers(rows, top):
    assert [list(row)[:3] for row in rows] == [["id", "labels", "probabilities"]] * ROWS
    assert [(row["id"], row["labels"][0]) for row in rows] == list(zip(IDS, LABELS))
    for row in rows:
        assert len(row["labels"]) == len(row["probabilities"]) == top
        assert row["probabilities"] == sorted(row["probabilities"], reverse=True)


def test_predictions_as_json_lines(shell, model):
    shell(f"predict {model} text.csv --out answers.jsonl")
    assert_answers(read_lines("answers.jsonl"), top=len(CLASSES))


@pytest.mark.parametrize(("out", "file"), [("a.parquet", "a.parquet"), ("parts/", "parts/part-000000.parquet")])
def test_predictions_as_parquet(shell, model, out, file):
    shell(f"predict {model} text.csv --out {out} --top 2")
    table = pq.read_table(file)
    assert table.schema.types[:3] == [pa.string(), pa.list_(pa.string()), pa.list_(pa.float32())]
    assert_answers(table.to_pylist(), top=2)


def test_predictions_as_csv(shell, model):
    shell(f"predict {model} text.csv more.csv --out answers.csv --top 2")
    header, *rows = csv.reader(Path("answers.csv").read_text("utf-8").splitlines())
    assert header[:5] == ["id", "label_1", "probability_1", "label_2", "probability_2"]
    assert [row[1] for row in rows] == LABELS * 2
    assert all(1 >= float(row[2]) >= float(row[4]) >= 0 for row in rows)


def test_integer_labels_stay_integers_and_rows_without_ids_get_none(shell, cluster):
    shell(f"train dense.npy --out model {cluster}")
    shell("predict model dense.npy --out answers.parquet --top 1")
    table = pq.read_table("answers.parquet")
    assert table.column_names[:2] == ["labels", "probabilities"]
    assert table["labels"].to_pylist() == NUMBERS[:, None].tolist()


def test_an_uncertain_row_gets_no_labels(shell, model):
    Path("new.csv").write_text("text\npan red\nzzz\n")
    shell(f"predict {model} new.csv --out answers.jsonl --top 1 --min-probability 0.7")
    assert [row["labels"] for row in read_lines("answers.jsonl")] == [["pans"], []]


def test_the_report_goes_beside_the_model(shell, model):
    shell(f"report {model}")
    assert "<html" in model.with_suffix(".html").read_text("utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "--version",
        "-h",
        "inspect text.csv",
        "inspect MODEL",
        "inspect MODEL --format csv --workers 1 --memory-limit 2GB --work scratch",  # none has any effect
        "evaluate MODEL test.csv --bounds",
        "advise dense.npy --try 8",
    ],
)
def test_results_in_words_go_to_standard_output(shell, model, line):
    assert shell(line.replace("MODEL", str(model))).strip()


def test_every_command_works_on_a_given_cluster(shell, model, cluster):
    where = f"{cluster} --work scratch"
    for line in (f"evaluate {model} text.csv", "inspect text.csv", "advise dense.npy --try 8"):
        assert json.loads(shell(f"{line} --json {where}"))["rows"] == ROWS
    shell(f"predict {model} text.csv --out answers.jsonl {where}")
    assert_answers(read_lines("answers.jsonl"), top=len(CLASSES))
    shell(f"report {model} text.csv --out page.htm {where}")
    assert "<html" in Path("page.htm").read_text("utf-8")


def test_training_on_a_local_cluster_from_a_process_of_its_own(here):
    line = "train dense.npy --out model --workers 1 --memory-limit 2GB --json"
    done = subprocess.run([sys.executable, "-m", "dask_ecoc", *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["validation"]["top1"] > 0.8


def test_the_ecoc_program_is_installed():
    (script,) = entry_points(group="console_scripts", name="ecoc")
    assert callable(script.load())


def test_the_demo_keeps_its_data_and_model(shell, cluster):
    shell(f"demo --keep kept {cluster}")
    assert {"cities.train.tsv.gz", "cities.test.tsv.gz"} <= {path.name for path in Path("kept").iterdir()}
    assert len(dask_ecoc.load("kept/model").classes) > 1000
