"""A missing number counts as its column's mean in training."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize

import dask_ecoc
from dask_ecoc.features.census import Census
from dask_ecoc.features.dense import DenseFeaturiser
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.features.style import TextStyle
from dask_ecoc.model.migrations import restore_part
from dask_ecoc.parts import Batch
from dask_ecoc.readers.rows import rows_table
from tests.training import featuriser_of

TRAINING = np.array([[np.nan, -4, np.nan], [1, np.nan, np.nan], [2, 0, np.nan], [9, 1, np.nan]])
MEANS = [4, -1, 0]
FORMS = {
    "dense": lambda numbers: rows_table(dense=numbers),
    "sparse": lambda numbers: rows_table(sparse=sp.csr_array(numbers)),
    "beside text": lambda numbers: rows_table(dense=numbers, text=["pan"] * len(numbers)),
}


def fitted(kind, rows):
    return featuriser_of(
        kind, Census.merge([Census.of(rows.slice(0, 1), TextStyle()), Census.of(rows.slice(1), TextStyle())]), rows
    )


def features(featuriser, rows):
    featuriser.apply(batch := Batch(rows))
    return sp.csr_array(batch.features).toarray()


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_missing_is_the_mean_of_the_others(form):
    table = FORMS[form]
    featuriser = fitted(DenseFeaturiser, table(TRAINING))
    filled = np.where(np.isnan(TRAINING), MEANS, TRAINING)
    found = features(featuriser, table(TRAINING))
    assert np.isfinite(found).all() and found.any()
    np.testing.assert_array_equal(found, features(featuriser, table(filled)))


def test_beside_text_missing_is_the_mean_and_a_feature_of_its_own():
    table = FORMS["beside text"]
    featuriser = fitted(SparseFeaturiser, table(TRAINING))
    found = features(featuriser, table(TRAINING))
    filled = features(featuriser, table(np.where(np.isnan(TRAINING), MEANS, TRAINING)))
    marks = (found != 0) & (filled == 0)
    assert marks.sum(axis=1).tolist() == np.isnan(TRAINING).sum(axis=1).tolist()
    ranges = (found == 0) & (filled != 0)  # a missing number lies in none
    assert ranges.sum(axis=1).tolist() == marks.sum(axis=1).tolist()
    found[marks] = filled[ranges] = 0
    np.testing.assert_allclose(normalize(found), normalize(filled), atol=1e-6)


def test_unscaled_rows_get_the_mean_too():
    featuriser = fitted(DenseFeaturiser, rows_table(dense=TRAINING)).unscaled()
    restored = restore_part(featuriser.kind, featuriser.version, featuriser.fields())
    assert features(restored, rows_table(dense=[[np.nan, 7, np.nan]])).tolist() == [[4, 7, 0]]


def test_a_missing_sparse_feature_is_absent():
    with_gaps, without = FORMS["sparse"](TRAINING), FORMS["sparse"](np.nan_to_num(TRAINING))
    np.testing.assert_array_equal(
        features(fitted(SparseFeaturiser, with_gaps), with_gaps), features(fitted(SparseFeaturiser, without), without)
    )


def test_a_model_of_an_earlier_release_takes_missing_numbers():
    model = dask_ecoc.load(Path(__file__).parents[1] / "recipes" / "whole_data" / "samples" / "v1-compressed-kernel")
    mean = np.load(next(Path(__file__).parents[1].glob("recipes/*/samples/v1-compressed-kernel/dense-*.mean.*")))
    rows = np.array([mean + 1, mean + 1])
    rows[:, 0] = [np.nan, mean[0]]
    missing, filled = model.predict(rows).probabilities
    np.testing.assert_allclose(missing, filled, atol=1e-4)
