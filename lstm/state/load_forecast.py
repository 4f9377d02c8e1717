"""One cell's forecast under a load: voltage, temperature, charge left, time to cut-off, and cautions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.state.circuit import KNEE_SLOPE_V, Circuit, Kind
from fadecast.lstm.state.log import NEAR_CUTOFF_V, Log
from fadecast.lstm.state.model import StateForecast, StateModel
from fadecast.lstm.state.windows import HORIZON_S, CircuitForecast, WindowBatch
from fadecast.schemas.arrays import Booleans, Integers, Reals
from fadecast.schemas.units import HOUR_S

# A load is followed at least this finely, so that a cut-off between two of its rows is found.
MAX_TIME_STEP_S = 10
# A cycler stops or holds the voltage at the cut-off, so logs, and forecasts learnt from them, hardly go below it.
CUTOFF_WITHIN_V = 0.015
# P10 of the time to cut-off allows for a cell that is 3 % smaller, and P90 for one that is 1 % larger. The unit is
# `CircuitForecast.tolerance_v`, the change of voltage that 3 % of capacity makes.
CAPACITY_ALLOWANCES = np.array([[-1], [0], [1 / 3]])
# The knee begins this far above the cut-off, once the voltage falls steeply.
KNEE_HEIGHT_V = 0.5
# The shifts of depth among which each quantile is located on the circuit's curve at the knee.
KNEE_SHIFTS = np.linspace(-0.15, 0.15, 121)

# What lies this little outside the training logs is not worth a caution. The first is a share of the largest current.
CURRENT_MARGIN = 0.15
TEMPERATURE_MARGIN_K = 5
VOLTAGE_MARGIN_V = 0.1
DEPTH_MARGIN = 0.05
# At this misfit of the observer, the circuit errs by about 0.1 V.
MAX_MISFIT = 4.0

ROUTINE_TIME_STEP_S = 60
# A moment is like the present if the current was alike at these times before it, and the voltage too.
ROUTINE_MATCHED_S = -np.array([0.0, 60, 180, 420, 900, 1800])
# A difference of this much in voltage counts as much as one of the log's largest current.
ROUTINE_VOLTAGE_V = 0.25


class Load(NamedTuple):
    """A current that is planned for a cell. Both arrays are [rows]."""

    seconds_ahead: Reals
    """From the cell's last sample, increasing."""
    current_a: Reals
    """Positive charges. Each current has flowed since the row before."""


class LoadForecast(NamedTuple):
    """The forecast for each row of a load."""

    voltage_v: Reals
    """[3, rows]: P10, P50 and P90."""
    temperature_c: Reals
    """[3, rows], and NaN if the log's last sample has no temperature."""
    charge_left_ah: Reals
    """[rows]: the charge until the deepest discharge that the cell's kind has logged."""
    cutoff_v: float
    """The voltage at which a discharge is taken to end."""
    cutoff_seconds: list[float | None]
    """P10, P50 and P90 of the time until `cutoff_v`. None if the load ends first."""
    caution: NDArray[np.object_]
    """[rows]: a sentence that says why the row may be unreliable, or None."""


def forecast_load(model: StateModel, kind: Kind, log: Log, load: Load, cutoff_v: float | None = None) -> LoadForecast:
    """Return the forecast under `load`, from the log's last sample on.

    Without `cutoff_v`, the cut-off is the voltage at which the cell's discharges usually end.
    """
    circuit = model.circuit_for(kind, log)
    fine_load, asked_rows = _subdivide(load)
    batch = WindowBatch(circuit, log.followed_by(*fine_load), np.array([len(log) - 1]))
    samples = len(log) + np.arange(len(fine_load.current_a))[None]  # [1, rows of the fine load]
    forecast = model.forecast(batch, samples)
    cutoff_v = cutoff_v or _usual_cutoff_v(circuit, log)
    depth_left = np.maximum(circuit.empty_depth - forecast.baseline.depth[0], 0)
    extended_v = _extend_down_the_knee(batch, samples, forecast, cutoff_v)
    return LoadForecast(
        voltage_v=forecast.voltage_v[:, 0, asked_rows],
        temperature_c=forecast.temperature_c[:, 0, asked_rows],
        charge_left_ah=depth_left[asked_rows] / batch.condition.depth_per_ah[0],
        cutoff_v=cutoff_v,
        cutoff_seconds=_seconds_to_cutoff(forecast, extended_v, fine_load, cutoff_v),
        caution=_cautions(batch, forecast.baseline, fine_load.current_a)[asked_rows],
    )


def routine_load(log: Log) -> Load:
    """Return the load that a cell will probably get next: the hour that followed the past moment most like the present.

    A log of less than an hour carries on at its mean current.
    """
    seconds_ahead = np.arange(ROUTINE_TIME_STEP_S, HORIZON_S + 1, ROUTINE_TIME_STEP_S, dtype=float)
    candidates = np.flatnonzero(log.time_s + HORIZON_S <= log.time_s[-1])[::-1]  # The latest wins a tie.
    if not len(candidates):
        mean_a = HOUR_S * (log.charge_ah[-1] - log.charge_ah[0]) / max(log.time_s[-1] - log.time_s[0], 1)
        return Load(seconds_ahead, np.full(len(seconds_ahead), mean_a))
    moments = np.append(candidates, len(log) - 1)
    samples_before = np.searchsorted(log.time_s, log.time_s[moments, None] + ROUTINE_MATCHED_S)
    relative_currents = log.mean_current_a[samples_before] / max(np.abs(log.current_a).max(), 1e-9)
    features = np.column_stack([relative_currents, log.voltage_v[moments] / ROUTINE_VOLTAGE_V])
    distance_to_present = np.abs(features[:-1] - features[-1]).sum(axis=1)
    most_similar = candidates[np.argmin(distance_to_present)]
    charge_ah = np.interp(log.time_s[most_similar] + np.append(0, seconds_ahead), log.time_s, log.charge_ah)
    return Load(seconds_ahead, np.diff(charge_ah) * HOUR_S / ROUTINE_TIME_STEP_S)


def is_current_out_of_range(circuit: Circuit, current_a: Reals) -> Booleans:
    """Return whether each current lies well outside the range of the circuit's training logs."""
    low_a, high_a = circuit.seen_current_a
    margin_a = CURRENT_MARGIN * max(-low_a, high_a)
    return (current_a < low_a - margin_a) | (current_a > high_a + margin_a)


def _subdivide(load: Load) -> tuple[Load, Integers]:
    """Return the load with rows added wherever two lie over 10 s apart, and the indices of its original rows."""
    grid_s = np.arange(MAX_TIME_STEP_S, load.seconds_ahead[-1], MAX_TIME_STEP_S)
    durations_s = np.diff(load.seconds_ahead, prepend=0)
    is_in_long_row = durations_s[np.searchsorted(load.seconds_ahead, grid_s)] > MAX_TIME_STEP_S
    seconds_ahead = np.union1d(load.seconds_ahead, grid_s[is_in_long_row])
    current_a = load.current_a[np.searchsorted(load.seconds_ahead, seconds_ahead)]
    return Load(seconds_ahead, current_a), np.searchsorted(seconds_ahead, load.seconds_ahead)


def _seconds_to_cutoff(forecast: StateForecast, extended_v: Reals, load: Load, cutoff_v: float) -> list[float | None]:
    """Return when P10, P50 and P90 of voltage first reach the cut-off under discharge, or None for one that does not.

    `extended_v` [3, rows] is from `_extend_down_the_knee`. It counts wherever it is lower than the forecast.
    """
    voltage_v = np.minimum(forecast.voltage_v[:, 0], extended_v)
    voltage_v += CAPACITY_ALLOWANCES * forecast.baseline.tolerance_v[0]
    ordered_v = np.maximum.accumulate(voltage_v, axis=0)  # So that the three times cannot cross.
    has_reached = (ordered_v <= cutoff_v + CUTOFF_WITHIN_V) & (load.current_a < 0)
    return [float(load.seconds_ahead[reached.argmax()]) if reached.any() else None for reached in has_reached]


def _extend_down_the_knee(batch: WindowBatch, samples: Integers, forecast: StateForecast, cutoff_v: float) -> Reals:
    """Return the voltage quantiles, [3, samples], made to follow the circuit's steep fall at the end of a discharge.

    Until that fall, the knee, begins, they are the forecast's. From there each follows the circuit's curve, shifted in
    depth to pass through it. This is needed because logs end at the cut-off: the network learns only from cells that
    are still above it, so its own forecast may never get there.

    `batch` holds one origin, and `samples` is [1, samples].
    """
    quantiles_v = forecast.voltage_v[:, 0]
    baseline = forecast.baseline
    is_discharging = batch.log.current_a[samples[0]] < 0
    is_in_knee = is_discharging & (quantiles_v[1] < cutoff_v + KNEE_HEIGHT_V) & (baseline.slope_v[0] < -KNEE_SLOPE_V)
    if not is_in_knee.any():
        return quantiles_v
    knee = int(is_in_knee.argmax())
    baseline_at_knee = CircuitForecast(*(values[:, [knee]] for values in baseline))
    curve_v = batch.voltage_if_deeper(samples[:, [knee]], baseline_at_knee, KNEE_SHIFTS)[0, 0]
    # The shift of depth at which the curve has each quantile's voltage. `interp` needs a curve that rises.
    shifts = np.interp(-quantiles_v[:, knee], -np.minimum.accumulate(curve_v), KNEE_SHIFTS)
    along_curve_v = batch.voltage_if_deeper(samples, baseline, shifts)[0].T
    return np.where(np.arange(samples.size) < knee, quantiles_v, along_curve_v)


def _usual_cutoff_v(circuit: Circuit, log: Log) -> float:
    """Return the voltage at which the cell's finished discharges end, or its kind's cut-off if none comes near that."""
    lowest_v = log.lowest_voltage_v[:-1]
    final_v = lowest_v[lowest_v < circuit.cutoff_v + NEAR_CUTOFF_V]
    if not len(final_v):
        return round(circuit.cutoff_v, 3)
    return round(max(float(np.median(final_v)), circuit.seen_voltage_v.low), 3)


def _cautions(batch: WindowBatch, baseline: CircuitForecast, current_a: Reals) -> NDArray[np.object_]:
    """Return a warning for each row of a load, or None for a row whose forecast needs none.

    A warning holds from the first row to which it applies. Of several, a row gets the most important.
    """
    circuit = batch.circuit
    low_a, high_a = circuit.seen_current_a
    low_c, high_c = circuit.seen_temperature_c
    low_v, high_v = circuit.seen_voltage_v
    temperature_c = baseline.temperature_c[0]
    depth = baseline.depth[0]
    is_unknown_kind = batch.condition.misfit > MAX_MISFIT
    is_beyond_current = is_current_out_of_range(circuit, current_a)
    is_beyond_temperature = temperature_c < low_c - TEMPERATURE_MARGIN_K
    is_beyond_temperature |= temperature_c > high_c + TEMPERATURE_MARGIN_K
    is_beyond_voltage = np.abs(baseline.unclipped_voltage_v - baseline.voltage_v)[0] > VOLTAGE_MARGIN_V
    is_beyond_voltage |= (depth < -DEPTH_MARGIN) | (depth > circuit.empty_depth + DEPTH_MARGIN)
    is_beyond_horizon = baseline.seconds_ahead[0] > HORIZON_S
    most_important_first = {
        "The cell's logs fit no kind of cell that the model has seen.": is_unknown_kind,
        f"The current is beyond the {low_a:.3g} to {high_a:.3g} A that the model has seen.": is_beyond_current,
        f"The temperature is beyond the {low_c:.0f} to {high_c:.0f} °C that the model has seen.": is_beyond_temperature,
        f"The load drives the cell past the {low_v:.2f} to {high_v:.2f} V that the model has seen.": is_beyond_voltage,
        "The model is tested for only an hour ahead.": is_beyond_horizon,
    }
    cautions = np.full(len(current_a), None, object)
    for text, applies in reversed(most_important_first.items()):
        has_applied = np.logical_or.accumulate(np.broadcast_to(applies, current_a.shape))
        cautions[has_applied] = text
    return cautions
