"""Corrected and renamed rows are just as if their files had been edited."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from dask_ecoc.dataset import shuffle
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.dataset.repeated_ids import without_repeated_ids
from dask_ecoc.errors import InputError
from dask_ecoc.readers.class_file import read_class_file
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.rename_table import read_rename_table
from dask_ecoc.settings.reading import ReadOptions
from tests.catalogue import catalogue, tagged, write_jsonl, write_tsv


def written(path, text):
    path.write_text(text)
    return str(path)


def rows_of(runner, *paths, **options):
    rows = parse(runner, list_sources(list(map(str, paths))), ReadOptions(**options))
    return [row for part in rows.parts for row in part.read().drop_columns("position").to_pylist()]


def table_of(tmp_path, text, name="rename.csv"):
    table, _ = read_rename_table(list_sources([written(tmp_path / name, text)]), ReadOptions())
    return dict(zip(*table.to_pydict().values()))


def test_the_last_row_of_an_id_is_kept_across_files_parts_and_buckets(runner, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "_BUCKET_ROWS", 50)
    rng = np.random.default_rng(0)
    rows = [(f"r{rng.integers(150)}" * (n % 9 > 0), f"c{rng.integers(3)}", f"text {n}") for n in range(300)]
    (tmp_path / "in").mkdir()

    def write(path, some):
        return written(path, "id,label,text\n" + "".join(",".join(row) + "\n" for row in some))

    write(tmp_path / "in/week-1.csv", rows[-2:])  # all replaced
    for number, first in (10, 200), (9, 100), (2, 0):
        write(tmp_path / f"in/week-{number}.csv", rows[first : first + 100])
    last = {row[0]: row for row in rows}
    edited = write(tmp_path / "edited.csv", [row for row in rows if not row[0] or last[row[0]] == row])
    assert rows_of(runner, tmp_path / "in", latest_by_id=True) == rows_of(runner, edited)
    assert runner.notes[0].endswith("week-10.csv")

    without_repeated_ids(runner, parse(runner, list_sources([str(tmp_path / "in")]), ReadOptions()).parts)
    conflicts = sum(len({row[1] for row in rows if row[0] == each}) > 1 for each in last if each)
    assert runner.notes[-1].startswith(f"{conflicts} ids come with different labels")


def test_inputs_count_in_the_order_given(runner, tmp_path):
    a, b = (written(tmp_path / f"{name}.csv", f"id,label,text\n1,{name},x\n") for name in "ab")
    assert [row["label"] for row in rows_of(runner, b, a, latest_by_id=True)] == ["a"]


def test_corrections_need_ids(ecoc, tmp_path):
    rows = write_tsv(tmp_path / "rows.tsv", catalogue(3, 3))
    assert "--id-column" in ecoc("train", rows, "--latest-by-id", "--out", tmp_path / "model", exit_code=2).stderr


def test_dense_rows_are_corrected_and_renamed(ecoc, tmp_path):
    labels = np.arange(600) % 4
    vectors = (np.random.default_rng(0).normal(size=(600, 40)) + 9 * np.eye(40)[labels]).tolist()
    for name, given in ("1", labels + 100), ("2", labels):
        pq.write_table(pa.table({"id": range(600), "label": given, "features": vectors}), tmp_path / f"{name}.parquet")
    rename = written(tmp_path / "rename.csv", "old,new\n0,7\n")
    ecoc("train", tmp_path / "*.parquet", "--latest-by-id", "--rename", rename, "--out", tmp_path / "model")
    assert dask_ecoc.load(tmp_path / "model").predict(np.array(vectors[:4])).labels[:, 0].tolist() == [7, 1, 2, 3]


def test_renamed_lists_have_each_label_once(runner, tmp_path):
    old = write_jsonl(tmp_path / "old.jsonl", [(["a", "b", "m"], "x"), ([], "y"), (["m"], "z")])
    new = write_jsonl(tmp_path / "new.jsonl", [(["m", "z"], "x"), ([], "y"), (["m"], "z")])
    rename = written(tmp_path / "rename.csv", "old,new\na,z\nb,z\n")
    assert rows_of(runner, old, multi_label=True, rename=rename) == rows_of(runner, new, multi_label=True)
    assert runner.notes == ["the rename table gives 1 of 3 rows a new label"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("r.csv", "old,new\nb,c\na,b\nc,d\nsame,same\na,b\n", {"a": "d", "b": "d", "c": "d"}),
        ("r.csv", "\ufeffNew; Old ;why\r\nNA; 007 ;merged\r\n", {"007": "NA"}),
        ("r.jsonl", '{"old": 1, "new": 2}\n', {"1": "2"}),
        ("r.csv", "old,new\n", {}),
    ],
)
def test_rename_tables(tmp_path, name, text, expected):
    assert table_of(tmp_path, text, name) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("old,new\na,b\nb,c\nc,a\n", "cycle: 'a' -> 'b' -> 'c' -> 'a'"),
        ("old,new\na,a\na,c\n", "line 3: 'a' becomes both 'a' and 'c'"),
        ("old,new\na,b\nc,\n", "line 3: no new label"),
        ("old,new\na,b\n,c\n", "line 3: [^(]*$"),
        ("", "the file is empty"),
        ("old,to\na,b\n", "no column 'new'"),
        ("a,b\nc,d\n", "no column 'old'"),
    ],
)
def test_bad_rename_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, text)


def test_a_class_file_is_renamed_too(tmp_path):
    lines = ["top,Top,", "mid,Mid,top", "only,Only,mid", "a,A,top", "b,B,top", "x,X,a", "y,Y,a"]
    path = written(tmp_path / "classes.csv", "\n".join(["label,name,parent", *lines]))
    renaming = pa.table({"old": ["a", "mid", "x", "y"], "new": ["b", "only", "z", "z"]})
    table = read_class_file(list_sources([path]), ReadOptions(), renaming)[0].to_pydict()
    assert table["label"] == ["b", "only", "top", "z"]
    assert (table["name"], table["parent"]) == (["B", "Only", "Top", "X"], [2, 2, -1, 0])


def test_train_renames_every_input_and_the_class_file(ecoc, tmp_path):
    train, validation, test = (write_tsv(tmp_path / f"{seed}.tsv", catalogue(6, 12, seed)) for seed in range(3))
    classes = written(tmp_path / "classes.csv", "label,name\nc00000,First\nc00002,Third\n")
    rename = written(tmp_path / "rename.csv", "old,new\nc00000,both\nc00001,both\n")
    others = "--validation", validation, "--test", test, "--classes", classes, "--rename", rename
    run = json.loads(ecoc("train", train, *others, "--out", tmp_path / "model", "--json").stdout)
    assert run["test"]["top1"] > 0.95
    model = dask_ecoc.load(tmp_path / "model")
    assert (len(model.classes), model.names) == (5, {"both": "First", "c00002": "Third"})


def test_evaluate_renames_the_answers_and_adds_up_merged_ones(ecoc, tmp_path):
    def split(rows):
        return [(f"{label}-{n % 2}", text) for n, (label, text) in enumerate(rows)]

    ecoc("train", write_tsv(tmp_path / "train.tsv", split(catalogue(6, 40))), "--out", tmp_path / "model")
    lines = "".join(f"c{n:05d}-{half},c{n:05d}\n" for n in range(6) for half in (0, 1))
    rename = written(tmp_path / "rename.csv", f"old,new\n{lines}")
    new = catalogue(6, 10, seed=1)
    answers = dask_ecoc.load(tmp_path / "model").predict([text for _, text in new])
    halves = [[each.startswith(label) for each in listed] for (label, _), listed in zip(new, answers.labels)]
    together = answers.probabilities[halves].sum() / len(new)
    for rows in new, split(new):
        test = write_tsv(tmp_path / "test.tsv", rows)
        metrics = json.loads(ecoc("evaluate", tmp_path / "model", test, "--rename", rename, "--json").stdout)
        assert metrics["top1"] == metrics["top10"] == 1
        assert metrics["calibration_error"] == pytest.approx(1 - together, abs=1e-4)  # since every answer is right


def test_evaluate_renames_several_labels_a_row(ecoc, tmp_path):
    ecoc("train", write_jsonl(tmp_path / "a.jsonl", tagged(12, 400)), "--multi-label", "--out", tmp_path / "model")
    rename = written(tmp_path / "rename.csv", "old,new\nc00000,x\nc00001,x\nc00002,x\nc00003,y\n")
    test = write_jsonl(tmp_path / "b.jsonl", tagged(12, 100, seed=1))
    metrics = json.loads(ecoc("evaluate", tmp_path / "model", test, "--rename", rename, "--json").stdout)
    assert metrics["unseen_labels"] == 0
    assert 0.95 < metrics["micro_f1"] <= 1 and metrics["recall_at_10"] == 1
