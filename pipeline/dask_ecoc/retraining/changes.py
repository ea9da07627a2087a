"""What a run is given, and how that differs from what an earlier version was given."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.manifest import Manifest, StoreSettings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.documents import Document
from dask_ecoc.storage.secrets import redacted

Sources = dict[str, list[Source]]  # by role: train, validation, test, similarity, classes, rename


class Fingerprint(Document):
    path: str
    size: int
    stamp: str  # ETag or modification time


class Given(Document):
    """All that decides what is learned and how it is judged."""

    inputs: dict[str, list[Fingerprint]]  # by role
    settings: dict[str, Any]  # by their names in a manifest, such as "model.seed"
    parts: dict[str, list[str]] = Field(default_factory=dict)  # by role: checksums of the parsed parts
    digests: dict[str, str] = Field(default_factory=dict)  # by role: a checksum of the rows, in whatever order

    @classmethod
    def of(cls, manifest: Manifest, sources: Sources) -> Self:
        inputs = {
            role: [
                Fingerprint(path=redacted(each.name), size=each.size, stamp=each.edition)
                for source in listed
                for each in source.files
            ]
            for role, listed in sources.items()
        }
        if manifest.model.encoder:
            inputs["encoder"] = _folder_files(manifest.model.encoder)
        return cls(inputs=inputs, settings=_flat(manifest.input, manifest.model, manifest.store or StoreSettings()))

    def repeats(self, old: "Given") -> bool:
        """Whether the settings are the same, and either the files or, though they were rewritten, their rows."""
        same_rows = self.parts == old.parts or (bool(self.digests) and self.digests == old.digests)
        same_input = self.inputs == old.inputs or (same_rows and not self._changed_aid(old))
        return same_input and not self._changed_settings(old)

    def obstacle(self, old: "Given") -> str | None:
        """Why a model of `old` cannot go on with this, whatever the rows, if it cannot."""
        if names := self._changed_settings(old):
            return f"settings changed: {', '.join(names)}"
        return self._changed_aid(old)

    def files_gone(self, old: "Given") -> str:
        """Name the training files of `old` that were changed or removed."""
        present = set(self.inputs["train"])
        return _some([each.path for each in old.inputs["train"] if each not in present])

    def _changed_aid(self, old: "Given") -> str | None:
        """Say which of the things that are learned from besides the rows has changed, if any has."""
        if self._changed_files(old, "similarity"):
            return "the similarity file changed"
        if self.parts.get("rename") != old.parts.get("rename"):
            return "the rename table changed"
        if self.parts.get("classes") != old.parts.get("classes"):
            return "the class file changed"
        return "the encoder's folder changed" if self._changed_files(old, "encoder") else None

    def _changed_files(self, old: "Given", role: str) -> bool:
        return self.inputs.get(role) != old.inputs.get(role)

    def _changed_settings(self, old: "Given") -> list[str]:
        before = _flat(ReadOptions(), Settings(), StoreSettings()) | old.settings  # a later release has more of them
        return [name for name, value in self.settings.items() if value != before[name]]


def list_inputs(manifest: Manifest, run: str) -> Sources:
    """List each role's files. One without an ETag or time is stamped with the run, so that it is always read again."""
    roles = manifest.inputs
    if manifest.model.similarity:
        roles["similarity"] = (manifest.model.similarity,)
    return {
        role: [replace(each, stamp=each.stamp or run) for each in list_sources(inputs)]
        for role, inputs in roles.items()
    }


def _folder_files(folder: str) -> list[Fingerprint]:
    """List an encoder's files, if it is a folder. Hidden ones, such as git's, are left out."""
    root = Path(os.path.expanduser(folder))
    names = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())
    found = {str(name): (root / name).stat() for name in names if not any(part[0] == "." for part in name.parts)}
    return [Fingerprint(path=name, size=each.st_size, stamp=str(each.st_mtime_ns)) for name, each in found.items()]


def _flat(reading: ReadOptions, model: Settings, store: StoreSettings) -> dict[str, Any]:
    tables = {
        "input": reading.model_dump(mode="json", exclude={"rename"}),
        "model": model.model_dump(mode="json", exclude={"similarity", "classes"}),
        "store": store.model_dump(mode="json", include={"gate_share"}),
    }
    return {f"{table}.{name}": value for table, values in tables.items() for name, value in values.items()}


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:3]) + f" and {len(paths) - 3:,} more files" * (len(paths) > 3)
