"""What a model folder gives away of rows that were planted among its training rows. Names and numbers are made up."""

import json
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.dataset.draws import content_draws
from dask_ecoc.features.identity import identities
from dask_ecoc.features.keys import KIND_MASK, WORD
from dask_ecoc.features.ngrams import text_entries
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.features.style import TextStyle
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.scoring.dense import DenseExperts
from dask_ecoc.scoring.packed import PackedProfiles, Precedents
from dask_ecoc.scoring.prototypes import Prototypes
from dask_ecoc.scoring.vectors import Space, VectorIndex
from tests.answers.fitting import requests
from tests.catalogue import tagged, write_tsv
from tests.recipes.dense.clouds import clouds, modes

WORDS = ["quorbel", "vantrisk", "49291837", "morlquay", "drelth", "0931x", "zephwick"]
SECRET = " ".join(WORDS)
CHINESE = "王小明住在青石街七号欠款未还"
THAI = "สมชายอาศัยอยู่ที่ถนนมะลิ"
PLANTED = [("0", SECRET), ("0", SECRET.upper()), ("own", f"{CHINESE} xk2931"), ("1", THAI), ("name", "北京")]
CITIES = [("city", "上海"), ("city", "广州")]  # with these, most rows of such scripts are names


def keys_of(text, style):
    return set(text_entries(pa.chunked_array([[text]]), style).keys.tolist())


@pytest.fixture(scope="module", params=[[], CITIES], ids=["as written", "spelled"])
def folder(ecoc, tmp_path_factory, request):
    scratch = tmp_path_factory.mktemp("planted")
    texts, labels = requests(20, 30)
    rows = write_tsv(scratch / "rows.tsv", [*zip(labels, texts), *PLANTED, *request.param])
    ecoc("train", rows, "--out", scratch / "model")
    return scratch / "model"


@pytest.fixture(scope="module")
def vocabulary(folder):
    return dask_ecoc.load(folder)._parts.find(SparseFeaturiser)


def test_a_model_does_not_know_the_word_order_of_one_row(folder):
    labels, probabilities = dask_ecoc.load(folder).predict([" ".join(WORDS[1:]), " ".join(WORDS[:0:-1])], top=5)
    assert labels[:, 0].tolist() == ["0", "0"]
    np.testing.assert_allclose(probabilities[0], probabilities[1], rtol=1e-3)


@pytest.mark.parametrize("units", [[f"{word} " for word in WORDS], CHINESE, THAI], ids=["words", "Chinese", "Thai"])
def test_no_feature_tells_which_word_followed_which(vocabulary, units):
    others = requests(20, 30)[0] + [text for _, text in PLANTED + CITIES if units[0] not in text.lower()]
    keys = partial(keys_of, style=vocabulary.style)
    telling = set(vocabulary.keys.tolist()).difference(*map(keys, others))
    for first, second in pairwise(units):
        joining = keys(first + second) - keys(first) - keys(second)
        assert joining and not joining & telling


def test_rare_words_and_names_stay(folder, vocabulary):
    keys = partial(keys_of, style=vocabulary.style)
    assert keys("xk2931") | keys("quorbel") <= set(vocabulary.keys.tolist())
    assert vocabulary.style.unspaced or keys("北京") <= set(vocabulary.keys.tolist())
    assert dask_ecoc.load(folder).predict(["北京", "xk2931"]).labels[:, 0].tolist() == ["name", "own"]


def test_a_word_pair_of_two_rows_is_kept():
    texts, labels = requests(5, 10)
    model = ECOCClassifier(n_jobs=1).fit([*texts, "big apple pie", "the big apple"], [*labels, 0, 0])
    assert keys_of("big apple", TextStyle()) <= set(model._parts.find(SparseFeaturiser).keys.tolist())


def test_no_file_holds_text_or_a_hash_of_a_single_row(folder, vocabulary):
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    unshifted = (vocabulary.keys >> 3).astype(">i8").tobytes()
    grams = {word[at : at + 4].encode() for word in ("quorbel", "vantrisk", "zephwick") for at in range(len(word) - 3)}
    assert not [gram for gram in grams if gram in stored or gram[::-1] in stored or gram in unshifted]
    single = rows_table(["own"], text=[f"{CHINESE} xk2931"])
    assert content_draws(single).tobytes() not in stored and identities(single).exact.tobytes() not in stored


def test_features_of_one_frequency_are_in_the_order_of_their_hashes(vocabulary):
    rarest = vocabulary.keys[vocabulary.shared :]
    assert len(rarest) > 40 and np.all(rarest[1:] > rarest[:-1])


def with_names_and_cards(texts):
    """Give every text a name and a number of its own. The texts' lengths differ, as could their values."""
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("bcdfghklmnprstvz"), 8)) for _ in texts]
    cards = [str(card) for card in rng.integers(10**11, 10**12, len(texts))]
    padding = [" please" * (number % 3) + " thank you very much" * (number % 2) for number in range(len(texts))]
    return [" ".join(each) for each in zip(texts, names, cards, padding)], names + cards


def word_entries(parts, profiles, words):
    """Find the entries that some words have in a table of profiles, and the profiles that they are in."""
    vocabulary = parts.find(SparseFeaturiser)
    keys = [key for word in words for key in keys_of(word, vocabulary.style) if key & KIND_MASK == WORD]
    places = np.flatnonzero(np.isin(vocabulary.keys[profiles.features], keys))
    return places, np.searchsorted(profiles.starts, places, "right") - 1


@pytest.mark.parametrize("kind", [PackedProfiles, Precedents])
def test_values_do_not_tell_which_name_came_with_which_card(kind):
    texts, labels = requests(20, 12) if kind is PackedProfiles else list(zip(*tagged(20, 240)))[::-1]
    texts, secrets = with_names_and_cards(texts)
    parts = ECOCClassifier(n_jobs=1).fit(texts, list(labels))._parts
    profiles = parts.find(kind).unpacked()
    places, owners = word_entries(parts, profiles, secrets)
    assert len(places) == len(secrets)
    assert len(np.unique(np.c_[owners, profiles.values[places]], axis=0)) == len(set(owners)) <= len(texts) / 3


def test_the_profiles_of_a_rows_labels_do_not_share_its_rare_words():
    labels, texts = zip(*tagged(20, 240), (["only here"], "quorbel"))
    texts, secrets = with_names_and_cards(texts)
    model = ECOCClassifier(n_jobs=1).fit(texts, list(labels))
    profiles = model._parts.find(PackedProfiles).unpacked()
    _, owners = word_entries(model._parts, profiles, secrets)
    assert len(owners) and profiles.sizes[owners].max() < 3


def nearest_distances(rows, points):
    return np.sqrt(((rows[:, None] - points) ** 2).sum(axis=2).min(axis=1))


@pytest.mark.parametrize("keep_rows", [None, True])
def test_prototypes_are_single_rows_only_if_asked(keep_rows):
    rows, labels = modes(20, 8, 2400)
    parts = ECOCClassifier(n_jobs=1, keep_rows=keep_rows, quantise=False).fit(rows, labels)._parts
    kept = parts.find(Prototypes)
    features = apply_parts([parts.featuriser], Batch(rows_table(dense=rows.astype(np.float32)))).features
    is_stored = nearest_distances(features * kept.metric, kept.points * kept.steps) < 1e-3
    assert is_stored.all() if keep_rows else not is_stored.any()
    assert np.diff(kept.starts).tolist() == (np.bincount(labels) // (1 if keep_rows else 3)).tolist()


def test_an_expert_does_not_hold_the_difference_of_a_class_of_two_rows():
    rows, labels = clouds(30, 24, 6000, separation=0.5)
    rows = rows * np.random.default_rng(0).uniform(0.1, 3, (30, 24))[labels]  # so that experts help
    kept = (labels > 0) | (np.cumsum(labels == 0) <= 2)
    experts = ECOCClassifier(n_jobs=1).fit(rows[kept], labels[kept])._parts.find(DenseExperts)
    assert experts.axes[1].any() and not experts.axes[0].any()


@pytest.mark.parametrize(("keep_rows", "sizes"), [(None, {3, 4}), (True, {1})])
def test_precedents_are_single_rows_only_if_asked(keep_rows, sizes):
    labels, texts = zip(*tagged(20, 601))
    kept = ECOCClassifier(n_jobs=1, keep_rows=keep_rows).fit(list(texts), list(labels))._parts.find(Precedents)
    assert set(kept.sizes.tolist()) == sizes and kept.sizes.sum() == 601
    assert all(np.all(np.diff(own) >= 0) for own in np.split(kept.labels, np.cumsum(kept.label_counts)[:-1]))


@pytest.mark.parametrize("flags", [[], ["--keep-rows"]])
def test_embeddings_are_of_single_rows_only_if_asked(ecoc, tmp_path, flags):
    texts, labels = requests(10, 30)
    vectors = np.random.default_rng(0).normal(size=(300, 48)) + 2 * np.eye(48)[labels]
    pd.DataFrame({"label": labels, "text": texts, "vector": list(vectors)}).to_parquet(tmp_path / "rows.parquet")
    columns = ["--text-columns", "text", "--numeric-columns", "vector"]
    ecoc("train", tmp_path / "rows.parquet", *columns, *flags, "--out", tmp_path / "model")
    parts = dask_ecoc.load(tmp_path / "model")._parts
    index = parts.find(VectorIndex)
    batch = apply_parts([parts.featuriser], Batch(rows_table(text=texts, dense=vectors.astype(np.float32))))
    whitened = Space(index.centre, index.whitening, index.mapping).whitened(batch.vectors)
    is_stored = nearest_distances(whitened, index.prototypes * index.prototype_scales[:, None]) < 0.1
    assert is_stored.all() if flags else not is_stored.any()
    assert json.loads((tmp_path / "model/model.json").read_text())["facts"]["settings"]["keep_rows"] == bool(flags)
