"""Forecast windows: the circuit's forecast from each origin, and the features that the network reads.

A window is an origin in a log, with the 15 minutes before it and the load of the hour after it. It is cut into patches
of time, and the LSTM takes one step for each patch.

The features are scaled to lie near 1, and `arcsinh` or `tanh` compresses those with long tails. A stored network
expects exactly these scales and this order, so a new feature goes at the end of its list.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Circuit, DepthCurves, voltage_terms
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.observer import CellCondition, count_charge, estimate_condition
from fadecast.lstm.state.thermal import forecast_warming
from fadecast.schemas.arrays import Floats, Integers, Reals
from fadecast.schemas.units import HOUR_S, MINUTE_S

# The patches' edges, in seconds from the origin. Patches are shortest near the origin, which matters most.
PAST_EDGES_S = -np.array([900.0, 600, 420, 300, 210, 140, 90, 55, 30, 12, 0])
FUTURE_EDGES_S: Reals = np.concatenate([np.arange(0.0, 600, 30), np.arange(600, 1200, 150), np.arange(1200, 3601, 400)])
EDGES_S = np.append(PAST_EDGES_S, FUTURE_EDGES_S[1:])
PAST_PATCHES = len(PAST_EDGES_S) - 1
FUTURE_PATCHES = len(FUTURE_EDGES_S) - 1
HORIZON_S = float(FUTURE_EDGES_S[-1])
POINTS_PER_PAST_PATCH = 8
PATCH_FEATURES = 21
SAMPLE_FEATURES = 28

# The circuit's mean residual over this many last patches is added to its forecast, and decays with this time constant.
RECENT_PATCHES = 2
RESIDUAL_TIME_CONSTANT_S = 600
# A cell's capacity moves by this share from cycle to cycle, which near empty moves its voltage a long way.
DEPTH_TOLERANCE = 0.03
# The network may move a sample along the circuit's curve, which is looked up at these shifts of depth.
DEPTH_SHIFTS = np.array([-0.25, -0.15, -0.09, -0.05, -0.025, -0.01, 0, 0.01, 0.025, 0.05, 0.09, 0.15, 0.25])
# The shifts at which the network also reads the curve, to see whether a knee is near.
FEATURE_SHIFT_INDICES = np.flatnonzero(np.abs(DEPTH_SHIFTS) == 0.05)
# That curve goes on this far below the training logs' voltages, so that a sample at the very end can still be moved.
EXTRAPOLATION_V = 0.1

# Typical sizes, by which the features are divided.
TYPICAL_RESIDUAL_V = 0.02
TYPICAL_OVERPOTENTIAL_V = 0.2
TYPICAL_SHIFT_V = 0.05
TYPICAL_LOG_RATIO = 0.2  # Of a cell's resistance or capacity to its kind's.
TYPICAL_RESISTANCE_ERROR = 0.1
TYPICAL_DEPTH_FROM_EMPTY = 0.1
TYPICAL_SQUARED_C_RATE = 2
TYPICAL_WARMING_K = 0.5
TYPICAL_CHAMBER_GAP_K = 2
TYPICAL_TIME_AHEAD_S = 30
MIDDLE_LOG_TIME_AHEAD = 2  # Subtracted, to bring that feature's range of 0 to 4.8 near zero.
MIDDLE_TEMPERATURE_C = 15
TEMPERATURE_SPAN_K = 20


class CircuitForecast(NamedTuple):
    """The forecast of the circuit alone, before the network corrects it. Arrays are [origins, samples]."""

    seconds_ahead: Reals
    depth: Reals
    voltage_v: Reals
    """Clipped to the voltages of the training logs, as a cycler would hold it."""
    unclipped_voltage_v: Reals
    overpotential_v: Reals
    slope_v: Reals
    """The derivative of the voltage with respect to depth."""
    temperature_c: Reals
    counted_depth: Reals
    """By counting charge alone, without the observer."""
    shifted_v: Reals
    """[origins, samples, DEPTH_SHIFTS]: how much higher the voltage would be at each shift of depth."""

    @property
    def tolerance_v(self) -> Reals:
        """The change of voltage, [origins, samples], that an error in depth of `DEPTH_TOLERANCE` would make."""
        return DEPTH_TOLERANCE * np.abs(self.slope_v)


class _PastPoints(NamedTuple):
    """The circuit's fit to a few samples of each past patch. Arrays are [origins, past patches, points]."""

    residual_v: Reals
    """What was measured, less what the circuit gives."""
    overpotential_v: Reals
    exists: Reals
    """1 where the patch has samples, and else 0."""


@dataclass(frozen=True)
class WindowBatch:
    """A batch of forecast windows in one log. After an origin, only time, current and charge are read."""

    circuit: Circuit
    log: Log
    indices: Integers
    """[origins]: the index in the log of the last sample that each forecast knows."""

    @cached_property
    def condition(self) -> CellCondition:
        """The cell's depth, capacity and resistance at each origin, as the observer estimates them."""
        return estimate_condition(self.circuit, self.log, self.indices)

    @cached_property
    def counted_condition(self) -> CellCondition:
        """The cell's depth and capacity at each origin, by counting charge alone."""
        return count_charge(self.circuit, self.log, self.indices)

    @cached_property
    def has_temperature(self) -> Reals:
        """1 for each origin at which the temperature was measured, and 0 for the others."""
        return np.isfinite(self.log.temperature_c[self.indices]).astype(float)

    def pick_samples(self, edges_s: Reals, shares: Reals) -> tuple[Integers, Reals]:
        """Pick samples from each patch between `edges_s`, and return their indices and a mask of those that exist.

        `shares` [..., picks] says how far through a patch's samples each pick lies, from 0 to 1. Both results are
        [origins, patches x picks]. A patch without samples gives the sample before it, with a mask of 0.
        """
        bounds = np.searchsorted(self.log.time_s, self.log.time_s[self.indices, None] + edges_s, "right")
        if edges_s[-1] == 0:  # A later sample may bear the origin's time.
            bounds = np.minimum(bounds, self.indices[:, None] + 1)
        first = bounds[:, :-1, None]  # [origins, patches, 1]
        counts = np.diff(bounds)[:, :, None]
        picked = first + (shares * counts).astype(np.int64)
        before_patch = np.maximum(first - 1, 0)
        samples = np.where(counts > 0, picked, before_patch)
        exists = np.broadcast_to(counts > 0, samples.shape).astype(float)
        return samples.reshape(len(samples), -1), exists.reshape(len(samples), -1)

    def circuit_forecast(self, samples: Integers) -> CircuitForecast:
        """Return the circuit's forecast from each origin for its `samples` [origins, any], which index the log."""
        seconds_ahead = self.log.time_s[samples] - self.log.time_s[self.indices, None]
        temperature_c = self._origin_temperature_c + self._warming_k(seconds_ahead)
        depth = self._depth_of(samples, self.condition)
        curves, rows = self._voltage_curves(samples, temperature_c)
        resistance = self.condition.resistance[:, None]
        point = curves.at(rows, depth, resistance)
        carried_residual_v = self._recent_residual_v * np.exp(-np.abs(seconds_ahead) / RESIDUAL_TIME_CONSTANT_S)
        unclipped_v = point.voltage_v + carried_residual_v
        low_v, high_v = self.circuit.seen_voltage_v
        clipped_v = np.clip(unclipped_v, low_v, high_v)

        shifted = curves.at(rows[..., None], depth[..., None] + DEPTH_SHIFTS, resistance[..., None])
        shifted_v = np.clip(shifted.voltage_v + carried_residual_v[..., None], low_v - EXTRAPOLATION_V, high_v)
        return CircuitForecast(
            seconds_ahead=seconds_ahead,
            depth=depth,
            voltage_v=clipped_v,
            unclipped_voltage_v=unclipped_v,
            overpotential_v=point.overpotential_v,
            slope_v=point.slope_v,
            temperature_c=temperature_c,
            counted_depth=self._depth_of(samples, self.counted_condition),
            shifted_v=shifted_v - clipped_v[..., None],
        )

    def voltage_if_deeper(self, samples: Integers, baseline: CircuitForecast, shifts: Reals) -> Reals:
        """Return the circuit's unclipped voltage with each of `shifts` added to the depth, [origins, samples, shifts].

        `baseline` is the circuit's forecast for `samples` [origins, samples].
        """
        curves, rows = self._voltage_curves(samples, baseline.temperature_c)
        depth = baseline.depth[..., None]
        resistance = self.condition.resistance[:, None, None]
        shifted_v = curves.at(rows[..., None], depth + shifts, resistance).voltage_v
        unshifted_v = curves.at(rows[..., None], depth, resistance).voltage_v
        return baseline.unclipped_voltage_v[..., None] + shifted_v - unshifted_v

    def sample_features(self, samples: Integers, baseline: CircuitForecast) -> Floats:
        """Return what the network's head reads of each sample, [origins, samples, SAMPLE_FEATURES].

        `baseline` is the circuit's forecast for `samples` [origins, samples].
        """
        log, circuit = self.log, self.circuit
        low_v, high_v = circuit.seen_voltage_v
        load_terms = voltage_terms(log, samples, circuit.capacity_ah)[..., 1:]
        current_step = (log.current_a[samples] - log.current_a[samples - 1]) / circuit.capacity_ah
        log_time_ahead = np.log1p(np.clip(baseline.seconds_ahead, 0, HORIZON_S) / TYPICAL_TIME_AHEAD_S)
        features = [
            *np.moveaxis(load_terms, -1, 0),
            current_step,
            _scale_share(baseline.depth),
            _scale_temperature(baseline.temperature_c),
            np.arcsinh(baseline.temperature_c - self._origin_temperature_c),
            _scale_share(self._share_of_voltage_range(baseline.voltage_v)),
            np.tanh((baseline.unclipped_voltage_v - low_v) / TYPICAL_OVERPOTENTIAL_V),
            np.tanh((high_v - baseline.unclipped_voltage_v) / TYPICAL_OVERPOTENTIAL_V),
            baseline.overpotential_v / TYPICAL_OVERPOTENTIAL_V,
            np.arcsinh(baseline.slope_v),
            log_time_ahead - MIDDLE_LOG_TIME_AHEAD,
            _scale_residual(self._recent_residual_v),
            _scale_ratio(self.condition.resistance[:, None]),
            _scale_share(baseline.counted_depth),
            np.arcsinh((baseline.counted_depth - baseline.depth) / DEPTH_TOLERANCE),
            np.tanh((baseline.depth - circuit.empty_depth) / TYPICAL_DEPTH_FROM_EMPTY),
            *(np.arcsinh(baseline.shifted_v[..., index] / TYPICAL_SHIFT_V) for index in FEATURE_SHIFT_INDICES),
            *self._observer_free_features,
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32)

    def patch_features(self) -> Floats:
        """Return what the LSTM reads of each past and future patch, [origins, patches, PATCH_FEATURES]."""
        log, capacity_ah = self.log, self.circuit.capacity_ah
        edges_s = np.clip(log.time_s[self.indices, None] + EDGES_S, log.time_s[0], log.time_s[-1])  # [origins, edges]
        covered_s = np.maximum(np.diff(edges_s), 1e-3)  # Not 0, even for a patch outside the log.
        charge_ah = np.interp(edges_s, log.time_s, log.charge_ah)
        summed_squares = np.interp(edges_s, log.time_s, np.cumsum(log.mean_current_a**2 * log.interval_s))
        mean_square_a2 = np.diff(summed_squares) / covered_s

        is_future = EDGES_S[1:] > 0
        measured_warming_k = np.interp(edges_s[:, 1:], log.time_s, log.known_temperature_c) - self._origin_temperature_c
        forecast_warming_k = self._warming_k(np.tile(EDGES_S[1:], (len(edges_s), 1)))
        warming_k = np.where(is_future, forecast_warming_k, measured_warming_k)
        above_chamber_k = 0 if log.ambient_c is None else self._origin_temperature_c - log.ambient_c

        past = self._past_points
        past_features = [
            past.exists.mean(axis=-1),
            _scale_residual(past.residual_v.mean(axis=-1)),
            _scale_residual(past.residual_v.std(axis=-1)),
            np.arcsinh(_resistance_error(past) / TYPICAL_RESISTANCE_ERROR),
        ]
        features = [
            np.diff(charge_ah) * HOUR_S / covered_s / capacity_ah,  # The mean C-rate.
            np.sqrt(mean_square_a2) / capacity_ah,
            mean_square_a2 / capacity_ah**2 / TYPICAL_SQUARED_C_RATE,
            _scale_share(self.condition.depth_at(log, self.indices, charge_ah[:, 1:])),
            _scale_temperature(self._origin_temperature_c + warming_k),
            np.arcsinh(warming_k / TYPICAL_WARMING_K),
            is_future,
            np.log(np.diff(EDGES_S) / MINUTE_S),
            *(np.pad(feature, ((0, 0), (0, FUTURE_PATCHES))) for feature in past_features),
            _scale_residual(self._recent_residual_v),
            _scale_ratio(self.condition.resistance[:, None]),
            _scale_ratio(self.condition.depth_per_ah[:, None] * capacity_ah),
            self.condition.misfit[:, None],
            self.has_temperature[:, None],
            np.arcsinh(above_chamber_k / TYPICAL_CHAMBER_GAP_K),
            *self._observer_free_features,
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32)

    @cached_property
    def _past_points(self) -> _PastPoints:
        """The circuit's residuals at evenly spread samples of each past patch."""
        shares = (np.arange(POINTS_PER_PAST_PATCH) + 0.5) / POINTS_PER_PAST_PATCH
        samples, exists = self.pick_samples(PAST_EDGES_S, shares)
        distinct, rows = np.unique(samples, return_inverse=True)  # In a coarse log, most points are the same few.
        curves = self.circuit.voltage_curves(self.log, distinct, self.log.known_temperature_c[distinct])
        point = curves.at(rows, self._depth_of(samples, self.condition), self.condition.resistance[:, None])
        residual_v = self.log.voltage_v[samples] - np.clip(point.voltage_v, *self.circuit.seen_voltage_v)
        shape = (len(samples), PAST_PATCHES, POINTS_PER_PAST_PATCH)
        return _PastPoints(residual_v.reshape(shape), point.overpotential_v.reshape(shape), exists.reshape(shape))

    @cached_property
    def _recent_residual_v(self) -> Reals:
        """The circuit's mean residual over the last 30 s before each origin, [origins, 1]."""
        residual_v = self._past_points.residual_v[:, -RECENT_PATCHES:]
        exists = self._past_points.exists[:, -RECENT_PATCHES:]
        mean_v: Reals = (residual_v * exists).sum(axis=(1, 2)) / exists.sum(axis=(1, 2))
        return mean_v[:, None]

    @cached_property
    def _observer_free_features(self) -> list[Reals]:
        """Three features, each [origins, 1]: the counted depth, the residual at that depth, and the voltage.

        They do not rest on the observer, so that the network can tell when the observer is wrong.
        """
        origins = self.indices[:, None]
        curves, rows = self._voltage_curves(origins, self._origin_temperature_c)
        measured_v = self.log.voltage_v[origins]
        depth = self.counted_condition.depth[:, None]
        circuit_v = np.clip(curves.at(rows, depth, resistance=1.0).voltage_v, *self.circuit.seen_voltage_v)
        # From -5 at the lowest voltage to 3 at the highest.
        scaled_voltage = 2 * _scale_share(self._share_of_voltage_range(measured_v)) - 1
        return [_scale_share(depth), _scale_residual(measured_v - circuit_v), scaled_voltage]

    @property
    def _origin_temperature_c(self) -> Reals:
        """The cell's temperature at each origin, [origins, 1]."""
        return self.log.known_temperature_c[self.indices, None]

    def _warming_k(self, seconds_ahead: Reals) -> Reals:
        """Return the forecast rise of temperature, [origins, times]. It is 0 from an origin without a temperature."""
        if not self.has_temperature.any():
            return np.zeros_like(seconds_ahead)
        return self.has_temperature[:, None] * forecast_warming(self.circuit, self.log, self.indices, seconds_ahead)

    def _depth_of(self, samples: Integers, condition: CellCondition) -> Reals:
        """Return the depth of `samples` [origins, any], counted on from the `condition` at each origin."""
        return condition.depth_at(self.log, self.indices, self.log.charge_ah[samples])

    def _voltage_curves(self, samples: Integers, temperature_c: Reals) -> tuple[DepthCurves, Integers]:
        """Return the voltage curves of `samples` [origins, any], and each sample's row in them, in the same shape."""
        curves = self.circuit.voltage_curves(self.log, samples.ravel(), temperature_c.ravel())
        return curves, np.arange(samples.size).reshape(samples.shape)

    def _share_of_voltage_range(self, voltage_v: Reals) -> Reals:
        """Return where each voltage lies between the training logs' lowest, at 0, and their highest, at 1."""
        low_v, high_v = self.circuit.seen_voltage_v
        return (voltage_v - low_v) / max(high_v - low_v, TYPICAL_RESIDUAL_V)


def patch_index(seconds_ahead: Reals) -> Integers:
    """Return the index, among all of a window's patches, of the future patch that holds each time.

    The last patch also stands for all later times.
    """
    last_patch = PAST_PATCHES + FUTURE_PATCHES - 1
    return np.clip(np.searchsorted(EDGES_S, seconds_ahead) - 1, PAST_PATCHES, last_patch)


def _scale_share(share: Reals) -> Reals:
    """Map a share, such as a depth of discharge, from between 0 and 1 to between -2 and 2."""
    return 4 * share - 2


def _scale_temperature(temperature_c: Reals) -> Reals:
    """Map the usual test temperatures, -25 to 55 °C, to between -2 and 2."""
    return (temperature_c - MIDDLE_TEMPERATURE_C) / TEMPERATURE_SPAN_K


def _scale_residual(residual_v: Reals) -> Reals:
    """Return a residual of voltage as a feature: linear up to a typical one, and logarithmic beyond."""
    return np.arcsinh(residual_v / TYPICAL_RESIDUAL_V)


def _scale_ratio(ratio: Reals) -> Reals:
    """Return a cell's ratio to its kind, in resistance or capacity, as a feature that is 0 for a ratio of 1."""
    return np.arcsinh(np.log(ratio) / TYPICAL_LOG_RATIO)


def _resistance_error(past: _PastPoints) -> Reals:
    """Return the share by which the circuit's resistance was too low in each past patch, [origins, past patches].

    It is the slope of a ridge regression of the residuals on the overpotential.
    """
    swing_v = past.overpotential_v - past.overpotential_v.mean(axis=-1, keepdims=True)
    slope: Reals = (past.residual_v * swing_v).mean(axis=-1) / ((swing_v**2).mean(axis=-1) + TYPICAL_RESIDUAL_V**2)
    return slope
