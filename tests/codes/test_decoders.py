import numpy as np
import pytest
from scipy.special import log_softmax

from dask_ecoc.codes.bch import bch_code
from dask_ecoc.codes.decoder import MatrixDecoder, WordDecoder
from dask_ecoc.codes.greedy import random_messages
from dask_ecoc.codes.hadamard import Plan, add_words, score_block, signs
from dask_ecoc.kernels.heaps import NO_CLASS, best_first
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.recipes.bch.code import all_pairs
from dask_ecoc.recipes.grouped.groups import segment_masks
from dask_ecoc.scoring.group_decoder import GroupDecoder


def assert_exact(batch, scores, size):
    np.testing.assert_allclose(batch.scores, -np.sort(-scores)[:, :size], atol=2e-3)
    np.testing.assert_allclose(batch.scores, np.take_along_axis(scores, batch.classes, 1), atol=2e-3)
    assert all(len(set(row)) == batch.classes.shape[1] for row in batch.classes)


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize(
    ("classes", "columns"), [(2, None), (5, None), (33, 20), (700, 63), (9000, 255), (20_000, 100)]
)
def test_decoders_match_a_matrix_product(classes, columns, hard):
    rng = np.random.default_rng(classes)
    bits, masks = bch_code(classes, columns)
    decoder = WordDecoder(bits, masks, random_messages(classes, bits, rng), hard)
    words, outputs = decoder.targets(range(len(masks))), rng.normal(size=(7, len(masks))).astype(np.float32)
    outputs[0] = 0
    scores = (np.where(outputs < 0, -1.0, 1.0) if hard else outputs) @ words.T.astype(float)
    for each in (decoder, MatrixDecoder(words, hard)):
        assert_exact(apply_parts([each], Batch(outputs=outputs, shortlist=10)), scores, 10)


def test_hard_decoding_corrects_half_the_distance():
    rng, (bits, masks) = np.random.default_rng(0), bch_code(1000, 63)
    decoder = WordDecoder(bits, masks, random_messages(1000, bits, rng), hard=True)
    flips = rng.permuted(np.tile([-50] * 13 + [1] * 50, (1000, 1)), axis=1)
    batch = apply_parts([decoder], Batch(outputs=(decoder.targets(range(63)) * flips).astype(np.float32)))
    assert batch.classes[:, 0].tolist() == list(range(1000))


def test_zeros_have_no_vote():
    batch = apply_parts([MatrixDecoder(all_pairs(3), hard=True)], Batch(outputs=np.float32([[-1, 9, 2]])))
    assert (batch.classes.tolist(), batch.scores.tolist()) == ([[1, 0, 2]], [[2, 0, -2]])


@pytest.mark.parametrize("words", [8, 64, 2048, 16384])
def test_adding_words_is_the_transpose_of_scoring_them(words):
    rng = np.random.default_rng(words)
    masks, outputs = rng.integers(words, size=40), rng.normal(size=40).astype(np.float32)
    plan = Plan.of(masks, words)
    block, z, sums = len(plan.block_signs) - 1, np.empty(plan.size, np.float32), np.zeros(40, np.float32)
    matrix = signs(np.arange(words - plan.size, words), masks).astype(float)
    score_block(plan, block, outputs, z)
    np.testing.assert_allclose(z, matrix @ outputs, atol=1e-4)
    add_words(plan, block, z, sums)
    np.testing.assert_allclose(sums, matrix.T @ (matrix @ outputs), rtol=1e-3, atol=0.1)


@pytest.mark.parametrize(
    ("classes", "bits", "columns", "segments", "shortlist"),
    [(3, 3, 7, 1, 32), (200, 8, 255, 1, 32), (900, 5, 31, 3, 900), (900, 8, 63, 3, 900)],
)
def test_groups_score_classes_by_their_mean_log_probability(classes, bits, columns, segments, shortlist):
    rng, masks = np.random.default_rng(0), segment_masks(bits, columns)
    messages = np.stack([rng.permutation(classes) % 2**bits for _ in range(segments)], axis=1).astype(np.int32)
    outputs, scores = (0.1 * rng.normal(size=(5, segments, len(masks)))).astype(np.float32), 0
    for segment in range(segments):
        used, places = np.unique(messages[:, segment], return_inverse=True)
        scores += log_softmax(outputs[:, segment] @ signs(used, masks).T, axis=1)[:, places] / segments
    listed = np.tile(np.int32([NO_CLASS, 2]), (5, 1))
    batch = Batch(outputs=outputs.reshape(5, -1), classes=listed, shortlist=shortlist)
    GroupDecoder(bits, masks, messages, beam=min(shortlist, 2**bits)).apply(batch)
    np.testing.assert_allclose(batch.scores, np.take_along_axis(scores, batch.classes, 1), atol=0.03)
    for row, found in zip(scores, batch.classes):
        assert len(set(found)) == min(shortlist + 2, classes)
        assert {2, *np.argsort(-row)[:shortlist]} <= set(found)


def test_ties_go_to_the_lower_class():
    classes, scores = best_first(np.int32([[5, 3, 9, 1, 4]]), np.float32([[0.0, 2, -7, -0.0, 2]]))
    assert (classes.tolist(), scores.tolist()) == ([[3, 4, 1, 5, 9]], [[2, 2, 0, 0, -7]])
