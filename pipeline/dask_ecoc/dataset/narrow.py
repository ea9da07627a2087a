"""A matrix of 32-bit floats in 12 bits a number, or in 8 where that loses nothing more.

Each column has a grid of 4,096 levels, a power of two apart. The grid covers the column's whole range, unless its
levels would then be further apart than 1/32 of a typical distance from the median. In that case it lies around the
median, and the values beyond it are kept exactly. So neither an offset nor a wild cell coarsens it, and zero and whole
numbers on it stay as they are.
"""

from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel

_LEVELS = 1 << 12
_LEAST_LEVELS_A_DEVIATION = 32
_STEP_EXPONENTS = (-120, 100)  # within which no arithmetic on a grid leaves the range of float32
_MOST_STEPS = 1 << 26  # from 0 to any level
_SAMPLE_ROWS = 64
_CELLS_AN_OUTLIER = 4  # with more outliers than that, the matrix would hardly be smaller
_OUTSIDE = 0xFFFF
_CODE_SHARE = 0.25
_CODES_FROM = (-99, 256)  # outwards; a pixel's 255 is none


class NarrowMatrix(NamedTuple):
    """A value is (origin + level) * step, unless it is an outlier or missing."""

    high: Array  # uint8, rows by columns: a level's upper eight bits
    low: Array  # its lower four: a row's first half in the low bits of the bytes, the rest above; no bytes if all are 0
    origins: Array  # int32, by column
    steps: Array  # by column
    outlier_starts: Array  # these three are a sparse matrix
    outlier_columns: Array
    outlier_values: Array
    gaps: Array  # a bit for each cell, set if it is missing; no bytes if none is

    @classmethod
    def of(cls, matrix: Array) -> Self | None:
        """Round a matrix, in which NaN is a missing number. Gives None if too many of its values are outliers."""
        rows, width = matrix.shape
        least = matrix.min(axis=0)
        has_gaps = np.isnan(least).any()
        extremes = (np.fmin.reduce(matrix), np.fmax.reduce(matrix)) if has_gaps else (least, matrix.max(axis=0))
        origins, steps = _grids(matrix, *np.nan_to_num(extremes).astype(float))
        gaps = np.empty((rows, 0), np.uint8)
        if has_gaps:
            missing = np.isnan(matrix)
            gaps = np.packbits(missing, axis=1)
            matrix = np.where(missing, origins.astype(np.float32) * steps, matrix)
        high = np.empty((rows, width), np.uint8)
        low = np.empty((rows, (width + 1) // 2), np.uint8)
        starts = np.zeros(rows + 1, np.int32)
        columns = np.empty(matrix.size // _CELLS_AN_OUTLIER, np.int32)
        if not _encode(matrix, origins, 1 / steps, _MOST_STEPS * steps, high, low, starts, columns):
            return None
        columns = columns[: starts[-1]]
        values = matrix[np.arange(rows).repeat(np.diff(starts)), columns]
        return cls(high, low if low.max() else low[:, :0], origins, steps, starts, columns, values, gaps)

    def take(self, places: Array) -> Array:
        """Give some rows as float32."""
        matrix = np.empty((len(places), len(self.steps)), np.float32)
        outliers = self.outlier_starts, self.outlier_columns, self.outlier_values
        _decode(self.high, self.low, self.origins, self.steps, outliers, places, matrix)
        if self.gaps.size:
            matrix[np.unpackbits(self.gaps[places], axis=1, count=len(self.steps)).view(bool)] = np.nan
        return matrix


def _grids(matrix: Array, least: Array, most: Array) -> tuple[Array, Array]:
    """Choose each column's origin and step, given its least and its greatest value."""
    places = np.random.default_rng(0).choice(len(matrix), min(len(matrix), _SAMPLE_ROWS), replace=False)
    sample = _without_codes(np.ascontiguousarray(matrix[places].T), least, most)
    centres = _medians(sample)
    with np.errstate(over="ignore", divide="ignore"):
        distances = np.abs(sample - centres[:, None])
        typical = _medians(np.where(distances > 0, distances, np.nan))  # most of a column may be one value
        covering = np.ceil(np.log2((most - least) / (_LEVELS - 1)))
        fine = np.floor(np.log2(typical / _LEAST_LEVELS_A_DEVIATION))
        finest = np.log2(np.spacing(np.abs(centres)))  # floats themselves are so far apart
    steps = np.exp2(np.clip(np.maximum(np.minimum(covering, fine), np.rint(finest)), *_STEP_EXPONENTS))
    origins = np.maximum(np.minimum(centres / steps - _LEVELS // 2, most / steps - (_LEVELS - 1)), least / steps)
    return np.rint(np.clip(origins, -_MOST_STEPS // 2, _MOST_STEPS // 2)).astype(np.int32), steps.astype(np.float32)


def _without_codes(sample: Array, least: Array, most: Array) -> Array:
    """Blank a large value that fills much of a column at either end, as -9999 may. The grid is for the other values."""
    for ends in (least, most):
        is_end = sample == ends[:, None]
        shares = is_end.mean(axis=1)
        is_code = (shares > _CODE_SHARE) & (shares < 1) & ((ends <= _CODES_FROM[0]) | (ends >= _CODES_FROM[1]))
        sample = np.where(is_end & is_code[:, None], np.float32(np.nan), sample)
    return sample


def _medians(rows: Array) -> Array:
    """Give each row's lower median, which is one of its numbers, passing over NaN. It is 0 if there is no other."""
    counts = np.count_nonzero(~np.isnan(rows), axis=1)
    return np.nan_to_num(np.sort(rows, axis=1)[np.arange(len(rows)), (counts - 1) // 2])


@kernel
def _encode(
    matrix: Array, origins: Array, factors: Array, limits: Array, high: Array, low: Array, starts: Array, beyond: Array
) -> bool:
    """Fill in the levels, and list the columns of each row's outliers in `beyond`. Gives whether those fitted.

    `factors` are the reciprocals of the steps, which a kernel would only approximate. No level lies beyond `limits`.
    """
    half = low.shape[1]
    levels = np.zeros(2 * half, np.uint16)
    count = 0
    for row in range(len(matrix)):
        values = matrix[row]
        for column in range(len(values)):
            value = min(max(values[column], -limits[column]), limits[column])
            level = np.uint32(np.int32(np.rint(value * factors[column])) - origins[column])
            levels[column] = min(level, np.uint32(_OUTSIDE))  # a negative level has become a large one
        seen = np.uint16(0)
        for column in range(len(values)):
            seen = np.uint16(seen | levels[column])
        if seen >= _LEVELS:
            for column in range(len(values)):
                if levels[column] >= _LEVELS:
                    if count == len(beyond):
                        return False
                    beyond[count] = column
                    levels[column] = 0
                    count += 1
        starts[row + 1] = count
        upper_bits = high[row]
        lower_bits = low[row]
        later = levels[half:]
        for column in range(len(values)):
            upper_bits[column] = levels[column] >> 4
        for column in range(half):
            lower_bits[column] = levels[column] & 15 | (later[column] & 15) << 4
    return True


@kernel
def _decode(
    high: Array, low: Array, origins: Array, steps: Array, outliers: tuple[Array, ...], places: Array, matrix: Array
) -> None:
    starts, columns, exact = outliers
    half = (len(steps) + 1) // 2
    nibbles = np.zeros(2 * half, np.uint8)
    later = nibbles[half:]
    for row, place in enumerate(places):
        upper_bits = high[place]
        lower_bits = low[place]
        values = matrix[row]
        for column in range(len(lower_bits)):
            nibbles[column] = lower_bits[column] & 15
        for column in range(len(lower_bits)):
            later[column] = lower_bits[column] >> 4
        for column in range(len(values)):
            level = np.int32(np.int32(upper_bits[column]) * 16 + np.int32(nibbles[column]))
            values[column] = np.float32(np.int32(level + origins[column])) * steps[column]
        for outlier in range(starts[place], starts[place + 1]):
            values[columns[outlier]] = exact[outlier]
