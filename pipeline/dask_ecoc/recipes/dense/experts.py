"""One expert a class: the few axes along which its own rows vary most.

Fitted decoding gives every class the same covariance. An expert forgives a row the part of its distance that lies along
the class's axes, as a Gaussian of that shape would. Only shortlists are rescored, so a row costs the same whatever
the number of classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, places_by_key
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.parts import Batch, Part
from dask_ecoc.recipes.dense.rounding import packed, rounded, unpacked

MOST_ROWS = 128  # of a class, on average, that its expert learns from

_MOST_AXES = 16
_MOST_ENTRIES = 1 << 28  # of all experts together
_CLASSES_AT_ONCE = 64
_GAIN = 0.1  # a row from a new source is often a fainter version of its class, so the word itself counts as an axis


def axes_count(classes: int, rank: int, rows: int) -> int:
    """Axes for each expert, where a large class has `rows` rows."""
    return min(_MOST_AXES, rank, rows - 1, _MOST_ENTRIES // (classes * rank))


class Shapes(NamedTuple):
    """What the experts of consecutive classes have learned."""

    axes: Array  # classes by axes by outputs; float32, or whole numbers as `packed` gives them
    scales: Array  # classes by axes
    centres: Array  # classes by axes: where the class's word lies on the axis, before scaling
    volumes: Array  # by class: half the log determinant that its axes add

    @classmethod
    def fit(
        cls, outputs: Array, places: Array, weights: Array, words: Array, most: int, noise: float, bits: int
    ) -> Self:
        """Find each class's principal axes.

        From rows' outputs and their classes' places in `words`. An axis of variance `noise` is half forgiven.
        """
        axes = np.zeros((len(words), most, words.shape[1]), np.float32)
        volumes = np.zeros(len(words), np.float32)
        order, starts = places_by_key(places, len(words))
        counts = np.diff(starts)
        for count in np.unique(counts[counts > 1]):
            alike = np.flatnonzero(counts == count)  # classes of one size share a call to LAPACK
            for some in np.array_split(alike, -(-len(alike) // _CLASSES_AT_ONCE)):
                members = order[starts[some, None] + np.arange(count)]
                shares = (weights[members] + 1e-30) / (weights[members] + 1e-30).sum(axis=1, keepdims=True)
                residuals = (outputs[members] - words[some, None]) * np.sqrt(shares)[..., None]
                residuals = np.hstack([residuals, np.float32(_GAIN) * words[some, None]])
                variances, found = _principal_axes(residuals, most)
                found /= np.sqrt(variances + noise)[..., None]
                axes[some, : variances.shape[1]] = found
                volumes[some] = np.log1p(variances / noise).sum(axis=1) / 2
        axes, scales = rounded(axes, bits, axis=2)
        return cls(packed(axes, bits), scales, np.einsum("ijk,ik->ij", axes, words), volumes)


def _principal_axes(stacks: Array, most: int) -> tuple[Array, Array]:
    """Find, for each stack of rows, the largest eigenvalues of X'X, and its eigenvectors times their roots."""
    wide = stacks.shape[1] < stacks.shape[2]
    values, vectors = np.linalg.eigh(stacks @ stacks.mT if wide else stacks.mT @ stacks)
    values = np.maximum(values[:, -most:], 0)
    vectors = np.ascontiguousarray(vectors.mT[:, -most:])
    return values, vectors @ stacks if wide else vectors * np.sqrt(values)[..., None]


@kernel
def opinions_of(outputs: Array, listed: Array, axes: Array, scales: Array, centres: Array, volumes: Array) -> Array:
    """Give, for each listed class, how much likelier the row is under the class's own shape than the shared one."""
    opinions = np.empty(listed.shape, np.float32)
    for row in range(len(listed)):
        output = outputs[row]
        for place, each in enumerate(listed[row]):
            forgiven = np.float32(0)
            for axis in range(axes.shape[1]):
                entries = axes[each, axis]
                along = np.float32(0)
                for i in range(len(output)):
                    along += output[i] * np.float32(entries[i])
                forgiven += ((along - centres[each, axis]) * scales[each, axis]) ** 2
            opinions[row, place] = forgiven / 2 - volumes[each]
    return opinions


@dataclass(eq=False)
class DenseExperts(Part):
    """Rescores a fitted decoder's shortlists. Without axes, it adds the classes' priors alone."""

    kind = "dense-experts"
    role = "ranker"
    version = 2  # which may have axes of 4 bits
    axes: Array  # these four as in Shapes
    scales: Array
    centres: Array
    volumes: Array
    priors: Array  # by class
    sharpness: float
    trust: float

    def __getstate__(self) -> dict[str, Any]:
        return self.fields()  # without the unpacked axes

    @cached_property
    def _axes(self) -> Array:
        return unpacked(self.axes)

    def apply(self, batch: Batch) -> None:
        scores = self.sharpness * batch.scores + self.priors[batch.classes]
        if self.trust:
            shapes = self._axes, self.scales, self.centres, self.volumes
            scores += self.trust * opinions_of(batch.outputs, batch.classes, *shapes)
        batch.classes, batch.scores = best_first(batch.classes, scores)
