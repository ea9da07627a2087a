"""Load a model and predict with it, in this process."""

import os
import warnings
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model import folder
from dask_ecoc.model.acceptance import Policy, checked_policy, decide, doubts_about
from dask_ecoc.model.classes import UnknownLabels
from dask_ecoc.model.explaining import Explanation, explain
from dask_ecoc.model.intake import model_rows
from dask_ecoc.model.ranking import Ranking, check_top, rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.store_state import resolve_version
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.python_rows import in_memory
from dask_ecoc.readers.rows import exact_integers, label_texts
from dask_ecoc.settings.limits import DEFAULT_TOP
from dask_ecoc.storage.files import absolute


class Predictions(NamedTuple):
    """Two arrays of rows by top, best first."""

    labels: Array
    probabilities: Array


class Decisions(NamedTuple):
    """Predictions, and for each row whether to accept its first label."""

    labels: Array
    probabilities: Array
    accepted: Array
    answers: Array  # by row: that label if it is accepted, or else an ancestor of it that is sure enough, or None


class Model:
    """A trained model, from `dask_ecoc.load`. It is safe to share between threads."""

    __module__ = "dask_ecoc"  # the name that pickles hold, wherever this file lies

    def __init__(self, parts: ModelParts, facts: dict[str, Any], version: int | None = None) -> None:
        self._version = version
        self._parts = parts
        self._facts = facts

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self._parts.to_bytes(), "facts": self._facts, "version": self._version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Model.__init__(self, ModelParts.from_bytes(state["parts"]), state["facts"], state["version"])

    @property
    def version(self) -> int | None:
        """Its number in the store that it was loaded from, or None if it did not come from one."""
        return self._version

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

    @overload
    def predict(self, rows: Any, *, top: int = ..., threads: int | None = ...) -> Predictions: ...
    @overload
    def predict(
        self, rows: Any, *, top: int = ..., threads: int | None = ..., target_precision: float, validation: Any = ...
    ) -> Decisions: ...
    def predict(
        self,
        rows: Any,
        *,
        top: int = DEFAULT_TOP,
        threads: int | None = None,
        target_precision: float | None = None,
        validation: Any = None,
    ) -> Predictions | Decisions:
        """The `top` likeliest labels of each row, or all of them if the model has fewer.

        `rows` is what the model was trained on: a list of strings, a SciPy sparse matrix, an array of rows by
        features, or a list of dictionaries or a frame of pandas, polars, Arrow or Dask with the training columns.
        `threads` defaults to one a core.

        With `target_precision`, the result also says which rows to accept. That is judged on rows that training set
        aside, or on `validation`, which is a pair of rows and their labels.
        """
        check_top(top)
        if target_precision is None:
            if validation is not None:
                raise InputError("validation rows serve only to judge a target_precision, so give one too")
            ranking = self._rank(rows, top, threads)
            return Predictions(self.classes[ranking.classes], ranking.probabilities)
        record = self._parts.track_record if validation is None else self._record_of(validation, threads)
        policy, caveat = checked_policy(record, target_precision)
        if caveat:
            warnings.warn(caveat, stacklevel=2)
        return self._decide(self._rank(rows, max(top, SHORTLIST), threads), top, policy)

    def explain(self, row: Any, *, top: int = 3, threads: int | None = None) -> list[Explanation]:
        """The `top` answers for one row, each with the words, columns or features that speak for and against it.

        `row` is a string, a dictionary of columns, a vector, or one row of a sparse matrix.
        """
        check_top(top)
        return explain(self._parts, self._facts, self.classes, row, top, threads)

    def _rank(self, rows: Any, top: int, threads: int | None) -> Ranking:
        if hasattr(rows, "__dask_graph__"):
            rows = rows.compute()
        return rank(self._parts, model_rows(self._parts, self._facts, in_memory(rows, "rows")), top, threads)

    def _decide(self, ranking: Ranking, top: int, policy: Policy) -> Decisions:
        accepted, answers = decide(self._parts, ranking.classes, ranking.probabilities, policy)
        labels = self.classes[ranking.classes[:, :top]]
        chosen = np.array(answers.to_pylist(), object)
        chosen[accepted] = labels[accepted, 0].tolist()
        return Decisions(labels, ranking.probabilities[:, :top], accepted, chosen)

    def _record_of(self, validation: Any, threads: int | None) -> TrackRecord | None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise InputError("validation must be a pair: the rows, and their labels")
        rows, labels = validation
        ranking = self._rank(rows, SHORTLIST, threads)
        column = label_texts(in_memory(labels, "the validation labels"), self.threshold is not None)
        if len(column) != len(ranking.classes):
            raise InputError(f"validation has {len(ranking.classes):,} rows but {len(column):,} labels")
        if not len(column):
            return None
        column, classes = pa.chunked_array([column]), self._parts.classes
        record = TrackRecord.of(classes.truth(column), ranking.classes, ranking.probabilities, self._parts.ancestors)
        for doubt in doubts_about(record, self._parts.track_record, UnknownLabels.of(column, classes)):
            warnings.warn(doubt, stacklevel=3)
        return record


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model folder, or a model store's current version, at a path or fsspec URL.

    Checksums are verified, and local arrays are memory-mapped.
    """
    url, version = resolve_version(absolute(path))
    description = folder.read_description(url)
    return Model(folder.read_parts(url, description), description["facts"], version)
