"""A feature is known by a 64-bit key, whose lowest bits say where it came from. Saved models hold these keys."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from dask_ecoc.kernels.arrays import Array, writable
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import prefetch
from dask_ecoc.storage.packing import list_parts

KIND_BITS, KIND_MASK = 3, 7
GIVEN, NUMERIC = 0, 2  # each is followed by its kind for negative values
WORD, PAIR, GRAM, SHORT_GRAM = 4, 5, 6, 7
ABSENT = -1
HASH_PRIME = 0x100000001B3

_AHEAD = 16
_FIRST_SLOTS = 1 << 18
_LONG_BYTES = 1024  # from which a value is hashed sooner where it lies than after a copy


class Entries(NamedTuple):
    """Sparse rows by key. A row has each key once."""

    starts: Array
    keys: Array
    values: Array


def signed_entries(starts: Array, indices: Array, values: Array, kind: int) -> Entries:
    """Key sparse entries. A negative value becomes a positive one of another feature, as profiles need."""
    keys = indices << KIND_BITS
    keys |= (values < 0).view(np.int8) + np.int8(kind)
    return Entries(starts.astype(np.int32), keys, np.abs(values))


def given_entries(rows: pa.Table) -> Entries:
    starts, indices = list_parts(rows["indices"])
    return signed_entries(starts, indices, list_parts(rows["values"])[1], GIVEN)


def numeric_rows(rows: pa.Table) -> Array:
    return list_parts(rows["dense"])[1].reshape(len(rows), rows["dense"].type.list_size)


def has_gaps(values: Array) -> bool:
    """Whether any number is missing, which NaN stands for. The minimum tells that without a second array."""
    return bool(np.isnan(values.min(initial=0)))


@leaf_kernel
def emit_key(keys: Array, count: int, payload: int, kind: int) -> int:
    """Append a key to the first `count` of `keys`, and give the new count."""
    keys[count] = payload << KIND_BITS | kind
    return count + 1


@leaf_kernel
def mixed(key: int) -> int:
    """64 well-mixed bits."""
    key = (key ^ key >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    key = (key ^ key >> 29 & 0x7FFFFFFFF) * 0x6A09E667F3BCC909
    return key ^ key >> 32 & 0xFFFFFFFF


@kernel
def _mix(keys: Array) -> None:
    for p, key in enumerate(keys):
        keys[p] = mixed(key)


def mixed_keys(keys: Array) -> Array:
    result = np.array(keys, np.int64)
    _mix(result)
    return result


@kernel
def scramble(keys: Array) -> None:
    """Hash the keys of text in place, since some hold its very bytes. They keep their kinds."""
    for p, key in enumerate(keys):
        if key & KIND_MASK >= WORD:
            keys[p] = mixed(key) << KIND_BITS | key & KIND_MASK


@leaf_kernel
def spread(key: int) -> int:
    """32 well-mixed bits."""
    return ((key ^ key >> 31) * 0x2545F4914F6CDD1D) >> 32 & 0xFFFFFFFF


@kernel
def _fill(keys: Array, slots: Array) -> None:
    mask = len(slots) - 1
    for column, key in enumerate(keys):
        prefetch(slots, spread(keys[min(column + _AHEAD, len(keys) - 1)]) & mask)
        slot = spread(key) & mask
        while slots[slot] != ABSENT:
            slot = (slot + 1) & mask
        slots[slot] = column


@leaf_kernel
def _slot_of(keys: Array, slots: Array, key: int) -> int:
    """Find the slot that holds a key's place, or else the empty one that would."""
    mask = len(slots) - 1
    slot = spread(key) & mask
    while slots[slot] != ABSENT and keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@leaf_kernel
def _look_ahead(keys: Array, slots: Array, wanted: Array, p: int) -> None:
    """Have the memory fetched that the searches after that for `wanted[p]` will need."""
    mask = len(slots) - 1
    if p + 2 * _AHEAD < len(wanted):
        prefetch(slots, spread(wanted[p + 2 * _AHEAD]) & mask)
        prefetch(keys, slots[spread(wanted[p + _AHEAD]) & mask])


@kernel
def _find(keys: Array, slots: Array, wanted: Array, columns: Array) -> None:
    for p in range(len(wanted)):
        _look_ahead(keys, slots, wanted, p)
        columns[p] = slots[_slot_of(keys, slots, wanted[p])]


@kernel
def _enter(keys: Array, count: int, slots: Array, wanted: Array, places: Array) -> tuple[int, int]:
    """Find places for `wanted`, appending new keys to the first `count` of `keys`, until the slots are a quarter full.

    Gives how many were placed, and the new count.
    """
    for p in range(len(wanted)):
        _look_ahead(keys, slots, wanted, p)
        slot = _slot_of(keys, slots, wanted[p])
        if slots[slot] == ABSENT:
            if 4 * count >= len(slots):
                return p, count
            slots[slot] = count
            keys[count] = wanted[p]
            count += 1
        places[p] = slots[slot]
    return len(wanted), count


def numbered(keys: Array) -> tuple[Array, Array]:
    """Give the distinct keys in the order of their first appearance, and each key's place among them."""
    keys = writable(keys, np.int64)
    distinct = np.empty(len(keys), np.int64)
    places = np.empty(len(keys), np.int32)
    size = min(4 << len(keys).bit_length(), _FIRST_SLOTS)
    done = count = 0
    while done < len(keys):
        slots = np.full(size, ABSENT, np.int32)
        _fill(distinct[:count], slots)
        placed, count = _enter(distinct, count, slots, keys[done:], places[done:])
        done += placed
        size *= 4
    return distinct[:count].copy(), places


def hashes(values: pa.ChunkedArray) -> Array:
    """Hash each binary value, of which none is null, to 64 bits."""
    is_long = values.nbytes > _LONG_BYTES * len(values)
    contents = (value.as_buffer() for value in values) if is_long else values.to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, contents), np.uint64, len(values))


def label_hashes(labels: pa.Array | pa.ChunkedArray) -> Array:
    return hashes(labels.cast(pa.binary())).view(np.int64)


class Vocabulary:
    """A hash table from keys to their places. Arrow's `index_in` would rebuild its own for every batch."""

    def __init__(self, keys: Array, room: int = 0) -> None:
        """With `room` for more keys than it has, a search for an absent one ends sooner."""
        self._keys = writable(keys, np.int64)
        self._slots = np.full(2 << max(len(keys), room).bit_length(), ABSENT, np.int32)
        _fill(self._keys, self._slots)

    def find(self, wanted: Array) -> Array:
        columns = np.empty(len(wanted), np.int32)
        _find(self._keys, self._slots, writable(wanted, np.int64), columns)
        return columns
