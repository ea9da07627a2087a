"""Train on, score and measure by rows that a Python program holds: in its own memory, or in Dask collections."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from dask_ecoc.api.blocks import blank, cut, is_collection, shared
from dask_ecoc.api.pairing import held_values, map_labelled
from dask_ecoc.api.targets import are_lists, distinct_labels, joined, label_column, object_array
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import store_rows
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.jobs.evaluate.job import evaluate
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.intake import model_rows
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.readers.faults import listed
from dask_ecoc.readers.frames import has_named_columns
from dask_ecoc.readers.python_rows import UNUSED, Columns, as_table, evident_roles, forms_of, frame_columns, in_memory
from dask_ecoc.readers.rows import rows_table, with_labels
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.runtime.cluster import current_runner
from dask_ecoc.runtime.progress import fit_progress
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import Form
from dask_ecoc.storage.work import Work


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
    stored = _each_block(runner, partial(_store, columns=columns, narrow=narrow), X, y, sample_weight)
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


def store_like(runner: Runner, layout: Layout, facts: dict[str, Any], X: Any, y: Any) -> Parsed:
    """Put further labelled rows in the work folder, read as by the model of this layout and these facts."""
    X = X if is_collection(X) else in_memory(X, "the rows")
    stored = _each_block(runner, partial(_store_like, layout=layout, facts=facts), X, y, None)
    if not (parts := [part for block in stored for part in block]):
        raise InputError("there are no labelled rows to judge the model on")
    if other := next((part.layout for part in parts if part.layout != layout), None):
        raise InputError(f"these rows have {other}, but the training rows have {layout}")
    return Parsed(parts, multi_label=bool(facts["input"].get("multi_label")))


def _each_block(runner: Runner, store_block: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> list[Any]:
    if is_collection(X):
        return map_labelled(partial(runner.compute, "parse"), store_block, X, y, sample_weight)
    return [store_block(Work(f"{runner.work}/parse/0"), X, *_held(X, y, sample_weight))]


def _store_like(
    work: Work, rows: Any, labels: Array, weights: None = None, *, layout: Layout, facts: dict[str, Any]
) -> list[RowFile]:
    if not len(labels):
        return []
    if facts["input"].get("multi_label"):
        labels = labels if are_lists(labels) else object_array([(label,) for label in labels.tolist()])
    elif are_lists(labels):
        raise InputError("these rows have several labels each, but the training rows have one")
    table = model_rows(layout, facts, rows)
    table = table if "label" in table.column_names else rows_table(text=table["text"])
    return store_rows(work, [with_labels(table, label_column(labels), weights)])


def _store(
    work: Work, rows: Any, labels: Array, weights: Array | None = None, *, columns: Columns, narrow: bool
) -> _Stored:
    parts = store_rows(work, [with_labels(as_table(rows, columns), label_column(labels), weights)], narrow)
    has_weight = weights is None or bool(weights.any())
    return _Stored(parts, distinct_labels(labels), has_weight, are_lists(labels), forms_of(rows, columns))


def parts_in_memory(fitted: Fitted) -> ModelParts:
    """Copy a model's parts out of the work folder, which is about to be removed."""
    return ModelParts.of(copy.deepcopy(load_part(file)) for file in fitted.parts.values())


def accuracy(predictor: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Compute the share of the rows' weight whose answer is right, from the predictor's `tally` of each block."""
    if is_collection(X):
        compute = partial(_compute_with, shared(replace(predictor, threads=1)))
        tallies = map_labelled(compute, type(predictor).tally, X, y, sample_weight)
    else:
        tallies = [predictor.tally(X, *_held(X, y, sample_weight))]
    total = sum(weight for _, weight in tallies)
    if not total:
        raise InputError("there are no rows to score, or every sample_weight is zero")
    return float(sum(right for right, _ in tallies) / total)


def evaluated(
    parts: ModelParts, facts: dict[str, Any], X: Any, y: Any, work: str | os.PathLike[str] | None, threads: int
) -> dict[str, Any]:
    """Measure a model that this process holds, as `ecoc evaluate` does a saved one."""
    with current_runner(work, threads) as runner, fit_progress(runner):
        rows = store_like(runner, parts.featuriser.layout, facts, X, y)
        files = tuple(part.save(Work(f"{runner.work}/save/0")) for part in parts)
        return evaluate(runner, SavedModel(runner.work, "", parts.encoder is not None, parts=files), rows) | {
            "skipped_rows": 0
        }


def _compute_with(model: Any, function: Callable[..., Any], blocks: list[tuple[Any, ...]]) -> list[Any]:
    return list(dask.compute(*(dask.delayed(function)(model, *block) for block in blocks)))


def _held(X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array | None]:
    labels = held_values("labels", y, X)
    return labels, None if sample_weight is None else held_values("weights", sample_weight, X)
