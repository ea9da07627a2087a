"""Load a model and use it. Predicting for rows in memory imports no Dask."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from numbers import Real
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.model import folder
from dask_ecoc.model.acceptance import check_target, checked_policy, doubts_about
from dask_ecoc.model.allowed import allowed_classes
from dask_ecoc.model.classes import Classes, UnknownLabels
from dask_ecoc.model.explaining import Explanation, explain
from dask_ecoc.model.intake import check_column_order, model_rows
from dask_ecoc.model.ranking import Answers, Request, check_top
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.store_state import resolve_version
from dask_ecoc.model.track_record import Drift, TrackRecord, counts_by_step
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.faults import shown
from dask_ecoc.readers.python_rows import in_memory
from dask_ecoc.readers.rows import exact_integers, label_texts, real_numbers
from dask_ecoc.settings.limits import DEFAULT_TOP
from dask_ecoc.storage.files import absolute

_REMEMBERED = 8  # lists of allowed labels, and target precisions; either takes far longer to work out than a row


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


class NamedPredictions(NamedTuple):
    labels: Array
    probabilities: Array
    names: Array  # like the labels; None for one that has no name


class NamedDecisions(NamedTuple):
    labels: Array
    probabilities: Array
    accepted: Array
    answers: Array
    names: Array
    answer_names: Array


class _Options(TypedDict, total=False):
    top: int
    threads: int | None
    min_probability: float
    among: Iterable[Any] | None
    without: Iterable[Any] | None
    validation: Any


@dataclass(frozen=True)
class Predictor:
    """A model with a request. Lazy answers hold one, so fitting a classifier again does not change them."""

    parts: ModelParts
    facts: dict[str, Any]
    labels: Array  # by class number
    request: Request
    threads: int | None

    def answers(self, rows: Any) -> Answers:
        table = model_rows(self.parts.featuriser.layout, self.facts, in_memory(rows, "rows"))
        return self.request.answers(self.parts, table, self.threads)

    def fields(self, answers: Answers) -> dict[str, Array]:
        """Give those of the result, in order."""
        ranking, is_given, _, accepted, chosen = answers
        labels = self.labels[ranking.classes]
        given = np.where(is_given, labels.astype(object), np.array(None)) if self.request.min_probability else labels
        fields = {"labels": given, "probabilities": ranking.probabilities}
        if accepted is not None:
            fields |= {"accepted": accepted, "answers": np.array(chosen.to_pylist(), object)}
            fields["answers"][accepted] = labels[accepted, 0].tolist()
        if self.request.names:
            names = self.parts.class_names.take(pa.array(ranking.classes.ravel(), mask=~is_given.ravel()))
            fields["names"] = names.to_numpy(zero_copy_only=False).reshape(labels.shape)
            if accepted is not None:
                fields["answer_names"] = self.parts.names_of(chosen).to_numpy(zero_copy_only=False)
        return fields

    def arrays(self, rows: Any) -> tuple[Array, ...]:
        return tuple(self.fields(self.answers(rows)).values())

    def result(self, rows: Any) -> Any:
        kinds: Any = (NamedPredictions, NamedDecisions) if self.request.names else (Predictions, Decisions)
        return kinds[self.request.policy is not None](*self.each_block(Predictor.arrays, rows))

    def each_block(self, answer: Callable[[Any, Any], tuple[Any, ...]], rows: Any) -> tuple[Any, ...]:
        """Give the arrays of `answer(self, rows)`, which for a Dask collection are lazy."""
        if not hasattr(rows, "__dask_graph__"):
            return answer(self, rows)
        from dask_ecoc.api.blocks import blank, lazy_answers

        check_column_order(self.facts, blank(rows, "rows"))
        return lazy_answers(answer, replace(self, threads=1), rows)


class Model:
    """A trained model, from `dask_ecoc.load`. It is safe to share between threads."""

    __module__ = "dask_ecoc"  # the name that pickles hold, wherever this file lies

    def __init__(self, parts: ModelParts, facts: dict[str, Any], version: int | None = None) -> None:
        self._version = version
        self._parts = parts
        self._facts = facts
        self._policy = lru_cache(_REMEMBERED)(checked_policy)
        self._allowed = lru_cache(_REMEMBERED)(partial(_allowed, parts.classes))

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
    def predict(self, rows: Any, **options: Unpack[_Options]) -> Predictions: ...
    @overload
    def predict(self, rows: Any, *, target_precision: float, **options: Unpack[_Options]) -> Decisions: ...
    @overload
    def predict(self, rows: Any, *, names: Literal[True], **options: Unpack[_Options]) -> NamedPredictions: ...
    @overload
    def predict(
        self, rows: Any, *, target_precision: float, names: Literal[True], **options: Unpack[_Options]
    ) -> NamedDecisions: ...
    def predict(
        self,
        rows: Any,
        *,
        top: int = DEFAULT_TOP,
        threads: int | None = None,
        names: bool = False,
        min_probability: float = 0,
        target_precision: float | None = None,
        validation: Any = None,
        among: Iterable[Any] | None = None,
        without: Iterable[Any] | None = None,
    ) -> Any:
        """The `top` likeliest labels of each row, or all of them if there are fewer.

        `rows` is what the model was trained on: a list of strings, a SciPy sparse matrix, an array of rows by
        features, or a list of dictionaries or a frame of pandas, polars or Arrow with the training columns. A Dask
        collection gives lazy Dask arrays. `threads` defaults to one a core.

        The labels come from `among` those given, and `without` others. Where they fall short of `min_probability`,
        they are None. `names` adds their names. With `target_precision`, the result also says which rows to accept.
        That is judged on rows that training set aside, or on `validation`, which is a pair of rows and their labels.
        """
        request, notes = self._request(top, names, min_probability, target_precision, validation, among, without)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return self._predictor(request, threads).result(rows)

    def evaluate(self, rows: Any, labels: Any, *, work: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        """Measure the model on labelled rows, and give what `ecoc evaluate --json` prints.

        It runs on the current Dask client if there is one, whose workers must all reach the folder `work`.
        """
        from dask_ecoc.api.collections import evaluated

        return evaluated(self._parts, self._facts, rows, labels, work, usable_cores())

    def drift(self, probabilities: Any) -> Drift:
        """Compare the `probabilities` that `predict` gave with those of rows that training set aside."""
        given = real_numbers(probabilities, "probabilities")
        if given.ndim != 2 or not given.shape[1] or not np.all((given >= 0) & (given <= 1)):
            raise InputError("probabilities must be rows by labels, from 0 to 1, as predict gives them")
        return Drift.of(counts_by_step(given[:, 0]), self._parts.track_record)

    def explain(self, row: Any, *, top: int = 3, threads: int | None = None) -> list[Explanation]:
        """The `top` answers for one row, each with the words, columns or features that speak for and against it.

        `row` is a string, a dictionary of columns, a vector, or one row of a sparse matrix.
        """
        check_top(top)
        return explain(self._parts, self._facts, self.classes, row, top, threads)

    def _request(
        self,
        top: int = DEFAULT_TOP,
        names: bool = False,
        min_probability: float = 0,
        target_precision: float | None = None,
        validation: Any = None,
        among: Iterable[Any] | None = None,
        without: Iterable[Any] | None = None,
    ) -> tuple[Request, list[str]]:
        """Check the options of `predict`, and give what the user should be told of them."""
        check_top(top)
        if not isinstance(min_probability, Real) or not 0 <= float(min_probability) <= 1:
            raise InputError(f"min_probability must be a number from 0 to 1, not {min_probability!r}")
        if names and not self._parts.taxonomy:
            raise InputError("names needs a model that was trained with a class file")
        policy = allowed = caveat = unknown = None
        doubts: list[str] = []
        if target_precision is not None:
            check_target(target_precision)
            if min_probability:
                raise InputError("target_precision chooses the threshold, so it cannot go with min_probability")
            record, doubts = (self._parts.track_record, []) if validation is None else self._record_of(validation)
            policy, caveat = self._policy(record, target_precision)
        elif validation is not None:
            raise InputError("validation rows serve only to judge a target_precision, so give one too")
        if among is not None or without is not None:
            allowed, unknown = self._allowed(_label_tuple(among, "among"), _label_tuple(without, "without"))
        return Request(top, min_probability, names, policy, allowed), [*doubts, *filter(None, [caveat, unknown])]

    def _predictor(self, request: Request, threads: int | None) -> Predictor:
        return Predictor(self._parts, self._facts, self.classes, request, threads)

    def _record_of(self, validation: Any) -> tuple[TrackRecord | None, list[str]]:
        rows, labels = (each.compute() if hasattr(each, "__dask_graph__") else each for each in as_pair(validation))
        ranking = self._predictor(Request(SHORTLIST), None).answers(rows).ranking
        column = label_texts(in_memory(labels, "the validation labels"), self.threshold is not None)
        if len(column) != len(ranking.classes):
            raise InputError(f"validation has {len(ranking.classes):,} rows but {len(column):,} labels")
        if not len(column):
            return None, []
        column, classes = pa.chunked_array([column]), self._parts.classes
        record = TrackRecord.of(classes.truth(column), ranking.classes, ranking.probabilities, self._parts.ancestors)
        return record, doubts_about(record, self._parts.track_record, UnknownLabels.of(column, classes))


def as_pair(validation: Any) -> tuple[Any, Any]:
    if not isinstance(validation, tuple | list) or len(validation) != 2 or isinstance(validation[0], str):
        raise InputError("validation must be a pair: the rows, and their labels")
    return validation[0], validation[1]


def _label_tuple(labels: Any, name: str) -> tuple[Any, ...] | None:
    if labels is None:
        return None
    if isinstance(labels, Iterable) and not isinstance(labels, str | bytes) and getattr(labels, "ndim", 1) == 1:
        listed = tuple(labels.to_pylist() if hasattr(labels, "to_pylist") else labels)
        if all(issubclass(kind, str | Real | np.bool_) for kind in set(map(type, listed))):
            return listed
    raise InputError(f"{name} must be a list of labels, not {shown(labels)}")


def _allowed(classes: Classes, *lists: tuple[Any, ...] | None) -> tuple[Array | None, str | None]:
    return allowed_classes(classes, *(None if each is None else label_texts(list(each)) for each in lists))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model folder, or a model store's current version, at a path or fsspec URL.

    Checksums are verified, and local arrays are memory-mapped.
    """
    url, version = resolve_version(absolute(path))
    description = folder.read_description(url)
    return Model(folder.read_parts(url, description), description["facts"], version)
