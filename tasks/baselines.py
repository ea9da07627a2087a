"""Simple classifiers that ours must not trail. Each gives the labels that it answers, at scikit-learn's defaults."""

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from dask_ecoc.kernels.arrays import Array, Matrix, Sparse

_SCORES_AT_ONCE = 1 << 26
_MOST_WEIGHTS = 1 << 28


def tf_idf(train: list[str], test: list[str]) -> tuple[Sparse, Sparse]:
    """Make unit rows of words, pairs of words, and runs of 2 to 4 letters, where two training rows have them."""
    usual = {"sublinear_tf": True, "min_df": 2, "dtype": np.float32}
    words = TfidfVectorizer(ngram_range=(1, 2), **usual)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **usual)
    featuriser = make_pipeline(make_union(words, letters), Normalizer())
    return featuriser.fit_transform(train), featuriser.transform(test)


def nearest_neighbour(train: Matrix, labels: Array, test: Matrix) -> Array:
    """Answer by Euclidean distance, which for sparse rows of unit length is by cosine."""
    halves = 0 if sp.issparse(train) else np.einsum("ij,ij->i", train, train) / 2
    columns = sp.csr_matrix(train.T) if sp.issparse(train) else train.T
    step = max(_SCORES_AT_ONCE // len(labels), 1)
    nearest = []
    for first in range(0, test.shape[0], step):
        products = test[first : first + step] @ columns
        nearest.append(((products.toarray() if sp.issparse(products) else products) - halves).argmax(axis=1))
    return np.asarray(labels[np.concatenate(nearest)])


def linear_svc(train: Sparse, labels: Array, test: Sparse) -> Array | None:
    """Answer by one classifier a class, or give None if their weights would take over 2 GB."""
    if len(set(labels)) * train.shape[1] > _MOST_WEIGHTS:
        return None
    return np.asarray(LinearSVC(random_state=0).fit(train, labels).predict(test))
