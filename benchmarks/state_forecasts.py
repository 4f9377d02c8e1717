"""Voltage, temperature and the time to cut-off on held-out discharges, beside a fitted circuit with LightGBM."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.state_homes import trained_home
from benchmarks.state_peer import AHEAD_SECONDS, Peer
from benchmarks.state_sets import SETS, Discharge, fill_inbox
from fadecast.jobs.state.whatif import current_forecaster
from fadecast.lstm.state.answer import Load, answer
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.model import Model
from fadecast.schemas.units import HOUR_S

EVERY_SECONDS = 300
# A discharge ends at its cut-off, so a late forecast needs more load: this much before the cut-off is repeated.
REPEATED_S = 1200
# State of charge is the share of a discharge's own charge that is still to come.
CHARGE_RANGES = {"": (0, 1), "_over_50": (0.5, 1), "_10_to_50": (0.1, 0.5), "_under_10": (0, 0.1)}


def forecast_figures(name: str, data: Path, work: Path) -> dict[str, float]:
    discharges = list(SETS[name](data))
    model = current_forecaster(trained_home(work / name, partial(fill_inbox, discharges))).model
    peer = Peer([discharge.log for discharge in discharges if not discharge.held_out])
    held_out = [discharge for discharge in discharges if discharge.held_out]
    samples = pd.concat(window for discharge in held_out for window in _windows(model, peer, discharge))
    low, median, high = np.array([row for discharge in held_out for row in _cutoff_misses(model, discharge)]).T
    errors = {
        f"{who}{label}": round(1000 * _rms(samples[who][samples.charge.between(*bounds)]), 1)
        for label, bounds in CHARGE_RANGES.items()
        for who in ("rmse_mv", "peer_mv")
    }
    return errors | {
        "voltage_coverage": round(samples.voltage_covered.mean(), 2),
        "rmse_k": round(_rms(samples.rmse_k), 3),
        "temperature_coverage": round(samples.temperature_covered.where(samples.rmse_k.notna()).mean(), 2),
        "cutoff_forecasts": len(median),
        "cutoff_median_error_s": round(np.median(np.abs(median))),
        "cutoff_mean_error_s": round(np.abs(median).mean()),
        "cutoff_coverage": round(np.mean((low <= 0) & (high >= 0)), 2),
    }


def _windows(model: Model, peer: Peer, discharge: Discharge) -> Iterator[pd.DataFrame]:
    """Each sample's misses, forecast every five minutes for the next ten."""
    log, kind = discharge.log, Kind(None, discharge.nominal_capacity_ah)
    for mark_s in np.arange(log.time_s[0] + EVERY_SECONDS, log.time_s[-1], EVERY_SECONDS):
        seen, stop = np.searchsorted(log.time_s, [mark_s, mark_s + AHEAD_SECONDS], "right")
        ahead, samples = log[seen:stop], np.arange(seen, stop)
        found = answer(model, kind, log[:seen], Load(ahead.time_s - log.time_s[seen - 1], ahead.current_a))
        voltage, temperature = found.voltage_v - ahead.voltage_v, found.temperature_c - ahead.temperature_c
        yield pd.DataFrame(
            {
                "charge": np.clip(1 - ahead.charge_ah / log.charge_ah.min(), 0, 1),
                "rmse_mv": voltage[1],
                "peer_mv": peer.voltage_v(log, np.full_like(samples, seen - 1), samples) - ahead.voltage_v,
                "rmse_k": temperature[1],
                "voltage_covered": (voltage[0] <= 0) & (voltage[2] >= 0),
                "temperature_covered": 1.0 * ((temperature[0] <= 0) & (temperature[2] >= 0)),
            }
        )


def _cutoff_misses(model: Model, discharge: Discharge) -> Iterator[list[float]]:
    """How late P10, P50 and P90 of the time to cut-off are, forecast every five minutes of the hour before it."""
    if np.isnan(discharge.cutoff_s):
        return
    log = discharge.log[: int(np.searchsorted(discharge.log.time_s, discharge.cutoff_s, "right"))]
    kind, again = Kind(None, discharge.nominal_capacity_ah), log.time_s > log.time_s[-1] - REPEATED_S
    load_s = np.append(log.time_s, log.time_s[again] + REPEATED_S)
    load_a = np.append(log.current_a, log.current_a[again])
    for seen in np.searchsorted(log.time_s, log.time_s[-1] - np.arange(EVERY_SECONDS, HOUR_S + 1, EVERY_SECONDS)):
        if seen:
            load, truth_s = Load(load_s[seen:] - log.time_s[seen - 1], load_a[seen:]), np.ptp(log.time_s[seen - 1 :])
            found = answer(model, kind, log[:seen], load, discharge.cutoff_v).cutoff_seconds
            yield [(load.seconds_ahead[-1] if seconds is None else seconds) - truth_s for seconds in found]


def _rms(misses: "pd.Series[float]") -> float:
    return float((misses**2).mean() ** 0.5)
