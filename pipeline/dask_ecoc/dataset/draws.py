"""A row's draw: a hash of its id, or else of its label and features.

It decides which side of a hold-out the row is on, so that the row stays there from one run to the next. A list of
labels has no part in it, since copies of a row often differ in one label and share the rest.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.features.keys import hashes, mixed_keys
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.storage.packing import as_binary

DRAWS = 1 << 32
ANCHOR_DRAW = DRAWS // 2  # a class's anchor is the row whose draw is nearest to this


def draws_of(rows: pa.Table) -> Array:
    """Hash each row to its draw."""
    ids = ids_of(rows)
    if not ids.null_count:
        return hashes(ids).astype(np.uint32)
    draws = content_draws(rows)
    draws[np.asarray(ids.is_valid())] = hashes(ids.drop_null()).astype(np.uint32)
    return draws


def content_draws(rows: pa.Table) -> Array:
    """Hash each row to the draw that it has without an id."""
    return hashes(content_of(rows.drop_columns("label") if has_label_lists(rows) else rows)).astype(np.uint32)


def has_label_lists(rows: pa.Table) -> bool:
    return bool(pa.types.is_list(rows["label"].type))


def label_bytes(rows: pa.Table) -> pa.ChunkedArray:
    """Give each row's label, or all its labels, as one binary value."""
    return (pc.binary_join(rows["label"], "\x1f") if has_label_lists(rows) else rows["label"]).cast(pa.binary())


def ids_of(rows: pa.Table) -> pa.ChunkedArray:
    """Give each row's id as bytes, and null for a blank one."""
    blank = pc.equal(pc.utf8_trim_whitespace(rows["id"]), "")
    return pc.if_else(blank, None, rows["id"]).cast(pa.binary())


def content_of(rows: pa.Table) -> pa.ChunkedArray:
    """Join each row's label, if the table has that column, and its features into bytes."""
    fields = [label_bytes(rows)] if "label" in rows.column_names else []
    fields += [rows["text"].cast(pa.binary())] if "text" in rows.column_names else []
    fields += [as_binary(rows[name]) for name in ("indices", "values", "dense") if name in rows.column_names]
    return pc.binary_join_element_wise(*fields, b"\0", null_handling="replace")


def uniform(keys: Array, salt: Array | int = 0) -> Array:
    """Make a random number from 0 to 1 of each 64-bit key. Another salt gives independent ones."""
    return np.asarray((mixed_keys(mixed_keys(keys) + salt).view(np.uint64) >> 11) * 2.0**-53)


def with_draws(rows: pa.Table, draws: Array) -> pa.Table:
    """Replace the draws of parsed rows."""
    return rows.set_column(rows.schema.get_field_index("draw"), "draw", pa.array(draws))
