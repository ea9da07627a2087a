"""Which rows of a file are deleted, packed as text, so that it can travel with the file's name in tasks and markers."""

import zlib
from base64 import b64decode, b64encode

import numpy as np

from dask_ecoc.kernels.arrays import Array


def pack_deleted(deleted: Array) -> str:
    """Pack a mask that is true for each deleted row. It may end before the file does."""
    return b64encode(zlib.compress(np.packbits(deleted).tobytes())).decode()


def deleted_rows(packed: str) -> Array:
    """Unpack the numbers of the deleted rows, which count from 0."""
    bits = zlib.decompress(b64decode(packed)) if packed else b""
    return np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)))
