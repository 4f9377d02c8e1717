"""What the report and `fadecast status` say, without a browser."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.report import write_report
from fadecast.jobs.report.health import check_health
from fadecast.jobs.report.page import report_of
from fadecast.jobs.report.trust import judge_trust
from tests.made_up_lab import LIFE, lab_tables, store_night
from tests.made_up_runs import store_run


def test_logs_without_dates_are_spoken_of_in_cycles():
    page = report_of(lab_tables(dated=False), LIFE)
    assert "end of life within 100 cycles" in page
    assert "30 days" not in page


def test_a_cell_that_gains_a_date_counts_as_a_change(settings):
    lives = {"a": ("A", 900)}
    store_night(settings, lab_tables(149, lives, dated=False))
    store_night(settings, lab_tables(150, lives))
    page = write_report(Lake.of(settings).snapshot(), settings).read_text()
    assert "It now has an end date" in page
    assert "No forecast life has moved" not in page


def score(source="backtest", cells=20, error=5.0, coverage=0.8):
    method = "published" if source == "realised" else "lstm"
    return {
        "source": source,
        "method": method,
        "measure": "rul",
        "horizon_cycles": None,
        "cells": cells,
        "error": error,
        "coverage": coverage,
    }


@pytest.mark.parametrize(
    ("scores", "level", "words"),
    [
        ([], "fair", "untested"),
        ([score()], "good", "held up"),
        ([score(error=35)], "fair", "rough"),
        ([score(cells=3)], "fair", "Too few cells"),
        ([score(), score("realised", coverage=0.4)], "poor", "too narrow"),
        ([score(), score("realised", cells=2, coverage=0)], "good", "held up"),
    ],
)
def test_the_verdict_on_trust(scores, level, words):
    trust = judge_trust({"method": "lstm"}, scores)
    assert trust.level == level
    assert words in trust.headline


def test_status_exits_1_until_the_night_is_published_and_again_once_it_is_overdue(settings, fadecast):
    store_run(settings, 1)
    assert fadecast("status")[0] == 1
    fadecast("job", "publish")
    assert fadecast("status")[0] == 0
    health = check_health(Lake.of(settings).snapshot(), datetime.now(UTC) + timedelta(days=3))
    assert health.problems == ["The last forecast was made 3 days ago. Check the Airflow scheduler."]


def test_a_failure_of_the_state_branch_needs_attention(settings):
    now, errors = datetime.now(UTC), json.dumps({"train_state": "Out of memory."})
    finished = {"state": "finished", "forecast_at": now, "published_at": now, "step_errors": errors}
    Lake.of(settings).claim("night", date(2026, 1, 1), **finished).save(release=True)
    (problem,) = check_health(Lake.of(settings).snapshot(), now).problems
    assert problem == "train_state failed, and the fade forecast went on without it: Out of memory."
