"""Where a command's tasks run: on threads of its own process if the input is small, and otherwise on a cluster."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.abc import MetaPathFinder

import pyarrow as pa

from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.readers.sources import Source
from dask_ecoc.runtime.launch import prepare_workers
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings

SMALL_BYTES = 32_000_000

_EXPANSION = 4  # of a compressed file, as is usual for text
_METADATA_BYTES = 8192  # up to which a Parquet or Arrow file is mostly that
_COMPRESSED_INSIDE = (".parquet", ".arrow", ".arrows", ".feather", ".ipc")

Listed = Sequence[Sequence[Source]]  # the files of each of a command's inputs


def needs_cluster(cluster: ClusterSettings, inputs: Listed) -> bool:
    """Whether the settings need worker processes, or the input is large enough to repay their start."""
    if cluster.scheduler or cluster.memory_limit:
        return True
    return sum(_plain_size(source) for listed in inputs for source in listed) > SMALL_BYTES


def prepare_place(cluster: ClusterSettings, inputs: Listed) -> None:
    """Begin to start local workers, if there will be any. A command calls this before it imports the pipeline."""
    if needs_cluster(cluster, inputs):
        prepare_workers(cluster)


@contextmanager
def placed_runner(cluster: ClusterSettings, work: str, inputs: Listed, writes: Sequence[str] = ()) -> Iterator[Runner]:
    """Give a runner on threads or on a cluster. An existing cluster must reach the inputs and the folders `writes`."""
    if needs_cluster(cluster, inputs):
        from dask_ecoc.runtime.cluster import cluster_runner  # not at the top: it imports distributed

        with cluster_runner(cluster, work, [listed[0].path for listed in inputs], writes) as runner:
            yield runner
    else:
        with thread_runner(work, cluster.workers) as runner:
            yield runner


def thread_runner(work: str, threads: int | None = None) -> "closing[Runner]":
    """A command's runner on threads: by default, one a core."""
    _keep_pandas_from_arrow()
    return closing(Runner(work, threads=threads or usable_cores()))


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:  # type: ignore[override]
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _keep_pandas_from_arrow() -> None:
    """Arrow imports pandas for its first array, which takes a third of a second. No command has a frame to give it."""
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(finder)


def _plain_size(source: Source) -> float:
    """Estimate a file's bytes without compression."""
    if not source.size and not source.seekable:  # a web server need not state it
        return float("inf")
    is_compressed = source.compression or (source.suffix in _COMPRESSED_INSIDE and source.size > _METADATA_BYTES)
    return source.size * (_EXPANSION if is_compressed else 1)
