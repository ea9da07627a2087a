"""A list of strings as two plain arrays, which is all that a model folder can hold."""

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array


def pack_strings(strings: pa.Array) -> tuple[Array, Array]:
    """Give the UTF-8 bytes of all the strings, and the offset of each, with the end of the last."""
    _, offsets, data = pa.concat_arrays([strings.cast(pa.large_string())]).buffers()
    starts = np.frombuffer(offsets, np.int64, len(strings) + 1)
    return np.frombuffer(data or b"", np.uint8, starts[-1]), starts


def unpack_strings(text: Array, starts: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(starts) - 1, buffers).cast(pa.string())
