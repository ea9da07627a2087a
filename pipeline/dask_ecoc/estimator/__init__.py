"""The pipeline as a scikit-learn classifier."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pyarrow.compute as pc
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from dask_ecoc.errors import InputError
from dask_ecoc.estimator import collections
from dask_ecoc.estimator.parameters import (
    classifier_facts,
    saved_attributes,
    saved_parameters,
    settings_of,
    with_code_size,
)
from dask_ecoc.jobs import train
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model import folder
from dask_ecoc.model.model import Predictions, check_top, load, model_rows, rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.python_rows import as_table, frame_columns, is_frame, is_text
from dask_ecoc.readers.rows import label_texts
from dask_ecoc.runtime.cluster import current_runner
from dask_ecoc.settings.limits import DEFAULT_TOP
from dask_ecoc.storage.files import absolute


class ECOCClassifier(ClassifierMixin, BaseEstimator):
    """Classification with very many classes, by error-correcting output codes.

    `X` is an array or sparse matrix of rows by features, a list of strings, a pandas frame, or a Dask array, frame or
    series. Training runs on the current Dask client if there is one, and otherwise on threads of this process.

    Parameters
    ----------
    estimator : classifier, optional
        Learns each column of the code, in place of the built-in learner. Selects the bch recipe.
    code_size : float, optional
        The code has at most `code_size * n_classes` columns, kept between what numbers the classes and 4,095.
        Selects the bch recipe.
    random_state : int or RandomState, optional
        The same seed and rows give the same model. None is seed 0.
    n_jobs : int, optional
        Threads for prediction, and for training without a client. None is one a core.
    work : path or URL, optional
        Where work files go during `fit`. A client's workers must all reach it. By default, the temporary folder.
    recipe, passes, rate, compress, segments, class_balance, code, learner, loss, decoding, assignment, quantise, \
    projection, partitions, columns, similarity, members, voting, dimension : optional
        As the options of `ecoc train` with these names. None leaves each at its default.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_, feature_names_in_
        The number of columns of `X`, unless it was text, and their names if it was a frame.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        code_size: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        work: str | os.PathLike[str] | None = None,
        recipe: str | None = None,
        passes: int | None = None,
        rate: float | None = None,
        compress: int | str | None = None,
        segments: int | None = None,
        class_balance: float | None = None,
        code: str | None = None,
        learner: str | None = None,
        loss: str | None = None,
        decoding: str | None = None,
        assignment: str | None = None,
        quantise: bool | None = None,
        projection: str | None = None,
        partitions: int | None = None,
        columns: int | None = None,
        similarity: str | os.PathLike[str] | None = None,
        members: int | None = None,
        voting: bool | None = None,
        dimension: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.code_size = code_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.work = work
        self.recipe = recipe
        self.passes = passes
        self.rate = rate
        self.compress = compress
        self.segments = segments
        self.class_balance = class_balance
        self.code = code
        self.learner = learner
        self.loss = loss
        self.decoding = decoding
        self.assignment = assignment
        self.quantise = quantise
        self.projection = projection
        self.partitions = partitions
        self.columns = columns
        self.similarity = similarity
        self.members = members
        self.voting = voting
        self.dimension = dimension

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X` with labels `y`. A row of weight 0 is left out."""
        settings = settings_of(self.get_params(deep=False))
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X = self._checked_rows(X, reset=True)
        if not collections.is_collection(X) or not collections.is_collection(y):
            y = _checked_labels(y)
        if sample_weight is not None and not (
            collections.is_collection(X) and collections.is_collection(sample_weight)
        ):
            sample_weight = _checked_weights(sample_weight)
        columns = frame_columns(collections.blank(X) if collections.is_collection(X) else X) if is_frame(X) else {}
        with current_runner(self.work, self._threads) as runner:
            rows, labels = collections.store(runner, partial(as_table, columns=columns), X, y, sample_weight)
            if self.code_size is not None:
                settings = with_code_size(settings, self.code_size, len(labels))
            fitted = train.fit(runner, rows, None, settings)
            facts = fitted.facts | {"input": columns, "classifier": classifier_facts(self)}
            self._adopt(collections.parts_in_memory(fitted), facts, labels, loaded=False)
        for note in runner.notes:
            warnings.warn(note, stacklevel=2)
        return self

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row, of shape (n_rows,). Dask input gives a lazy Dask array, here and below."""
        return self._map(ECOCClassifier._best, X, 1)[0][:, 0]

    def predict_top_k(self, X: Any, k: int = DEFAULT_TOP) -> Predictions:
        """`labels` and `probabilities`, each of shape (n_rows, min(k, n_classes)), best first."""
        check_top(k)
        return Predictions(*self._map(ECOCClassifier._best, X, k))

    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (n_rows, n_classes). With many classes `predict_top_k` takes far less memory.

        Classes outside a row's shortlist share evenly what probability the shortlist leaves.
        """
        return self._map(ECOCClassifier._all, X, SHORTLIST)[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder, as `ecoc train` does. It holds no pickle, so `estimator` must be linear."""
        check_is_fitted(self)
        folder.write_model(absolute(path), self._parts, self._facts)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a model folder or store as a fitted classifier, with the settings that it was trained with."""
        model = load(path)
        classifier = cls(**saved_parameters(model._facts))
        for name, value in saved_attributes(model._facts, model._parts.featuriser.layout).items():
            setattr(classifier, name, value)
        classifier._adopt(model._parts, model._facts, np.sort(model.classes), loaded=True)
        return classifier

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_parts" in state:
            state["_parts"] = self._parts.to_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle of this or an earlier release, in which some parameters did not exist yet."""
        super().__setstate__(ECOCClassifier().get_params(deep=False) | state)
        if "_parts" in state:
            self._parts = ModelParts.from_bytes(state["_parts"])
            self._loaded = state.get("_loaded", "n_features_in_" not in state)

    @property
    def _threads(self) -> int:
        return int(effective_n_jobs(-1 if self.n_jobs is None else self.n_jobs))

    def _adopt(self, parts: ModelParts, facts: dict[str, Any], labels: Array, *, loaded: bool) -> None:
        self._parts = parts
        self._facts = facts
        self._loaded = loaded
        self.classes_ = labels
        self._places = pc.index_in(parts.classes.strings, label_texts(labels)).to_numpy()  # by class number

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X, str):
            raise InputError("X must be a list with a string for each row, not a single string")
        if is_text(X):
            for name in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(name, None)
            return X
        as_loaded = not reset and self._loaded  # as `dask_ecoc.load` does, it picks columns by name and checks the rest
        if collections.is_collection(X):
            if X.ndim != 2:
                raise InputError(f"X must be text, or rows by features, not of shape {X.shape}")
            if not as_loaded:
                validate_data(self, collections.blank(X), reset=reset, skip_check_array=True)
            return X
        if as_loaded:
            return X if is_frame(X) else check_array(X, accept_sparse="csr", input_name="X", estimator=self)
        return validate_data(self, X, reset=reset, accept_sparse="csr", skip_check_array=is_frame(X))

    def _map(self, answer: Callable[..., tuple[Array, ...]], X: Any, top: int) -> Any:
        check_is_fitted(self)
        X = self._checked_rows(X, reset=False)
        if not collections.is_collection(X):
            return self._answer(answer, top, self._threads, X)
        nothing = np.empty((0, min(top, len(self._places))), np.float32)
        return collections.map_rows(
            partial(self._answer, answer, top, 1), X, answer(self, nothing.astype(int), nothing)
        )

    def _answer(self, answer: Callable[..., tuple[Array, ...]], top: int, threads: int, X: Any) -> tuple[Array, ...]:
        ranking = rank(self._parts, model_rows(self._parts, self._facts, X), top, threads)
        return answer(self, self._places[ranking.classes], ranking.probabilities)

    def _best(self, places: Array, probabilities: Array) -> tuple[Array, Array]:
        return self.classes_[places], probabilities

    def _all(self, places: Array, probabilities: Array) -> tuple[Array]:
        listed = probabilities.astype(float)
        table = np.zeros((len(places), len(self.classes_)))
        if others := len(self._places) - places.shape[1]:
            table[:, self._places] = np.clip((1 - listed.sum(axis=1)) / others, 0, listed[:, -1])[:, None]
        listed[:, 0] *= 1 + 1e-9  # so that a tie goes the way that `predict` takes it
        np.put_along_axis(table, places, listed, axis=1)
        table /= table.sum(axis=1, keepdims=True)
        return (table,)


def _checked_labels(y: Any) -> Array:
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # few rows a class is what this is for
        check_classification_targets(y)
    return cast(Array, y)


def _checked_weights(sample_weight: Any) -> Array:
    weights: Array = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.ndim != 1:
        raise InputError(f"sample_weight must have one number for each row, not shape {weights.shape}")
    if not weights.any():
        raise InputError("every sample_weight is zero")
    return weights
