import csv
import subprocess
import sys
from datetime import UTC, datetime, time, timedelta

import numpy as np

from fadecast.jobs.lake import Lake
from fadecast.jobs.simulator import write_raw_logs
from fadecast.jobs.simulator.samples import samples
from fadecast.jobs.state.whatif import current_forecaster
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.load_forecast import Load, forecast_load
from fadecast.lstm.state.log import Log
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS
from fadecast.schemas.tables.state import ANOMALIES, ANOMALY_SAMPLES, STATE_FORECAST
from tests.small_fleet import FIRST_DAY, FLEET

HEADER = "cell_id,seconds_ahead,current_ampere\n"
COLUMNS = ("unix_time_second", "current_ampere", "voltage_volt")
# A little under the RMSE ten minutes ahead that docs/state.md gives for simulated cells.
CLAIMED_ERROR_V = 0.011


def rows(home, table):
    return Lake.of(load_settings(home, {})).snapshot().rows(table)


def test_a_night_forecasts_each_cells_routine_and_finds_no_anomaly_in_sound_logs(first_night):
    forecast = rows(first_night, STATE_FORECAST)
    assert len(forecast) == 60 * len(FLEET)
    assert rows(first_night, ANOMALIES) == []
    # The simulated cycler logs nothing for hours after a cycle, so the routine is rest, at about the last voltage.
    first_cell = [row for row in forecast if row["cell_id"] == FLEET[0].cell_id]
    logged = samples(FLEET[0], slice(None), 40)
    last = np.searchsorted(logged["unix_time_second"].to_numpy(), first_cell[0]["origin_time"].timestamp() + 1) - 1
    assert max(abs(row["current_ampere"]) for row in first_cell) < 0.1
    assert abs(first_cell[0]["voltage_volt_p50"] - logged["voltage_volt"][last].as_py()) < CLAIMED_ERROR_V


def errors_in_next_discharge_v(model, cell):
    """Return the errors of ten-minute forecasts, made every five minutes of the cell's next discharge."""
    cycle = int(np.searchsorted(cell.start_unix_s, datetime.combine(FIRST_DAY, time(), UTC).timestamp()))
    if cycle >= len(cell.soh):
        return []
    table = samples(cell, slice(max(0, cycle - 20), cycle + 1), 40)
    time_s, current_a, voltage_v = (table[name].to_numpy() for name in COLUMNS)
    # A rest lasts until just before the next sample, so no charge moves in the interval after it.
    mean_a = np.where(current_a[:-1] == 0, 0, (current_a[:-1] + current_a[1:]) / 2)
    charge_ah = np.append(0, np.cumsum(mean_a * np.diff(time_s))) / 3600
    log = Log(time_s, current_a, charge_ah, voltage_v, np.full(len(time_s), np.nan), cell.temperature_c)
    discharge_s = time_s[(time_s > cell.start_unix_s[cycle]) & (current_a < -0.1)]
    errors_v = []
    for origin_s in np.arange(discharge_s[0] + 300, discharge_s[-1], 300):
        start, stop = np.searchsorted(time_s, [origin_s, min(origin_s + 600, discharge_s[-1])], "right")
        load = Load(time_s[start:stop] - time_s[start - 1], current_a[start:stop])
        forecast = forecast_load(model, Kind(None, cell.nominal_capacity_ah), log[:start], load)
        errors_v.extend(forecast.voltage_v[1] - voltage_v[start:stop])
    return errors_v


def test_the_nights_model_forecasts_the_next_discharge_within_the_claimed_error(first_night):
    model = current_forecaster(load_settings(first_night, {})).model
    errors_v = [error_v for cell in FLEET for error_v in errors_in_next_discharge_v(model, cell)]
    assert len(errors_v) > 200
    assert np.sqrt(np.mean(np.square(errors_v))) < CLAIMED_ERROR_V


def test_the_next_night_follows_the_planned_load_and_reports_a_loose_contact_once(after_first_night, fadecast):
    home, day = after_first_night, FIRST_DAY + timedelta(days=1)
    now = datetime.combine(day, time(), UTC)
    write_raw_logs(home / "inbox", FLEET, now, samples_per_cycle=40, loose_contact_at=now - timedelta(hours=15))
    (home / "inbox/loads.csv").write_text(HEADER + "sim-0001,600,3\nsim-0001,3600,-3\n")
    assert fadecast("run", home / "inbox", "--date", day)[0] == 0

    rested, drained = (row for row in rows(home, STATE_FORECAST) if row["load"] == "planned")
    assert 600 < drained["cutoff_seconds_p50"] < 1500
    assert rested["charge_left_ah"] > drained["charge_left_ah"] == 0
    (anomaly,) = rows(home, ANOMALIES)
    assert (anomaly["cell_id"], anomaly["measure"]) == ("sim-0004", "voltage_volt")
    assert "loose contact" in anomaly["likely_cause"]
    assert {row["anomaly_id"] for row in rows(home, ANOMALY_SAMPLES)} == {anomaly["anomaly_id"]}
    assert [row["cell_id"] for row in rows(home, QUALITY_FINDINGS) if row["code"] == "state_anomaly"] == ["sim-0004"]


def test_whatif_answers_each_row_without_spark_or_tensorflow(first_night, tmp_path):
    write_raw_logs(tmp_path / "logs", FLEET[:1], datetime.combine(FIRST_DAY, time(), UTC), samples_per_cycle=40)
    (tmp_path / "load.csv").write_text(HEADER + "sim-0001,600,3\nsim-0001,1800,3\nsim-0001,1810,-90\n")
    program = "import sys; from fadecast.jobs.cli.main import main\n"
    program += "print(main(), {'pyspark', 'tensorflow'} & set(sys.modules))"
    words = ["whatif", tmp_path / "logs", "--load", tmp_path / "load.csv", "--out", tmp_path, "--home", first_night]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, check=False)

    assert done.stdout.endswith("0 set()\n"), done.stderr
    with (tmp_path / "state_forecast.csv").open() as file:
        early, late, hard = csv.DictReader(file)
    assert 3.5 < float(early["voltage_volt_p50"]) < float(late["voltage_volt_p50"]) < 4.2
    assert (late["caution"], "current is beyond" in hard["caution"]) == ("", True)
