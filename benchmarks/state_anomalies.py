"""Injects faults into NASA's and CALCE's logs, and counts those that are caught.

Every anomaly that is found in the unaltered logs counts as a false alarm. Logs are searched in stretches, which are
spans of at most three days of one cell's log.
"""

import shutil
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.state_homes import prepare_home
from benchmarks.state_sets import CALCE_NOMINAL_AH, NASA_NOMINAL_AH
from fadecast.jobs.lake import Lake
from fadecast.jobs.state.anomaly_records import merge_repeats
from fadecast.jobs.state.fleet import LoggedFleet
from fadecast.jobs.state.forecaster import StateForecaster
from fadecast.jobs.state.stretches import Stretch, join_last_two, read_logs
from fadecast.jobs.state.whatif import current_forecaster
from fadecast.lstm.state.anomalies import TEMPERATURE, VOLTAGE
from fadecast.lstm.state.log import Log
from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import DAY_S, HOUR_S

NASA_CELLS = ("B0005", "B0018", "B0047")
CALCE_CELLS = ("CS2_35", "CS2_36")
NOMINAL_AH = dict.fromkeys(NASA_CELLS, NASA_NOMINAL_AH) | dict.fromkeys(CALCE_CELLS, CALCE_NOMINAL_AH)
CAUGHT_WITHIN_S = 6 * HOUR_S
# A pause longer than this is not time on test.
MAX_PAUSE_S = 6 * HOUR_S
LOOSE_CONTACT_V_AT_1C = 0.15
SHORT_C_RATE = 0.2
# The cycler records nothing in a pause, so no more than this much of one adds to the charge that it counts.
MAX_LEAK_INTERVAL_S = 600


class InjectedFault(NamedTuple):
    """A fault that can be added to a log, and the signal, voltage or temperature, in which it should be detected."""

    measure: str
    inject: Callable[[Log, Reals, float], Log]
    """Takes a log, each sample's time since the onset (0 before it), and the cell's capacity."""


def add_loose_contact(log: Log, since_onset_s: Reals, capacity_ah: float) -> Log:
    """Return the log with a resistance added from the onset on, which drops 0.15 V at 1C."""
    drop_v = (since_onset_s > 0) * LOOSE_CONTACT_V_AT_1C * log.current_a / capacity_ah
    return replace(log, voltage_v=log.voltage_v + drop_v)


def add_short(log: Log, since_onset_s: Reals, capacity_ah: float) -> Log:
    """Return the log with a short that draws C/5 from the onset on, which the cycler records as more current."""
    leak_a = (since_onset_s > 0) * SHORT_C_RATE * capacity_ah
    leaked_ah = np.cumsum(leak_a * np.minimum(log.interval_s, MAX_LEAK_INTERVAL_S)) / HOUR_S
    return replace(log, current_a=log.current_a + leak_a, charge_ah=log.charge_ah + leaked_ah)


def add_warming(log: Log, since_onset_s: Reals, capacity_ah: float, *, rise_k: float, time_constant_s: float) -> Log:
    """Return the log with its temperature rising by `rise_k` from the onset on, with this time constant."""
    return replace(log, temperature_c=log.temperature_c + rise_k * (1 - np.exp(-since_onset_s / time_constant_s)))


FAULTS = {
    "loose contact": InjectedFault(VOLTAGE, add_loose_contact),
    "self-discharge": InjectedFault(VOLTAGE, add_short),
    "heating": InjectedFault(TEMPERATURE, partial(add_warming, rise_k=8, time_constant_s=300)),
    "failed chamber": InjectedFault(TEMPERATURE, partial(add_warming, rise_k=15, time_constant_s=1800)),
}


def anomaly_figures(data: Path, work: Path) -> dict[str, dict[str, float]]:
    """Return for each fault how often it was injected ("cases") and the percentage that was caught ("per_100").

    Each fault is injected once into each stretch but a cell's first, starting at a random sample. In the last entry,
    "cases" is the cell-days searched, and "per_100" is the false alarms per 100 cell-days.
    """
    settings = prepare_home(work / "cycling", partial(_fill_inbox, data / "timeseries"))
    forecaster = current_forecaster(settings)
    random = np.random.default_rng(0)
    outcomes = defaultdict(list)
    false_alarms = []
    cell_days = 0.0
    for stretch, log, since_s in _read_with_history(LoggedFleet.from_lake(Lake.of(settings).snapshot())):
        is_new = log.time_s >= since_s
        false_alarms += [anomaly.row for anomaly in forecaster.find_anomalies(stretch, log, since_s)]
        cell_days += log.interval_s[is_new & (log.interval_s < MAX_PAUSE_S)].sum() / DAY_S
        onsets_s = log.time_s[is_new & (log.time_s < log.time_s[-1] - CAUGHT_WITHIN_S)]
        if is_new.all() or not len(onsets_s):
            continue
        has_temperature = np.isfinite(log.temperature_c).any()
        for name, fault in FAULTS.items():
            if fault.measure == VOLTAGE or has_temperature:
                outcomes[name].append(_is_caught(forecaster, stretch, log, fault, random.choice(onsets_s)))
    outcomes["all"] = [is_caught for of_fault in outcomes.values() for is_caught in of_fault]
    figures: dict[str, dict[str, float]] = {
        name: {"cases": len(caught), "per_100": round(100 * sum(caught) / len(caught))}
        for name, caught in outcomes.items()
    }
    alarms = len(merge_repeats(false_alarms, []))
    figures["false alarms, in cell-days"] = {"cases": round(cell_days), "per_100": round(100 * alarms / cell_days, 1)}
    return figures


def _read_with_history(fleet: LoggedFleet) -> Iterator[tuple[Stretch, Log, float]]:
    """Yield every stretch with the one before it prefixed as history.

    Each item is the joined stretch, its log, and the time in seconds at which the history ends.
    """
    for stretches in fleet.stretches.values():
        starts_s = {join_last_two(stretches[: index + 1]): stretch.start_s for index, stretch in enumerate(stretches)}
        for joined, log in read_logs(fleet.measurements, starts_s):
            yield joined, log, starts_s[joined]


def _is_caught(forecaster: StateForecaster, stretch: Stretch, log: Log, fault: InjectedFault, onset_s: float) -> bool:
    """Inject the fault at `onset_s`, and return whether it is detected within six hours.

    Only an anomaly in the signal that the fault should show in, voltage or temperature, counts.
    """
    until_deadline = log[: int(np.searchsorted(log.time_s, onset_s + CAUGHT_WITHIN_S))]
    since_onset_s = np.maximum(until_deadline.time_s - onset_s, 0)
    faulty = fault.inject(until_deadline, since_onset_s, NOMINAL_AH[stretch.cell_id])
    anomalies = forecaster.find_anomalies(stretch, faulty, onset_s)
    return any(anomaly.row["measure"] == fault.measure for anomaly in anomalies)


def _fill_inbox(timeseries: Path, inbox: Path) -> None:
    """Copy the five cells' logs, as published, from the folder `timeseries` into the inbox, with a `cells.csv`."""
    for cell in NASA_CELLS:
        with tarfile.open(timeseries / f"nasa_pcoe/{cell}_all.tar.gz") as archive:
            archive.extractall(inbox / "nasa", filter="data")
    shutil.copyfile(timeseries / "nasa_pcoe/metadata.csv", inbox / "nasa/metadata.csv")
    for cell in CALCE_CELLS:
        shutil.copyfile(timeseries / f"calce_cs2/converted/{cell}.parquet", inbox / f"{cell}.parquet")
    rows = (f"{cell},{capacity_ah}\n" for cell, capacity_ah in NOMINAL_AH.items())
    (inbox / "cells.csv").write_text("cell_id,nominal_capacity_ah\n" + "".join(rows))
