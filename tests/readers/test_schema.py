"""Columns mean the same in CSV, JSON Lines and Parquet."""

import json
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from dask_ecoc.readers.python_rows import as_table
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
        ({"text": ["pan"], "label_text": ["a"], "coarseLabel": [1]}, "pan", "'label_text', 'coarseLabel'"),
        ({"index": [7], "x": [1]}, [1], "'index'"),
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


def test_numbers_and_text_are_both_used_only_in_a_typed_table(table):
    outcome = read(path := table({"label": ["a"], "x": [1], "title": ["pan"], "y": [2]}))
    assert outcome.features == [[1, 2]]
    assert outcome.rows[0]["text"] == "pan" if path.suffix == ".parquet" else "but not 'title'" in outcome.warnings[0]
    outcome = read(table({"label": ["a"], "x": [1], "text": ["pan"]}))
    assert outcome.rows[0]["text"] == "pan"
    assert outcome.features == [[1]] if path.suffix == ".parquet" else "but not 'x'" in outcome.warnings[0]


@pytest.mark.parametrize("values", [[24, 28], [True, False], [0.5, 2.0], [date(2024, 1, 2), date(2024, 1, 3)]])
def test_categories_of_any_type_are_alike_in_parquet_and_a_frame(tmp_path, values):
    frame = pa.table({"kind": pa.array(values).dictionary_encode()})
    pq.write_table(frame.append_column("label", [["a", "b"]]), path := tmp_path / "rows.parquet")
    assert read(path).column("indices") == as_table(frame, {})["indices"].to_pylist()


@pytest.mark.parametrize(
    ("name", "numbers", "is_feature"),
    [
        ("sample", np.random.default_rng(0).choice(300, 100, replace=False), False),
        ("productId", np.random.default_rng(0).choice(10**9, 100), False),
        ("Unnamed: 0.1", np.arange(100) // 2, False),
        ("population", np.random.default_rng(0).choice(10**9, 100), True),
        ("shop_id", np.random.default_rng(0).choice(300, 100), True),
    ],
)
def test_row_numbers_may_have_gaps(table, name, numbers, is_feature):
    path = table({"label": ["a"] * 100, name: numbers, "x": [5] * 100})
    assert read(path, [9999]).report.columns["numeric_columns"] == [name] * is_feature + ["x"]


@pytest.mark.parametrize("numbers", [range(100, 120), range(20, 0, -1), [*range(1, 20, 2), *range(0, 20, 2)]])
def test_a_column_that_numbers_the_rows_is_a_feature_only_when_named(table, numbers):
    path = table({"label": ["a"] * 20, "sample": list(numbers), "x": [5] * 20})
    assert read(path, [99]).features == [[5]] * 20
    assert read(path, [99], numeric_columns=["sample"]).features == [[number] for number in numbers]


@pytest.mark.parametrize(
    "printed",
    [
        "[0.5, -2.0]",
        "[ 0.5\n -2. ]",
        "{0.5,-2}",
        "0.5 -2.0",
        "0.5;-2.0",
        "[[0.5, -2]]",
        "DenseVector([0.5, -2.0])",
        "tensor([ 0.5000, -2.0000], device='cuda:0')",
        "(5e-1, -2)",
        "array([0.5, -2.], dtype=float32)",
        "[np.float32(0.5), np.float32(-2)]",
    ],
)
def test_a_printed_vector_is_a_vector(table, printed):
    assert read(table({"label": ["a", "b"], "embedding": [printed, None]})).features == [[0.5, -2], [None, None]]


def test_printed_sparse_vectors(table):
    path = table({"label": ["a", "b"], "indices": ["[7, 2]", "[]"], "values": ["[1, 2.5]", "[]"]})
    assert read(path).features == [{2: 2.5, 7: 1}, {}]


@pytest.mark.parametrize(
    ("printed", "phrase"), [("[1 ... 2]", "'...' is not a number"), ("[1]", "has 1 value"), ("pan", "not a vector")]
)
def test_a_printed_vector_that_is_not_whole_is_a_bad_row(table, printed, phrase):
    assert phrase in refusal(table({"label": ["a"] * 3, "embedding": ["[1, 2, 3]", "[4, 5, 6]", printed]}))


@pytest.mark.parametrize("printed", ["(3,[0,2],[1.0,2.0])", "{1:0.5,3:2}/5"])
def test_a_printed_vector_of_another_form_is_never_text(table, printed):
    assert "column 'embedding'" in refusal(table({"label": ["a"], "embedding": [printed]}))


def test_a_negative_weight_is_refused(table):
    assert "weight -1" in refusal(table({"label": ["a"], "text": ["x"], "w": [-1]}), weight_column="w")


def test_two_columns_of_one_name_are_refused(table):
    assert "2 columns are called 'label'" in refusal(table({"Label": ["a"], "LABEL": ["b"], "text": ["x"]}))
