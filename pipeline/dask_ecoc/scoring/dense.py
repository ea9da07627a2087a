"""The parts of a model of dense rows: fitted decoding, and the experts that rescore its shortlists.

Their arrays are whole numbers of 16, 8 or 4 bits, with a step for each row or column.
"""

from dataclasses import dataclass, field

import numpy as np

from dask_ecoc.codes.decoder import offer_block
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import NO_SCORE, best_first, empty_heaps
from dask_ecoc.parts import SHORTLIST, Batch, Part, Signals, shared_property

EXACT = 32  # bits, at which an array stays as it is

_TILE_ROWS, _TILE_CLASSES = 256, 1024  # scores are made and searched a tile at a time, while it is in the cache
_LEAST_GAP = -30


def rounded(values: Array, bits: int, axis: int) -> tuple[Array, Array]:
    """Give whole numbers, and the steps that they count. Values along `axis` share a step."""
    if bits == EXACT:
        return values, np.ones(np.delete(values.shape, axis), np.float32)
    largest = np.maximum(values.max(axis=axis), -values.min(axis=axis))
    steps = np.maximum(largest / (2 ** (bits - 1) - 1), 1e-20).astype(np.float32)
    counts = values / np.expand_dims(steps, axis)
    return np.rint(counts, out=counts).astype(np.int16 if bits > 8 else np.int8), steps


def packed(numbers: Array, bits: int) -> Array:
    """Put numbers of 4 bits two to a byte, along the last axis. Only such arrays are unsigned."""
    if bits != 4:
        return numbers
    pairs = numbers[..., ::2].view(np.uint8) & 15
    pairs[..., : numbers.shape[-1] // 2] |= numbers[..., 1::2].view(np.uint8) << 4
    return np.asarray(pairs)


def unpacked(stored: Array) -> Array:
    """Undo `packed`. A last axis of odd length comes back with a 0 added."""
    if stored.dtype != np.uint8:
        return stored
    numbers = np.empty((*stored.shape[:-1], 2 * stored.shape[-1]), np.int8)
    np.right_shift((stored << 4).view(np.int8), 4, out=numbers[..., ::2])
    np.right_shift(stored.view(np.int8), 4, out=numbers[..., 1::2])
    return numbers


@dataclass(eq=False)
class FittedDecoder(Part):
    """A class's word is its mean output. A score is minus half the squared distance from a row's outputs to that."""

    kind = "fitted-decoder"
    version = 2
    weights: Array  # features by outputs: the columns, whitened and cut to the chosen rank
    words: Array  # classes by outputs
    steps: Array | None = None  # 2 by outputs: what 1 stands for in either array; None in version 1, which has floats

    @property
    def row_bytes(self) -> int:
        return 4 * self.weights.shape[1]

    def float_words(self, classes: slice) -> Array:
        """Give the words of some classes as float32."""
        words = unpacked(self.words[classes])[:, : self.weights.shape[1]]
        return words if self.steps is None else words * self.steps[1]

    def _biases(self, words: Array) -> Array:
        return _minus_half_squares(words)

    @shared_property
    def _floats(self) -> tuple[Array, Array, Array]:
        """The weights and the words as float32, and each word's bias."""
        words = self.float_words(slice(None))
        return self.weights if self.steps is None else self.weights * self.steps[0], words, self._biases(words)

    def apply(self, batch: Batch) -> None:
        weights, words, biases = self._floats
        if batch.allowed is not None:
            biases = np.where(batch.allowed, biases, NO_SCORE)
        batch.outputs = batch.features @ weights
        classes, scores = empty_heaps(len(batch.outputs), min(batch.shortlist, len(words)))
        for first in range(0, len(words), _TILE_CLASSES):
            some = slice(first, first + _TILE_CLASSES)
            for start in range(0, len(classes), _TILE_ROWS):
                rows = slice(start, start + _TILE_ROWS)
                tile = batch.outputs[rows] @ words[some].T
                tile += biases[some]
                offer_block(tile, first, classes[rows], scores[rows])
        batch.classes, batch.scores = best_first(classes, scores)
        batch.scores += _minus_half_squares(batch.outputs)[:, None]


@dataclass(eq=False)
class FittedLabelDecoder(FittedDecoder):
    """Adds each label's prior before it lists any. Labels that share rows overlap, so the common ones often win."""

    kind = "fitted-label-decoder"
    version = 1
    priors: Array = field(default_factory=lambda: np.empty(0, np.float32))  # by label: the logarithm of its share

    def _biases(self, words: Array) -> Array:
        return np.asarray(super()._biases(words) + self.priors)

    def apply(self, batch: Batch) -> None:
        super().apply(batch)
        batch.decoder = self

    def products(self, outputs: Array, listed: Array) -> tuple[Array, Array]:
        """Give the products of rows' outputs with their listed labels' words, and half those words' squares."""
        _, words, biases = self._floats
        products = np.stack([np.einsum("ij,ij->i", outputs, words[column]) for column in listed.T], axis=1)
        return products, np.maximum(self.priors[listed] - biases[listed], 0)


def _minus_half_squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows) / np.float32(-2))


@dataclass(eq=False)
class LabelSignals(Part):
    """Turns a shortlist that is ordered as for one class into signals, by which a ranker gives each label its odds."""

    kind = "label-signals"
    role = "ranker"

    def apply(self, batch: Batch) -> None:
        assert isinstance(batch.decoder, FittedLabelDecoder)
        gaps = np.maximum(batch.scores - batch.scores[:, :1], _LEAST_GAP)
        products, half_squares = batch.decoder.products(batch.outputs, batch.classes)
        priors = batch.decoder.priors[batch.classes]
        lengths = np.sqrt(2 * half_squares) * np.linalg.norm(batch.outputs, axis=1, keepdims=True)
        signals = {
            "dense.log_share": gaps - np.log(np.exp(gaps[:, :SHORTLIST]).sum(axis=1, keepdims=True)),
            "dense.gap": gaps,
            "dense.score": np.arcsinh(batch.scores),
            "dense.place": np.log1p(np.arange(gaps.shape[1])),
            "dense.odds": np.arcsinh(products - half_squares + priors),  # against a class at the mean of all rows
            "dense.least_squares": priors + np.arcsinh(1 + products),  # about the logarithm of that estimate
            "dense.cosine": products / np.maximum(lengths, 1e-12),
            "label.prior": priors,
        }
        values = np.stack(np.broadcast_arrays(*signals.values()), axis=2, dtype=np.float32)
        batch.signals.append(Signals(tuple(signals), (1, *[0] * (len(signals) - 1)), values))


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
    """Rescores a fitted decoder's shortlists, by the few axes along which each class's own rows vary most.

    Fitted decoding gives every class the same covariance. An expert forgives a row the part of its distance that lies
    along the class's axes, as a Gaussian of that shape would. Without axes, it adds the classes' priors alone.
    """

    kind = "dense-experts"
    role = "ranker"
    version = 2  # which may have axes of 4 bits
    axes: Array  # classes by axes by outputs; float32, or whole numbers as `packed` gives them
    scales: Array  # classes by axes
    centres: Array  # classes by axes: where the class's word lies on the axis, before scaling
    volumes: Array  # by class: half the log determinant that its axes add
    priors: Array  # by class
    sharpness: float
    trust: float

    @shared_property
    def _axes(self) -> Array:
        return unpacked(self.axes)

    def apply(self, batch: Batch) -> None:
        scores = self.sharpness * batch.scores + self.priors[batch.classes]
        if self.trust:
            shapes = self._axes, self.scales, self.centres, self.volumes
            scores += self.trust * opinions_of(batch.outputs, batch.classes, *shapes)
        batch.classes, batch.scores = best_first(batch.classes, scores)
