"""Whether rows and labels that were computed apart can be trusted to be in the same order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask

from dask_ecoc.errors import InputError
from dask_ecoc.estimator.blocks import Blocks

NO_COMMON_ORDER = (
    "rows cannot be paired with their labels and weights: Dask keeps no order of rows through a merge, set_index, sort "
    "or shuffle, and X, y and sample_weight do not come out of the same one. Give them all as columns of one Dask "
    "frame, not as arrays or from memory; or call frame = frame.persist() first, and take them all from that"
)


def shuffled_alike(collections: Sequence[Blocks]) -> bool:
    """Whether these may be columns of one frame, each with its own copy of shuffles that always give the same order.

    That is what `.values` makes: Dask plans the frame anew for each array. Their blocks must then have equal lengths.
    """
    first = collections[0]
    same_kinds = all(each.shuffle_kinds == first.shuffle_kinds for each in collections)
    return same_kinds and not first.order_varies and any(each.is_array for each in collections)


def in_fixed_order(blocks: Blocks) -> Blocks:
    """Give the blocks if their rows have only one possible order: unshuffled, or sorted by an index without ties."""
    if not blocks.shuffles:
        return blocks
    if not blocks.sorted_by_index:
        raise InputError(NO_COMMON_ORDER)
    return replace(blocks, delayed=[dask.delayed(_without_ties)(block) for block in blocks.delayed])


def _without_ties(block: Any) -> Any:
    if not (block.index.is_unique and block.index.is_monotonic_increasing):
        raise InputError(NO_COMMON_ORDER)
    return block


def check_indexes(unequal: Sequence[Sequence[Any]], collections: Sequence[Blocks]) -> None:
    """Refuse pandas indexes that show rows to be mispaired. For some blocks, `unequal` has the rows' and the labels'.

    Indexes are evidence only if Dask may have moved the rows of one of the `collections`. Even then they may differ
    where one only numbers the rows, or where they have nothing to do with each other.
    """
    is_reordered = any(each.is_reordered for each in collections)
    if not unequal or not (is_reordered or any(each.is_persisted for each in collections)):
        return
    of_rows, of_labels = (first.append(rest) for first, *rest in zip(*unequal))
    other_rows = any(_names_rows(one) and _names_rows(other) and one.isin(other).any() for one, other in unequal)
    if (is_reordered and other_rows) or of_rows.sort_values().equals(of_labels.sort_values()):
        raise InputError(
            "the index of X differs from that of y or sample_weight, so their rows are not in the same order; "
            "take them all from one Dask frame, or give y and sample_weight as arrays to pair them by position"
        )


def _names_rows(index: Any) -> bool:
    """Whether an index is more than a count of the rows."""
    return index.dtype.kind not in "iu" or bool((index[1:] - index[:-1] != 1).any())
