"""Several labels a row, beside PECOS and omikuji: `python -m tasks.labels [SET...]`.

The method is that of `tasks.compare`, and every tool's answers are scored by the same code. `scaling` times generated
rows at two sizes. Put the sets under --data, as NAME.train.* and NAME.test.*, with any NAME.classes.tsv.gz.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from dask_ecoc.jobs.evaluate.metrics import LabelTally
from dask_ecoc.model.ranking import Ranking
from dask_ecoc.model.roles import ModelParts
from tasks.compare import microseconds_a_row, ratios
from tasks.datasets import data_option
from tasks.generated import write_tagged
from tasks.measure import bytes_below, print_table
from tasks.peers import PeerResult, run_peer
from tasks.runs import WORKERS, ecoc, featurised, model_parts, read_rows

SETS = ("bibtex", "delicious", "tibkat-core", "tibsid")
PEERS = ("pecos", "omikuji")
_MEASURES = {
    "P@1": "precision_at_1",
    "P@3": "precision_at_3",
    "P@5": "precision_at_5",
    "PSP@5": "ps_precision_at_5",
    "F1@5": "f1_at_5",
}
_COSTS = ["calibration error", "training, s", "prediction, µs a row", "model, MB"]
_SCALES = ((100_000, 10_000), (1_000_000, 100_000))  # rows and labels


def ours(name: str, train: Path, test: Path, model: Path, *flags: object) -> tuple[PeerResult, dict]:
    _, usage = ecoc("train", train, "--multi-label", "--out", model, "--workers", WORKERS, *flags)
    metrics, _ = ecoc("evaluate", model, test)
    parts = model_parts(model)
    each_row = microseconds_a_row(parts, featurised(parts, read_rows(test, multi_label=True))[0])
    costs = {"train_seconds": usage.seconds, "predict_microseconds": each_row, "model_bytes": bytes_below(model)}
    return PeerResult(name, "ok", **costs), metrics


def write_matrices(parts: ModelParts, train: Path, test: Path, folder: Path) -> None:
    for side, path in {"test": test, "train": train}.items():
        features, truth = featurised(parts, read_rows(path, multi_label=True))
        sp.save_npz(folder / f"{side}.npz", normalize(sp.csr_matrix(features)), compressed=False)
    marks = np.ones(len(truth.classes), np.float32), truth.classes, truth.starts
    sp.save_npz(folder / "train_labels.npz", sp.csr_matrix(marks, shape=(len(truth), len(parts.classes))))


def scored(ranked: np.ndarray, parts: ModelParts, test: Path) -> dict:
    truth = parts.classes.truth(read_rows(test, multi_label=True)["label"])
    ranking = Ranking(ranked, np.zeros(ranked.shape, np.float32))
    metrics = LabelTally.of(truth, ranking, parts.classes, 1, np.empty(0, int)).metrics(1)
    return metrics | {"calibration_error": None}


def _row(result: PeerResult, metrics: dict) -> list[str]:
    if result.status != "ok":
        return [result.name, result.status, *[""] * (len(_MEASURES) + len(_COSTS) - 1)]
    error = metrics["calibration_error"]
    return [
        result.name,
        *(f"{100 * metrics[key]:.1f}" for key in _MEASURES.values()),
        "" if error is None else f"{error:.3f}",
        f"{result.train_seconds:.1f}",
        f"{result.predict_microseconds:.0f}",
        f"{result.model_bytes / 1e6:.1f}",
    ]


def compare(name: str, data: Path, scratch: Path, peers: tuple[str, ...], limit: float) -> None:
    train, test = (next(data.glob(f"{name}.{side}.*"), None) for side in ("train", "test"))
    if not (train and test):
        raise click.ClickException(f"{data} lacks {name}.train.* or {name}.test.*")
    model = scratch / "model"
    ecoc("train", test, "--multi-label", "--out", model)  # compiles any kernels that are not in the cache
    our, metrics = ours("dask-ecoc", train, test, model)
    rows = [_row(our, metrics)]
    parts = model_parts(model)
    write_matrices(parts, train, test, scratch)
    for peer in peers:
        their = run_peer(peer, scratch, data, limit)
        rows.append(_row(their, scored(their.ranked, parts, test) if their.status == "ok" else {}))
        if their.status == "ok":
            print(ratios(our, their), flush=True)
    if (classes := data / f"{name}.classes.tsv.gz").exists():
        rows.append(_row(*ours("dask-ecoc with --classes", train, test, scratch / "named", "--classes", classes)))
    print_table(["system", *_MEASURES, *_COSTS], rows)


def scaling(scratch: Path) -> None:
    seconds = []
    for rows, labels in _SCALES:
        train = write_tagged(scratch / f"train-{rows}", rows, labels)
        test = write_tagged(scratch / f"test-{rows}", 10_000, labels, seed=1)
        if not seconds:
            ecoc("train", test, "--multi-label", "--out", scratch / "model")
        result, metrics = ours(f"{rows:,} rows of {labels:,} labels", train, test, scratch / "model")
        print_table(["input", *_MEASURES, *_COSTS], [_row(result, metrics)])
        seconds.append(result.train_seconds)
    print(f"ten times the rows and labels take {seconds[1] / seconds[0]:.1f}x the time")


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice([*SETS, "scaling"]))
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS), default=PEERS, help="By default, both.")
@click.option("--limit", default=1800.0, show_default=True, help="Seconds that a peer may take on one set.")
@data_option
def main(sets: tuple[str, ...], peers: tuple[str, ...], limit: float, data: Path) -> None:
    data.mkdir(parents=True, exist_ok=True)
    for name in sets or (*SETS, "scaling"):
        print(f"## {name}", flush=True)
        with tempfile.TemporaryDirectory(dir=data) as folder:
            if name == "scaling":
                scaling(Path(folder))
            else:
                compare(name, data, Path(folder), peers, limit)


if __name__ == "__main__":
    main()
