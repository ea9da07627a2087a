from math import comb, log, sqrt

import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

from dask_ecoc import bounds
from dask_ecoc.bounds import Kind
from dask_ecoc.learners import HardMarginSVM

SIX_PLACES = 1e-6


def test_textbook_gaps():
    assert bounds.vc_gap(vc_dimension=10, rows=10**6).value == approx(0.219087, abs=SIX_PLACES)
    assert bounds.rademacher_gap(complexity=0, rows=10**4).value == approx(0.118417, abs=SIX_PLACES)
    assert bounds.vc_gap(vc_dimension=10**6, rows=10).vacuous


@pytest.mark.parametrize(("rows", "expected"), [(1, 1), (4, 1.5), (5, 1.875), (10, 2.4609375)])
def test_complexity_covers_that_of_a_bias_alone(rows, expected):
    mean_absolute_sum = sum(comb(rows, plus) * abs(2 * plus - rows) for plus in range(rows + 1)) / 2**rows
    assert mean_absolute_sum == expected
    assert expected / rows <= bounds.affine_complexity(weight_norm=0, bias=1, radius=1, rows=rows).value


def test_affine_risk():
    risk = bounds.affine_risk(training_risk=0.1, weight_norm=2, bias=1, radius=3, rows=10**4, lipschitz=0.5)
    assert risk.value == approx(0.1 + 0.07 + sqrt(2 * log(40)) / 100)


@pytest.mark.parametrize("unit", [1, 1e-3, 50])
@pytest.mark.parametrize(
    ("norm", "tight", "expected"), [(4, False, 0.362528), (4, True, 0.195930), (1, False, 0.120933)]
)
def test_hard_svm_error_in_any_unit(unit, norm, tight, expected):
    bound = bounds.hard_svm_error(weight_norm=norm / unit, radius=unit, rows=10**4, tight=tight)
    assert bound.value == approx(expected, abs=SIX_PLACES)
    assert (bound.kind, bound.confidence, bound.vacuous) == (Kind.GUARANTEE, 0.95, False)


def test_hard_svm_error_is_vacuous_on_few_rows():
    assert bounds.hard_svm_error(weight_norm=4, radius=1, rows=34**2 - 1).vacuous


def test_gaussian_isometry():
    bound = bounds.isometry_gaussian(dimension=10**4, features=10**5, sparsity=10)
    assert bound.value == approx(0.382143, abs=SIX_PLACES)


@pytest.mark.parametrize("seed", range(3))
def test_isometry_bounds_lie_on_their_sides_of_the_exact_constant(seed):
    matrix = np.random.default_rng(seed).standard_normal((200, 10)) / sqrt(200)
    exact = bounds.isometry_exact(matrix, sparsity=3).value
    assert bounds.isometry_sampled(matrix, sparsity=3, draws=20).value <= exact + 1e-12
    assert exact <= bounds.isometry_from_coherence(matrix, sparsity=3).value
    assert exact <= bounds.isometry_gaussian(dimension=200, features=10, sparsity=3).value
    unit = matrix / np.linalg.norm(matrix, axis=0)
    assert bounds.isometry_from_coherence(unit, sparsity=2).value == approx(
        bounds.isometry_exact(unit, sparsity=2).value
    )


@pytest.mark.parametrize("seed", range(3))
def test_compression_keeps_products_hull_distances_and_the_separator(seed):
    random = np.random.default_rng(seed)
    matrix = random.standard_normal((4000, 8)) / sqrt(4000)
    isometry = bounds.isometry_exact(matrix, sparsity=4)
    signs = np.resize([1, -1], 40)
    rows = np.zeros((40, 8))
    rows[:, 0] = signs
    rows[np.arange(40), random.integers(1, 8, 40)] = random.uniform(-1, 1, 40)
    lengths, compressed = np.linalg.norm(rows, axis=1), rows @ matrix.T
    assert (np.abs(compressed @ compressed.T - rows @ rows.T) <= isometry.value * np.outer(lengths, lengths)).all()

    between = (random.dirichlet(np.full(40, 0.1), 50) - random.dirichlet(np.full(40, 0.1), 50)) @ rows
    shrinkage = np.square(between).sum(axis=1) - np.square(between @ matrix.T).sum(axis=1)
    assert (shrinkage <= 4 * lengths.max() ** 2 * isometry.value).all()

    before = {"weight_norm": 1 / HardMarginSVM().fit(rows, signs).margin_, "radius": lengths.max()}
    assert isometry.value < bounds.separable_isometry(**before).value
    after = 1 / HardMarginSVM().fit(compressed, signs).margin_
    assert after <= bounds.compressed_weight_norm(**before, isometry=isometry).value


def test_separability_threshold():
    bound = bounds.separable_isometry(weight_norm=4, radius=1)
    assert (bound.value, bound.kind) == (0.0625, Kind.ORACLE)


def printed_form(isometry):
    return bounds.hard_svm_error(weight_norm=4, radius=1, rows=10**4).value / sqrt(1 - isometry * 16)


def test_error_after_compression():
    separator = {"weight_norm": 4, "radius": 1}
    norm = bounds.compressed_weight_norm(**separator, isometry=0.03).value
    assert norm * sqrt(1.03) == approx(5.629592, abs=SIX_PLACES)
    assert bounds.compressed_svm_error(**separator, isometry=0.03, rows=10**4).value == approx(0.493379, abs=SIX_PLACES)
    assert printed_form(0.03) == approx(0.502736, abs=SIX_PLACES)
    assert bounds.compressed_svm_error(**separator, isometry=0.0625, rows=10**4).vacuous


def test_error_after_compression_is_no_surer_than_its_isometry_constant():
    def error(isometry):
        return bounds.compressed_svm_error(weight_norm=2, radius=1, isometry=isometry, rows=10**4)

    certified = error(bounds.isometry_gaussian(dimension=10**6, features=100, sparsity=2))
    assert (certified.kind, certified.confidence) == (Kind.GUARANTEE, approx(0.9))
    assert error(0.01).kind is Kind.ORACLE
    sampled = error(bounds.isometry_sampled(np.eye(5), sparsity=2, draws=3))
    assert (sampled.kind, sampled.confidence) == (Kind.ESTIMATE, None)


def test_sensitivities_match_finite_differences():
    def slope(function):
        return (function(0.03 + 1e-7) - function(0.03 - 1e-7)) / 2e-7

    assert bounds.hard_svm_sensitivity(error=1, weight_norm=1, radius=1, isometry=0).value == 0.5
    hard = bounds.hard_svm_sensitivity(error=printed_form(0), weight_norm=4, radius=1, isometry=0.03)
    assert hard.value == approx(slope(printed_form))
    soft = bounds.soft_svm_sensitivity(weight_norm=4, radius=2, isometry=0.03, rows=100)
    assert soft.value == approx(slope(lambda isometry: sqrt(16 * (4 * isometry + log(20) / 100))))
    assert soft.kind is Kind.SHAPE


def test_dimension_without_sparsity():
    bound = bounds.separable_dimension(weight_norm=2, radius=1, width=1, subgaussian_norm=1)
    assert (bound.value, bound.kind) == (2328, Kind.SHAPE)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_width_of_two_opposite_points(form):
    width = bounds.gaussian_width(form(np.array([[3.0, 4], [-3, -4]])), draws=5000)
    assert (width.value, width.kind) == (approx(5 * sqrt(2 / np.pi), rel=0.03), Kind.ESTIMATE)
