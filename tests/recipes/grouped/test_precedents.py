import numpy as np

from dask_ecoc.kernels.arrays import offsets_of
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.recipes.grouped.precedents import _count_votes


def test_votes_match_their_slow_twin():
    rng = np.random.default_rng(0)
    has = rng.random((20, 12)) < 0.3  # kept rows by labels
    nearest = np.int32([rng.permutation(20)[:6] for _ in range(8)])
    nearest[::2, -2:] = NO_CLASS
    likeness, listed = rng.random((8, 6), "f4"), np.int32([rng.permutation(12)[:5] for _ in range(8)])
    places, tallies = np.zeros(12, np.int32), np.zeros((8, 5, 2), np.float32)
    _count_votes(nearest, likeness, offsets_of(has.sum(axis=1)), np.int32(has.nonzero()[1]), listed, places, tallies)

    voting = has[nearest[:, :, None], listed[:, None, :]] * (likeness * (nearest != NO_CLASS))[:, :, None]
    np.testing.assert_allclose(tallies, np.stack([(voting**4).sum(axis=1), voting.max(axis=1)], axis=2), atol=1e-6)
    assert not places.any()
