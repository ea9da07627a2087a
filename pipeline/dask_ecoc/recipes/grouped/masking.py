"""Keep a profile from telling which of its words came in one row, as a name and a card number may have.

A feature that only one of a profile's rows has would carry that row's length in its values, and in an expert that row's
dual variable. So the profile's such features, of each kind, all get their mean value for each unit of idf.
"""

import numpy as np

from dask_ecoc.features.keys import KIND_MASK
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array, Csr
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.similarity.profiles import Profiles


def mask_single_rows(profiles: Profiles, row_counts: Array, featuriser: SparseFeaturiser) -> None:
    """Change the values in place. `row_counts` is by entry: how many of the profile's rows have its feature."""
    kinds = (featuriser.keys & KIND_MASK).astype(np.uint8)
    units = np.where(featuriser.is_counted(kinds), featuriser.idf, 0).astype(np.float32)
    table = profiles.starts, profiles.features, profiles.values
    _mask(table, row_counts == 1, kinds, units, 127.0 if profiles.values.dtype == np.int8 else 0.0)


@kernel
def _mask(table: Csr, is_single: Array, kinds: Array, units: Array, limit: float) -> None:
    """Features whose unit is 0 are measurements, and stay. With a `limit`, values are whole numbers up to that."""
    starts, features, values = table
    columns = values.shape[1]
    sums = np.empty((KIND_MASK + 1, columns + 1), np.float32)  # by kind: of each column, and of the units
    for c in range(len(starts) - 1):
        sums[:] = 0
        for p in range(starts[c], starts[c + 1]):
            if is_single[p] and units[features[p]]:
                own = sums[kinds[features[p]]]
                for column in range(columns):
                    own[column] += values[p, column]
                own[columns] += units[features[p]]
        for p in range(starts[c], starts[c + 1]):
            if is_single[p] and units[features[p]]:
                own = sums[kinds[features[p]]]
                for column in range(columns):
                    value = own[column] / own[columns] * units[features[p]]
                    values[p, column] = min(max(np.rint(value), -limit), limit) if limit else value
