import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel

from dask_ecoc.learners import CompressiveFisher, FisherEnsemble, KernelFisher
from dask_ecoc.learners.discriminants import fit_members
from dask_ecoc.projection import KINDS, Projection


def plain_fisher(rows, signs):
    means = np.array([rows[signs < 0].mean(axis=0), rows[signs > 0].mean(axis=0)])
    centred = rows - means[(signs > 0).astype(int)]
    weights = np.linalg.pinv(centred.T @ centred / len(rows), rcond=1e-10) @ (means[1] - means[0])
    return weights, -weights @ means.mean(axis=0)


def shifted_classes(rows, features, shift, seed=0):
    signs = np.resize([1.0, -1, -1], rows)
    return np.random.default_rng(seed).standard_normal((rows, features)) + shift * signs[:, None] + 5, signs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("count", "dimension"), [(30, 1), (30, 10), (30, 28), (30, 29), (30, 45), (200, 30), (200, 70)]
)
def test_columns_that_share_a_factorisation_match_columns_fitted_alone(kind, count, dimension):
    rows, _ = shifted_classes(count, 60, 0)
    signs = np.random.default_rng(1).choice([-1, 1], (count, 6), p=[0.7, 0.3]).astype(np.int8)
    projection = Projection(kind=kind, features=60, dimension=dimension, seed=0)
    [member] = fit_members(rows, signs, [projection])
    for column in range(6):
        weights, bias = plain_fisher(projection.apply(rows), signs[:, column])
        assert member.weights[:, column] == approx(weights, rel=1e-5, abs=1e-8)
        assert member.biases[column] == approx(bias, rel=1e-5)


def test_a_projection_that_loses_nothing_gives_the_plain_discriminant():
    rows, signs = shifted_classes(100, 8, 0.5)
    fisher = CompressiveFisher(dimension=8, random_state=0).fit(rows, signs)
    assert np.append(fisher.coef_, fisher.intercept_) == approx(np.append(*plain_fisher(rows, signs)))


@pytest.mark.parametrize(("rows", "features", "copies", "expected"), [(30, 99, 1, 14), (99, 12, 1, 6), (99, 12, 5, 6)])
def test_the_default_dimension_is_half_the_rank(rows, features, copies, expected):
    points, signs = shifted_classes(rows, features, 1)
    assert CompressiveFisher(random_state=0).fit(np.tile(points, copies), signs).dimension_ == expected


@pytest.mark.parametrize("voting", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_ensemble_is_far_better_than_a_member(voting, kind):
    train, test = shifted_classes(40, 500, 0.17), shifted_classes(500, 500, 0.17, seed=1)
    one = CompressiveFisher(projection=kind, random_state=0).fit(*train).score(*test)
    many = FisherEnsemble(members=60, voting=voting, projection=kind, random_state=0).fit(*train).score(*test)
    assert many > max(0.9, one + 0.1)


def test_the_ensemble_does_not_depend_on_the_number_of_jobs():
    rows, signs = shifted_classes(30, 60, 0.3)
    alone, shared = (FisherEnsemble(members=7, random_state=0, n_jobs=jobs).fit(rows, signs) for jobs in (1, 3))
    np.testing.assert_array_equal(alone.coef_, shared.coef_)


def test_the_kernel_form_is_the_linear_one_on_kernel_rows_and_learns_a_circle():
    rows, labels = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    kernel = KernelFisher(dimension=10, random_state=0).fit(rows[:200], labels[:200])
    features = rbf_kernel(rows, rows[:200], gamma=kernel.gamma_)
    linear = CompressiveFisher(dimension=10, random_state=0).fit(features[:200], labels[:200])
    assert kernel.decision_function(rows) == approx(linear.decision_function(features), rel=1e-5)
    assert kernel.score(rows[200:], labels[200:]) > 0.98
