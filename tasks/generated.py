"""Generated inputs of any size, as folders of Parquet files. The classes are the same whatever the seed."""

from collections.abc import Callable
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
            return ((count + 1) ** rng.random((len(labels), draws))).astype(np.int64) - 1

        of_class, of_topic = (
            own[labels[:, None], zipf(_POOL, _OWN)],
            topics[labels[:, None] % len(topics), zipf(_POOL, _TOPIC)],
        )
        indices = np.hstack([of_class, of_topic, zipf(features, _COMMON)])
        offsets = np.arange(0, indices.size + 1, indices.shape[1], np.int32)
        columns = {"indices": indices.ravel(), "values": np.ones(indices.size, np.float32)}
        return {name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()}

    return _write(folder, rows, 3 * (_OWN + _TOPIC + _COMMON), classes, seed, draw)


def _write(folder: Path, rows: int, row_values: int, classes: int, seed: int, draw: Callable) -> Path:
    folder.mkdir(parents=True)
    step = 1 if rows >= classes else classes // rows
    for number, span in enumerate(spans(rows, -(-rows * row_values // _FILE_VALUES))):
        labels = np.arange(span.start, span.stop) * step % classes
        table = pa.table({"label": labels} | draw(labels, np.random.default_rng([1 + seed, number])))
        pq.write_table(table, folder / f"{number:05}.parquet", compression="none", use_dictionary=False)
    return folder
