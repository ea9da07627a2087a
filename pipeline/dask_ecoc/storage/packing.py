"""Arrays, strings and tables as bytes, read back without parsing each value."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.storage.files import Bytes, File

_ALIGNMENT = 64
_NPY_PREFIX = 10  # bytes, of which the last two give the length of the header
_AS_JSON = bytes.maketrans(b"'()", b'"[]')
_LAST_COMMA = re.compile(rb",(?= *[]}])")
_PARQUET_SIGNATURE = b"PAR1"
_LEAST_NARROWED = 1 << 16  # entries of a list column; fewer are not worth the search for a type
_NARROW_TYPES = (np.uint8, np.uint16, np.uint32)


def npy_chunks(array: Array) -> list[Bytes]:
    """An .npy file's content, without a copy of the array."""
    array = np.ascontiguousarray(array)
    header = io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    return [header.getvalue(), array.reshape(-1).view(np.uint8).data]


def npy_view(content: memoryview) -> Array:
    start = _NPY_PREFIX + int.from_bytes(content[_NPY_PREFIX - 2 : _NPY_PREFIX], "little")
    shape, dtype = _npy_header(bytes(content[_NPY_PREFIX:start]))
    return np.frombuffer(content, dtype, prod(shape), start).reshape(shape)


def _npy_header(header: bytes) -> tuple[list[int], np.dtype]:
    """Read the header as JSON. NumPy has Python's parser read it, which in 3.11 can fail on several threads."""
    text = _LAST_COMMA.sub(b"", header.translate(_AS_JSON)).replace(b"False", b"false")
    fields = json.loads(text)
    return fields["shape"], npy.descr_to_dtype(fields["descr"])


def pack_strings(strings: pa.Array) -> tuple[Array, Array]:
    """Give the UTF-8 bytes of all the strings, and the offset of each, with the end of the last."""
    _, offsets, data = pa.concat_arrays([strings.cast(pa.large_string())]).buffers()
    starts = np.frombuffer(offsets, np.int64, len(strings) + 1)
    return np.frombuffer(data or b"", np.uint8, starts[-1]), starts


def unpack_strings(text: Array, starts: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(starts) - 1, buffers).cast(pa.string())


def pack_fields(fields: dict[str, Any]) -> list[Bytes]:
    """Lay out named values: a length, a JSON header with the plain ones, then each array as an aligned .npy."""
    plain = {}
    offsets = {}
    chunks = []
    size = 0
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            offsets[name] = size
            chunks += [*npy_chunks(value), bytes(-value.nbytes % _ALIGNMENT)]
            size += sum(map(len, chunks[-3:]))
        else:
            plain[name] = value
    header = json.dumps([plain, offsets]).encode()
    header += b" " * (-(len(header) + 8) % _ALIGNMENT)
    return [len(header).to_bytes(8, "little"), header, *chunks]


def read_fields(file: File) -> dict[str, Any]:
    return unpack_fields(file.read())


def unpack_fields(content: memoryview) -> dict[str, Any]:
    start = 8 + int.from_bytes(content[:8], "little")
    plain, offsets = json.loads(bytes(content[8:start]))
    return {**plain, **{name: npy_view(content[start + offset :]) for name, offset in offsets.items()}}


def concatenated(blocks: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Join blocks' arrays of each name end to end, holding one block at a time. Of their numbers, take the greatest."""
    contents: dict[str, bytearray] = defaultdict(bytearray)  # a large one grows without being copied
    joined: dict[str, Any] = {}
    for block in blocks:
        for name, value in block.items():
            if isinstance(value, np.ndarray):
                joined.setdefault(name, value[:0].copy())
                contents[name] += np.ascontiguousarray(value, joined[name].dtype).data
            else:
                joined[name] = max(joined.get(name, value), value)
    for name, content in contents.items():
        joined[name] = np.frombuffer(content, joined[name].dtype).reshape(-1, *joined[name].shape[1:])
    return joined


def list_parts(column: pa.ChunkedArray | pa.Array) -> tuple[Array, Array]:
    """A list column's int32 offsets, from 0, and its values."""
    column = _whole(column)
    if pa.types.is_fixed_size_list(column.type):
        starts = np.arange(len(column) + 1, dtype=np.int32) * column.type.list_size
    else:
        starts = column.offsets.to_numpy() - column.offsets[0].as_py()
    return starts, column.flatten().to_numpy()


def as_matrix(column: pa.ChunkedArray | pa.Array) -> Array:
    """View a column of lists of one size as rows by entries."""
    return list_parts(column)[1].reshape(len(column), column.type.list_size)


def as_binary(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Turn each row's list of numbers into one binary value."""
    return _binary(*list_parts(column))


def pack_table(table: pa.Table) -> list[Bytes]:
    """Parquet, with lists of numbers stored as binary values: list columns decode about ten times more slowly.

    Whole numbers, such as indices and counts, are stored in the narrowest type that gives them back to the bit.
    """
    lists = {}
    for index, field in enumerate(table.schema):
        is_list = pa.types.is_list(field.type) or pa.types.is_fixed_size_list(field.type)
        if is_list and field.type.value_type != pa.string():
            starts, values = list_parts(table[index])
            stored = _narrowest(values)
            lists[field.name] = [stored.dtype.str, getattr(field.type, "list_size", 0)]
            if stored is not values:
                lists[field.name].append(values.dtype.str)
            table = table.set_column(index, field.name, _binary(starts, stored))
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({"format_version": "1", "lists": json.dumps(lists)})
    pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
    return [memoryview(sink.getvalue())]


def pack_mappable_table(table: pa.Table) -> list[Bytes]:
    """An Arrow stream, for a table that is read often: reading it neither decodes nor copies anything."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return [memoryview(sink.getvalue())]


def read_table(file: File) -> pa.Table:
    """Read a table that was packed in either way."""
    content = file.read()
    if content[: len(_PARQUET_SIGNATURE)] != _PARQUET_SIGNATURE:
        return pa.ipc.open_stream(pa.BufferReader(content)).read_all()
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    for name, (dtype, width, *original) in json.loads(table.schema.metadata[b"lists"]).items():
        _, offsets, data = _whole(table[name]).buffers()
        starts = np.frombuffer(offsets, np.int32, len(table) + 1) // np.dtype(dtype).itemsize
        stored = np.frombuffer(data or b"", dtype, starts[-1])
        values = pa.array(stored.astype(*original) if original else stored)
        lists = pa.FixedSizeListArray.from_arrays(values, width) if width else pa.ListArray.from_arrays(starts, values)
        table = table.set_column(table.schema.get_field_index(name), name, lists)
    return table


def _binary(starts: Array, values: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(starts * values.itemsize), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.binary(), len(starts) - 1, buffers)


def _narrowest(values: Array) -> Array:
    """Give the values in a narrower type of whole numbers if one holds them exactly, or else as they are."""
    if len(values) < _LEAST_NARROWED or np.any(values[:64] % 1):
        return values
    largest = values.max()
    fitting = [kind for kind in _NARROW_TYPES if largest <= np.iinfo(kind).max and kind().itemsize < values.itemsize]
    if not fitting or values.view(f"i{values.itemsize}").min() < 0:  # by the sign bit, which -0.0 has too
        return values
    narrow = values.astype(fitting[0])
    return narrow if values.dtype.kind != "f" or np.array_equal(narrow, values) else values


def _whole(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
