"""A trained model: an ensemble of networks, or a baseline that stands in for one."""

from dataclasses import dataclass, field

import numpy as np

from lstm.baselines import BASELINES, Baseline
from lstm.calibration import Calibration
from lstm.design import Design
from lstm.features import Features
from lstm.history import CellHistory
from lstm.inputs import Scaler, network_shape, unscaled_inputs
from lstm.networks.forward import forward
from lstm.networks.shape import Inputs, Weights
from lstm.outlook import Outlook, combine, read_outputs


@dataclass(frozen=True)
class Model:
    design: Design
    weights: Weights
    calibration: Calibration = field(default_factory=Calibration)
    baseline: Baseline | None = None
    """Set when a baseline is published in place of the network."""

    @property
    def method(self) -> str:
        return self.baseline or self.design.settings.network

    @property
    def reads_curves(self) -> bool:
        return self.baseline is None and self.design.curves is not None

    def outlook(self, history: CellHistory, features: Features, fold: int | None = None) -> Outlook:
        """The whole ensemble's opinion, or that of the member which never saw `fold`."""
        if self.baseline is not None:
            return BASELINES[self.baseline](features.present)
        settings = self.design.settings
        scaler, unscaled = Scaler(self.design), unscaled_inputs(self.design, history, features)
        parts = zip(*(scaler.for_member(member, unscaled) for member in range(settings.members)), strict=True)
        inputs = Inputs(*(np.stack(part) for part in parts if part[0] is not None))
        outputs = forward(network_shape(self.design), self.weights, inputs).astype(np.float64)
        members = read_outputs(outputs, features.present, len(settings.further_targets))
        return combine(members) if fold is None else members[fold % settings.members]
