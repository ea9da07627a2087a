import gzip
import json
import re
import subprocess
import sys

import pytest

from dask_ecoc import load
from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.jobs.train import train
from dask_ecoc.settings.job import Job
from dask_ecoc.settings.learning import Settings
from tests.catalogue import catalogue, write_tsv


@pytest.mark.parametrize("recipe", ["grouped", "bch"])
def test_a_cluster_and_one_thread_give_the_same_model(ecoc, scheduler, runner, tmp_path, recipe):
    rows, test = (
        write_tsv(tmp_path / "rows.tsv", catalogue(500, 25)),
        write_tsv(tmp_path / "test.tsv", catalogue(501, 1, 1)),
    )
    flags = ["--recipe", recipe, "--scheduler", scheduler, "--json"]
    result = ecoc("train", rows, "--test", test, "--out", tmp_path / "two", *flags)
    metrics = json.loads(result.stdout)["test"]
    assert metrics["top1"] > 0.9 and metrics["unseen_label_rows"] == 1
    assert re.search(r"s] 100% done\n", result.stderr)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.tsv", "test.tsv", "two"]
    train(runner, Job(train=(str(rows),), out=str(tmp_path / "one"), model=Settings(recipe=recipe)))
    assert (tmp_path / "one/model.json").read_text() == (tmp_path / "two/model.json").read_text()


def test_integer_labels_come_back_exact(ecoc, scheduler, tmp_path):
    labels = [2**53 + 1, 2**53, -1]
    lines = [
        f"{label} {100 * n + 1}:1 {1000 + 10 * row + n}:0.5\n" for n, label in enumerate(labels) for row in range(20)
    ]
    (tmp_path / "rows.svm.gz").write_bytes(gzip.compress("".join(lines).encode()))
    ecoc("train", tmp_path / "rows.svm.gz", "--out", tmp_path / "model", "--scheduler", scheduler)
    assert sorted(load(tmp_path / "model").classes.tolist()) == sorted(labels)


def test_a_taxonomy_gives_its_pairs_the_closest_words(ecoc, scheduler, tmp_path):
    (tmp_path / "pairs.csv").write_text("c00003,c00020\nc00007,c00011,-1\nc00001,gone\n")
    flags = ["--recipe", "bch", "--columns", 15, "--similarity", tmp_path / "pairs.csv", "--scheduler", scheduler]
    result = ecoc("train", write_tsv(tmp_path / "rows.tsv", catalogue(32, 3)), "--out", tmp_path / "model", *flags)
    words = load(tmp_path / "model")._parts.find(ClassCode).targets(range(15))
    assert [(words[i] != words[j]).sum() for i, j in ((3, 20), (7, 11))] == [7, 15]
    assert "ignored 1 lines" in result.stderr


def test_a_bad_row_stops_the_run_and_leaves_nothing(ecoc, scheduler, tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:1\n2 2:x\n")
    result = ecoc("train", tmp_path / "rows.svm", "--out", tmp_path / "model", "--scheduler", scheduler, exit_code=2)
    assert "rows.svm, line 2" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["rows.svm"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tsv", "--out", "model"], "no such file"),
        (["rows.tsv", "--out", "."], "holds other files"),
        (["rows.tsv", "--out", "rows.tsv"], "is a file"),
        (["rows.tsv", "--out", "model", "--recipe", "tree"], "recipe: should be 'grouped' or 'bch', not 'tree'"),
        (["rows.tsv", "--out", "model", "--columns", "63"], "columns applies to the bch recipe only"),
        (["rows.tsv", "--out", "model", "--workers", "0"], "workers: should be greater than 0"),
    ],
)
def test_bad_settings_are_refused(ecoc, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "rows.tsv", catalogue(2, 2))
    assert message in ecoc("train", *arguments, exit_code=2).stderr


def test_the_demo_runs_on_a_cluster_of_its_own(tmp_path):
    done = subprocess.run([sys.executable, "-m", "dask_ecoc", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"8,952 rows: top-1 ([\d.]+)%", done.stdout)[1]) > 75
    *accepted, doubtful = done.stdout.splitlines()[-5:]
    for line, city in zip(accepted, ["New York City (US)", "Amsterdam (NL)", "Copenhagen (DK)", "Stockholm (SE)"]):
        assert line.partition(": ")[2].startswith(city) and line.endswith("accepted")
    assert doubtful.endswith("left for review")
    assert "Traceback" not in done.stderr and not list(tmp_path.iterdir())
