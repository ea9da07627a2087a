"""Arrow's types, and what pandas and Hugging Face add, mean the same in Parquet and in Arrow files."""

import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from dask_ecoc import InputError
from dask_ecoc.readers.listing import list_sources
from tests.readers.outcome import read, refusal

KEY = uuid.uuid5(uuid.NAMESPACE_OID, "pan")


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)


@pytest.fixture(params=[pq.write_table, feather.write_feather, write_stream], ids=["parquet", "feather", "stream"])
def stored(request, tmp_path):
    def write(columns):
        request.param(pa.table(columns), tmp_path / "rows")
        return tmp_path / "rows"

    return write


@pytest.mark.parametrize(
    ("column", "spelled"),
    [
        (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
        (pa.array([date(2024, 2, 1)]), "2024-02-01"),
        (pa.array(["pan"], pa.string_view()), "pan"),
        (pa.array([b"pan"], pa.binary_view()), "pan"),
        (pa.array(['"pan"'], pa.json_()), '"pan"'),
        (pa.array([Decimal(12)]), "12"),
        (pa.array([["pan"]], pa.list_view(pa.string_view())), "pan"),
    ],
)
def test_any_type_is_a_label_id_text_or_category(stored, column, spelled):
    columns = dict.fromkeys(["label", "id", "words", "kind"], column)
    options = {"text_columns": ["words"], "categorical_columns": ["kind"]}
    (row,) = read(stored(columns), **options).rows
    assert [row] == read(stored({name: [spelled] for name in columns}), **options).rows
    assert row["label"] == row["id"] == row["text"] == spelled


@pytest.mark.parametrize(
    ("column", "number"),
    [
        (pa.array([Decimal("1.50"), None]), 1.5),
        (pa.array([date(1970, 1, 2), None]), 86_400),
        (pa.array([datetime(1970, 1, 1, 1), None], pa.timestamp("ns", "UTC")), 3600),
        (pa.array([time(0, 1), None]), 60),
        (pa.array([timedelta(seconds=2), None]), 2),
        (pa.array([3, None]).dictionary_encode(), 3),
        (pa.array([1, None], pa.int8()).view(pa.bool8()), 1),
        (pa.nulls(2), None),
    ],
)
def test_any_type_is_a_number(stored, column, number):
    assert read(stored({"label": [1, 2], "x": column}), numeric_columns=["x"]).features == [[number], [None]]


@pytest.mark.parametrize(
    "column",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8, dtype=np.float32).reshape(2, 2, 2)),
        pa.ListViewArray.from_arrays([4, 0], [4, 4], [4, 5, 6, 7, 0, 1, 2, 3]),
        pa.array([[[0, 1], [2, 3]], [[4, 5], [6, 7]]], pa.list_(pa.list_(pa.int8(), 2), 2)),
    ],
)
def test_tensors_and_views_are_vectors(stored, column):
    assert read(stored({"label": [1, 2], "embedding": column})).features == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_null_tokens_are_dropped(stored):
    assert read(stored({"label": [1, 2, 3], "text": [["a", None, "b"], [None], None]})).features == ["a b", "", ""]


def test_a_file_that_is_cut_short_is_refused(stored):
    path = stored({"label": ["a"] * 9, "text": ["pan"] * 9})
    path.write_bytes(path.read_bytes()[:-30])
    refusal(path, skip_bad_rows=True)


@pytest.mark.parametrize("index", [pd.Index([9, 5], name="sku"), pd.RangeIndex(9, 1, -4, name="sku")])
def test_a_pandas_index_is_used_only_when_named(stored, index):
    path = stored(pd.DataFrame({"label": ["a", "b"], "x": [1, 2]}, index=index))
    assert read(path).features == [[1], [2]]
    assert read(path, numeric_columns=["sku"]).features == [[9], [5]]
    assert read(path, id_column="sku").column("id") == ["9", "5"]


def data_set(labels, kind=lambda label: label):
    label = kind(datasets.ClassLabel(names=["pans", "lids"]))
    features = datasets.Features({"text": datasets.Value("string"), "label": label})
    return datasets.Dataset.from_dict({"text": ["x"] * len(labels), "label": labels}, features)


@pytest.mark.parametrize("save", ["to_parquet", "save_to_disk"])
def test_class_names_are_the_labels(tmp_path, save):
    getattr(data_set([1, -1, 0]), save)(tmp_path / "rows")
    assert "row 2: no label" in refusal(tmp_path / "rows")
    outcome = read(tmp_path / "rows", skip_bad_rows=True)
    assert (outcome.labels, outcome.report.integer_labels) == (["lids", "pans"], False)
    assert len(read(tmp_path / "rows", labelled=False).rows) == 3


def test_lists_of_class_names(tmp_path):
    data_set([[1, 0], [0]], datasets.Sequence).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path, first_label=True).labels == ["lids", "pans"]


def test_splits_are_not_mixed_and_caches_are_not_read(tmp_path):
    datasets.DatasetDict(train=data_set([0]), test=data_set([1])).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path / "train").map(lambda row: {"text": "y"})
    assert list(tmp_path.glob("train/cache-*"))
    assert read(tmp_path / "train").pairs == [("pans", "x")]
    for given in (tmp_path, tmp_path / "*", tmp_path / "**" / "*.arrow"):
        with pytest.raises(InputError, match="several Hugging Face splits"):
            list_sources([str(given)])
