"""What a run learns from besides its rows: a class file, and an encoder."""

import uuid
from dataclasses import dataclass, replace

from dask_ecoc.dataset.descriptions import ClassFile, parse_class_file
from dask_ecoc.dataset.embedding import Embedder
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.renaming import read_renaming
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.sources import Source
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions


@dataclass(frozen=True)
class SideInformation:
    class_file: ClassFile | None = None
    embedder: Embedder | None = None

    def embedded(self, rows: Parsed) -> Parsed:
        """Give rows their embeddings, if there is an encoder."""
        return self.embedder.embedded(rows) if self.embedder else rows


def open_side_information(
    runner: Runner, settings: Settings, options: ReadOptions, classes: Source | None = None
) -> SideInformation:
    """Open what the settings name. It comes before the rows, so that a fault in it costs no run."""
    class_file = read_classes(runner, settings, options, classes)
    return SideInformation(
        class_file, Embedder.open(runner, settings.encoder, earlier=[]) if settings.encoder else None
    )


def read_classes(
    runner: Runner, settings: Settings, options: ReadOptions, held: Source | None = None
) -> ClassFile | None:
    """Read the class file, if the settings name one. It may be `held` in memory."""
    if not settings.classes:
        return None
    listed = [held] if held else list_sources([settings.classes])
    sources = [replace(each, stamp=each.stamp or uuid.uuid4().hex) for each in listed]
    class_file = runner.result(runner.submit(parse_class_file, sources, options, read_renaming(runner, options)))
    for warning in class_file.warnings:
        runner.note(warning)
    return class_file
