"""Load a model and predict with it, in this process."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.model import folder
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.store_state import resolve
from dask_ecoc.parts import SHORTLIST, Batch, apply_parts, batch_rows
from dask_ecoc.readers.frames import column_numbers, has_named_columns
from dask_ecoc.readers.limits import MAX_LABELS_A_ROW
from dask_ecoc.readers.python_rows import Columns, as_table, in_memory, text_column
from dask_ecoc.readers.rows import exact_integers, row_count
from dask_ecoc.settings.limits import DEFAULT_TOP, MAX_TOP
from dask_ecoc.storage.files import absolute

_LEAST_ROWS_A_THREAD = 256
_LEAST_EMBEDDED_ROWS = 8
_BATCH_BYTES = 8 << 20
_TEXT = pa.string()
_TEXT_ALONE = pa.schema({"text": _TEXT})


class Predictions(NamedTuple):
    """Two arrays of rows by top, best first."""

    labels: Array
    probabilities: Array


class Ranking(NamedTuple):
    """Predictions by class number."""

    classes: Array
    probabilities: Array
    unseen_features: int = 0
    wild_numbers: int = 0


def check_top(top: int) -> None:
    if not isinstance(top, Integral) or not 1 <= top <= MAX_TOP:
        raise InputError(f"top must be a whole number from 1 to {MAX_TOP:,}, not {top!r}")


def _batches(parts: ModelParts, rows: pa.Table, top: int, threads: int) -> Iterator[Batch]:
    by_size = _BATCH_BYTES * len(rows) // (rows.nbytes + 1) + 1
    most = min(batch_rows(parts), by_size, (1 << 20) // max(top, SHORTLIST))
    rounds = -(-len(rows) // (most * threads))
    least = _LEAST_EMBEDDED_ROWS if parts.encoder else _LEAST_ROWS_A_THREAD
    step = min(most, max(-(-len(rows) // (rounds * threads)), least))
    return (Batch(rows.slice(i, step), shortlist=max(top, SHORTLIST)) for i in range(0, len(rows), step))


def rank(parts: ModelParts, rows: pa.Table, top: int, threads: int | None = 1) -> Ranking:
    """Take rows in the readers' schema through a whole model, in batches. `threads` of None is one a core."""
    top = min(top, len(parts.classes))
    if not len(rows):
        return Ranking(np.empty((0, top), np.int32), np.empty((0, top), np.float32))

    def rank_batch(batch: Batch) -> Ranking:
        apply_parts(parts, batch)
        classes, probabilities = batch.classes[:, :top].copy(), batch.probabilities[:, :top].copy()
        return Ranking(classes, probabilities, batch.unseen_features, batch.wild_numbers)

    if len(rows) <= _LEAST_EMBEDDED_ROWS:
        return rank_batch(Batch(rows, shortlist=max(top, SHORTLIST)))
    threads = threads or (usable_cores() if parts.encoder or len(rows) > _LEAST_ROWS_A_THREAD else 1)
    with ThreadPoolExecutor(threads) as pool:
        done: list[Ranking] = []
        batches = _batches(parts, rows, top, threads)
        while some := [batch for _, batch in zip(range(threads), batches)]:  # a finished batch must be freed
            done += pool.map(rank_batch, some) if len(some) > 1 else [rank_batch(some[0])]
    classes, probabilities, unseen, wild = zip(*done)
    return Ranking(np.concatenate(classes), np.concatenate(probabilities), sum(unseen), sum(wild))


def rank_likely(parts: ModelParts, rows: pa.Table, threshold: float, threads: int = 1) -> Ranking:
    """Rank a shortlist's worth of labels, and more for the rows in which even the last one reaches the threshold.

    The other rows are then padded with probabilities of -1.
    """
    classes, probabilities, *oddities = rank(parts, rows, SHORTLIST, threads)
    most = min(len(parts.classes), MAX_LABELS_A_ROW)
    while classes.shape[1] < most and len(full := np.flatnonzero(probabilities[:, -1] >= threshold)):
        longer = rank(parts, rows.take(full), min(4 * classes.shape[1], most), threads)
        padding = (0, 0), (0, longer.classes.shape[1] - classes.shape[1])
        classes = np.pad(classes, padding)
        probabilities = np.pad(probabilities, padding, constant_values=-1)
        classes[full], probabilities[full] = longer.classes, longer.probabilities
    return Ranking(classes, probabilities, *oddities)


class Model:
    """A trained model, from `dask_ecoc.load`. It is safe to share between threads."""

    def __init__(self, parts: ModelParts, facts: dict[str, Any]) -> None:
        self._parts = parts
        self._facts = facts

    @cached_property
    def classes(self) -> Array:
        """Every label that the model can give: strings, or integers or booleans if training's were."""
        labels = np.asarray(self._parts.classes.labels.to_numpy(zero_copy_only=False))
        kind = self._facts.get("classifier", {}).get("labels")
        if kind == "booleans":
            return np.asarray(labels == "true")
        return exact_integers(list(map(int, labels))) if kind == "large integers" else labels

    @cached_property
    def names(self) -> dict[Any, str]:
        """By label, the names that training's class file gave. A class without one is left out."""
        names = self._parts.class_names.to_pylist()
        return {label: name for label, name in zip(self.classes.tolist(), names) if name}

    @property
    def threshold(self) -> float | None:
        """With several labels a row, the probability from which a label is best given. Otherwise None."""
        return self._parts.threshold

    def predict(self, rows: Any, *, top: int = DEFAULT_TOP, threads: int | None = None) -> Predictions:
        """The `top` likeliest labels of each row, or all of them if the model has fewer.

        `rows` is what the model was trained on: a list of strings, a SciPy sparse matrix, an array of rows by
        features, or a frame of pandas, polars, Arrow or Dask with the training columns. `threads` defaults to one a
        core.
        """
        check_top(top)
        if hasattr(rows, "__dask_graph__"):
            rows = rows.compute()
        ranking = rank_rows(self._parts, self._facts, in_memory(rows, "rows"), top, threads)
        return Predictions(self.classes[ranking.classes], ranking.probabilities)


def rank_rows(parts: ModelParts, facts: dict[str, Any], rows: Any, top: int, threads: int | None) -> Ranking:
    """Take rows from memory through a whole model."""
    return rank(parts, model_rows(parts, facts, rows), top, threads)


def model_rows(parts: ModelParts, facts: dict[str, Any], rows: Any) -> pa.Table:
    """Give rows from memory the form in which training had them."""
    if not row_count(rows):
        return pa.table({})
    if type(rows) is list and all(type(row) is str for row in rows):
        with suppress(UnicodeError, pa.ArrowException):  # the usual way then names the fault
            return pa.Table.from_arrays([pa.array(rows, _TEXT)], schema=_TEXT_ALONE)
    check_column_order(facts, rows)
    columns = feature_columns(facts)
    recorded = facts.get("classifier", {})
    names = recorded.get("feature_names_in")
    if has_named_columns(rows) and reads_one_text(parts, facts):
        columns = {"text_columns": [text_column(rows, recorded.get("series_name"))]}
    elif names and not any(columns.values()) and has_named_columns(rows):  # training read a frame as an array
        columns = {"numeric_columns": names}
    return as_table(rows, columns, sparse=parts.featuriser.given)


def reads_one_text(parts: ModelParts, facts: dict[str, Any]) -> bool:
    """Whether the model was trained on texts alone, which were not columns of a table."""
    is_text_alone = parts.featuriser.layout == Layout(text=True, given=False, numbers=0)
    return is_text_alone and not any(feature_columns(facts).values())


def check_column_order(facts: dict[str, Any], rows: Any) -> None:
    """Refuse a frame whose numbered columns are those of training in another order, since it is read by position."""
    given = column_numbers(rows)
    trained = facts.get("classifier", {}).get("column_numbers") or list(range(len(given)))
    if given != trained and sorted(given) == sorted(trained):
        found, expected = next(pair for pair in zip(given, trained) if pair[0] != pair[1])
        raise InputError(
            f"the frame has column {found} where the model expects column {expected}; put its columns in the same "
            "order as in training, or give its .values to read them as they stand"
        )


def feature_columns(facts: dict[str, Any]) -> Columns:
    return {name: names for name, names in facts.get("input", {}).items() if name.endswith("_columns")}


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model folder, or a model store's current version, at a path or fsspec URL.

    Checksums are verified, and local arrays are memory-mapped.
    """
    url = resolve(absolute(path))
    description = folder.read_description(url)
    return Model(folder.read_parts(url, description), description["facts"])
