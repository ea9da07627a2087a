"""Rows with several labels, in every format."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_ecoc.readers.limits import MAX_LABELS_A_ROW
from tests.readers.outcome import read, refusal

EXPECTED = [["1", "12"], [], ["3"]]
TEXTS = {
    "a.jsonl": '{"labels": [12, 1, 12], "text": "a"}\n{"text": "b"}\n{"labels": 3, "text": "c"}\n',
    "b.jsonl": '{"label": ["12", null, "1"], "text": "a"}\n{"label": [], "text": "b"}\n{"label": "3", "text": "c"}\n',
    "a.json": '[{"labels": [12, 1], "text": "a"}, {"labels": null, "text": "b"}, {"labels": [3.0], "text": "c"}]',
    "a.libsvm": "12,1,12 1:1\n 2:1\n3, 1:1\n",
    "a.xmc": "3 3 13\n12, 1 1:1\n2:1\n3 1:1\n",
    "a.vw": "12,1 2.5 'x |f a\n|f b\n3 |f c\n",
    "a.txt": "__label__12 a __label__1 __label__12\nb\n__label__3 c\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats(tmp_path, name):
    path = tmp_path / name
    path.write_text(TEXTS[name])
    assert read(path, multi_label=True).labels == EXPECTED
    assert "--multi-label" in refusal(path)


@pytest.mark.parametrize("kind", [pa.list_(pa.int8()), pa.large_list(pa.float64()), pa.list_(pa.string())])
def test_parquet(tmp_path, kind):
    labels = pa.array([[12, None, 1, 12], None, [3]]).cast(kind)
    pq.write_table(pa.table({"labels": labels, "text": ["a", "b", "c"]}), path := tmp_path / "a.parquet")
    outcome = read(path, multi_label=True)
    assert outcome.labels == EXPECTED
    assert outcome.report.integer_labels == (kind.value_type != pa.string())


def test_a_numpy_matrix_of_labels(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones((3, 2)))
    marks = np.zeros((3, 13), bool)
    marks[[0, 0, 2], [1, 12, 3]] = True
    np.save(tmp_path / "a.labels.npy", marks)
    assert read(path, multi_label=True).labels == EXPECTED
    np.save(tmp_path / "a.labels.npy", 2 * marks)
    assert "only 0 and 1" in refusal(path, multi_label=True)


def cell(tmp_path, *texts):
    with (path := tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["labels", "text"], *([text, "a"] for text in texts)])
    return path


@pytest.mark.parametrize(
    ("text", "separator", "labels"),
    [
        ("pans; lids ;;pans;", ";", ["lids", "pans"]),
        ("pans\r\nlids", "\\n", ["lids", "pans"]),
        ("[null]", None, []),
        ("['a', None, nan, 'null']", None, ["a", "null"]),
        ('c("a", "b")', None, ["a", "b"]),
        ("character(0)", ",", []),
        ('{lids,"pots, large",NULL}', None, ["lids", "pots, large"]),
        ("array(['a', 'b'], dtype=object)", ",", ["a", "b"]),
        ("frozenset({'a', 'b'})", None, ["a", "b"]),
        ("WrappedArray(a, b)", ",", ["a", "b"]),
        ("[u'a', u'b']", ",", ["a", "b"]),
        ("pans, lids", ",", ["lids", "pans"]),
        ("pans  lids", "space", ["lids", "pans"]),
        ("pots, pans || lids", "||", ["lids", "pots, pans"]),
        ("", ";", []),
        ("steel pans", None, ["steel pans"]),
        ("[draft]", None, ["[draft]"]),
        (str(["pots, pans", "chef's"]), None, ["chef's", "pots, pans"]),
        (str(["pots, pans", "lids"]), ",", ["lids", "pots, pans"]),
        (str(np.array(["pans", "lids"])), None, ["lids", "pans"]),
        (str(list(np.array(["pans", "lids"]))), None, ["lids", "pans"]),
        (json.dumps(["pâté 🥘", "a/b"]), None, ["a/b", "pâté 🥘"]),
        ("('pans',)", None, ["pans"]),
        ("[12, 3]", None, ["12", "3"]),
        ("[]", None, []),
        ('{pans,"glass lids"}', ",", ["glass lids", "pans"]),
    ],
)
def test_cells(tmp_path, text, separator, labels):
    assert read(cell(tmp_path, text), multi_label=True, label_separator=separator).labels == [labels]


def test_a_cell_that_may_hold_several_labels_needs_a_separator(tmp_path):
    path = cell(tmp_path, "pans;lids")
    assert "--label-separator ';'" in refusal(path, multi_label=True)
    assert "--multi-label" in refusal(path, label_separator=";")
    assert read(path, label_separator=";", first_label=True).labels == ["pans"]
    assert read(path).labels == ["pans;lids"]


def test_limits(tmp_path):
    path = tmp_path / "a.jsonl"
    rows = [list(range(MAX_LABELS_A_ROW)) * 2, list(range(MAX_LABELS_A_ROW + 1)), ["x" * 1001]]
    path.write_text("".join(json.dumps({"labels": labels, "text": "a"}) + "\n" for labels in rows))
    assert "line 2: 1,001 labels are above the limit" in refusal(path, [4000], multi_label=True)
    outcome = read(path, sizes=[1 << 20], multi_label=True, skip_bad_rows=True)
    assert (list(map(len, outcome.labels)), outcome.skipped) == ([MAX_LABELS_A_ROW], 2)


MARKS = [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
INDICATORS = {
    "a.parquet": lambda path, lists: pq.write_table(pa.table({"labels": lists, "text": ["a"] * len(lists)}), path),
    "a.jsonl": lambda path, lists: path.write_text(
        "\n".join(json.dumps({"labels": each, "text": "a"}) for each in lists)
    ),
    "a.csv": lambda path, lists: path.write_text("labels,text\n" + "".join(f'"{each}",a\n' for each in lists)),
    "numpy.csv": lambda path, lists: path.write_text(
        "labels,text\n" + "".join(f"{np.array(each)},a\n" for each in lists)
    ),
}


@pytest.mark.parametrize("kind", [int, float, bool])
@pytest.mark.parametrize("name", INDICATORS)
def test_lists_of_zeros_and_ones_are_indicators(tmp_path, name, kind):
    INDICATORS[name](path := tmp_path / name, [list(map(kind, each)) for each in MARKS])
    outcome = read(path, [9, 2**20], multi_label=True)
    assert (outcome.labels, outcome.report.integer_labels) == ([["1", "2"], ["0"], []], True)


@pytest.mark.parametrize("cells", [("{f,t,f}", "{t,t,f}"), ("c(FALSE, TRUE, FALSE)", "c(TRUE, TRUE, FALSE)")])
def test_indicators_of_postgres_and_r(tmp_path, cells):
    assert read(cell(tmp_path, *cells), multi_label=True).labels == [["1"], ["0", "1"]]


def test_a_gap_in_a_column_of_indicators_is_a_bad_row(file):
    path = file("a.csv", "text,pans,lids,pots\na,1,0,0\nb,0,1,\n")
    assert "line 3: column 'pots' is not 0 or 1" in refusal(path, multi_label=True)


def test_the_labels_0_and_1_are_no_indicators(tmp_path):
    INDICATORS["a.jsonl"](path := tmp_path / "a.jsonl", [[0, 1], [1, 0]])
    assert read(path, multi_label=True).labels == [["0", "1"]] * 2


def test_columns_of_zeros_and_ones_are_indicators(file):
    path = file("a.csv", "text,Pans,Lids,size\na,1,1,2\nb,0,0,1\nc,0,1,0\n")
    outcome = read(path, multi_label=True)
    assert outcome.labels == [["Lids", "Pans"], [], ["Lids"]]
    assert "the columns of 0 and 1: 'Pans', 'Lids'" in outcome.warnings[0]
    assert "no column 'label'" in refusal(path)


@pytest.mark.parametrize(
    ("separator", "cells", "labels"),
    [
        (";", ["[Other]", "[Other];Pans", "[12]"], [["[Other]"], ["Pans", "[Other]"], ["[12]"]]),
        (",", ["[Other]", "[Other],[Misc]"], [["[Other]"], ["[Misc]", "[Other]"]]),
        (",", ["[Pans]", "[Pans, [Other]]"], [["Pans"], ["Pans", "[Other]"]]),
        (
            ",",
            ['{Lids,"Pots, large"}', '{"a \\"b\\" {c}"}', "{[x]}"],
            [["Lids", "Pots, large"], ['a "b" {c}'], ["[x]"]],
        ),
        (",", ['Lids,"Pots, large"', "chef's,baker's"], [["Lids", "Pots, large"], ["baker's", "chef's"]]),
    ],
)
def test_a_label_is_the_same_alone_and_among_others(tmp_path, separator, cells, labels):
    assert read(cell(tmp_path, *cells), multi_label=True, label_separator=separator).labels == labels


def test_labels_that_touch_the_bar_are_not_taken_for_a_tag(tmp_path):
    (path := tmp_path / "a.vw").write_text("1,2|f a\n")
    assert "touches the bar" in refusal(path, multi_label=True)


def test_a_list_of_objects_is_not_split(tmp_path):
    path = cell(tmp_path, "[{'id': 1, 'name': 'a'}]")
    assert "holds objects" in refusal(path, multi_label=True, label_separator=",")
