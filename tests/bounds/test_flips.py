from math import exp, gamma, log, pi, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

from dask_ecoc import bounds
from dask_ecoc.bounds import Kind
from dask_ecoc.projection import Projection

COSINES = np.linspace(-0.99, 0.99, 23)
KNOWN = [(5, 0.5, 0.126585), (10, 0.3, 0.171719), (20, -0.2, 0.813908)]


def flips_in_draws(kind, first, second, dimension, draws):
    """Consecutive stretches of one wide projection are independent projections."""
    projection = Projection(kind=kind, features=len(first), dimension=dimension * draws, seed=0)
    products = projection.apply(np.array([first, second], dtype=float)).prod(axis=0)
    return (products.reshape(draws, dimension).sum(axis=1) <= 0).mean()


def test_closed_forms():
    assert bounds.flip_probability(COSINES, 1) == approx(np.arccos(COSINES) / pi)
    assert bounds.flip_probability(COSINES, 2) == approx((1 - COSINES) / 2)
    assert bounds.flip_probability(COSINES, 7) == approx(stats.t.cdf(-COSINES * np.sqrt(7 / (1 - COSINES**2)), 7))
    assert bounds.flip_probability(-COSINES, 7) == approx(1 - bounds.flip_probability(COSINES, 7))


@pytest.mark.parametrize(("dimension", "cosine", "expected"), KNOWN)
def test_known_values_agree_with_quadrature_and_with_random_draws(dimension, cosine, expected):
    assert bounds.flip_probability(cosine, dimension) == approx(expected, abs=1e-6)
    area, _ = integrate.quad(lambda z: z ** (dimension / 2 - 1) / (1 + z) ** dimension, 0, (1 - cosine) / (1 + cosine))
    assert area * gamma(dimension) / gamma(dimension / 2) ** 2 == approx(expected, abs=1e-6)
    measured = flips_in_draws("gaussian", [1, 0], [cosine, sqrt(1 - cosine**2)], dimension, 200_000)
    assert measured == approx(expected, abs=0.003)


@pytest.mark.parametrize("kind", ["gaussian", "sign", "achlioptas"])
def test_exponential_bounds_hold_in_random_draws(kind):
    bound = bounds.flip_share([0.6], dimension=20, projection=kind, exact=False)
    assert bound.value == approx(exp(-20 * 0.36 / (2 if kind == "gaussian" else 8)))
    assert flips_in_draws(kind, [1, 0], [0.6, 0.8], 20, 20_000) <= bound.value


def test_very_sparse_projections_break_the_bound_and_so_get_none():
    axis = np.eye(1, 10_000)[0]
    assert flips_in_draws("very-sparse", axis, axis, 50, 1000) == approx(0.605, abs=0.05)
    assert bounds.flip_share([1], dimension=50, projection="sign").value == approx(0.0019, abs=1e-4)
    with pytest.raises(ValueError, match="very-sparse"):
        bounds.flip_share([1], dimension=50, projection="very-sparse")


def test_a_wrong_decision_flips_as_rarely_as_a_right_one():
    assert bounds.flip_share([0.5, -0.5], dimension=5).value == approx(0.126585, abs=1e-6)


@pytest.mark.parametrize("dimension", [2, 3, 10, 512])
def test_slope(dimension):
    rise = bounds.flip_probability(COSINES + 1e-6, dimension) - bounds.flip_probability(COSINES - 1e-6, dimension)
    assert bounds.flip_slope(COSINES, dimension) == approx(rise / 2e-6, abs=1e-6)
    assert -2 * bounds.flip_slope(0, dimension) <= sqrt(2 * dimension / pi)


def test_lipschitz_constants():
    assert [-2 * bounds.flip_slope(0, dimension) for dimension in (2, 10)] == approx([1, 2.4609], abs=1e-4)


def test_margin_cosines():
    assert bounds.margin_cosines([[3, 4], [0, 2], [5, 0]], [1, 1, -1], [2, 0]) == approx([0.6, 0, -1])


def test_compressive_error():
    estimation, sample = sqrt((5 + log(20)) / 1000), {"dimension": 5, "rows": 1000}
    plain = bounds.compressive_error([0.5], **sample)
    assert (plain.value, plain.kind) == (approx(2 * estimation + 0.126585 + sqrt(log(20) / 2), abs=1e-6), Kind.SHAPE)
    cosines = [1, 1, 0.1, -0.3]
    assert bounds.compressive_error(cosines, level=0.2, **sample).value == approx(0.5 + 2 * estimation)
    assert bounds.width_error(cosines, level=0.2, **sample).value == approx(0.5 + estimation)
    signs = bounds.compressive_error([1, -1], dimension=80, rows=10**6, projection="sign")
    assert signs.value == approx(0.5 + 2 * sqrt((80 + log(20)) / 1e6) + 20 * exp(-10) / 2)


def test_dimensions_for_a_margin():
    assert bounds.margin_dimension(level=0.5, loss=0.1).value == 170
    assert bounds.width_dimension(level=0.1, width=2, subgaussian_norm=1, delta=exp(-(1.1**2))).value == approx(
        961, abs=1
    )


def test_data_space_error():
    bound = bounds.data_space_error(np.full(1000, 0.5), dimension=10)
    assert (bound.value, bound.kind) == (approx(0.386273, abs=1e-6), Kind.GUARANTEE)
    assert 2 * bounds.flip_probability(0.5, 10) == approx(0.097855, abs=1e-6)


def test_choosing_among_dimensions_is_paid_for():
    cosines = np.full(1000, 0.5)
    chosen = bounds.data_space_error(cosines, dimension=[2, 10, 1000])
    assert chosen.value == bounds.data_space_error(cosines, dimension=10, delta=0.05 / 3).value
    adaptive = bounds.adaptive_error(cosines, dimensions=np.full(1000, 10))
    assert adaptive.value == approx(0.386273 + 3 * sqrt(10 * log(2) / 2000), abs=1e-6)


def test_margin_distribution():
    cosines = np.full(1000, 0.5)
    adaptive = bounds.adaptive_error(cosines, dimensions=np.full(1000, 4)).value
    first_term = bounds.margin_distribution_error(cosines).value - adaptive + 2 * bounds.flip_probability(0.5, 4)
    assert first_term == approx(2 * exp(-0.5))
    on_the_boundary = bounds.margin_distribution_error([0.5, 0])
    assert (on_the_boundary.value, on_the_boundary.vacuous) == (np.inf, True)


def test_unanimous_votes():
    votes, weights = np.ones((1000, 4)), np.full(4, 0.25)
    deviation, capacity = 3 * sqrt(log(40) / 2000), sqrt(3 / 1000)
    flips = bounds.weighted_vote_error(votes, weights, vc_dimension=3, dimension=9)
    assert (flips.value, flips.kind) == (approx(3 * capacity + deviation), Kind.SHAPE)
    margins = bounds.weighted_vote_error(votes, weights, vc_dimension=3)
    assert margins.value == approx(2 / np.e + deviation + (capacity + 3 * sqrt(log(2) / 2000)) * sqrt(8))
