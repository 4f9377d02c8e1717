"""The built-in expectations that compare tonight's inbox with those of recent nights."""

import statistics
from datetime import UTC, datetime, time, timedelta

import pyarrow.compute as pc

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake.nights import forecast_runs
from fadecast.jobs.lake.run_rows import RunRow, step_entries
from fadecast.jobs.validate.new_data import NewData
from fadecast.jobs.validate.results import ExpectationResult, Outcome
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CYCLES, FILES
from fadecast.schemas.tables.validation import VALIDATION_RESULTS

RECENT_NIGHTS = 7
# With fewer, one odd night would be taken for the usual.
MIN_NIGHTS = 3
LOOK_AT_CYCLERS = "See that the cyclers are running and that their exports reach the inbox."


def judge_trends(context: StepContext, new: NewData) -> list[ExpectationResult]:
    """Return the results of `inbox_not_empty`, `usual_volume` and `usual_freshness`, where they can be judged."""
    earlier = new.stored.rows(VALIDATION_RESULTS)
    nights = [run for run in forecast_runs(new.stored) if run["run_date"] < context.run_date][-RECENT_NIGHTS:]
    night_ids = {night["run_id"] for night in nights}

    def usual_value(name: str) -> float | None:
        """Return the median that recent nights observed for the named expectation, or None if too few did."""
        figures = [row["observed"] for row in earlier if row["name"] == name and row["run_id"] in night_ids]
        figures = [figure for figure in figures if figure is not None]
        return statistics.median(figures) if len(figures) >= MIN_NIGHTS else None

    results = (
        _judge_inbox_not_empty(context, new, earlier),
        _judge_volume(context, new, nights, usual_value("usual_volume")),
        _judge_freshness(context, new, usual_value("usual_freshness")),
    )
    return [result for result in results if result]


def _judge_inbox_not_empty(context: StepContext, new: NewData, earlier: list[Row]) -> ExpectationResult | None:
    """Judge whether the inbox is suddenly empty, which most often means that its share has failed to mount.

    `earlier` are the stored rows of `validation_results`. The result is None if this run has not listed the inbox. An
    emptied inbox only warns if it had fewer than `gate.fewest_files` files before.
    """
    name = "inbox_not_empty"
    # On YARN ingest reads a mirror, and only the step `stage` sees the share itself.
    run = context.transaction.run
    files = _recorded_count(run, "stage", "inbox_files") if context.settings.spark.on_yarn else None
    if files is None:
        files = _recorded_count(run, "ingest", "inbox_files")
    if files is None:
        return None
    not_failed = [row for row in earlier if row["name"] == name and row["outcome"] != "failed"]
    last = max(not_failed, key=lambda row: row["checked_at"], default=None)
    files_before = int(last["observed"]) if last else new.stored.reader(FILES).rows
    outcome: Outcome = "passed"
    if files_before and not files:
        outcome = "failed" if files_before >= context.settings.gate.fewest_files else "warned"
    detail = f"Files in the inbox: {files:,} now, {files_before:,} before."
    action = "See that its share is mounted, and run the night again from its start."
    return ExpectationResult(name, "The inbox is not suddenly empty", outcome, detail, action, files)


def _judge_volume(
    context: StepContext, new: NewData, nights: list[RunRow], usual: float | None
) -> ExpectationResult | None:
    """Judge whether the number of new cycles per day is within a set factor of `usual`, that of recent nights.

    New cycles are counted since the last of `nights`, so that daytime loads are included. The result is None if that
    night recorded no count, or there is none. Tonight's count is recorded in the run's `counts` for the next night.
    """
    cycles = new.drafted.reader(CYCLES).rows
    context.counts["cycles_in_lake"] = cycles
    cycles_before = _recorded_count(nights[-1], "validate", "cycles_in_lake") if nights else None
    if cycles_before is None:
        return None
    per_day = (cycles - cycles_before) / (context.run_date - nights[-1]["run_date"]).days
    factor = context.settings.gate.max_volume_factor
    comparison = f", against the usual {usual:,.0f}" if usual else ""
    detail = f"New cycles per day: {per_day:,.0f}{comparison}."
    is_unusual = usual and not usual / factor <= per_day <= usual * factor
    outcome: Outcome = "warned" if is_unusual else "passed"
    action = LOOK_AT_CYCLERS if per_day < (usual or 0) else "See that no old or copied logs came into the inbox."
    expectation = f"The volume of new cycles is within a factor of {factor:g} of recent nights'"
    return ExpectationResult("usual_volume", expectation, outcome, detail, action, per_day)


def _judge_freshness(context: StepContext, new: NewData, usual: float | None) -> ExpectationResult | None:
    """Judge whether the newest cycle's age exceeds `usual`, that of recent nights, by over `gate.max_extra_age_days`.

    Ages are in days before the run's date. The result is None if no cycle has a date. It passes if `usual` is None.
    """
    ends = (pc.max(part["end_time"]).as_py() for part in new.drafted.reader(CYCLES).parts(["end_time"]))
    newest = max(filter(None, ends), default=None)
    if newest is None:
        return None
    age = max(0, (datetime.combine(context.run_date, time(), UTC) - newest) / timedelta(days=1))
    allowed = context.settings.gate.max_extra_age_days
    comparison = "" if usual is None else f", against the usual {usual:.1f}"
    detail = f"The newest cycle is {age:.1f} days old{comparison}."
    outcome: Outcome = "warned" if usual is not None and age > usual + allowed else "passed"
    expectation = f"The newest cycle is at most {allowed:g} days older than on recent nights"
    return ExpectationResult("usual_freshness", expectation, outcome, detail, LOOK_AT_CYCLERS, age)


def _recorded_count(run: RunRow, step: str, name: str) -> int | None:
    """Return a figure that a step has noted in the run's `counts`, or None if it has not."""
    count: int | None = step_entries(run, "counts").get(step, {}).get(name)
    return count
