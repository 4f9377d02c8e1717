"""One cell's forecast under a load: voltage, temperature, charge left, time to cut-off, and what is in doubt."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.state.circuit import KNEE_SLOPE_V, Circuit, Kind
from fadecast.lstm.state.log import NEAR_CUTOFF_V, Log
from fadecast.lstm.state.model import Forecast, Model
from fadecast.lstm.state.windows import HORIZON_S, CircuitForecast, Origins
from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import HOUR_S

# A load is followed at least this finely, so that a cut-off between two of its rows is found.
FINEST_PITCH_S = 10
# A cycler stops or holds the voltage at the cut-off, so logs, and forecasts learnt from them, hardly go below it.
CUTOFF_WITHIN_V = 0.015
# In `tolerance_v`: P10 of the time to cut-off allows for a slightly smaller cell, and P90 for a larger one.
CAPACITY_ALLOWANCES = np.array([[-1], [0], [1 / 3]])
# The knee begins this far above the cut-off, once the voltage falls steeply.
KNEE_V = 0.5
KNEE_SHIFTS = np.linspace(-0.15, 0.15, 121)
# What lies this little outside the training logs is not worth a warning.
CURRENT_MARGIN, TEMPERATURE_MARGIN_K, VOLTAGE_MARGIN_V, DEPTH_MARGIN = 0.15, 5, 0.1, 0.05
# The circuit then errs by about 0.1 V.
LARGEST_MISFIT = 4.0
ROUTINE_PITCH_S = 60
# A moment is like the present if the current was alike at these times before it, and the voltage too.
ROUTINE_MATCHED_S = -np.array([0.0, 60, 180, 420, 900, 1800])
# A difference of this much counts as one of the largest current.
ROUTINE_VOLTAGE_V = 0.25


class Load(NamedTuple):
    """Each current has flowed since the row before."""

    seconds_ahead: Reals
    current_a: Reals


class Answer(NamedTuple):
    """Arrays have a value for each row of the load, or P10, P50 and P90 of it."""

    voltage_v: Reals
    temperature_c: Reals
    charge_left_ah: Reals
    cutoff_v: float
    cutoff_seconds: list[float | None]
    """None if the load ends first."""
    caution: NDArray[np.object_]


def answer(model: Model, kind: Kind, log: Log, load: Load, cutoff_v: float | None = None) -> Answer:
    """The forecast from the log's last sample."""
    circuit = model.circuit_for(kind, log)
    seconds, asked = _refined(load.seconds_ahead)
    current_a = load.current_a[np.searchsorted(load.seconds_ahead, seconds)]
    origins = Origins(circuit, log.followed_by(seconds, current_a), np.array([len(log) - 1]))
    forecast = model.forecast(origins, len(log) + np.arange(len(seconds))[None])
    cutoff_v = cutoff_v or _usual_cutoff(circuit, log)
    depth_left = np.maximum(circuit.empty_depth - forecast.plain.depth[0], 0)
    return Answer(
        forecast.voltage_v[:, 0, asked],
        forecast.temperature_c[:, 0, asked],
        depth_left[asked] / origins.condition.depth_per_ah[0],
        cutoff_v,
        _cutoff_seconds(origins, forecast, Load(seconds, current_a), cutoff_v),
        _cautions(origins, forecast, current_a)[asked],
    )


def routine(log: Log) -> Load:
    """The hour that followed the earlier moment most like the present. A short log carries on at its mean current."""
    seconds = np.arange(ROUTINE_PITCH_S, HORIZON_S + 1, ROUTINE_PITCH_S, dtype=float)
    earlier = np.flatnonzero(log.time_s + HORIZON_S <= log.time_s[-1])[::-1]
    if not len(earlier):
        mean_a = HOUR_S * (log.charge_ah[-1] - log.charge_ah[0]) / max(log.time_s[-1] - log.time_s[0], 1)
        return Load(seconds, np.full(len(seconds), mean_a))
    moments = np.append(earlier, len(log) - 1)
    before = np.searchsorted(log.time_s, log.time_s[moments, None] + ROUTINE_MATCHED_S)
    loads = log.mean_current_a[before] / max(np.abs(log.current_a).max(), 1e-9)
    traits = np.column_stack([loads, log.voltage_v[moments] / ROUTINE_VOLTAGE_V])
    alike = earlier[np.argmin(np.abs(traits[:-1] - traits[-1]).sum(axis=1))]
    charge_ah = np.interp(log.time_s[alike] + np.append(0, seconds), log.time_s, log.charge_ah)
    return Load(seconds, np.diff(charge_ah) * HOUR_S / ROUTINE_PITCH_S)


def is_unseen_current(circuit: Circuit, current_a: Reals) -> NDArray[np.bool_]:
    low, high = circuit.seen_current_a
    margin = CURRENT_MARGIN * max(-low, high)
    return (current_a < low - margin) | (current_a > high + margin)


def _refined(seconds_ahead: Reals) -> tuple[Reals, NDArray[np.intp]]:
    """These times with more between those that lie far apart, and the places of the given ones among them."""
    grid = np.arange(FINEST_PITCH_S, seconds_ahead[-1], FINEST_PITCH_S)
    is_needed = np.diff(seconds_ahead, prepend=0)[np.searchsorted(seconds_ahead, grid)] > FINEST_PITCH_S
    seconds = np.union1d(seconds_ahead, grid[is_needed])
    return seconds, np.searchsorted(seconds, seconds_ahead)


def _cutoff_seconds(origins: Origins, forecast: Forecast, load: Load, cutoff_v: float) -> list[float | None]:
    """Returns when P10, P50 and P90 reach the cut-off."""
    voltage_v = np.minimum(forecast.voltage_v[:, 0], _down_the_knee(origins, forecast, load, cutoff_v))
    voltage_v += CAPACITY_ALLOWANCES * forecast.plain.tolerance_v[0]
    is_reached = (np.maximum.accumulate(voltage_v) <= cutoff_v + CUTOFF_WITHIN_V) & (load.current_a < 0)
    return [float(load.seconds_ahead[own.argmax()]) if own.any() else None for own in is_reached]


def _down_the_knee(origins: Origins, forecast: Forecast, load: Load, cutoff_v: float) -> Reals:
    """[3, samples]: each quantile, carried on along the circuit's curve from where the voltage begins to fall away.

    Logs end at the cut-off, so the network learns the voltage of cells that are still going, which never gets there.
    """
    quantiles, plain = forecast.voltage_v[:, 0], forecast.plain
    samples = origins.places[:, None] + 1 + np.arange(len(load.current_a))
    is_falling = (quantiles[1] < cutoff_v + KNEE_V) & (plain.slope_v[0] < -KNEE_SLOPE_V) & (load.current_a < 0)
    if not is_falling.any():
        return quantiles
    knee = int(is_falling.argmax())
    at_knee = CircuitForecast(*(values[:, knee : knee + 1] for values in plain))
    curve_v = origins.free_voltage_v(samples[:, knee : knee + 1], at_knee, KNEE_SHIFTS)[0, 0]
    shifts = np.interp(-quantiles[:, knee], -np.minimum.accumulate(curve_v), KNEE_SHIFTS)
    return np.where(np.arange(samples.size) < knee, quantiles, origins.free_voltage_v(samples, plain, shifts)[0].T)


def _usual_cutoff(circuit: Circuit, log: Log) -> float:
    """Where this cell's own finished discharges end, if they come near its kind's cut-off."""
    ends = log.lowest_voltage_v[:-1]
    ends = ends[ends < circuit.cutoff_v + NEAR_CUTOFF_V]
    return round(max(float(np.median(ends)), circuit.seen_voltage_v.low) if len(ends) else circuit.cutoff_v, 3)


def _cautions(origins: Origins, forecast: Forecast, current_a: Reals) -> NDArray[np.object_]:
    """The first doubt that has arisen by each moment, or None."""
    circuit, plain = origins.circuit, forecast.plain
    coldest, hottest = circuit.seen_temperature_c
    lowest, highest = circuit.seen_voltage_v
    temperature_c, depth = plain.temperature_c[0], plain.depth[0]
    is_past_limits = np.abs(plain.free_voltage_v - plain.voltage_v)[0] > VOLTAGE_MARGIN_V
    is_past_limits |= (depth < -DEPTH_MARGIN) | (depth > circuit.empty_depth + DEPTH_MARGIN)
    doubts = {
        "The cell's logs fit no kind of cell that the model has seen.": origins.condition.misfit > LARGEST_MISFIT,
        "The current is beyond the {:.3g} to {:.3g} A that the model has seen.".format(*circuit.seen_current_a): (
            is_unseen_current(circuit, current_a)
        ),
        f"The temperature is beyond the {coldest:.0f} to {hottest:.0f} °C that the model has seen.": (
            (temperature_c < coldest - TEMPERATURE_MARGIN_K) | (temperature_c > hottest + TEMPERATURE_MARGIN_K)
        ),
        f"The load drives the cell past the {lowest:.2f} to {highest:.2f} V that the model has seen.": is_past_limits,
        "The model is tested for only an hour ahead.": plain.seconds_ahead[0] > HORIZON_S,
    }
    cautions = np.full(len(current_a), None, object)
    for text, arises in reversed(doubts.items()):
        cautions[np.logical_or.accumulate(np.broadcast_to(arises, current_a.shape))] = text
    return cautions
