"""Faults injected into NASA's and CALCE's logs. Every episode in the logs as published counts as a false alarm."""

import shutil
import tarfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.state_homes import Figures, trained_home
from fadecast.jobs.lake import Lake
from fadecast.jobs.state.findings import without_repeats
from fadecast.jobs.state.fleet import Fleet
from fadecast.jobs.state.stretches import latest, read_logs
from fadecast.jobs.state.whatif import current_forecaster
from fadecast.lstm.state.anomalies import TEMPERATURE, VOLTAGE
from fadecast.lstm.state.log import Log
from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import HOUR_S

NASA_CELLS, CALCE_CELLS = ("B0005", "B0018", "B0047"), ("CS2_35", "CS2_36")
NOMINAL_AH = dict.fromkeys(NASA_CELLS, 2.0) | dict.fromkeys(CALCE_CELLS, 1.1)
CAUGHT_WITHIN_S = 6 * HOUR_S
# A pause longer than this is not time on test.
LONGEST_PAUSE_S = 6 * HOUR_S


def loose_contact(log: Log, since_s: Reals, capacity_ah: float) -> Log:
    """A resistance that drops 0.15 V at 1C."""
    return replace(log, voltage_v=log.voltage_v + (since_s > 0) * 0.15 * log.current_a / capacity_ah)


def self_discharge(log: Log, since_s: Reals, capacity_ah: float) -> Log:
    """A short draws C/5, so the cycler records that much more current than the cell has taken."""
    leak_a = (since_s > 0) * capacity_ah / 5
    leaked_ah = np.cumsum(leak_a * np.minimum(log.interval_s, 600)) / HOUR_S
    return replace(log, current_a=log.current_a + leak_a, charge_ah=log.charge_ah + leaked_ah)


def warming(kelvins: float, seconds: float, log: Log, since_s: Reals, capacity_ah: float) -> Log:
    return replace(log, temperature_c=log.temperature_c + kelvins * (1 - np.exp(-since_s / seconds)))


FAULTS: dict[str, tuple[str, Callable[[Log, Reals, float], Log]]] = {
    "loose contact": (VOLTAGE, loose_contact),
    "self-discharge": (VOLTAGE, self_discharge),
    "heating": (TEMPERATURE, partial(warming, 8, 300)),
    "failed chamber": (TEMPERATURE, partial(warming, 15, 1800)),
}


def anomaly_figures(data: Path, work: Path) -> Figures:
    """Each stretch but a cell's first gets each fault once, from a random sample on."""
    settings = trained_home(work / "cycling", partial(_fill_inbox, data / "timeseries"))
    forecaster, fleet = current_forecaster(settings), Fleet.of(Lake.of(settings).snapshot())
    random, caught, false_alarms, days = np.random.default_rng(0), defaultdict(list), [], 0.0
    for own in fleet.stretches.values():
        starts = {latest(own[: place + 1]): stretch.start_s for place, stretch in enumerate(own)}
        for stretch, log in read_logs(fleet.measurements, starts):
            is_new = log.time_s >= starts[stretch]
            false_alarms += [row for row, _ in forecaster.anomalies(stretch, log, starts[stretch])]
            days += log.interval_s[is_new & (log.interval_s < LONGEST_PAUSE_S)].sum() / (24 * HOUR_S)
            onsets = log.time_s[is_new & (log.time_s < log.time_s[-1] - CAUGHT_WITHIN_S)]
            for name, (measure, inject) in FAULTS.items():
                if is_new.all() or not len(onsets) or (measure == TEMPERATURE and np.isnan(log.temperature_c).all()):
                    continue
                onset_s = random.choice(onsets)
                until = log[: int(np.searchsorted(log.time_s, onset_s + CAUGHT_WITHIN_S))]
                faulty = inject(until, np.maximum(until.time_s - onset_s, 0), NOMINAL_AH[stretch.cell_id])
                caught[name].append(
                    any(row["measure"] == measure for row, _ in forecaster.anomalies(stretch, faulty, onset_s))
                )
    caught["all"] = [outcome for outcomes in caught.values() for outcome in outcomes]
    alarms = len(without_repeats(false_alarms, []))
    figures: Figures = {
        name: {"cases": len(own), "per_100": round(100 * sum(own) / len(own))} for name, own in caught.items()
    }
    return {**figures, "false alarms, in cell-days": {"cases": round(days), "per_100": round(100 * alarms / days, 1)}}


def _fill_inbox(timeseries: Path, inbox: Path) -> None:
    for cell in NASA_CELLS:
        with tarfile.open(timeseries / f"nasa_pcoe/{cell}_all.tar.gz") as archive:
            archive.extractall(inbox / "nasa", filter="data")
    shutil.copyfile(timeseries / "nasa_pcoe/metadata.csv", inbox / "nasa/metadata.csv")
    for cell in CALCE_CELLS:
        shutil.copyfile(timeseries / f"calce_cs2/converted/{cell}.parquet", inbox / f"{cell}.parquet")
    rows = (f"{cell},{capacity_ah}\n" for cell, capacity_ah in NOMINAL_AH.items())
    (inbox / "cells.csv").write_text("cell_id,nominal_capacity_ah\n" + "".join(rows))
