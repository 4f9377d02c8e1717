"""Whether last night finished, and how fresh the data is."""

import html
import json
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.nights import forecast_runs, shown_run
from fadecast.jobs.lake.snapshot import Row
from fadecast.schemas.marts import NIGHT_OVERDUE_HOURS
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import FILES
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS, not_met

# Under the DAG, nothing holds the lake between two tasks. A pause this long means that the next never came.
LONGEST_PAUSE = timedelta(hours=2)
STRAY_SHARE = 0.2
NOT_ON_TEST = ("past_end_of_life", "paused", "retired", "failed", "no_data")
ALL_IS_WELL, NEEDS_ATTENTION = "Last night finished.", "Something needs attention."


@dataclass(frozen=True)
class Health:
    problems: list[str]
    facts: list[str]

    @property
    def headline(self) -> str:
        return NEEDS_ATTENTION if self.problems else ALL_IS_WELL


def check_health(lake: Snapshot, now: datetime, overdue_hours: float | None = None) -> Health:
    """The state of the runs, and the ages of the forecasts and of their data at `now`."""
    health, night = check_runs(lake), shown_run(lake)
    if night is None:
        return health
    problems, facts = list(health.problems), list(health.facts)
    if now - night["forecast_at"] > timedelta(hours=NIGHT_OVERDUE_HOURS if overdue_hours is None else overdue_hours):
        problems.append(f"The last forecast was made {_ago(night['forecast_at'], now)}. Check the Airflow scheduler.")
    last = max(lake.rows(RUNS), key=lambda run: run["commit_number"])
    if last["state"] == "running" and not last["claim"] and now - last["updated_at"] > LONGEST_PAUSE:
        problems.append(f"Run {last['run_id']} has gone no further than {last['step']}. Run it again.")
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
        if result["outcome"] in ("held_back", "warned", "accepted") and not result["superseded"]:
            sentence = not_met(result["expectation"], result["detail"])
            (problems if _needs_attention(result) else facts).append(sentence)
    problems += filter(None, (_refused_files(lake), _silent_cells(lake, night)))
    return Health(problems, facts)


def mark_unfinished(report: Location, run_id: str) -> None:
    """Turns the standing report's banner red as a night begins. That is how it stays if the night is killed."""
    if report.exists():
        warning = f"Run {html.escape(run_id)} has begun and not finished. These are the forecasts from before it."
        page = report.read_bytes().replace(b"card verdict good", b"card verdict poor", 1)
        report.write_bytes(page.replace(f"<h1>{ALL_IS_WELL}".encode(), f"<h1>{warning}".encode(), 1))


def _needs_attention(result: Row) -> bool:
    """A cell is held back, or the lab has suddenly fallen silent. The other warnings are only worth knowing."""
    has_nothing = result["name"] in ("usual_volume", "inbox_not_empty") and not result["observed"]
    is_silent = result["outcome"] == "warned" and (has_nothing or result["name"] == "usual_freshness")
    return bool(is_silent or result["outcome"] == "held_back")


def _refused_files(lake: Snapshot) -> str | None:
    """A stray file is no problem. Many are, and so is one that used to load, for as long as they stay refused."""
    files = lake.read(FILES, ["path", "status", "rows_loaded"], pc.field("status") != "ignored").to_pylist()
    refused = [file for file in files if file["status"] == "refused"]
    are_many = len(refused) > max(1, STRAY_SHARE * len(files)) or len(refused) == len(files)
    if not refused or not (are_many or any(file["rows_loaded"] for file in refused)):
        return None
    return (
        f"{len(refused):,} of {len(files):,} files are refused, such as {refused[0]['path']!r}. Correct them as "
        "`files.reason` says, or leave them out with `ingest.exclude` or `fadecast forget`."
    )


def _silent_cells(lake: Snapshot, night: Row) -> str | None:
    """Logs without dates cannot make a cell stale, so for those it counts that the lake has stopped growing."""
    cells = lake.read(CELL_STATUS, ["status", "last_data_at"]).to_pylist()
    on_test = [cell for cell in cells if cell["status"] not in NOT_ON_TEST]
    action = "Check the cyclers and their exports, or mark the cells as paused or retired in cells.csv."
    if (stale := sum(cell["status"] == "stale" for cell in on_test)) and stale >= len(on_test) / 2:
        return f"{stale:,} of {len(on_test):,} cells on test have stopped sending data. {action}"
    if not on_test or any(cell["last_data_at"] for cell in on_test) or not (cycles := _cycles_in_lake(night)):
        return None
    since = min(run["run_date"] for run in forecast_runs(lake) if _cycles_in_lake(run) == cycles)
    if (night["run_date"] - since).days > json.loads(night["settings"])["life"]["stale_after_days"]:
        return f"No cell has had a new cycle since {since}. {action}"
    return None


def _cycles_in_lake(run: Row) -> int | None:
    cycles: int | None = json.loads(run["counts"] or "{}").get("validate", {}).get("cycles_in_lake")
    return cycles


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
