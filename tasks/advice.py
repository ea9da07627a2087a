"""What advice on compression costs, against a training run: `python -m tasks.advice`.

Both are whole commands at default settings, on wordnet and on generated dense rows.
"""

import tempfile
from pathlib import Path

import click

from tasks.datasets import build, data_option
from tasks.generated import write_dense
from tasks.measure import print_table
from tasks.runs import WORKERS, ecoc

_WARM_UP = {"rows": 3000, "features": 64, "classes": 100}


def compared(name: str, rows: Path, scratch: Path) -> list[object]:
    _, training = ecoc("train", rows, "--out", scratch / "model", "--workers", WORKERS)
    advice, advising = ecoc("advise", rows, "--workers", WORKERS)
    tried = ", ".join(str(each["dimension"]) for each in advice["candidates"])
    seconds = [f"{each:.1f}" for each in (training.seconds, advising.seconds, advising.seconds / training.seconds)]
    return [name, *seconds, tried, advice["advised"] or "none"]


@click.command(help=__doc__)
@click.option("--rows", default=100_000, show_default=True, help="Of the dense set.")
@click.option("--features", default=512, show_default=True)
@click.option("--classes", default=5000, show_default=True)
@data_option
def main(rows: int, features: int, classes: int, data: Path) -> None:
    wordnet, wordnet_test = build("wordnet", data)
    with tempfile.TemporaryDirectory(dir=data) as folder:
        scratch = Path(folder)
        for small in (wordnet_test, write_dense(scratch / "small", **_WARM_UP)):
            compared("compiles the kernels", small, scratch)
        sets = {"wordnet": wordnet, "dense": write_dense(scratch / "dense", rows, features, classes)}
        table = [compared(name, path, scratch) for name, path in sets.items()]
    print_table(["set", "train, s", "advise, s", "ratio", "dimensions tried", "advice"], table)


if __name__ == "__main__":
    main()
