"""The Python steps of `check-floors`, which runs them in the environment of lowest versions."""

import json
import pkgutil
import subprocess
import sys
from http.client import HTTPConnection
from importlib import import_module
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from packaging.requirements import Requirement
from packaging.version import Version

CLASSES = 12
LABELS = np.arange(20 * CLASSES) % CLASSES


def versions() -> None:
    """Check that each floor is what was installed. A floor that conflicts with another is passed over in silence."""
    assert not find_spec("pandas"), "a dependency has brought pandas"
    for requirement in map(Requirement, requires("dask-ecoc")):
        if requirement.marker and requirement.marker.evaluate({"extra": "test"}):
            continue  # that extra is not installed here
        for floor in (each.version for each in requirement.specifier if each.operator == ">="):
            installed = version(requirement.name)
            assert Version(installed) == Version(floor), f"{requirement} gave {installed}: raise its floor"


def inputs() -> None:
    """Write small inputs, whose classes are easily told apart, and a store's manifest."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{"label": f"c{label}", "text": text} for label, text in zip(LABELS, _texts())]
    Path("text").mkdir()
    Path("text/first.csv").write_text("label,text\n" + "".join(f"{row['label']},{row['text']}\n" for row in rows[:200]))
    Path("later.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[200:]))
    Path("store.toml").write_text('train = "text"\nout = "store"\n[store]\nmargin = 1\n')
    Path("sparse.svm").write_text("".join(f"{label} {label + 1}:1 {20 + n}:0.1\n" for n, label in enumerate(LABELS)))
    pq.write_table(pa.table({"label": LABELS, "features": _dense_rows().tolist()}), "dense.parquet")


def learned(name: str) -> None:
    """Check the metrics on standard input."""
    top1 = json.load(sys.stdin)["top1"]
    assert top1 > 0.9, f"{name} has a top-1 of {top1}"


def served(store: str) -> None:
    """Start the server, and check one answer."""
    with subprocess.Popen(["ecoc", "serve", store, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = HTTPConnection("127.0.0.1", int(server.stdout.readline().rpartition(":")[2]), timeout=60)
            connection.request("POST", "/predict", json.dumps({"instances": _texts()[:1]}))
            assert json.load(connection.getresponse())["predictions"][0]["labels"][0] == "c0"
        finally:
            server.terminate()


def library() -> None:
    """Import every module and extra, and fit the estimator."""
    import dask_ecoc

    for module in pkgutil.walk_packages(dask_ecoc.__path__, "dask_ecoc."):
        if not module.name.endswith(("__main__", "preload")):
            import_module(module.name)
    for extra in ("deltalake", "fsspec.implementations.http", "s3fs"):
        import_module(extra)
    encoded = dask_ecoc.ECOCClassifier(encoder="Xenova/all-MiniLM-L6-v2").fit(_texts(), LABELS)
    assert encoded.score(_texts(), LABELS) > 0.9
    rows = _dense_rows()
    assert dask_ecoc.ECOCClassifier().fit(rows, LABELS).score(rows, LABELS) > 0.9


def _texts() -> list[str]:
    return [f"{'abcdefghijkl'[label] * 5} row{number}" for number, label in enumerate(LABELS)]


def _dense_rows() -> np.ndarray:
    random = np.random.default_rng(0)
    return 5 * random.normal(size=(CLASSES, 8))[LABELS] + random.normal(size=(len(LABELS), 8))


if __name__ == "__main__":
    step, *arguments = sys.argv[1:]
    {"versions": versions, "inputs": inputs, "learned": learned, "served": served, "library": library}[step](*arguments)
