"""A trained state model, and its forecasts in NumPy."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.state_network import StateNetwork
from fadecast.lstm.state.circuit import KNEE_SLOPE_V, Circuit, Kind
from fadecast.lstm.state.log import Log, Places
from fadecast.lstm.state.observer import observe
from fadecast.lstm.state.outputs import OUTPUTS, TEMPERATURE_UNIT_K, VOLTAGE_UNIT_V, corrections, levers
from fadecast.lstm.state.windows import CircuitForecast, Origins, patch_of
from fadecast.schemas.arrays import Reals

# Bands are calibrated at these times ahead, and in between by interpolation.
CALIBRATED_SECONDS = (30.0, 300.0, 1800.0)


class Calibration(NamedTuple):
    """What the backtest found for one measure."""

    trust: float = 1.0
    """The share of the network's correction that is applied."""
    widening: tuple[float, ...] = (1.0,) * len(CALIBRATED_SECONDS)
    unseen: float = 0.0
    """A doubt that is added to each half of the band, in quadrature."""

    def applied(self, seconds_ahead: Reals, shift: Reals, below: Reals, above: Reals) -> tuple[Reals, Reals, Reals]:
        scale = np.interp(seconds_ahead, CALIBRATED_SECONDS, self.widening)
        return self.trust * shift, np.hypot(scale * below, self.unseen), np.hypot(scale * above, self.unseen)


class Forecast(NamedTuple):
    """Quantiles are [3, origins, samples]: P10, P50 and P90."""

    voltage_v: Reals
    temperature_c: Reals
    """NaN where none was measured at the origin."""
    plain: CircuitForecast


@dataclass(frozen=True)
class Model:
    circuits: tuple[Circuit, ...]
    network: StateNetwork
    weights: Weights = field(default_factory=dict)
    """Empty if the circuits forecast alone."""
    calibration: tuple[Calibration, ...] = (Calibration(), Calibration())
    """Of voltage and of temperature."""

    @property
    def method(self) -> str:
        return "lstm" if self.weights else "circuit"

    def only_member(self, member: int) -> "Model":
        return replace(self, weights={name: values[member : member + 1] for name, values in self.weights.items()})

    def circuit_for(self, kind: Kind, log: Log) -> Circuit:
        """Among the circuits of this kind, or among all for a kind that is new, the one that best explains the log."""
        candidates = [circuit for circuit in self.circuits if circuit.kind.is_like(kind)] or list(self.circuits)
        if kind.nominal_capacity_ah:
            candidates = [circuit.resized(kind.nominal_capacity_ah) for circuit in candidates]
        if len(candidates) == 1:
            return candidates[0]
        origins = np.linspace(0, len(log) - 1, 5).astype(np.intp)[1:]
        return min(candidates, key=lambda circuit: observe(circuit, log, origins).misfit.mean())

    def forecast(self, origins: Origins, samples: Places) -> Forecast:
        """`samples` is [origins, any]: later places in the log."""
        plain = origins.circuit_forecast(samples)
        in_knee = 1 - 1 / (1 + (plain.slope_v / KNEE_SLOPE_V) ** 2)
        voltage_share = 1 - in_knee * (1 - origins.circuit.knee_trust)
        quantiles = []
        for correction, centre, unit, share, calibration in zip(
            corrections(np, np.moveaxis(self._outputs(origins, samples, plain), -1, 0), levers(plain)),
            (plain.voltage_v, np.where(origins.has_temperature[:, None], plain.temperature_c, np.nan)),
            (VOLTAGE_UNIT_V, TEMPERATURE_UNIT_K),
            (voltage_share, np.ones_like(voltage_share)),
            self.calibration,
            strict=True,
        ):
            shift, below, above = calibration.applied(plain.seconds_ahead, *(unit * c.mean(axis=0) for c in correction))
            quantiles.append(centre + share * shift + np.stack([-below, np.zeros_like(shift), above]))
        voltage, temperature = quantiles
        held = np.clip(voltage[1], *origins.circuit.seen_voltage_v)
        return Forecast(voltage - voltage[1] + held, temperature, plain)

    def _outputs(self, origins: Origins, samples: Places, plain: CircuitForecast) -> Reals:
        """[members, origins, samples, OUTPUTS]"""
        if not self.weights:
            return np.zeros((1, *samples.shape, OUTPUTS))
        layers, members = Layers(self.weights), len(self.weights["output/bias"])
        # Features and outputs are only ever added at the end. An older network reads fewer, and says 0 for the rest.
        patches = origins.patch_features()[..., : self.network.patch_features]
        features = origins.sample_features(samples, plain)[..., : self.network.sample_features]
        states = self.network.encode_patches(layers, np.repeat(patches[None], members, axis=0))
        own_states = states[:, np.arange(len(samples))[:, None], patch_of(plain.seconds_ahead)]
        outputs = np.zeros((members, *samples.shape, OUTPUTS))
        outputs[..., : self.network.outputs] = self.network.predict_samples(
            layers, own_states, np.repeat(features[None], members, axis=0)
        )
        return outputs
