"""Default settings on public sets, beside simple baselines: `python -m tasks.quality [PART...]`. By default, all parts.

\b
a set's name  top-1 of ours, of the nearest neighbour, and of TF-IDF with LinearSVC
unknown       clinc150's rows of no class, from `clinc150.oos-test.tsv.gz`
repeats       calibration on cities, with each training row once and five times

Sets that `tasks.datasets` does not build must be in the data folder, as NAME.train.* and NAME.test.*.
docs/benchmarks.md names their sources. `python -m tasks.warm` measures warm starts.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import roc_auc_score

from dask_ecoc import load
from dask_ecoc.kernels.arrays import Array, Matrix
from tasks import baselines, datasets
from tasks.datasets import find
from tasks.glyph_peers import read_fonts
from tasks.measure import bytes_below, print_table
from tasks.runs import WORKERS, ecoc, read_rows, write_tsv

SETS = ("aloi", "glyphs", "places", "cities", "wordnet", "banking77", "clinc150", "jobbert", "naics", "melo-usa-en")
SETS += ("askapatient", "poets")
_HEADINGS = ("set", "dask-ecoc", "nearest neighbour", "LinearSVC", "calibration error", "model, MB")
_MOST_PAIRS = 4e9  # of a test row and a training row; beyond this, the nearest neighbour answers an even sample
_SURE = 0.9
_HELD_OUT = 0.05


def _matrices(train: Path, test: Path) -> tuple[Matrix, Array, Matrix, Array]:
    """Read a set as the baselines take it: the features and labels of training rows, and then of test rows."""
    if train.is_dir():
        return *read_fonts(train), *read_fonts(test)
    if ".libsvm" in train.suffixes:
        features, labels = load_svmlight_file(train, dtype=np.float32, zero_based=True)
        queries, truth = load_svmlight_file(test, n_features=features.shape[1], dtype=np.float32, zero_based=True)
        return features.toarray(), labels, queries.toarray(), truth
    rows, asked = read_rows(train), read_rows(test)
    features, queries = baselines.tf_idf(rows["text"].to_pylist(), asked["text"].to_pylist())
    return features, rows["label"].to_numpy(), queries, asked["label"].to_numpy()


def _trained(train: Path, test: Path, model: Path) -> dict[str, float]:
    ecoc("train", train, "--workers", WORKERS, "--out", model)
    return ecoc("evaluate", model, test, "--workers", WORKERS)[0]


def accuracy_line(name: str, data: Path, folder: Path) -> list[str]:
    train, test = find(name, "train", data), find(name, "test", data)
    metrics = _trained(train, test, folder / "model")
    features, labels, queries, truth = _matrices(train, test)
    stride = int(len(labels) * len(truth) // _MOST_PAIRS) + 1
    nearest = np.mean(baselines.nearest_neighbour(features, labels, queries[::stride]) == truth[::stride])
    linear = None if isinstance(features, np.ndarray) else baselines.linear_svc(features, labels, queries)
    return [
        name,
        f"{100 * metrics['top1']:.1f}",
        f"{100 * nearest:.1f}" + (f", on {len(truth[::stride]):,} rows" if stride > 1 else ""),
        "" if linear is None else f"{100 * np.mean(linear == truth):.1f}",
        f"{metrics['calibration_error']:.3f}",
        f"{bytes_below(folder / 'model') / 1e6:.1f}",
    ]


def unknown(data: Path, folder: Path) -> str:
    ecoc("train", find("clinc150", "train", data), "--workers", WORKERS, "--out", folder / "model")
    known, strange = (
        load(folder / "model").predict(read_rows(find("clinc150", side, data))["text"].to_pylist()).probabilities[:, 0]
        for side in ("test", "oos-test")
    )
    area = roc_auc_score(np.arange(len(known) + len(strange)) < len(known), np.r_[known, strange])
    shares = f"{np.mean(strange > _SURE):.1%} of the rows of no class, and {np.mean(known > _SURE):.1%} of the others"
    return f"clinc150: above {_SURE} are {shares}; AUROC {area:.3f}"


def repeats(data: Path, folder: Path) -> str:
    """The set's own test file has one row of each class, whatever its size, so rows are held out at random instead."""
    rows = read_rows(find("cities", "train", data))
    held = np.random.default_rng(0).random(len(rows)) < _HELD_OUT
    test = write_tsv(folder / "test.tsv.gz", rows.filter(held))
    lines = []
    for copies in (1, 5):
        train = write_tsv(folder / f"{copies}.tsv.gz", pa.concat_tables([rows.filter(~held)] * copies))
        metrics = _trained(train, test, folder / "model")
        figures = f"top-1 {100 * metrics['top1']:.1f}, calibration error {metrics['calibration_error']:.3f}"
        lines.append(f"cities x {copies}, on {metrics['rows']:,} held-out rows: {figures}")
    return "\n".join(lines)


_OTHER_PARTS = {"unknown": unknown, "repeats": repeats}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice([*SETS, *_OTHER_PARTS]))
@datasets.data_option
def main(parts: tuple[str, ...], data: Path) -> None:
    data.mkdir(parents=True, exist_ok=True)
    table = []
    for part in parts or (*SETS, *_OTHER_PARTS):
        with tempfile.TemporaryDirectory(dir=data) as folder:
            if part in _OTHER_PARTS:
                print(_OTHER_PARTS[part](data, Path(folder)), flush=True)
            else:
                table.append(accuracy_line(part, data, Path(folder)))
                click.echo(table[-1], err=True)
    print_table(_HEADINGS, table)


if __name__ == "__main__":
    main()
