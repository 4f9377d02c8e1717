from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from fadecast.jobs.fade.cells import Cutoff, build_cells
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.pace import Pace, midnight_unix_s
from fadecast.jobs.fade.realised import realised_accuracy, updated_checks
from fadecast.lstm.fade.backtest import straight_line
from fadecast.lstm.fade.curves import SohCurves
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import FORECAST_CHECKS, STATUSES
from fadecast.schemas.tables.ingest import CELLS, CYCLES, DISCHARGE_CURVES

TODAY = date(2026, 1, 15)
MIDNIGHT = datetime(2026, 1, 15, tzinfo=UTC)
LIFE = LifeSettings()
EVERYTHING = Cutoff()


def cell(cycles=100, start_ah=2.0, days_ago=0, dated=True, cutoff=EVERYTHING, **facts):
    """Loses 0.1 % of its 2 Ah a cycle, four cycles a day: from full, it ends at cycle 200."""
    row = {"cell_id": "c", "nominal_capacity_ah": 2.0, "state": "active", "soh_basis": "regular", "cycle_count": cycles}
    rows = [
        {"cell_id": "c", "cycle": n, "kind": "regular", "discharge_capacity_ah": start_ah - 0.002 * n}
        | {"end_time": MIDNIGHT - timedelta(days=days_ago, hours=6 * (cycles - n)) if dated else None}
        for n in range(1, cycles + 1)
    ]
    tables = CELLS.from_rows([row | facts]), CYCLES.from_rows(rows), DISCHARGE_CURVES.from_rows([])
    return build_cells(*tables, LIFE, cutoff)[0]


class StraightLine(FadeModel):
    """A model whose right answers are known."""

    def curves(self, batch, prediction):
        ahead, soh = straight_line(batch.origins)
        return SohCurves(ahead, soh[:, :, :1] - (soh[:, :, :1] - soh) * np.array([1.4, 1, 0.7])[:, None])


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster("tonight", TODAY, LIFE, StraightLine(), 1, {"capacity": SiblingPool()})


def status(forecaster, **arguments):
    row = forecaster.status_row(forecaster.forecast([cell(**arguments)])[0])
    assert row["status"] in STATUSES
    return row


def test_pace_leaves_out_pauses():
    hours = np.array([0, 4, 8, 12, 112, 116, 120.0])
    assert Pace.of(np.arange(7), hours * 3600).cycle_s == 4 * 3600


def test_pace_of_a_table_dated_by_day():
    days = np.repeat(np.arange(11), 5)[:51]
    assert Pace.of(np.arange(51), days * 86400.0).cycle_s == 86400 / 5


def test_dates_follow_from_the_rul_and_the_pace(forecaster):
    row = status(forecaster)
    assert (row["status"], row["cycles_per_day"]) == ("ok", 4)
    assert row["rul_cycles_p50"] == pytest.approx(100, abs=2)
    assert row["eol_date_p50"] == TODAY + timedelta(days=row["rul_cycles_p50"] // 4)
    assert row["at_risk"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({"state": "paused"}, "paused"), ({"state": "retired"}, "retired"), ({"days_ago": 9}, "stale")],
)
def test_a_cell_off_test_keeps_its_rul_but_gets_no_dates_or_alerts(forecaster, arguments, expected):
    row, result = status(forecaster, **arguments), forecaster.forecast([cell(**arguments)])[0]
    assert (row["status"], row["at_risk"], row.get("eol_date_p50")) == (expected, False, None)
    assert row["rul_cycles_p50"] == status(forecaster)["rul_cycles_p50"]
    assert forecaster.eol_by_month_rows([result]).num_rows == 0
    assert set(forecaster.forecast_rows([result])["expected_date"].to_pylist()) == {None}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"cycles": 0}, "no_data"),
        ({"cycles": 2}, "too_little_history"),
        ({"cycles": 230}, "past_end_of_life"),
        ({"start_ah": 1.5}, "below_threshold_from_start"),
        ({"soh_basis": "none", "soh_basis_reason": "Only partial cycles."}, "no_soh_basis"),
        ({"reuse_reason": "The barcode changed."}, "channel_reused"),
    ],
)
def test_a_cell_without_a_forecast_has_a_reason(forecaster, arguments, expected):
    row = status(forecaster, **arguments)
    assert (row["status"], bool(row["reason"]), row["at_risk"]) == (expected, True, False)
    assert forecaster.forecast_rows([forecaster.forecast([cell(**arguments)])[0]]).num_rows == 0


def test_a_cold_cell_is_forecast_against_its_initial_capacity_if_asked(forecaster):
    row = status(forecaster, start_ah=1.5, eol_reference="initial")
    assert row["eol_soh"] == pytest.approx(0.8 * 0.747)
    assert row["eol_cycle"] == pytest.approx(152, abs=3)


def test_monthly_probabilities_add_up_to_one_and_agree_with_the_horizons(forecaster):
    result = forecaster.forecast([cell()])[0]
    assert sum(forecaster.eol_by_month_rows([result])["probability"].to_pylist()) == pytest.approx(1, abs=0.01)
    within = {
        (row["horizon"], row["unit"]): row["probability"] for row in forecaster.eol_within_rows([result]).to_pylist()
    }
    assert within[100, "cycles"] == pytest.approx(0.5, abs=0.05)
    assert 0.5 < within[30, "days"] < within[90, "days"] <= 1


def test_a_run_sees_no_cycle_after_its_date():
    assert cell(cutoff=Cutoff(midnight_unix_s(TODAY - timedelta(days=10)))).last_cycle == 59


def test_one_date_far_ahead_cuts_no_history_off():
    unix_s = np.where(np.arange(313) == 20, 9e9, np.arange(313.0))
    assert Cutoff(300).count_rows_before("c", np.arange(313), unix_s) == 300


def test_a_setting_gives_dates_to_logs_without_them(forecaster):
    paced = replace(forecaster, life=LifeSettings(cycles_per_day=2))
    assert status(forecaster, dated=False).get("eol_date_p50") is None
    row = status(paced, dated=False)
    assert row["eol_date_p50"] == TODAY + timedelta(days=row["rul_cycles_p50"] // 2)


def test_a_backfills_checks_are_scored_at_once_from_later_cycles(forecaster):
    past = cell(cutoff=Cutoff(midnight_unix_s(TODAY - timedelta(days=6))))
    checks = updated_checks(forecaster, forecaster.forecast([past])[0], [])
    measured = {check["horizon_cycles"]: check["soh_measured"] for check in checks}
    assert measured == {10: pytest.approx(1 - 0.001 * (past.last_cycle + 10)), 30: None, 100: None}


def test_a_backfill_sees_undated_cycles_only_as_far_as_they_were_known():
    assert cell(dated=False, cutoff=Cutoff(0, {"c": 40})).last_cycle == 40
    assert cell(dated=False, cutoff=Cutoff(0, {})).last_cycle is None


def test_a_check_is_scored_when_the_cell_gets_there_and_the_next_then_opens(forecaster):
    first = [c | {"run_date": date.min} for c in updated_checks(forecaster, forecaster.forecast([cell(100)])[0], [])]
    checks = updated_checks(forecaster, forecaster.forecast([cell(115)])[0], first)
    soon = [(c["origin_cycle"], c.get("soh_measured")) for c in checks if c["horizon_cycles"] == 10]
    assert soon == [(100, pytest.approx(0.89)), (115, None)]
    assert all(check["horizon_cycles"] < 300 for check in checks)
    assert updated_checks(forecaster, forecaster.forecast([cell(115)])[0], checks) == checks


def test_a_cycle_that_a_dead_cell_never_reached_is_scored_but_not_measured(forecaster):
    earlier = {"run_date": date.min, "origin_cycle": 100, "horizon_cycles": 300}
    (check,) = updated_checks(forecaster, forecaster.forecast([cell(250)])[0], [earlier])
    assert (check["soh_measured"], check["soh_scored"]) == (None, 0.8)


@pytest.mark.parametrize(("latest_miss", "drifts"), [(0.002, False), (0.02, True)])
def test_drift_is_found_when_the_latest_misses_are_clearly_larger(latest_miss, drifts):
    checks = FORECAST_CHECKS.from_rows(
        {"run_id": "r", "run_date": TODAY, "cell_id": str(n), "horizon_cycles": 10, "origin_cycle": origin}
        | {"soh_p10": 0.89, "soh_p50": 0.9, "soh_p90": 0.91, "soh_straight_line": 0.95, "soh_scored": 0.9 - miss}
        for n in range(10)
        for origin, miss in ((10, 0.002), (20, latest_miss))
    )
    (row,), drift = realised_accuracy(checks)
    assert (row["cells"], row["coverage"], bool(drift)) == (10, 0.5 if drifts else 1, drifts)
    assert row["error"] == row["bias"] == pytest.approx(100 * (0.002 + latest_miss) / 2)
