"""Train each column learner on a few hundred glyph classes, in the bch recipe on two Dask workers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pyarrow.parquet as pq

from tasks.measure import print_table

LEARNERS = {
    "sgd": [],
    "hard-svm": ["--learner=hard-svm", "--code=one-vs-all"],
    "fisher": ["--learner=fisher"],
    "kernel-fisher": ["--learner=kernel-fisher"],
    "fisher-ensemble": ["--learner=fisher-ensemble"],
    "fisher-voting": ["--learner=fisher-ensemble", "--voting"],
    "bound-minimiser": ["--learner=bound-minimiser", "--columns=63"],
}


def write_subset(data, folder, classes):
    for side in ("train", "test"):
        (folder / side).mkdir()
        for font in (data / f"glyphs.{side}").glob("*.parquet"):
            table = pq.read_table(font)
            chosen = [number * len(table) // classes for number in range(classes)]
            pq.write_table(table.take(chosen), folder / side / font.name)


@click.command(help=__doc__)
@click.option("--data", type=Path, default="data", show_default=True, help="Where tasks.datasets wrote glyphs.")
@click.option("--classes", default=200, show_default=True, help="Characters, evenly spaced among all.")
@click.argument("names", nargs=-1, type=click.Choice(list(LEARNERS)), metavar="[LEARNER]...")
def main(data, classes, names):
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        write_subset(data, Path(folder), classes)
        for name in names or LEARNERS:
            command = [Path(sys.executable).with_name("ecoc"), "train", "train", "--test=test", "--out=model", "--json"]
            command += ["--workers=2", "--recipe=bch", *LEARNERS[name]]
            run = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
            facts = json.loads(Path(folder, "model", "model.json").read_text())["facts"]
            accuracy = [f"{100 * run['test'][key]:.1f}" for key in ("top1", "top10")]
            lines.append([name, facts["settings"]["code"], facts["columns"], *accuracy, f"{run['seconds']:.1f}"])
    print_table(["Learner", "Code", "Columns", "Top-1", "Top-10", "Seconds"], lines)


if __name__ == "__main__":
    main()
