"""What a class file and an encoder add and cost: `python -m tasks.side_information [PART...]`. By default, all parts.

\b
a set's name  the set without either, with its class file if it has one, and with the encoder too
alone         naics and jobbert from their class files alone
stage         the embedding stage against a bare onnxruntime loop over the same batches

The sets must be in the data folder, as for `tasks.quality`, with any NAME.classes.* and NAME.validation.*.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
import xxhash

from dask_ecoc import load
from dask_ecoc.dataset.embedding import Embedder
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.encoders.opening import open_encoder
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.packing import read_fields
from tasks import datasets
from tasks.measure import bytes_below, print_table
from tasks.quality import find
from tasks.runs import WORKERS, ecoc, read_rows

ENCODER = "Xenova/all-MiniLM-L6-v2"
SETS = ("naics", "jobbert", "melo-usa-en", "banking77", "clinc150", "wordnet")
_HEADINGS = ("set", "with", "top-1", "without rows", "calibration error", "training, s", "ms a row", "model, MB")

_TIMED_ROWS = 1000
_TURNS = 2


def _option(name: str, side: str, data: Path) -> list[object]:
    return [argument for path in data.glob(f"{name}.{side}.*") for argument in (f"--{side}", path)]


def _line(name: str, title: str, arguments: list[object], data: Path, model: Path) -> list[str]:
    test = find(name, "test", data)
    _, usage = ecoc("train", *arguments, "--workers", WORKERS, "--out", model)
    metrics, _ = ecoc("evaluate", model, test)
    texts = read_rows(test)["text"][:_TIMED_ROWS].to_pylist()
    loaded = load(model)
    loaded.predict(texts[:1])
    start = time.perf_counter()
    loaded.predict(texts, threads=WORKERS)
    milliseconds = 1000 * (time.perf_counter() - start) / len(texts)
    line = [
        name,
        title,
        f"{100 * metrics['top1']:.1f}",
        f"{100 * metrics['without_rows']['top1']:.1f}" if "without_rows" in metrics else "",
        f"{metrics['calibration_error']:.3f}",
        f"{usage.seconds:.0f}",
        f"{milliseconds:.2f}",
        f"{bytes_below(model) / 1e6:.1f}",
    ]
    click.echo(line, err=True)
    return line


def set_lines(name: str, data: Path, model: Path) -> list[list[str]]:
    rows = [find(name, "train", data), *_option(name, "validation", data)]
    ways = {"rows": rows}
    if classes := _option(name, "classes", data):
        ways["rows, classes"] = [*rows, *classes]
    ways[f"{list(ways)[-1]}, encoder"] = [*rows, *classes, "--encoder", ENCODER]
    return [_line(name, title, arguments, data, model) for title, arguments in ways.items()]


def alone_lines(data: Path, model: Path) -> list[list[str]]:
    ways = {"classes": [], "classes, encoder": ["--encoder", ENCODER]}
    return [
        _line(name, title, [*_option(name, "classes", data), *more], data, model)
        for name in ("naics", "jobbert")
        for title, more in ways.items()
    ]


def stage_ratio(data: Path, folder: Path) -> str:
    """Time both on one core. The loop gets its batches ready made, and the stage starts from parsed parts."""
    path = find("banking77", "train", data)
    text_of = {xxhash.xxh3_64_intdigest(text.encode()): text for text in read_rows(path)["text"].to_pylist()}
    encoder, _ = open_encoder(ENCODER)
    ours = []
    bare = []
    for turn in range(_TURNS):
        with closing(Runner(str(folder / str(turn)))) as runner:
            rows = parse(runner, list_sources([str(path)]), ReadOptions())
            embedder = Embedder.open(runner, ENCODER, earlier=[])
            start = time.perf_counter()
            embedder.embedded(rows)
            ours.append(time.perf_counter() - start)
            buckets = [[text_of[key] for key in read_fields(table)["keys"].tolist()] for table in embedder.made[0]]
        batches = [inputs for texts in buckets for _, inputs in encoder.network.batches(encoder.prompts(texts), False)]
        start = time.perf_counter()
        for inputs in batches:
            encoder.network.session.run(None, inputs)
        bare.append(time.perf_counter() - start)
    times = f"the stage takes {min(ours):.1f} s and the bare loop {min(bare):.1f} s"
    return f"{len(text_of):,} texts of banking77, best of {_TURNS}: {times}: {min(ours) / min(bare):.2f}x"


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice([*SETS, "alone", "stage"]))
@datasets.data_option
def main(parts: tuple[str, ...], data: Path) -> None:
    table = []
    for part in parts or (*SETS, "alone", "stage"):
        with tempfile.TemporaryDirectory(dir=data) as name:
            folder = Path(name)
            if part == "stage":
                print(stage_ratio(data, folder), flush=True)
            else:
                table += (
                    alone_lines(data, folder / "model") if part == "alone" else set_lines(part, data, folder / "model")
                )
    print_table(_HEADINGS, table)


if __name__ == "__main__":
    main()
