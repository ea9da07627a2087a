"""How wide the task graph is, on places as Parquet: `python -m tasks.width [--partitions N]`.

Tasks are timed on a real two-worker cluster, reading and writing included, and then scheduled on more workers in a
simulation. A task waits for its arguments, and for whatever the client waited for before submitting it.
"""

import heapq
import tempfile
from pathlib import Path

import click
import pyarrow.parquet as pq

from dask_ecoc.jobs.train import train
from dask_ecoc.runtime.commands import training_runner
from dask_ecoc.runtime.launch import prepare_workers
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.settings.learning import Settings
from tasks.datasets import build, data_option
from tasks.measure import print_table
from tasks.runs import WORKERS, ecoc, read_rows

Graph = dict[str, tuple[float, list[str]]]  # in the order of submission: each task's seconds, and what it waits for

_ROW_GROUP = 1 << 15


def graph_of(runner: Runner) -> Graph:
    return {
        key: (each.outcome.seconds, [*each.needs, *runner.awaited[: each.awaited]])
        for key, each in runner.records.items()
    }


def makespan(graph: Graph, workers: int) -> float:
    """A free worker takes the first task that is ready, as the runner's priorities have it."""
    waiting, running, now = {key: set(needs) for key, (_, needs) in graph.items()}, [], 0.0
    while waiting or running:
        for key in [key for key, needs in waiting.items() if not needs][: workers - len(running)]:
            heapq.heappush(running, (now + graph[key][0], key))
            del waiting[key]
        now, finished = heapq.heappop(running)
        for needs in waiting.values():
            needs.discard(finished)
    return now


def critical_path(runner: Runner) -> str:
    graph, paths = graph_of(runner), {}
    for key, (seconds, needs) in graph.items():
        before, steps = max((paths[need] for need in needs), default=(0, []))
        paths[key] = before + seconds, [*steps, f"{runner.records[key].stage} {seconds:.2f}"]
    return ", ".join(max(paths.values())[1])


def timed_graph(rows: Path, model: Path, partitions: int | None) -> Graph:
    job = Job(
        train=(str(rows),),
        out=str(model),
        model=Settings(partitions=partitions),
        cluster=ClusterSettings(workers=WORKERS),
    )
    with training_runner(job) as runner:
        train(runner, job)
        print(f"critical path, s: {critical_path(runner)}")
        return graph_of(runner)


@click.command(help=__doc__)
@click.option("--partitions", default=32, show_default=True)
@data_option
def main(partitions: int, data: Path) -> None:
    prepare_workers(ClusterSettings())  # as the command line does
    (rows, test), table = build("places", data), []
    with tempfile.TemporaryDirectory(dir=data) as folder:
        parquet, model = Path(folder) / "places.parquet", Path(folder) / "model"
        pq.write_table(read_rows(rows).select(["label", "text"]), parquet, row_group_size=_ROW_GROUP)
        for setting in (None, partitions):
            graph = timed_graph(parquet, model, setting)
            work, path = makespan(graph, 1), makespan(graph, len(graph))
            ratios = [work / path, *(work / makespan(graph, workers) for workers in (8, 32, 128))]
            top1 = f"{100 * ecoc('evaluate', model, test)[0]['top1']:.2f}"
            table.append(
                [setting or "default", top1, len(graph), f"{work:.0f}", f"{path:.1f}", *(f"{r:.1f}" for r in ratios)]
            )
    header = ["partitions", "top-1", "tasks", "work, s", "critical path, s", "work / path"]
    print_table([*header, "8 workers", "32 workers", "128 workers"], table)


if __name__ == "__main__":
    main()
