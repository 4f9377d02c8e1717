"""A row of the `runs` table as a typed record, and access to its JSON columns."""

import json
from datetime import date, datetime
from typing import Any, Literal, TypedDict

PerStepColumn = Literal["step_seconds", "application_ids", "counts", "step_errors", "task_errors"]
"""The columns that hold a JSON object with an entry for each step, or for each Airflow task."""


class RunRow(TypedDict):
    """One row of `runs`. `schemas/tables/runs.py` describes each column."""

    run_id: str
    run_date: date
    state: str
    step: str | None
    error: str | None
    master: str | None
    workers: int | None
    model_version: int | None
    backfill: bool | None
    started_at: datetime
    updated_at: datetime
    forecast_at: datetime | None
    published_at: datetime | None
    step_seconds: str | None
    application_ids: str | None
    settings: str | None
    versions_read: str | None
    table_versions: str
    commit_number: int
    claim: str | None
    counts: str | None
    step_errors: str | None
    forecast_versions: str | None
    voided_at: datetime | None
    void_reason: str | None
    kind: str | None
    task_errors: str | None
    replaced_by: str | None
    published_schema: str | None


def step_entries(run: RunRow, column: PerStepColumn) -> dict[str, Any]:
    """Return the entries of one of the run's JSON columns, by step name. A null column has none."""
    entries: dict[str, Any] = json.loads(run[column] or "{}")
    return entries


def set_step_entry(run: RunRow, column: PerStepColumn, step: str, value: object) -> None:
    """Set the step's entry in one of the run's JSON columns, in place. A value of None removes the entry."""
    entries = step_entries(run, column) | {step: value}
    kept = {name: entry for name, entry in entries.items() if entry is not None}
    run[column] = json.dumps(kept) if kept else None
