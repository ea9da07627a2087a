import numpy as np
import pytest

from dask_ecoc.kernels.arrays import largest_entries
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.similarity import index
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.profiles import CENTROID, PEAK, Profiles
from tests.matrices import profiles_of, random_rows


@pytest.mark.parametrize(("quantise", "tolerance"), [(False, 1e-6), (True, 0.004)])
def test_a_profile_holds_the_centroid_and_the_peaks(quantise, tolerance):
    rng = np.random.default_rng(0)
    rows, owners, weights = random_rows(rng, 80, 50), rng.integers(9, size=80), 0.1 + rng.random(80, "f4")
    profiles, dense = profiles_of(rows, owners, 10, weights=weights, quantise=quantise), rows.toarray()
    for c in range(9):
        centroid = weights[owners == c] @ dense[owners == c]
        np.testing.assert_allclose(
            profiles.column(CENTROID).toarray()[c], centroid / np.linalg.norm(centroid), atol=tolerance
        )
        np.testing.assert_allclose(profiles.column(PEAK).toarray()[c], dense[owners == c].max(axis=0), atol=tolerance)
    assert profiles.starts[9] == profiles.starts[10]


def test_only_the_largest_entries_are_kept():
    starts, kept = largest_entries(np.array([0, 5, 5, 7]), np.float32([1, 2, 3, 2, 2, 0, 0]), 3)
    assert (starts.tolist(), kept.tolist()) == ([0, 3, 3, 5], [False, True, True, True, False, True, True])


def test_later_blocks_replace_earlier_ones():
    rng = np.random.default_rng(0)
    old, new = (profiles_of(random_rows(rng, 4 * n, 30), np.arange(4 * n) % n, n) for n in (5, 2))
    new.classes = np.int32([1, 5])
    expected = np.vstack([old.column(PEAK).toarray(), new.column(PEAK).toarray()])[[0, 5, 2, 3, 4, 6]]
    np.testing.assert_array_equal(Profiles.assemble(lambda: [old, new]).column(PEAK).toarray(), expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_the_best_classes(seed):
    rng = np.random.default_rng(seed)
    profiles, rows = (
        profiles_of(random_rows(rng, 200, 80, 0.05), np.arange(200) % 100, 100),
        random_rows(rng, 30, 90, 0.1),
    )
    exact = (rows[:, :80] @ profiles.column(PEAK).T).toarray()
    classes, scores = Index.of(profiles).search(rows, 8, 10**6)
    np.testing.assert_allclose(-np.sort(-scores), -np.sort(-exact)[:, :8], atol=0.02)
    np.testing.assert_allclose(scores[1:], np.take_along_axis(exact, classes, 1)[1:] * (classes[1:] >= 0), atol=0.02)
    assert (classes[0] == NO_CLASS).all()
    late, _ = Index.of(profiles, first=90).search(rows, 8, 10**6, np.full(30, 0.2, np.float32))
    listed = late != NO_CLASS
    assert listed.any() and (late[listed] >= 90).all() and (np.take_along_axis(exact, late, 1)[listed] > 0.18).all()


def test_long_lists_keep_their_heaviest_classes(monkeypatch):
    monkeypatch.setattr(index, "_LONGEST_LIST", 3)
    rows = random_rows(np.random.default_rng(0), 12, 4, density=1)
    found = Index.of(profiles_of(rows, np.arange(12), 12))
    assert [set(each) for each in (found.postings & 0xFFFFFF).reshape(4, 3)] == [
        set(np.argsort(-x)[:3]) for x in rows.toarray().T
    ]
