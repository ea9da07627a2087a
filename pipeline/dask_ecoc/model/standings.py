"""The part that tells a ranker for several labels how each listed label stands against the best one of its row.

A softmax makes that comparison by itself. Log odds that are fitted one label at a time do not.
"""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.parts import Batch, Part, Signals


@dataclass(eq=False)
class Standings(Part):
    """Gives sums of earlier signals, each less the greatest such sum of its row."""

    kind = "standings"
    sums: dict[str, list[str]]  # by the name of the new signal

    def apply(self, batch: Batch) -> None:
        sums = np.zeros((*batch.classes.shape, len(self.sums)), np.float32)
        for place, terms in enumerate(self.sums.values()):
            for block in batch.signals:
                for column in np.flatnonzero([name in terms for name in block.names]):
                    sums[:, :, place] += block.values[:, :, column]
        batch.signals.append(Signals(tuple(self.sums), (0,) * len(self.sums), sums - sums.max(axis=1, keepdims=True)))
