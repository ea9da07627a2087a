"""The part that turns a dense model's shortlist into signals, from which a ranker gives each label its own odds."""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.parts import SHORTLIST, Batch, Part, Signals
from dask_ecoc.recipes.dense.decoder import FittedDecoder

_STARTS = {
    "dense.log_share": 1,
    "dense.gap": 0,
    "dense.score": 0,
    "dense.place": 0,
    "dense.odds": 0,
    "dense.cosine": 0,
    "label.size": 0,
}
_LEAST_GAP = -30


@dataclass(eq=False)
class LabelSignals(Part):
    """Follows the parts that order the shortlist as if the row had one class."""

    kind = "label-signals"
    role = "ranker"
    sizes: Array  # by class: the logarithm of its rows

    def apply(self, batch: Batch) -> None:
        assert isinstance(batch.decoder, FittedDecoder)
        gaps = np.maximum(batch.scores - batch.scores[:, :1], _LEAST_GAP)
        shares = gaps - np.log(np.exp(gaps[:, :SHORTLIST]).sum(axis=1, keepdims=True))
        odds, cosines = batch.decoder.likeness(batch.outputs, batch.classes)
        places = np.log1p(np.arange(gaps.shape[1]))
        columns = shares, gaps, np.arcsinh(batch.scores), places, np.arcsinh(odds), cosines, self.sizes[batch.classes]
        values = np.stack(np.broadcast_arrays(*columns), axis=2, dtype=np.float32)
        batch.signals.append(Signals(tuple(_STARTS), tuple(_STARTS.values()), values))
