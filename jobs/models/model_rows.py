"""Rows of the `models` table as typed records. `schemas/tables/models.py` describes each column."""

from datetime import date
from typing import TypedDict


class ModelSummary(TypedDict, total=False):
    """The columns of `models` that each kind of model fills in for itself, as far as they apply to it."""

    cells: int | None
    finished_cells: int | None
    soh_error_points: float | None
    life_error_pct: float | None
    settings: str


class ModelRow(ModelSummary):
    """One row of `models`."""

    model_version: int
    model_name: str
    run_id: str
    run_date: date
    method: str
    is_current: bool
    promoted: bool
    is_pinned: bool | None
    backfill: bool
    reason: str
    fingerprint: str | None
    workers: int | None
    resumed_from_step: int | None
    loss_curve: str | None
