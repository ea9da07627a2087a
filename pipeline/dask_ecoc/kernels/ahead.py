"""Compile the usual kernels before they are needed, on every core. One process can compile only one at a time.

`usual.json` lists them by their use, with the types of their arguments. `python -m tasks.kernels record` writes it.
A kernel that it lacks, or that fails here, is compiled when it is first called.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.errors import NumbaError

from dask_ecoc.kernels.compiling import announce_compiling, is_cached
from dask_ecoc.kernels.cores import usable_cores

USUAL = Path(__file__).with_name("usual.json")

_MOST_PROCESSES = 8
_TELLING = 3  # the slowest kernels


def compile_ahead(uses: Sequence[str] = (), least_cores: int = 2) -> None:
    """Compile the kernels of some uses, by default all, unless that has been done."""
    usual = enumerate(json.loads(USUAL.read_text()))
    wanted = {number: entry for number, (use, *entry) in usual if not uses or use in uses}
    is_warm = any(is_cached(*_kernel(*entry)) for entry in islice(wanted.values(), _TELLING))
    if is_warm or (count := min(usable_cores(), _MOST_PROCESSES)) < least_cores:
        return
    announce_compiling()
    queue, feed = os.pipe()
    os.write(feed, bytes(list(wanted)))
    os.close(feed)
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, queue)
        command = [sys.executable, "-P", "-m", __name__]
        streams: dict[str, Any] = {"stdin": queue, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes = []
        for _ in range(count):
            processes.append(stack.enter_context(subprocess.Popen(command, **streams)))
            stack.callback(processes[-1].kill)
        for process in processes:
            process.wait()


def _kernel(name: str, arguments: list[Any]) -> tuple[Any, tuple[Any, ...]]:
    return resolve_name(name), tuple(map(_type, arguments))


def _type(spelled: Any) -> Any:
    """Read a number's dtype; an array's dtype, dimensions, layout and whether it is read-only; or a tuple."""
    if isinstance(spelled, dict):
        ((name, items),) = spelled.items()
        return types.BaseTuple.from_types(tuple(map(_type, items)), resolve_name(name))
    dtype, *array = spelled.split()
    number = from_dtype(np.dtype(dtype))
    return types.Array(number, int(array[0]), array[1], readonly=len(array) > 2) if array else number


if __name__ == "__main__":
    usual = json.loads(USUAL.read_text())
    while number := os.read(0, 1):  # each process takes the next kernel that is left
        kernel, signature = _kernel(*usual[number[0]][1:])
        with suppress(NumbaError):
            kernel.compile(signature)
