"""A model store for Python programs: what `ecoc run`, `versions`, `promote` and `rollback` do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dask_ecoc.errors import InputError, NotPromotedError
from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.retraining.run import Summary, retrain
from dask_ecoc.retraining.versions import describe_versions, open_store, switch_to
from dask_ecoc.runtime.cluster import cluster_runner, program_runner
from dask_ecoc.runtime.placement import Listed
from dask_ecoc.runtime.progress import fit_progress
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.manifest import read_manifest
from dask_ecoc.storage.files import absolute


class Store:
    """The model store of a TOML manifest, which is read anew for each call."""

    def __init__(self, manifest: str | os.PathLike[str]) -> None:
        self._manifest = absolute(os.fspath(manifest))

    @property
    def path(self) -> str:
        """Where the store is, to give to `load`."""
        return read_manifest(self._manifest).out

    def run(self) -> dict[str, Any]:
        """Bring the store up to date, and give the run's summary. A rejection is a result, and not an error."""
        manifest, summary = read_manifest(self._manifest), Summary()
        if manifest.store is None:
            raise InputError("the manifest has no [store] table; add one, which may be empty")
        with suppress(NotPromotedError):
            retrain(manifest, manifest.store, summary, _place)
        return summary.model_dump(mode="json")

    def versions(self) -> list[dict[str, Any]]:
        return describe_versions(open_store(self.path))

    def promote(self, version: int) -> int:
        """Accept a rejected version, and make it current."""
        return switch_to(self.path, version)

    def rollback(self, version: int | None = None) -> int:
        """Return to a version, by default the one promoted before the current one, and give its number."""
        return switch_to(self.path, version)


@contextmanager
def _place(cluster: ClusterSettings, work: str, inputs: Listed) -> Iterator[Runner]:
    """Start no worker processes, since each would run a script again that has no guard for `__main__`."""
    reads = [listed[0].path for listed in inputs]
    if cluster.scheduler:
        placed = cluster_runner(cluster, work, reads)
    else:
        placed = program_runner(work, cluster.workers or usable_cores(), reads)
    with placed as runner, fit_progress(runner):
        yield runner
