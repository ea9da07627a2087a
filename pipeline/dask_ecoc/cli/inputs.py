"""What the commands that read an input have in common.

`-` is standard input. Tasks read files, so it is copied to a temporary one first.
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

_NAME = "standard input"
_COMPRESSIONS = {b"\x1f\x8b": ".gz", b"BZh91AY&": ".bz2", b"\xfd7zXZ": ".xz"}
_START_BYTES = 8


def input_argument(name: str = "inputs", metavar: str = "INPUT...", *, required: bool = True) -> Decorator:
    return click.argument(name, metavar=metavar, nargs=-1, required=required, callback=_with_standard_input)


def input_option(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="INPUT", multiple=True, callback=_with_standard_input, help=help)


def reads_input(command: Command) -> Command:
    """The flags that `reading` uses."""
    work = click.option("--work", metavar="FOLDER", help="Where work files go. By default, the temporary folder.")
    return work(flags(ClusterSettings)(flags(ReadOptions)(command)))


@contextmanager
def reading(
    inputs: tuple[str, ...],
    options: ReadOptions,
    values: dict[str, Any],
    *,
    labelled: bool = True,
    writes: tuple[str, ...] = (),
    sources: list["Source"] | None = None,
    trainings: int = 0,
) -> Iterator[tuple["Runner", "Parsed"]]:
    """Parse an input, in this process unless the cluster options call for workers.

    `sources` are its files, if they have been listed already. `trainings` is how many models the command makes.
    """
    from dask_ecoc.dataset.inputs import parse
    from dask_ecoc.readers.listing import list_sources
    from dask_ecoc.runtime.commands import passing_runner

    cluster = settings_from(ClusterSettings, values)
    sources = sources or list_sources(inputs)
    with passing_runner(cluster, values["work"], [sources], writes) as runner, progress(runner, rewording(), trainings):
        yield runner, parse(runner, sources, options, labelled=labelled)


def _with_standard_input(context: click.Context, _: click.Parameter, inputs: tuple[str, ...]) -> tuple[str, ...]:
    """Replace `-` among a parameter's inputs. This is a callback for click."""
    if "-" not in inputs:
        return inputs
    if inputs.count("-") > 1 or _NAME in context.meta:
        raise InputError("- is standard input, which can be read only once")
    from dask_ecoc.storage.files import shown
    from dask_ecoc.storage.temporary import temporary_folder

    folder = shown(context.with_resource(temporary_folder()))
    context.meta[_NAME] = folder
    start = sys.stdin.buffer.read(_START_BYTES)
    suffix = next((suffix for signature, suffix in _COMPRESSIONS.items() if start.startswith(signature)), "")
    path = Path(folder, _NAME + suffix)
    with path.open("wb") as file:
        file.write(start)
        shutil.copyfileobj(sys.stdin.buffer, file)
    return tuple(str(path) if each == "-" else each for each in inputs)


def spare_standard_input(out: str | None) -> None:
    """Refuse an output that is the file from which standard input was read."""
    if out and _NAME in click.get_current_context().meta:
        with suppress(OSError):  # there is no such file, or standard input is none
            if os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(out)):
                raise InputError(f"--out {out} would overwrite the input")


def rewording() -> Callable[[str], str]:
    """Give a function that has a message speak of standard input, and not of its copy. Any thread may call it."""
    context = click.get_current_context(silent=True)
    folder = context.meta.get(_NAME) if context else None
    return lambda message: message.replace(f"{folder}/", "") if folder else message
