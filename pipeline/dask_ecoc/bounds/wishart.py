"""The extreme eigenvalues of a covariance after a Gaussian projection (Kaban 2018)."""

from math import exp, inf, sqrt

from numpy.typing import ArrayLike

from dask_ecoc.bounds.domains import Floats, finite, positive, require, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound

NEGLIGIBLE = 1e-10  # an eigenvalue below this share of the largest is rounding error


def effective_dimension(eigenvalues: ArrayLike) -> float:
    """A covariance's trace over its largest eigenvalue. Projections to well below this are well conditioned."""
    spectrum = checked_spectrum(eigenvalues)
    return float(spectrum.sum() / spectrum.max())


def wishart_eigenvalues(eigenvalues: ArrayLike, *, dimension: int, deviation: float) -> tuple[Bound, Bound]:
    """Limits below and above the spectrum of R S R', for a standard normal R of `dimension` rows.

    `eigenvalues` are those of S. Each limit fails with probability exp(-deviation^2 / 2).
    """
    spectrum = checked_spectrum(eigenvalues)
    whole(1, dimension=dimension)
    positive(deviation=deviation)
    low, high = spectrum_limits(spectrum.sum(), spectrum.max(), dimension, deviation)
    confidence = 1 - exp(-(deviation**2) / 2)
    assumes = "the true covariance, and a projection drawn independently of it"
    return (
        Bound(
            name="smallest eigenvalue, at least",
            value=low,
            kind=Kind.ORACLE,
            confidence=confidence,
            assumes=assumes,
            vacuous=low == 0,
        ),
        upper_bound("largest eigenvalue, at most", high, Kind.ORACLE, confidence, assumes, trivial=inf),
    )


def spectrum_limits(trace: float, largest: float, dimension: int, deviation: float) -> tuple[float, float]:
    reach = sqrt(largest) * (sqrt(dimension) + deviation)
    return max(0.0, sqrt(trace) - reach) ** 2, (sqrt(trace) + reach) ** 2


def checked_spectrum(eigenvalues: ArrayLike) -> Floats:
    spectrum = finite("eigenvalues", eigenvalues, axes=1)
    smallest, largest = spectrum.min(), spectrum.max()
    holds = largest > 0 and smallest >= -NEGLIGIBLE * largest
    require(holds, "a covariance's eigenvalues: none negative, not all zero", smallest=smallest, largest=largest)
    return spectrum
