"""The arrays that a scanning kernel fills, and their translation into rows and messages."""

import re

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers import scanning
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.rows import Batch
from dask_ecoc.readers.vectors import index_too_large, sparse_rows

_TOKEN = re.compile(rb"\S{0,200}")


class Scan:
    """Room for the features of some lines."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode()
        self.text = np.frombuffer(self._bytes, np.uint8)
        self.lines = np.zeros((self._bytes.count(b"\n"), scanning.LINE_FIELDS), np.int64)
        most_features = len(self._bytes) // 2  # each takes a character and a separator; unused pages cost nothing
        self.indices = np.empty(most_features, np.int64)
        self.values = np.empty(most_features, np.float32)

    def rows(self, is_row: Array) -> tuple[Batch, Array]:
        """The features of the lines that are rows, and those lines' numbers."""
        numbers = np.flatnonzero(is_row)
        lines = self.lines[numbers]
        faults = Faults(len(lines))
        faults.add(lines[:, scanning.FAULT] != scanning.FINE, lambda row: self._cause(lines[row]))
        offsets = np.concatenate([[0], lines[:, scanning.FEATURES_END]])
        sparse = sparse_rows(offsets, self.indices[: offsets[-1]], self.values[: offsets[-1]], faults)
        return Batch(faults, sparse=sparse), numbers

    def heads(self) -> list[bytes]:
        """What precedes the features on each line."""
        return [self._bytes[start:end] for start, end in self.lines[:, [scanning.START, scanning.HEAD_END]].tolist()]

    def after_heads(self) -> Array:
        """The byte that ended each head."""
        return self.text[self.lines[:, scanning.HEAD_END]]

    def _cause(self, line: Array) -> str:
        token = _TOKEN.findall(self._bytes, line[scanning.FAULT_AT], line[scanning.FAULT_AT] + 200)[0]
        name, _, value = token.decode(errors="replace").partition(":")
        feature = f"feature {shown(name)[1:-1]}" if name else "a feature without a name"
        match line[scanning.FAULT]:
            case scanning.NO_BAR:
                return "no bar (|) before the features; if this is LIBSVM, pass --format libsvm"
            case scanning.NO_VALUE:
                return f"{shown(token)} has no value"
            case scanning.LARGE_INDEX:
                return index_too_large(name)
            case scanning.OUT_OF_RANGE:
                return f"{feature}: the value {shown(value)} is out of range for 32-bit floats"
            case scanning.NOT_A_NUMBER if ":" in value:
                return f"{shown(token)} has more than one colon"
            case scanning.NOT_A_NUMBER:
                return f"{feature}: {shown(value)} is not a finite number"
        return f"{shown(token)} is not a feature, which is written index:value"
