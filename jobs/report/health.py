"""Whether the last nightly run (a *night*) finished, and how fresh the data is.

A *home* is the folder of one installation, and its *lake* is its Delta tables. A cell is *held back* if a failed check
has withheld its new cycles or its forecast.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow.compute as pc

from fadecast.jobs.lake import RunRow, Snapshot
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.nights import forecast_runs, forecast_time, is_published, shown_run
from fadecast.jobs.lake.run_kinds import RunKind, kind_of
from fadecast.jobs.lake.run_rows import step_entries
from fadecast.jobs.report.banner import ALL_IS_WELL, FAILED, NEEDS_ATTENTION
from fadecast.schemas.contract import Row
from fadecast.schemas.marts import NIGHT_OVERDUE_HOURS
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import FILES
from fadecast.schemas.tables.models import MODELS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS
from fadecast.schemas.units import DAY_S, HOUR_S

# Under the DAG, nothing holds the lake between two tasks. A pause this long means that the next never came.
MAX_PAUSE = timedelta(hours=2)
# One refused file, or up to this share of all files, is taken for stray files and not for a problem.
MAX_STRAY_SHARE = 0.2
# The statuses of cells from which no new data is expected.
NOT_ON_TEST = ("past_end_of_life", "paused", "retired", "failed", "no_data")
MAX_CELLS_NAMED = 5
# From this age on, a time is given in days.
MAX_HOURS_SHOWN = 48


@dataclass(frozen=True)
class Health:
    """The state of a home, as the sentences of the report's banner and of `fadecast status`."""

    problems: list[str]
    """What needs attention. Each begins with the state, and goes on to the action."""
    facts: list[str]
    """What is worth knowing, and needs no action."""
    has_failed_run: bool = False

    @property
    def headline(self) -> str:
        """One sentence that sums it up."""
        if self.has_failed_run:
            return FAILED
        return NEEDS_ATTENTION if self.problems else ALL_IS_WELL


def check_health(lake: Snapshot, now: datetime, overdue_hours: float | None = None) -> Health:
    """Return the problems and facts of `check_runs`, plus those that depend on the time `now`.

    Those are a forecast older than `overdue_hours`, a run that has stalled between steps, and the age of the data.
    """
    health = check_runs(lake)
    night = shown_run(lake)
    if night is None:
        return health
    problems = list(health.problems)
    facts = list(health.facts)
    if overdue_hours is None:
        overdue_hours = NIGHT_OVERDUE_HOURS
    if now - forecast_time(night) > timedelta(hours=overdue_hours):
        problems.append(
            f"The last forecast was made {_time_ago_text(forecast_time(night), now)}. Check the Airflow scheduler."
        )
    last = max(lake.run_rows(), key=lambda run: run["commit_number"])
    if last["state"] == "running" and not last["claim"] and now - last["updated_at"] > MAX_PAUSE:
        problems.append(f"Run {last['run_id']} has gone no further than {last['step']}. Run it again.")
    newest = pc.max(lake.read(CELL_STATUS, ["last_data_at"])["last_data_at"]).as_py()
    if newest is None:
        facts.append("The logs carry no dates, so their age is unknown.")
    else:
        facts.append(f"Their newest cycle ended {newest:%Y-%m-%d %H:%M} UTC, {_time_ago_text(newest, now)}.")
    return Health(problems, facts, health.has_failed_run)


def check_runs(lake: Snapshot) -> Health:
    """Return the part of a home's health that does not depend on the age of its forecasts and data.

    It covers failed and running runs, unpublished forecasts, checks that warned, pinned models, refused files, and
    cells that are held back or silent. The report's script works out the ages when the page is opened.
    """
    runs = lake.run_rows()
    night = shown_run(lake)
    failures = [problem for run in runs if (problem := _unresolved_failure(run, runs))]
    facts = [f"Run {run['run_id']} is at {run['step']} now." for run in runs if _is_in_progress(run)]
    if night is None:
        return Health([*failures, "No night has finished yet."], facts, bool(failures))
    problems = list(failures)
    model = f"model {night['model_version']}" if night["model_version"] else "no model"
    facts.append(f"The forecasts are those of {night['run_date']} (run {night['run_id']}, {model}).")
    facts += _pinned_model_facts(lake)
    if not is_published(night, runs):
        unpublished = "The newest forecasts have not been published."
        if _is_in_progress(night):
            facts.append(unpublished)
        else:
            problems.append(unpublished)
    for step, error in step_entries(night, "step_errors").items():
        problems.append(f"{step} failed, and the fade forecast went on without it: {error}")
    results = lake.reader(VALIDATION_RESULTS).read_matching("run_id", [night["run_id"]]).to_pylist()
    results = [result for result in results if not result["superseded"]]
    for result in results:
        if _warns_of_no_data(result):
            problems.append(f"New data has stopped coming. {result['action']} {result['detail']}")
        elif result["outcome"] == "warned":
            facts.append(
                f"A check gave a warning, and the night went on. {result['action']} {_rule_and_detail(result)}"
            )
        elif result["outcome"] == "accepted":
            facts.append(f"A failed check was accepted. {_rule_and_detail(result)}")
    in_data = (_held_cells_problem(lake, results), _refused_files_problem(lake), _silent_cells_problem(lake, night))
    problems += [problem for problem in in_data if problem]
    return Health(problems, facts, bool(failures))


def _rule_and_detail(result: Row) -> str:
    """Return sentences that quote the rule of a row of `validation_results`, and what was found."""
    return f'The rule is "{result["expectation"].removesuffix(".")}". {result["detail"] or ""}'.rstrip()


def _warns_of_no_data(result: Row) -> bool:
    """Return whether a row of `validation_results` warns that new data has suddenly stopped coming."""
    has_nothing = result["name"] in ("usual_volume", "inbox_not_empty") and not result["observed"]
    return bool(result["outcome"] == "warned" and (has_nothing or result["name"] == "usual_freshness"))


def _held_cells_problem(lake: Snapshot, results: list[Row]) -> str | None:
    """Return a message that names the cells held back by these rows of `validation_results`, and says what to do.

    It is None if no check held anything back.
    """
    holding = [result for result in results if result["outcome"] == "held_back"]
    if not holding:
        return None
    held = sorted(lake.read(CELL_STATUS, ["cell_id"], pc.field("status") == "held_back")["cell_id"].to_pylist())
    names = ", ".join(map(repr, held[:MAX_CELLS_NAMED]))
    if len(held) > MAX_CELLS_NAMED:
        names += " and others"
    if held:
        state = f"{len(held):,} {'cell is' if len(held) == 1 else 'cells are'} held back: {names}."
    else:
        state = "New data of some cells is held back."
    actions = dict.fromkeys(result["action"] for result in holding if result["action"])
    return " ".join([state, *actions, *map(_rule_and_detail, holding)])


def _pinned_model_facts(lake: Snapshot) -> list[str]:
    """Return a sentence for each model that is pinned: promoted by hand, so that training does not replace it."""
    pinned = lake.read(MODELS, ["model_version"], pc.field("is_pinned"))["model_version"].to_pylist()
    return [f"Model {version} is pinned, so training does not replace it." for version in pinned]


def _refused_files_problem(lake: Snapshot) -> str | None:
    """Return the message on refused files if they are many, or if one of them used to load. Otherwise None."""
    files = lake.read(FILES, ["path", "status", "rows_loaded"], pc.field("status") != "ignored").to_pylist()
    refused = [file for file in files if file["status"] == "refused"]
    are_many = len(refused) > max(1, MAX_STRAY_SHARE * len(files)) or len(refused) == len(files)
    one_used_to_load = any(file["rows_loaded"] for file in refused)
    if not refused or not (are_many or one_used_to_load):
        return None
    return (
        f"{len(refused):,} of {len(files):,} files are refused, such as {refused[0]['path']!r}. Correct them as "
        "`files.reason` says, or leave them out with `ingest.exclude` or `fadecast forget`."
    )


def _silent_cells_problem(lake: Snapshot, night: RunRow) -> str | None:
    """Return a message if half of the cells on test have stopped sending data, and otherwise None.

    Logs without dates cannot make a cell stale, so for those the sign is that the lake has stopped growing.
    """
    cells = lake.read(CELL_STATUS, ["status", "last_data_at"]).to_pylist()
    on_test = [cell for cell in cells if cell["status"] not in NOT_ON_TEST]
    action = "Check the cyclers and their exports, or mark the cells as paused or retired in cells.csv."
    stale = sum(cell["status"] == "stale" for cell in on_test)
    if stale and stale >= len(on_test) / 2:
        return f"{stale:,} of {len(on_test):,} cells on test have stopped sending data. {action}"
    if not on_test or any(cell["last_data_at"] for cell in on_test):
        return None
    cycles = _cycles_in_lake(night)
    if not cycles:
        return None
    since = min(run["run_date"] for run in forecast_runs(lake) if _cycles_in_lake(run) == cycles)
    stale_after_days = json.loads(night["settings"] or "{}")["life"]["stale_after_days"]
    if (night["run_date"] - since).days > stale_after_days:
        return f"No cell has had a new cycle since {since}. {action}"
    return None


def _cycles_in_lake(run: RunRow) -> int | None:
    """Return how many cycles the lake held when a run validated it, or None if the run did not record that."""
    cycles: int | None = step_entries(run, "counts").get("validate", {}).get("cycles_in_lake")
    return cycles


def _is_in_progress(run: RunRow) -> bool:
    """Return whether a run is working now: it holds the lease on writing the lake, and that has not lapsed."""
    if not run["claim"]:
        return False
    return not Claim.from_json(run["claim"]).is_void


def _unresolved_failure(run: RunRow, runs: list[RunRow]) -> str | None:
    """Return a message on how a run failed or was killed, or None if it did not or a later run has resolved that."""
    if run["claim"] and not _is_in_progress(run):
        return f"Run {run['run_id']} stopped during {run['step']}. Run it again."
    if run["state"] != "failed":
        return None
    if any(_resolves(other, run) for other in runs):
        return None
    return f"Run {run['run_id']} failed at {run['step']}: {run['error']}"


def _resolves(later: RunRow, failed: RunRow) -> bool:
    """Return whether the run `later` makes the failure of the run `failed` no longer worth reporting.

    It does if it came afterwards, did not fail, and either is a night that has forecast since, or has completed the
    step that failed. Except in `publish`, only another night can resolve a night's failure.
    """
    if later["commit_number"] <= failed["commit_number"] or later["state"] == "failed":
        return False
    if kind_of(later) == RunKind.NIGHT and later["forecast_at"] and later["forecast_at"] > failed["updated_at"]:
        return True
    # A command such as `repair` or `void` is not timed, and its run is named after it.
    steps_done = {*step_entries(later, "step_seconds"), later["run_id"].partition("-")[0]}
    if later["published_at"] and later["published_at"] > failed["updated_at"] and failed["step"] == "publish":
        return True
    return failed["step"] in steps_done and (kind_of(failed) != RunKind.NIGHT or kind_of(later) == RunKind.NIGHT)


def _time_ago_text(moment: datetime, now: datetime) -> str:
    """Return the time since a moment, in words such as "5 h ago" or "3 days ago"."""
    hours = max(0.0, (now - moment).total_seconds() / HOUR_S)
    if hours < MAX_HOURS_SHOWN:
        return f"{hours:.0f} h ago"
    return f"{hours * HOUR_S / DAY_S:.0f} days ago"
