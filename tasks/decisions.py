"""Accepting answers, and finding wrong labels: `python -m tasks.decisions [accept] [audit]`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv as pv

from tasks.datasets import data_option
from tasks.measure import print_table
from tasks.runs import ecoc, read_rows, write_tsv

_TARGETS = (0.9, 0.95)
_ACCEPTED = {  # the files, besides the training rows, that each model is given
    "naics": ("naics", ["validation"]),
    "naics, with its class file": ("naics", ["validation", "classes"]),
    "banking77": ("banking77", []),
    "wordnet": ("wordnet", []),
}
_AUDITED = ("naics", "banking77")
_CHANGED = 0.01
_SEEDS = 3


def decided(model: Path, test: Path, target: float) -> list[dict]:
    flags = ["--target-precision", target, "--top", 1, "--out", "-"]
    command = [sys.executable, "-m", "dask_ecoc", "predict", model, test, *flags]
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
    return list(map(json.loads, output.splitlines()))


def lineages(path: Path) -> dict[str, set[str]]:
    """Each label of a class file, with all that lie above it."""
    strings = pv.ConvertOptions(column_types={"label": pa.string(), "parent": pa.string()})
    table = pv.read_csv(path, parse_options=pv.ParseOptions(delimiter="\t", quote_char=False), convert_options=strings)
    parents = dict(zip(table["label"].to_pylist(), table["parent"].to_pylist()))

    def upwards(label: str) -> set[str]:
        return {label} | upwards(parents[label]) if label else set()

    return {label: upwards(label) for label in parents}


def accept(data: Path, scratch: Path) -> None:
    rows = []
    for title, (name, roles) in _ACCEPTED.items():
        flags = [word for role in roles for word in (f"--{role}", data / f"{name}.{role}.tsv.gz")]
        ecoc("train", data / f"{name}.train.tsv.gz", "--out", scratch / "model", *flags)
        test = data / f"{name}.test.tsv.gz"
        truth = read_rows(test)["label"].to_pylist()
        above = lineages(data / f"{name}.classes.tsv.gz") if "classes" in roles else None
        for target in _TARGETS:
            results = list(zip(decided(scratch / "model", test, target), truth, strict=True))
            groups = [[row["labels"][0] == label for row, label in results if row["accepted"]]]
            if above:
                groups.append([row["answer"] in above[label] for row, label in results if row["answer"]])
            cells = [f"{100 * each:.1f}" for right in groups for each in (len(right) / len(truth), np.mean(right))]
            rows.append([title, f"{100 * target:g}", *cells, *[""] * (4 - len(cells))])
    print_table(["set", "target", "accepted", "right", "answered, with ancestors", "right"], rows)


def audit(data: Path, scratch: Path) -> None:
    rows = []
    for name in _AUDITED:
        clean = read_rows(data / f"{name}.train.tsv.gz")
        classes, numbers = np.unique(clean["label"].to_pylist(), return_inverse=True)
        shares = []
        for seed in range(_SEEDS):
            rng = np.random.default_rng(seed)
            changed = rng.choice(len(clean), round(_CHANGED * len(clean)), replace=False)
            labels = numbers.copy()
            labels[changed] = (labels[changed] + rng.integers(1, len(classes), len(changed))) % len(classes)
            path = write_tsv(scratch / "rows.tsv.gz", clean.set_column(0, "label", pa.array(classes[labels])))
            found, usage = ecoc("audit", path, "--top", len(changed))
            shares.append(np.isin([row["line"] - 2 for row in found["suspects"]], changed).sum() / len(changed))
        each = ", ".join(f"{100 * share:.0f}" for share in shares)
        rows.append([name, str(len(changed)), f"{100 * np.mean(shares):.0f} ({each})", f"{usage.seconds:.0f}"])
    print_table(["set", "labels changed", "found in as many rows, % (by seed)", "seconds"], rows)


@click.command(help=__doc__)
@click.argument("measures", nargs=-1, type=click.Choice(["accept", "audit"]))
@data_option
def main(measures: tuple[str, ...], data: Path) -> None:
    for measure in measures or ("accept", "audit"):
        with tempfile.TemporaryDirectory(dir=data) as folder:
            {"accept": accept, "audit": audit}[measure](data, Path(folder))


if __name__ == "__main__":
    main()
