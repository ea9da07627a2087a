"""Arrow's many types, reduced to the few that readers know: numbers, strings, dates, lists and structs."""

import uuid
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import Array, offsets_of

Kind: TypeAlias = Literal["number", "time", "vector", "sparse", "text", "tokens", "category", "empty", "other"]

SPARSE_PAIR = ("indices", "values")

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SECONDS_A_DAY = 86_400
_LISTS_OF: dict[Kind, Kind] = {"number": "vector", "text": "tokens", "empty": "empty"}


def plain(column: pa.Array) -> pa.Array:
    """The same values without views, encodings and extension types. A tensor becomes a flat list."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _without_extension(column)
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if _is_any_list(kind):
        return _plain_lists(column)
    if is_sparse_struct(kind):
        names = [field.name for field in kind]
        return pa.StructArray.from_arrays(list(map(plain, column.flatten())), names, mask=column.is_null())
    return column


def plain_type(kind: pa.DataType) -> pa.DataType:
    return kind if pa.types.is_primitive(kind) else plain(pa.nulls(0, kind)).type


def kind_of_type(kind: pa.DataType) -> Kind:
    """Say what a column holds. Lists of lists may be ragged, so they are vectors only if their size is fixed."""
    if _is_any_list(kind) and _is_any_list(kind.value_type) and not pa.types.is_fixed_size_list(kind):
        return "other"
    if getattr(kind, "extension_name", None) in ("arrow.uuid", "arrow.json"):
        return "other"
    if pa.types.is_dictionary(kind):
        return "category"
    kind = plain_type(kind)
    if is_list(kind):
        return _LISTS_OF.get(kind_of_type(kind.value_type), "other")
    if is_number(kind) or pa.types.is_boolean(kind):
        return "number"
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return "time"
    if is_sparse_struct(kind):
        return "sparse"
    return "text" if is_string(kind) else "empty" if pa.types.is_null(kind) else "other"


def is_string(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def is_sparse_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and all(_has_list(kind, name) for name in SPARSE_PAIR)


def holds_integers(kind: pa.DataType) -> bool:
    """Whether labels of this type, once accepted, are whole numbers."""
    kind = plain_type(kind)
    return is_number(kind.value_type if is_list(kind) else kind)


def lengths_of(lists: pa.Array) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def lists_of(lengths: Array, items: pa.Array) -> pa.Array:
    """Cut items into lists of the given lengths."""
    return pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), items)


def first_filled(pieces: Iterable[pa.Array], rows: int) -> pa.Array | None:
    """Give some values of a column, from its first that is neither null nor an empty list, if there is one."""
    for piece in map(plain, pieces):
        if (is_filled := lengths_of(piece) > 0 if is_list(piece.type) else mask_of(piece.is_valid())).any():
            return piece.slice(int(is_filled.argmax()), rows)
    return None


def mask_of(condition: pa.Array) -> Array:
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def seconds_of(column: pa.Array) -> Array:
    """Dates, times and durations as seconds since 1970, since midnight, or in all. NaN stands for null."""
    kind = column.type
    unit = _SECONDS_A_DAY if pa.types.is_date32(kind) else _SECONDS[getattr(kind, "unit", "ms")]
    counts = column.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    return counts.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) * unit


def _is_any_list(kind: pa.DataType) -> bool:
    return is_list(kind) or pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)


def _has_list(struct: pa.DataType, name: str) -> bool:
    return struct.get_field_index(name) >= 0 and _is_any_list(struct.field(name).type)


def _without_extension(column: pa.Array) -> pa.Array:
    match column.type.extension_name:
        case "arrow.uuid":
            return pa.array([each and str(uuid.UUID(bytes=each)) for each in column.storage.to_pylist()], pa.string())
        case "arrow.bool8":
            return column.storage.cast(pa.bool_())
        case "arrow.variable_shape_tensor":
            return plain(pc.struct_field(column.storage, "data"))
    return plain(column.storage)


def _plain_lists(lists: pa.Array) -> pa.Array:
    item = lists.type.value_type
    if is_list(lists.type) and not _is_any_list(item) and plain_type(item) == item:
        return lists
    offsets = offsets_of(lengths_of(lists))
    items = plain(lists.flatten())
    if is_list(items.type):
        offsets = offsets_of(lengths_of(items))[offsets]
        items = items.flatten()
    return pa.LargeListArray.from_arrays(np.asarray(offsets, np.int64), items, mask=lists.is_null())
