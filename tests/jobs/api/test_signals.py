"""Signals through the Python interface: from raw logs, from a table of curves and from further columns."""

from datetime import UTC, datetime

import numpy as np
import pytest

import fadecast
from fadecast.jobs.simulator import simulate_fleet, write_raw_logs
from fadecast.jobs.simulator.fleet import CYCLE_PERIOD_S

NOW = datetime(2026, 1, 15, tzinfo=UTC)
CAPACITY = ["cell_id", "cycle", "discharge_capacity_ah"]
YOUNG_CYCLES = 25


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The demo's kind of cells, unlabelled: 16 that have finished, and 8 at about a fifth of their lives."""
    fleet = [cell for cell in simulate_fleet(27, NOW, typical_life=120) if cell.depth.min() == 1][:24]
    folder = tmp_path_factory.mktemp("logs")
    write_raw_logs(folder, fleet[:16], datetime(2030, 1, 1, tzinfo=UTC), faults=False, cycles_per_file=500)
    for cell in fleet[16:]:
        young = datetime.fromtimestamp(cell.start_unix_s[YOUNG_CYCLES - 1] + CYCLE_PERIOD_S, UTC)
        write_raw_logs(folder, [cell], young, faults=False)
    (folder / "cells.csv").unlink()
    return folder, {cell.cell_id: np.argmax(cell.soh < 0.8 * cell.soh[0]) for cell in fleet[16:]}


def error(answer, lives):
    told = answer.cell_status.set_index("cell_id").life_p50[list(lives)]
    return np.abs(np.log(told / list(lives.values()))).mean()


def test_the_demos_cells_show_their_fate_in_their_logs_before_they_do_in_their_capacity(lab):
    folder, lives = lab
    logs = fadecast.read(folder)
    capacities = logs.cycles[CAPACITY]
    on_capacity = error(fadecast.forecast(capacities), lives)
    from_logs = fadecast.forecast(folder, on="2030-01-01")

    assert error(from_logs, lives) < 0.6 * on_capacity
    assert error(fadecast.forecast(capacities, curves=logs.discharge_curves), lives) < 0.75 * on_capacity
    assert from_logs.cell_status.set_index("cell_id").rests_on[list(lives)].str.contains("older cells").all()

    with_own_column = fadecast.forecast(capacities.assign(**{"AC impedance": logs.cycles.resistance_ohm}))
    assert error(with_own_column, lives) < 0.6 * on_capacity
    assert with_own_column.cell_status.rests_on.str.contains("the change in AC impedance (", regex=False).any()
