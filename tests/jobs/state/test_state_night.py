import csv
import subprocess
import sys
from datetime import UTC, datetime, time, timedelta

import numpy as np

from fadecast.jobs.lake import Lake
from fadecast.jobs.simulator import write_raw_logs
from fadecast.jobs.simulator.samples import samples
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS
from fadecast.schemas.tables.state import ANOMALIES, ANOMALY_SAMPLES, STATE_FORECAST
from tests.small_fleet import FIRST_DAY, FLEET

HEADER = "cell_id,seconds_ahead,current_ampere\n"


def rows(home, table):
    return Lake.of(load_settings(home, {})).snapshot().rows(table)


def test_a_night_forecasts_each_cells_routine_and_finds_no_anomaly_in_sound_logs(first_night):
    forecast = rows(first_night, STATE_FORECAST)
    assert len(forecast) == 60 * len(FLEET)
    assert rows(first_night, ANOMALIES) == []
    own = [row for row in forecast if row["cell_id"] == FLEET[0].cell_id]
    truth = samples(FLEET[0], slice(None), 200)
    moments = [row["origin_time"].timestamp() + row["seconds_ahead"] for row in own]
    # The simulated cycler logs nothing between cycles, and the cell rests meanwhile.
    came = np.searchsorted(truth["unix_time_second"].to_numpy(), moments) - 1
    assert np.median(np.abs(truth["voltage_volt"].to_numpy()[came] - [row["voltage_volt_p50"] for row in own])) < 0.1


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
