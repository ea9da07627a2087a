"""Users' own files, through train, predict, evaluate and inspect."""

import csv
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from dask_ecoc.jobs import predict as decode
from tests.catalogue import catalogue
from tests.readers.outcome import SAMPLES

AWKWARD = ["=1+1", "@SUM(A1)", "+x", "-5", "007", "7", "NA", 'a,"b"\nc', "<b>é</b>"]
NAMES = {f"c{number:05d}": label for number, label in enumerate(AWKWARD)}
COLUMNS = ["--label-column", "category", "--text-columns", "title", "--categorical-columns", "brand"]
COLUMNS += ["--numeric-columns", "price", "--weight-column", "sales", "--id-column", "sku"]
TEST = [(NAMES.get(label, label), text) for label, text in catalogue(40, 1, seed=1)]


def write_csv(path, header, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("catalogue")


@pytest.fixture(scope="module")
def products(folder):
    """In another order and separator than in training, and without weights."""
    rows = [("1,5", "Acme", text, f"={n}" if n == 0 else f"{n:03d}", label) for n, (label, text) in enumerate(TEST)]
    return write_csv(folder / "new.csv", ["price", "brand", "title", "sku", "category"], rows, delimiter=";")


@pytest.fixture(scope="module")
def model(ecoc, scheduler, folder, products):
    rows = [
        (n, NAMES.get(label, label), text, "Acme", 1 + n % 2, 1) for n, (label, text) in enumerate(catalogue(40, 6))
    ]
    rows += [(999, "unsold", "never bought", "Acme", 1, 0)]
    train = write_csv(folder / "products.csv", ["SKU", "Category", "Title", "Brand", "Price", "Sales"], rows)
    ecoc("train", train, "--test", products, "--out", folder / "model", "--scheduler", scheduler, *COLUMNS)
    return folder / "model"


def test_labels_and_ids_are_exact_in_json_lines_and_parquet(ecoc, model, products, tmp_path):
    for out in ("out.jsonl", "out.parquet", "parts"):
        assert "wrote 40 rows" in ecoc("predict", model, products, "--out", tmp_path / out, "--top", 3).stdout
    rows = read_jsonl(tmp_path / "out.jsonl")
    assert [row["labels"][0] for row in rows[:9]] == AWKWARD
    assert [row["id"] for row in rows[:2]] == ["=0", "001"]
    assert all(row["probabilities"] == sorted(row["probabilities"], reverse=True) for row in rows)
    for out in ("out.parquet", "parts"):
        table = pq.read_table(tmp_path / out)
        assert table["labels"].to_pylist() == [row["labels"] for row in rows]
        assert table["probabilities"][0].as_py() == pytest.approx(rows[0]["probabilities"])


def test_no_csv_cell_is_a_formula(ecoc, model, products, tmp_path):
    ecoc("predict", model, products, "--out", tmp_path / "out.csv", "--top", 2)
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "label_1", "probability_1", "label_2", "probability_2"]
    assert [row[1] for row in rows[:9]] == ["'=1+1", "'@SUM(A1)", "'+x", *AWKWARD[3:]]
    assert rows[0][0] == "'=0"


def test_rows_need_no_label_weight_or_id_but_every_feature(ecoc, model, tmp_path):
    bare, out = write_csv(tmp_path / "a.csv", ["title", "brand", "price"], [(TEST[0][1], "", 1)]), tmp_path / "o.jsonl"
    ecoc("predict", model, bare, "--out", out, "--top", 1)
    assert [(list(row), row["labels"]) for row in read_jsonl(out)] == [(["labels", "probabilities"], ["=1+1"])]
    assert "no column 'skew'" in ecoc("predict", model, bare, "--out", out, "--id-column", "skew", exit_code=2).stderr
    assert "no column 'category'" in ecoc("evaluate", model, bare, exit_code=2).stderr
    write_csv(bare, ["title", "brand"], [("pan", "")])
    assert "no column 'Price'" in ecoc("predict", model, bare, "--out", out, exit_code=2).stderr


def test_order_holds_across_files_workers_and_pieces(ecoc, model, products, scheduler, tmp_path, monkeypatch):
    one, two = tmp_path / "one.jsonl", tmp_path / "two.jsonl"
    first = write_csv(tmp_path / "z.csv", ["sku", "title", "brand", "price"], [("z", "pan", "", 1)])
    ecoc("predict", model, first, products, "--out", one, "--top", 99, "--scheduler", scheduler, "--work", tmp_path)
    monkeypatch.setattr(decode, "_ANSWERS_A_FILE", 300)
    ecoc("predict", model, first, products, "--out", two, "--top", 99)
    assert [row["id"] for row in read_jsonl(one)] == ["z", "=0", *(f"{n:03d}" for n in range(1, 40))]
    assert read_jsonl(one) == read_jsonl(two)
    assert len(set(read_jsonl(one)[0]["labels"])) == 40  # every class but the one of weight 0


def test_uncertain_rows_are_left_unanswered(ecoc, model, tmp_path):
    path = write_csv(tmp_path / "a.csv", ["title", "brand", "price"], [("qq", "", 1), (TEST[0][1], "Acme", 1)])
    for out in ("out.jsonl", "out.csv"):
        said = ecoc("predict", model, path, "--out", tmp_path / out, "--top", 1, "--min-probability", 0.7).stdout
        assert "1 left unanswered" in said
    assert [row["labels"] for row in read_jsonl(tmp_path / "out.jsonl")] == [[], ["=1+1"]]
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == ","


def test_bad_rows_stop_a_run_unless_they_are_skipped(ecoc, model, tmp_path):
    rows = [("a", "pan", "", 1), ("b", "lid", "", "cheap"), ("c", "wok", "", 2)]
    path, out = write_csv(tmp_path / "a.csv", ["sku", "title", "brand", "price"], rows), tmp_path / "out.jsonl"
    assert "a.csv, line 3: column 'price'" in ecoc("predict", model, path, "--out", out, exit_code=2).stderr
    assert not out.exists()
    said = ecoc("predict", model, path, "--out", out, "--skip-bad-rows").stderr
    assert "skipped 1 bad row" in said
    assert "a.csv, line 3" in said
    assert [row["id"] for row in read_jsonl(out)] == ["a", "c"]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--out", "out.xlsx"], ".parquet, .csv, .jsonl"),
        (["--out", "out.csv", "--out-format", "jsonl"], "is for --out -"),
        (["--out", "new.csv"], "would overwrite the input"),
        (["--out", "model"], "holds other files"),
        (["--out", "out.csv", "--top", "0"], "--top"),
        (["--out", "out.csv", "--top", "10001"], "--top"),
        (["--out", "out.csv", "--min-probability", "nan"], "--min-probability"),
        (["--out", "out.csv", "--weight-column", "price"], "is for training"),
    ],
)
def test_refusals(ecoc, model, products, folder, monkeypatch, arguments, phrase):
    monkeypatch.chdir(folder)
    assert phrase in ecoc("predict", model, products, *arguments, exit_code=2).stderr


def test_evaluate_agrees_with_predict_and_with_training(ecoc, model, products, tmp_path):
    ecoc("predict", model, products, "--out", tmp_path / "out.jsonl")
    hits = [row["labels"][0] == label for row, (label, _) in zip(read_jsonl(tmp_path / "out.jsonl"), TEST)]
    metrics = json.loads(ecoc("evaluate", model, products, "--json").stdout)
    facts = json.loads(ecoc("inspect", model, "--json").stdout)
    assert metrics["top1"] == facts["run"]["test"]["top1"] == sum(hits) / 40 > 0.9
    assert (metrics["rows"], facts["rows"], facts["classes"]) == (40, 240, 40)
    assert "classes: 40" in ecoc("inspect", model).stdout


def test_unseen_labels_and_features_are_counted_and_integers_stay_integers(ecoc, scheduler, tmp_path):
    model, test = tmp_path / "model", SAMPLES / "svm_wider_test.svm"
    ecoc("train", SAMPLES / "svm_zero_based_train.svm", "--out", model, "--scheduler", scheduler)
    metrics = json.loads(ecoc("evaluate", model, test, "--json").stdout)
    assert [metrics[key] for key in ("rows", "top10", "unseen_label_rows", "unseen_features")] == [2, 0.5, 1, 1]
    ecoc("predict", model, test, "--out", tmp_path / "out.jsonl")
    assert (
        sorted(read_jsonl(tmp_path / "out.jsonl")[0]["labels"]) == dask_ecoc.load(model).classes.tolist() == [0, 1, 2]
    )
    assert "text" in ecoc("evaluate", model, SAMPLES / "ft_plain.txt", exit_code=2).stderr


def test_inspect_an_input(ecoc):
    facts = json.loads(ecoc("inspect", SAMPLES / "csv_title_case.csv", "--json").stdout)
    assert (facts["rows"], facts["classes"], facts["columns"]["text_columns"]) == (3, 2, ["Text"])
    assert "no rows" in ecoc("inspect", SAMPLES / "svm_empty.svm", exit_code=2).stderr


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "dask_ecoc", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "click" in modules
    assert not modules & {"dask", "distributed", "numba", "galois", "numpy", "pyarrow", "sklearn"}


def test_predicting_starts_no_cluster(model, products, tmp_path):
    modules = imported_by("predict", model, products, "--out", tmp_path / "out.csv")
    assert "numba" in modules
    assert not modules & {"distributed", "galois", "vowpalwabbit", "sklearn"}


def test_bytes_and_nested_nan_are_written_as_valid_text(ecoc, tmp_path):
    dask_ecoc.ECOCClassifier().fit(["red pan", "pan", "glass lid", "lid"], [0, 0, 1, 1]).save(tmp_path / "model")
    columns = {"text": ["pan", "lid"], "key": [b"\xff\x00", b"ab"], "sizes": [[float("nan"), 1.0], None]}
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    command = "predict", tmp_path / "model", tmp_path / "rows.parquet", "--keep-columns", "key,sizes", "--out", "-"
    lines = map(json.loads, ecoc(*command).stdout.splitlines())
    assert [(row["key"], row["sizes"]) for row in lines] == [("ff00", [None, 1.0]), ("ab", None)]
    rows = csv.DictReader(ecoc(*command, "--out-format", "csv").stdout.splitlines())
    assert [(row["key"], row["sizes"]) for row in rows] == [("ff00", "[null, 1.0]"), ("ab", "")]


def test_a_kept_time_that_python_lacks_is_shown_or_refused(ecoc, model, tmp_path):
    times = pa.array([2**62], pa.timestamp("us"))
    rows = {
        "title": ["pan"],
        "brand": ["Acme"],
        "price": [1],
        "at": times,
        "all": pa.ListArray.from_arrays([0, 1], times),
    }
    pq.write_table(pa.table(rows), path := tmp_path / "rows.parquet")
    assert "1 of 1 rows are shown" in ecoc("predict", model, path, "--keep-columns", "at").stdout
    for out in ([], ["--out", "-"], ["--out", tmp_path / "out.csv"]):
        assert "NAME.parquet" in ecoc("predict", model, path, "--keep-columns", "all", *out, exit_code=2).stderr
    ecoc("predict", model, path, "--keep-columns", "all", "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["all"].chunk(0).flatten() == times
