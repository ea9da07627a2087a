import numpy as np
import pytest
from scipy.special import logsumexp

from dask_ecoc.errors import EcocError
from dask_ecoc.model.ranker import Ranker, _gradient, _linear_gradient, held_out_offsets
from dask_ecoc.parts import Signals

SIGNALS = 7


def named(values):
    return Signals(tuple("abcdefg"), (0,) * SIGNALS, values)


def slow_scores(signals, weights, output):
    units = signals @ weights[:-1] + weights[-1]
    return units[..., 0] * output[0] + np.maximum(units[..., 1:], 0) @ output[1:]


@pytest.mark.parametrize("apart", [False, True])
def test_scores_and_gradient_match_their_slow_twins(apart):
    rng = np.random.default_rng(0)
    signals, hits = rng.standard_normal((6, 5, SIGNALS), "f4"), np.eye(6, 5, dtype=bool)  # the last row has no hit
    both, importance = 0.1 * rng.standard_normal((SIGNALS + 2, 32), "f4"), rng.random(6, "f4")
    weights, output, offsets = both[:-1], both[-1], rng.random((6, 5), "f4")
    np.testing.assert_allclose(
        Ranker(list("abcdefg"), weights, output).scores([named(signals)]),
        slow_scores(signals, weights, output),
        atol=1e-5,
    )

    def loss(values):
        scores = slow_scores(signals, values[:-1], values[-1]) + offsets
        if apart:
            return np.mean(importance * (np.logaddexp(0, scores) - scores * hits).sum(axis=1))
        return np.mean(importance * (logsumexp(np.pad(scores, ((0, 0), (0, 1))), axis=1) - (scores * hits).sum(axis=1)))

    gradient = _gradient(signals, offsets, hits, importance, np.arange(6), weights, output, apart)
    for direction in rng.normal(size=(5, *both.shape)):
        slope = (loss(both + 1e-6 * direction) - loss(both - 1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(np.sum(gradient * direction), slope, atol=1e-3)


@pytest.mark.parametrize("apart", [False, True])
def test_without_hidden_units_the_linear_gradient_is_the_whole_one(apart):
    rng = np.random.default_rng(0)
    weights, output = np.zeros((SIGNALS + 1, 32), "f4"), np.eye(1, 32, dtype="f4")[0]
    weights[:, 0] = rng.normal(size=SIGNALS + 1)
    examples = rng.standard_normal((6, 5, SIGNALS), "f4"), rng.random((6, 5), "f4"), np.eye(6, 5, dtype=bool)
    arguments = (*examples, rng.random(6, "f4"), np.array([0, 5, 5, 2]), weights, output, apart)
    whole = _gradient(*arguments)
    whole[-1, 0] = 0  # the linear term has a fixed output
    np.testing.assert_allclose(_linear_gradient(*arguments), whole, atol=1e-6)


def test_learns_what_no_linear_ranker_could():
    rng = np.random.default_rng(0)
    signals = np.zeros((6000, 8, SIGNALS), np.float32)
    signals[:, :, 1] = rng.normal(5, 1, (6000, 8))
    hits = np.abs(signals[:, :, 1] - 5).argmax(axis=1)[:, None] == np.arange(8)
    ranker = Ranker.fit(named(signals[:5000]), np.zeros((5000, 8), np.float32), hits[:5000], np.ones(5000), 0)
    assert np.mean(ranker.scores([named(signals[5000:])]).argmax(axis=1) == hits[5000:].argmax(axis=1)) > 0.9


def test_signals_are_found_by_name_whichever_parts_give_them_and_in_whatever_order():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((6, 5, SIGNALS), "f4")
    ranker = Ranker(list("abcdefg"), rng.standard_normal((SIGNALS + 1, 32), "f4"), rng.standard_normal(32, "f4"))
    blocks = [
        Signals(("g", "f"), (0, 0), values[:, :, :4:-1]),
        Signals(("unknown",), (0,), values[:, :, :1]),
        Signals(tuple("abcde"), (0,) * 5, values[:, :, :5]),
    ]
    np.testing.assert_allclose(ranker.scores(blocks), ranker.scores([named(values)]), atol=1e-4)
    with pytest.raises(EcocError, match="needs the signal 'f'"):
        ranker.scores(blocks[1:])


def test_without_rows_it_keeps_the_starting_weights():
    nothing = Signals(("a", "b"), (2, -1), np.empty((0, 3, 2), np.float32))
    ranker = Ranker.fit(nothing, np.empty((0, 3), np.float32), np.empty((0, 3), bool), np.empty(0), 0)
    assert ranker.scores([nothing._replace(values=np.float32([[[1, 0], [0, 1], [3, 4]]]))]).tolist() == [[2, -1, 2]]


def test_tiny_classes_of_a_long_tail_need_no_correction():
    sizes = np.array([1, 1, 1, 1, 2, 2, 3, 50])
    assert not held_out_offsets(np.arange(8)[None], np.array([4, 7]), sizes).any()


def test_tiny_classes_compete_only_if_they_too_have_lost_a_row():
    sizes, truth = np.array([1, 2, 2, 2, 2, 3, 50, 50]), np.array([1, 5, 6, 6])
    offsets = held_out_offsets(np.arange(8)[None], truth, sizes)[0]
    np.testing.assert_allclose(np.exp(offsets), [1, 4, 0, 0, 0, 1, 1, 1], rtol=1e-6)
