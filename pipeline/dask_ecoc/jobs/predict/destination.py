"""Where predictions go, and which files there are earlier predictions that may be replaced."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dask_ecoc.errors import DamagedFileError, InputError
from dask_ecoc.jobs.predict.outputs import WRITERS, holds_predictions
from dask_ecoc.storage import files
from dask_ecoc.storage.documents import Document, DocumentFolder
from dask_ecoc.storage.whole_folder import INCOMPLETE, replacing_folder

MARKER = "_ecoc-predictions.json"  # readers of Parquet folders skip a name that starts with an underscore

_PART_NAME = r"part-\d{6,}\.parquet"


class _Marker(Document):
    format: int = 1
    parts: dict[str, int]  # the size of each, by name


@dataclass(frozen=True)
class Destination:
    """A file of predictions, or a folder of Parquet parts."""

    url: str
    is_folder: bool

    @property
    def folder(self) -> str:
        """The folder that is written to."""
        return self.url if self.is_folder else self.url.rpartition("/")[0]

    def part(self, number: int) -> str:
        return f"{self.url}/part-{number:06d}.parquet"


def destination_of(out: str) -> Destination:
    """Interpret `--out`. Refuses a file of an unknown kind, and a folder that holds anything but predictions."""
    suffix = re.search(r"\.[A-Za-z]\w*$", out)
    filesystem, path = files.locate(out)
    is_stream = not out or (not suffix and filesystem.exists(path) and not filesystem.isdir(path))
    if is_stream or (suffix and suffix[0].lower() not in WRITERS):
        raise InputError(
            f"{out}: predictions are written as {', '.join(WRITERS)}, or to a folder (end its name with /)"
        )
    url = files.absolute(out)
    if not suffix:
        _earlier_files(url)
    elif filesystem.isdir(path):
        raise InputError(f"{out} is a folder; to write Parquet parts to it, end its name with /")
    return Destination(url, is_folder=not suffix)


@contextmanager
def drafting(destination: Destination) -> Iterator[Destination]:
    """Give the place to write to. A folder's parts reach the destination together, and only if the block succeeds."""
    if not destination.is_folder:
        yield destination
        return
    names = "|".join([_PART_NAME, re.escape(MARKER), re.escape(INCOMPLETE)])
    with replacing_folder(destination.url, names, lambda: _earlier_files(destination.url)) as draft:
        yield Destination(draft, is_folder=True)
        parts = {name: size for name, size in files.sizes_in(draft).items() if re.fullmatch(_PART_NAME, name)}
        DocumentFolder(draft).write(MARKER, _Marker(parts=dict(sorted(parts.items()))))


def _earlier_files(url: str) -> list[str]:
    """List what an earlier prediction wrote to a folder. Refuses a folder with any other file that is not hidden."""
    sizes = {name: size for name, size in files.sizes_in(url).items() if not name.startswith(".")}
    marker = None
    if MARKER in sizes and INCOMPLETE not in sizes:
        with suppress(DamagedFileError):
            marker = DocumentFolder(url).read(MARKER, _Marker)
    for name in sorted(sizes.keys() - {MARKER, INCOMPLETE}):
        if marker:
            is_ours = marker.parts.get(name) == sizes[name]
        else:  # release 0.1.0 wrote no marker
            is_ours = bool(re.fullmatch(_PART_NAME, name)) and holds_predictions(f"{url}/{name}")
        if not is_ours:
            raise InputError(
                f"{files.shown(url)} holds other files, such as {name}; give the predictions a folder of their own"
            )
    return list(sizes)
