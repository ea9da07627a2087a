"""Hive partitions give columns, in any format and role."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from tests.readers.outcome import read, refusal

TABLE = pa.table({"label": ["007", "7", "a/b é=%20"], "year": [2023, None, 2024], "x": [1.5, 2.5, 3.5]})


@pytest.fixture(params=["parquet", "csv", "arrow"])
def folder(request, tmp_path):
    ds.write_dataset(TABLE, tmp_path, format=request.param, partitioning=["label", "year"], partitioning_flavor="hive")
    return tmp_path


def test_labels_are_exact_and_other_partitions_are_no_features(folder):
    outcome = read(folder)
    assert sorted(outcome.pairs) == [("007", [1.5]), ("7", [2.5]), ("a/b é=%20", [3.5])]
    assert "but not 'year'" in outcome.warnings[0]


def test_a_named_partition_takes_any_role(folder):
    outcome = read(folder, numeric_columns=["x", "YEAR"], text_columns=["year"], id_column="year")
    found = sorted((row["dense"], row["text"], row["id"]) for row in outcome.rows)
    assert found == [([1.5, 2023], "2023", "2023"), ([2.5, None], "", None), ([3.5, 2024], "2024", "2024")]


def test_partitions_are_the_same_however_the_files_are_named(folder):
    (path,) = folder.glob("label=7/*/*")
    for given in (path, folder / "label=7", folder / "*=7" / "*" / "*"):
        assert read(given).pairs == [("7", [2.5])]


def test_the_null_partition_is_no_label(file):
    assert "no label" in refusal(file("label=__HIVE_DEFAULT_PARTITION__/a.csv", "text\npan\n"))


def test_a_stored_column_comes_before_a_partition(file):
    assert read(file("label=a/a.csv", "Label,text\nb,pan\n")).labels == ["b"]


@pytest.mark.parametrize(("label", "integers"), [("12", True), ("012", False)])
def test_whole_numbers_come_back_as_such(file, label, integers):
    outcome = read(file(f"_kind={label}/a.jsonl", '{"text": "pan"}\n').parents[1], label_column="_kind")
    assert (outcome.pairs, outcome.report.integer_labels) == ([(label, "pan")], integers)


@pytest.mark.parametrize(("name", "line"), [("a.txt", "steel pan"), ("a.svm", "1:1"), ("a.vw", "| 1:1")])
def test_a_partition_labels_lines(file, name, line):
    assert read(file(f"label=3/{name}", f"{line}\n")).labels == ["3"]


def test_a_partition_labels_an_array(file):
    path = file("label=pans/a.npy", "")
    np.save(path, np.ones((2, 1)))
    assert read(path).labels == ["pans", "pans"]


@pytest.mark.parametrize(("name", "text"), [("a.tsv", "a\tpan\nb\tlid\n"), ("label=a/a.csv", "1.5,2\n3,4\n")])
def test_a_table_without_a_header_is_told_so(file, name, text):
    assert "taken as the header" in refusal(file(name, text))
