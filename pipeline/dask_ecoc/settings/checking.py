"""Build settings from a user's values, or refuse them in a sentence."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from dask_ecoc.errors import InputError

_Checked = TypeVar("_Checked", bound=BaseModel)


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
    if error["type"] == "extra_forbidden":
        return f"unknown key {'.'.join(error['loc'])!r}"
    if error["type"] == "missing":
        return f"{name!r} is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return f"{name}: {error['msg'].removeprefix('Input ')}, not {error['input']!r}"
