"""Generated requests, and the estimator as these tests use it."""

import numpy as np

from dask_ecoc import ECOCClassifier

_LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def words(count, seed):
    rng = np.random.default_rng([6, seed])
    return np.array(["".join(rng.choice(_LETTERS, rng.integers(3, 9))) for _ in range(count)])


def requests(classes, rows_a_class, seed=0):
    """Texts and their labels. A text has two of its class's twelve words, which neighbours share, and four others."""
    rng = np.random.default_rng([7, seed])
    topics, fillers = words(8 * classes + 4, 0), words(300, 1)
    labels = np.arange(classes).repeat(rows_a_class)
    texts = [
        " ".join(rng.permutation([*rng.choice(topics[8 * label : 8 * label + 12], 2), *rng.choice(fillers, 4)]))
        for label in labels
    ]
    return texts, labels


def fit(rows, labels, weights=None, seed=0):
    return ECOCClassifier(n_jobs=1, random_state=seed).fit(rows, np.array(labels), sample_weight=weights)


def best(model, rows):
    """Each row's first answer, and its probability."""
    labels, probabilities = model.predict_top_k(rows, k=1)
    return labels[:, 0], probabilities[:, 0]
