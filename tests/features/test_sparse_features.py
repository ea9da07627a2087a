from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from dask_ecoc import InputError
from dask_ecoc.features.census import Census
from dask_ecoc.features.keys import ABSENT, KIND_BITS, Vocabulary, numbered
from dask_ecoc.features.ngrams import text_entries
from dask_ecoc.features.sparse import SparseFeaturiser, sort_rows
from dask_ecoc.features.style import TextStyle, survey_texts
from dask_ecoc.kernels.arrays import sparse
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table
from tests.training import featuriser_of


def entries(*texts, **style):
    starts, keys, values = text_entries(pa.chunked_array([list(texts)], pa.string()), TextStyle(**style))
    return [dict(zip(keys[a:b].tolist(), values[a:b].tolist())) for a, b in pairwise(starts)]


def slow_entries(text):
    words = text.split()
    prose = np.clip((len(words) - 2) / 8, 0, 1)
    weights = {"word": 1 + 2 * prose, "pair": 1 + prose, 2: 1 - prose, 3: 1, 4: 1}
    found = [("word", word) for word in words] + [("pair", pair) for pair in pairwise(words)]
    found += [(n, f" {word} "[i : i + n]) for word in words for n in (2, 3, 4) for i in range(len(word) + 3 - n)]
    return {gram: weights[gram[0]] * (1 + np.log(count)) for gram, count in Counter(found).items() if weights[gram[0]]}


def test_ngrams_match_their_slow_twin():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abc1  "), length)) for length in [0, 1, 5, 9, 20, 40, 300, 3000, 7] * 3]
    fast, slow = entries(*texts), [slow_entries(text) for text in texts]
    for mine, twin in zip(fast, slow):
        np.testing.assert_allclose(sorted(mine.values()), sorted(twin.values()), rtol=1e-5)
    assert [len(a.keys() & b.keys()) for a, b in pairwise(fast)] == [
        len(a.keys() & b.keys()) for a, b in pairwise(slow)
    ]


@pytest.mark.parametrize(
    "spelling",
    ["MOSKVA O'NEIL", " Москва,  oneil!", "Mo\u0301skvá\u00a0o’neil", "ｍｏｓｋｖａ\toneil", "moskva\x00-oneil"],
)
def test_any_spelling_has_all_the_features_of_the_plain_one(spelling):
    assert entries(spelling, marks=False) == entries("moskva oneil", marks=False)
    assert entries(spelling)[0].keys() >= entries("moskva oneil")[0].keys()


@pytest.mark.parametrize("spelling", ["BÒ  O'NEIL", "bo\u0300\u00a0o’neil", "b\u200bò\to'neil"])
def test_case_spacing_and_the_shapes_of_marks_do_not_matter(spelling):
    assert entries(spelling) == entries("bò o'neil")


def test_ideographs_count_as_themselves_and_as_their_sound():
    latin, capital, background = entries("beijing", "北京", "背景", marks=False)
    assert capital.keys() & background.keys() == latin.keys()
    assert len(capital) == len(latin) + 3


def slow_document_entries(text):
    counts = Counter()
    words = text.split()
    for place, word in enumerate(words):
        counts["word", word] += 5 if place < 10 else 1
        counts["stem", word[:5]] += (5 if place < 10 else 1) * (len(word) >= 5)
        counts["pair", *words[place - 1 : place + 1]] += (5 if place < 9 else 1) * (place > 0)
    return {gram: (3 if gram[0] == "word" else 2) * (1 + np.log(count)) for gram, count in (+counts).items()}


def slow_unspaced_grams(text):
    padded = f" {text} "
    grams = {padded[first:stop] for first in range(len(padded)) for stop in range(first + 1, first + 5)}
    sizes = {gram: sum(1 if each in "กขのは" else 2 for each in gram) for gram in grams}
    return {gram for gram, size in sizes.items() if 2 <= size <= 4 and gram.strip()}


def assert_twins_share_alike(fast, slow):
    assert list(map(len, fast)) == list(map(len, slow))
    assert [len(set(a) & set(b)) for a, b in pairwise(fast)] == [len(set(a) & set(b)) for a, b in pairwise(slow)]


def test_documents_match_their_slow_twin():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("aabb "), length)) for length in [0, 1, 6, 40, 300, 3000] * 3]
    fast, slow = entries(*texts, documents=True), list(map(slow_document_entries, texts))
    for mine, twin in zip(fast, slow):
        np.testing.assert_allclose(sorted(mine.values()), sorted(twin.values()), rtol=1e-5)
    assert_twins_share_alike(fast, slow)


def test_scripts_without_spaces_match_their_slow_twin():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("山水月กขのは "), length)) for length in [0, 1, 2, 9, 40, 300] * 3]
    assert_twins_share_alike(entries(*texts, unspaced=True), list(map(slow_unspaced_grams, texts)))
    assert entries("สวัส\u200bดี\tครับ", unspaced=True) == entries("สวัสดี ครับ", unspaced=True)


def test_words_among_ideographs_keep_their_features():
    mixed, word = entries("新款iPhone手机壳", "iphone", unspaced=True)
    assert mixed.keys() >= word.keys()


DOCUMENT, SENTENCE = "many words " * 30, "床前明月光疑是地上霜"


@pytest.mark.parametrize(
    ("texts", "style"),
    [
        (["Beijing", "北京", "กรุงเทพ", SENTENCE], {}),
        (["", "", DOCUMENT, DOCUMENT, "a title"], {"documents": True}),
        (["mostly", "English", "rows", SENTENCE, "สมชายอาศัยอยู่ที่ถนนมะลิ", "北京"], {"unspaced": True}),
        ([DOCUMENT + SENTENCE], {"documents": True, "unspaced": True}),
    ],
)
def test_the_style_is_that_of_most_texts(texts, style):
    assert TextStyle.of(survey_texts(pa.chunked_array([texts]))) == TextStyle(**style)


def test_vocabulary_finds_places():
    keys = np.random.default_rng(0).permutation(np.arange(-5000, 5000) << 40)
    assert Vocabulary(keys[:6000]).find(keys).tolist() == [*range(6000), *[ABSENT] * 4000]


@pytest.mark.parametrize("count", [0, 1, 300_000])
def test_keys_are_numbered_as_they_first_appear(count):
    keys = np.random.default_rng(0).integers(-100_000, 100_000, count) << 40
    distinct, places = numbered(keys)
    assert distinct.tolist() == list(dict.fromkeys(keys.tolist()))
    np.testing.assert_array_equal(distinct[places], keys)


def test_a_merged_census_has_the_counts_of_the_whole_matrix():
    whole = sp.random_array((200, 30), density=0.3, format="csr", dtype=np.float32, random_state=0)
    census = Census.merge(
        [Census.of(rows_table(sparse=whole[first : first + 70]), TextStyle()) for first in (0, 70, 140)]
    )
    columns = whole.toarray().astype(float)[:, census.keys >> KIND_BITS]
    assert columns.shape == whole.shape
    np.testing.assert_array_equal(census.frequencies, np.count_nonzero(columns, axis=0))


@pytest.mark.parametrize("width", [1, 8, 513, 2**23 + 5])
def test_rows_are_sorted_as_scipy_sorts_them(width):
    rng = np.random.default_rng(0)
    rows = [rng.choice(width, min(length, width), replace=False) for length in (0, 1, 400, 0, 7)]
    columns = np.concatenate(rows)
    starts = np.cumsum([0, *map(len, rows)])
    mine = sparse(starts, columns, rng.normal(size=len(columns)).astype(np.float32), width)
    twin = mine.sorted_indices()
    sort_rows(mine)
    np.testing.assert_array_equal(mine.indices, twin.indices)
    np.testing.assert_array_equal(mine.data, twin.data)


def fitted(rows):
    halves = [Census.of(rows.slice(0, 1), TextStyle()), Census.of(rows.slice(1), TextStyle())]
    return featuriser_of(SparseFeaturiser, Census.merge(halves), rows)


def matrix(featuriser, rows):
    return apply_parts([featuriser], Batch(rows)).features.toarray()


def test_counts_get_tf_idf_and_the_commonest_feature_comes_first():
    rows = rows_table(sparse=sp.csr_array([[3.0, 1], [0, 1], [0, 2]]))
    expected = np.array([1, (1 + np.log(3)) * (1 + np.log(2))])
    np.testing.assert_allclose(matrix(fitted(rows), rows)[0], expected / np.linalg.norm(expected), rtol=1e-3)


def test_other_values_are_only_scaled_and_their_signs_split():
    rows = rows_table(sparse=sp.csr_array([[3e30, -4e30], [0.5, 0], [0.5, 0], [0, -1], [0, 1]]))
    np.testing.assert_allclose(matrix(fitted(rows), rows)[[0, 4]], [[0.6, 0.8, 0], [0, 0, 1]], rtol=1e-5)


def test_unseen_features_are_counted_and_shorten_the_row():
    featuriser = fitted(rows_table(sparse=sp.csr_array([[1.0, 2], [1, 0]])))
    batch = apply_parts([featuriser], Batch(rows_table(sparse=sp.csr_array([[1.0, 2, 0], [1, 2, 7]]))))
    assert batch.unseen_features == 1
    whole, short = batch.features.toarray()
    assert np.linalg.norm(short) < 0.6
    np.testing.assert_allclose(short / np.linalg.norm(short), whole, rtol=1e-5)


def test_text_and_numbers_mix_whatever_the_numbers_unit():
    prices = np.array([[1.0, 7], [2, 7], [6, 7]])
    tables = [rows_table(text=["a", "b", ""], dense=prices * unit + 50) for unit in (1, 1000)]
    small, large = (matrix(fitted(rows), rows) for rows in tables)
    np.testing.assert_allclose(small, large, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(small[:2], axis=1), 1, rtol=1e-5)
    with pytest.raises(InputError, match=r"trained on rows with text and 2 numbers, but these rows have text$"):
        matrix(fitted(tables[0]), rows_table(text=["a"]))


def test_appended_features_leave_old_rows_as_they_were():
    old, new = rows_table(text=["red kettle", "blue kettle"]), rows_table(text=["green kettle"])
    before = fitted(old)
    after = before.extended(Census.of(new, TextStyle()), 3)
    np.testing.assert_array_equal(matrix(after, old)[:, : before.width], matrix(before, old))
    assert apply_parts([after], Batch(new)).unseen_features == 1  # the word pair, which no other row has
