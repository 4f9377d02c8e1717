from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fadecast.jobs.simulator import simulate_fleet, write_raw_logs
from fadecast.jobs.simulator.samples import samples

NOW = datetime(2026, 1, 15, tzinfo=UTC)


def test_a_third_of_the_cells_are_finished_and_the_rest_are_running():
    fleet = simulate_fleet(24, NOW)
    assert sum(cell.cycles_by(NOW) == len(cell.soh) for cell in fleet) == 8
    assert all(cell.soh[-1] < 0.8 < cell.soh[0] for cell in fleet)


@pytest.mark.parametrize("place", [0, 4])
def test_the_logged_current_adds_up_to_the_cells_capacity(place):
    cell = simulate_fleet(5, NOW)[place]
    log = samples(cell, slice(3, 4), 600)
    seconds, amperes = log["test_time_second"].to_numpy(), log["current_ampere"].to_numpy()
    discharged_ah = -np.sum(np.diff(seconds) * np.minimum(amperes[1:], 0)) / 3600
    assert discharged_ah == pytest.approx(cell.soh[3] * cell.depth[3] * cell.nominal_capacity_ah, rel=1e-3)


def test_a_day_later_files_have_only_grown(tmp_path):
    fleet = simulate_fleet(12, NOW, typical_life=60)
    rows = write_raw_logs(tmp_path, fleet, NOW)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.csv")}
    assert write_raw_logs(tmp_path, fleet, NOW + timedelta(days=1)) > rows
    assert all(path.read_bytes().startswith(content) for path, content in before.items())
