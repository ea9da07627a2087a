"""Columns mean the same in CSV, JSON Lines and Parquet."""

import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.readers.outcome import read, refusal

ACME = 2704550034923055995  # saved models depend on this number
CATALOGUE = {
    "SKU": ["007", "008", "009"],
    "Category": ["pans", "lids", "pans"],
    "Title": ["steel pan", "glass lid", "wok"],
    "Notes": ["28 cm", None, "round"],
    "Brand": ["Acme", " ACME", None],
    "Price": [19.5, 4.25, 30],
    "Sales": [2, 0, 1],
}


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def table(request, tmp_path):
    def write(columns):
        path, table = tmp_path / f"table.{request.param}", pa.table(columns)
        if request.param == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
        else:
            (pq.write_table if request.param == "parquet" else pyarrow.csv.write_csv)(table, path)
        return path

    return write


def test_any_mix_of_named_columns(table):
    outcome = read(
        table(CATALOGUE),
        label_column="category",
        text_columns=["title", "notes"],
        categorical_columns=["brand"],
        numeric_columns=["sales", "price"],
        weight_column="sales",
        id_column="sku",
    )
    assert outcome.labels == CATALOGUE["Category"]
    assert outcome.column("id") == CATALOGUE["SKU"]
    assert outcome.column("weight") == [2, 0, 1]
    assert outcome.column("text") == ["steel pan\n28 cm", "glass lid\n", "wok\nround"]
    assert outcome.column("dense") == [[2, 19.5], [0, 4.25], [1, 30]]
    assert outcome.column("indices") == [[ACME], [ACME], []]


def test_prediction_needs_neither_label_nor_weight(table):
    outcome = read(table({"text": ["pan"]}), labelled=False, weight_column="sales")
    assert outcome.rows == [{"label": None, "weight": 1, "id": None, "text": "pan"}]


@pytest.mark.parametrize(
    ("columns", "features", "unused"),
    [
        ({"text": ["pan"], "x": [1]}, "pan", "'x'"),
        ({"x": [1], "title": ["pan"], "y": [2]}, [1, 2], "'title'"),
        ({"id": [5], "title": ["pan"], "notes": ["steel"]}, "pan\nsteel", None),
        ({"Unnamed: 0": [0], "x": [1]}, [1], "'Unnamed: 0'"),
    ],
)
def test_default_features_and_what_they_leave_out(table, columns, features, unused):
    outcome = read(table({"label": ["a"], **columns}))
    assert outcome.features == [features]
    assert f"but not {unused}" in outcome.warnings[0] if unused else not outcome.warnings


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"label_column": "label"}, "no column 'label' among 'SKU', 'Category'"),
        ({"text_columns": ["titel"]}, "--text-columns"),
        ({"weight_column": "w"}, "--weight-column"),
        ({"id_column": "key"}, "--id-column"),
        ({"text_columns": ["category"]}, "cannot also be a feature"),
        ({"numeric_columns": ["title"]}, "'steel pan' is not a number"),
    ],
)
def test_wrong_columns_are_refused(table, options, phrase):
    assert phrase in refusal(table(CATALOGUE), **{"label_column": "category"} | options)


def test_a_negative_weight_is_refused(table):
    assert "weight -1" in refusal(table({"label": ["a"], "text": ["x"], "w": [-1]}), weight_column="w")


def test_two_columns_of_one_name_are_refused(table):
    assert "2 columns are called 'label'" in refusal(table({"Label": ["a"], "LABEL": ["b"], "text": ["x"]}))
