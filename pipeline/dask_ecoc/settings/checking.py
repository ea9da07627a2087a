"""Build settings from a user's values, or refuse them in a sentence; and sizes, as users write them."""

from math import ceil, floor, log10
from numbers import Real
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, TypeAdapter, ValidationError, ValidationInfo

from dask_ecoc.errors import InputError

_Checked = TypeVar("_Checked", bound=BaseModel)

_BYTE_SIZE = TypeAdapter(ByteSize)
_UNITS = ("B", "kB", "MB", "GB", "TB")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def checked(kind: type[_Checked], values: dict[str, Any]) -> _Checked:
    """Build settings, or refuse them by name."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError("; ".join(map(_complaint, error.errors()))) from None


def _complaint(error: Any) -> str:
    name = ".".join(str(step) for step in error["loc"] if str(step).isidentifier())
    if error["type"] in ("extra_forbidden", "is_instance_of"):
        return f"unknown key {'.'.join(error['loc'])!r}"
    if error["type"] == "missing":
        return f"{name!r} is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return f"{name}: {error['msg'].removeprefix('Input ')}, not {error['input']!r}"


def _bytes(given: object, setting: ValidationInfo) -> int:
    """Read a number of bytes, or one with a unit. The whole text must be that, so that 1,5MB is not taken for 1."""
    text = f"{float(given):f}" if isinstance(given, Real) and not isinstance(given, bool) else str(given).strip()
    try:
        size = int(_BYTE_SIZE.validate_python(text)) if text.replace(".", "", 1).replace(" ", "", 1).isalnum() else 0
    except ValidationError:
        size = 0
    if size <= 0:
        raise ValueError(f"{setting.field_name} must be a size such as 50MB, not {given!r}")
    return size


Size = Annotated[int, BeforeValidator(_bytes)]


def shown_size(size: int) -> str:
    """Write a size to three digits, rounded up, so that it can be given back as a limit."""
    step = 10 ** max(floor(log10(max(size, 1))) - 2, 0)
    rounded = ceil(size / step) * step
    unit = min(floor(log10(max(rounded, 1))) // 3, len(_UNITS) - 1)
    return f"{rounded / 1000**unit:g}{_UNITS[unit]}"
