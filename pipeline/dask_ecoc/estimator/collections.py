"""Train on, and predict for, rows that a Python program holds: in its own memory, or in Dask arrays and frames."""

import copy
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import RowFile, store_rows
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.readers.rows import with_labels
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.work import Work

is_collection = dask.is_dask_collection


def store(
    runner: Runner, as_rows: Callable[[Any], pa.Table], features: Any, labels: Any, weights: Any
) -> tuple[Parsed, Array]:
    """Put rows in the work folder, and give their distinct labels. A collection's blocks go there from the workers."""
    if is_collection(features):
        blocks = _blocks(features)
        aligned = zip(blocks, *(_blocks_like(each, features, len(blocks)) for each in (labels, weights)))
        tasks = [dask.delayed(_store)(f"{runner.work}/parse/{n}", as_rows, *each) for n, each in enumerate(aligned)]
        stored = dask.compute(*tasks, scheduler=runner.client or "threads")
    else:
        stored = [_store(f"{runner.work}/parse/0", as_rows, features, labels, weights)]
    parts = [part for some, _ in stored for part in some]
    if not parts:
        raise InputError("there are no rows to train on")
    distinct = np.unique(np.concatenate([some for parts, some in stored if parts]))
    return Parsed(parts, integer_labels=type(distinct[:1].tolist()[0]) in (int, float)), distinct


def _store(
    url: str, as_rows: Callable[[Any], pa.Table], features: Any, labels: Any, weights: Any
) -> tuple[list[RowFile], Array]:
    labels = np.asarray(labels)
    return store_rows(Work(url), [with_labels(as_rows(features), labels, weights)]), np.unique(labels)


def _blocks(collection: Any) -> list[Any]:
    """Cut a collection into delayed runs of whole rows."""
    if isinstance(collection, da.Array):
        return list(collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)).to_delayed().ravel())
    return list(collection.to_delayed())


def _block_lengths(collection: Any) -> tuple[Any, ...]:
    """Count the rows of each block. NaN stands where only computing would tell."""
    return collection.chunks[0] if isinstance(collection, da.Array) else (np.nan,) * collection.npartitions


def _blocks_like(column: Any, features: Any, count: int) -> list[Any]:
    """Cut labels or weights where the features are cut."""
    if column is None:
        return [None] * count
    if not is_collection(column):
        column = da.from_array(np.asarray(column), chunks=-1)
    if np.isnan(_block_lengths(column)).any() and len(_block_lengths(column)) == count:
        return _blocks(column)  # another column of the same frame, as a rule
    column = da.from_array(np.asarray(column), chunks=-1) if np.isnan(_block_lengths(column)).any() else column
    lengths = _block_lengths(features)
    if np.isnan(lengths).any():
        lengths = dask.compute(*(block.shape[0] for block in _blocks(features)))
    if sum(lengths) != len(column):
        raise InputError(f"there are {sum(lengths)} rows but {len(column)} labels or weights")
    return _blocks(column.rechunk({0: lengths}))


def parts_in_memory(fitted: Fitted) -> ModelParts:
    """Copy a model's parts out of the work folder, which is about to be removed."""
    return ModelParts.of(copy.deepcopy(load_part(file)) for file in fitted.parts.values())


def map_rows(function: Callable[[Any], tuple[Array, ...]], features: Any, like: tuple[Array, ...]) -> list[Any]:
    """Lazy Dask arrays of what `function` gives for each block. `like` is what it gives for no rows."""
    shared = dask.delayed(function, traverse=False)  # one copy of the model in the graph
    results = [dask.delayed(_call)(shared, block) for block in _blocks(features)]
    return [
        da.concatenate(
            [
                da.from_delayed(result[place], (length, *empty.shape[1:]), meta=empty)
                for result, length in zip(results, _block_lengths(features))
            ]
        )
        for place, empty in enumerate(like)
    ]


def _call(function: Callable[[Any], Any], block: Any) -> Any:
    return function(block)


def blank(collection: Any) -> Any:
    """Make an array or frame with the collection's columns, and no rows."""
    return np.empty((0, collection.shape[1])) if isinstance(collection, da.Array) else collection._meta
