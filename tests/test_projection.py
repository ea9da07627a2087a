import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

from dask_ecoc import projection as module
from dask_ecoc.errors import InputError
from dask_ecoc.projection import KINDS, Projection


def matrix(kind, features=400, dimension=250, seed=1):
    return Projection(kind=kind, features=features, dimension=dimension, seed=seed).lift(np.eye(dimension))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("block_entries", [1, 500, 1 << 21])
def test_sparse_and_dense_rows_give_the_plain_product_at_any_block_size(kind, block_entries, monkeypatch):
    rows = sp.random_array((30, 400), density=0.02, rng=0, dtype=np.float32, format="csr")
    expected = rows.toarray() @ matrix(kind, dimension=37)
    monkeypatch.setattr(module, "BLOCK_ENTRIES", block_entries)
    projection = Projection(kind=kind, features=400, dimension=37, seed=1)
    for form in (rows, rows.toarray()):
        projected = projection.apply(form)
        assert projected.dtype == np.float32
        np.testing.assert_allclose(projected, expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_empty_rows_and_no_rows(kind):
    projection = Projection(kind=kind, features=9, dimension=4, seed=0)
    np.testing.assert_array_equal(projection.apply(sp.csr_array((2, 9), dtype=np.float32)), np.zeros((2, 4)))
    assert projection.apply(sp.csr_array((0, 9), dtype=np.float32)).shape == (0, 4)


def test_gaussian_entries_are_normal():
    assert stats.kstest(matrix("gaussian").ravel() * np.sqrt(250), "norm").pvalue > 0.01


@pytest.mark.parametrize(("kind", "density"), [("sign", 1), ("achlioptas", 1 / 3), ("very-sparse", 1 / 20)])
def test_discrete_entries_have_their_frequencies(kind, density):
    entries = matrix(kind) * np.sqrt(250 * density)
    np.testing.assert_allclose(np.abs(entries[entries != 0]), 1, atol=1e-4)
    for side in (entries > 0, entries < 0):
        assert stats.binomtest(int(side.sum()), side.size, density / 2).pvalue > 0.001


@pytest.mark.parametrize("kind", KINDS)
def test_entries_are_independent_across_features_positions_and_seeds(kind):
    entries = np.hstack([matrix(kind, 2000, 100, seed) for seed in (0, 1)]) * 10
    singular = np.linalg.svd(entries, compute_uv=False) / np.sqrt(2000)
    np.testing.assert_allclose(singular[[0, -1]], [1 + np.sqrt(0.1), 1 - np.sqrt(0.1)], atol=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_a_projection_is_the_start_of_every_wider_one(kind):
    np.testing.assert_allclose(matrix(kind, dimension=10), 5 * matrix(kind, dimension=250)[:, :10], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("gaussian", [-10.9848, -12.1978, 2.154, -6.9812, 22.719]),
        ("sign", [-11.1803, -15.6525, 7.6026, -5.8138, 12.9692]),
        ("achlioptas", [-9.295, -5.4221, -0.7746, -4.6475, 22.463]),
        ("very-sparse", [-11.619, 5.4222, 3.0984, -3.873, -3.873]),
    ],
)
def test_entries_never_change_because_saved_models_hold_only_the_seed(kind, expected):
    projected = Projection(kind=kind, features=9, dimension=5, seed=7).apply(np.arange(1.0, 10)[None])
    np.testing.assert_allclose(projected[0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_billion_features_need_no_more_than_a_block(kind):
    features = np.arange(20_000) * 50_000
    rows = sp.csr_array((np.ones(20_000, np.float32), features, [0, 20_000]), shape=(1, 10**9))
    projection = Projection(kind=kind, features=10**9, dimension=2048, seed=0)
    projection.apply(rows)  # compile first
    tracemalloc.start()
    projected = projection.apply(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert np.square(projected).sum() == pytest.approx(20_000, rel=0.2)


@pytest.mark.parametrize("bad", [{"kind": "uniform"}, {"dimension": 0}, {"features": 0}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError):
        Projection(**{"kind": "sign", "features": 3, "dimension": 2, "seed": 0, **bad})
