import numpy as np
import pytest

from dask_ecoc.kernels.arrays import largest_entries, offsets_of, row_lengths


def test_only_the_largest_entries_are_kept():
    starts, kept = largest_entries(np.array([0, 5, 5, 7]), np.float32([1, 2, 3, 2, 2, 0, 0]), 3)
    assert (starts.tolist(), kept.tolist()) == ([0, 3, 3, 5], [False, True, True, True, False, True, True])


@pytest.mark.parametrize("most", [0, 1, 2, 7, 40])
@pytest.mark.parametrize("levels", [2, 5, 10**6])
def test_largest_entries_match_a_stable_sort(most, levels):
    rng = np.random.default_rng(levels)
    starts = offsets_of(rng.integers(30, size=200))
    values = np.float32(rng.integers(levels, size=starts[-1]) * 4 / levels) ** 5
    new_starts, kept = largest_entries(starts, values, most)
    for own, marks in zip(np.split(values, starts[1:-1]), np.split(kept, starts[1:-1])):
        assert set(np.flatnonzero(marks)) == set(np.argsort(-own, kind="stable")[:most])
    np.testing.assert_array_equal(new_starts, offsets_of(kept)[starts])


def test_row_lengths_are_euclidean():
    assert row_lengths(np.array([0, 2, 2, 3]), np.float32([3, -4, 2])).tolist() == [5, 0, 2]
