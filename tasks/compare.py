"""The default recipe beside its peers: `python -m tasks.compare [SET...]`.

The peers are installed in an environment of their own. They get the feature matrix that our model makes, and two
threads. Our training time is the whole command, so it includes reading and featurising the text, which theirs do not.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
import scipy.sparse as sp

from dask_ecoc import load
from dask_ecoc.kernels.arrays import Sparse, spans
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import Batch, apply_parts, batch_rows
from tasks.datasets import build, data_option
from tasks.measure import print_table
from tasks.peers import PEERS, PeerResult, run_peer
from tasks.runs import WORKERS, ecoc, featurised, model_parts, percent, read_rows

SETS = ("wordnet", "cities", "places")
_HEADER = ["system", "top-1", "top-5", "top-10", "training, s", "prediction, µs a row", "model, MB", "peak memory, GB"]
_FIRST_ANSWER = """
import sys, time
start = time.perf_counter()
import dask_ecoc
model = dask_ecoc.load(sys.argv[1])
model.predict(["first row"])
first = time.perf_counter()
model.predict(["second row"])
second = time.perf_counter()
print(f"import, load and answer one row: {first - start:.2f} s; the next row: {1e3 * (second - first):.1f} ms")
"""


def microseconds_a_row(parts: ModelParts, features: Sparse) -> float:
    """From the feature matrix to probabilities, as the peers are timed."""

    def answer(span: range) -> None:
        apply_parts(parts.after_featuriser, Batch(features=features[span.start : span.stop]))

    answer(range(1))
    rows, start = features.shape[0], time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(answer, spans(rows, WORKERS * -(-rows // (WORKERS * batch_rows(parts))))))
    return 1e6 * (time.perf_counter() - start) / rows


def ours(train: Path, test: Path, scratch: Path, cold: bool) -> PeerResult:
    """Also leaves the feature matrices in `scratch`."""
    model = scratch / "model"
    command = ("train", train, "--out", model, "--workers", WORKERS)
    if cold:
        _, usage = ecoc(*command, environment={"NUMBA_CACHE_DIR": str(scratch / "kernels")})
        print(f"first run, compiling the kernels: {usage.seconds:.0f} s")
    _, usage = ecoc(*command)
    metrics, _ = ecoc("evaluate", model, test)
    parts, test_rows = model_parts(model), read_rows(test)
    for side, rows in (("train", read_rows(train)), ("test", test_rows)):
        features, classes = featurised(parts, rows)
        sp.save_npz(scratch / f"{side}.npz", sp.csr_matrix(features), compressed=False)
        np.save(scratch / f"{side}_labels.npy", classes)
    each_row, size = microseconds_a_row(parts, features), sum(file.stat().st_size for file in model.iterdir())
    loaded, texts, start = load(model), test_rows["text"].to_pylist(), time.perf_counter()
    loaded.predict(texts, threads=WORKERS)
    print(f"from text: {1e6 * (time.perf_counter() - start) / len(texts):.0f} µs a row")
    print(f"calibration error: {metrics['calibration_error']:.3f}", flush=True)
    subprocess.run([sys.executable, "-c", _FIRST_ANSWER, model], check=True)
    accuracy = [metrics[f"top{k}"] for k in (1, 5, 10)]
    return PeerResult("dask-ecoc", "ok", *accuracy, usage.seconds, each_row, size, usage.peak_bytes)


def _row(result: PeerResult) -> list[str]:
    if result.status != "ok":
        return [result.name, result.status, *[""] * 6]
    costs = [result.train_seconds, result.predict_microseconds, result.model_bytes / 1e6]
    return [result.name, *percent(asdict(result)), *(f"{each:.0f}" for each in costs), f"{result.peak_bytes / 1e9:.1f}"]


def compare(train: Path, test: Path, data: Path, peers: tuple[str, ...], limit: float, cold: bool) -> None:
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        results = [ours(train, test, Path(scratch), cold)]
        for peer in peers:
            results.append(run_peer(peer, Path(scratch), data, limit))
            click.echo(results[-1], err=True)
    print_table(_HEADER, map(_row, results))


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(SETS))
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS), default=PEERS, help="By default, all.")
@click.option("--limit", default=600.0, show_default=True, help="Seconds that a peer may take on one set.")
@click.option("--cold/--no-cold", default=True, help="Also time a run that compiles the kernels, on the last set.")
@data_option
def main(sets: tuple[str, ...], peers: tuple[str, ...], limit: float, cold: bool, data: Path) -> None:
    for name in (sets := sets or SETS):
        print(f"## {name}", flush=True)
        compare(*build(name, data), data, peers, limit, cold and name == sets[-1])


if __name__ == "__main__":
    main()
