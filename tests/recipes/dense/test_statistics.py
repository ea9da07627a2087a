import numpy as np
import pytest

from tests.recipes.dense.clouds import clouds, statistics_of, whole


@pytest.mark.parametrize("weigh", [np.ones, lambda n: np.full(n, 3), lambda n: np.arange(n) % 4 + 0.5])
def test_scatter_and_means_match_their_definitions(weigh):
    rows, labels = clouds(7, 5, 200)
    rows += 0.5
    weights = weigh(len(rows)).astype(np.float32)
    scatter, blocks = statistics_of(rows, labels, weights)
    means = np.stack([np.average(rows[labels == c], axis=0, weights=weights[labels == c]) for c in range(7)])
    for found, deviations in ((scatter.within, rows - means[labels]), (scatter.between, means[labels])):
        np.testing.assert_allclose(whole(found), np.cov(deviations.T, aweights=weights, bias=True), atol=1e-5)
    found_means = np.concatenate([block.mean_outputs(np.eye(5, dtype=np.float32)) for block in blocks])
    np.testing.assert_allclose(found_means, means, atol=1e-5)


def test_empty_pieces_and_classes_add_nothing():
    rows, labels = clouds(2, 3, 4)
    expected, _ = statistics_of(rows, labels, pieces=1)
    found, _ = statistics_of(rows, 5 * labels, pieces=9)
    for one, other in zip(expected, found):
        np.testing.assert_allclose(one, other, atol=1e-6)
