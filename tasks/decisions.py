"""Accepting answers, whether a run's figures hold, and finding wrong labels.

Run it as `python -m tasks.decisions [accept] [figures] [copies] [audit]`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv as pv

import dask_ecoc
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
_SPLIT = {  # the set, and whether it is thinned to a long tail
    "poets": ("poets", False),
    "jobbert": ("jobbert", False),
    "wordnet": ("wordnet", False),
    "wordnet, long tail": ("wordnet", True),
    "naics": ("naics", False),
    "naics, long tail": ("naics", True),
}
_SPLIT_TARGETS = (0.8, 0.9, 0.95)
_NEW_SHARE = 0.2
_COPIED = {"banking77": "{text} Thanks, {name}", "naics": "{text} | {shop} Store"}
_COPIED_TEXTS, _COPIES, _SHOPS = 3000, 5, 100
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


def long_tail(rows: pa.Table, rng: np.random.Generator) -> pa.Table:
    """Keep a random share of each class's rows, which is most often small."""
    classes, numbers = np.unique(rows["label"].to_pylist(), return_inverse=True)
    return rows.filter(rng.random(len(rows)) < (rng.random(len(classes)) ** 2)[numbers])


def split_figures(rows: pa.Table, rng: np.random.Generator, scratch: Path) -> list[float]:
    """Train on a random part of the rows, and measure on the rest."""
    is_new = rng.random(len(rows)) < _NEW_SHARE
    new = rows.filter(is_new)
    run, _ = ecoc("train", write_tsv(scratch / "train.tsv.gz", rows.filter(~is_new)), "--out", scratch / "model")
    real, _ = ecoc("evaluate", scratch / "model", write_tsv(scratch / "new.tsv.gz", new))
    figures = [run["validation"]["top1"], real["top1"], real["calibration_error"]]
    model = dask_ecoc.load(scratch / "model")
    for target in _SPLIT_TARGETS:
        labels, probabilities, accepted, _ = model.predict(new["text"].to_pylist(), top=1, target_precision=target)
        right = labels[:, 0].astype(str) == np.array(new["label"].to_pylist())
        so_far = right[np.argsort(-probabilities[:, 0])].cumsum() / np.arange(1, len(right) + 1)
        hindsight = np.flatnonzero(so_far >= target).max(initial=-1) + 1
        figures += [right[accepted].sum() / len(right), accepted.mean(), hindsight / len(right)]
    return figures


def figures(data: Path, scratch: Path) -> None:
    """Each figure is of all seeds' new rows together. Hindsight is the best threshold for those very rows."""
    rows = []
    for title, (name, thinned) in _SPLIT.items():
        whole = read_rows(data / f"{name}.train.tsv.gz")
        rngs = map(np.random.default_rng, range(1 if name == "poets" else _SEEDS))
        by_seed = [split_figures(long_tail(whole, rng) if thinned else whole, rng, scratch) for rng in rngs]
        reported, real, error, *by_target = np.mean(by_seed, axis=0)
        cells = [
            (f"{100 * right / accepted:.1f}" if accepted else "none") + f", {100 * accepted:.1f} of {100 * most:.1f}"
            for right, accepted, most in np.reshape(by_target, (-1, 3))
        ]
        rows.append([title, f"{100 * reported:.1f}", f"{100 * real:.1f}", f"{error:.3f}", *cells])
    targets = [f"at {100 * target:g}: right, accepted of hindsight's" for target in _SPLIT_TARGETS]
    print_table(["set", "reported top-1", "real", "calibration error", *targets], rows)


def copies(data: Path, scratch: Path) -> None:
    """Train on texts that each come several times under other names, and measure on other texts."""
    rng = np.random.default_rng(0)
    names = np.array([each for each in read_rows(data / "cities.test.tsv.gz")["text"].to_pylist() if each.isalpha()])

    def filled(rows: pa.Table, template: str, path: Path) -> Path:
        slots = zip(rows["text"].to_pylist(), rng.choice(names, len(rows)), rng.choice(names[:_SHOPS], len(rows)))
        texts = [template.format(text=text, name=name, shop=shop) for text, name, shop in slots]
        return write_tsv(path, pa.table({"label": rows["label"], "text": texts}))

    rows = []
    for name, template in _COPIED.items():
        whole = read_rows(data / f"{name}.train.tsv.gz")
        copied, others = np.split(rng.permutation(len(whole)), [_COPIED_TEXTS])
        train = filled(whole.take(copied.repeat(_COPIES)), template, scratch / "train.tsv.gz")
        reported = ecoc("train", train, "--out", scratch / "model")[0]["validation"]
        real, _ = ecoc("evaluate", scratch / "model", filled(whole.take(others), template, scratch / "new.tsv.gz"))
        shares = reported.get("seen", reported)["top1"], reported["top1"], real["top1"]
        rows.append([name, *(f"{100 * each:.1f}" for each in shares)])
    print_table(["set", "reported for seen rows", "for new rows", "real"], rows)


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


_MEASURES = {each.__name__: each for each in (accept, figures, copies, audit)}


@click.command(help=__doc__)
@click.argument("measures", nargs=-1, type=click.Choice(list(_MEASURES)))
@data_option
def main(measures: tuple[str, ...], data: Path) -> None:
    for measure in measures or _MEASURES:
        with tempfile.TemporaryDirectory(dir=data) as folder:
            _MEASURES[measure](data, Path(folder))


if __name__ == "__main__":
    main()
