import numpy as np
import pytest

from dask_ecoc.recipes.shared import profiles as profiles_module
from dask_ecoc.recipes.shared.class_blocks import class_blocks
from dask_ecoc.recipes.shared.profiles import assembled, make_profiles
from dask_ecoc.settings.learning import Settings
from dask_ecoc.similarity.profiles import CENTROID, PEAK
from tests.catalogue import aliases
from tests.training import parsed_texts, prepared

ROWS = aliases(30, 30) + aliases(range(30, 32), 1)


@pytest.fixture
def data(runner):
    return prepared(runner, parsed_texts(runner, ROWS), Settings(partitions=2))


def made(runner, data, partitions, quantise=False):
    blocks = class_blocks(runner, data, partitions)
    return assembled(runner.result(make_profiles(runner, data, data.shards, blocks, quantise)))


def test_profiles_are_the_same_in_any_blocks_and_from_shards_that_come_one_by_one(runner, data):
    blocks, grown = class_blocks(runner, data, 3), []
    for shard in data.shards:
        grown = make_profiles(runner, data, [shard], blocks, False, grown)
    found, whole = assembled(runner.result(grown)), made(runner, data, 1)
    for column in (CENTROID, PEAK):
        np.testing.assert_allclose(found.column(column).toarray(), whole.column(column).toarray(), atol=1e-5)


@pytest.mark.parametrize("partitions", [1, 3])
def test_pruning_keeps_to_its_budget_and_leaves_every_class_its_heaviest_entries(runner, data, monkeypatch, partitions):
    whole = made(runner, data, partitions)
    monkeypatch.setattr(profiles_module, "LEAST_TABLE_ENTRIES", 0)
    monkeypatch.setattr(profiles_module, "entries_a_row", lambda _: 5)
    pruned = made(runner, data, partitions, quantise=True)
    lengths, budget = np.diff(pruned.starts), 5 * sum(shard.rows for shard in data.shards)
    assert lengths[whole.sizes > 0].min() > 0
    assert budget - partitions <= lengths.sum() <= budget + lengths[30:].sum() < len(whole.features) / 2
    before, after = (each.column(CENTROID).toarray() for each in (whole, pruned))
    assert (after[np.arange(30), before[:30].argmax(axis=1)] > 0).all() and not after[before == 0].any()
    assert (before[:30] ** 2 * (after[:30] > 0)).sum(axis=1).min() > 0.5
    np.testing.assert_allclose(np.linalg.norm(after, axis=1), whole.sizes > 0, atol=0.01)


def test_no_class_has_more_entries_than_its_share(runner, data, monkeypatch):
    monkeypatch.setattr(profiles_module, "most_entries_a_class", lambda _: 50)
    assert set(np.diff(made(runner, data, 2).starts)[:30]) == {50}


def test_a_class_s_size_leaves_out_its_held_out_rows(runner, data):
    classes = np.concatenate([shard.read().classes for shard in data.shards])
    assert len(classes) < len(ROWS)
    np.testing.assert_array_equal(made(runner, data, 2).sizes, np.bincount(classes))
