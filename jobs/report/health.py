"""Whether last night finished, and how fresh the data is."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow.compute as pc

from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.nights import forecast_runs, is_published, shown_run
from fadecast.jobs.lake.run_kinds import NIGHT, kind_of
from fadecast.jobs.report.banner import ALL_IS_WELL, FAILED, NEEDS_ATTENTION
from fadecast.schemas.contract import Row
from fadecast.schemas.marts import NIGHT_OVERDUE_HOURS
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import FILES
from fadecast.schemas.tables.models import MODELS
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS

# Under the DAG, nothing holds the lake between two tasks. A pause this long means that the next never came.
LONGEST_PAUSE = timedelta(hours=2)
STRAY_SHARE = 0.2
NOT_ON_TEST = ("past_end_of_life", "paused", "retired", "failed", "no_data")
MOST_CELLS_NAMED = 5

__all__ = ["NEEDS_ATTENTION", "Health", "check_health", "check_runs"]


@dataclass(frozen=True)
class Health:
    problems: list[str]
    """What needs attention. Each begins with the state, and goes on to the action."""
    facts: list[str]
    has_failed_run: bool = False

    @property
    def headline(self) -> str:
        if self.has_failed_run:
            return FAILED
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
    return Health(problems, facts, health.has_failed_run)


def check_runs(lake: Snapshot) -> Health:
    """The part of the health that does not depend on the time. The report works out the rest when it is opened."""
    runs, night = lake.rows(RUNS), shown_run(lake)
    failures = [problem for run in runs if (problem := _standing_failure(run, runs))]
    facts = [f"Run {run['run_id']} is at {run['step']} now." for run in runs if _is_working(run)]
    if night is None:
        return Health([*failures, "No night has finished yet."], facts, bool(failures))
    problems = list(failures)
    model = f"model {night['model_version']}" if night["model_version"] else "no model"
    facts.append(f"The forecasts are those of {night['run_date']} (run {night['run_id']}, {model}).")
    facts += _pinned_models(lake)
    if not is_published(night, runs):
        (facts if _is_working(night) else problems).append("The newest forecasts have not been published.")
    for step, error in json.loads(night["step_errors"] or "{}").items():
        problems.append(f"{step} failed, and the fade forecast went on without it: {error}")
    results = lake.reader(VALIDATION_RESULTS).read_matching("run_id", [night["run_id"]]).to_pylist()
    results = [result for result in results if not result["superseded"]]
    for result in results:
        if _shows_silence(result):
            problems.append(f"New data has stopped coming. {result['action']} {result['detail']}")
        elif result["outcome"] == "warned":
            facts.append(f"A check gave a warning, and the night went on. {result['action']} {_evidence(result)}")
        elif result["outcome"] == "accepted":
            facts.append(f"A failed check was accepted. {_evidence(result)}")
    problems += filter(None, (_held_cells(lake, results), _refused_files(lake), _silent_cells(lake, night)))
    return Health(problems, facts, bool(failures))


def _evidence(result: Row) -> str:
    return f'The rule is "{result["expectation"].removesuffix(".")}". {result["detail"] or ""}'.rstrip()


def _shows_silence(result: Row) -> bool:
    """Returns whether a warning says that the lab has suddenly fallen silent. Other warnings are only worth knowing."""
    has_nothing = result["name"] in ("usual_volume", "inbox_not_empty") and not result["observed"]
    return bool(result["outcome"] == "warned" and (has_nothing or result["name"] == "usual_freshness"))


def _held_cells(lake: Snapshot, results: list[Row]) -> str | None:
    holding = [result for result in results if result["outcome"] == "held_back"]
    if not holding:
        return None
    held = sorted(lake.read(CELL_STATUS, ["cell_id"], pc.field("status") == "held_back")["cell_id"].to_pylist())
    names = ", ".join(map(repr, held[:MOST_CELLS_NAMED])) + (" and others" if len(held) > MOST_CELLS_NAMED else "")
    state = f"{len(held):,} {'cell is' if len(held) == 1 else 'cells are'} held back: {names}."
    actions = dict.fromkeys(result["action"] for result in holding if result["action"])
    return " ".join([state if held else "New data of some cells is held back.", *actions, *map(_evidence, holding)])


def _pinned_models(lake: Snapshot) -> list[str]:
    pinned = lake.read(MODELS, ["model_version"], pc.field("is_pinned"))["model_version"].to_pylist()
    return [f"Model {version} is pinned, so training does not replace it." for version in pinned]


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
    """Returns how the run failed, unless a later run has made up for it."""
    if run["claim"] and not _is_working(run):
        return f"Run {run['run_id']} stopped during {run['step']}. Run it again."
    if run["state"] != "failed":
        return None
    if any(_makes_up_for(other, run) for other in runs):
        return None
    return f"Run {run['run_id']} failed at {run['step']}: {run['error']}"


def _makes_up_for(later: Row, failed: Row) -> bool:
    """Returns whether `later` is a night since the failure, or has got through the step that failed.

    A daytime load that passes `validate` does not make up for a night that failed there.
    """
    if later["commit_number"] <= failed["commit_number"] or later["state"] == "failed":
        return False
    if kind_of(later) == NIGHT and later["forecast_at"] and later["forecast_at"] > failed["updated_at"]:
        return True
    # A command such as `repair` or `void` is not timed, and its run is named after it.
    steps_done = {*json.loads(later["step_seconds"] or "{}"), later["run_id"].partition("-")[0]}
    if later["published_at"] and later["published_at"] > failed["updated_at"] and failed["step"] == "publish":
        return True
    return failed["step"] in steps_done and (kind_of(failed) != NIGHT or kind_of(later) == NIGHT)


def _ago(moment: datetime, now: datetime) -> str:
    hours = max(0.0, (now - moment).total_seconds() / 3600)
    return f"{hours:.0f} h ago" if hours < 48 else f"{hours / 24:.0f} days ago"
