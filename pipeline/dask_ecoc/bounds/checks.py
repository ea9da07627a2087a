"""Refuse an argument outside a formula's domain, since it would give a plausible wrong number."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dask_ecoc.errors import InputError

Floats = NDArray[np.float64]

_ROUNDING = 1e-5  # a cosine computed in single precision can pass 1 by this much


def require(holds: bool, expected: str, **received: object) -> None:
    if not holds:
        shown = ", ".join(f"{name}={value}" for name, value in received.items())
        raise InputError(f"expected {expected}, but received {shown}")


def positive(**values: float) -> None:
    for name, value in values.items():
        require(0 < value < math.inf, "a finite positive number", **{name: value})


def at_least(least: float, /, **values: float) -> None:
    for name, value in values.items():
        require(least <= value < math.inf, f"a finite number of at least {least:g}", **{name: value})


def whole(least: int, /, **values: float) -> None:
    for name, value in values.items():
        holds = least <= value < math.inf and value == int(value)
        require(holds, f"a whole number of at least {least}", **{name: value})


def probability(**values: float) -> None:
    for name, value in values.items():
        require(0 < value < 1, "a number strictly between 0 and 1", **{name: value})


def finite(name: str, values: ArrayLike, *, axes: int | None = None) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    require(array.size > 0 and axes in (None, array.ndim), f"a non-empty {axes or 'N'}-D {name}", shape=array.shape)
    require(bool(np.isfinite(array).all()), "finite numbers", **{name: array[~np.isfinite(array)][:3]})
    return array


def cosine_array(values: ArrayLike, *, axes: int | None = None) -> Floats:
    array = finite("cosines", values, axes=axes)
    largest = np.abs(array).max()
    require(largest <= 1 + _ROUNDING, "cosines between -1 and 1", magnitude=largest)
    return np.clip(array, -1.0, 1.0)
