"""Generated dense rows, and the dense maths run on them without a cluster."""

import numpy as np

from dask_ecoc.recipes.dense.statistics import ClassSums, Moments, Scatter


def clouds(classes, width, rows, seed=0, separation=1.0):
    """Gaussian classes with one covariance, far from round; every class has a row."""
    rng = np.random.default_rng(seed)
    means = separation * rng.normal(size=(classes, width)) * 0.9 ** np.arange(width)
    mixing = rng.normal(size=(width, width)) / np.sqrt(width)
    labels = (np.arange(rows) % classes).astype(np.int32)
    return ((means[labels] + 0.3 * rng.normal(size=(rows, width))) @ mixing).astype(np.float32), labels


def statistics_of(rows, labels, weights=None, pieces=3):
    weights = np.ones(len(rows), np.float32) if weights is None else weights
    classes, width = labels.max() + 1, rows.shape[1]
    moments = []
    blocks = [ClassSums.zeros(each, width) for each in (range(classes // 2), range(classes // 2, classes))]
    for some in np.array_split(np.arange(len(rows)), pieces):
        moments.append(Moments.of([(rows[some], weights[some])], width))
        for block in blocks:
            block.add(rows[some], labels[some], weights[some])
    return Scatter.of(Moments.total(moments), Moments.of_means(blocks, width)), blocks


def whole(lower):
    return lower + np.tril(lower, -1).T


def modes(classes, modes_a_class, rows, width=16):
    """Classes that each have several small clusters, scattered among those of the others."""
    rng = np.random.default_rng(0)
    places = rng.permutation(np.arange(rows) % (classes * modes_a_class))
    centres = rng.normal(size=(classes * modes_a_class, width))
    return (centres[places] + 0.35 * rng.normal(size=(rows, width))).astype(np.float32), places % classes


def streaks(classes, rows, width=24):
    """Classes that are each stretched along three directions of their own."""
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    own = np.einsum("ij,ijk->ik", rng.normal(size=(rows, 3)), rng.normal(size=(classes, 3, width))[labels])
    return 0.7 * rng.normal(size=(classes, width))[labels] + own + 0.5 * rng.normal(size=(rows, width)), labels
