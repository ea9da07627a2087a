"""The measures of several labels, against napkinXC's and scikit-learn's."""

import numpy as np
import pyarrow as pa
import pytest
from napkinxc import metrics as theirs
from sklearn.metrics import f1_score

from dask_ecoc.jobs.evaluate.metrics import LabelTally
from dask_ecoc.kernels.arrays import offsets_of
from dask_ecoc.model.classes import Labels
from dask_ecoc.model.label_sets import LabelSets
from dask_ecoc.model.ranking import Ranking

KNOWN, ALL, ROWS, THRESHOLD = 37, 40, 300, 0.4


@pytest.fixture(scope="module")
def case():
    """Training's and the test's labels, answers, and our metrics from two parts. Training lacks three labels."""
    rng = np.random.default_rng(0)
    shares = 0.5 / np.arange(1, ALL + 1) ** 0.7
    training = rng.random((500, ALL)) < shares * (np.arange(ALL) < KNOWN)
    true = rng.random((ROWS, ALL)) < shares
    scores = (0.3 * true + 0.6 * rng.random((ROWS, ALL)) ** 3)[:, :KNOWN]
    listed = np.argsort(-scores, axis=1).astype(np.int32)
    probabilities = np.take_along_axis(scores, listed, axis=1)
    none = np.empty(0, np.uint32)
    labels = Labels.of(pa.array(list(map(str, range(KNOWN)))), True, training.sum(axis=0)[:KNOWN], none)
    labels.rows = len(training)

    def tally(some):
        numbers = true[some].nonzero()[1]
        truth = LabelSets(offsets_of(true[some].sum(axis=1)), np.where(numbers < KNOWN, numbers, -1).astype(np.int32))
        ranking = Ranking(listed[some], probabilities[some])
        return LabelTally.of(truth, ranking, labels, THRESHOLD, numbers[numbers >= KNOWN])

    ours = LabelTally.merge([tally(slice(100)), tally(slice(100, None))]).metrics(THRESHOLD)
    return training, true, listed, np.pad(scores, ((0, 0), (0, ALL - KNOWN))), ours


@pytest.mark.parametrize("k", [1, 3, 5, 10])
def test_at_k(case, k):
    training, true, listed, _, ours = case
    lists, answers = [row.nonzero()[0].tolist() for row in true], listed.tolist()
    assert not all(lists)
    worths = theirs.Jain_et_al_inverse_propensity(training.astype(float))
    first = np.zeros_like(true)
    np.put_along_axis(first, listed[:, :k], True, axis=1)
    expected = {
        "precision": theirs.precision_at_k(lists, answers, k)[-1],
        "recall": theirs.recall_at_k(list(filter(None, lists)), listed[true.any(axis=1)].tolist(), k)[-1],
        "ndcg": theirs.ndcg_at_k(lists, answers, k)[-1],
        "ps_precision": theirs.psprecision_at_k(lists, answers, worths, k)[-1],
        "f1": f1_score(true, first, average="samples", zero_division=0),
    }
    assert {name: ours[f"{name}_at_{k}"] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("key", "average"), [("micro_f1", "micro"), ("macro_f1", "macro"), ("row_f1", "samples")])
def test_at_the_threshold(case, key, average):
    _, true, _, scores, ours = case
    assert ours[key] == pytest.approx(f1_score(true, scores >= THRESHOLD, average=average, zero_division=0))


def test_calibration_is_of_the_first_five(case):
    _, true, listed, scores, ours = case
    stated, right = (np.take_along_axis(each, listed[:, :5], axis=1).ravel() for each in (scores, true))
    gaps = np.bincount((15 * stated).astype(int), stated - right)
    assert ours["calibration_error"] == pytest.approx(np.abs(gaps).sum() / len(stated))
