"""Pool the rows of each class: for every feature that they have, its sum and its peak."""

from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Sparse, csr, kept_offsets, places_by_key
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.simd import prefetch_row

_AHEAD = 4


class Pool(NamedTuple):
    """Entries by class, in no order within one."""

    starts: Array  # int64, by class
    features: Array  # uint32
    sums: Array
    peaks: Array
    experts: Array  # weights that were learned earlier; 0 for a feature that is new to its class

    @classmethod
    def empty(cls, classes: int, room: int = 0) -> Self:
        values = (np.empty(room, np.float32) for _ in range(3))
        return cls(np.zeros(classes + 1, np.int64), np.empty(room, np.uint32), *values)

    def only(self, kept: Array) -> "Pool":
        """Keep the entries that a mask marks."""
        places = np.flatnonzero(kept)
        return Pool(kept_offsets(self.starts, places), *(each[places] for each in self[1:]))


@kernel
def _pool(rows: Csr, weights: Array, order: Array, bounds: Array, slots: Array, old: Pool, new: Pool) -> None:
    """Fill `new` with each class's `old` entries, and add its rows, which are `order[bounds[c] : bounds[c + 1]]`.

    A feature's slot holds its place in `new` plus one. It is never cleared: a place before the class's means "absent".
    """
    row_starts, row_features, row_values = rows
    starts, features, sums, peaks, experts = new
    end = np.uint32(0)
    one = np.uint32(1)
    for c in range(len(bounds) - 1):
        first = end
        for p in range(old.starts[c], old.starts[c + 1]):
            features[end] = old.features[p]
            sums[end] = old.sums[p]
            peaks[end] = old.peaks[p]
            experts[end] = old.experts[p]
            end = np.uint32(end + one)
            slots[old.features[p]] = end
        for n in range(bounds[c], bounds[c + 1]):
            row = order[n]
            prefetch_row(rows, order[min(n + _AHEAD, len(order) - 1)])
            for p in range(row_starts[row], row_starts[row + 1]):
                feature = row_features[p]
                features[end] = feature  # a free entry is made ready in any case: a branch could not be predicted
                sums[end] = peaks[end] = experts[end] = 0
                is_new = slots[feature] <= first
                end = np.uint32(end + np.uint32(is_new))
                slots[feature] = max(slots[feature], end * np.uint32(is_new))
                place = np.uint32(slots[feature] - one)
                sums[place] += weights[row] * row_values[p]
                peaks[place] = max(peaks[place], row_values[p])
        starts[c + 1] = end


def pooled(rows: Sparse, owners: Array, weights: Array, old: Pool) -> Pool:
    """Add weighted rows to a pool. `owners` gives each row's class."""
    count = len(old.starts) - 1
    new = Pool.empty(count, len(old.features) + rows.nnz + 1)
    _pool(csr(rows), weights, *places_by_key(owners, count), np.zeros(rows.shape[1], np.uint32), old, new)
    return Pool(new.starts, *(each[: new.starts[-1]] for each in new[1:]))
