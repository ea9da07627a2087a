import gzip
import tracemalloc

import numpy as np
import pytest

from dask_ecoc.readers.limits import MAX_COLUMNS, MAX_DENSE_WIDTH, MAX_INDEX, MAX_LABEL_LENGTH, MAX_LINE_LENGTH
from tests.readers.outcome import read, refusal

WHOLE = (2**26,)


@pytest.mark.parametrize(
    ("name", "start", "piece"),
    [("a.svm.gz", b"1 1:1\n1 ", b"1:1 "), ("a.csv.gz", b'label,text\na,"', b"x" * 999 + b"\n")],
    ids=["line", "quoted field"],
)
def test_an_endless_row_is_refused_in_bounded_memory(file, name, start, piece):
    megabyte = gzip.compress(piece * (2**20 // len(piece)))
    path = file(name, gzip.compress(start) + megabyte * 2000)
    tracemalloc.start()
    try:
        message = refusal(path, WHOLE, skip_bad_rows=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "line 2" in message
    assert str(MAX_LINE_LENGTH) in message
    assert peak < 12 * MAX_LINE_LENGTH


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("a.csv", "label,text\n{},x\n"),
        ("a.svm", "{} 1:1\n"),
        ("a.vw", "{} | x\n"),
        ("a.txt", "__label__{} x\n"),
        ("a.jsonl", '{{"label": {}, "text": "x"}}\n'),
    ],
)
def test_label_length(file, name, layout):
    longest = "7" * MAX_LABEL_LENGTH
    assert read(file(name, layout.format(longest)), WHOLE).labels == [longest]
    assert f"limit of {MAX_LABEL_LENGTH}" in refusal(file(name, layout.format(longest + "7")), WHOLE)


@pytest.mark.parametrize(
    ("name", "layout"), [("a.svm", "1 {}:1\n"), ("a.jsonl", '{{"label": 1, "indices": [{}], "values": [1]}}\n')]
)
def test_feature_index(file, name, layout):
    assert read(file(name, layout.format(MAX_INDEX))).features == [{MAX_INDEX: 1}]
    for index in (MAX_INDEX + 1, 2**64 - 1):
        path = file(name, layout.format(index))
        assert f"limit of {MAX_INDEX}" in refusal(path)
        assert min(read(path, hash_features=True).features[0]) > MAX_INDEX


def test_column_count(file):
    header = ",".join(["label", *map("x{}".format, range(MAX_COLUMNS))])
    assert f"limit of {MAX_COLUMNS}" in refusal(file("a.csv", header), WHOLE)


def test_dense_width(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((1, MAX_DENSE_WIDTH + 1), bool))
    assert str(MAX_DENSE_WIDTH) in refusal(tmp_path / "a.npy", labelled=False)


@pytest.mark.parametrize(("name", "layout"), [("a.tsv", "text\n%s\n"), ("a.jsonl", '{"text": "%s"}\n')])
def test_one_long_text_is_not_read_again_for_each_block(file, name, layout):
    text = "steel pan " * 400_000 + "lid"
    outcome = read(file(name, layout % text), [2**16], labelled=False, text_columns=["text"])
    assert outcome.features == [text] and outcome.blocks == 1
