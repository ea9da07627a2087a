"""Check compression against real data: the advice on glyphs and wordnet, and each column learner on some glyphs."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pyarrow.parquet as pq

from tasks.measure import print_table

LEARNERS = {
    "sgd (one solve, fitted decoding)": [],
    "hard-svm": ["--learner=hard-svm", "--code=one-vs-all"],
    "fisher": ["--learner=fisher"],
    "kernel-fisher": ["--learner=kernel-fisher"],
    "fisher-ensemble": ["--learner=fisher-ensemble"],
    "fisher-ensemble, voting": ["--learner=fisher-ensemble", "--voting"],
    "bound-minimiser": ["--learner=bound-minimiser", "--columns=63"],
}
data_option = click.option("--data", type=Path, default="data", show_default=True, help="Where tasks.datasets wrote.")


def ecoc(*arguments):
    command = [Path(sys.executable).with_name("ecoc"), *arguments, "--workers=2", "--json"]
    return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def train(inputs, test, *flags):
    """The run's record, and the model's description."""
    with tempfile.TemporaryDirectory() as folder:
        run = ecoc("train", inputs, "--test", test, "--out", f"{folder}/model", *flags)
        return run, json.loads(Path(folder, "model", "model.json").read_text())["facts"]


def accuracy(run):
    return [f"{100 * run['test'][name]:.1f}" for name in ("top1", "top10")]


@click.group(help=__doc__)
def main():
    pass


@main.command()
@data_option
@click.argument("name", type=click.Choice(["glyphs", "wordnet"]))
def advice(data, name):
    """Predicted and measured flips, and what the advised dimension costs on the test set."""
    inputs, test = (next(data.glob(f"{name}.{side}*")) for side in ("train", "test"))
    found = ecoc("advise", inputs)
    click.echo({key: value for key, value in found.items() if key != "candidates"})
    print_table(
        ["Dimension", "Flips: predicted", "measured", "Top-1", "Loss", "At most", "Model MB"],
        [
            [each["dimension"], f"{each['predicted_flips']:.3f}", f"{each['measured_flips']:.3f}"]
            + [f"{100 * value:.2f}" for value in (each["top1"], *each["loss"].values())]
            + [f"{each['model_bytes'] / 1e6:.0f}"]
            for each in reversed(found["candidates"])
        ],
    )
    if found["advised"]:
        runs = {"none": train(inputs, test), found["advised"]: train(inputs, test, f"--compress={found['advised']}")}
        print_table(["Dimension", "Test top-1", "top-10"], [[key, *accuracy(run)] for key, (run, _) in runs.items()])


@main.command()
@data_option
@click.option("--classes", default=200, show_default=True, help="Characters, evenly spaced among all.")
@click.argument("names", nargs=-1, type=click.Choice(list(LEARNERS)), metavar="[LEARNER]...")
def learners(data, classes, names):
    """Each learner in the bch recipe, on two workers."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for side in ("train", "test"):
            Path(folder, side).mkdir()
            for font in (data / f"glyphs.{side}").glob("*.parquet"):
                table = pq.read_table(font)
                chosen = [number * len(table) // classes for number in range(classes)]
                pq.write_table(table.take(chosen), Path(folder, side, font.name))
        for name in names or LEARNERS:
            run, facts = train(f"{folder}/train", f"{folder}/test", "--recipe=bch", *LEARNERS[name])
            lines.append([name, facts["settings"]["code"], facts["columns"], *accuracy(run), f"{run['seconds']:.0f}"])
    print_table(["Learner", "Code", "Columns", "Top-1", "Top-10", "Seconds"], lines)


if __name__ == "__main__":
    main()
