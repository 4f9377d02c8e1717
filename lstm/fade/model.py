"""A fade model: one network's weights, as pretrained or as a lab has trained them on, and their calibration."""

from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.curves import Curves, soh_curves
from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.extra_features import curve_inputs, named_features
from fadecast.lstm.fade.features import scaled
from fadecast.lstm.fade.pool import Observation
from fadecast.lstm.fade.residuals import sibling_residuals
from fadecast.lstm.fade.targets import HORIZONS, LOSSES, read_quantiles
from fadecast.lstm.fade.windows import network_inputs
from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.fade import FadeNetwork, Inputs, Outputs
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.network import unflatten
from fadecast.schemas.arrays import Reals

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
    def extra_scales(self) -> dict[str, tuple[float, float]]:
        return self.design.scales if self.is_tuned else {}

    def inputs(self, seen: Observation) -> Inputs:
        scales = self.extra_scales
        extra = scaled(named_features(seen, scales), scales) if scales else None
        curves = curve_inputs(seen) if self.reads_curves else None
        return network_inputs(seen.origins, seen.siblings)._replace(extra=extra, curves=curves)

    def predict(self, seen: Observation, fold: int | None = None) -> Prediction:
        """From the whole ensemble, or from the member that never saw `fold`."""
        network, inputs = self.network, Inputs(*(None if part is None else part[None] for part in self.inputs(seen)))
        members = range(network.members) if fold is None else [fold % network.members]
        answers = [network.predict({name: v[m, None] for name, v in self.weights.items()}, inputs) for m in members]
        outputs: Outputs = network.split_outputs(Layers({}), np.concatenate(answers, dtype=np.float64))
        quantiles = np.stack(read_quantiles(np, outputs.quantiles), axis=2)
        return Prediction(quantiles.mean(axis=0), outputs.attention.mean(axis=0))

    def curves(self, seen: Observation, prediction: Prediction) -> Curves:
        """Returns the calibrated SOH curves from each origin."""
        origins = seen.origins
        ahead, soh = soh_curves(self.calibration.apply(prediction.quantiles), origins.soh, origins.age)
        residuals = sibling_residuals(seen, prediction.attention, ahead)
        return Curves(ahead, np.maximum(soh + residuals[:, None], 0))
