import pytest

from dask_ecoc.dataset.merging import merged
from dask_ecoc.storage import files
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import MARKER, Work, stage


@stage("test")
def make(work: Work, number: int) -> File:
    return work.write_fields(numbers=[number])


@stage("test")
def join(work: Work, pieces: list[File]) -> File:
    return work.write_fields(numbers=[number for piece in pieces for number in read_fields(piece)["numbers"]])


@pytest.mark.parametrize("count", [0, 1, 3, 4, 9, 10, 14, 28])
def test_results_are_merged_in_order_and_only_the_last_few_stay(runner, count):
    left = runner.result(merged(runner, join, (runner.submit(make, n).output for n in range(count)), fan_in=3))
    runner.discards.settle()
    assert [number for file in left for number in read_fields(file)["numbers"]] == list(range(count))
    stored = [name for name in files.files_below(runner.work) if not name.endswith((MARKER, "discarded"))]
    assert len(stored) == len(left) <= 3
