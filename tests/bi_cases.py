"""What analysts must see, on DuckDB and on PostgreSQL alike. `ask` runs a query on the published tables."""

from datetime import UTC, date, datetime, timedelta

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.publish.step import publish_runs
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.forecasts import CELL_STATUS_HISTORY, FORECAST_HISTORY
from fadecast.schemas.tables.ingest import CELLS, CYCLES
from tests.made_up_runs import store_run

HISTORY = "select run_id, min(soh), count(*) from cell_status_history group by run_id order by 1"
NEWEST_NIGHT = " union ".join(
    f"select run_id from {table}" for table in ("forecast", "cell_status", "eol_by_month", "group_life", "freshness")
)
REALISED_ERROR = "select error from accuracy where source = 'realised'"


class BiCases:
    def test_a_day_that_is_forecast_again_under_another_id_is_in_the_history_once(self, settings, fadecast, ask):
        for run_id, soh in (("airflow", 0.7), ("rolled-back", 0.9)):
            store_run(settings, 1, soh=soh, run_id=run_id)
            fadecast("job", "publish")

        assert ask(HISTORY) == [("rolled-back", 0.9, 2)]
        assert ask("select distinct run_id from forecast_history") == [("rolled-back",)]
        assert ask("select run_date, run_id from daily_runs") == [(date(2026, 1, 1), "rolled-back")]
        counts = (
            "select (select count(*) from cell_status_history where soh > 0), count(*) from cell_status_history_all"
        )
        assert fadecast("query", counts, "--format", "csv")[1].split()[-1] == "2,4"

    def test_a_voided_night_gives_way_to_the_one_before_and_can_come_back(self, settings, fadecast, ask):
        for day, soh in ((1, 0.91), (2, 0.91), (3, 0.61)):
            store_run(settings, day, soh=soh)
        fadecast("job", "publish")
        whole = ask(HISTORY)

        assert fadecast("void", "night-3", "--reason", "chamber's fault")[0] == 0
        assert ask(NEWEST_NIGHT) == [("night-2",)]
        assert ask("select count(*) from eol_by_month") == [(2,)]
        assert ask(HISTORY) == whole[:2]
        assert ask(REALISED_ERROR) == [(pytest.approx(1),)]
        assert ask("select run_id, void_reason from runs where voided_at is not null") == [
            ("night-3", "chamber's fault")
        ]

        assert fadecast("void", "night-3", "--undo")[0] == 0
        assert (ask(NEWEST_NIGHT), ask(HISTORY)) == ([("night-3",)], whole)
        assert ask(REALISED_ERROR) == [(pytest.approx((1 + 1 + 29) / 3),)]

    def test_only_cycles_of_the_cells_basis_have_a_soh(self, settings, fadecast, ask):
        store_run(settings, 1)
        with manual_run(settings, "fill") as lake:
            partial = {"cell_id": "a", "cycle": 11, "kind": "partial", "discharge_capacity_ah": 0.4}
            lake.append(CYCLES, CYCLES.from_rows([partial]))
            lake.append(CELLS, CELLS.from_rows([{"cell_id": "new", "state": "active", "soh_basis": "none"}]))
        fadecast("job", "publish")

        assert ask("select cycle, soh from cycle_soh where cell_id = 'a' and cycle > 9 order by 1") == [
            (10, 0.9),
            (11, None),
        ]
        assert ask("select cell_id, lot, cycler, channel, soh from cell_overview order by 1")[1:] == [
            ("b", "L1", "Arbin 1", "7", 0.9),
            ("new", None, None, None, None),
        ]

    @pytest.mark.parametrize("in_storage", [False, True])
    def test_a_forecast_meets_the_first_real_reading_past_each_horizon(self, settings, fadecast, ask, in_storage):
        store_run(settings, 1, ["a"])
        key = {"run_id": "night-1", "run_date": date(2026, 1, 1), "cell_id": "a"}
        origin = {"origin_cycle": 1, "origin_days": 100.0} if in_storage else {"origin_cycle": 100}
        status = key | origin | {"status": "ok", "at_risk": False, "newly_at_risk": False}
        curve = [
            key | {"cycle": age, "soh_p10": soh - 0.01, "soh_p50": soh, "soh_p90": soh + 0.01}
            for age, soh in ((101, 0.999), (120, 0.98), (200, 0.9), (500, 0.6))
        ]
        readings = [
            {"cell_id": "a", "kind": "regular", "discharge_capacity_ah": 2 * soh}
            | ({"cycle": number, "elapsed_days": age + 0.2} if in_storage else {"cycle": age})
            for number, (age, soh) in enumerate(((100, 1.0), (140, 0.955), (200, 0.87), (210, 0.86)), 1)
        ]
        with manual_run(settings, "fill") as lake:
            for table, rows in ((CELL_STATUS_HISTORY, [status]), (FORECAST_HISTORY, curve), (CYCLES, readings)):
                lake.replace(table, table.from_rows(rows))
        fadecast("job", "publish")

        # No reading lies near 10 ahead, and the cell has not got 300 ahead.
        assert ask("select horizon, age, soh_p50, error_points, is_within_band from forecast_vs_actual order by 1") == [
            (30, 140, pytest.approx(0.96), pytest.approx(0.5), True),
            (100, 200, pytest.approx(0.9), pytest.approx(3), False),
        ]

    def test_a_failed_night_shows_in_freshness_and_changes_nothing_else(self, settings, fadecast, ask):
        freshness = "select run_id, is_stale, failed_runs, last_state, last_error from freshness"

        def fail(run_id):
            lake = Lake.of(settings).begin(run_id, date(2026, 1, 2), state="failed", error="No share.")
            lake.replace(CELLS, CELLS.schema.empty_table())
            lake.commit(release=True)
            publish_runs(load_settings(settings.home))

        fail("first")
        assert ask(freshness) == [(None, True, 1, "failed", "No share.")]
        store_run(settings, 1)
        fadecast("job", "publish")
        assert ask(freshness) == [("night-1", False, 0, "finished", None)]
        fail("second")
        assert ask(freshness) == [("night-1", False, 1, "failed", "No share.")]
        assert ask("select count(*) from cells") == [(2,)]

    def test_forecasts_that_are_over_a_day_old_are_stale(self, settings, fadecast, ask):
        store_run(settings, 1)
        made = datetime.now(UTC) - timedelta(hours=27)
        Lake.of(settings).begin("night-1", date(2026, 1, 1), forecast_at=made).commit(release=True)
        fadecast("job", "publish")

        assert ask("select is_stale, hours_old from freshness") == [(True, pytest.approx(27, abs=0.5))]
