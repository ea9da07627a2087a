"""The part that turns a dense model's shortlist into signals, from which a ranker gives each label its own odds."""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.parts import SHORTLIST, Batch, Part, Signals
from dask_ecoc.recipes.dense.decoder import FittedLabelDecoder

_LEAST_GAP = -30


@dataclass(eq=False)
class LabelSignals(Part):
    """Follows the parts that order the shortlist as if the row had one class."""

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
