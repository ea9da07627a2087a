import ast
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from tests.readers.outcome import read, refusal

SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture
def parquet(tmp_path):
    def write(**columns):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=1)
        return tmp_path / "a.parquet"

    return write


@pytest.mark.parametrize(
    ("labels", "spelled", "integers"),
    [
        (pa.array([2**64 - 1, 0], pa.uint64()), [str(2**64 - 1), "0"], True),
        (pa.array([3.0, -1.0]), ["3", "-1"], True),
        (pa.array([Decimal("3.00"), Decimal(10**30)]), ["3", str(10**30)], True),
        (pa.array(["007", " a "]).dictionary_encode(), ["007", " a "], False),
        (pa.array([[4], [5]]), ["4", "5"], True),
        (pa.array([True, False]), ["true", "false"], False),
    ],
)
def test_labels_of_any_type_are_exact(parquet, labels, spelled, integers):
    outcome = read(parquet(label=labels, text=["x", "y"]))
    assert (outcome.labels, outcome.report.integer_labels) == (spelled, integers)


@pytest.mark.parametrize(
    ("columns", "phrase"),
    [
        ({"label": [1.0, 0.5]}, "row 2: label '0.5' is not a class id"),
        ({"label": [1.0, 1e17]}, "row 2: label 1e+17 is too large"),
        ({"label": ["a", None]}, "row 2: no label"),
        ({"label": [[1], [1, 2]]}, "row 2: several labels"),
        ({"features": [[1.0], [1.0, 2.0]]}, "row 2: column 'features' has 2 values, but earlier rows have 1"),
        ({"features": [[1.0], [np.inf]]}, "row 2: column 'features', entry 0: the value inf"),
        ({"features": [{"indices": [1], "values": [1]}, {"indices": [-1], "values": [1]}]}, "row 2: index -1"),
        ({"features": [{"indices": [1], "values": [1]}, None]}, "row 2: 'indices' is missing"),
    ],
)
def test_bad_rows_are_refused_or_skipped(parquet, columns, phrase):
    path = parquet(**{"label": ["a", "b"], "features": [[1.0], [2.0]]} | columns)
    assert phrase in refusal(path)
    outcome = read(path, skip_bad_rows=True)
    assert (len(outcome.rows), outcome.skipped) == (1, 1)


def test_sparse_lists(parquet):
    path = parquet(label=["a", "b"], indices=[[5, 2, 5], []], values=[[1.0, 2.0, 3.0], []])
    assert read(path).features == [{2: 2, 5: 4}, {}]


def test_spark_vectors_mix_sparse_and_dense_rows(parquet):
    vectors = [{"type": 0, "size": 3, "indices": [2], "values": [5.0]}, {"type": 1, "values": [1.0, 0.0, 2.0]}]
    assert read(parquet(label=[0.0, 1.0], features=pa.array(vectors, SPARK))).features == [[0, 0, 5], [1, 0, 2]]


def test_wide_spark_vectors_stay_sparse(parquet):
    vectors = pa.array([{"type": 0, "size": 2**18, "indices": [70_000], "values": [5.0]}], SPARK)
    assert read(parquet(label=[0], features=vectors)).features == [{70_000: 5}]


def test_parquet_cut_short(parquet):
    path = parquet(label=["a"], text=["x"])
    path.write_bytes(path.read_bytes()[:-20])
    assert "cannot be read as Parquet" in refusal(path)


@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, lambda rows: rows.astype(">f8")])
def test_npy_in_any_layout(tmp_path, stored):
    rows = np.arange(12).reshape(4, 3)
    np.save(tmp_path / "a.npy", stored(rows))
    np.save(tmp_path / "a.labels.npy", np.array(["a", "é", "c", "a"]))
    assert read(tmp_path).pairs == list(zip("aéca", rows.tolist()))


def test_no_two_threads_are_in_pythons_parser_at_once(tmp_path, monkeypatch):
    """In Python 3.11 that can raise a SystemError."""
    np.save(tmp_path / "a.npy", np.eye(2))
    sp.save_npz(tmp_path / "b.npz", sp.csr_array(np.eye(2)))
    parse, inside, counts = ast.parse, set(), []

    def slowly(*arguments, **options):
        inside.add(threading.get_ident())
        time.sleep(0.01)
        counts.append(len(inside))
        inside.remove(threading.get_ident())
        return parse(*arguments, **options)

    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(ast, "parse", slowly)
        list(pool.map(lambda name: read(tmp_path / name, labelled=False), ["a.npy", "b.npz"] * 2))
    assert set(counts) == {1}


def test_npy_labels_must_be_there_and_fit(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 3)))
    assert "a.labels.npy" in refusal(tmp_path / "a.npy")
    assert len(read(tmp_path / "a.npy", labelled=False).rows) == 2
    for labels, phrase in [(np.arange(3), "expected 2 labels"), (np.array(["a", 1], object), "labels of type object")]:
        np.save(tmp_path / "a.labels.npy", labels)
        with pytest.raises(ValueError, match=phrase):
            read(tmp_path / "a.npy")
