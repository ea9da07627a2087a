"""A missing number is kept as missing, in every format. Infinity, a word and a missing weight are bad rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_ecoc.readers.lines import HEAD_BYTES
from tests.readers.outcome import read, refusal
from tests.readers.test_binary_formats import SPARK


@pytest.mark.parametrize("number", ["1.5", "1,5"])
@pytest.mark.parametrize("cell", ["", " ", "NaN", "n/a", "#N/A", "NULL", "\\N", "<NA>", "?"])
def test_in_a_cell(file, number, cell):
    assert read(file("a.csv", f"label;x\na;{number}\nb;{cell}\n")).features == [[1.5], [None]]


def test_in_json(file):
    lines = [
        '{"label": 1, "x": null, "v": null}',
        '{"label": 1, "v": [null, 2]}',
        '{"label": 1, "x": "n/a", "v": [NaN, "NaN"]}',
        '{"label": 1, "x": 1, "v": [1, 2]}',
    ]
    assert read(file("a.jsonl", "\n".join(lines))).features == [[None] * 3, [None, None, 2], [None] * 3, [1, 1, 2]]


def test_a_named_key_may_first_appear_late(file):
    early = f'{{"label": 1, "remark": "{"x" * HEAD_BYTES}"}}\n' * 3
    path = file("a.jsonl", early + '{"label": 1, "v": [1, 2]}\n')
    assert read(path, [HEAD_BYTES, 2**26], numeric_columns=["v"]).features == [[None, None]] * 3 + [[1, 2]]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([None, [1.0, None]]),
        pa.array([None, {"type": 1, "values": [1, np.nan]}], SPARK),
        pa.array([None, {"type": 0, "size": 2, "indices": [0, 1], "values": [1, None]}], SPARK),
    ],
)
def test_in_vectors(tmp_path, column):
    pq.write_table(pa.table({"label": [1, 2], "features": column}), tmp_path / "a.parquet", row_group_size=1)
    assert read(tmp_path).features == [[None, None], [1, None]]


def test_in_an_array(tmp_path):
    np.save(tmp_path / "a.npy", [[1, np.nan]])
    assert read(tmp_path, labelled=False).features == [[1, None]]


def test_in_sparse_lines(file):
    assert read(file("a.svm", "1 1:NA 2:3 3:n/a 4:-nan\n")).features == [{1: None, 2: 3, 3: None, 4: None}]
    assert read(file("a.vw", "1 | :nan :2\n")).features == [{0: None, 1: 2}]


def test_a_row_that_lacks_all_its_numbers_keeps_its_place(file):
    assert read(file("a.csv", "x,y\n1,2\n,\n\n3,4\n"), labelled=False).features == [[1, 2], [None, None], [3, 4]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.svm", "1 1:inf"),
        ("a.svm", "1 1:nano"),
        ("a.svm", "1 1:nan:2"),
        ("a.vw", "1 | 1:inf"),
        ("a.vw", "1 nan | 1:1"),
        ("a.vw", "1 |a:nan 1:1"),
        ("a.jsonl", '{"label": 1, "x": [1]}\n{"label": 1, "x": ["many"]}'),
        ("a.csv", "label,x\na,\nb,inf\nc,1"),
    ],
)
def test_other_faults_are_bad_rows(file, name, text):
    assert read(file(name, text), skip_bad_rows=True).skipped == 1


def test_a_missing_weight_is_a_bad_row(file):
    assert "line 2: no weight" in refusal(file("a.csv", "label,x,w\na,1,n/a\n"), weight_column="w")
