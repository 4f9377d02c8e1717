"""Tonight's inbox against those of recent nights: its volume, its freshness, and whether it is suddenly empty."""

import json
import statistics
from datetime import UTC, datetime, time, timedelta

import pyarrow.compute as pc

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake.nights import forecast_runs
from fadecast.jobs.validate.batch import NewData
from fadecast.jobs.validate.results import Outcome, Result
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CYCLES, FILES
from fadecast.schemas.tables.validation import VALIDATION_RESULTS

RECENT_NIGHTS = 7
# With fewer, one odd night would be taken for the usual.
FEWEST_NIGHTS = 3
LOOK_AT_CYCLERS = "See that the cyclers are running and that their exports reach the inbox."


def judge_trends(context: StepContext, new: NewData) -> list[Result]:
    earlier = new.stored.rows(VALIDATION_RESULTS)
    nights = [run for run in forecast_runs(new.stored) if run["run_date"] < context.run_date][-RECENT_NIGHTS:]
    night_ids = {night["run_id"] for night in nights}

    def usual(name: str) -> float | None:
        figures = [row["observed"] for row in earlier if row["name"] == name and row["run_id"] in night_ids]
        figures = [figure for figure in figures if figure is not None]
        return statistics.median(figures) if len(figures) >= FEWEST_NIGHTS else None

    results = (
        _inbox_not_empty(context, new, earlier),
        _volume(context, new, nights, usual("usual_volume")),
        _freshness(context, new, usual("usual_freshness")),
    )
    return [result for result in results if result]


def _inbox_not_empty(context: StepContext, new: NewData, earlier: list[Row]) -> Result | None:
    """Judges whether the inbox is suddenly empty, which most often means that its share has failed to mount."""
    name = "inbox_not_empty"
    # On YARN ingest reads a mirror, and only stage sees the share itself.
    files = _count(context.transaction.run, "stage", "inbox_files") if context.settings.spark.on_yarn else None
    if files is None:
        files = _count(context.transaction.run, "ingest", "inbox_files")
    if files is None:
        return None
    let_through = [row for row in earlier if row["name"] == name and row["outcome"] != "failed"]
    last = max(let_through, key=lambda row: row["checked_at"], default=None)
    files_before = int(last["observed"]) if last else new.stored.reader(FILES).rows
    outcome: Outcome = "passed"
    if files_before and not files:
        outcome = "failed" if files_before >= context.settings.gate.fewest_files else "warned"
    detail = f"Files in the inbox: {files:,} now, {files_before:,} before."
    action = "See that its share is mounted, and run the night again from its start."
    return Result(name, "The inbox is not suddenly empty", outcome, detail, action, files)


def _volume(context: StepContext, new: NewData, nights: list[Row], usual: float | None) -> Result | None:
    """Compares the new cycles per day with the usual. It counts from the last night, to include daytime loads."""
    context.counts["cycles_in_lake"] = cycles = new.drafted.reader(CYCLES).rows
    if not nights or (cycles_before := _count(nights[-1], "validate", "cycles_in_lake")) is None:
        return None
    per_day = (cycles - cycles_before) / (context.run_date - nights[-1]["run_date"]).days
    factor = context.settings.gate.max_volume_factor
    detail = f"New cycles per day: {per_day:,.0f}" + (f", against the usual {usual:,.0f}." if usual else ".")
    outcome: Outcome = "warned" if usual and not usual / factor <= per_day <= usual * factor else "passed"
    action = LOOK_AT_CYCLERS if per_day < (usual or 0) else "See that no old or copied logs came into the inbox."
    expectation = f"The volume of new cycles is within a factor of {factor:g} of recent nights'"
    return Result("usual_volume", expectation, outcome, detail, action, per_day)


def _freshness(context: StepContext, new: NewData, usual: float | None) -> Result | None:
    """Warns if the newest cycle is older than usual, counted in days from the start of the run's date."""
    ends = (pc.max(part["end_time"]).as_py() for part in new.drafted.reader(CYCLES).parts(["end_time"]))
    if (newest := max(filter(None, ends), default=None)) is None:
        return None
    age = max(0, (datetime.combine(context.run_date, time(), UTC) - newest) / timedelta(days=1))
    allowed = context.settings.gate.max_extra_age_days
    detail = f"The newest cycle is {age:.1f} days old" + ("." if usual is None else f", against the usual {usual:.1f}.")
    outcome: Outcome = "warned" if usual is not None and age > usual + allowed else "passed"
    expectation = f"The newest cycle is at most {allowed:g} days older than on recent nights"
    return Result("usual_freshness", expectation, outcome, detail, LOOK_AT_CYCLERS, age)


def _count(run: Row, step: str, name: str) -> int | None:
    """Returns a figure that a step has noted in the run's `counts`, or None if it has not."""
    count: int | None = json.loads(run["counts"] or "{}").get(step, {}).get(name)
    return count
