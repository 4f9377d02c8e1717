"""A fade model: one network's weights, as pretrained or as a lab has trained them on, and their calibration."""

from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.curves import Curves, fade_at, soh_curves
from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.features import scaled
from fadecast.lstm.fade.further import curve_inputs, named_features, present_value
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.pool import Observation
from fadecast.lstm.fade.targets import HORIZONS, LOSSES, read_quantiles
from fadecast.lstm.fade.windows import network_inputs
from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.fade import FadeNetwork, Inputs, Outputs
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.network import unflatten

PRIOR_METHOD = "prior"
WEIGHTS_FILE, RECIPE_FILE = "prior.npy", "prior.json"
PRIOR = replace(Design().network, members=1)
# Real cells outlive the prior's P90 less often than simulated ones, so until a lab has calibrated it that side is cut.
PRIOR_CALIBRATION = Calibration(above=[0.92] * len(LOSSES) + [1.0] * len(HORIZONS))


@cache
def shipped_weights() -> Weights:
    """The prior: the weights that come with the package. `fadecast pretrain` makes them."""
    with (resources.files("fadecast.lstm.fade") / WEIGHTS_FILE).open("rb") as file:
        return unflatten(PRIOR, np.load(file, allow_pickle=False))


class Prediction(NamedTuple):
    """The mean of an ensemble's members, before calibration. Each array has a row for each origin."""

    quantiles: Reals
    """[origins, quantiles, targets]"""
    further: Reals
    """[origins, quantiles, further targets x horizons]"""
    attention: Reals


@dataclass(frozen=True)
class Model:
    weights: Weights = field(default_factory=shipped_weights)
    design: Design = field(default_factory=Design)
    is_tuned: bool = False
    """If not, the weights are a prior's, and `design` only says which cells calibrated it."""
    calibration: Calibration = PRIOR_CALIBRATION

    @property
    def network(self) -> FadeNetwork:
        return self.design.network if self.is_tuned else PRIOR

    @property
    def method(self) -> str:
        return self.design.settings.network if self.is_tuned else PRIOR_METHOD

    @property
    def reads_curves(self) -> bool:
        return self.network.curve_voltages > 0

    @property
    def further_scales(self) -> dict[str, tuple[float, float]]:
        return self.design.scales if self.is_tuned else {}

    def inputs(self, seen: Observation) -> Inputs:
        scales = self.further_scales
        further = scaled(named_features(seen, scales), scales) if scales else None
        curves = curve_inputs(seen) if self.reads_curves else None
        return network_inputs(seen.origins, seen.siblings)._replace(further=further, curves=curves)

    def predict(self, seen: Observation, fold: int | None = None) -> Prediction:
        """From the whole ensemble, or from the member that never saw `fold`."""
        network, inputs = self.network, Inputs(*(None if part is None else part[None] for part in self.inputs(seen)))
        members = range(network.members) if fold is None else [fold % network.members]
        answers = [network.predict({name: v[m, None] for name, v in self.weights.items()}, inputs) for m in members]
        outputs: Outputs = network.split(Layers({}), np.concatenate(answers, dtype=np.float64))
        quantiles = np.stack(read_quantiles(np, outputs.quantiles), axis=2)
        further = np.stack(read_quantiles(np, outputs.further, 0.0), axis=2)
        return Prediction(*(part.mean(axis=0) for part in (quantiles, further, outputs.attention)))

    def curves(self, seen: Observation, prediction: Prediction) -> Curves:
        origins = seen.origins
        return soh_curves(self.calibration.apply(prediction.quantiles), origins.soh, origins.age)

    def further_curves(self, seen: Observation, prediction: Prediction, cell: int, ahead: Reals) -> dict[str, Reals]:
        """[quantiles, cycles ahead] of each further target of a cell with one origin. NaN beyond the last horizon."""
        names, history = self.design.further_targets if self.is_tuned else (), seen.histories[cell]
        curves: dict[str, Reals] = {}
        for target, name in enumerate(names):
            if name in history.channels:
                horizons = ahead / seen.origins.age[cell]
                fades = fade_at(np.hsplit(prediction.further[cell], len(names))[target], horizons[None])
                values = np.sort(present_value(history.channels[name])[-1] * np.exp(-fades), axis=0)
                curves[name] = np.where(horizons <= HORIZONS[-1], values, np.nan)
        return curves
