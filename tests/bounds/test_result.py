import numpy as np
import pytest

from dask_ecoc import bounds
from dask_ecoc.errors import InputError


def test_text_says_what_a_number_is_worth():
    guarantee = bounds.hard_svm_error(weight_norm=4, radius=1, rows=100)
    assert "(guarantee, confidence 0.95, vacuous)" in str(guarantee)
    assert "(estimate, vacuous). Assumes a sample's radius." in str(guarantee.as_estimate("a sample's radius"))
    assert "(unknown constant)" in str(bounds.ensemble_size(features=10, tolerance=0.5))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: bounds.hard_svm_error(weight_norm=4, radius=1, rows=0), "rows=0"),
        (lambda: bounds.hard_svm_error(weight_norm=np.nan, radius=1, rows=9), "weight_norm=nan"),
        (lambda: bounds.hard_svm_error(weight_norm=0.1, radius=1, rows=9), "weight_norm=0.1"),
        (lambda: bounds.vc_gap(vc_dimension=3, rows=9, delta=95), "delta=95"),
        (lambda: bounds.flip_probability([1.5], 3), "magnitude=1.5"),
        (lambda: bounds.flip_probability([0.5], 0), "dimension=0"),
        (lambda: bounds.data_space_error([0.5], dimension=1), "dimension=1"),
        (lambda: bounds.data_space_error([0.5], dimension=2.5), "dimension=2.5"),
        (lambda: bounds.data_space_error([], dimension=2), "non-empty"),
        (lambda: bounds.margin_cosines([[0, 0]], [1], [1, 1]), "zero vector"),
        (lambda: bounds.margin_cosines([[1, 0]], [0], [1, 1]), "labels of -1 and"),
        (lambda: bounds.held_out_error(errors=5, rows=4), "rows=4"),
        (lambda: bounds.hard_decoding_error([9], columns=15, min_distance=7, level=8, complexity=0), "level=8"),
        (lambda: bounds.isometry_exact(np.eye(100), sparsity=10), "sets of features"),
        (lambda: bounds.wishart_eigenvalues([1, -1], dimension=1, deviation=1), "smallest=-1"),
        (lambda: bounds.ensemble_condition([1, 1, 1, 1], dimension=1), "singular"),
    ],
)
def test_arguments_outside_a_formulas_domain_are_refused_by_name(call, named):
    with pytest.raises(InputError, match=named):
        call()
