"""Rows of the `plans` table as typed records. `schemas/tables/planning.py` describes each column."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict


@dataclass(frozen=True)
class PlanColumns:
    """The columns of `plans` that are known before an attempt starts."""

    run_id: str
    step: str
    attempt: int
    planned_at: datetime
    mode: str
    reason: str
    work_size: float
    work_windows: float
    work_exchanges: float
    executors: int
    executor_cores: int
    executor_overhead_mb: int
    driver_overhead_mb: int
    speed: float
    predicted_seconds: float
    margin: float


class PastAttempt(TypedDict):
    """What the planner reads of a stored row of `plans`."""

    run_id: str
    step: str
    attempt: int
    planned_at: datetime
    mode: str
    work_size: float
    work_windows: float
    work_exchanges: float | None
    executors: int
    executor_cores: int
    executor_overhead_mb: int
    driver_overhead_mb: int
    speed: float
    outcome: str
    seconds: float | None
    executor_peak_mb: int | None
    driver_peak_mb: int | None
