"""Exact decoding of fixed codewords: of a linear code by a transform, and of any other by a matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_ecoc.codes.hadamard import Plan, score_block, signs
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import NO_CLASS, NO_SCORE, best_first, empty_heaps, hardened, replace_worst
from dask_ecoc.kernels.simd import LANES, largest, load, maximum
from dask_ecoc.parts import Batch, Part

_RUN = 8 * LANES  # scores that are passed over together when none can enter the shortlist

_BLOCK = 512  # classes in one matrix product


class CodeDecoder(Part):
    """Lists the classes whose codewords best match the columns' outputs."""

    def words_of(self, classes: Array) -> Array:
        """The codewords of some classes: int8, classes by columns."""
        raise NotImplementedError

    def column_outputs(self, outputs: Array) -> Array:
        """A scorer's outputs without any padding, so that they line up with `words_of`."""
        return outputs


class ClassCode(CodeDecoder):
    """A code in which each class has a word of its own, so that each column is a binary problem."""

    @property
    def columns(self) -> int:
        raise NotImplementedError

    def targets(self, span: range) -> Array:
        """Some columns of the code: int8, classes by columns."""
        raise NotImplementedError


@kernel
def _decode_words(plan: Plan, owners: Array, outputs: Array, classes: Array, scores: Array) -> None:
    z = np.empty(plan.size, np.float32)
    run = min(_RUN, plan.size)
    for row in range(len(outputs)):
        best_classes = classes[row]
        best_scores = scores[row]
        for block in range(len(plan.block_signs)):
            score_block(plan, block, outputs[row], z)
            for start in range(0, plan.size, run):
                peak = load(z, start)
                for i in range(start + LANES, start + run, LANES):
                    peak = maximum(peak, load(z, i))
                if largest(peak) > best_scores[0]:
                    for i in range(start, start + run):
                        if z[i] > best_scores[0] and owners[block * plan.size + i] != NO_CLASS:
                            replace_worst(best_classes, best_scores, owners[block * plan.size + i], z[i])


@dataclass(eq=False)
class WordDecoder(ClassCode):
    """A linear code, in which each class has a message."""

    kind = "word-decoder"
    bits: int
    masks: Array  # by column
    messages: Array  # by class
    hard: bool

    @property
    def columns(self) -> int:
        return len(self.masks)

    @property
    def row_bytes(self) -> int:
        return 8 * self.columns

    def targets(self, span: range) -> Array:
        masks = self.masks[span.start : span.stop].astype(np.uint32)
        return signs(self.messages.astype(np.uint32), masks)

    def words_of(self, classes: Array) -> Array:
        return signs(self.messages[classes].astype(np.uint32), self.masks.astype(np.uint32))

    @cached_property
    def _plan_and_owners(self) -> tuple[Plan, Array]:
        owners = np.full(max(1 << self.bits, LANES), NO_CLASS, np.int32)
        owners[self.messages] = np.arange(len(self.messages))
        return Plan.of(self.masks, 1 << self.bits), owners

    def apply(self, batch: Batch) -> None:
        outputs = hardened(batch.outputs) if self.hard else np.require(batch.outputs, np.float32, ["C", "W"])
        classes, scores = empty_heaps(len(outputs), min(batch.shortlist, len(self.messages)))
        plan, owners = self._plan_and_owners
        if batch.allowed is not None:
            owners = np.where(batch.allowed[owners], owners, np.int32(NO_CLASS))
        _decode_words(plan, owners, outputs, classes, scores)
        batch.classes, batch.scores = best_first(classes, scores)


@kernel
def offer_block(block: Array, first_class: int, classes: Array, scores: Array) -> None:
    """Offer a block of scores, rows by consecutive classes, to the rows' heaps."""
    for row in range(len(block)):
        best_classes = classes[row]
        best_scores = scores[row]
        for i, score in enumerate(block[row]):
            if score > best_scores[0]:
                replace_worst(best_classes, best_scores, first_class + i, score)


@dataclass(eq=False)
class MatrixDecoder(ClassCode):
    """Any code, zeros included."""

    kind = "matrix-decoder"
    words: Array  # int8, classes by columns
    hard: bool

    @property
    def columns(self) -> int:
        return int(self.words.shape[1])

    @property
    def row_bytes(self) -> int:
        return 8 * (self.columns + _BLOCK)

    def targets(self, span: range) -> Array:
        return self.words[:, span.start : span.stop]

    def words_of(self, classes: Array) -> Array:
        return self.words[classes]

    def apply(self, batch: Batch) -> None:
        outputs = hardened(batch.outputs) if self.hard else np.asarray(batch.outputs, np.float32)
        classes, scores = empty_heaps(len(outputs), min(batch.shortlist, len(self.words)))
        for first in range(0, len(self.words), _BLOCK):
            block = outputs @ self.words[first : first + _BLOCK].astype(np.float32).T
            if batch.allowed is not None:
                block[:, ~batch.allowed[first : first + _BLOCK]] = NO_SCORE
            offer_block(block, first, classes, scores)
        batch.classes, batch.scores = best_first(classes, scores)
