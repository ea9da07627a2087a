"""Download the published sets that `manifests/` refer to: `python -m tasks.download NAME... [--data FOLDER]`.

\b
odp       web pages to their Open Directory topic, as published with Vowpal Wabbit's recall tree
imagenet  image features to their ImageNet-22k synset, from the same place
aloi      colour histograms to their object in the Amsterdam Library of Object Images

SUN397 is published as images only, so its manifest starts from a feature file of your own.
"""

from pathlib import Path
from urllib.request import urlretrieve

import click

from tasks.datasets import data_option

SOURCES = {
    "odp": ("http://hunch.net/~vw", ("odp_train.vw.gz", "odp_test.vw.gz")),
    "imagenet": ("http://hunch.net/~jl/datasets/imagenet", ("training.txt.gz", "testing.txt.gz")),
    "aloi": ("http://lowrank.net/nikos", ("aloi_train.vw.gz", "aloi_test.vw.gz")),
}
_GZIP_MAGIC = b"\x1f\x8b"


def download(name: str, data: Path, mirror: str | None = None) -> list[Path]:
    """Fetch the files of a set that `data/name` lacks. They stay compressed, which is how training reads them."""
    home, file_names = SOURCES[name]
    paths = [data / name / file_name for file_name in file_names]
    for path in paths:
        if not path.exists():
            _fetch(f"{(mirror or home).rstrip('/')}/{path.name}", path)
    return paths


def _fetch(url: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}")
    try:
        urlretrieve(url, unfinished)
        with unfinished.open("rb") as file:
            if file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
                raise ValueError("it is not a gzip file")
        unfinished.replace(path)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot download {url}: {error}; --mirror names another place") from error
    finally:
        unfinished.unlink(missing_ok=True)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(SOURCES)))
@click.option("--mirror", help="URL of a folder that holds the same files.")
@data_option
def main(names: tuple[str, ...], mirror: str | None, data: Path) -> None:
    for name in names:
        print(*download(name, data, mirror))


if __name__ == "__main__":
    main()
