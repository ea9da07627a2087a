"""Features fall into a few channels, and a row is matched with a class in each channel apart.

Kinds of feature mean different things. Shared pairs of letters survive a misspelling that ruins every longer n-gram,
and a shared category says less than a shared word. The blend learns how far to trust each.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.features.keys import GRAM, KIND_MASK, NUMERIC, PAIR, SHORT_GRAM, WORD
from dask_ecoc.kernels.arrays import Array, Csr, csr, sparse
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.parts import Batch, Part

CHANNELS = 4
_FREQUENCY_BANDS = (1 << 10, 1 << 15)  # columns; for sparse features, of which nothing else is known


@kernel
def _split(rows: Csr, channels: Array, split: Csr) -> None:
    (starts, features, values), (new_starts, new_features, new_values) = rows, split
    cursors = np.empty(CHANNELS, np.int64)
    for row in range(len(starts) - 1):
        cursors[:] = 0
        for p in range(starts[row], starts[row + 1]):
            cursors[channels[features[p]]] += 1
        for channel in range(CHANNELS):
            first = new_starts[CHANNELS * row + channel]
            new_starts[CHANNELS * row + channel + 1], cursors[channel] = first + cursors[channel], first
        for p in range(starts[row], starts[row + 1]):
            channel = channels[features[p]]
            new_features[cursors[channel]], new_values[cursors[channel]] = features[p], values[p]
            cursors[channel] += 1


@dataclass(eq=False)
class Channels(Part):
    kind = "channels"
    of_feature: Array  # uint8

    @classmethod
    def of(cls, keys: Array, text: bool) -> Self:
        kinds, channels = keys & KIND_MASK, np.full(KIND_MASK + 1, CHANNELS - 1, np.uint8)
        channels[[SHORT_GRAM, GRAM, WORD, PAIR]] = 0, 1, 2, 2
        bands = np.searchsorted(_FREQUENCY_BANDS, np.arange(len(keys)), "right").astype(np.uint8)
        return cls(channels[kinds] if text else np.where(kinds < NUMERIC, bands, channels[kinds]))

    def apply(self, batch: Batch) -> None:
        rows, width = batch.features.shape
        entries = batch.features.nnz
        split = np.zeros(CHANNELS * rows + 1, np.int32), np.empty(entries, np.int32), np.empty(entries, np.float32)
        _split(csr(batch.features), self.of_feature, split)
        batch.by_channel = sparse(*split, width)
