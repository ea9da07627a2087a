"""A column of labels as the row schema has it: one string a row, or with `multi_label` a list of them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import is_list, kind_of_type, lengths_of, mask_of, plain
from dask_ecoc.readers.faults import BadRowError, Faults
from dask_ecoc.readers.label_cells import labels_in
from dask_ecoc.readers.labels import check_labels, label_strings
from dask_ecoc.readers.limits import MAX_LABELS_A_ROW
from dask_ecoc.settings.reading import ReadOptions

LABEL_LISTS = pa.list_(pa.string())

_LEAST_INDICATORS = 3


def read_labels(column: pa.Array, faults: Faults, options: ReadOptions, missing: str) -> pa.Array:
    """Convert labels of any Arrow type. `missing` is the fault of a row without one, where that is a fault."""
    column = plain(column)
    if options.splits_labels and kind_of_type(column.type) == "text":
        column = _split(column, options.label_separator, faults)
    if options.multi_label:
        return label_lists(column, faults)
    labels = label_strings(column, faults, first_label=options.first_label)
    check_labels(labels, faults, missing)
    return labels


def label_lists(column: pa.Array, faults: Faults) -> pa.Array:
    """Give each row's distinct labels as strings, in order. Null and empty ones are left out."""
    column = plain(column)
    lengths = lengths_of(column) if is_list(column.type) else np.ones(len(column), int)
    items = column.flatten() if is_list(column.type) else column
    item_faults = Faults(len(items))
    strings = label_strings(items, item_faults)
    is_label = mask_of(pc.not_equal(strings, ""))
    check_labels(pc.if_else(is_label, strings, "none"), item_faults, "")
    faults.add_entries(item_faults.bad, offsets_of(lengths), item_faults.cause)

    labels = strings.filter(is_label)
    names = labels.unique().sort()
    _refuse_indicators(names, lengths)
    owners = np.arange(len(column)).repeat(lengths)[is_label]
    keys = np.unique(owners * len(names) + pc.index_in(labels, names).to_numpy())
    owners, numbers = np.divmod(keys, max(len(names), 1))
    counts = np.bincount(owners, minlength=len(column))
    faults.add(
        counts > MAX_LABELS_A_ROW, lambda row: f"{counts[row]:,} labels are above the limit of {MAX_LABELS_A_ROW:,}"
    )
    return lists_of(counts, names.take(numbers))


def id_column(ids: list[Any], faults: Faults, is_listed: bool) -> pa.Array:
    """Make a column of what `class_ids` has given for each row."""
    return label_lists(pa.array(ids, LABEL_LISTS), faults) if is_listed else pa.array(ids, pa.string())


def lists_of(lengths: Array, items: pa.Array) -> pa.Array:
    """Cut items into lists of the given lengths."""
    return pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), items)


def _split(cells: pa.Array, separator: str | None, faults: Faults) -> pa.Array:
    """Split each cell of text into its labels. Cells repeat, so each distinct one is split once."""
    encoded = cells.fill_null("").dictionary_encode()
    which = encoded.indices.to_numpy()
    lists: list[list[str]] = []
    causes = {}
    for number, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            lists.append(labels_in(cell, separator))
        except BadRowError as fault:
            lists.append([])
            causes[number] = str(fault)
    faults.add(np.isin(which, list(causes)), lambda row: causes[which[row]])
    return pa.array(lists, LABEL_LISTS).take(which)


def _refuse_indicators(names: pa.Array, lengths: Array) -> None:
    """Refuse lists such as [0, 1, 0, 0], which would otherwise give every row the labels 0 and 1."""
    is_binary = len(names) == 2 and names.to_pylist() in (["0", "1"], ["false", "true"])
    if is_binary and len(lengths) > 1 and _LEAST_INDICATORS <= lengths.min() == lengths.max():
        raise InputError(
            f"each row's labels are {lengths[0]} zeros and ones, which seem to mark the labels that it has; "
            "list those labels, or their numbers, instead"
        )
