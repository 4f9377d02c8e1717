"""Whether last night finished, and how fresh the data is."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow.compute as pc

from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.nights import shown_run
from fadecast.jobs.lake.snapshot import Row
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS, not_met

# A day, and some slack for a night that takes longer than the one before.
NIGHT_OVERDUE_HOURS = 26
NEEDS_ATTENTION = "Something needs attention."


@dataclass(frozen=True)
class Health:
    problems: list[str]
    facts: list[str]

    @property
    def headline(self) -> str:
        return NEEDS_ATTENTION if self.problems else "Last night finished."


def check_health(lake: Snapshot, now: datetime, overdue_hours: float | None = None) -> Health:
    """The state of the runs, and the ages of the forecasts and of their data at `now`."""
    health, night = check_runs(lake), shown_run(lake)
    if night is None:
        return health
    problems, facts = list(health.problems), list(health.facts)
    if now - night["forecast_at"] > timedelta(hours=NIGHT_OVERDUE_HOURS if overdue_hours is None else overdue_hours):
        problems.append(f"The last forecast was made {_ago(night['forecast_at'], now)}. Check the Airflow scheduler.")
    newest = pc.max(lake.read(CELL_STATUS, ["last_data_at"])["last_data_at"]).as_py()
    if newest is None:
        facts.append("The logs carry no dates, so their age is unknown.")
    else:
        facts.append(f"Their newest cycle ended {newest:%Y-%m-%d %H:%M} UTC, {_ago(newest, now)}.")
    return Health(problems, facts)


def check_runs(lake: Snapshot) -> Health:
    """The part of the health that does not depend on the time. The report works out the rest when it is opened."""
    runs, night = lake.rows(RUNS), shown_run(lake)
    problems = [problem for run in runs if (problem := _standing_failure(run, runs))]
    facts = [f"Run {run['run_id']} is at {run['step']} now." for run in runs if _is_working(run)]
    if night is None:
        return Health([*problems, "No night has finished yet."], facts)
    model = f"model {night['model_version']}" if night["model_version"] else "no model"
    facts.append(f"The forecasts are those of {night['run_date']} (run {night['run_id']}, {model}).")
    if not any(run["published_at"] and run["published_at"] >= night["forecast_at"] for run in runs):
        (facts if _is_working(night) else problems).append("The newest forecasts have not been published.")
    for step, error in json.loads(night["step_errors"] or "{}").items():
        problems.append(f"{step} failed, and the fade forecast went on without it: {error}")
    for result in lake.reader(VALIDATION_RESULTS).read_matching("run_id", [night["run_id"]]).to_pylist():
        if result["outcome"] in ("held_back", "warned", "accepted"):
            sentence = not_met(result["expectation"], result["detail"])
            (problems if result["outcome"] == "held_back" else facts).append(sentence)
    return Health(problems, facts)


def _is_working(run: Row) -> bool:
    return bool(run["claim"]) and not Claim.from_json(run["claim"]).is_void


def _standing_failure(run: Row, runs: list[Row]) -> str | None:
    """Says how the run failed, unless a later run has got through the same step."""
    if run["claim"] and not _is_working(run):
        return f"Run {run['run_id']} stopped during {run['step']}. Run it again."
    if run["state"] != "failed":
        return None
    later = (other for other in runs if other["commit_number"] > run["commit_number"] and other["state"] != "failed")
    if any(other["forecast_at"] or run["step"] in json.loads(other["step_seconds"] or "{}") for other in later):
        return None
    return f"Run {run['run_id']} failed at {run['step']}: {run['error']}"


def _ago(moment: datetime, now: datetime) -> str:
    hours = max(0.0, (now - moment).total_seconds() / 3600)
    return f"{hours:.0f} h ago" if hours < 48 else f"{hours / 24:.0f} days ago"
