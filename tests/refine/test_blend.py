import numpy as np
from scipy.special import logsumexp

from dask_ecoc.model.ranker import Blend, _gradient, held_out_offsets
from dask_ecoc.similarity.profiles import SIGNALS


def slow_scores(signals, weights, output):
    units = signals @ weights[:-1] + weights[-1]
    return units[..., 0] * output[0] + np.maximum(units[..., 1:], 0) @ output[1:]


def test_scores_and_gradient_match_their_slow_twins():
    rng = np.random.default_rng(0)
    signals, hits = rng.standard_normal((6, 5, SIGNALS), "f4"), np.eye(6, 5, dtype=bool)  # the last row has no hit
    both, importance = 0.1 * rng.standard_normal((SIGNALS + 2, 32), "f4"), rng.random(6, "f4")
    weights, output, offsets = both[:-1], both[-1], rng.random((6, 5), "f4")
    np.testing.assert_allclose(Blend(weights, output).scores(signals), slow_scores(signals, weights, output), atol=1e-5)

    def loss(values):
        scores = slow_scores(signals, values[:-1], values[-1]) + offsets
        return np.mean(importance * (logsumexp(np.pad(scores, ((0, 0), (0, 1))), axis=1) - (scores * hits).sum(axis=1)))

    gradient = _gradient(signals, offsets, hits, importance, np.arange(6), weights, output)
    for direction in rng.normal(size=(5, *both.shape)):
        slope = (loss(both + 1e-6 * direction) - loss(both - 1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(np.sum(gradient * direction), slope, atol=1e-3)


def test_learns_what_no_linear_blend_could():
    rng = np.random.default_rng(0)
    signals = np.zeros((6000, 8, SIGNALS), np.float32)
    signals[:, :, 1] = rng.normal(5, 1, (6000, 8))
    hits = np.abs(signals[:, :, 1] - 5).argmax(axis=1)[:, None] == np.arange(8)
    blend = Blend.fit(signals[:5000], np.zeros((5000, 8), np.float32), hits[:5000], np.ones(5000), 0)
    assert np.mean(blend.scores(signals[5000:]).argmax(axis=1) == hits[5000:].argmax(axis=1)) > 0.9


def test_tiny_classes_compete_only_if_they_too_have_lost_a_row():
    sizes, truth = np.array([1, 2, 2, 2, 2, 3, 50, 50]), np.array([1, 5, 6, 6])
    offsets = held_out_offsets(np.arange(8)[None], truth, sizes)[0]
    np.testing.assert_allclose(np.exp(offsets), [1, 4, 0, 0, 0, 1, 1, 1], rtol=1e-6)
