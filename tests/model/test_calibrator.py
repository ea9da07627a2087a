import numpy as np
from scipy.special import softmax

from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.parts import Batch, apply_parts


def test_recovers_probabilities_and_leaves_room_for_unlisted_classes():
    rng = np.random.default_rng(0)
    logits = -np.sort(-rng.normal(0, 2, (8000, 20)))
    truth = 0.7 * softmax(logits, axis=1)
    hits = (rng.random(8000)[:, None] > truth.cumsum(axis=1)).sum(axis=1)[:, None] == np.arange(20)
    scores = (300 * logits).astype(np.float32)
    found = apply_parts([Calibrator.fit(scores, hits, complete=False)], Batch(scores=scores)).probabilities
    assert np.abs(found[:, 0] - truth[:, 0]).mean() < 0.02
    assert abs(found.sum(axis=1).mean() - 0.7) < 0.02


def test_without_rows_a_complete_list_still_sums_to_one():
    calibrator = Calibrator.fit(np.empty((0, 2), np.float32), np.empty((0, 2), bool), complete=True)
    found = apply_parts([calibrator], Batch(scores=np.float32([[1, -1]]))).probabilities
    assert found[0, 0] > 0.5
    np.testing.assert_allclose(found.sum(), 1, rtol=1e-6)
