"""Probabilities from the scores of a shortlist.

A class's probability is the chance that the shortlist holds the true class at all, times a softmax over the shortlist.
The softmax's temperature varies with the row, because the spread of scores does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.parts import SHORTLIST, Batch, Part

_PRIOR = 1.0  # strength, in rows, of the pull to the starting values: a few rows cannot make a model certain
_CUES = 4
_LEAST_EXPONENT = -60  # arithmetic on smaller numbers is slow


def _cues(scores: Array, scale: float) -> tuple[Array, Array]:
    """Scores less the best one, and what each row's scores say about how far to trust them."""
    gaps = (scores - scores[:, :1]) * np.float32(scale)
    first = gaps[:, :SHORTLIST]
    best = scores[:, 0] * scale
    margin = np.log1p(-first[:, 1])
    spread = np.log1p(-first.mean(axis=1))
    return gaps, np.stack([np.ones_like(best), np.arcsinh(best), margin, spread], axis=1)


def _factors(gaps: Array, cues: Array, sharpness: Array, presence: Array) -> tuple[Array, Array, Array]:
    exponents = gaps * np.exp(np.clip(cues @ sharpness, -20, 20), dtype=np.float32)[:, None]
    shares = np.exp(np.maximum(exponents, _LEAST_EXPONENT))
    return exponents, shares / shares.sum(axis=1, keepdims=True), 0.5 + 0.5 * np.tanh(cues @ presence / 2)


@dataclass(eq=False)
class Calibrator(Part):
    kind = "calibrator"
    role = "calibrator"
    scale: float  # brings scores to about the size of logits
    sharpness: Array  # by cue: logarithm of the softmax's inverse temperature
    presence: Array  # by cue: log odds that the true class is listed
    complete: bool  # the shortlist holds every class

    @classmethod
    def fit(cls, scores: Array, hits: Array, complete: bool, scale: float | None = None) -> Self:
        """Fit to validation rows' shortlists, best first; `hits` marks the true class where it is listed."""
        from scipy.optimize import minimize  # not at the top: prediction starts half a second sooner

        if scale is None:
            spread = float(np.mean(scores[:, 0] - scores[:, -1])) if len(scores) else 0.0
            scale = 6 / spread if spread > 0 else 1.0
        gaps, cues = _cues(scores.astype(np.float32), scale)
        listed = hits.any(axis=1)
        places = hits.argmax(axis=1)
        start = np.zeros(2 * _CUES)

        def loss(values: Array) -> tuple[float, Array]:
            exponents, shares, _ = _factors(gaps, cues, values[:_CUES], values[_CUES:])
            odds = cues @ values[_CUES:]
            true = exponents[np.arange(len(hits)), places].astype(float) * listed
            total = np.logaddexp(0, np.where(listed, -odds, odds)).sum() - (true + np.log(shares[:, 0]))[listed].sum()
            by_sharpness = (np.einsum("ij,ij->i", shares, exponents) - true) * listed
            by_odds = 0.5 + 0.5 * np.tanh(odds / 2) - listed
            gradient = np.concatenate([by_sharpness @ cues, by_odds @ cues])
            return total + _PRIOR * values @ values / 2, gradient + _PRIOR * values

        fitted = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x.astype(np.float32)
        return cls(scale, fitted[:_CUES], fitted[_CUES:], complete)

    def apply(self, batch: Batch) -> None:
        _, shares, presence = _factors(*_cues(batch.scores, self.scale), self.sharpness, self.presence)
        batch.probabilities = (shares if self.complete else shares * presence[:, None]).astype(np.float32)
