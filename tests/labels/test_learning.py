"""Several labels a row, from the command line."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from dask_ecoc.recipes.grouped import steps
from tests.catalogue import tagged, write_jsonl
from tests.class_files import write_class_file
from tests.encoders.models import MINI_LM

TRAIN, TEST = tagged(60, 900), tagged(60, 200, seed=1)


@pytest.fixture
def trained(ecoc, tmp_path):
    """Trains on rows, or on a file, and gives the record of the run."""

    def train(rows, test, *flags):
        if isinstance(rows, list):
            rows, test = write_jsonl(tmp_path / "train.jsonl", rows), write_jsonl(tmp_path / "test.jsonl", test)
        done = ecoc("train", rows, "--multi-label", "--test", test, "--out", tmp_path / "model", "--json", *flags)
        return json.loads(done.stdout)

    return train


@pytest.fixture(scope="module")
def folder(ecoc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    write_jsonl(folder / "test.jsonl", TEST)
    unlabelled = [([], f"nothing of note {n}") for n in range(40)]
    ecoc("train", write_jsonl(folder / "train.jsonl", TRAIN + unlabelled), "--multi-label", "--out", folder / "model")
    return folder


def test_each_label_has_its_own_probability(folder):
    labels, text = next(row for row in TEST if len(row[0]) == 3)
    answers = dask_ecoc.load(folder / "model").predict([text, "nothing of note"], top=4)
    assert sorted(answers.labels[0, :3]) == labels
    assert answers.probabilities[0, 2] > 0.7 > 0.2 > answers.probabilities[0, 3]
    assert answers.probabilities[1, 0] < 0.2


def test_evaluate_inspect_and_report(ecoc, folder):
    metrics = json.loads(ecoc("evaluate", folder / "model", folder / "test.jsonl", "--json", "--bounds").stdout)
    assert metrics["top1"] == metrics["precision_at_1"] > 0.98
    assert metrics["micro_f1"] > 0.97
    assert metrics["calibration_error"] < 0.04
    assert metrics["threshold"] == dask_ecoc.load(folder / "model").threshold
    assert "propensity-scored precision" in ecoc("evaluate", folder / "model", folder / "test.jsonl").stdout
    facts = json.loads(ecoc("inspect", folder / "train.jsonl", "--multi-label", "--json").stdout)
    mean = sum(len(labels) for labels, _ in TRAIN) / 940
    assert facts["labels_a_row"] == {"least": 0, "mean": pytest.approx(mean), "most": 4}
    assert (facts["rows"], facts["classes"], facts["rows_without_labels"]) == (940, 60, 40)
    ecoc("report", folder / "model")
    assert "nDCG" in (folder / "model.html").read_text()


def test_the_threshold_applies_to_each_label(ecoc, folder, tmp_path):
    out = tmp_path / "answers.csv"
    ecoc("predict", folder / "model", folder / "test.jsonl", "--top", 5, "--min-probability", 0.5, "--out", out)
    header, *rows = csv.reader(out.read_text().splitlines())
    assert {len(row) for row in rows} == {len(header)}
    assert np.mean([sorted(filter(None, row[::2])) == labels for row, (labels, _) in zip(rows, TEST)]) > 0.9


def test_a_cluster_gives_the_same_model(ecoc, folder, scheduler, tmp_path):
    ecoc("train", folder / "train.jsonl", "--multi-label", "--scheduler", scheduler, "--out", tmp_path / "model")
    assert (tmp_path / "model/model.json").read_text() == (folder / "model/model.json").read_text()


@pytest.mark.parametrize("flags", [[], ["--partitions", 4], ["--no-quantise"]])
def test_more_labels_than_words(trained, monkeypatch, flags):
    monkeypatch.setattr(steps, "_PARTITIONS_A_SEGMENT_TASK", 2)  # so that few partitions have weights to merge
    assert trained(tagged(1200, 4000), tagged(1200, 200, seed=1), *flags)["test"]["micro_f1"] > 0.9


def test_more_labels_in_a_row_than_a_shortlist_has(trained):
    def rows(count):
        return [([f"{n % 3}-{m}" for m in range(90)], f"{['red', 'green', 'blue'][n % 3]} {n}") for n in range(count)]

    assert trained(rows(150), rows(9))["test"]["micro_f1"] > 0.98


def test_max_size(trained, tmp_path):
    run = trained(TRAIN, TEST, "--max-size", "150KB")
    assert sum(path.stat().st_size for path in (tmp_path / "model").iterdir()) <= 150_000
    assert any("max_size cut" in note for note in run["notes"])
    assert run["test"]["micro_f1"] > 0.85


def test_a_class_file_gives_labels_that_no_row_has(ecoc, trained, tmp_path):
    classes = write_class_file(tmp_path / "classes.tsv", 64)
    test = tagged(range(60, 64), 40, seed=2, most=2)
    assert trained(TRAIN, test, "--classes", classes)["test"]["recall_at_3"] > 0.8
    ecoc("train", "--classes", classes, "--multi-label", "--out", tmp_path / "alone")
    alone = json.loads(ecoc("evaluate", tmp_path / "alone", tmp_path / "test.jsonl", "--json").stdout)
    assert alone["recall_at_3"] > 0.9


def test_an_encoder(trained):
    fruits = ["apple", "pear", "plum", "grape", "cherry", "lemon", "peach", "melon", "banana", "mango"]
    vehicles = ["car", "bus", "truck", "van", "tram", "taxi", "jeep", "tractor", "motorcycle", "limousine"]
    animals = ["dog", "cat", "horse", "cow", "sheep", "lion", "rabbit", "wolf", "zebra", "giraffe"]
    fruits += ["apricot", "papaya", "raspberry", "pineapple"]
    vehicles += ["lorry", "sedan", "minibus", "scooter"]
    animals += ["elephant", "fox", "goat", "tiger"]
    words = {"fruit": fruits, "vehicle": vehicles, "animal": animals}

    def rows(some):
        pairs = [("fruit", "vehicle"), ("fruit", "animal"), ("vehicle", "animal")]
        return [([a, b], f"{x} and {y}") for a, b in pairs for x in words[a][some] for y in words[b][some]]

    assert trained(rows(slice(8)), rows(slice(8, None)), "--encoder", MINI_LM)["test"]["precision_at_1"] > 0.9


def write_vectors(path, labels, rows, seed):
    rng = np.random.default_rng(seed)
    directions = np.random.default_rng(0).normal(size=(labels, 96))
    own = [rng.choice(labels, rng.integers(4), replace=False) for _ in range(rows)]
    features = [directions[each].sum(axis=0) + rng.normal(0, 0.3, 96) for each in own]
    pq.write_table(pa.table({"labels": own, "features": features}), path)
    return path


@pytest.mark.parametrize(
    ("labels", "rows", "flags", "part"),
    [
        (30, 800, [], "label-decoder"),
        (30, 800, ["--compress", 64], "fitted-label-decoder"),
        (1100, 12_000, [], "fitted-label-decoder"),
        (1100, 12_000, ["--max-size", "250KB"], "fitted-label-decoder"),
    ],
)
def test_dense_rows(trained, scheduler, tmp_path, labels, rows, flags, part):
    train, test = (write_vectors(tmp_path / f"{n}.parquet", labels, count, n) for n, count in ((1, rows), (2, 300)))
    metrics = trained(train, test, *flags, "--scheduler", scheduler)["test"]
    assert metrics["micro_f1"] > 0.8
    assert metrics["calibration_error"] < 0.05
    assert part in [each["kind"] for each in json.loads((tmp_path / "model/model.json").read_text())["parts"]]
    if "--max-size" in flags:
        assert sum(path.stat().st_size for path in (tmp_path / "model").iterdir()) <= 250_000


def test_a_handful_of_rows(trained):
    rows = [(["a", "b"], "red pan"), (["b"], "blue pan"), (["a", "c"], "red lid"), (["c"], "green lid")]
    assert trained(rows, rows)["test"]["precision_at_1"] == 1


def test_validation_rows_of_the_users_own(trained, tmp_path):
    validation = [([*labels, "unheard of"], text) for labels, text in tagged(60, 200, seed=3)]
    run = trained(TRAIN, TEST, "--validation", write_jsonl(tmp_path / "validation.jsonl", validation))
    assert run["test"]["micro_f1"] > 0.95


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (TRAIN[:50], ["--recipe", "bch"], "cannot learn several labels"),
        (TRAIN[:50], ["--compress", "auto"], "give a dimension"),
        (TRAIN[:50], ["--first-label"], "cannot go with first_label"),
        ([([], "a"), ([], "b")], [], "no row with a label"),
    ],
)
def test_refusals(ecoc, tmp_path, rows, flags, message):
    path = write_jsonl(tmp_path / "a.jsonl", rows)
    assert message in ecoc("train", path, "--multi-label", *flags, "--out", tmp_path / "model", exit_code=2).stderr


def test_validation_rows_without_labels_are_refused(ecoc, folder, tmp_path):
    validation = write_jsonl(tmp_path / "v.jsonl", [([], text) for _, text in TEST])
    flags = "--multi-label", "--validation", validation, "--out", tmp_path / "model"
    assert "no validation row has a label" in ecoc("train", folder / "train.jsonl", *flags, exit_code=2).stderr
