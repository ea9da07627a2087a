"""Exact decoding of a linear code in which each class has a word of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.codes.hadamard import Plan, score_block, signs
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import NO_CLASS, best_first, empty_heaps, hardened, replace_worst
from dask_ecoc.kernels.simd import LANES, largest, load, maximum
from dask_ecoc.parts import Batch

_RUN = 8 * LANES  # scores that are passed over together when none can enter the shortlist


@kernel
def _decode(plan: Plan, owners: Array, outputs: Array, classes: Array, scores: Array) -> None:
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
        _decode(*self._plan_and_owners, outputs, classes, scores)
        batch.classes, batch.scores = best_first(classes, scores)
