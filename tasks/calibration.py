"""Calibration on rows held out at random from cities' training file: `python -m tasks.calibration`.

The set's own test file has one row of each class, whatever its size, so it is unlike the training rows.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from tasks.datasets import build, data_option
from tasks.runs import WORKERS, ecoc, read_rows, write_tsv

_HELD_OUT = 0.05


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    rows = read_rows(build("cities", data)[0])
    held = np.random.default_rng(0).random(len(rows)) < _HELD_OUT
    with tempfile.TemporaryDirectory(dir=data) as name:
        folder = Path(name)
        train, test = (
            write_tsv(folder / "a.tsv.gz", rows.filter(~held)),
            write_tsv(folder / "b.tsv.gz", rows.filter(held)),
        )
        metrics = ecoc("train", train, "--test", test, "--workers", WORKERS, "--out", folder / "model")[0]["test"]
    print(f"calibration error on {metrics['rows']:,} rows: {metrics['calibration_error']:.3f}")


if __name__ == "__main__":
    main()
