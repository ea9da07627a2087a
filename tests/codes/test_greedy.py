import numpy as np
import pytest

from dask_ecoc.codes.bch import bch_code, simplex_code
from dask_ecoc.codes.greedy import Similarity, against_random, agreements, greedy_messages, similarity_score
from dask_ecoc.codes.hadamard import signs
from dask_ecoc.similarity.neighbours import merged


def random_similarity(rng, classes, entries):
    pairs = rng.integers(classes, size=(entries, 2), dtype=np.int32)
    return merged([Similarity(pairs, rng.normal(size=entries).round(1).astype(np.float32))])


def slow_greedy(similarity, bits, masks):
    words = signs(np.arange(2**bits), masks) < 0
    weights = words.sum(axis=1)[1:]
    step = {True: 1 + weights.argmin(), False: 1 + weights.argmax()}
    position = np.flatnonzero(words[step[True]] & words[step[False]])[0]
    half, given = np.flatnonzero(~words[:, position]), {}
    for entry in np.argsort(-np.abs(similarity.values), kind="stable"):
        (i, j), value = similarity.pairs[entry], similarity.values[entry]
        free = [h for h in half if not {h, h ^ step[value > 0]} & set(given.values())]
        if value and i not in given and j not in given and free:
            given[i], given[j] = free[0], free[0] ^ step[value > 0]
    return given


def test_the_worked_example():
    bits, masks = bch_code(32, 15)
    similarity = Similarity(np.array([[0, 1], [2, 3], [4, 5]], np.int32), np.array([3, -2, 1], np.float32))
    messages = greedy_messages(similarity, 32, bits, masks, np.random.default_rng(0))
    words = signs(messages, masks)
    assert [(words[i] != words[j]).sum() for i, j in similarity.pairs] == [7, 15, 7]
    assert similarity_score(similarity, messages, agreements(bits, masks)) == 34


@pytest.mark.parametrize("seed", range(6))
def test_matches_its_slow_twin(seed):
    rng = np.random.default_rng(seed)
    classes = int(rng.choice([2, 7, 50, 64, 128]))
    (bits, masks), similarity = bch_code(classes, 31), random_similarity(rng, classes, 3 * classes)
    messages = greedy_messages(similarity, classes, bits, masks, rng)
    assert len(set(messages)) == classes
    assert all(messages[c] == message for c, message in slow_greedy(similarity, bits, masks).items())
    words = signs(messages, masks).astype(float)
    by_column = (words[similarity.pairs[:, 0]] * words[similarity.pairs[:, 1]]).sum(axis=1) @ similarity.values
    assert similarity_score(similarity, messages, agreements(bits, masks)) == pytest.approx(by_column, abs=1e-3)


def test_beats_random_assignments_except_in_a_simplex_code():
    rng = np.random.default_rng(0)
    similarity, z = random_similarity(rng, 2000, 6000), []
    for bits, masks in (bch_code(2000, 63), simplex_code(2000)):
        z.append(against_random(similarity, greedy_messages(similarity, 2000, bits, masks, rng), bits, masks, rng)["z"])
    assert z[0] > 10
    assert z[1] == 0
