import numpy as np
import pandas as pd
import pytest

from fadecast.schemas.tables.incremental_capacity import MAX_DQDV_CURVES, MAX_DQDV_VOLTAGES
from tests.cycler import fading, plain, run


def with_a_peak(peaks_v):
    """Discharges of 2 Ah in which a third of the charge comes within some 20 mV of each cycle's peak."""
    volts = np.linspace(4.2, 3.0, 2000)
    parts = []
    for cycle, peak_v in enumerate(peaks_v):
        given = (4.2 - volts) / 1.2 * 4 / 3 + (1 + np.tanh((peak_v - volts) / 0.02)) / 3
        falling = np.interp(np.linspace(0, 2, 360), given, volts)
        columns = {"current": np.repeat([2.0, -2.0], 360), "voltage": np.append(falling[::-1], falling)}
        parts.append(pd.DataFrame({"time": 7200 * cycle + 10 * np.arange(1, 721), **columns}))
    log = pd.concat(parts)
    noise = np.random.default_rng(0).normal(0, 3e-4, len(log))
    return plain(log.assign(voltage=(log.voltage + noise).round(3)))


def test_a_peak_is_seen_to_move_by_ten_millivolts(load_files):
    rows = load_files({"log.csv": with_a_peak([3.70, 3.69, 3.68])}).incremental_capacity

    peaks = rows.loc[rows.groupby("cycle").dq_dv_ah_per_v.idxmax()]
    assert list(peaks.voltage_v) == pytest.approx([3.70, 3.69, 3.68], abs=0.003)
    assert list(peaks.dq_dv_ah_per_v) == pytest.approx([2 / 3 / 0.04 + 4 / 3 / 1.2] * 3, rel=0.1)


def test_a_long_life_has_few_curves_with_the_first_and_the_latest(load_files):
    rows = load_files({"log.csv": plain(run(fading(50, loss=0.001)))}).incremental_capacity

    assert (rows.cycle.min(), rows.cycle.max()) == (1, 50)
    assert MAX_DQDV_CURVES / 2 <= rows.cycle.nunique() <= MAX_DQDV_CURVES
    assert rows.voltage_v.nunique() <= MAX_DQDV_VOLTAGES


def test_slow_check_ups_are_shown_rather_than_the_routine(load_files):
    log = run(fading(7, c2={"rate": 0.1}, c6={"rate": 0.1}))

    assert set(load_files({"log.csv": plain(log)}).incremental_capacity.cycle) == {2, 6}


def test_the_charge_given_before_the_first_sample_is_no_peak(load_files):
    """A sample every 90 s, on a straight line that starts lower each cycle."""
    share, parts = np.arange(1, 41) / 40, []
    for cycle in range(3):
        voltage = np.concatenate([3 + 1.2 * share, [4.2] * 5, 4.1 - 0.05 * cycle - share])
        columns = {"current": np.repeat([2.0, 0, -2.0], [40, 5, 40]), "voltage": voltage}
        parts.append(pd.DataFrame({"time": 90 * (85 * cycle + np.arange(1, 86)), **columns}))
    rows = load_files({"log.csv": plain(pd.concat(parts))}).incremental_capacity

    assert rows.dq_dv_ah_per_v.max() == pytest.approx(2, rel=0.05)
