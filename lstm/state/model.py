"""A trained state model, and its forecasts in NumPy."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.state_network import StateNetwork
from fadecast.lstm.state.circuit import KNEE_SLOPE_V, Circuit, Kind
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.observer import estimate_condition
from fadecast.lstm.state.outputs import (
    OUTPUTS,
    TEMPERATURE_UNIT_K,
    VOLTAGE_UNIT_V,
    Correction,
    decode_outputs,
    sensitivities,
)
from fadecast.lstm.state.windows import CircuitForecast, WindowBatch, patch_index
from fadecast.schemas.arrays import Integers, Reals

# What `models.method` and `accuracy.method` call a model with and without a network.
LSTM_METHOD = "lstm"
CIRCUIT_METHOD = "circuit"
# Bands are calibrated at these times ahead, and in between by interpolation.
CALIBRATED_SECONDS = (30.0, 300.0, 1800.0)
# Circuits that could suit a cell are compared at this many origins, spread over its log.
ORIGINS_TO_COMPARE_CIRCUITS = 4


class BandCalibration(NamedTuple):
    """How the backtest adjusts the network's correction and band, for voltage or for temperature."""

    trust: float = 1.0
    """The share of the network's correction that is applied."""
    widening: tuple[float, ...] = (1.0,) * len(CALIBRATED_SECONDS)
    """The factor on the band's width at each of `CALIBRATED_SECONDS`."""
    added_width: float = 0.0
    """Added to each half of the band in quadrature, for loads unlike those logged. In volts or kelvins."""

    def apply(self, correction: Correction, seconds_ahead: Reals) -> Correction:
        """Return the calibrated correction. `correction` is in volts or kelvins, with the shape of `seconds_ahead`."""
        widening = np.interp(seconds_ahead, CALIBRATED_SECONDS, self.widening)
        return Correction(
            shift=self.trust * correction.shift,
            below=np.hypot(widening * correction.below, self.added_width),
            above=np.hypot(widening * correction.above, self.added_width),
        )


class StateForecast(NamedTuple):
    """P10, P50 and P90 of voltage and temperature, each [3, origins, samples]."""

    voltage_v: Reals
    temperature_c: Reals
    """NaN where none was measured at the origin."""
    baseline: CircuitForecast
    """The circuit's forecast, which the network has corrected."""


@dataclass(frozen=True)
class StateModel:
    """A circuit for each kind of cell, and one network that corrects them. The field names are stored keys."""

    circuits: tuple[Circuit, ...]
    network: StateNetwork
    weights: Weights = field(default_factory=dict)
    """The network's, with a first axis for its members. Empty if the circuits forecast alone."""
    calibration: tuple[BandCalibration, ...] = (BandCalibration(), BandCalibration())
    """That of voltage, and that of temperature."""

    @property
    def method(self) -> str:
        """The name of the way in which it forecasts: "lstm" with a trained network, and else "circuit"."""
        return LSTM_METHOD if self.weights else CIRCUIT_METHOD

    def only_member(self, member: int) -> "StateModel":
        """Return this model with just one member of its ensemble."""
        return replace(self, weights={name: values[member : member + 1] for name, values in self.weights.items()})

    def circuit_for(self, kind: Kind, log: Log) -> Circuit:
        """Return the circuit that best explains the log, among those of its kind, or among all if the kind is new."""
        candidates = [circuit for circuit in self.circuits if circuit.kind.is_like(kind)] or list(self.circuits)
        if kind.nominal_capacity_ah:
            candidates = [circuit.resized(kind.nominal_capacity_ah) for circuit in candidates]
        if len(candidates) == 1:
            return candidates[0]
        origins = np.linspace(0, len(log) - 1, ORIGINS_TO_COMPARE_CIRCUITS + 1).astype(np.int64)[1:]
        return min(candidates, key=lambda circuit: estimate_condition(circuit, log, origins).misfit.mean())

    def forecast(self, batch: WindowBatch, samples: Integers) -> StateForecast:
        """Return the forecast from each of the batch's origins for `samples` [origins, any], which index the log.

        The forecast of temperature is NaN from an origin at which none was measured.
        """
        baseline = batch.circuit_forecast(samples)
        output_arrays = np.moveaxis(self._run_network(batch, samples, baseline), -1, 0)
        voltage, temperature = decode_outputs(np, output_arrays, sensitivities(baseline))
        voltage_calibration, temperature_calibration = self.calibration
        voltage = voltage_calibration.apply(_ensemble_mean(voltage, VOLTAGE_UNIT_V), baseline.seconds_ahead)
        temperature = temperature_calibration.apply(
            _ensemble_mean(temperature, TEMPERATURE_UNIT_K), baseline.seconds_ahead
        )

        in_knee = 1 - 1 / (1 + (baseline.slope_v / KNEE_SLOPE_V) ** 2)  # From 0 on a plateau to 1 where it is steep.
        trusted_share = 1 - in_knee * (1 - batch.circuit.knee_trust)
        median_v = np.clip(baseline.voltage_v + trusted_share * voltage.shift, *batch.circuit.seen_voltage_v)
        median_c = np.where(batch.has_temperature[:, None], baseline.temperature_c + temperature.shift, np.nan)
        return StateForecast(_quantiles(median_v, voltage), _quantiles(median_c, temperature), baseline)

    def _run_network(self, batch: WindowBatch, samples: Integers, baseline: CircuitForecast) -> Reals:
        """Return the network's outputs, [members, origins, samples, OUTPUTS], or zeros if the model has no weights."""
        if not self.weights:
            return np.zeros((1, *samples.shape, OUTPUTS))
        layers = Layers(self.weights)
        members = len(self.weights["output/bias"])
        # Features and outputs are only ever added at the end. An older network reads fewer, and gives 0 for the rest.
        patches = batch.patch_features()[..., : self.network.patch_features]
        features = batch.sample_features(samples, baseline)[..., : self.network.sample_features]
        # [members, origins, patches, units]
        patch_states = self.network.encode_patches(layers, np.repeat(patches[None], members, axis=0))
        # [members, origins, samples, units]
        sample_states = patch_states[:, np.arange(len(samples))[:, None], patch_index(baseline.seconds_ahead)]
        outputs = np.zeros((members, *samples.shape, OUTPUTS))
        outputs[..., : self.network.outputs] = self.network.predict_samples(
            layers, sample_states, np.repeat(features[None], members, axis=0)
        )
        return outputs


def _ensemble_mean(correction: Correction, unit: float) -> Correction:
    """Return the mean of a correction over its first axis, the members, converted by `unit` to volts or kelvins."""
    return Correction(*(unit * values.mean(axis=0) for values in correction))


def _quantiles(median: Reals, band: Correction) -> Reals:
    """Return P10, P50 and P90 along a new first axis, from the median and the two halves of its band."""
    return np.stack([median - band.below, median, median + band.above])
