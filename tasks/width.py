"""How wide the task graph is, at default settings: `python -m tasks.width [SET...]`.

`places` is read from its gzipped TSV file, and `documents`, of ODP's shape, from Parquet files.

Tasks are timed on a real two-worker cluster, reading and writing included, and then scheduled on more workers in a
simulation. A task waits for its arguments, and for all those of earlier phases. The scheduler starts one task at a
time, and spends as long on it as on an empty task on the real cluster.
"""

import heapq
import tempfile
import time
from pathlib import Path

import click

from dask_ecoc.jobs.train import critical_path, train
from dask_ecoc.runtime.commands import training_runner
from dask_ecoc.runtime.launch import prepare_workers
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.settings.learning import Settings
from tasks.datasets import build, data_option
from tasks.generated import write_documents
from tasks.measure import print_table
from tasks.runs import WORKERS, ecoc

Graph = dict[str, tuple[float, list[str]]]  # in the order of submission: each task's seconds, and what it waits for

SETS = ("places", "documents")
_SIMULATED = (8, 32, 128)
_EMPTY_TASKS = 2000


def graph_of(runner: Runner) -> Graph:
    tasks = sorted((each for each in runner.lineage.tasks.values() if each.phase), key=lambda each: each.phase)
    return {each.key: (each.seconds, [*each.needs, *(t.key for t in tasks if t.phase < each.phase)]) for each in tasks}


def makespan(graph: Graph, workers: int, scheduling: float = 0) -> float:
    """A free worker takes the first task that is ready, once the scheduler has spent `scheduling` seconds on it."""
    waiting, running, now, started = {key: set(needs) for key, (_, needs) in graph.items()}, [], 0.0, 0.0
    while waiting or running:
        for key in [key for key, needs in waiting.items() if not needs][: workers - len(running)]:
            started = max(started, now) + scheduling
            heapq.heappush(running, (started + graph[key][0], key))
            del waiting[key]
        now, finished = heapq.heappop(running)
        for needs in waiting.values():
            needs.discard(finished)
    return now


def scheduling_seconds(runner: Runner) -> float:
    """The processor's time that the scheduler and the client, which share this process, spend on each empty task."""
    start = time.process_time()
    runner.client.gather(runner.client.map(abs, range(_EMPTY_TASKS)))
    return (time.process_time() - start) / _EMPTY_TASKS


def timed_graph(rows: Path, model: Path, partitions: int | None) -> tuple[Graph, float]:
    job = Job(
        train=(str(rows),),
        out=str(model),
        model=Settings(partitions=partitions),
        cluster=ClusterSettings(workers=WORKERS, memory_limit="4GB"),
    )
    with training_runner(job) as runner:
        train(runner, job)
        print("critical path, s:", ", ".join(f"{each.stage} {each.seconds:.2f}" for each in critical_path(runner)))
        return graph_of(runner), scheduling_seconds(runner)


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(SETS))
@click.option("--scale", default=1.0, show_default=True, help="Of the documents.")
@click.option("--partitions", type=int, help="To try another width than the default.")
@data_option
def main(sets: tuple[str, ...], scale: float, partitions: int | None, data: Path) -> None:
    prepare_workers(ClusterSettings())  # as the command line does
    data.mkdir(parents=True, exist_ok=True)
    table = []
    for name in sets or SETS:
        with tempfile.TemporaryDirectory(dir=data) as folder:
            rows, test = write_documents(Path(folder), scale) if name == "documents" else build(name, data)
            model = Path(folder) / "model"
            ecoc("train", test, "--out", model)  # compiles the kernels that this format needs
            graph, scheduling = timed_graph(rows, model, partitions)
            top1 = f"{100 * ecoc('evaluate', model, test)[0]['top1']:.1f}"
        work = makespan(graph, 1)
        speed_ups = (f"{work / makespan(graph, workers, scheduling):.1f}x" for workers in _SIMULATED)
        seconds = f"{work:.0f}", f"{makespan(graph, len(graph)):.1f}", f"{1e3 * scheduling:.2f}"
        table.append([name, top1, len(graph), *seconds, *speed_ups])
    header = ["set", "top-1", "tasks", "work, s", "critical path, s", "scheduling, ms a task"]
    print_table([*header, *(f"{workers} workers" for workers in _SIMULATED)], table)


if __name__ == "__main__":
    main()
