import numpy as np
import pytest

from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.model.migrations import restore_part
from dask_ecoc.similarity import index
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.profiles import CENTROID, PEAK, Profiles
from tests.matrices import blocks_of, profiles_of, random_rows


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


def test_joined_blocks_are_the_whole_table():
    whole = profiles_of(random_rows(np.random.default_rng(0), 28, 30), np.arange(28) % 7, 8, quantise=True)
    joined = Profiles.joined(blocks_of(whole, [0, 1, 5, 8]))
    np.testing.assert_equal(vars(joined), vars(whole))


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
    late, _ = Index.of(*blocks_of(profiles, [90, 100])).search(rows, 8, 10**6, np.full(30, 0.2, np.float32))
    listed = late != NO_CLASS
    assert listed.any() and (late[listed] >= 90).all() and (np.take_along_axis(exact, late, 1)[listed] > 0.18).all()


def test_long_lists_keep_their_heaviest_classes(monkeypatch):
    monkeypatch.setattr(index, "_LONGEST_LIST", 3)
    rows = random_rows(np.random.default_rng(0), 12, 4, density=1)
    found = Index.of(profiles_of(rows, np.arange(12), 12))
    assert [set(each) for each in (found.postings & 0xFFFFFF).reshape(4, 3)] == [
        set(np.argsort(-x)[:3]) for x in rows.toarray().T
    ]


def test_an_index_of_blocks_is_that_of_the_whole_table():
    whole = profiles_of(random_rows(np.random.default_rng(0), 90, 40), np.arange(90) % 30, 31)
    found = Index.of_blocks(lambda: blocks_of(whole, [0, 1, 12, 31]))
    np.testing.assert_equal(vars(found), vars(Index.of(whole)))


@pytest.mark.parametrize("budget", [1, 30, 100])
def test_version_1_reads_the_rarest_features_until_its_budget_is_spent(budget):
    rng = np.random.default_rng(budget)
    profiles, rows = profiles_of(random_rows(rng, 60, 50), np.arange(60), 60), random_rows(rng, 20, 50, 0.4)
    peaks = profiles.column(PEAK).toarray()
    saved = {name: getattr(Index.of(profiles), name) for name in ("class_count", "starts", "postings")}
    classes, scores = restore_part("index", 1, saved).search(rows, 60, budget)
    for x, listed, found in zip(rows.toarray(), classes, scores):
        lengths = np.count_nonzero(peaks, axis=0) * (x > 0)
        spent_before = np.cumsum(lengths[::-1])[::-1] - lengths
        exact = peaks @ (x * (spent_before < budget))
        assert sorted(listed[listed != NO_CLASS]) == np.flatnonzero(exact).tolist()
        np.testing.assert_allclose(found[listed != NO_CLASS], exact[listed[listed != NO_CLASS]], atol=0.01)


@pytest.mark.parametrize("budget", [1, 30, 100])
def test_a_search_reads_the_lists_that_add_most_for_their_length(budget):
    rng = np.random.default_rng(budget)
    profiles, rows = profiles_of(random_rows(rng, 60, 50), np.arange(60), 60), random_rows(rng, 20, 50, 0.4)
    peaks = profiles.column(PEAK).toarray()
    lengths = np.count_nonzero(peaks, axis=0)
    classes, scores = Index.of(profiles).search(rows, 60, budget)
    for x, listed, found in zip(rows.toarray(), classes, scores):
        merits = x / np.sqrt(lengths + 1)
        least = max((merit for merit in merits if lengths[merits >= merit].sum() >= budget), default=0)
        totals = np.bincount(listed[listed != NO_CLASS], found[listed != NO_CLASS], 60)
        assert (totals >= peaks @ (x * (merits >= least)) - 0.01).all()
        assert (totals <= peaks @ (x * (merits >= least - merits.max() / 1000)) + 0.01).all()


def test_a_search_of_no_rows_finds_nothing():
    rows = random_rows(np.random.default_rng(0), 9, 5)
    assert Index.of(profiles_of(rows, np.arange(9), 9)).search(rows[:0], 4, 100)[0].shape == (0, 4)


def test_a_search_fills_its_list_from_classes_that_tie():
    rows = random_rows(np.random.default_rng(0), 2, 5, density=1)[[1] * 9]
    classes, _ = Index.of(profiles_of(rows, np.arange(9), 9)).search(rows[:1], 4, 100)
    assert len(set(classes[0]) - {NO_CLASS}) == 4
