"""Values that a user's processes on one machine share, as mapped files in the temporary folder.

Whoever maps a file holds a shared lock on it, which the system drops however the process ends. A file that nobody holds
is removed before any is looked for, so one that a crash left unfinished is never read.
"""

import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import IO, Any, TypeVar

import numpy as np

from dask_ecoc.storage.packing import pack_fields, unpack_fields

if os.name == "posix":
    import fcntl

_Value = TypeVar("_Value")


def shared(name: str, make: Callable[[], _Value]) -> _Value:
    """Give what `make` gives, with its arrays mapped from the file of this name.

    One process makes it while the others wait. Where the temporary folder cannot hold it, each keeps its own.
    """
    make = cache(make)
    with suppress(OSError), _locked_folder() as folder:
        for other in os.listdir(folder):
            _remove_unless_held(f"{folder}/{other}")
        with open(f"{folder}/{name}", "a+b") as file:
            if not file.tell():
                _write(file, make())
            value: _Value = _mapped(file)
            return value
    return make()


def _write(file: IO[bytes], value: Any) -> None:
    buffers: list[pickle.PickleBuffer] = []
    chunks: list[Any] = [pickle.dumps(value, 5, buffer_callback=buffers.append), *(each.raw() for each in buffers)]
    try:
        file.writelines(pack_fields({str(n): np.frombuffer(each, np.uint8) for n, each in enumerate(chunks)}))
        file.flush()
    except OSError:
        os.unlink(file.name)  # the disk is full
        raise


def _mapped(file: IO[bytes]) -> Any:
    fcntl.flock(file, fcntl.LOCK_SH)
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    weakref.finalize(mapping, _let_go, os.dup(file.fileno()), file.name, os.getpid())
    pickled, *buffers = unpack_fields(memoryview(mapping)).values()
    return pickle.loads(pickled, buffers=buffers)


def _let_go(descriptor: int, path: str, holder: int) -> None:
    if os.getpid() == holder:  # a forked process has its parent's lock
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        _remove_unless_held(path)
    os.close(descriptor)


def _remove_unless_held(path: str) -> None:
    with suppress(OSError), open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.unlink(path)


@contextmanager
def _locked_folder() -> Iterator[str]:
    """Give the user's folder, which nobody else may read or write, to one thread of one process at a time."""
    if os.name != "posix":
        raise OSError("files cannot be locked")
    folder = f"{tempfile.gettempdir()}/ecoc-models-{os.getuid()}"
    os.makedirs(folder, 0o700, exist_ok=True)
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(folder)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # closing would not end it in a forked process
        yield folder
