"""What a version keeps of its input, in its own folder: the rows that it held back, and a ledger of all its rows."""

from contextlib import suppress
from dataclasses import dataclass

from dask_ecoc.errors import DamagedFileError
from dask_ecoc.model.store_state import Version
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.documents import Document, DocumentFolder
from dask_ecoc.storage.files import File, write
from dask_ecoc.storage.work import Work, stage

_INDEX = "rows.json"


@dataclass(frozen=True)
class KeptRows:
    share: float  # of the draws, which were held back
    held: list[File]  # the rows with those draws
    ledger: list[File]  # by bucket


class _StoredFile(Document):
    name: str  # within the version's folder, so that a store can move
    size: int
    checksum: str


class _Index(Document):
    share: float
    held: list[_StoredFile]
    ledger: list[_StoredFile]


def write_kept_rows(runner: Runner, files: DocumentFolder, version: Version, kept: KeptRows) -> None:
    """Have the workers copy the files out of the work folder, and then list them."""

    def copied(sources: list[File], pattern: str) -> list[_StoredFile]:
        stored = [_StoredFile(name=pattern.format(n), size=f.size, checksum=f.checksum) for n, f in enumerate(sources)]
        urls = [files.url(f"{version.folder}/{each.name}") for each in stored]
        runner.result([runner.submit(copy_file, source, url) for source, url in zip(sources, urls)])
        return stored

    held = copied(kept.held, "rows/held-{}.parquet")
    ledger = copied(kept.ledger, "rows/ledger-{}.npy")
    files.write(f"{version.folder}/{_INDEX}", _Index(share=kept.share, held=held, ledger=ledger))


def read_kept_rows(runner: Runner, files: DocumentFolder, version: Version, run: str) -> KeptRows | None:
    """Find a version's kept rows. Gives None if it has none, or if any of their files is damaged."""

    def located(stored: list[_StoredFile]) -> list[File]:
        return [File(files.url(f"{version.folder}/{each.name}"), each.size, each.checksum) for each in stored]

    index = None
    with suppress(DamagedFileError):
        index = files.read(f"{version.folder}/{_INDEX}", _Index)
    if index is None:
        return None
    kept = KeptRows(index.share, located(index.held), located(index.ledger))
    return kept if are_whole(runner, kept.held + kept.ledger, run) else None


def are_whole(runner: Runner, stored: list[File], run: str) -> bool:
    """Have the workers verify files that no task could make again."""
    return all(runner.result([runner.submit(is_whole, file, run) for file in stored]))


@stage("save")
def copy_file(work: Work, source: File, url: str) -> None:
    write(url, source.read())


@stage("gate")
def is_whole(work: Work, file: File, run: str) -> bool:
    """Verify a file. `run` keeps an earlier run's answer from being reused."""
    try:
        file.read()
    except DamagedFileError:
        return False
    return True
