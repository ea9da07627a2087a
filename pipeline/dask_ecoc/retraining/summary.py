"""The summary that every run leaves, however it ends."""

import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from dask_ecoc.model.store_state import FORMAT

RUNS = "runs"

Result = Literal["promoted", "rejected", "unchanged", "busy", "failed", "interrupted"]


def _new_run() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


class Summary(BaseModel):
    """What a run did. It is filled in as the run goes."""

    format: int = FORMAT
    run: str = Field(default_factory=_new_run)
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    result: Result = "failed"
    exit_code: int = 1
    message: str = ""
    version: int | None = None  # the one that this run made, or that had these inputs already
    current: int | None = None
    start: Literal["full", "warm"] | None = None
    reason: str | None = None  # why that kind of start
    unjudged: str | None = None  # why the version was promoted without a comparison, if it was
    lost_classes: int | None = None  # that the version before it had; None if there was none to compare with
    metrics: dict[str, Any] = {}
    seconds: dict[str, float] = {}
    stages: dict[str, dict[str, float]] = {}
    notes: list[str] = []

    def end(self, result: Result, exit_code: int, message: str) -> None:
        self.result = result
        self.exit_code = exit_code
        self.message = message
