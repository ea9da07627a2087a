import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles

from dask_ecoc.recipes.dense.discriminant import code_products, solve
from tests.recipes.dense.clouds import clouds, statistics_of, whole


def ridge_of(scatter, shrinkage):
    return shrinkage * scatter.within.diagonal().mean() * np.eye(len(scatter.mean))


def random_code(classes, columns):
    return np.random.default_rng(1).choice(np.int8([-1, 1]), (classes, columns))


def test_without_a_code_the_directions_solve_the_generalised_eigenproblem():
    scatter, _ = statistics_of(*clouds(30, 12, 600))
    directions, spreads = solve(scatter, 0.1, 8)
    shrunk = whole(scatter.within) + ridge_of(scatter, 0.1)
    np.testing.assert_allclose(spreads, eigh(whole(scatter.between), shrunk)[0][::-1][:8], rtol=1e-3)
    np.testing.assert_allclose(directions.T @ shrunk @ directions, np.eye(8), atol=1e-3)
    np.testing.assert_allclose(directions.T @ whole(scatter.between) @ directions, np.diag(spreads), atol=1e-3)


def test_code_products_give_each_column_its_own_ridge_regression():
    rows, labels = clouds(30, 12, 610)
    scatter, blocks = statistics_of(rows + 1, labels)
    code, centred = random_code(30, 5), rows - rows.mean(axis=0)
    np.testing.assert_allclose(code_products(blocks, code, scatter.mean), centred.T @ code[labels], atol=2e-3)


def test_the_directions_of_a_code_lie_in_the_span_of_its_columns():
    scatter, blocks = statistics_of(*clouds(30, 12, 600))
    products = code_products(blocks, random_code(30, 5), scatter.mean)
    columns = np.linalg.solve(whole(scatter.within) + ridge_of(scatter, 1.0), products)
    assert subspace_angles(solve(scatter, 1.0, 29, products).directions, columns).max() < 1e-2


def test_refitting_the_code_approaches_the_best_directions():
    scatter, blocks = statistics_of(*clouds(200, 40, 2000))
    products = code_products(blocks, random_code(200, 12), scatter.mean)
    best = solve(scatter, 0.1, 6).spreads.sum()
    found = [solve(scatter, 0.1, 6, products, refits).spreads.sum() / best for refits in (0, 1, 2)]
    assert found == sorted(found)
    assert found[0] < 0.95 and 0.99 < found[2] < 1.001


@pytest.mark.parametrize("rows", [5, 400])
@pytest.mark.parametrize("change", [lambda x: np.tile(x, 30), lambda x: np.c_[x, 0 * x], lambda x: 0 * x])
def test_singular_scatter_gives_finite_weights(rows, change):
    features, labels = clouds(5, 8, rows, separation=1000)
    scatter, _ = statistics_of(change(features), labels)
    for rank in (2, 4):
        assert np.isfinite(solve(scatter, 0.01, 4).weights(rank)).all()
