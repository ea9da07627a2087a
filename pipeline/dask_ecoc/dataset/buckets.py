"""Deal hashes of rows into buckets, so that equal ones meet in one task of bounded size, whatever their parts."""

from collections.abc import Iterable
from math import ceil

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import npy_chunks, npy_view
from dask_ecoc.storage.work import Work

_BUCKET_ROWS = 1 << 21


def bucket_count(rows: int) -> int:
    """Choose a power of two, so that each bucket of a grown input lies within one bucket of the earlier input."""
    return 1 << (max(ceil(rows / _BUCKET_ROWS), 1) - 1).bit_length()


def write_buckets(work: Work, entries: Array, keys: Array, buckets: int) -> list[File]:
    """Write a piece for each bucket, with the entries whose keys belong there."""
    bucket_of = keys % np.uint64(buckets)
    return write_arrays(work, (entries[bucket_of == bucket] for bucket in range(buckets)))


def write_arrays(work: Work, arrays: Iterable[Array]) -> list[File]:
    """Write one stored file, with a piece for each array."""
    return work.write_pieces([npy_chunks(array) for array in arrays])


def read_array(piece: File) -> Array:
    return npy_view(piece.read())
