"""A row's draw: a hash of its id, or else of its label and features.

It decides which side of a hold-out the row is on, so that the row stays there from one run to the next.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.storage.packing import as_binary

DRAWS = 1 << 32


def draws_of(rows: pa.Table) -> Array:
    """Hash each row to its draw."""
    fields = [rows[name].cast(pa.binary()) for name in ("label", "text") if name in rows.column_names]
    fields += [as_binary(rows[name]) for name in ("indices", "values", "dense") if name in rows.column_names]
    content = pc.binary_join_element_wise(*fields, b"\0", null_handling="replace")
    identities = pc.coalesce(rows["id"].cast(pa.binary()), content).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, identities), np.uint64, len(rows)).astype(np.uint32)
