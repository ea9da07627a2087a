"""The dense path on glyphs: `python -m tasks.dense [PART...] [--data FOLDER]`. By default, every part.

\b
ours       `ecoc train` at default settings, timed from launch to exit
pecos      PECOS XR-Linear; the ratio of times is printed only if `ours` is in the same run
baselines  nearest centroid and shrunk LDA
bch        the bch recipe with 256 columns, a quarter of the features
limited    default settings on two workers of 1 GB each
wide       default settings on 4,096 features, from a fixed random ReLU layer
wide-lda   shrunk LDA on the same features
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.model import folder
from dask_ecoc.storage.files import absolute
from tasks import glyph_peers
from tasks.datasets import build, data_option
from tasks.glyphs import SIDE
from tasks.measure import measure, print_table
from tasks.peers import PeerResult
from tasks.watched import WORKERS, print_stages, watch

PARTS = ("ours", "pecos", "baselines", "bch", "limited", "wide", "wide-lda")
WIDE_FEATURES = 4096


def ours(train: Path, test: Path, data: Path) -> PeerResult:
    ecoc = Path(sys.executable).with_name("ecoc")
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        model, workers = f"{scratch}/model", ("--workers", str(WORKERS))
        with measure() as usage:
            subprocess.run([ecoc, "train", train, "--out", model, *workers], check=True, stdout=sys.stderr)
        metrics = json.loads(subprocess.check_output([ecoc, "evaluate", model, test, "--json", *workers]))
        size = folder.size_in_bytes(folder.read_description(absolute(model)))
    return PeerResult("dask-ecoc", "ok", *(metrics[f"top{top}"] for top in (1, 5, 10)), usage.seconds, model_bytes=size)


def watched(name: str, train: Path, test: Path, data: Path, memory_limit: str | None = None, **settings) -> PeerResult:
    result = watch(data, train, test, memory_limit, **settings)
    chosen = {key: result.facts.get(key) for key in ("columns", "shrinkage", "rank", "expert_axes")}
    print(f"{name}: {chosen}; {result.restarts} workers restarted\n")
    print_stages(result)
    return PeerResult(name, "ok", *result.accuracy, result.seconds, model_bytes=result.model_bytes)


def widened(fonts: Path) -> Path:
    """The same glyphs after the ReLU layer, made once."""
    wide = fonts.with_name(fonts.name.replace("glyphs", "wide-glyphs"))
    wide.mkdir(exist_ok=True)
    layer = np.random.default_rng(0).standard_normal((SIDE**2, WIDE_FEATURES), np.float32)
    for font in fonts.glob("*.parquet"):
        if not (wide / font.name).exists():
            values = np.maximum(glyph_peers.read_font(font)[0] @ layer, 0)
            features = pa.FixedSizeListArray.from_arrays(values.ravel(), WIDE_FEATURES)
            table = pq.read_table(font, columns=["label"]).append_column("features", features)
            unfinished = wide / f".{font.stem}"
            pq.write_table(table, unfinished, row_group_size=4096, compression="none", use_dictionary=False)
            unfinished.replace(wide / font.name)
    return wide


def run_part(part: str, train: Path, test: Path, data: Path) -> list[PeerResult]:
    given = (widened(train), widened(test), data) if part.startswith("wide") else (train, test, data)
    runs = {
        "ours": [ours],
        "pecos": [glyph_peers.pecos],
        "baselines": [glyph_peers.nearest_centroid, glyph_peers.shrunk_lda],
        "bch": [partial(watched, "dask-ecoc, bch, 256 columns", recipe="bch", columns=256)],
        "limited": [partial(watched, "dask-ecoc, 1 GB workers", memory_limit="1GB")],
        "wide": [partial(watched, "dask-ecoc, 4,096 features")],
        "wide-lda": [lambda *given: replace(glyph_peers.shrunk_lda(*given), name="shrunk LDA, 4,096 features")],
    }
    return [run(*given) for run in runs[part]]


def _row(result: PeerResult) -> list[str]:
    if result.status != "ok":
        return [result.name, result.status, "", ""]
    accuracy = " / ".join(f"{100 * each:.1f}" for each in (result.top1, result.top5, result.top10))
    size = f"{result.model_bytes / 1e6:.0f}" if result.model_bytes else ""
    return [result.name, accuracy, f"{result.train_seconds:.1f}", size]


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@data_option
def main(parts: tuple[str, ...], data: Path) -> None:
    train, test = build("glyphs", data)
    results = {each.name: each for part in parts or PARTS for each in run_part(part, train, test, data)}
    print_table(("System", "Top-1 / 5 / 10", "Training, s", "Model, MB"), map(_row, results.values()))
    if {"dask-ecoc", "pecos"} <= results.keys() and results["pecos"].status == "ok":
        print(f"PECOS trains {results['pecos'].train_seconds / results['dask-ecoc'].train_seconds:.1f} times as long.")


if __name__ == "__main__":
    main()
