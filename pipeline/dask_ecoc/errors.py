"""The failures that users are told about in a sentence, each with its exit code."""

from traceback import walk_tb


class EcocError(Exception):
    """A failure whose message says all that a user needs."""

    exit_code = 1


class InputError(EcocError, ValueError):
    """Bad data or settings."""

    exit_code = 2


class LimitError(InputError):
    """The input is sound, but a limit on size or memory is too low. Work files are kept for a run with a higher one."""


class StorageError(EcocError):
    """A file could not be written, or is not what was written."""


class RunInProgressError(EcocError):
    """Another run holds the model store, or is writing to the same place."""

    exit_code = 3


class NotPromotedError(EcocError):
    """A new version was trained and kept, but is worse than the current one."""

    exit_code = 4


class DamagedFileError(StorageError):
    """A file is missing, or its checksum is wrong."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.url = url

    def __str__(self) -> str:
        return f"{self.url.removeprefix('file://')} is missing or damaged"


def how_to_install(extra: str) -> str:
    """The package is on no index, so pip must be told where it is."""
    return f'pip install ".[{extra}]" in a clone of dask-ecoc, or pip install "dask-ecoc[{extra}] @ git+URL"'


def is_storage_failure(error: BaseException) -> bool:
    """Tell a failure of storage from a fault in the code. Each backend has exception types of its own."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return isinstance(error, OSError) or any(module.partition(".")[0] == "fsspec" for module in modules)
