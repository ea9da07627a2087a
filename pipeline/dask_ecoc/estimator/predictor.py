"""A fitted classifier's answers for rows in memory."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dask_ecoc.errors import InputError
from dask_ecoc.estimator.targets import are_strings
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.model import rank_rows
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST


@dataclass(frozen=True)
class Predictor:
    """All that answering needs. Lazy answers hold one, so fitting the classifier again does not change them."""

    parts: ModelParts
    facts: dict[str, Any]
    labels: Array  # sorted
    places: Array  # by class number: where in `labels` it is
    threads: int

    def best(self, rows: Any, top: int) -> tuple[Array, Array]:
        """The `top` likeliest labels of each row, and their probabilities."""
        ranking = rank_rows(self.parts, self.facts, rows, top, self.threads)
        return self.labels[self.places[ranking.classes]], ranking.probabilities

    def probabilities(self, rows: Any) -> tuple[Array]:
        """The probability of every label for each row."""
        ranking = rank_rows(self.parts, self.facts, rows, SHORTLIST, self.threads)
        places = self.places[ranking.classes]
        listed = ranking.probabilities.astype(float)
        table = np.zeros((len(places), len(self.labels)))
        if others := len(self.places) - places.shape[1]:
            table[:, self.places] = np.clip((1 - listed.sum(axis=1)) / others, 0, listed[:, -1])[:, None]
        np.put_along_axis(table, places, listed, axis=1)
        table[:, self.places] += np.maximum(1 - table.sum(axis=1, keepdims=True), 0) / len(self.places)
        table[np.arange(len(table)), places[:, 0]] *= 1 + 1e-9  # so that a tie goes the way that `best` takes it
        table /= table.sum(axis=1, keepdims=True)
        return (table,)

    def tally(self, rows: Any, labels: Array, weights: Array | None = None) -> tuple[float, float]:
        """The weight of the rows whose likeliest label is right, and that of all the rows."""
        if len(labels) and are_strings(labels) != are_strings(self.labels):
            given, own = labels[:1].tolist()[0], self.labels[:1].tolist()[0]
            raise InputError(f"y has labels such as {given!r}, but the classes are of another kind, such as {own!r}")
        right = self.best(rows, 1)[0][:, 0] == labels
        if weights is None:
            return float(right.sum()), float(len(right))
        return float(weights[right].sum(dtype=float)), float(weights.sum(dtype=float))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the parts' fields, without what they have cached."""
        return self._restore, (self.parts.to_bytes(), self.facts, self.labels, self.places, self.threads)

    @classmethod
    def _restore(cls, parts: bytes, *others: Any) -> Self:
        return cls(ModelParts.from_bytes(parts), *others)
