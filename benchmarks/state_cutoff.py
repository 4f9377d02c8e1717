"""The time to cut-off on held-out drive profiles, forecast every five minutes of the hour before it."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.state_homes import Figures, trained_home
from fadecast.jobs.state.whatif import current_forecaster
from fadecast.lstm.state.answer import Load, answer
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.log import HOUR_S, Log

AHEAD_S = range(300, HOUR_S + 1, 300)
# A test ends soon after its cut-off, so a late forecast needs more load: this much before the cut-off is repeated.
REPEATED_S = 1200
RESTING_A = 0.02


def cutoff_figures(data: Path, work: Path) -> Figures:
    return {folder.name: _of_set(folder, work) for folder in sorted((data / "dynamic").iterdir())}


def _of_set(folder: Path, work: Path) -> dict[str, float]:
    tests = pd.read_csv(folder / "tests.csv", index_col="test")
    model = current_forecaster(trained_home(work / folder.name, partial(_fill_inbox, folder, tests))).model
    errors, covered = [], []
    for name, test in tests[tests.held_out & tests.first_cutoff_second.notna()].iterrows():
        samples = _under_load(folder, str(name))
        samples = samples[samples.test_time_second <= test.first_cutoff_second]
        time_s, current_a, voltage_v, temperature_c = samples.to_numpy(float).T
        charge_ah = np.cumsum(current_a * np.diff(time_s, prepend=time_s[0])) / HOUR_S
        log = Log(time_s, current_a, charge_ah, voltage_v, temperature_c, test.temperature_c)
        again = time_s > time_s[-1] - REPEATED_S
        load_s, load_a = np.append(time_s, time_s[again] + REPEATED_S), np.append(current_a, current_a[again])
        for seen in (int(np.searchsorted(time_s, time_s[-1] - ahead_s)) for ahead_s in AHEAD_S):
            if seen:
                load, truth_s = Load(load_s[seen:] - time_s[seen - 1], load_a[seen:]), time_s[-1] - time_s[seen - 1]
                found = answer(model, Kind(None, test.nominal_capacity_ah), log[:seen], load, test.cutoff_volt)
                low, median, high = (load.seconds_ahead[-1] if s is None else s for s in found.cutoff_seconds)
                errors.append(abs(median - truth_s))
                covered.append(low <= truth_s <= high)
    return {
        "forecasts": len(errors),
        "median_error_s": round(float(np.median(errors))),
        "mean_error_s": round(float(np.mean(errors))),
        "coverage": round(float(np.mean(covered)), 2),
    }


def _under_load(folder: Path, test: str) -> pd.DataFrame:
    columns = ["test_time_second", "current_ampere", "voltage_volt", "temperature_celsius"]
    samples = pd.read_parquet(folder / f"{test}.parquet", columns=columns)
    loaded = np.flatnonzero(samples.current_ampere.abs() > RESTING_A)
    return samples.iloc[loaded[0] : loaded[-1] + 1]


def _fill_inbox(folder: Path, tests: pd.DataFrame, inbox: Path) -> None:
    training = tests[~tests.held_out]
    for test in training.index:
        _under_load(folder, test).to_csv(inbox / f"{test}.csv", index=False)
    training[["nominal_capacity_ah", "temperature_c"]].rename_axis("cell_id").to_csv(inbox / "cells.csv")
