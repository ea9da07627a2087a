import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from scipy.optimize import linprog, minimize

from dask_ecoc.learners import HardMarginSVM, NotSeparableError

FOUR_POINTS, FOUR_SIGNS = np.array([[2.0, 0], [3, 1], [0, 0], [-1, 1]]), np.array([1, 1, -1, -1])


def constraints(rows, signs):
    return signs[:, None] * np.column_stack([rows, np.ones(len(rows))])


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e6)])
def test_the_bias_is_free_so_unit_and_offset_change_nothing(unit, offset, copies):
    svm = HardMarginSVM().fit(np.tile(FOUR_POINTS * unit + offset, (copies, 1)), np.tile(FOUR_SIGNS, copies))
    assert svm.coef_[0] * unit == approx([1, 0], abs=1e-4)
    assert svm.decision_function([[offset, offset]]) == approx([-1], abs=1e-4)
    assert svm.margin_ == approx(unit, rel=1e-4)


@pytest.mark.parametrize("shape", [(15, 40), (40, 10), (100, 3)])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_agrees_with_a_general_quadratic_solver(shape, form):
    rows = np.random.default_rng(0).standard_normal(shape)
    signs = np.sign(rows[:, 0] - 0.3)
    matrix = constraints(rows, signs)
    twin = minimize(
        lambda point: point[:-1] @ point[:-1],
        np.zeros(shape[1] + 1),
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda point: matrix @ point - 1, "jac": lambda _: matrix},
        options={"ftol": 1e-10, "maxiter": 500},
    ).x
    svm = HardMarginSVM().fit(form(rows), signs)
    assert np.append(svm.coef_, svm.intercept_) == approx(twin, abs=2e-3 * np.linalg.norm(twin))


def test_agrees_with_linear_programming_on_what_is_separable():
    verdicts = []
    for seed in range(60):  # random labels on twice as many rows as features are separable half the time
        random = np.random.default_rng(seed)
        rows = random.standard_normal((24, 11)) * np.logspace(0, -(seed % 5), 11)
        signs = random.permutation(np.resize([1, -1], 24))
        verdicts.append(linprog(np.zeros(12), -constraints(rows, signs), -np.ones(24), bounds=(None, None)).success)
        if verdicts[-1]:
            assert (signs * HardMarginSVM().fit(rows, signs).decision_function(rows)).min() == approx(1)
        else:
            with pytest.raises(NotSeparableError):
                HardMarginSVM().fit(rows, signs)
    assert 15 < sum(verdicts) < 45


@pytest.mark.parametrize("padding", [0, 300])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_thin_margin_is_found_and_not_softened(padding, form):
    along = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    signs = np.resize([1, -1], 100)
    rows = np.column_stack([along, along.sum(axis=1) + 1e-5 * signs, np.zeros((100, padding))])
    assert HardMarginSVM().fit(form(rows), signs).margin_ == approx(1e-5 / np.sqrt(3), rel=1e-3)


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 0], [1, 1], [0, 1], [1, 0]],
        [[0, 0], [2, 0], [1, 0], [1, 1]],
        [[1, 1]] * 4,
        np.eye(50)[[0, 1, 1, 2]],
    ],
    ids=["crossing", "touching", "all equal", "one row in both classes"],
)
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_hulls_that_meet_are_reported(rows, form):
    with pytest.raises(NotSeparableError, match="not separable"):
        HardMarginSVM().fit(form(np.array(rows, dtype=float)), FOUR_SIGNS)
