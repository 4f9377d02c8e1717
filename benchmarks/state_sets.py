"""Sets of discharges from full, each a log of its own, split into those to learn from and those held out."""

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
RESTING_A = 0.02
HELD_OUT_EVERY = 4
# CALCE's cells were cycled until they were dead. Every eighth discharge is taken, down to this share of nominal.
CALCE_EVERY, CALCE_LEAST_SOH = 8, 0.7


class Discharge(NamedTuple):
    name: str
    log: Log
    nominal_capacity_ah: float
    held_out: bool
    cutoff_v: float
    cutoff_s: float
    """When the voltage first reached the cut-off, or NaN."""


def drive_profiles(name: str, data: Path) -> Iterator[Discharge]:
    """One cell at 1 Hz. Whole profiles are held out."""
    folder = data / "dynamic" / name
    for test in pd.read_csv(folder / "tests.csv").to_dict("records"):
        log = _under_load(pd.read_parquet(folder / f"{test['test']}.parquet", columns=COLUMNS), test["temperature_c"])
        facts = ("nominal_capacity_ah", "held_out", "cutoff_volt", "first_cutoff_second")
        yield Discharge(test["test"], log, *(test[fact] for fact in facts))


def nasa(data: Path) -> Iterator[Discharge]:
    """Two cells at 2 A through their lives, with a sample every 9 to 19 s."""
    folder = data / "timeseries/nasa_pcoe"
    tests = pd.read_csv(folder / "metadata.csv").query("type == 'discharge'")
    for cell in ("B0005", "B0018"):
        names = tests[tests.battery_id == cell].filename.tolist()[::2]
        with tarfile.open(folder / f"{cell}_all.tar.gz") as archive:
            files = {Path(f.name).name: archive.extractfile(f) for f in archive if Path(f.name).name in names}
            tables = {name: pd.read_csv(file) for name, file in files.items() if file}
        for place, name in enumerate(names):
            samples = tables[name][["Time", "Current_measured", "Voltage_measured", "Temperature_measured"]]
            yield _to_cutoff(f"{cell}-{place}", place, _under_load(samples, 24), 2.0, 2.7)


def calce(data: Path) -> Iterator[Discharge]:
    """Two cells at 1C through their lives, with a sample every 30 s and no temperature."""
    for cell in ("CS2_35", "CS2_36"):
        samples = pd.read_parquet(data / f"timeseries/calce_cs2/converted/{cell}.parquet").assign(temperature=np.nan)
        cycles = samples[samples["Current(A)"] < -0.5].groupby(["source_file", "Cycle_Index"])
        columns = ["Test_Time(s)", "Current(A)", "Voltage(V)", "temperature"]
        logs = [_under_load(cycle[columns], None) for _, cycle in list(cycles)[::CALCE_EVERY]]
        whole = (log for log in logs if -log.charge_ah[-1] > CALCE_LEAST_SOH * 1.1 and log.voltage_v[-1] < 2.71)
        yield from (_to_cutoff(f"{cell}-{place}", place, log, 1.1, 2.7) for place, log in enumerate(whole))


def simulated(data: Path) -> Iterator[Discharge]:
    """Four cells that differ in capacity, under random steps of current, with a sample every 10 s."""
    for cell, health in enumerate((0.94, 0.97, 0.98, 1.0)):
        for place in range(16):
            name = f"stepped-{cell}-{place}"
            yield _to_cutoff(name, place, stepped_log(name, health), CAPACITY_AH, STEPPED_CUTOFF_V)


SETS: dict[str, Callable[[Path], Iterator[Discharge]]] = {
    **{name: partial(drive_profiles, name) for name in ("lg_hg2", "panasonic_18650pf", "calce_a123")},
    "nasa_pcoe": nasa,
    "calce_cs2": calce,
    "simulated": simulated,
}


def fill_inbox(discharges: list[Discharge], inbox: Path) -> None:
    """Writes those that are not held out, each as a cell."""
    training = [discharge for discharge in discharges if not discharge.held_out]
    for name, log, *_ in training:
        table = pd.DataFrame(np.column_stack([log.time_s, log.current_a, log.voltage_v, log.temperature_c]))
        table.set_axis(COLUMNS, axis=1).dropna(axis=1, how="all").to_csv(inbox / f"{name}.csv", index=False)
    cells = [(discharge.name, discharge.nominal_capacity_ah, discharge.log.ambient_c) for discharge in training]
    pd.DataFrame(cells, columns=["cell_id", "nominal_capacity_ah", "temperature_c"]).to_csv(
        inbox / "cells.csv", index=False
    )


def _under_load(samples: pd.DataFrame, ambient_c: float | None) -> Log:
    """The samples from the first under load to the last. The columns are in the order of `COLUMNS`."""
    loaded = np.flatnonzero(samples.iloc[:, 1].abs() > RESTING_A)
    time_s, current_a, voltage_v, temperature_c = samples.to_numpy(float)[loaded[0] : loaded[-1] + 1].T.copy()
    charge_ah = np.cumsum(current_a * np.diff(time_s, prepend=time_s[0])) / HOUR_S
    return Log(time_s, current_a, charge_ah, voltage_v, temperature_c, ambient_c)


def _to_cutoff(name: str, place: int, log: Log, nominal_capacity_ah: float, cutoff_v: float) -> Discharge:
    cutoff_s = next(iter(log.time_s[log.voltage_v <= cutoff_v + 0.001]), np.nan)
    return Discharge(name, log, nominal_capacity_ah, place % HELD_OUT_EVERY == 1, cutoff_v, cutoff_s)
