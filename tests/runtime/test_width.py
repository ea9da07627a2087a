from contextlib import closing

import pytest

from dask_ecoc.jobs.train import critical_path, note_if_too_narrow
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.work import Work, stage


@stage("step")
def step(work: Work, seconds: float, needs: object = None) -> float:
    return seconds


def timed(runner):
    """Have each task seem to have taken the seconds that it gave."""
    for key, task in runner.lineage.tasks.items():
        task.seconds = runner.lineage.results[key]
    return runner


def test_the_critical_path_follows_arguments_and_phases(runner):
    aside = runner.submit(step, 6)
    runner.result([runner.submit(step, 1), runner.submit(step, 2)])
    runner.result([aside, runner.submit(step, 4, runner.submit(step, 3))])
    assert [task.seconds for task in critical_path(timed(runner))] == [2, 3, 4]


@pytest.mark.parametrize(
    ("seconds", "threads", "partitions", "ending"),
    [
        (20, 32, True, "only about 3 busy; raise --partitions, or use fewer workers"),
        (20, 32, False, "only about 3 busy; fewer workers would be as quick"),
        (20, 6, True, None),
        (2, 32, True, None),
    ],
)
def test_a_long_run_on_far_too_many_threads_is_noted(
    client, tmp_path, monkeypatch, seconds, threads, partitions, ending
):
    monkeypatch.setattr("dask_ecoc.runtime.cluster_watch.current_workers", lambda *_: {"one": {"nthreads": threads}})
    for is_resumed in (False, True):
        with closing(Runner(str(tmp_path), client)) as runner:
            runner.result([runner.submit(step, seconds, number) for number in range(3)])
            note_if_too_narrow(timed(runner), takes_partitions=partitions)
        expected = [f"the cluster has 32 threads, but this run could keep {ending}"]
        assert runner.notes == (expected if ending and not is_resumed else [])
