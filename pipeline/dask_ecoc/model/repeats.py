"""The labels that repeated training rows had. A row that comes again is answered by their shares."""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.features.identity import identities
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.parts import Batch, Part

ENTRY_BYTES = 16
_MODEL_VOTES = 0.5  # less than one row has, so that no other class can pass the heaviest label
_UNUSED = -1.0


@kernel
def _count_votes(spans: Array, labelled: Array, votes: Array, classes: Array, probabilities: Array) -> None:
    """Mix in each row's votes. The first half of the last two arrays has its shortlist, and the second is filled here.

    What the model gives to the labelled classes is shared among them by their votes, so they keep their proportions.
    """
    size = classes.shape[1] // 2
    for row in range(len(spans)):
        first, last = spans[row, 0], spans[row, 1]
        total = np.float32(0)
        for entry in range(first, last):  # `sum` would have numba import scipy.linalg, for a tenth of a second
            total += votes[entry]
        trust = _MODEL_VOTES / (total + _MODEL_VOTES)
        theirs = 1 - trust
        probabilities[row, :size] *= trust
        for entry in range(first, last):
            for place in range(size):
                if classes[row, place] == labelled[entry]:
                    theirs += probabilities[row, place]
                    probabilities[row, place] = _UNUSED
        for n in range(min(last - first, size)):
            classes[row, size + n] = labelled[first + n]
            probabilities[row, size + n] = theirs * votes[first + n] / total


@dataclass(eq=False)
class Repeats(Part):
    """Has an entry for each remembered row and each of its labels, by rising key and then by falling votes."""

    kind = "repeats"
    role = "memory"
    keys: Array  # exact hashes
    classes: Array
    votes: Array  # the row's copies, shared among its labels by their weight

    def apply(self, batch: Batch) -> None:
        if batch.rows is not None:  # features alone cannot be known again
            kept = slice(None) if batch.allowed is None else batch.allowed[self.classes]
            Repeats(self.keys[kept], self.classes[kept], self.votes[kept]).answer(identities(batch.rows).exact, batch)

    def answer(self, keys: Array, batch: Batch) -> None:
        """Change the answers of the rows whose exact hashes are remembered."""
        firsts, lasts = self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")
        (seen,) = (firsts < lasts).nonzero()
        if not len(seen):
            return
        size = batch.classes.shape[1]
        classes = np.tile(batch.classes[seen], 2)
        probabilities = np.full(classes.shape, _UNUSED, np.float32)
        probabilities[:, :size] = batch.probabilities[seen]
        _count_votes(np.stack([firsts[seen], lasts[seen]], axis=1), self.classes, self.votes, classes, probabilities)
        batch.classes[seen], batch.probabilities[seen] = (each[:, :size] for each in best_first(classes, probabilities))
