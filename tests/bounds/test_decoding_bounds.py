import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.linalg import hadamard

from dask_ecoc import bounds


def test_hard_decoding_error():
    bound = bounds.hard_decoding_error(np.full(10**5, 63), columns=63, min_distance=27, level=63, complexity=0.01)
    assert bound.value == approx(0.084113, abs=1e-6)


def test_soft_decoding_error():
    bound = bounds.soft_decoding_error(np.full(10**5, 21), columns=63, max_distance=63, level=20, complexity=0.001)
    assert bound.value == approx(0.178881, abs=1e-6)


def test_a_margin_at_the_level_counts_as_an_error():
    assert bounds.soft_decoding_error(np.full(10**5, 20), columns=63, max_distance=63, level=20, complexity=0).vacuous


def test_every_misdecoded_row_is_below_the_lowest_level():
    random = np.random.default_rng(0)
    words = hadamard(16)[:, 1:]
    classes = random.integers(16, size=5000)
    scores = (words[classes] * random.choice([1, -1], (5000, 15), p=[0.75, 0.25])) @ words.T
    agreements = scores[np.arange(5000), classes]
    wrong = (scores >= agreements[:, None]).sum(axis=1) > 1
    assert agreements[wrong].max() == 15 - 8
    bound = bounds.hard_decoding_error(agreements, columns=15, min_distance=8, level=7.5, complexity=0)
    assert bound.value > wrong.mean()


def test_sign_complexity():
    assert bounds.sign_complexity(vc_dimension=10, rows=10**5).value == approx(np.sqrt(2e-4 * np.log(np.e * 1e4)))
    assert bounds.sign_complexity(vc_dimension=1000, rows=10).vacuous


@pytest.mark.parametrize(("errors", "rows"), [(0, 10), (3, 10), (10, 10), (4000, 11_613)])
def test_held_out_interval_is_clopper_and_pearsons(errors, rows):
    low, high = bounds.held_out_error(errors=errors, rows=rows)
    assert (low.value, high.value) == approx(tuple(stats.binomtest(errors, rows).proportion_ci()), abs=1e-9)
