"""Scores voltage, temperature and the time to cut-off on held-out discharges, beside a fitted circuit with LightGBM."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.state_homes import prepare_home
from benchmarks.state_peer import HORIZON_S, CircuitWithTrees
from benchmarks.state_sets import SETS, Discharge, fill_inbox
from fadecast.jobs.state.whatif import current_forecaster
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.load_forecast import Load, forecast_load
from fadecast.lstm.state.model import StateModel
from fadecast.schemas.units import HOUR_S

ORIGIN_INTERVAL_S = 300
# A discharge ends at its cut-off, so a late forecast needs more load: this much before the cut-off is repeated.
REPEATED_S = 1200
# By the suffix of their figures. State of charge is the share of a discharge's charge that is still to come.
CHARGE_RANGES = {"": (0, 1), "_over_50": (0.5, 1), "_10_to_50": (0.1, 0.5), "_under_10": (0, 0.1)}


def forecast_figures(name: str, data: Path, work: Path) -> dict[str, float]:
    """Train on the named set in a home under `work`, and return the errors and coverages on its held-out discharges."""
    discharges = list(SETS[name](data))
    model = current_forecaster(prepare_home(work / name, partial(fill_inbox, discharges))).model
    peer = CircuitWithTrees([discharge.log for discharge in discharges if not discharge.held_out])
    held_out = [discharge for discharge in discharges if discharge.held_out]

    samples = pd.concat(window for discharge in held_out for window in _window_errors(model, peer, discharge))
    figures = {}
    for suffix, bounds in CHARGE_RANGES.items():
        in_range = samples[samples.state_of_charge.between(*bounds)]
        figures[f"rmse_mv{suffix}"] = round(1000 * _root_mean_square(in_range.error_v), 1)
        figures[f"peer_mv{suffix}"] = round(1000 * _root_mean_square(in_range.peer_error_v), 1)
    with_temperature = samples[samples.error_k.notna()]
    cutoff_errors_s = [row for discharge in held_out for row in _cutoff_errors(model, discharge)]
    low_s, median_s, high_s = np.array(cutoff_errors_s).T
    return figures | {
        "voltage_coverage": round(samples.voltage_covered.mean(), 2),
        "rmse_k": round(_root_mean_square(with_temperature.error_k), 3),
        "temperature_coverage": round(with_temperature.temperature_covered.mean(), 2),
        "cutoff_forecasts": len(median_s),
        "cutoff_median_error_s": round(np.median(np.abs(median_s))),
        "cutoff_mean_error_s": round(np.abs(median_s).mean()),
        "cutoff_coverage": round(np.mean((low_s <= 0) & (high_s >= 0)), 2),
    }


def _window_errors(model: StateModel, peer: CircuitWithTrees, discharge: Discharge) -> Iterator[pd.DataFrame]:
    """Forecast ten minutes ahead from every fifth minute, and yield each forecast's errors, with a row per sample."""
    log = discharge.log
    kind = Kind(None, discharge.nominal_capacity_ah)
    for origin_s in np.arange(log.time_s[0] + ORIGIN_INTERVAL_S, log.time_s[-1], ORIGIN_INTERVAL_S):
        start, stop = np.searchsorted(log.time_s, [origin_s, origin_s + HORIZON_S], "right")
        past, future = log[:start], log[start:stop]
        forecast = forecast_load(model, kind, past, Load(future.time_s - past.time_s[-1], future.current_a))
        low_v, median_v, high_v = forecast.voltage_v - future.voltage_v
        low_k, median_k, high_k = forecast.temperature_c - future.temperature_c
        peer_v = peer.forecast_voltage_v(log, np.full(len(future), start - 1), np.arange(start, stop))
        yield pd.DataFrame(
            {
                "state_of_charge": np.clip(1 - future.charge_ah / log.charge_ah.min(), 0, 1),
                "error_v": median_v,
                "peer_error_v": peer_v - future.voltage_v,
                "error_k": median_k,
                "voltage_covered": (low_v <= 0) & (high_v >= 0),
                "temperature_covered": (low_k <= 0) & (high_k >= 0),
            }
        )


def _cutoff_errors(model: StateModel, discharge: Discharge) -> Iterator[list[float]]:
    """Yield how many seconds late P10, P50 and P90 of the cut-off are, forecast every five minutes of its last hour.

    A quantile that does not reach the cut-off counts as reaching it at the end of the load.
    """
    if np.isnan(discharge.cutoff_s):
        return
    log = discharge.log[: int(np.searchsorted(discharge.log.time_s, discharge.cutoff_s, "right"))]
    kind = Kind(None, discharge.nominal_capacity_ah)
    cutoff_s = log.time_s[-1]
    is_repeated = log.time_s > cutoff_s - REPEATED_S
    load_time_s = np.append(log.time_s, log.time_s[is_repeated] + REPEATED_S)
    load_current_a = np.append(log.current_a, log.current_a[is_repeated])
    lead_times_s = np.arange(ORIGIN_INTERVAL_S, HOUR_S + 1, ORIGIN_INTERVAL_S)
    for start in np.searchsorted(log.time_s, cutoff_s - lead_times_s):
        if start == 0:
            continue
        origin_s = log.time_s[start - 1]
        load = Load(load_time_s[start:] - origin_s, load_current_a[start:])
        quantiles_s = forecast_load(model, kind, log[:start], load, discharge.cutoff_v).cutoff_seconds
        reached_s = [load.seconds_ahead[-1] if seconds is None else seconds for seconds in quantiles_s]
        yield [seconds - (cutoff_s - origin_s) for seconds in reached_s]


def _root_mean_square(errors: "pd.Series[float]") -> float:
    """Return the root mean square of the errors, which is NaN if there are none."""
    return float((errors**2).mean() ** 0.5)
