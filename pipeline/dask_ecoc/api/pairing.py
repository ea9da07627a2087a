"""Bring each block of rows together with its own labels and weights, or refuse where that cannot be done.

Rows are paired by position, as in scikit-learn. But Dask promises no order after a shuffle, so there positions agree
only among collections that come out of one run of that shuffle.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from dask_ecoc.api.blocks import Blocks, check_collection, cut, is_collection
from dask_ecoc.api.targets import checked_labels, checked_weights, joined
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.frames import is_pandas
from dask_ecoc.readers.rows import row_count

# Given a function and the arguments of each block, which may be delayed: computes `function(context, *arguments)`.
Compute = Callable[[Callable[..., Any], list[tuple[Any, ...]]], list[Any]]

_CHECKS = {"labels": checked_labels, "weights": checked_weights}

_NO_COMMON_ORDER = (
    "rows cannot be paired with their labels and weights: Dask keeps no order of rows through a merge, set_index, sort "
    "or shuffle, and X, y and sample_weight do not come out of the same one. Give them all as columns of one Dask "
    "frame, not as arrays or from memory; or call frame = frame.persist() first, and take them all from that"
)


class _Values:
    """The labels or weights of some consecutive rows, with their pandas index if they had one."""

    def __init__(self, array: Array, index: Any) -> None:
        self.array = array
        self.index = index

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, span: slice) -> "_Values":
        return _Values(self.array[span], None if self.index is None else self.index[span])


@dataclass
class _Outcome:
    """What became of one block."""

    result: Any = None
    unequal_indexes: Sequence[tuple[str, Any, Any]] = ()  # "labels" or "weights", the rows' index, and theirs


def map_labelled(compute: Compute, function: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """Give `function(context, rows, labels=..., weights=...)` for each block of the collection `X` that has rows."""
    given = {"labels": y} if sample_weight is None else {"labels": y, "weights": sample_weight}
    lazy = {name: each for name, each in given.items() if is_collection(each)}
    held = {name: _values(name, each) for name, each in given.items() if name not in lazy}
    for name, collection in lazy.items():
        check_collection(collection, f"the {name}")
    rows, *others = cut([X, *lazy.values()])
    is_together = not held and len({each.shuffles for each in (rows, *others)}) == 1
    only_as_cut = not is_together and not held and _shuffled_alike([rows, *others])
    if not (is_together or only_as_cut):
        rows, *others = map(_in_fixed_order, (rows, *others))
    columns = dict(zip(lazy, others))

    outcomes = None
    if not held and all(_may_be_cut_alike(rows, column) for column in others):
        outcomes = _pair_all(compute, function, rows, {name: _lazy_values(name, columns[name]) for name in columns})
    if outcomes is None and not only_as_cut:
        outcomes = _pair_all(compute, function, rows, _cut_like(compute, rows, columns, held))
    if outcomes is None:
        raise InputError(_NO_COMMON_ORDER)
    for name in given:
        unequal = [indexes for each in outcomes for whose, *indexes in each.unequal_indexes if whose == name]
        _check_indexes(unequal, [rows, columns[name]] if name in columns else [rows])
    return [outcome.result for outcome in outcomes if outcome.result is not None]


def held_values(name: str, given: Any, X: Any) -> Array:
    """Give the checked "labels" or "weights" of rows `X` that are in memory."""
    if is_collection(given):
        check_collection(given, f"the {name}")
        (column,) = cut([given])
        values = _join(dask.compute(*_lazy_values(name, _in_fixed_order(column))))
    else:
        values = _values(name, given)
    _check_count(name, row_count(X), len(values))
    if is_collection(given):
        _check_indexes([indexes for _, *indexes in _unequal_indexes(X, {name: values})], [column])
    return values.array


def _pair_all(
    compute: Compute, function: Callable[..., Any], rows: Blocks, by_block: dict[str, list[Any]]
) -> list[_Outcome] | None:
    """Compute every block. Give None if some block's rows are not as many as its labels or weights."""
    arguments = [
        (function, number, block, {name: values[number] for name, values in by_block.items()})
        for number, block in enumerate(rows.delayed)
    ]
    outcomes = compute(_pair, arguments)
    return None if None in outcomes else outcomes


def _may_be_cut_alike(rows: Blocks, column: Blocks) -> bool:
    if len(rows.lengths) != len(column.lengths):
        return False
    return bool(np.isnan([*rows.lengths, *column.lengths]).any()) or rows.lengths == column.lengths


def _cut_like(
    compute: Compute, rows: Blocks, columns: dict[str, Blocks], held: dict[str, _Values]
) -> dict[str, list[Any]]:
    """Cut labels and weights where the rows are cut."""
    row_edges, *column_edges = _edges(compute, [rows, *columns.values()])
    by_block = {}
    for name, values in held.items():
        _check_count(name, row_edges[-1], len(values))
        by_block[name] = [values[start:stop] for start, stop in pairwise(row_edges)]
    for (name, column), edges in zip(columns.items(), column_edges):
        _check_count(name, row_edges[-1], edges[-1])
        blocks = _lazy_values(name, column)
        by_block[name] = [_lazy_span(blocks, edges, start, stop) for start, stop in pairwise(row_edges)]
    return by_block


def _edges(compute: Compute, collections: list[Blocks]) -> list[list[int]]:
    """For each collection, the rows at which its blocks begin and end. One pass counts those that Dask has not."""
    uncounted = [block for each in collections for block, n in zip(each.delayed, each.lengths) if np.isnan(n)]
    counts = iter(compute(_count, [(block,) for block in uncounted]) if uncounted else ())
    return [[0, *accumulate(next(counts) if np.isnan(n) else n for n in each.lengths)] for each in collections]


def _count(context: Any, block: Any) -> int:
    return int(block.shape[0])


def _lazy_span(blocks: list[Any], edges: list[int], start: int, stop: int) -> Any:
    """The values of rows `start` to `stop`, from blocks that begin at `edges`."""
    touched = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
    return dask.delayed(_join)([blocks[n][max(start - edges[n], 0) : stop - edges[n]] for n in touched])


def _lazy_values(name: str, column: Blocks) -> list[Any]:
    return [dask.delayed(_block_values)(name, number, block) for number, block in enumerate(column.delayed)]


def _block_values(name: str, number: int, block: Any) -> _Values:
    with _in_block(number):
        return _values(name, block)


def _values(name: str, given: Any) -> _Values:
    return _Values(_CHECKS[name](given), given.index if is_pandas(given) else None)


def _join(pieces: Sequence[_Values]) -> _Values:
    indexes = [piece.index for piece in pieces if piece.index is not None]
    return _Values(joined([piece.array for piece in pieces]), indexes[0].append(indexes[1:]) if indexes else None)


def _pair(
    context: Any, function: Callable[..., Any], number: int, rows: Any, given: dict[str, _Values]
) -> _Outcome | None:
    if any(len(values) != rows.shape[0] for values in given.values()):
        return None
    if not rows.shape[0]:
        return _Outcome()
    with _in_block(number):
        result = function(context, rows, **{name: values.array for name, values in given.items()})
    return _Outcome(result, _unequal_indexes(rows, given))


def _unequal_indexes(rows: Any, given: dict[str, _Values]) -> list[tuple[str, Any, Any]]:
    return [
        (name, rows.index, values.index)
        for name, values in given.items()
        if is_pandas(rows) and values.index is not None and not rows.index.equals(values.index)
    ]


def _check_count(name: str, rows: int, count: int) -> None:
    if rows != count:
        raise InputError(f"there are {rows} rows but {count} {name}")


@contextmanager
def _in_block(number: int) -> Iterator[None]:
    """Say which block an error is about, since its rows are counted from the block's start."""
    try:
        yield
    except InputError as error:
        raise InputError(f"block {number}: {error}") from error


def _shuffled_alike(collections: Sequence[Blocks]) -> bool:
    """Whether these may be columns of one frame, each with its own copy of shuffles that always give the same order.

    That is what `.values` makes: Dask plans the frame anew for each array. Their blocks must then have equal lengths.
    """
    first = collections[0]
    same_kinds = all(each.shuffle_kinds == first.shuffle_kinds for each in collections)
    return same_kinds and not first.order_varies and any(each.is_array for each in collections)


def _in_fixed_order(blocks: Blocks) -> Blocks:
    """Give the blocks if their rows have only one possible order: unshuffled, or sorted by an index without ties."""
    if not blocks.shuffles:
        return blocks
    if not blocks.sorted_by_index:
        raise InputError(_NO_COMMON_ORDER)
    return replace(blocks, delayed=[dask.delayed(_without_ties)(block) for block in blocks.delayed])


def _without_ties(block: Any) -> Any:
    if not (block.index.is_unique and block.index.is_monotonic_increasing):
        raise InputError(_NO_COMMON_ORDER)
    return block


def _check_indexes(unequal: Sequence[Sequence[Any]], collections: Sequence[Blocks]) -> None:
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
