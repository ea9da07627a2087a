"""The runner that each kind of command gets: where its tasks run, and what becomes of its work files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.model import folder
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.work_folders import clear_folder, passing_folder, work_folder
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.storage import files


@contextmanager
def training_runner(job: Job) -> Iterator[Runner]:
    """A runner on the job's cluster. Work files outlast a failure, so that the same command resumes."""
    from dask_ecoc.runtime.cluster import cluster_runner

    reads = [list_sources(inputs)[0].path for inputs in job.inputs.values()]
    folder.check_destination(out := files.absolute(job.out))
    work = work_folder(job)
    finished = False
    try:
        with cluster_runner(job.cluster, work, reads, [out]) as runner:
            yield runner
        finished = True
    except InputError:
        finished = True
        raise
    finally:
        if finished and not job.keep_work:
            clear_folder(work)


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
            yield stack.enter_context(closing(Runner(url, threads=usable_cores())))
        else:
            from dask_ecoc.runtime.cluster import cluster_runner

            yield stack.enter_context(cluster_runner(cluster, url, reads, writes))
