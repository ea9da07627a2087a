"""Generated inputs of any size, mostly as folders of Parquet files. The classes are the same whatever the seed."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.kernels.arrays import Array, spans

_FILE_VALUES = 12 << 20
_LATENT = 64  # dimensions in which the dense classes differ
_OWN, _TOPIC, _COMMON = 2, 6, 12  # a sparse row's draws from its class's, its topic's and everyone's features
_POOL = 32  # features of a class, and of a topic
_TOPIC_CLASSES = 100
_MOST_TAGS = 5
_TAGGED_FEATURES = 500_000
_FILE_TAGGED_ROWS = 50_000

_ODP_ROWS = 1_084_404
_ODP_CLASSES = 105_033
_ODP_FEATURES = 422_712
_TEST_DOCUMENTS = 10_000
_FILE_DOCUMENTS = 20_000
_LOG_LENGTH = (5.7, 0.8)  # the mean and deviation of the logarithm of a document's words
_LENGTH_LIMITS = (10, 6000)
_WORD_SHARES = (0.008, 0.092, 0.9)  # of a document's words: its class's own, its topic's and everyone's
_OWN_WORDS = 64
_TOPIC_WORDS = 512
_FIRST_OWN_WORD = 2000  # commoner words belong to no class
_FIRST_TOPIC_WORD = 200
_CLASSES_A_TOPIC = 50


def write_dense(folder: Path, rows: int, features: int, classes: int, seed: int = 0) -> Path:
    """Class means in a random subspace, under uniform noise."""
    fixed = np.random.default_rng(0)
    means = fixed.standard_normal((classes, _LATENT), np.float32)
    mixing = fixed.standard_normal((_LATENT, features), np.float32) / np.float32(48)

    def draw(labels: Array, rng: np.random.Generator) -> dict[str, pa.Array]:
        values = rng.random((len(labels), features), np.float32) + means[labels] @ mixing
        return {"features": pa.FixedSizeListArray.from_arrays(values.ravel(), features)}

    return _write(folder, rows, features, classes, seed, draw)


def write_sparse(folder: Path, rows: int, features: int, classes: int, seed: int = 0) -> Path:
    """Rows like short texts: 20 words, of the class, of a topic that it shares, and of everyone."""
    fixed = np.random.default_rng(0)
    own, topics = (fixed.integers(features, size=(count, _POOL)) for count in (classes, classes // _TOPIC_CLASSES + 1))

    def draw(labels: Array, rng: np.random.Generator) -> dict[str, pa.Array]:
        def zipf(count: int, draws: int) -> Array:
            return _zipf(count, (len(labels), draws), rng)

        of_class, of_topic = (
            own[labels[:, None], zipf(_POOL, _OWN)],
            topics[labels[:, None] % len(topics), zipf(_POOL, _TOPIC)],
        )
        indices = np.hstack([of_class, of_topic, zipf(features, _COMMON)])
        offsets = np.arange(0, indices.size + 1, indices.shape[1], np.int32)
        columns = {"indices": indices.ravel(), "values": np.ones(indices.size, np.float32)}
        return {name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()}

    return _write(folder, rows, 3 * (_OWN + _TOPIC + _COMMON), classes, seed, draw)


def write_tagged(folder: Path, rows: int, labels: int, seed: int = 0) -> Path:
    """Rows of 40 words with one to five labels of one topic, of skewed sizes. Each label gives some of the words."""
    fixed = np.random.default_rng(0)
    topics = labels // _TOPIC_CLASSES
    own_words, topic_words = (fixed.integers(_TAGGED_FEATURES, size=(count, _POOL)) for count in (labels, topics))
    folder.mkdir(parents=True)
    for number, span in enumerate(spans(rows, -(-rows // _FILE_TAGGED_ROWS))):
        rng = np.random.default_rng([1 + seed, number])
        count = len(span)
        topic = rng.integers(topics, size=(count, 1))
        drawn = topic + topics * _zipf(_TOPIC_CLASSES, (count, _MOST_TAGS), rng)
        lengths = rng.integers(1, _MOST_TAGS + 1, size=(count, 1))
        speakers = np.take_along_axis(drawn, rng.integers(lengths, size=(count, 10)), axis=1)
        words = [
            own_words[speakers, _zipf(_POOL, speakers.shape, rng)],
            topic_words[topic, _zipf(_POOL, (count, _TOPIC), rng)],
            _zipf(_TAGGED_FEATURES, (count, 2 * _COMMON), rng),
        ]
        indices = np.hstack(words)
        offsets = np.arange(0, indices.size + 1, indices.shape[1], np.int32)
        tags = drawn[np.arange(_MOST_TAGS) < lengths]
        columns = {
            "labels": pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()].astype(np.int32), tags),
            "indices": pa.ListArray.from_arrays(offsets, indices.ravel()),
            "values": pa.ListArray.from_arrays(offsets, np.ones(indices.size, np.float32)),
        }
        pq.write_table(pa.table(columns), folder / f"{number:05}.parquet")
    return folder


def _write(folder: Path, rows: int, row_values: int, classes: int, seed: int, draw: Callable) -> Path:
    folder.mkdir(parents=True)
    step = 1 if rows >= classes else classes // rows
    for number, span in enumerate(spans(rows, -(-rows * row_values // _FILE_VALUES))):
        labels = np.arange(span.start, span.stop) * step % classes
        table = pa.table({"label": labels} | draw(labels, np.random.default_rng([1 + seed, number])))
        pq.write_table(table, folder / f"{number:05}.parquet", compression="none", use_dictionary=False)
    return folder


def write_documents(folder: Path, scale: float) -> tuple[Path, Path]:
    """Write long bags of words in classes of skewed sizes, and give the training and the test input.

    Scale 1 has ODP's rows, classes and features. Training rows are sorted by class.
    """
    language = _Language(int(_ODP_CLASSES * scale))
    one_of_each = np.arange(language.classes)
    rng = np.random.default_rng(1)
    others = language.labels(int(_ODP_ROWS * scale) - language.classes, rng)
    splits = {"train": np.sort(np.r_[one_of_each, others]), "test": language.labels(_TEST_DOCUMENTS, rng)}
    folder.mkdir(parents=True, exist_ok=True)
    train, test = (_write_tables(folder / name, language.tables(labels, rng)) for name, labels in splits.items())
    return train, test


class _Language:
    """The words that each class's documents use: everyone's, those of a topic that it shares, and a few of its own."""

    def __init__(self, classes: int) -> None:
        fixed = np.random.default_rng(0)
        self.classes = classes
        self._own = fixed.integers(_FIRST_OWN_WORD, _ODP_FEATURES, (classes, _OWN_WORDS))
        self._topics = fixed.integers(_FIRST_TOPIC_WORD, _ODP_FEATURES, (classes // _CLASSES_A_TOPIC + 1, _TOPIC_WORDS))
        self._sizes = fixed.lognormal(size=classes)

    def labels(self, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.classes, count, p=self._sizes / self._sizes.sum())

    def tables(self, labels: Array, rng: np.random.Generator) -> Iterator[pa.Table]:
        """Draw a document for each label, as counts of words."""
        for first in range(0, len(labels), _FILE_DOCUMENTS):
            yield self._documents(labels[first : first + _FILE_DOCUMENTS], rng)

    def _documents(self, labels: Array, rng: np.random.Generator) -> pa.Table:
        lengths = rng.lognormal(*_LOG_LENGTH, len(labels)).clip(*_LENGTH_LIMITS).astype(np.int64)
        own_rows, topic_rows, common_rows = (
            np.arange(len(labels)).repeat(counts) for counts in rng.multinomial(lengths, _WORD_SHARES).T
        )
        own = self._own[labels[own_rows], _zipf(_OWN_WORDS, len(own_rows), rng)]
        topical = self._topics[labels[topic_rows] // _CLASSES_A_TOPIC, _zipf(_TOPIC_WORDS, len(topic_rows), rng)]
        common = _zipf(_ODP_FEATURES, len(common_rows), rng)
        cells = np.r_[own_rows, topic_rows, common_rows] * _ODP_FEATURES + np.r_[own, topical, common]
        cells, counts = np.unique(cells, return_counts=True)
        offsets = np.searchsorted(cells, np.arange(len(labels) + 1) * _ODP_FEATURES).astype(np.int32)
        indices = pa.ListArray.from_arrays(offsets, (cells % _ODP_FEATURES).astype(np.int32))
        values = pa.ListArray.from_arrays(offsets, counts.astype(np.float32))
        return pa.table({"label": labels + 1, "indices": indices, "values": values})


def _zipf(count: int, shape: int | tuple[int, int], rng: np.random.Generator) -> Array:
    """Draw ranks below `count`, each about as often as the inverse of its rank."""
    return ((count + 1) ** rng.random(shape)).astype(np.int64) - 1


def _write_tables(folder: Path, tables: Iterable[pa.Table]) -> Path:
    folder.mkdir()
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number:04}.parquet")
    return folder
