"""Build the real benchmark sets from packages: `python -m tasks.datasets NAME... [--data FOLDER]`.

places, cities  a name to its GeoNames id (GeoNames, CC BY 4.0)
wordnet         a noun and its definition to its hypernym (WordNet 3.0, Princeton University)
glyphs          32 x 32 pixels to a Han character, tested on unseen fonts (the fonts' authors, through Debian)
"""

import hashlib
from collections import defaultdict
from pathlib import Path

import click

from dask_ecoc.jobs.demo_data import CITIES_LEAST_NAMES, write_places, write_rows

TEXT_NAMES = ("wordnet", "cities", "places")
NAMES = (*TEXT_NAMES, "glyphs")
LEAST_NAMES = {"places": 3, "cities": CITIES_LEAST_NAMES}
WORDNET_NOUNS = Path("/usr/share/wordnet/data.noun")
LEAST_HYPONYMS = 4
TEST_ONE_IN = 5

data_option = click.option(
    "--data", type=click.Path(file_okay=False, path_type=Path), default="data", help="Where data sets are kept."
)


def build(name: str, folder: Path) -> tuple[Path, Path]:
    """The training and test inputs of a set under `folder`, built if they are not there."""
    if name not in NAMES:
        raise ValueError(f"no data set is called {name!r}; there are {', '.join(NAMES)}")
    if name == "glyphs":
        from tasks.glyphs import write_glyphs  # needs pillow, which the text sets do not

        return write_glyphs(folder)
    train, test = (folder / f"{name}.{side}.tsv.gz" for side in ("train", "test"))
    if train.exists() and test.exists():
        return train, test
    if name == "wordnet":
        return write_wordnet(train, test)
    return write_places(folder, name, LEAST_NAMES[name])


def find(name: str, side: str, data: Path) -> Path:
    """One input of any set, which is built if it can be."""
    if name in NAMES:
        return build(name, data)[side == "test"]
    if found := sorted(data.glob(f"{name}.{side}.*")):
        return found[0]
    raise click.ClickException(f"{data} has no {name}.{side}.*; docs/benchmarks.md names the source")


def write_wordnet(train: Path, test: Path, nouns: Path = WORDNET_NOUNS) -> tuple[Path, Path]:
    """Label each noun with its first hypernym, and keep a fifth of each hypernym's nouns for the test file."""
    if not nouns.exists():
        raise click.ClickException(f"{nouns} is missing: apt-get install wordnet-base")
    hyponyms = defaultdict(list)
    for line in nouns.read_text(encoding="utf-8").splitlines():
        if synset := _hypernym_and_text(line):
            hyponyms[synset[0]].append(synset[1])
    train_rows, test_rows = [], []
    for hypernym, texts in hyponyms.items():
        if len(texts) < LEAST_HYPONYMS:
            continue
        texts.sort(key=lambda text: hashlib.sha256(text.encode()).digest())
        tested = max(1, len(texts) // TEST_ONE_IN)
        for rank, text in enumerate(texts):
            (test_rows if rank < tested else train_rows).append((hypernym, text))
    return write_rows(train, train_rows), write_rows(test, test_rows)


def _hypernym_and_text(line: str) -> tuple[str, str] | None:
    """Read a line of `data.noun`: offset, file, type, word count, (word, id)..., pointer count, pointers | gloss."""
    if line.startswith(" "):  # the licence
        return None
    record, gloss = line.split("|", 1)
    _, _, _, word_count, *fields = record.split()
    words_end = 2 * int(word_count, 16)
    words = ", ".join(fields[:words_end:2]).replace("_", " ")
    pointers = fields[words_end + 1 :]
    for symbol, target in zip(pointers[::4], pointers[1::4]):
        if symbol in ("@", "@i"):
            return target, f"{words}: {gloss.strip()}"
    return None


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, type=click.Choice(NAMES))
@data_option
def main(names: tuple[str, ...], data: Path) -> None:
    for name in names:
        print(*build(name, data))


if __name__ == "__main__":
    main()
