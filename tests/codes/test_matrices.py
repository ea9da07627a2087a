import numpy as np
import pytest

from dask_ecoc import InputError
from dask_ecoc.recipes.bch.code import all_pairs, one_vs_all, random_code


@pytest.mark.parametrize(("classes", "columns"), [(2, None), (3, 2), (64, 6), (100, 20), (300, None)])
def test_random_words_are_distinct_and_no_column_is_constant(classes, columns):
    words = random_code(classes, columns, np.random.default_rng(0))
    assert len(np.unique(words, axis=0)) == classes
    assert (words.min(axis=0) == -1).all() and (words.max(axis=0) == 1).all()


def test_one_vs_all_and_all_pairs():
    assert one_vs_all(3).tolist() == [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    assert all_pairs(3).tolist() == [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]


def test_huge_codes_are_refused_before_they_are_made():
    with pytest.raises(InputError, match="499,500 columns"):
        all_pairs(1000)
