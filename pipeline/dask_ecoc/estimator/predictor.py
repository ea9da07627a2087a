"""A fitted classifier's answers for rows in memory."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from dask_ecoc.api.model import Predictor
from dask_ecoc.api.targets import Indicator, are_lists, are_strings, as_indicator, distinct_labels, object_array
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of

_UNLISTED = 1e-9  # the probability of a label outside a row's shortlist, where a row may have several


@dataclass(frozen=True)
class ClassifierPredictor(Predictor):
    """Also answers in scikit-learn's forms."""

    classes: Array  # the labels, sorted
    places: Array  # by class number: where among those it is

    def for_all_likely(self, threshold: float | None = None) -> Self:
        """With several labels a row, ask for all that reach a threshold, which by default is the model's."""
        if self.parts.threshold is None:
            return self
        least = self.parts.threshold if threshold is None else threshold
        return replace(self, request=replace(self.request, min_probability=least, all_likely=True))

    def probabilities(self, rows: Any) -> tuple[Array]:
        """The probability of every label for each row."""
        if self.parts.threshold is not None:
            return (self._label_probabilities(rows),)
        ranking = self.answers(rows).ranking
        places = self.places[ranking.classes]
        listed = ranking.probabilities.astype(float)
        table = np.zeros((len(places), len(self.classes)))
        if others := len(self.places) - places.shape[1]:
            table[:, self.places] = np.clip((1 - listed.sum(axis=1)) / others, 0, listed[:, -1])[:, None]
        np.put_along_axis(table, places, listed, axis=1)
        table[:, self.places] += np.maximum(1 - table.sum(axis=1, keepdims=True), 0) / len(self.places)
        table[np.arange(len(table)), places[:, 0]] *= 1 + 1e-9  # so that a tie goes the way that `predict` takes it
        table /= table.sum(axis=1, keepdims=True)
        return (table,)

    def given(self, rows: Any) -> sp.csr_array:
        """Mark the labels that reach the threshold, as rows by `classes`."""
        ranking, is_given, *_ = self.answers(rows)
        places = self.places[ranking.classes[is_given]]
        marks = np.ones(len(places), bool), places, offsets_of(is_given.sum(axis=1))
        return sp.csr_array(marks, shape=(len(is_given), len(self.classes)))

    def given_lists(self, rows: Any) -> tuple[Array]:
        """List the labels of each row that reach the threshold, best first."""
        given = self.given(rows)
        labels = self.classes[given.indices].tolist()
        return (object_array([labels[start:stop] for start, stop in pairwise(given.indptr)]),)

    def given_marks(self, rows: Any, indicator: Indicator) -> tuple[Any]:
        return (as_indicator(self.given(rows).sorted_indices(), indicator),)

    def _label_probabilities(self, rows: Any) -> Array:
        ranking = self.answers(rows).ranking
        table = np.full((len(ranking.classes), len(self.classes)), _UNLISTED)
        owners, columns = np.nonzero(ranking.probabilities >= 0)
        listed = np.clip(ranking.probabilities[owners, columns].astype(float), 2 * _UNLISTED, 1 - _UNLISTED)
        table[owners, self.places[ranking.classes[owners, columns]]] = listed
        return table

    def tally(self, rows: Any, labels: Array, weights: Array | None = None) -> tuple[float, float]:
        """The weight of the rows whose likeliest label, or whole set of labels, is right, and that of all the rows."""
        multi_label = self.parts.threshold is not None
        if are_lists(labels) and not multi_label:
            raise InputError("y has several labels a row, but the classifier was fitted with one")
        some = distinct_labels(labels) if are_lists(labels) else labels
        if len(some) and are_strings(some) != are_strings(self.labels):
            given, own = some[:1].tolist()[0], self.labels[:1].tolist()[0]
            raise InputError(f"y has labels such as {given!r}, but the classes are of another kind, such as {own!r}")
        if multi_label:
            true = labels if are_lists(labels) else labels[:, None].tolist()
            right = np.array([set(one) == set(other) for one, other in zip(self.given_lists(rows)[0], true)], bool)
        else:
            right = self.arrays(rows)[0][:, 0] == labels
        if weights is None:
            return float(right.sum()), float(len(right))
        return float(weights[right].sum(dtype=float)), float(weights.sum(dtype=float))
