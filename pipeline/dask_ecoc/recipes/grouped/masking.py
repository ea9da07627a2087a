"""Keep a profile from telling which of its words came in one row, as a name and a card number may have.

A feature that only one of a profile's rows has would carry that row's length in its values, and in an expert that row's
dual variable. So the profile's such features, of each kind, all get their mean value for each unit of idf.
"""

import numpy as np

from dask_ecoc.features.keys import KIND_MASK
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.similarity.profiles import Profiles


def mask_single_rows(profiles: Profiles, row_counts: Array, featuriser: SparseFeaturiser) -> None:
    """Change the values in place. `row_counts` is by entry: how many of the profile's rows have its feature."""
    kinds = (featuriser.keys.take(profiles.features) & KIND_MASK).astype(np.uint8)
    is_masked = featuriser.is_counted(kinds) & (row_counts == 1)
    units = featuriser.idf.take(profiles.features).astype(np.float32) * is_masked
    _mask(profiles.starts, profiles.values, kinds, units, 127.0 if profiles.values.dtype == np.int8 else 0.0)


@kernel
def _mask(starts: Array, values: Array, kinds: Array, units: Array, limit: float) -> None:
    """Entries whose unit is 0 stay, as measurements do. With a `limit`, values are whole numbers up to that."""
    columns = values.shape[1]
    sums = np.empty((KIND_MASK + 1, columns + 1), np.float32)  # by kind: of each column, and of the units
    for c in range(len(starts) - 1):
        sums[:] = 0
        for p in range(starts[c], starts[c + 1]):
            if units[p]:
                own = sums[kinds[p]]
                for column in range(columns):
                    own[column] += values[p, column]
                own[columns] += units[p]
        for p in range(starts[c], starts[c + 1]):
            if units[p]:
                own = sums[kinds[p]]
                for column in range(columns):
                    value = own[column] / own[columns] * units[p]
                    values[p, column] = min(max(np.rint(value), -limit), limit) if limit else value
