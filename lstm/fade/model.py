"""A fade model: a network's weights, either pretrained or tuned on a lab's cells, and their calibration."""

from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.curves import SohCurves, soh_curves
from fadecast.lstm.fade.extra_features import curve_inputs, extra_feature_columns
from fadecast.lstm.fade.features import standardise_features
from fadecast.lstm.fade.residuals import sibling_residuals
from fadecast.lstm.fade.spec import ModelSpec
from fadecast.lstm.fade.targets import HORIZONS, LOSSES, read_quantiles
from fadecast.lstm.fade.windows import network_inputs
from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.fade import FadeNetwork, Inputs, Outputs
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.network import unflatten
from fadecast.schemas.arrays import Reals

PRIOR_METHOD = "prior"
PRIOR_WEIGHTS_FILE, PRIOR_RECIPE_FILE = "prior.npy", "prior.json"
# The prior is the mean of two networks from different seeds, since much of one network's error is down to chance.
PRIOR_NETWORK = replace(ModelSpec().network, members=2)
# Real cells outlive the prior's P90 less often than simulated ones, so until a lab has calibrated it that side is cut.
PRIOR_UPPER_BAND_FACTOR = 0.92
PRIOR_CALIBRATION = Calibration(above=[PRIOR_UPPER_BAND_FACTOR] * len(LOSSES) + [1.0] * len(HORIZONS))


@cache
def shipped_weights() -> Weights:
    """Load the prior's weights, which come with the package. `fadecast pretrain` makes them."""
    with (resources.files("fadecast.lstm.fade") / PRIOR_WEIGHTS_FILE).open("rb") as file:
        return unflatten(PRIOR_NETWORK, np.load(file, allow_pickle=False))


class Prediction(NamedTuple):
    """The mean output of an ensemble's members, before calibration."""

    quantiles: Reals
    """[origins, quantiles, targets]"""
    attention: Reals
    """[origins, MAX_SIBLINGS]: the share of the attention that the sibling in each slot got."""


@dataclass(frozen=True)
class FadeModel:
    """A network's weights with their specification and calibration. With no arguments, it is the shipped prior."""

    weights: Weights = field(default_factory=shipped_weights)
    spec: ModelSpec = field(default_factory=ModelSpec)
    is_tuned: bool = False
    """If not, the weights are a prior's, and `spec` only says which cells calibrated it."""
    calibration: Calibration = PRIOR_CALIBRATION

    @property
    def network(self) -> FadeNetwork:
        """The architecture that the weights belong to."""
        return self.spec.network if self.is_tuned else PRIOR_NETWORK

    @property
    def method(self) -> str:
        """The model's name in the tables: "prior", or the kind of network that was tuned, such as "lstm"."""
        return self.spec.settings.network if self.is_tuned else PRIOR_METHOD

    @property
    def reads_curves(self) -> bool:
        """Whether the network takes discharge curves as an input."""
        return self.network.curve_voltages > 0

    @property
    def extra_scales(self) -> dict[str, tuple[float, float]]:
        """The centre and spread of each label and condition that the network reads beyond the prior's inputs."""
        return self.spec.scales if self.is_tuned else {}

    def inputs(self, batch: OriginBatch) -> Inputs:
        """Return the network's inputs, with a row for each origin."""
        inputs = network_inputs(batch.origins, batch.siblings)
        if scales := self.extra_scales:
            inputs = inputs._replace(extra=standardise_features(extra_feature_columns(batch, scales), scales))
        if self.reads_curves:
            inputs = inputs._replace(curves=curve_inputs(batch))
        return inputs

    def predict(self, batch: OriginBatch, fold: int | None = None) -> Prediction:
        """Run the ensemble on the batch, and return the mean of its members' outputs.

        Given a cross-validation `fold`, a tuned model runs only the one member that was not trained on that fold.
        """
        network = self.network
        members = list(range(network.members))
        if self.is_tuned and fold is not None:
            members = [fold % network.members]
        # Members run one at a time, so inputs and weights have a leading axis of length 1.
        inputs = Inputs(*(None if part is None else part[None] for part in self.inputs(batch)))
        member_outputs = []
        for member in members:
            weights = {name: values[member, None] for name, values in self.weights.items()}
            member_outputs.append(network.predict(weights, inputs))
        outputs: Outputs = network.split_outputs(Layers({}), np.concatenate(member_outputs, dtype=np.float64))
        quantiles = np.stack(read_quantiles(np, outputs.quantiles), axis=2)  # [members, origins, quantiles, targets]
        return Prediction(quantiles.mean(axis=0), outputs.attention.mean(axis=0))

    def curves(self, batch: OriginBatch, prediction: Prediction) -> SohCurves:
        """Return the calibrated SOH curves from each origin, with the siblings' residuals added."""
        origins = batch.origins
        ahead, soh = soh_curves(self.calibration.apply(prediction.quantiles), origins.soh, origins.age)
        residuals = sibling_residuals(batch, prediction.attention, ahead)
        return SohCurves(ahead, np.maximum(soh + residuals[:, None], 0))
