"""Rewrite the package's table of BCH generator polynomials, with galois: `python -m tasks.generators`."""

import json
from pathlib import Path

from dask_ecoc.codes import bch
from dask_ecoc.settings.limits import MAX_CLASSES


def main() -> None:
    lengths = [length for length in bch.PARENT_LENGTHS if length <= bch.DEFAULT_LENGTH]
    all_bits = range(1, bch.message_bits(MAX_CLASSES) + 2)
    codes = sorted({(length, bch.parent(length, bits)[1]) for length in lengths for bits in all_bits if bits <= length})
    table = {f"{length},{distance}": f"{bch.galois_generator(length, distance):x}" for length, distance in codes}
    Path(bch.__file__).with_name("generators.json").write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
