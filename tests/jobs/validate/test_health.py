"""`fadecast status` and the report's banner after real nights that went badly."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import duckdb
import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.report.health import check_health

GREEN, RED = 'class="card verdict good"', 'class="card verdict poor"'


def logs(cells, cycles=20, capacity="discharge_capacity_ah", dated=False):
    def row(cell, n):
        return f"{cell},{n},{1 - n / 2000}" + (f",2025-12-31 {n:02}:00\n" if dated else "\n")

    header = f"cell_id,cycle,{capacity}" + (",end_time\n" if dated else "\n")
    return {f"{cell}.csv": header + "".join(row(cell, n) for n in range(1, cycles + 1)) for cell in cells}


@pytest.fixture
def untrained_night(untrained_night):
    return partial(untrained_night, publish=True)


@pytest.fixture
def problems(fadecast, home):
    """Those that `status` finds, once the exit code and the banner are seen to agree with them."""

    def call():
        found = json.loads(fadecast("status", "--json")[1])["problems"]
        fadecast("report")
        assert fadecast("status")[0] == bool(found)
        assert (RED if found else GREEN) in (home / "report.html").read_text()
        return " ".join(found)

    return call


def test_files_that_stay_refused_are_a_problem_and_one_stray_file_is_not(untrained_night, problems):
    untrained_night(1, logs("abcdef") | {"door.csv": "opened,closed\n08:00,09:00\n"})
    assert problems() == ""

    untrained_night(2, logs("a", 21) | logs("b", 21, capacity="zz"))
    untrained_night(3, logs("a", 22))
    assert "2 of 7 files are refused" in problems()

    untrained_night(4, logs("ab", 23))
    assert problems() == ""


@pytest.mark.parametrize(("dated", "said"), [(True, "2 of 2 cells on test"), (False, "No cell has had a new cycle")])
def test_a_lab_that_stays_silent_is_a_problem(untrained_night, problems, dated, said):
    untrained_night(1, logs("ab", dated=dated))
    assert problems() == ""

    untrained_night(12)
    assert said in problems()


def test_a_night_that_never_ends_leaves_no_green_report_or_status(untrained_night, problems, fadecast, home, settings):
    untrained_night(1, logs("ab"))
    assert problems() == ""

    fadecast("job", "stage", "--begins-night", "--run-id", "tonight")

    page = (home / "report.html").read_text()
    assert (RED in page, "Run tonight has begun and not finished" in page) == (True, True)
    (problem,) = check_health(Lake.of(settings).snapshot(), datetime.now(UTC) + timedelta(hours=3)).problems
    assert "has gone no further than stage" in problem


def test_a_failed_night_is_red_in_the_report_and_for_bi(untrained_night, fadecast, home, settings):
    untrained_night(1, logs("abcde"))
    for file in (home / "inbox").iterdir():
        file.unlink()

    assert fadecast("run", "--date", "2026-01-02")[0] == 1

    assert RED in (home / "report.html").read_text()
    with duckdb.connect(settings.publish_destination, read_only=True) as published:
        assert published.sql("select run_id, last_state from freshness").fetchall() == [("night-1", "failed")]


def test_status_as_json_says_which_night_the_tables_show(untrained_night, fadecast):
    untrained_night(1, logs("ab"))

    shown = json.loads(fadecast("status", "--json")[1])

    assert (shown["run_id"], shown["run_date"], shown["row_counts"]["cycles"]) == ("night-1", "2026-01-01", 40)
