import numpy as np
import pytest

from dask_ecoc.dataset.narrow import NarrowMatrix

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(2000, 7))
EVERY = np.arange(len(NORMAL))


def with_cells(value, share):
    return np.where(RNG.random(NORMAL.shape) < share, value, NORMAL)


def size(narrow):
    return sum(each.nbytes for each in narrow)


def slow_rounding(matrix, narrow):
    counts = np.rint(matrix.astype(float) / narrow.steps)
    on_grid = (counts >= narrow.origins) & (counts < narrow.origins + 4096)
    return np.where(on_grid, counts * narrow.steps, matrix)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(NORMAL * np.logspace(-30, 29, 7), id="unscaled"),
        pytest.param(NORMAL + 1000, id="offset"),
        pytest.param(RNG.standard_cauchy(NORMAL.shape), id="heavy tails"),
        pytest.param(with_cells(1e9, 0.001), id="wild cells"),
        pytest.param(with_cells(3e38 * np.sign(NORMAL), 0.01), id="greatest floats"),
        pytest.param(with_cells(0, 0.8), id="mostly zero"),
        pytest.param(np.c_[with_cells(np.nan, 0.3), np.full(len(NORMAL), np.nan)], id="missing"),
    ],
)
def test_rounding_is_slight_beside_a_columns_typical_spread(values):
    matrix = values.astype(np.float32)
    narrow = NarrowMatrix.of(matrix)
    found = narrow.take(EVERY)
    np.testing.assert_array_equal(found, slow_rounding(matrix, narrow))
    np.testing.assert_array_equal(narrow.take(EVERY[::-3].copy()), found[::-3])
    assert np.all(found[matrix == 0] == 0)
    assert size(narrow) < 0.46 * matrix.nbytes + 4 * len(matrix)
    for given, kept in zip(matrix.T[:7].astype(float), found.T):
        distances = np.abs(given - np.nanmedian(given))
        assert np.nanmax(np.abs(given - kept)) < np.median(distances[distances > 0]) / 40


@pytest.mark.parametrize(
    ("values", "bits"),
    [
        pytest.param(RNG.integers(256, size=NORMAL.shape), 8, id="pixels"),
        pytest.param(RNG.integers(-2000, 2000, size=NORMAL.shape), 12, id="whole numbers"),
        pytest.param(NORMAL + 1e5, 12, id="as few digits as floats leave"),
        pytest.param(np.full(NORMAL.shape, [0, 0.1, -7, 1e-20, 1e30, -1e36, 1]), 8, id="constant"),
    ],
)
def test_numbers_that_fit_the_grid_are_kept_exactly(values, bits):
    matrix = values.astype(np.float32)
    narrow = NarrowMatrix.of(matrix)
    np.testing.assert_array_equal(narrow.take(EVERY), matrix)
    assert size(narrow) - narrow.outlier_starts.nbytes < 1.06 * matrix.size * bits / 8


def test_a_matrix_of_outliers_is_not_narrowed():
    assert NarrowMatrix.of(np.exp(15 * NORMAL).astype(np.float32)) is None


@pytest.mark.parametrize("share", [0.45, 0.6, 0.9])
def test_a_code_that_fills_much_of_a_column_stays_exact_and_leaves_the_grid_fine(share):
    matrix = np.c_[with_cells(-9999, share)[:, :1], NORMAL].astype(np.float32)
    np.testing.assert_allclose(NarrowMatrix.of(matrix).take(EVERY), matrix, rtol=0, atol=0.02)
