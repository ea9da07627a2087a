"""Where a command's tasks run and keep their files."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

import xxhash

from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.model import folder
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.storage import files


def work_folder(job: Job) -> str:
    """Beside the model, or inside the user's folder: only a folder that we named is ever removed."""
    out = files.absolute(job.out)
    if job.work:
        return f"{files.absolute(job.work)}/{out.rpartition('/')[2]}-{xxhash.xxh32_hexdigest(out.encode())}.ecoc-work"
    return f"{out}.ecoc-work"


@contextmanager
def training_runner(job: Job) -> Iterator[Runner]:
    """A runner on the job's cluster. Work files outlast a failure, so that the same command resumes."""
    from dask_ecoc.runtime.cluster import cluster_runner

    reads = [list_sources(inputs)[0].path for inputs in (job.train, job.validation, job.test) if inputs]
    folder.check_destination(out := files.absolute(job.out))
    work, finished = work_folder(job), False
    try:
        with cluster_runner(job.cluster, work, reads, [out]) as runner:
            yield runner
        finished = True
    except InputError:
        finished = True
        raise
    finally:
        if finished and not job.keep_work:
            _clear(work)


@contextmanager
def passing_runner(
    cluster: ClusterSettings, work: str | None, reads: Sequence[str] = (), writes: Sequence[str] = ()
) -> Iterator[Runner]:
    """A runner whose files are removed afterwards. It uses threads of this process, unless a cluster is asked for."""
    if cluster.scheduler and not work:
        raise InputError("--scheduler needs --work: a folder or URL that the workers can all reach")
    with ExitStack() as stack:
        url = stack.enter_context(passing_folder(work))
        if cluster == ClusterSettings():
            yield stack.enter_context(closing(Runner(url, threads=os.cpu_count() or 1)))
        else:
            from dask_ecoc.runtime.cluster import cluster_runner

            yield stack.enter_context(cluster_runner(cluster, url, reads, writes))


@contextmanager
def passing_folder(parent: str | os.PathLike[str] | None) -> Iterator[str]:
    url = f"{files.absolute(parent or tempfile.gettempdir())}/{uuid.uuid4().hex}.ecoc-work"
    try:
        yield url
    finally:
        _clear(url)


def _clear(work: str) -> None:
    with suppress(StorageError):  # leftovers must not hide the outcome
        files.remove(work)
