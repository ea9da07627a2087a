"""Survey the numeric columns: choose their cleaning on a sample, sum what it leaves, and tell the user what it did."""

from collections.abc import Callable, Iterator

import numpy as np

from dask_ecoc.dataset.draws import uniform
from dask_ecoc.dataset.hold_out import LEFT_OUT, Held, read_sides
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.features.cleaning import Cleaning, ColumnSums, read_survey
from dask_ecoc.features.keys import numeric_rows
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage

_SAMPLE_VALUES = 4 << 20
_SAMPLE_ROWS = (128, 8192)
_FAN_IN = 32
_NAMED_COLUMNS = 3
_LARGEST_PLAIN_INDEX = 1 << 32  # any beyond is the hash of a name


def survey_numbers(
    runner: Runner, rows: Parsed, held: list[Held], indices: Pending[File] | None, width: int, clean: bool
) -> Pending[File]:
    """Survey `width` columns: the rows' numbers and then, if the rows are dense, their sparse entries at `indices`."""
    share = float(np.clip(_SAMPLE_VALUES // width, *_SAMPLE_ROWS)) / max(sum(each.rows for each in held), 1)
    samples = [
        runner.submit(sample_numbers, part, [bucket.by_part[number] for bucket in held], indices, share)
        for number, part in enumerate(rows.parts if clean else [])
    ]
    cleaning = runner.submit(choose_cleaning, samples, width)
    return survey_with(runner, rows, indices, cleaning)


def survey_with(runner: Runner, rows: Parsed, indices: Pending[File] | None, cleaning: Pending[File]) -> Pending[File]:
    """Survey rows under a cleaning that is settled. A featuriser's file serves for `indices` and for `cleaning`."""
    pieces = (runner.submit(sum_numbers, part, indices, cleaning) for part in rows.parts)
    sums = runner.reduce(merge_sums, pieces, _FAN_IN)
    return runner.submit(join_survey, cleaning, sums)


@stage("census")
def sample_numbers(work: Work, part: RowFile, held: list[File], indices: File | None, share: float) -> File:
    def choose(places: Array) -> Array:
        sides, keys, _ = read_sides(held, len(places))
        return np.asarray(places[(sides != LEFT_OUT) & (uniform(keys) < share)])

    pieces = list(_numbers(part, indices, choose))
    return work.write_fields(sample=np.concatenate(pieces) if pieces else None)


@stage("census")
def choose_cleaning(work: Work, samples: list[File], width: int) -> File:
    """Without samples, nothing is cleaned."""
    pieces = [each for file in samples if (each := read_fields(file)["sample"]) is not None]
    return work.write_fields(**Cleaning.of(np.concatenate([np.empty((0, width), np.float32), *pieces]))._asdict())


@stage("census")
def sum_numbers(work: Work, part: RowFile, indices: File | None, cleaning: File) -> File:
    sums = ColumnSums.of(_numbers(part, indices, lambda places: places), Cleaning.read(cleaning))
    return work.write_fields(**sums._asdict())


@stage("census")
def merge_sums(work: Work, pieces: list[File]) -> File:
    return work.write_fields(**_total(pieces)._asdict())


@stage("census")
def join_survey(work: Work, cleaning: File, sums: list[File]) -> File:
    return work.write_fields(**Cleaning.read(cleaning)._asdict(), **_total(sums)._asdict())


def _total(pieces: list[File]) -> ColumnSums:
    return ColumnSums.merge([ColumnSums(**read_fields(file)) for file in pieces])


def _numbers(part: RowFile, indices: File | None, choose: Callable[[Array], Array]) -> Iterator[Array]:
    """Read the numbers of those rows of positive weight that `choose` takes, a few rows at a time."""
    rows = read_table(part.file) if indices else part.read()
    places = choose(np.flatnonzero(rows["weight"].to_numpy() > 0))
    if indices:
        wanted = read_fields(indices)["indices"]
        yield from (piece.aligned(wanted) for piece in part.read_dense(places))
    else:
        yield numeric_rows(rows)[places]


@stage("census")
def describe_survey(work: Work, survey: File, indices: File | None, numeric_columns: list[str]) -> list[str]:
    """Give the notes. Numbers are called by their columns if each has its own, and otherwise by their places."""
    cleaning, sums = read_survey(survey)
    given = read_fields(indices)["indices"].tolist() if indices else []
    numbers = len(sums.gaps) - len(given)
    names = [f"number {place + 1:,}" for place in range(numbers)]
    if len(numeric_columns) == numbers:
        names = [f"column {name!r}" for name in numeric_columns]
    names += [f"feature {index}" if 0 <= index < _LARGEST_PLAIN_INDEX else "a named feature" for index in given]
    return _notes(cleaning, sums, names)


def _notes(cleaning: Cleaning, sums: ColumnSums, names: list[str]) -> list[str]:
    """Say what was done to the columns. Clipping is told of where some value lay far beyond the fences."""

    def some(chosen: Array) -> str:
        columns = np.flatnonzero(chosen)
        more = len(columns) - _NAMED_COLUMNS
        return ", ".join(names[column] for column in columns[:_NAMED_COLUMNS]) + f" and {more:,} more" * (more > 0)

    notes = []
    if sums.coded.any():
        codes = " and ".join(f"{np.nanmax(code):g}" for code in cleaning.codes)
        notes.append(
            f"{sums.coded.sum():,} values of {codes} lie far from all others and are taken as missing, "
            f"in {some(sums.coded)}; --no-clean keeps them"
        )
    is_heavy = cleaning.tails[1] > 0 if len(cleaning.tails) else np.zeros(len(names), bool)
    if is_heavy.any():
        notes.append(f"heavy tails are put on a logarithmic scale, in {some(is_heavy)}")
    (low, high), (least, most) = cleaning.fences.astype(float), sums.extremes.astype(float)
    beyond = np.maximum(low - least, most - high) / np.maximum(high - low, 1e-30)
    if (is_wild := beyond > np.where(is_heavy, 0, 0.5)).any():
        worst = int(np.argmax(np.where(is_wild, beyond, 0)))
        side = int(most[worst] - high[worst] > low[worst] - least[worst])
        pair = np.array([sums.extremes[side, worst], cleaning.fences[side, worst]], float)
        if is_heavy[worst]:
            pair = cleaning.tails[0, worst] + cleaning.tails[1, worst] * np.sinh(pair)
        notes.append(
            f"{sums.clipped[is_wild].sum():,} values far outside the usual range are clipped, in {some(is_wild)}:\n"
            f"  the furthest, in {names[worst]}, from {pair[0]:.4g} to {pair[1]:.4g}"
        )
    return notes
