from datetime import UTC, datetime, time

import pandas as pd

import fadecast as api
from fadecast.jobs.simulator import write_raw_logs
from fadecast.schemas.tables.state import STATE_FORECAST
from tests.small_fleet import FIRST_DAY, FLEET


def test_python_and_the_shell_give_the_same_rows_without_a_run_id(after_first_night, fadecast, tmp_path):
    write_raw_logs(tmp_path / "logs", FLEET[:1], datetime.combine(FIRST_DAY, time(), UTC), samples_per_cycle=40)
    load = pd.DataFrame({"cell_id": "sim-0001", "seconds_ahead": [600, 900], "current_ampere": [3.0, 0.0]})
    load.to_csv(tmp_path / "load.csv", index=False)

    returned = api.whatif(tmp_path / "logs", load, home=after_first_night)
    assert fadecast("whatif", tmp_path / "logs", "--load", tmp_path / "load.csv", "--out", tmp_path / "out")[0] == 0

    written = pd.read_csv(tmp_path / "out" / "state_forecast.csv")
    assert list(returned) == list(written) == [name for name in STATE_FORECAST.schema.names if name != "run_id"]
    pd.testing.assert_series_equal(returned.voltage_volt_p50, written.voltage_volt_p50)
