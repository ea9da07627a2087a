import numpy as np
import pytest
from pytest import approx
from scipy.optimize import approx_fprime

from dask_ecoc import bounds
from dask_ecoc.learners import BoundMinimiser
from dask_ecoc.learners.bound_minimiser import flip_loss, unit_rows


def noisy_plane(rows, seed=0):
    random = np.random.default_rng(seed)
    points = random.standard_normal((rows, 4))
    return points, np.sign(points @ [2, -1, 0, 0] + 1 + 0.3 * random.standard_normal(rows))


@pytest.mark.parametrize("dimension", [2, 8, 512])
def test_gradient_matches_finite_differences(dimension):
    rows, signs = noisy_plane(50)
    problem, weights = (unit_rows(rows), signs, dimension), np.array([1.0, 2, -1, 0.5, 3])
    expected = approx_fprime(weights, lambda point: flip_loss(point, *problem)[0])
    assert flip_loss(weights, *problem)[1] == approx(expected, abs=1e-6)


def test_in_two_dimensions_the_answer_is_the_sum_of_the_signed_unit_rows():
    rows, signs = noisy_plane(200)
    fitted, total = BoundMinimiser(dimension=2).fit(rows, signs), signs @ unit_rows(rows)
    assert np.append(fitted.coef_, fitted.intercept_) == approx(total / np.linalg.norm(total), abs=1e-3)


def test_cross_validation_prefers_a_sharp_loss_when_the_mean_misleads():
    rows, signs = noisy_plane(300)
    rows[:, 1] += 3 * rows[:, 0]
    chosen, blunt = BoundMinimiser().fit(rows, signs), BoundMinimiser(dimension=2).fit(rows, signs)
    assert chosen.dimension_ > 8
    assert chosen.score(rows, signs) > blunt.score(rows, signs) + 0.05


def test_with_enough_rows_its_bound_is_useful_and_true():
    rows, signs = noisy_plane(10_000)
    fitted = BoundMinimiser(dimension=64).fit(rows, signs)
    cosines = bounds.margin_cosines(unit_rows(rows), signs, np.append(fitted.coef_, fitted.intercept_))
    assert 1 - fitted.score(*noisy_plane(10_000, seed=1)) < bounds.data_space_error(cosines, dimension=64).value < 0.5


def test_classes_that_cancel_exactly_still_give_a_rule():
    assert np.isfinite(BoundMinimiser().fit([[1.0], [1.0]], [0, 1]).decision_function([[1.0]])).all()
