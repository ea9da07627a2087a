import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from dask_ecoc.features import characters, ngrams
from dask_ecoc.features.census import Census
from dask_ecoc.features.identity import identities
from dask_ecoc.features.keys import KIND_MASK, PAIR
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.features.style import TextStyle
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table
from tests.answers.fitting import requests, words
from tests.training import featuriser_of


def prose(count):
    return " ".join(np.random.default_rng(0).choice(words(2000, 0), count))


def entries(text):
    _, keys, values = ngrams.text_entries(pa.chunked_array([[text]]), TextStyle())
    return dict(zip(keys.tolist(), values.tolist()))


def features(rows):
    return apply_parts(
        [featuriser_of(SparseFeaturiser, Census.of(rows, TextStyle()), rows)], Batch(rows)
    ).features.toarray()


def test_a_text_in_pieces_loses_only_the_word_pairs_at_the_cuts(monkeypatch):
    text = prose(3000)
    whole, hashes = entries(text), identities(rows_table(text=[text]), 32)
    monkeypatch.setattr(characters, "_RUN_BYTES", 4000)
    monkeypatch.setattr(characters, "_PIECE_CHARACTERS", 1000)
    cut = entries(text)
    changed = [key for key, value in whole.items() if cut.get(key) != value]
    assert 0 < len(changed) <= len(text) / 990 and {key & KIND_MASK for key in changed} == {PAIR}
    np.testing.assert_equal(identities(rows_table(text=[text]), 32), hashes)


def test_rows_have_the_same_features_in_runs_of_any_length(monkeypatch):
    rows = rows_table(text=["", *requests(10, 10)[0], ""])
    whole = features(rows)
    monkeypatch.setattr(characters, "_RUN_BYTES", 100)
    np.testing.assert_array_equal(features(rows), whole)


def test_a_text_of_too_many_features_keeps_its_commonest(monkeypatch):
    monkeypatch.setattr(ngrams, "_MOST_KEYS_A_ROW", 5000)
    kept = entries(prose(30_000).replace(" ", " often ", 20_000))
    assert len(kept) == 5000 and max(kept, key=kept.get) in entries("often")


@pytest.mark.parametrize("text", [prose(600_000), "窗装双创" * 350_000], ids=["words", "no spaces"])
def test_a_long_text_takes_little_memory(text):
    rows = rows_table(text=["short", text])
    tracemalloc.start()
    Census.of(rows, TextStyle()), identities(rows, 32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
