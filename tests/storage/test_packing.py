import ast

import numpy as np
import pyarrow as pa
import pytest

from dask_ecoc.storage.files import absolute
from dask_ecoc.storage.packing import list_parts, npy_chunks, npy_view, read_table
from dask_ecoc.storage.work import Work

COUNT = 1 << 16


@pytest.mark.parametrize(
    ("kind", "last", "stored_bytes"),
    [
        (np.int64, 255, 1),
        (np.int64, 256, 2),
        (np.int64, 2**32 - 1, 4),
        (np.int64, 2**32, 8),
        (np.float32, 3, 1),
        (np.float32, 65_535, 2),
        *((np.float32, last, 4) for last in (65_536, 0.5, -1, -0.0, np.nan)),
    ],
)
def test_lists_are_stored_in_the_narrowest_type_that_gives_them_back_to_the_bit(tmp_path, kind, last, stored_bytes):
    values = np.ones(COUNT, kind)
    values[-1] = last
    table = pa.table({"lists": pa.ListArray.from_arrays([0, 5, 5, COUNT], values)})
    file = Work(absolute(tmp_path)).write_table(table)
    found = read_table(file)
    assert file.size // COUNT == stored_bytes
    assert found.schema == table.schema
    assert list_parts(found["lists"])[1].tobytes() == values.tobytes()


@pytest.mark.parametrize("shape", [(0,), (3,), (2, 0, 4)])
@pytest.mark.parametrize(
    "kind", ["?", "<f2", "<U3", [("row", "<u8"), ("added", "?")], [("pair", "<i4", (2,))]], ids=str
)
def test_arrays_are_read_without_pythons_parser_which_threads_cannot_share(monkeypatch, shape, kind):
    array = np.ones(shape, kind)
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        found = npy_view(memoryview(b"".join(npy_chunks(array))))
    np.testing.assert_array_equal(found, array, strict=True)
