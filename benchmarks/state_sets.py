"""The data sets of the state benchmark: discharges from full, split into those to learn from and those held out."""

import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.drive_logs import CAPACITY_AH, STEPPED_CUTOFF_V, stepped_log
from fadecast.lstm.state.log import Log
from fadecast.schemas.units import HOUR_S

COLUMNS = ["test_time_second", "current_ampere", "voltage_volt", "temperature_celsius"]
# A smaller current is rest.
RESTING_A = 0.02
HELD_OUT_EVERY = 4
# CALCE's cells were cycled until they were dead. Every eighth discharge is taken, down to this share of nominal.
CALCE_EVERY = 8
CALCE_MIN_SOH = 0.7
CALCE_DISCHARGING_A = -0.5
# The nominal values and test conditions of the two sets of cycling logs.
CALCE_NOMINAL_AH = 1.1
CALCE_CUTOFF_V = 2.7
NASA_NOMINAL_AH = 2.0
NASA_CUTOFF_V = 2.7
NASA_AMBIENT_C = 24
# A discharge that ends this near the cut-off is complete, and one that comes this near has reached it.
COMPLETE_WITHIN_V = 0.01
REACHED_WITHIN_V = 0.001


class Discharge(NamedTuple):
    """One discharge from full, which is given to the model as a cell of its own."""

    name: str
    log: Log
    nominal_capacity_ah: float
    held_out: bool
    cutoff_v: float
    cutoff_s: float
    """When the voltage first reached the cut-off, or NaN."""


def drive_profiles(name: str, data: Path) -> Iterator[Discharge]:
    """Yield the drive profiles of the named set, which has one cell at 1 Hz. Whole profiles are held out."""
    folder = data / "dynamic" / name
    for test in pd.read_csv(folder / "tests.csv").to_dict("records"):
        log = _log_under_load(
            pd.read_parquet(folder / f"{test['test']}.parquet", columns=COLUMNS), test["temperature_c"]
        )
        yield Discharge(
            name=test["test"],
            log=log,
            nominal_capacity_ah=test["nominal_capacity_ah"],
            held_out=test["held_out"],
            cutoff_v=test["cutoff_volt"],
            cutoff_s=test["first_cutoff_second"],
        )


def nasa_discharges(data: Path) -> Iterator[Discharge]:
    """Yield every second discharge of two NASA cells, at 2 A and with a sample every 9 to 19 s."""
    folder = data / "timeseries/nasa_pcoe"
    tests = pd.read_csv(folder / "metadata.csv").query("type == 'discharge'")
    for cell in ("B0005", "B0018"):
        names = tests[tests.battery_id == cell].filename.tolist()[::2]
        with tarfile.open(folder / f"{cell}_all.tar.gz") as archive:
            files = {Path(f.name).name: archive.extractfile(f) for f in archive if Path(f.name).name in names}
            tables = {name: pd.read_csv(file) for name, file in files.items() if file}
        for number, name in enumerate(names):
            samples = tables[name][["Time", "Current_measured", "Voltage_measured", "Temperature_measured"]]
            log = _log_under_load(samples, NASA_AMBIENT_C)
            yield _numbered_discharge(cell, number, log, NASA_NOMINAL_AH, NASA_CUTOFF_V)


def calce_discharges(data: Path) -> Iterator[Discharge]:
    """Yield every eighth discharge of two CALCE cells, at 1C, with a sample every 30 s and no temperature."""
    for cell in ("CS2_35", "CS2_36"):
        samples = pd.read_parquet(data / f"timeseries/calce_cs2/converted/{cell}.parquet").assign(temperature=np.nan)
        cycles = samples[samples["Current(A)"] < CALCE_DISCHARGING_A].groupby(["source_file", "Cycle_Index"])
        columns = ["Test_Time(s)", "Current(A)", "Voltage(V)", "temperature"]
        logs = [_log_under_load(cycle[columns], None) for _, cycle in list(cycles)[::CALCE_EVERY]]
        complete = [log for log in logs if log.voltage_v[-1] < CALCE_CUTOFF_V + COMPLETE_WITHIN_V]
        healthy = [log for log in complete if -log.charge_ah[-1] > CALCE_MIN_SOH * CALCE_NOMINAL_AH]
        for number, log in enumerate(healthy):
            yield _numbered_discharge(cell, number, log, CALCE_NOMINAL_AH, CALCE_CUTOFF_V)


def simulated_discharges(data: Path) -> Iterator[Discharge]:
    """Yield 16 discharges each of four simulated cells that differ in capacity, under random steps of current."""
    for cell, health in enumerate((0.94, 0.97, 0.98, 1.0)):
        for number in range(16):
            log = stepped_log(f"stepped-{cell}-{number}", health)
            yield _numbered_discharge(f"stepped-{cell}", number, log, CAPACITY_AH, STEPPED_CUTOFF_V)


SETS: dict[str, Callable[[Path], Iterator[Discharge]]] = {
    **{name: partial(drive_profiles, name) for name in ("lg_hg2", "panasonic_18650pf", "calce_a123")},
    "nasa_pcoe": nasa_discharges,
    "calce_cs2": calce_discharges,
    "simulated": simulated_discharges,
}


def fill_inbox(discharges: list[Discharge], inbox: Path) -> None:
    """Write the discharges that are not held out into the inbox, each as a cell, with their `cells.csv`."""
    training = [discharge for discharge in discharges if not discharge.held_out]
    for name, log, *_ in training:
        table = pd.DataFrame(np.column_stack([log.time_s, log.current_a, log.voltage_v, log.temperature_c]))
        table.set_axis(COLUMNS, axis=1).dropna(axis=1, how="all").to_csv(inbox / f"{name}.csv", index=False)
    cells = [(discharge.name, discharge.nominal_capacity_ah, discharge.log.ambient_c) for discharge in training]
    pd.DataFrame(cells, columns=["cell_id", "nominal_capacity_ah", "temperature_c"]).to_csv(
        inbox / "cells.csv", index=False
    )


def _log_under_load(samples: pd.DataFrame, ambient_c: float | None) -> Log:
    """Return a log from the first sample under load to the last. `samples` has the columns of `COLUMNS`."""
    loaded = np.flatnonzero(samples.iloc[:, 1].abs() > RESTING_A)
    time_s, current_a, voltage_v, temperature_c = samples.to_numpy(float)[loaded[0] : loaded[-1] + 1].T.copy()
    charge_ah = np.cumsum(current_a * np.diff(time_s, prepend=time_s[0])) / HOUR_S
    return Log(time_s, current_a, charge_ah, voltage_v, temperature_c, ambient_c)


def _numbered_discharge(cell: str, number: int, log: Log, nominal_capacity_ah: float, cutoff_v: float) -> Discharge:
    """Return a cell's discharge of this number, with its time of cut-off. Every fourth is held out."""
    cutoff_s = next(iter(log.time_s[log.voltage_v <= cutoff_v + REACHED_WITHIN_V]), np.nan)
    is_held_out = number % HELD_OUT_EVERY == 1
    return Discharge(f"{cell}-{number}", log, nominal_capacity_ah, is_held_out, cutoff_v, cutoff_s)
