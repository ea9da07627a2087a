"""What the commands that read an input have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.flags import Command, flags, given
from dask_ecoc.cli.pipes import rewording
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.dataset.inputs import Parsed
    from dask_ecoc.readers.sources import Source
    from dask_ecoc.runtime.runner import Runner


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
) -> Iterator[tuple["Runner", "Parsed"]]:
    """Parse an input, in this process unless the cluster options call for workers.

    `sources` are its files, if they have been listed already.
    """
    from dask_ecoc.dataset.inputs import parse
    from dask_ecoc.readers.listing import list_sources
    from dask_ecoc.runtime.commands import passing_runner

    cluster = checked(ClusterSettings, given(ClusterSettings, values))
    sources = sources or list_sources(inputs)
    with passing_runner(cluster, values["work"], [sources], writes) as runner, progress(runner, rewording()):
        yield runner, parse(runner, sources, options, labelled=labelled)
