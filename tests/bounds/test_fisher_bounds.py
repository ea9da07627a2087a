from math import exp, log, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from dask_ecoc import bounds
from dask_ecoc.bounds import Kind
from dask_ecoc.learners import CompressiveFisher

SPECTRUM = np.concatenate([np.ones(80), 1 / np.arange(1, 421) ** 2])


def extremes(spectrum, dimension, draws):
    projected = np.random.default_rng(0).standard_normal((draws, dimension, len(spectrum))) * np.sqrt(spectrum)
    return np.linalg.eigvalsh(projected @ projected.mT)[:, [0, -1]].T


@pytest.mark.parametrize("scale", [1, 1e4])
def test_wishart_limits_scale_with_the_covariance(scale):
    low, high = bounds.wishart_eigenvalues(scale * SPECTRUM, dimension=10, deviation=2)
    assert (low.value / scale, high.value / scale) == approx((15.0028, 201.5805), abs=1e-4)
    assert (low.kind, low.confidence) == (Kind.ORACLE, approx(1 - exp(-2)))


def test_a_thousand_draws_fall_inside_the_wishart_limits():
    smallest, largest = extremes(SPECTRUM, 10, 1000)
    assert smallest.min() > 15.0028 and largest.max() < 201.5805
    assert (smallest.mean(), largest.mean()) == approx((40, 135), abs=1.5)


@pytest.mark.parametrize("deviation", [0.3, 1, 3])
@pytest.mark.parametrize(("spectrum", "dimension"), [(np.full(100, 1e4), 1), (0.97 ** np.arange(100), 4)])
def test_wishart_limits_hold_at_their_stated_confidence(spectrum, dimension, deviation):
    low, high = bounds.wishart_eigenvalues(spectrum, dimension=dimension, deviation=deviation)
    smallest, largest = extremes(spectrum, dimension, 2000)
    assert (smallest >= low.value).mean() >= low.confidence
    assert (largest <= high.value).mean() >= high.confidence


def test_the_lower_limit_is_vacuous_from_the_effective_dimension():
    assert bounds.effective_dimension(SPECTRUM) == approx(81.6426, abs=1e-4)
    assert bounds.wishart_eigenvalues(SPECTRUM, dimension=82, deviation=0.01)[0].vacuous


def test_exact_error_of_the_ideal_rule():
    classes = {"means": [[0, 0], [2, 0]], "covariances": [np.eye(2)] * 2}
    assert bounds.gaussian_error([1, 0], -1, **classes).value == approx(0.158655, abs=1e-6)
    assert bounds.gaussian_error([0, 0], -1, **classes, priors=(0.7, 0.3)).value == approx(0.3)


def two_classes(gap, second=1.5):
    spectra = [np.concatenate([np.full(28, large), np.full(472, 0.001)]) for large in (1, second)]
    return {"means": np.outer([0, gap / sqrt(500)], np.ones(500)), "covariances": [np.diag(each) for each in spectra]}


@pytest.mark.parametrize(("gap", "expected"), [(sqrt(2000), 0.002731), (20, 0.133593)])
def test_fisher_bound_and_the_exact_error_below_it(gap, expected):
    classes = two_classes(gap)
    bound = bounds.fisher_error(**classes, counts=(1000, 1000), dimension=40, deviation=3.3)
    assert (bound.value, bound.kind) == (approx(expected, abs=1e-6), Kind.ORACLE)
    labels = np.repeat([0, 1], 1000)
    deviations = np.sqrt([each.diagonal() for each in classes["covariances"]])
    for seed in range(3):
        rows = classes["means"][labels] + np.random.default_rng(seed).standard_normal((2000, 500)) * deviations[labels]
        rule = CompressiveFisher(dimension=40, random_state=seed).fit(rows, labels)
        assert bounds.gaussian_error(rule.coef_[0], rule.intercept_[0], **classes).value < expected / 10


def test_fisher_bound_tends_to_its_limit_when_the_covariances_are_equal():
    setting = {**two_classes(15, second=1), "dimension": 40}
    limit = bounds.fisher_error(**setting, counts=None)
    assert bounds.fisher_error(**setting, counts=(10**14, 10**14)).value == approx(limit.value, rel=1e-4)


def test_the_limit_allows_for_either_class_filling_the_sample():
    setting = {**two_classes(15), "dimension": 40}
    limit = bounds.fisher_error(**setting, counts=None).value
    highs = [(sqrt(28 * large + 0.472) + sqrt(large) * (sqrt(40) + 3.26)) for large in (1, 1.5)]
    assert limit == approx(stats.norm.cdf(-(sqrt(40) - 3.26) * 15 * sqrt(1.5) / 2.5 / np.array(highs)).mean())
    assert bounds.fisher_error(**setting, counts=(10**14, 10**14)).value < limit


def test_fisher_confidence_and_vacuity():
    setting = {"means": [[0, 0], [9, 0]], "covariances": [np.eye(2)] * 2, "dimension": 2}
    few_rows = bounds.fisher_error(**setting, counts=(5, 5))
    assert (few_rows.confidence, few_rows.vacuous) == (approx(0.95, abs=1e-3), True)
    assert bounds.fisher_error(**setting, counts=None, deviation=2.96).confidence == approx(0.95, abs=1e-3)
    unsure = bounds.fisher_error(**setting, counts=None, deviation=0.5)
    assert (unsure.value < 0.5, unsure.confidence, unsure.vacuous) == (True, 0, True)


def test_covariances_on_different_subspaces_get_no_credit_for_their_overlap():
    covariances = [np.diag([1.0, 0]), np.eye(2)]
    assert bounds.fisher_error(means=[[0, 0], [99, 0]], covariances=covariances, counts=None, dimension=40).vacuous


def test_implied_precision_of_a_projector():
    covariance = np.diag(np.repeat([1.0, 0], [10, 5]))
    matrices = np.random.default_rng(0).standard_normal((20_000, 4, 15))
    members = matrices.mT @ np.linalg.solve(matrices @ covariance @ matrices.mT, matrices)
    assert np.trace(members @ covariance, axis1=1, axis2=2) == approx(np.full(20_000, 4))
    assert members.mean(axis=0) == approx(np.diag(np.repeat([0.4, 0.8], [10, 5])), abs=0.025)
    assert bounds.ensemble_condition(covariance.diagonal(), dimension=4).value == approx(2)
    assert bounds.ensemble_condition(covariance.diagonal(), dimension=9).vacuous


def test_ensemble_error_is_a_shape():
    bound = bounds.ensemble_error(distance=40, features=200, counts=(50, 50), condition=4)
    argument = 0.4 * (sqrt(1608) - sqrt(0.08 * log(100))) - 2 * (1 + sqrt(log(100) / 100))
    assert (np.log(bound.value), bound.kind) == (approx(stats.norm.logcdf(-argument)), Kind.SHAPE)


def test_ensemble_size_is_linear_in_the_features():
    assert [bounds.ensemble_size(features=features, tolerance=0.5).value for features in (10, 70)] == [160, 1120]


def test_student_tail():
    assert bounds.student_tail(20, dimension=5, freedom=10).value == approx(0.176777, abs=1e-6)
    assert stats.f.sf(20 / 5, 5, 10) == approx(0.029675, abs=1e-6)
    assert bounds.student_tail(4, dimension=5, freedom=10).vacuous


def test_member_tail_holds_in_random_draws():
    random = np.random.default_rng(0)
    inside, outside = random.standard_normal((5000, 3, 12)), random.standard_normal((5000, 3, 5))
    largest = np.linalg.eigvalsh(outside.mT @ np.linalg.solve(inside @ inside.mT, outside))[:, -1]
    bound = bounds.member_tail(30, dimension=3, rank=12, directions=5)
    assert 0 < (largest * (12 - 3 - 1) / 3 >= 30).mean() <= bound.value < 1
