"""Whatever fails a DAG run shows in `status`, the banner and `freshness`, with its cause."""

from datetime import date
from types import SimpleNamespace

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.report.banner import ALL_IS_WELL
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS
from tests.cycler import write
from tests.made_up_runs import published

FIRST, SECOND = "nightly-2026-01-04-010000", "nightly-2026-01-05-010000"
CAUSE = "No Java was found."


@pytest.fixture
def task(night, fadecast):
    """After one good night, runs `fadecast task` as the DAGs' callbacks do."""
    night(4, cycles=32, run_id=FIRST)

    def call(outcome, name, run_id):
        named = [f"--task={name}"] if name else []
        code, _, said = fadecast("task", outcome, *named, f"--error={CAUSE}", f"--run-id={run_id}", "--date=2026-01-05")
        assert code == 0, said

    return call


@pytest.fixture
def shows_cause(fadecast, home):
    """Returns whether the status, the banner and `freshness` show the failure, once they are seen to agree."""

    def call():
        code, status, _ = fadecast("status")
        page = (home / "report.html").read_text()
        ((failed_runs, state, error),) = published(home, "select failed_runs, last_state, last_error from freshness")
        signs = {code == 1, CAUSE in status, CAUSE in page, ALL_IS_WELL not in page, "card verdict poor" in page}
        (is_shown,) = signs | {failed_runs == 1, state == "failed", error == CAUSE}
        return is_shown

    return call


@pytest.mark.parametrize(
    ("name", "run_id"),
    [("confirm", SECOND), ("export", FIRST), (None, FIRST), ("stage", "ingest-2026-01-04-080000")],
    ids=["before any step", "after publishing", "unknown task", "daytime load"],
)
def test_a_failure_shows_everywhere_until_its_task_is_cleared_and_succeeds(task, shows_cause, name, run_id):
    assert not shows_cause()
    task("failed", name, run_id)
    assert shows_cause()
    task("succeeded", name or "any", run_id)
    assert not shows_cause()


def test_a_failure_outlasts_the_steps_beside_it_and_ends_with_the_next_good_night(task, shows_cause, night, fadecast):
    task("failed", "export", SECOND)
    night(5, cycles=42, run_id=SECOND)
    task("succeeded", "another", SECOND)
    task("failed", None, SECOND)
    assert shows_cause()
    assert "failed at export" in fadecast("status")[1]

    night(6, cycles=52)
    assert not shows_cause()


def test_a_daytime_load_does_not_make_up_for_a_failed_night(task, shows_cause, fadecast, home):
    task("failed", "validate", SECOND)

    assert fadecast("load", home / "inbox")[0] == 0
    assert shows_cause()


def test_a_state_task_that_fails_is_a_problem_and_does_not_fail_the_night(task, night, fadecast, home):
    task("failed", "train_state", SECOND)
    night(5, cycles=42, run_id=SECOND)

    assert f"train_state failed, and the fade forecast went on without it: {CAUSE}" in fadecast("status")[1]
    assert published(home, "select last_state from freshness") == [("finished",)]


def test_a_failure_turns_the_banner_red_even_if_the_settings_cannot_be_read(task, fadecast, home):
    (home / "fadecast.toml").write_text("not toml")

    assert fadecast("task", "failed", "--task=stage", "--error=A <b>slip</b>.")[0] == 2
    assert "The task stage failed: A &lt;b&gt;slip" in (home / "report.html").read_text()


def test_a_failure_waits_for_the_run_that_is_writing(task, shows_cause, settings, monkeypatch):
    busy = Lake.of(settings).begin("load-1", date(2026, 1, 5), step="ingest", state="loaded")
    monkeypatch.setattr("fadecast.jobs.cli.task.time", SimpleNamespace(sleep=lambda _: busy.commit(release=True)))

    task("failed", "export", FIRST)

    assert shows_cause()


def test_a_held_cell_is_counted_for_bi_and_the_banner_leads_with_the_state_and_the_action(
    task, fadecast, settings, home
):
    with manual_run(settings, "hold") as lake:
        statuses = [row | {"status": "held_back"} if row["cell_id"] == "a" else row for row in lake.rows(CELL_STATUS)]
        lake.replace(CELL_STATUS, CELL_STATUS.from_rows(statuses))
        first, *others = lake.rows(VALIDATION_RESULTS)
        held = first | {"outcome": "held_back", "action": "Correct its file."}
        lake.replace(VALIDATION_RESULTS, VALIDATION_RESULTS.from_rows([held, *others]))
    fadecast("job", "publish")

    assert fadecast("status")[1].splitlines()[1].startswith("1 cell is held back: 'a'. Correct its file.")
    assert published(home, "select held_cells from freshness") == [(1,)]


def test_a_failed_audit_tells_the_operator_not_to_retry(task, fadecast, home):
    write(home / "inbox", {f"door-{number}.csv": f"opened,closed\n08:00,09:0{number}\n" for number in range(8)})

    code, _, said = fadecast("job", "ingest")

    assert (code, said.splitlines()[-2]) == (1, 'result: {"exit_code": 1, "audit_failed": true}')
