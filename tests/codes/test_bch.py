from collections import Counter

import numpy as np
import pytest

from dask_ecoc import InputError
from dask_ecoc.codes.bch import bch_code, galois_generator, known_generators, parent, simplex_code
from dask_ecoc.codes.greedy import agreements
from dask_ecoc.codes.hadamard import signs


def word_weights(bits, masks):
    return (len(masks) - agreements(bits, masks)[1:].astype(int)) // 2


@pytest.mark.parametrize(
    ("classes", "asked", "columns", "bits", "least", "most"),
    [
        pytest.param(105_033, None, 1014, 17, 479, 544, id="ODP"),
        pytest.param(21_841, None, 1022, 15, 495, 528, id="ImageNet"),
        pytest.param(1000, 63, 63, 10, 27, 63, id="ALOI"),
        pytest.param(397, 122, 122, 10, 55, 72, id="SUN397"),
        pytest.param(397, 127, 121, 9, 55, 72, id="SUN397 with the fewest bits"),
        pytest.param(105_033, 1024, 1014, 17, 479, 544, id="a round number"),
    ],
)
def test_published_codes_have_their_distances(classes, asked, columns, bits, least, most):
    found_bits, masks = bch_code(classes, asked)
    weights = word_weights(found_bits, masks)
    assert (len(masks), found_bits, weights.min(), weights.max()) == (columns, bits, least, most)


def test_weight_distribution_by_enumeration():
    weights = (signs(np.arange(1024), bch_code(1000, 63)[1]) < 0).sum(axis=1)
    assert Counter(weights.tolist()) == {0: 1, 27: 196, 28: 252, 31: 63, 32: 63, 35: 252, 36: 196, 63: 1}


def test_the_table_holds_what_galois_gives():
    assert galois_generator(15, 7) == int(known_generators()["15,7"], 16) == 0x537


@pytest.mark.parametrize("key", known_generators())
def test_each_stored_generator_divides_x_to_the_n_plus_1_and_has_its_degree(key):
    length, distance = map(int, key.split(","))
    generator, rest = int(known_generators()[key], 16), 1 << length | 1
    assert parent(length, length - generator.bit_length() + 1)[1] == distance
    while rest.bit_length() >= generator.bit_length():
        rest ^= generator << rest.bit_length() - generator.bit_length()
    assert rest == 0


@pytest.mark.parametrize("classes", [2, 3, 4, 5, 17, 100, 257, 5000])
@pytest.mark.parametrize("asked", [None, 13, 40, 300])
def test_words_are_distinct_at_any_size(classes, asked):
    bits, masks = bch_code(classes, asked)
    assert 2**bits >= classes
    assert len(masks) <= (asked or 1023)
    assert word_weights(bits, masks).min() > 0


@pytest.mark.parametrize("asked", [9, 5000])
def test_impossible_lengths_are_refused(asked):
    with pytest.raises(InputError, match=f"10 to 4096 columns, not {asked}"):
        bch_code(1000, asked)


def test_simplex_words_are_equally_far_apart():
    assert set(word_weights(*simplex_code(20))) == {16}
