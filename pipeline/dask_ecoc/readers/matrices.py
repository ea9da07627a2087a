"""A matrix of rows x features, whose labels are in a second file: NumPy's .npy, SciPy's .npz, or sparse text."""

import re
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.lib import format as npy_format

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import lists_of
from dask_ecoc.readers.faults import Faults, counted
from dask_ecoc.readers.labels import LabelForm
from dask_ecoc.readers.lines import read_lines
from dask_ecoc.readers.listing import labels_paths
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.rows import Batch
from dask_ecoc.readers.scanning import scan_libsvm
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.readers.sparse_lines import Scan, check_indices
from dask_ecoc.readers.vectors import check_width, checked_rows, dense_rows
from dask_ecoc.settings.reading import ReadOptions

_BATCH_BYTES = 4 * BATCH_BYTES
_PARSER = threading.Lock()  # NumPy has Python's parser read a header, which in 3.11 can fail on several threads
_SHAPE = re.compile(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,10})[ \t]*(?=\n)")


def plan_npy(whole: Block, block_bytes: int) -> list[Block]:
    with open_source(whole.source) as file:
        features = _StoredArray(file, whole.source)
    rows, row_bytes = _checked_features(features, whole.source.name)
    step = max(block_bytes // row_bytes, 1) if whole.source.seekable else max(rows, 1)
    return [Block(whole.source, "npy", start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


def read_matrix(reading: Reading) -> Iterator[pa.Table]:
    block, source, options = reading.block, reading.block.source, reading.options
    with ExitStack() as files:
        features = _opened(source, block.format, options, files)
        rows, row_bytes = _checked_features(features, source.name)
        labels = None
        if reading.labelled and source.labels:
            format = {".npz": "npz", ".txt": "xmc-pair"}.get(source.labels.suffix, "npy")
            labels = _opened(source.labels, format, options, files)
            _check_labels(labels, source.labels.name, rows, options)
            reading.report.integer_labels = labels.dtype.kind in "iuf" or _are_marks(labels)
        elif reading.labelled and reading.partition(options.label_column, np.zeros(1)).null_count:
            expected = labels_paths(source.name) or [f"{source.name}.labels.npy"]
            raise reading.error(f"no labels; save them, one a row, as {' or '.join(expected[:2])}")
        step = _BATCH_BYTES // max(row_bytes, 0 if labels is None else _row_bytes(labels)) + 1
        end = rows if block.stop is None else block.stop
        for start in range(block.start, end, step):
            numbers = np.arange(start, min(start + step, end))
            span = slice(start, start + len(numbers))
            batch = Batch(faults := Faults(len(numbers)))
            if reading.labelled:
                given = (
                    reading.partition(options.label_column, numbers)
                    if labels is None
                    else _labels(labels, span, faults)
                )
                batch.labels = LabelForm(options).read(given, faults, "no label")
            if sp.issparse(some := features[span]):
                batch.sparse = checked_rows(some.indptr, some.indices, some.data, faults, options.hash_features)
            else:
                batch.dense = dense_rows(some, faults)
            yield reading.finish(batch, numbers + (block.format == "xmc-pair"))  # whose first line is the shape


def _opened(source: Source, format: str, options: ReadOptions, files: ExitStack) -> Any:
    """Give a matrix that has a shape and a type, and can be sliced by rows. A sparse one is held in memory."""
    if format == "xmc-pair":
        return _sparse_text(Reading(Block(source, "xmc-pair"), options, False))
    file = files.enter_context(open_source(source))
    if format == "npy":
        return _StoredArray(file, source)
    try:
        with _PARSER:
            matrix = sp.load_npz(file)  # which loads no pickles
        getattr(matrix, "check_format", bool)(True)  # SciPy trusts a file's indices, and would crash on damaged ones
        return sp.csr_array(matrix)
    except (ValueError, KeyError, TypeError, AttributeError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(f"{source.name}: cannot be read as a matrix of scipy.sparse.save_npz: {error}") from error


def _sparse_text(reading: Reading) -> sp.csr_array:
    """Read a line with the counts of rows and columns, and then each row as a line of index:value pairs."""
    pieces = []
    rows = width = 0
    for first_line, text in read_lines(reading):
        if not first_line:
            if not (shape := _SHAPE.match(text)):
                raise reading.error("expected the counts of rows and columns", 0)
            rows, width = int(shape[1]), int(shape[2])
            first_line, text = 1, text[shape.end() + 1 :]
        scan = Scan(text, scan_libsvm, False)
        batch = scan.batch(np.arange(len(scan.heads)))
        batch.faults.add(scan.has_head, lambda _: "expected only index:value pairs")
        check_indices(batch, width)
        if batch.faults.bad.any():
            raise reading.error(batch.faults.cause(row := int(batch.faults.bad.argmax())), first_line + row)
        pieces.append(batch.sparse)
    matrix = sp.vstack(pieces, "csr") if pieces else sp.csr_array((0, 1))
    if matrix.shape[0] < rows or matrix[rows:].nnz:
        raise reading.error(f"the header says {counted(rows, 'row')}, found {matrix.shape[0]:,}")
    return matrix[:rows]


def _row_bytes(matrix: Any) -> int:
    if sp.issparse(matrix):
        return int(12 * matrix.nnz // max(matrix.shape[0], 1) + 64)
    return int(prod(matrix.shape[1:]) * max(matrix.dtype.itemsize, 4))


def _checked_features(matrix: Any, name: str) -> tuple[int, int]:
    """Give the number of rows, and about how many bytes each takes."""
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected numbers, rows x features; found {matrix.dtype}, {matrix.shape}")
    if not sp.issparse(matrix):
        check_width(matrix.shape[1], name)
    return matrix.shape[0], _row_bytes(matrix)


def _are_marks(labels: Any) -> bool:
    """Whether labels are a matrix with a column for each."""
    return sp.issparse(labels) or (len(labels.shape) == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf")


def _check_labels(labels: Any, name: str, rows: int, options: ReadOptions) -> None:
    if labels.dtype.kind not in "biufUS" or not labels.dtype.itemsize:
        raise InputError(f"{name}: labels of type {labels.dtype}; save integers, or labels.astype(str)")
    if labels.shape[:1] != (rows,) or not (_are_marks(labels) or prod(labels.shape) == rows):
        raise InputError(f"{name}: expected {rows} labels, one a row; found shape {labels.shape}")


def _labels(labels: Any, span: slice, faults: Faults) -> pa.Array:
    """Give each row's label, or the numbers of the columns that mark its labels."""
    if not _are_marks(labels):
        return pa.array(labels[span].ravel())
    marks = sp.csr_array(labels[span].astype(np.float32))
    marks.eliminate_zeros()
    is_wrong = ~(marks.data > 0) if sp.issparse(labels) else marks.data != 1  # a sparse one may hold relevances
    faults.add_entries(is_wrong, marks.indptr, lambda _: "a matrix of labels must hold only 0 and 1")
    return lists_of(np.diff(marks.indptr), pa.array(marks.indices))


class _StoredArray:
    """An open .npy file, read by ranges of rows. Pickled objects are never loaded."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file = file
        try:
            major, _ = npy_format.read_magic(file)
            read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
            with _PARSER:
                self.shape, self._by_column, self.dtype = read_header(file)
        except (ValueError, SyntaxError, TypeError, TokenError) as error:
            raise InputError(f"{source.name}: cannot be read as .npy: {error}") from error
        self._data_start = file.tell()
        self._cut_short = InputError(f"{source.name}: the file is cut short: its header promises shape {self.shape}")
        size = self._data_start + prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or (source.seekable and size > source.size):
            raise self._cut_short

    def __getitem__(self, rows: slice) -> Array:
        width, count = prod(self.shape[1:]), rows.stop - rows.start
        if self._by_column:
            return np.column_stack([self._run(column * self.shape[0] + rows.start, count) for column in range(width)])
        return self._run(rows.start * width, count * width).reshape(-1, width)

    def _run(self, first: int, count: int) -> Array:
        self._file.seek(self._data_start + first * self.dtype.itemsize)
        content = self._file.read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise self._cut_short
        return np.frombuffer(content, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)
