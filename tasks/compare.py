"""The default recipe beside its peers: `python -m tasks.compare [SET...]`.

The peers are installed in an environment of their own, and have two threads. Text is turned into TF-IDF for them by
PECOS's vectoriser: of words for documents, and of characters for names and Chinese. Our training time is the whole
command, from the file. Theirs is given alone, and with that vectoriser. Every tool's answers are scored by our code.

`tibsid-first` is tibsid with `--first-label`. `documents` is generated in ODP's shape, at the size that `--scale`
gives. Sets that `tasks.datasets` does not build must be in the data folder, as NAME.train.* and NAME.test.*.
"""

import re
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.sparse as sp
from anyascii import anyascii
from sklearn.preprocessing import normalize

from dask_ecoc.jobs.evaluate.metrics import LabelTally
from dask_ecoc.model.label_sets import LabelSets, joined_truth
from dask_ecoc.model.ranking import Ranking, rank
from dask_ecoc.model.roles import ModelParts
from tasks.datasets import data_option, find
from tasks.generated import write_documents
from tasks.measure import bytes_below, print_table
from tasks.peers import PEERS, PeerResult, run_peer, vectorise
from tasks.runs import WORKERS, accuracy, ecoc, featurised, model_parts, read_batches, read_rows

_WORDS = {"analyzer": "word", "ngram_range": (1, 2)}
_NAMES = {"analyzer": "char_wb", "ngram_range": (2, 4)}
_IDEOGRAPHS = {"analyzer": "char", "ngram_range": (1, 2)}
_TOP = 10
_LABEL_MEASURES = ("precision_at_1", "precision_at_3", "precision_at_5", "ps_precision_at_5", "f1_at_5")
_COSTS = ["training, s", "from text, s", "prediction, µs a row", "model, MB", "peak memory, GB"]


@dataclass(frozen=True)
class Set:
    files: str
    ngrams: dict[str, Any] | None = None  # without any, the rows have no text, and peers get our TF-IDF of them
    option: str | None = None  # of reading

    @property
    def options(self) -> dict[str, bool]:
        return {self.option: True} if self.option else {}

    @property
    def flags(self) -> list[str]:
        return [f"--{name.replace('_', '-')}" for name in self.options]


SETS = {
    "wordnet": Set("wordnet", _WORDS),
    "cities": Set("cities", _NAMES),
    "places": Set("places", _NAMES),
    "poets": Set("poets", _IDEOGRAPHS),
    "tibsid-first": Set("tibsid", _WORDS, "first_label"),
    "tibsid": Set("tibsid", _WORDS, "multi_label"),
    "tibkat-core": Set("tibkat-core", _WORDS, "multi_label"),
    "bibtex": Set("bibtex", None, "multi_label"),
    "delicious": Set("delicious", None, "multi_label"),
    "documents": Set("documents"),
}


def ours(name: str, which: Set, train: Path, test: Path, model: Path, *flags: object) -> PeerResult:
    _, usage = ecoc("train", train, "--out", model, "--workers", WORKERS, *which.flags, *flags)
    parts, rows = model_parts(model), read_rows(test, **which.options)
    rank(parts, rows[:1000], _TOP)  # as the peers' models are loaded and laid out before they are timed
    start = time.perf_counter()
    ranked = rank(parts, rows, _TOP, WORKERS).classes
    costs = usage.seconds, 1e6 * (time.perf_counter() - start) / len(rows), bytes_below(model), usage.peak_bytes
    return PeerResult(name, "ok", None, None, None, *costs, ranked)


def write_matrices(model: Path, inputs: dict[str, Path], folder: Path, **options: bool) -> None:
    """Save, for the peers, the feature matrices that a model makes. They expect every row to have unit length."""
    parts = model_parts(model)
    for side, path in inputs.items():
        features, _ = zip(*(featurised(parts, rows) for rows in read_batches(path, **options)))
        sp.save_npz(folder / f"{side}.npz", normalize(sp.csr_matrix(sp.vstack(features)), copy=False), compressed=False)


def write_texts(which: Set, inputs: dict[str, Path], folder: Path) -> None:
    """Save a text a line, in lower case, with what PECOS's vectoriser cannot do already done, untimed.

    Words lose their punctuation, and names are spelt in Latin letters, so that they match across scripts.
    """
    for side, path in inputs.items():
        pattern = re.compile(r"\w+" if which.ngrams is _WORDS else r"\S+")
        texts = read_rows(path, **which.options)["text"].to_pylist()
        if which.ngrams is _NAMES:
            texts = [anyascii(text) for text in texts]
        lines = (" ".join(pattern.findall(text.lower())) + "\n" for text in texts)
        (folder / f"{side}.txt").write_text("".join(lines), "utf-8")


def _truth(parts: ModelParts, which: Set, path: Path) -> Any:
    return joined_truth([parts.classes.truth(rows["label"]) for rows in read_batches(path, **which.options)])


def write_labels(parts: ModelParts, which: Set, train: Path, folder: Path) -> None:
    true = LabelSets.of(_truth(parts, which, train))
    marks = np.ones(len(true.classes), np.float32), true.classes, true.starts
    sp.save_npz(folder / "train_labels.npz", sp.csr_matrix(marks, shape=(len(true), len(parts.classes))))


def _row(result: PeerResult, more_seconds: float, parts: ModelParts, which: Set, test: Path) -> list[str]:
    if result.status != "ok":
        return [result.name, result.status, *[""] * len(_COSTS)]
    truth, ranked = _truth(parts, which, test), result.ranked
    if isinstance(truth, LabelSets):
        tally = LabelTally.of(truth, Ranking(ranked, np.zeros(ranked.shape)), parts.classes, 1, np.empty(0, int))
        scores = " / ".join(f"{100 * tally.metrics(1)[name]:.1f}" for name in _LABEL_MEASURES)
    else:
        scores = accuracy(np.where(ranked < 0, len(parts.classes), ranked), truth)
    seconds = result.train_seconds, result.train_seconds + more_seconds
    costs = [f"{each:.1f}" for each in (*seconds, result.predict_microseconds, result.model_bytes / 1e6)]
    return [result.name, scores, *costs, f"{result.peak_bytes / 1e9:.1f}"]


def ratios(our: PeerResult, their: PeerResult) -> str:
    costs = {"training": "train_seconds", "prediction": "predict_microseconds", "size": "model_bytes"}
    each = (f"{name} {getattr(our, cost) / getattr(their, cost):.2f}x" for name, cost in costs.items())
    return f"against {their.name}: {', '.join(each)}"


def compare(which: Set, train: Path, test: Path, data: Path, peers: tuple[str, ...], limit: float) -> None:
    with tempfile.TemporaryDirectory(dir=data) as folder:
        scratch, inputs = Path(folder), {"train": train, "test": test}
        model = scratch / "model"
        our = ours("dask-ecoc", which, train, test, model)
        parts = model_parts(model)
        rows = [_row(our, 0, parts, which, test)]
        write_labels(parts, which, train, scratch)
        if which.ngrams:
            write_texts(which, inputs, scratch)
            seconds, microseconds = vectorise(scratch, which.ngrams, data)
        else:
            write_matrices(model, inputs, scratch, **which.options)
            seconds, microseconds = 0, 0
        for peer in peers:
            their = run_peer(peer, scratch, data, limit)
            if their.status == "ok":
                their = replace(their, predict_microseconds=their.predict_microseconds + microseconds)
                print(ratios(our, their), flush=True)
            rows.append(_row(their, seconds, parts, which, test))
    measures = "P@1 / P@3 / P@5 / PSP@5 / F1@5" if which.option == "multi_label" else "top-1 / 5 / 10"
    print_table(["system", measures, *_COSTS], rows)


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(list(SETS)))
@click.option("--scale", default=0.1, show_default=True, help="Of the documents. At 1, PECOS needs 8 GB.")
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS), default=["pecos"], show_default=True)
@click.option("--limit", default=1800.0, show_default=True, help="Seconds that a peer may take on one set.")
@data_option
def main(sets: tuple[str, ...], scale: float, peers: tuple[str, ...], limit: float, data: Path) -> None:
    data.mkdir(parents=True, exist_ok=True)
    for name in sets or SETS:
        print(f"## {name}", flush=True)
        which = SETS[name]
        with tempfile.TemporaryDirectory(dir=data) as folder:
            if name == "documents":
                train, test = write_documents(Path(folder), scale)
            else:
                train, test = (find(which.files, side, data) for side in ("train", "test"))
            ecoc("train", test, "--out", f"{folder}/model", *which.flags)  # compiles the kernels that the set needs
            compare(which, train, test, data, peers, limit)


if __name__ == "__main__":
    main()
