"""What the commands that read an input have in common.

`-` is standard input. Tasks read files, so it is copied to a temporary one first, unless it is answered as it comes.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.flags import Command, Decorator, flags, settings_from
from dask_ecoc.errors import InputError
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.dataset.inputs import Parsed
    from dask_ecoc.readers.sources import Source
    from dask_ecoc.runtime.runner import Runner

STANDARD_INPUT = "standard input"
_COMPRESSIONS = {b"\x1f\x8b": ".gz", b"BZh91AY&": ".bz2", b"\xfd7zXZ": ".xz"}
_START_BYTES = 8


def input_argument(name: str = "inputs", metavar: str = "INPUT...", *, required: bool = True) -> Decorator:
    return click.argument(name, metavar=metavar, nargs=-1, required=required, callback=_with_standard_input)


def input_option(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="INPUT", multiple=True, callback=_with_standard_input, help=help)


def reads_input(command: Command) -> Command:
    """The flags that `reading` uses."""
    where = "Where work files go. By default the temporary folder, or with --scheduler beside --out."
    work = click.option("--work", metavar="FOLDER", help=where)
    return work(flags(ClusterSettings)(flags(ReadOptions)(command)))


@contextmanager
def reading(
    inputs: tuple[str, ...],
    options: ReadOptions,
    values: dict[str, Any],
    *,
    sources: list["Source"] | None = None,
    out: str | None = None,
    trainings: int = 0,
) -> Iterator[tuple["Runner", "Parsed"]]:
    """Parse labelled rows, in this process unless the cluster options call for workers.

    `sources` are their files, if these have been listed already. `trainings` is how many models the command makes.
    """
    from dask_ecoc.dataset.inputs import parse
    from dask_ecoc.readers.listing import list_sources
    from dask_ecoc.runtime.commands import passing_runner

    cluster = settings_from(ClusterSettings, values)
    sources = sources or list_sources(inputs)
    with (
        passing_runner(cluster, values["work"], [sources], out=out) as runner,
        progress(runner, rewording(), trainings),
    ):
        yield runner, parse(runner, sources, options)


def _with_standard_input(context: click.Context, _: click.Parameter, inputs: tuple[str, ...]) -> tuple[str, ...]:
    return with_copied_input(inputs)


def claim_standard_input(inputs: tuple[str, ...]) -> None:
    if inputs.count("-") + (STANDARD_INPUT in click.get_current_context().meta) > 1:
        raise InputError("- is standard input, which can be read only once")


def with_copied_input(inputs: tuple[str, ...], start: bytes = b"") -> tuple[str, ...]:
    """Put a copy of standard input in the place of `-`. `start` is what has been read of it already."""
    if "-" not in inputs:
        return inputs
    from dask_ecoc.storage.files import shown
    from dask_ecoc.storage.temporary import temporary_folder

    claim_standard_input(inputs)
    context = click.get_current_context()
    context.meta[STANDARD_INPUT] = folder = shown(context.with_resource(temporary_folder()))
    start += sys.stdin.buffer.read(_START_BYTES)
    path = Path(folder, STANDARD_INPUT + compression_of(start))
    with path.open("wb") as file:
        file.write(start)
        shutil.copyfileobj(sys.stdin.buffer, file)
    return tuple(str(path) if each == "-" else each for each in inputs)


def compression_of(start: bytes) -> str:
    """Give the suffix that a file with these first bytes has if it is compressed."""
    return next((suffix for signature, suffix in _COMPRESSIONS.items() if start.startswith(signature)), "")


def spare_standard_input(out: str | None) -> None:
    """Refuse an output that is the file from which standard input was read."""
    if out and STANDARD_INPUT in click.get_current_context().meta:
        with suppress(OSError):  # there is no such file, or standard input is none
            if os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(out)):
                raise InputError(f"--out {out} would overwrite the input")


def rewording() -> Callable[[str], str]:
    """Give a function that has a message speak of standard input, and not of its copy. Any thread may call it."""
    context = click.get_current_context(silent=True)
    folder = context.meta.get(STANDARD_INPUT) if context else None
    return lambda message: message.replace(f"{folder}/", "") if folder else message
