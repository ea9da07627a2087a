import numpy as np
import pytest

from dask_ecoc.model.acceptance import checked_policy, policy_for
from dask_ecoc.model.track_record import TrackRecord, claims, probability_of


def record(rows, seed, accuracy=lambda stated: stated):
    """First answers, each of which is right with a chance that follows from its stated probability."""
    rng = np.random.default_rng(seed)
    stated = rng.beta(2, 0.6, (rows, 1)).astype(np.float32)
    truth = (rng.random(rows) > accuracy(stated[:, 0])).astype(np.int32)
    return TrackRecord.of(truth, np.zeros((rows, 1), np.int32), stated, None)


@pytest.mark.parametrize("accuracy", [lambda stated: stated, lambda stated: stated**3])
def test_the_target_holds_on_new_rows_even_if_probabilities_flatter(accuracy):
    new = record(200_000, 0, accuracy)
    outcomes = [policy_for(record(2000, seed, accuracy), 0.9).outcome(new, False) for seed in range(1, 41)]
    assert np.mean([each.accuracy >= 0.9 for each in outcomes]) >= 0.75
    assert np.mean([each.accuracy >= 0.89 for each in outcomes]) >= 0.9
    assert np.mean([each.accuracy for each in outcomes]) < 0.925


def test_fewer_rows_give_a_wider_margin():
    few, many = (
        np.mean([policy_for(record(rows, seed), 0.9).min_probability for seed in range(10)]) for rows in (500, 20_000)
    )
    assert few > many + 0.03


def test_why_nothing_is_accepted():
    assert "too few to judge" in checked_policy(record(20, 0, np.ones_like), 0.95)[1]
    assert "cannot be met" in checked_policy(record(5000, 0, lambda stated: stated / 2), 0.95)[1]


def test_an_ancestor_has_the_sum_of_its_classes():
    ancestors = np.array([[7, 9], [7, 9], [8, 9], [-1, -1]])
    steps = claims(np.array([[0, 2, 1], [3, 0, 1]]), np.array([[0.4, 0.3, 0.2]] * 2), ancestors)
    assert [probability_of(step) for step in steps[0].tolist()] == pytest.approx([0.4, 0.6, 0.9], abs=0.02)
    assert steps[1, 1:].tolist() == [0, 0]


def test_a_record_can_be_cut_to_a_size():
    cut = record(5000, 0).within(600)
    assert sum(each.nbytes for each in (cut.steps, cut.right, cut.rows)) <= 600
    assert cut.rows.sum() == 100
