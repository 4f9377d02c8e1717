"""A window is an origin in a log with the load that follows it: the circuit's forecast, and what the network reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Circuit, Curves, terms
from fadecast.lstm.state.log import Log, Places
from fadecast.lstm.state.observer import Condition, count_charge, observe
from fadecast.schemas.arrays import Floats, Reals
from fadecast.schemas.units import HOUR_S

# The LSTM takes a step for each patch of time. These are the patches' edges, in seconds from the origin.
PAST_EDGES_S = -np.array([900.0, 600, 420, 300, 210, 140, 90, 55, 30, 12, 0])
FUTURE_EDGES_S: Reals = np.concatenate([np.arange(0.0, 600, 30), np.arange(600, 1200, 150), np.arange(1200, 3601, 400)])
EDGES_S = np.append(PAST_EDGES_S, FUTURE_EDGES_S[1:])
HORIZON_S = float(FUTURE_EDGES_S[-1])
POINTS_PER_PAST_PATCH = 8
# The circuit's forecast carries on its mean error over the last patches, which fades with this time constant.
LAST_PATCHES, ERROR_SECONDS = 2, 600
PATCH_FEATURES, SAMPLE_FEATURES = 21, 28
# Typical sizes, which bring the network's inputs near 1.
MISS_V, OVERPOTENTIAL_V, TEMPERATURE_SPAN_K = 0.02, 0.2, 20
# A cell's capacity moves by this share from cycle to cycle, which near empty moves its voltage a long way.
DEPTH_TOLERANCE = 0.03
# The network may move a sample along the circuit's curve, which is looked up at these shifts of depth.
DEPTH_SHIFTS = np.array([-0.25, -0.15, -0.09, -0.05, -0.025, -0.01, 0, 0.01, 0.025, 0.05, 0.09, 0.15, 0.25])
# That curve goes on this far below the voltages seen, so that a sample at the very end can still be moved.
BELOW_SEEN_V = 0.1


class CircuitForecast(NamedTuple):
    """[origins, samples]"""

    seconds_ahead: Reals
    depth: Reals
    voltage_v: Reals
    """Held within the voltages that the logs have seen, as a cycler would hold it."""
    free_voltage_v: Reals
    overpotential_v: Reals
    slope_v: Reals
    """Against depth."""
    temperature_c: Reals
    counted_depth: Reals
    """By counting charge alone, without the observer."""
    shifted_v: Reals
    """[origins, samples, DEPTH_SHIFTS]: how much higher the voltage would be at each shift of depth."""

    @property
    def tolerance_v(self) -> Reals:
        """How far an ordinary change of capacity would move the voltage."""
        return DEPTH_TOLERANCE * np.abs(self.slope_v)


@dataclass(frozen=True)
class Origins:
    """Windows in one log. Of the samples after an origin, only time, current and charge are used."""

    circuit: Circuit
    log: Log
    places: Places

    @cached_property
    def condition(self) -> Condition:
        return observe(self.circuit, self.log, self.places)

    @cached_property
    def counted(self) -> Condition:
        return count_charge(self.circuit, self.log, self.places)

    @cached_property
    def has_temperature(self) -> Reals:
        return np.isfinite(self.log.temperature_c[self.places]).astype(float)

    def samples_in(self, edges_s: Reals, shares: Reals) -> tuple[Places, Reals]:
        """[origins, patches x shares]: the samples that lie these shares through each patch, and 1 where it has any."""
        bounds = np.searchsorted(self.log.time_s, self.log.time_s[self.places, None] + edges_s, "right")
        if edges_s[-1] == 0:  # A later sample may bear the origin's time.
            bounds = np.minimum(bounds, self.places[:, None] + 1)
        first, counts = bounds[:, :-1, None], np.diff(bounds)[:, :, None]
        samples = np.where(counts > 0, first + (shares * counts).astype(np.intp), np.maximum(first - 1, 0))
        exists = np.broadcast_to(counts > 0, samples.shape).astype(float)
        return samples.reshape(len(samples), -1), exists.reshape(len(samples), -1)

    def circuit_forecast(self, samples: Places) -> CircuitForecast:
        """`samples` is [origins, any]."""
        ahead = self.log.time_s[samples] - self.log.time_s[self.places, None]
        temperature = self._temperature_c + self._warming(ahead)
        depth, counted_depth = (self._depth(condition, samples) for condition in (self.condition, self.counted))
        curves, rows = self._curves(samples, temperature)
        resistance = self.condition.resistance[:, None]
        voltage, overpotential, slope = curves.at(rows, depth, resistance)
        shifted = curves.at(rows[..., None], depth[..., None] + DEPTH_SHIFTS, resistance[..., None])[0]
        last_miss = self._last_miss_v * np.exp(-np.abs(ahead) / ERROR_SECONDS)
        free = voltage + last_miss
        low, high = self.circuit.seen_voltage_v
        held = np.clip(free, low, high)
        shifted = np.clip(shifted + last_miss[..., None], low - BELOW_SEEN_V, high) - held[..., None]
        return CircuitForecast(ahead, depth, held, free, overpotential, slope, temperature, counted_depth, shifted)

    def free_voltage_v(self, samples: Places, plain: CircuitForecast, shifts: Reals) -> Reals:
        """[origins, samples, shifts]: the circuit's voltage, not held, if the cell were deeper by each shift."""
        curves, rows = self._curves(samples, plain.temperature_c)
        depth, resistance = plain.depth[..., None], self.condition.resistance[:, None, None]
        there, here = (curves.at(rows[..., None], depth + own, resistance)[0] for own in (shifts, 0))
        return plain.free_voltage_v[..., None] + there - here

    def sample_features(self, samples: Places, plain: CircuitForecast) -> Floats:
        """[origins, samples, SAMPLE_FEATURES]"""
        low, high = self.circuit.seen_voltage_v
        features = [
            *np.moveaxis(terms(self.log, samples, self.circuit.capacity_ah)[..., 1:], -1, 0),
            (self.log.current_a[samples] - self.log.current_a[samples - 1]) / self.circuit.capacity_ah,
            4 * plain.depth - 2,
            _scaled_temperature(plain.temperature_c),
            np.arcsinh(plain.temperature_c - self._temperature_c),
            4 * (plain.voltage_v - low) / max(high - low, MISS_V) - 2,
            np.tanh((plain.free_voltage_v - low) / OVERPOTENTIAL_V),
            np.tanh((high - plain.free_voltage_v) / OVERPOTENTIAL_V),
            plain.overpotential_v / OVERPOTENTIAL_V,
            np.arcsinh(plain.slope_v),
            np.log1p(np.clip(plain.seconds_ahead, 0, HORIZON_S) / 30) - 2,
            np.arcsinh(self._last_miss_v / MISS_V),
            np.arcsinh(np.log(self.condition.resistance[:, None]) * 5),
            4 * plain.counted_depth - 2,
            np.arcsinh((plain.counted_depth - plain.depth) / DEPTH_TOLERANCE),
            np.tanh((plain.depth - self.circuit.empty_depth) * 10),
            *(np.arcsinh(plain.shifted_v[..., place] / 0.05) for place in np.flatnonzero(abs(DEPTH_SHIFTS) == 0.05)),
            *self._at_origin,
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32)

    def patch_features(self) -> Floats:
        """[origins, patches, PATCH_FEATURES]"""
        log, capacity_ah = self.log, self.circuit.capacity_ah
        edges = np.clip(log.time_s[self.places, None] + EDGES_S, log.time_s[0], log.time_s[-1])
        covered_s = np.maximum(np.diff(edges), 1e-3)
        charge_ah = np.interp(edges, log.time_s, log.charge_ah)
        squares = np.interp(edges, log.time_s, np.cumsum(log.mean_current_a**2 * log.interval_s))
        is_future = EDGES_S[1:] > 0
        measured = np.interp(edges[:, 1:], log.time_s, log.known_temperature_c) - self._temperature_c
        warming = np.where(is_future, self._warming(np.tile(EDGES_S[1:], (len(edges), 1))), measured)
        no_future = ((0, 0), (0, int(is_future.sum())))
        misses, loads, seen = self._past
        features = [
            np.diff(charge_ah) * HOUR_S / covered_s / capacity_ah,
            np.sqrt(np.diff(squares) / covered_s) / capacity_ah,
            np.diff(squares) / covered_s / capacity_ah**2 / 2,
            4 * self.condition.depth_at(log, self.places, charge_ah[:, 1:]) - 2,
            _scaled_temperature(self._temperature_c + warming),
            np.arcsinh(2 * warming),
            is_future,
            np.log(np.diff(EDGES_S) / 60),
            np.pad(seen.mean(axis=-1), no_future),
            np.pad(np.arcsinh(misses.mean(axis=-1) / MISS_V), no_future),
            np.pad(np.arcsinh(misses.std(axis=-1) / MISS_V), no_future),
            np.pad(np.arcsinh(_regression(misses, loads) * 10), no_future),
            np.arcsinh(self._last_miss_v / MISS_V),
            np.arcsinh(np.log(self.condition.resistance[:, None]) * 5),
            np.arcsinh(np.log(self.condition.depth_per_ah[:, None] * capacity_ah) * 5),
            self.condition.misfit[:, None],
            self.has_temperature[:, None],
            0 if log.ambient_c is None else np.arcsinh((self._temperature_c - log.ambient_c) / 2),
            *self._at_origin,
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32)

    @cached_property
    def _past(self) -> tuple[Reals, Reals, Reals]:
        """[origins, past patches, points]: the circuit's misses, its overpotentials, and 1 where there are samples."""
        shares = (np.arange(POINTS_PER_PAST_PATCH) + 0.5) / POINTS_PER_PAST_PATCH
        samples, seen = self.samples_in(PAST_EDGES_S, shares)
        distinct, rows = np.unique(samples, return_inverse=True)  # In a coarse log, most points are the same few.
        curves = self.circuit.curves(self.log, distinct, self.log.known_temperature_c[distinct])
        depth = self._depth(self.condition, samples)
        voltage, overpotential, _ = curves.at(rows, depth, self.condition.resistance[:, None])
        misses = self.log.voltage_v[samples] - np.clip(voltage, *self.circuit.seen_voltage_v)
        shape = (len(samples), -1, POINTS_PER_PAST_PATCH)
        return misses.reshape(shape), overpotential.reshape(shape), seen.reshape(shape)

    @cached_property
    def _last_miss_v(self) -> Reals:
        misses, _, seen = (values[:, -LAST_PATCHES:] for values in self._past)
        mean: Reals = (misses * seen).sum(axis=(1, 2)) / seen.sum(axis=(1, 2))
        return mean[:, None]

    @cached_property
    def _at_origin(self) -> list[Reals]:
        """Features that do not rest on the observer, so that the network can tell when that is wrong."""
        places, (low, high) = self.places[:, None], self.circuit.seen_voltage_v
        curves, rows = self._curves(places, self._temperature_c)
        voltage_v, depth = self.log.voltage_v[places], self.counted.depth[:, None]
        miss_v = voltage_v - np.clip(curves.at(rows, depth, 1.0)[0], low, high)
        return [4 * depth - 2, np.arcsinh(miss_v / MISS_V), 8 * (voltage_v - low) / max(high - low, MISS_V) - 5]

    @property
    def _temperature_c(self) -> Reals:
        return self.log.known_temperature_c[self.places, None]

    def _warming(self, seconds_ahead: Reals) -> Reals:
        return self.has_temperature[:, None] * self.circuit.warming(self.log, self.places, seconds_ahead)

    def _depth(self, condition: Condition, samples: Places) -> Reals:
        return condition.depth_at(self.log, self.places, self.log.charge_ah[samples])

    def _curves(self, samples: Places, temperature_c: Reals) -> tuple[Curves, Places]:
        """Returns the samples' curves, and each sample's row in them."""
        curves = self.circuit.curves(self.log, samples.ravel(), temperature_c.ravel())
        return curves, np.arange(samples.size).reshape(samples.shape)


def patch_of(seconds_ahead: Reals) -> Places:
    """The place in a window's patches. The last one also stands for all later times."""
    return np.clip(np.searchsorted(EDGES_S, seconds_ahead) - 1, len(PAST_EDGES_S) - 1, len(EDGES_S) - 2)


def _scaled_temperature(temperature_c: Reals) -> Reals:
    return (temperature_c - 15) / TEMPERATURE_SPAN_K


def _regression(misses: Reals, loads: Reals) -> Reals:
    """By what share the overpotential's swings within each patch were too small."""
    swings = loads - loads.mean(axis=-1, keepdims=True)
    slope: Reals = (misses * swings).mean(axis=-1) / ((swings**2).mean(axis=-1) + MISS_V**2)
    return slope
