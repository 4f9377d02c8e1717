"""What the report and `fadecast status` say, without a browser."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.report import write_report
from fadecast.jobs.report.health import check_health
from fadecast.jobs.report.page import render_report
from fadecast.jobs.report.trust import signals_gain_text, trust_in_model, trust_in_replay
from fadecast.schemas.tables.decisions import BACKTEST
from tests.made_up_lab import LIFE, TABLES, lab_tables, raw_log_tables, store_night
from tests.made_up_runs import store_run


def test_logs_without_dates_are_spoken_of_in_cycles():
    page = render_report(lab_tables(dated=False), LIFE)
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
    trust = trust_in_model("lstm", scores)
    assert trust.level == level
    assert words in trust.headline


@pytest.mark.parametrize(("without", "words"), [(12.0, "lowered"), (4.0, "raised"), (5.01, "made no difference")])
def test_the_model_page_says_what_the_signals_gained(without, words):
    assert words in signals_gain_text("lstm", [score(), score(error=without) | {"method": "lstm_without_signals"}])
    assert signals_gain_text("lstm", [score()]) is None


def replayed(age, life_coverage=0.85, soh_coverage=0.85, cells=20):
    row = {"life_unit": "cycles", "age": age, "horizon": 100, "cells": cells, "ended_cells": cells}
    return row | {
        "soh_error_points": 0.5,
        "soh_coverage": soh_coverage,
        "life_error_pct": 8,
        "life_coverage": life_coverage,
    }


def test_a_good_mean_does_not_hide_an_age_at_which_the_ranges_failed():
    later = [replayed(age) for age in (200, 300, 400)]
    trust = trust_in_replay([replayed(100, life_coverage=0.4), *later])
    assert (trust.level, trust.headline) == ("fair", "The ranges have been too narrow at some ages.")
    assert (
        trust.evidence[-1].replace("\N{NO-BREAK SPACE}", " ").endswith("life held only 40 % at an age of 100 cycles.")
    )
    assert "of SOH held only" in trust_in_replay([replayed(100, soh_coverage=0.4), *later]).evidence[-1]
    assert trust_in_replay([replayed(100, life_coverage=0.4, cells=5), *later]).level == "good"


def test_the_longest_horizon_does_not_hide_a_shorter_one_at_which_the_ranges_failed():
    soh = [
        score(coverage=share) | {"measure": "soh", "horizon_cycles": ahead} for ahead, share in ((30, 0.5), (300, 0.8))
    ]
    trust = trust_in_model("lstm", [score(), *soh])
    assert trust.level == "fair"
    assert trust.evidence[-1].endswith("30 cycles ahead.")


def test_ranges_that_failed_are_warned_of_beside_the_verdicts():
    backtest = BACKTEST.from_rows([replayed(100, life_coverage=0.3)])
    page = render_report(lab_tables() | {"backtest": backtest}, LIFE)
    assert "Do not rely on the ranges" in page.split('id="qualification"')[1].split("</article>")[0]


@pytest.mark.parametrize(
    ("hours_in", "words"), [(2.5, "in cycle 3, 7,200 s"), (7, "after cycle 4, 7,200 s"), (None, "in cycle 2, 7,200 s")]
)
def test_an_anomaly_names_its_cycle_its_file_and_its_duration(hours_in, words):
    start, hour = datetime(2026, 5, 1, tzinfo=UTC), timedelta(hours=1)
    tables, log = lab_tables(lives={"a": ("A", 900)}) | raw_log_tables("night-150", "a"), {"source_file": "log.csv"}
    cycles = [log | {"cell_id": "a", "cycle": n, "kind": "regular", "cycler_cycle": 10 + n} for n in range(1, 5)]
    anomaly = tables["anomalies"].to_pylist()[0]
    if hours_in:
        cycles = [
            row | {"start_time": start + n * hour, "end_time": start + (n + 1) * hour} for n, row in enumerate(cycles)
        ]
        anomaly["start_time"] = start + hours_in * hour
    sample = log | {"cell_id": "a", "voltage_volt": 4, "current_ampere": 1, "net_capacity_ah": 0, "source_id": 1}
    samples = [sample | {"test_time_second": 3600 * n, "cycle_count": 10 + n} for n in range(1, 5)]
    rows = {"cycles": cycles, "anomalies": [anomaly], "measurements": samples}
    page = render_report(tables | {name: TABLES[name].from_rows(each) for name, each in rows.items()}, LIFE)
    assert f"It began {words} into log.csv, and lasted 15 min." in page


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
    Lake.of(settings).begin("night", date(2026, 1, 1), **finished).commit(release=True)
    (problem,) = check_health(Lake.of(settings).snapshot(), now).problems
    assert problem == "train_state failed, and the fade forecast went on without it: Out of memory."
