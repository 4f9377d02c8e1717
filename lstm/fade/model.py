"""A trained model: an ensemble of networks, or a baseline that stands in for one."""

from dataclasses import dataclass, field

import numpy as np

from lstm.fade.baselines import BASELINES, Baseline
from lstm.fade.calibration import Calibration
from lstm.fade.design import Design
from lstm.fade.features import Features
from lstm.fade.history import CellHistory
from lstm.fade.inputs import Scaler, network_of, unscaled_inputs
from lstm.fade.outlook import Outlook, combine, read_outputs
from lstm.networks.arrays import Weights
from lstm.networks.encoder import Inputs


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
        outputs = network_of(self.design).predict(self.weights, inputs).astype(np.float64)
        members = read_outputs(outputs, features.present, len(settings.further_targets))
        return combine(members) if fold is None else members[fold % settings.members]
