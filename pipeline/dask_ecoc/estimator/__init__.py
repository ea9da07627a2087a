"""The pipeline as a scikit-learn classifier."""

import copy
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from dask_ecoc.api import collections
from dask_ecoc.api.blocks import blank, is_collection
from dask_ecoc.api.model import Model, as_pair, load
from dask_ecoc.api.targets import indicator_of, with_listed_classes
from dask_ecoc.dataset.inputs import Parsed, note_missing
from dask_ecoc.dataset.side_information import SideInformation, open_side_information
from dask_ecoc.errors import InputError
from dask_ecoc.estimator.parameters import (
    class_source,
    classifier_facts,
    saved_attributes,
    saved_parameters,
    settings_of,
    with_code_size,
)
from dask_ecoc.estimator.predictor import ClassifierPredictor
from dask_ecoc.jobs import train
from dask_ecoc.jobs.audit import Findings, audit
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.model import folder
from dask_ecoc.model.intake import check_column_order, reads_one_text
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.frames import column_names, has_named_columns
from dask_ecoc.readers.python_rows import are_dictionaries, check_names, in_memory, is_text, is_vectors
from dask_ecoc.readers.rows import label_texts, missing_as_nan
from dask_ecoc.recipes.choose import takes_narrow_rows
from dask_ecoc.recipes.unused import refuse_unused
from dask_ecoc.runtime.cluster import current_runner
from dask_ecoc.runtime.progress import fit_progress
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import DEFAULT_TOP, FOLDS, SUSPECTS
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import absolute


class _Training(NamedTuple):
    runner: Runner
    rows: Parsed
    settings: Settings
    side_info: SideInformation
    facts: dict[str, Any]
    labels: Array  # sorted


@dataclass(eq=False, repr=False)
class ECOCClassifier(ClassifierMixin, BaseEstimator):
    """Classification with very many classes, by error-correcting output codes.

    `X` is an array or sparse matrix of rows by features, a list of strings, a frame or series of pandas, polars or
    Arrow, or a Dask array, frame or series. Training runs on the current Dask client if there is one, and otherwise on
    threads of this process.

    `y` has a label for each row. For several, it has a list of labels for each row, or is a matrix of 0 and 1, dense or
    sparse, with a column for each label.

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
    projection, partitions, columns, similarity, members, voting, dimension, max_size, clean, keep_rows, classes, \
    encoder \
    : optional
        As the options of `ecoc train` with these names. None leaves each at its default. `classes` may be a frame.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted, with those that only the class file has. For a matrix `y`, the numbers of its columns.
    n_features_in_, feature_names_in_
        The number of columns of `X`, unless it was text, and their names if it was a frame.
    model_ : Model
        The fitted model as `dask_ecoc.load` would give it, which can also accept rows and explain answers.
    """

    # A pickle that was made before some parameter existed takes its default from the class.
    estimator: Any = None
    _: KW_ONLY
    code_size: float | None = None
    random_state: Any = None
    n_jobs: int | None = None
    work: str | os.PathLike[str] | None = None
    recipe: str | None = None
    passes: int | None = None
    rate: float | None = None
    compress: int | str | None = None
    segments: int | None = None
    class_balance: float | None = None
    code: str | None = None
    learner: str | None = None
    loss: str | None = None
    decoding: str | None = None
    assignment: str | None = None
    quantise: bool | None = None
    projection: str | None = None
    partitions: int | None = None
    columns: int | None = None
    similarity: str | os.PathLike[str] | None = None
    members: int | None = None
    voting: bool | None = None
    dimension: int | None = None
    max_size: int | str | None = None
    clean: bool | None = None
    keep_rows: bool | None = None
    classes: Any = None
    encoder: str | os.PathLike[str] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Learn from rows `X` with labels `y`. A row of weight 0 is left out. With `classes`, both may be empty.

        `validation` is a pair of other rows and their labels, to which the probabilities are fitted.
        """
        with self._training(X, y, sample_weight, exact=False) as (runner, rows, settings, side_info, facts, labels):
            judges = None
            if validation is not None:
                judges = collections.store_like(runner, rows.layout, facts, *as_pair(validation))
            fitted = train.fit(runner, rows, judges, settings, facts=facts, side_info=side_info, to_go_on=False)
            self._adopt(collections.parts_in_memory(fitted), fitted.facts | facts, labels, loaded=False)
        return self

    def audit(self, X: Any, y: Any, *, folds: int = FOLDS, top: int = SUSPECTS) -> Findings:
        """Find the `top` labels that are probably wrong, as `ecoc audit` does. The classifier is left as it is.

        `suspects` and `pairs` are Arrow tables. In the first, `row` is a position in `X`.
        """
        if not (isinstance(folds, Integral) and isinstance(top, Integral) and folds >= 2 and top >= 1):
            raise InputError(f"folds must be a whole number from 2, and top from 1, not {folds!r} and {top!r}")
        with copy.copy(self)._training(X, y, None, exact=True) as (runner, rows, settings, side_info, _, _):
            return audit(runner, rows, settings, side_info, folds, top)

    def predict(self, X: Any, **options: Any) -> Any:
        """The likeliest label of each row, of shape (n_rows,). Dask input gives a lazy Dask array, here and below.

        With several labels a row it gives those that reach the model's threshold, as lists or as a matrix like `y`.
        The `options` are those of `Model.predict`, but for `names`. A row that is left unanswered gets None.
        """
        if options.get("names"):
            raise InputError("predict gives only labels; predict_top_k(X, names=True) gives their names too")
        predictor, X = self._predictor(top=1, **options), self._checked_rows(X)
        if predictor.request.policy:
            return predictor.result(X).answers
        if self._parts.threshold is None:
            return predictor.result(X).labels[:, 0]
        predictor = predictor.for_all_likely(options.get("min_probability"))
        if not (indicator := self._facts.get("classifier", {}).get("indicator")):
            return predictor.each_block(ClassifierPredictor.given_lists, X)[0]
        indicator = indicator | {"sparse": None} if is_collection(X) else indicator
        return predictor.each_block(partial(ClassifierPredictor.given_marks, indicator=indicator), X)[0]

    def predict_top_k(self, X: Any, k: int = DEFAULT_TOP, **options: Any) -> Any:
        """`labels` and `probabilities`, each of shape (n_rows, min(k, n_classes)), best first.

        The `options`, and what they add to the result, are those of `Model.predict`.
        """
        return self._predictor(top=k, **options).result(self._checked_rows(X))

    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (n_rows, n_classes). With many classes `predict_top_k` takes far less memory.

        Classes outside a row's shortlist share what probability it leaves, up to that of its last. All share the rest.
        With several labels a row, each has its own probability, which is almost 0 outside the shortlist.
        """
        predictor = self._predictor(top=SHORTLIST).for_all_likely()
        return predictor.each_block(ClassifierPredictor.probabilities, self._checked_rows(X))[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, for which `predict` is wholly right. It takes whatever `fit` takes."""
        self._require_labels(y)
        return collections.accuracy(self._predictor(top=1).for_all_likely(), self._checked_rows(X), y, sample_weight)

    def evaluate(self, X: Any, y: Any) -> dict[str, Any]:
        """The measures that `ecoc evaluate --json` prints."""
        check_is_fitted(self)
        self._require_labels(y)
        return collections.evaluated(self._parts, self._facts, self._checked_rows(X), y, self.work, self._threads)

    @property
    def model_(self) -> Model:
        check_is_fitted(self)
        return Model(self._parts, self._facts)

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
        labels = np.sort(model.classes)
        if indicator := model._facts.get("classifier", {}).get("indicator"):
            labels = np.union1d(labels, np.arange(indicator["columns"]))
        classifier._adopt(model._parts, model._facts, labels, loaded=True)
        return classifier

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = self.recipe != "bch" and self.estimator is None and self.code_size is None
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_parts" in state:
            state["_parts"] = self._parts.to_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_parts" in state:
            self._parts = ModelParts.from_bytes(state["_parts"])
            self._loaded = state.get("_loaded", "n_features_in_" not in state)

    @property
    def _threads(self) -> int:
        if self.n_jobs is None:
            return usable_cores()
        if self.n_jobs < 0:  # as in joblib, -1 is every core and -2 all but one
            return max(usable_cores() + 1 + self.n_jobs, 1)
        return int(effective_n_jobs(self.n_jobs))

    @contextmanager
    def _training(self, X: Any, y: Any, sample_weight: Any, *, exact: bool) -> Iterator[_Training]:
        """Check the parameters, and put the rows in a work folder. Unless `exact`, their features may be rounded."""
        settings = settings_of(self.get_params(deep=False))
        self._require_labels(y)
        X = X if is_collection(X) else in_memory(X, "X")
        example = blank(X, "X") if is_collection(X) else X
        if has_named_columns(example):
            check_names(example)
        X = self._checked_rows(X, reset=True)
        with current_runner(self.work, self._threads) as runner, fit_progress(runner):
            columns = collections.columns_of(runner, X)
            side_info = open_side_information(runner, settings, ReadOptions(), class_source(self.classes))
            narrow = takes_narrow_rows(settings) and not exact
            rows, labels = collections.store(runner, columns, X, y, sample_weight, narrow, bool(side_info.class_file))
            refuse_unused(settings, rows.multi_label)
            note_missing(runner, rows.missing, rows.rows)
            if indicator := indicator_of(y):
                labels = np.arange(indicator["columns"])
            if side_info.class_file:
                labels = with_listed_classes(labels, side_info.class_file, rows.layout)
            if self.code_size is not None:
                settings = with_code_size(settings, self.code_size, len(labels))
            facts: dict[str, Any] = {"input": columns, "classifier": classifier_facts(self, example, labels)}
            facts["schema"] = {"absent_keys": False, "forms": rows.forms}
            if rows.multi_label:
                facts["input"] = {**columns, "multi_label": True}
                facts["classifier"]["indicator"] = indicator
            yield _Training(runner, rows, settings, side_info, facts, labels)
        for note in runner.notes:
            warnings.warn(note, stacklevel=4)

    def _adopt(self, parts: ModelParts, facts: dict[str, Any], labels: Array, *, loaded: bool) -> None:
        self._parts = parts
        self._facts = facts
        self._loaded = loaded
        self.classes_ = labels
        self._places = pc.index_in(parts.classes.strings, label_texts(labels)).to_numpy()  # by class number

    def _predictor(self, **options: Any) -> ClassifierPredictor:
        request, notes = self.model_._request(**options)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        labels = self.classes_[self._places]
        return ClassifierPredictor(
            self._parts, self._facts, labels, request, self._threads, self.classes_, self._places
        )

    def _require_labels(self, y: Any) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")

    def _checked_rows(self, X: Any, *, reset: bool = False) -> Any:
        """Check `X` as scikit-learn does, against the columns seen in `fit`. With `reset`, record its columns."""
        if is_collection(X):
            example = blank(X, "X")
            is_one_column = X.ndim == 1 and X.dtype.kind in "OUT"
            if X.ndim != 2 and not is_one_column:
                raise InputError(f"X must be text, or rows by features, not {X.dtype} in {X.ndim} dimensions")
        else:
            example = X = in_memory(X, "X")
            if are_dictionaries(X):
                raise InputError("X is a list of dictionaries, which only `model_.predict` takes; give a frame of them")
            is_one_column = is_text(X) or is_vectors(X)
        if is_one_column:
            for name in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(name, None)
            return X
        if not reset:
            check_column_order(self._facts, example)
        # As `dask_ecoc.load` does, it then picks columns by name and checks the rest.
        as_loaded = not reset and (self._loaded or reads_one_text(self._parts.featuriser.layout, self._facts))
        if has_named_columns(example):
            names = column_names(example)
            example = pa.table([pa.nulls(0)] * len(names), names=list(map(str, names)))  # any library's, made alike
        elif not is_collection(X):
            how = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            if as_loaded:
                return check_array(missing_as_nan(X), input_name="X", estimator=self, **how)
            return validate_data(self, missing_as_nan(X), reset=reset, **how)
        if not as_loaded:
            validate_data(self, example, reset=reset, skip_check_array=True)
        return X
