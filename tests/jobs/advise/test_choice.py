import numpy as np
import pytest
from pytest import approx

from dask_ecoc.jobs.advise.choice import Loss, advised, candidates, paired_loss, search


@pytest.mark.parametrize(
    ("features", "expected"),
    [(10, []), (20, [8, 12]), (1024, [128, 192, 256, 384, 512, 768]), (10**6, [384, 512, 768, 1024, 1536, 2048])],
)
def test_candidates(features, expected):
    assert candidates(features) == expected


def test_the_limit_covers_the_true_loss_at_its_confidence():
    draws = np.random.default_rng(0).choice(4, (2000, 500), p=[0.7, 0.04, 0.02, 0.24])
    losses = [paired_loss(draw < 2, draw % 2 == 0) for draw in draws]
    assert np.mean([loss.measured for loss in losses]) == approx(0.02, abs=0.001)
    assert np.mean([loss.at_most >= 0.02 for loss in losses]) == approx(0.95, abs=0.015)


def test_a_few_rows_that_agree_prove_nothing():
    few, many = (paired_loss(np.ones(rows, bool), np.ones(rows, bool)) for rows in (20, 2000))
    assert (advised([8], [few], 1), advised([8], [many], 1)) == (None, 8)


@pytest.mark.parametrize(("tolerance", "expected"), [(0.1, None), (1, 64), (3, 16)])
def test_a_lucky_small_dimension_is_not_advised_past_a_failure(tolerance, expected):
    losses = [Loss(0, limit) for limit in (0.005, 0.02, 0.005)]
    assert advised([16, 32, 64], losses, tolerance) == expected


@pytest.mark.parametrize(("count", "widest_first"), [(0, True), (6, False), (4, True)])
def test_three_trials_at_most_find_what_trying_every_dimension_would(count, widest_first):
    dimensions = candidates(1024)[:count]
    for least in [*dimensions, None]:
        losses = {}

        def is_within(dimension, least=least, losses=losses):
            losses[dimension] = Loss(0, 0 if least and dimension >= least else 1)
            return losses[dimension].within(1)

        search(dimensions, is_within, widest_first=widest_first)
        assert advised(list(losses), list(losses.values()), 1) == least
        assert len(losses) <= (1 if widest_first and not least else 3)
