"""NumPy's .npy: a rows x features array in NAME.npy, with one label a row in NAME.labels.npy."""

from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from tokenize import TokenError
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.label_lists import label_lists, lists_of, read_labels
from dask_ecoc.readers.listing import labels_path
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.rows import Batch, check_width
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.readers.vectors import dense_rows
from dask_ecoc.settings.reading import Format, ReadOptions

_BATCH_BYTES = 4 * BATCH_BYTES


def plan_npy(source: Source, format: Format, options: ReadOptions, block_bytes: int) -> list[Block]:
    with open_source(source) as file:
        features = _StoredArray(file, source)
    features.check_features()
    step = max(block_bytes // features.row_bytes, 1) if source.seekable else max(features.rows, 1)
    starts = range(0, max(features.rows, 1), step)
    return [Block(source, format, start, min(start + step, features.rows)) for start in starts]


def read_npy(reading: Reading) -> Iterator[pa.Table]:
    block = reading.block
    with ExitStack() as files:
        features = _StoredArray(files.enter_context(open_source(block.source)), block.source)
        labels = None
        if reading.labelled and not (block.source.labels or reading.folder_label):
            raise reading.error(f"no labels; save them, one a row, as {labels_path(block.source.name)}")
        if reading.labelled and block.source.labels:
            labels = _StoredArray(files.enter_context(open_source(block.source.labels)), block.source.labels)
            labels.check_labels(features.rows, reading.options.multi_label)
            reading.report.integer_labels = labels.dtype.kind in "iuf" or labels.width > 1
        step = _BATCH_BYTES // max(features.row_bytes, 4 * features.width, labels.row_bytes if labels else 0) + 1
        end = features.rows if block.stop is None else block.stop
        for start in range(block.start, end, step):
            stop = min(start + step, end)
            batch = Batch(Faults(stop - start))
            if labels and labels.width > 1:
                batch.labels = _marked_labels(labels.read(start, stop), batch.faults)
            elif reading.labelled:
                column = labels.read(start, stop).ravel() if labels else [reading.folder_label] * (stop - start)
                batch.labels = read_labels(pa.array(column), batch.faults, reading.options, "no label")
            batch.dense = dense_rows(features.read(start, stop), batch.faults)
            yield reading.finish(batch, np.arange(start, stop))


def _marked_labels(marks: Array, faults: Faults) -> pa.Array:
    """Give the numbers of the columns in which each row has a 1."""
    faults.add(((marks != 0) & (marks != 1)).any(axis=1), lambda _: "a matrix of labels must hold only 0 and 1")
    return label_lists(lists_of(np.count_nonzero(marks, axis=1), pa.array(marks.nonzero()[1])), faults)


class _StoredArray:
    """An open .npy file, read by ranges of rows. Pickled objects are never loaded."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file = file
        self._name = source.name
        try:
            major, _ = npy_format.read_magic(file)
            read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
            self._shape, self._by_column, self.dtype = read_header(file)
        except (ValueError, SyntaxError, TypeError, TokenError) as error:
            raise InputError(f"{self._name}: cannot be read as .npy: {error}") from error
        self._data_start = file.tell()
        self.rows = (self._shape or (0,))[0]
        self.width = prod(self._shape[1:])
        self.row_bytes = self.width * self.dtype.itemsize
        if self.rows < 0 or (source.seekable and self._data_start + self.rows * self.row_bytes > source.size):
            raise self._cut_short()

    def check_features(self) -> None:
        if len(self._shape) != 2 or self.dtype.kind not in "biuf":
            raise InputError(f"{self._name}: expected numbers, rows x features; found {self.dtype}, {self._shape}")
        check_width(self.width, self._name)

    def check_labels(self, rows: int, multi_label: bool) -> None:
        if self.dtype.kind not in "biufUS" or not self.dtype.itemsize:
            raise InputError(f"{self._name}: labels of type {self.dtype}; save integers, or labels.astype(str)")
        is_matrix = self.rows == rows and self.width > 1 and len(self._shape) == 2 and self.dtype.kind in "biuf"
        if (self.rows, self.width) != (rows, 1) and not (is_matrix and multi_label):
            advice = "; --multi-label takes rows by labels, of 0 and 1" * is_matrix
            raise InputError(f"{self._name}: expected {rows} labels, one a row; found shape {self._shape}{advice}")

    def read(self, start: int, stop: int) -> Array:
        if self._by_column:
            return np.column_stack(
                [self._run(column * self.rows + start, stop - start) for column in range(self.width)]
            )
        return self._run(start * self.width, (stop - start) * self.width).reshape(-1, self.width)

    def _run(self, first: int, count: int) -> Array:
        self._file.seek(self._data_start + first * self.dtype.itemsize)
        content = self._file.read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise self._cut_short()
        return np.frombuffer(content, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)

    def _cut_short(self) -> InputError:
        return InputError(f"{self._name}: the file is cut short: its header promises shape {self._shape}")
