"""Train on, predict for and score rows that a Python program holds: in its own memory, or in Dask collections."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import store_rows
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import InputError
from dask_ecoc.estimator.blocks import blank, cut, is_collection
from dask_ecoc.estimator.pairing import held_values, map_labelled
from dask_ecoc.estimator.predictor import Predictor
from dask_ecoc.estimator.targets import are_lists, distinct_labels, joined, label_column
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.readers.faults import listed
from dask_ecoc.readers.frames import has_named_columns
from dask_ecoc.readers.python_rows import UNUSED, Columns, as_table, evident_roles, forms_of, frame_columns
from dask_ecoc.readers.rows import with_labels
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.runtime.broadcast import Broadcast
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import Form
from dask_ecoc.storage.work import Work

Answer = Callable[[Predictor, Any], tuple[Array, ...]]  # arrays with an item for each of some rows in memory


class _Stored(NamedTuple):
    """One block in the work folder."""

    parts: list[RowFile]
    labels: Array  # distinct
    has_weight: bool
    multi_label: bool
    forms: dict[str, Form]


def columns_of(runner: Runner, X: Any) -> Columns:
    """Give the columns of `X` their roles, if it is a frame with names.

    A Dask frame does not know what its columns hold. Its first block shows that, or else a later one.
    """
    example = blank(X, "X") if is_collection(X) else X
    if not has_named_columns(example):
        return {}
    roles = evident_roles(example)
    if is_collection(X):
        objects = {name for name, dtype in example.dtypes.items() if dtype == np.dtype(object)}
        (blocks,) = cut([X])
        roles = {}
        for some in (blocks.delayed[:1], blocks.delayed[1:]):
            if some and not (roles and objects <= roles.keys()):
                for found in runner.compute("parse", _block_roles, [(block,) for block in some]):
                    roles = found | roles
    columns = frame_columns(example, roles)
    if unused := columns.pop(UNUSED, []):
        runner.note(f"not using {listed(unused)}, which only numbers or names the rows")
    return columns


def _block_roles(work: Work, block: Any) -> dict[str, str]:
    return evident_roles(block)


def store(
    runner: Runner, columns: Columns, X: Any, y: Any, sample_weight: Any, narrow: bool, may_be_empty: bool
) -> tuple[Parsed, Array]:
    """Put rows in the work folder, and give their distinct labels. A collection's blocks go there from the workers."""
    store_block = partial(_store, columns=columns, narrow=narrow)
    if is_collection(X):
        stored = map_labelled(partial(runner.compute, "parse"), store_block, X, y, sample_weight)
    else:
        stored = [store_block(Work(f"{runner.work}/parse/0"), X, *_held(X, y, sample_weight))]
    parts = [part for block in stored for part in block.parts]
    if not parts and may_be_empty:
        return Parsed([]), np.empty(0, object)
    if not parts:
        raise InputError("there are no rows to train on")
    if not any(block.has_weight for block in stored):
        raise InputError("every sample_weight is zero")
    if other := next((part.layout for part in parts if part.layout != parts[0].layout), None):
        raise InputError(f"one block of X has rows with {parts[0].layout}, but another has rows with {other}")
    distinct = np.unique(joined([block.labels for block in stored]))
    if not len(distinct):
        raise InputError("no row has a label")
    if len({block.multi_label for block in stored}) > 1:
        raise InputError("one block of y has lists of labels, but another has none; give every row a list")
    integers = type(distinct[:1].tolist()[0]) in (int, float)
    forms = {name: form for block in reversed(stored) for name, form in block.forms.items()}
    return Parsed(parts, integer_labels=integers, multi_label=stored[0].multi_label, forms=forms), distinct


def _store(
    work: Work, rows: Any, labels: Array, weights: Array | None = None, *, columns: Columns, narrow: bool
) -> _Stored:
    parts = store_rows(work, [with_labels(as_table(rows, columns), label_column(labels), weights)], narrow)
    has_weight = weights is None or bool(weights.any())
    return _Stored(parts, distinct_labels(labels), has_weight, are_lists(labels), forms_of(rows, columns))


def parts_in_memory(fitted: Fitted) -> ModelParts:
    """Copy a model's parts out of the work folder, which is about to be removed."""
    return ModelParts.of(copy.deepcopy(load_part(file)) for file in fitted.parts.values())


def answers(answer: Answer, predictor: Predictor, X: Any) -> list[Any]:
    """Give the arrays of `answer` for all rows. For a collection they are lazy Dask arrays."""
    if not is_collection(X):
        return list(answer(predictor, X))
    (blocks,) = cut([X])
    if blocks.order_varies:
        warnings.warn(
            "X is shuffled anew each time that it is computed, so the answers may be in another order than the "
            "frame's rows; to match them up, call frame = frame.persist() first",
            stacklevel=3,
        )
    shared = _shared(predictor)
    results = [dask.delayed(_answer)(answer, shared, block) for block in blocks.delayed]
    return [
        da.concatenate(
            [
                da.from_delayed(result[place], (length, *empty.shape[1:]), meta=empty)
                for result, length in zip(results, blocks.lengths)
            ]
        )
        for place, empty in enumerate(answer(predictor, []))
    ]


def _answer(answer: Answer, predictor: Predictor, rows: Any) -> tuple[Array, ...]:
    return answer(predictor, rows)


def accuracy(predictor: Predictor, X: Any, y: Any, sample_weight: Any) -> float:
    """Compute the share of the rows' weight whose answer is right."""
    if is_collection(X):
        tallies = map_labelled(partial(_compute_with, _shared(predictor)), Predictor.tally, X, y, sample_weight)
    else:
        tallies = [predictor.tally(X, *_held(X, y, sample_weight))]
    total = sum(weight for _, weight in tallies)
    if not total:
        raise InputError("there are no rows to score, or every sample_weight is zero")
    return float(sum(right for right, _ in tallies) / total)


def _compute_with(shared: Any, function: Callable[..., Any], blocks: list[tuple[Any, ...]]) -> list[Any]:
    return list(dask.compute(*(dask.delayed(function)(shared, *block) for block in blocks)))


def _held(X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array | None]:
    labels = held_values("labels", y, X)
    return labels, None if sample_weight is None else held_values("weights", sample_weight, X)


def _shared(predictor: Predictor) -> Any:
    """Make the one task that gives the predictor to all others. Dask runs it again if a worker is lost."""
    return dask.delayed(_open_model)(Broadcast(replace(predictor, threads=1)))


def _open_model(broadcast: Broadcast) -> Any:
    return broadcast.open()
