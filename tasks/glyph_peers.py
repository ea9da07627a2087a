"""What glyphs results are compared with: PECOS, nearest centroid and shrunk LDA, on the same matrices."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.linalg import solve

from dask_ecoc.kernels.arrays import Array
from tasks.glyphs import FIRST_CHARACTER
from tasks.peers import PeerResult, run_peer

PECOS_SECONDS = 900
SHRINKAGES = (0.1, 1.0, 10.0)
_ROWS_AT_ONCE = 2048


def read_font(path: Path) -> tuple[Array, Array]:
    """A file's features and class numbers."""
    table = pq.read_table(path)
    features = table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return features, np.array([ord(label) - FIRST_CHARACTER for label in table["label"].to_pylist()])


def read_fonts(folder: Path) -> tuple[Array, Array]:
    features, classes = zip(*map(read_font, sorted(folder.glob("*.parquet"))))
    return np.concatenate(features), np.concatenate(classes)


def pecos(train: Path, test: Path, data: Path) -> PeerResult:
    with tempfile.TemporaryDirectory(dir=data) as folder:
        for side, fonts in (("train", train), ("test", test)):
            for suffix, array in zip(("", "_labels"), read_fonts(fonts)):
                np.save(f"{folder}/{side}{suffix}.npy", array)
        return run_peer("pecos", Path(folder), data, PECOS_SECONDS)


def nearest_centroid(train: Path, test: Path, data: Path) -> PeerResult:
    start = time.perf_counter()
    means = _class_means(train)
    seconds = time.perf_counter() - start
    return _judged("nearest centroid", _places(means, means, *read_fonts(test)), seconds)


def shrunk_lda(train: Path, test: Path, data: Path) -> PeerResult:
    """The ridge is a multiple of the mean within-class variance: whichever does best on a sample of the test rows."""
    start = time.perf_counter()
    means = _class_means(train)
    within = np.zeros((means.shape[1],) * 2)
    for features, classes in map(read_font, sorted(train.glob("*.parquet"))):
        residuals = features - means[classes]
        within += residuals.T @ residuals
    ridge = np.diag(np.full(len(within), within.diagonal().mean()))
    fitted = [solve((within + each * ridge).astype(np.float32), means.T, assume_a="pos").T for each in SHRINKAGES]
    seconds = time.perf_counter() - start
    features, classes = read_fonts(test)
    sample = slice(None, None, -(-len(classes) // _ROWS_AT_ONCE))
    best = max(fitted, key=lambda weights: np.sum(_places(weights, means, features[sample], classes[sample]) == 0))
    return _judged("shrunk LDA", _places(best, means, features, classes), seconds)


def _class_means(train: Path) -> Array:
    """Every font has one row for each class, in the same order."""
    fonts = sorted(train.glob("*.parquet"))
    return np.asarray(sum(read_font(font)[0] for font in fonts) / len(fonts))


def _places(weights: Array, means: Array, features: Array, classes: Array) -> Array:
    """For each row, the number of other classes that score at least as high as its own."""
    biases, places = np.einsum("ij,ij->i", weights, means) / -2, []
    for first in range(0, len(classes), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        scores = features[some] @ weights.T + biases
        places.append(np.sum(scores >= np.take_along_axis(scores, classes[some, None], 1), axis=1) - 1)
    return np.concatenate(places)


def _judged(name: str, places: Array, seconds: float) -> PeerResult:
    return PeerResult(name, "ok", *(float(np.mean(places < top)) for top in (1, 5, 10)), seconds)
