"""A fade model: the prior, and what a fleet has taught on top of it."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from fadecast.lstm.fade.calibration import Calibration
from fadecast.lstm.fade.curves import Curves, drops_at, soh_curves, with_shared_jumps
from fadecast.lstm.fade.design import Design
from fadecast.lstm.fade.further import CHANNEL, further_features, positive_level, with_missing
from fadecast.lstm.fade.history import CellHistory, Reals
from fadecast.lstm.fade.observation import Observation
from fadecast.lstm.fade.prior import CONTEXT_SCALES, PRIOR, SCALED_LIMIT, scaled, shipped_weights
from fadecast.lstm.fade.quantiles import SOH_OUTPUTS, Quantiles, read_outputs
from fadecast.lstm.fade.replicates import towards_replicates
from fadecast.lstm.fade.targets import HORIZONS
from fadecast.lstm.networks.arrays import Floats, Weights
from fadecast.lstm.networks.encoder import Inputs
from fadecast.lstm.networks.layers import Layers
from fadecast.lstm.networks.sibling_attention import SiblingInputs

PRIOR_METHOD = "prior"
# The prior's hidden layer is read at this scale, so that tuning moves its weights gently.
HIDDEN_GAIN = 0.3
# How far beyond every training cell a cell must lie to be unlike them, and what to call that.
FAMILIAR = {
    "start_soh": (0.06, "starting SOH"),
    "temperature_c": (8.0, "temperature"),
    "in_storage": (0.0, "kind of test"),
}


class FadeModel(Protocol):
    """What forecasting needs of a model, in today's format or an earlier one."""

    @property
    def method(self) -> str: ...

    @property
    def reads_curves(self) -> bool: ...

    @property
    def folds(self) -> dict[str, int]: ...

    def curves(self, seen: Observation, fold: int | None = None) -> Curves:
        """From the whole ensemble, or from the member that never saw `fold`."""

    def further_curves(self, seen: Observation, ahead: Reals) -> dict[str, Reals]:
        """[quantiles, cycles ahead] of each further target after the first origin, NaN beyond four times its age."""

    def how_unlike(self, history: CellHistory) -> str | None:
        """A sentence, if the cell lies outside what the fleet taught."""


@dataclass(frozen=True)
class Model:
    prior: Weights = field(default_factory=shipped_weights)
    design: Design | None = None
    tuned: Weights = field(default_factory=dict)
    """Of `design.network`. Empty where the prior is published as it is."""
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def method(self) -> str:
        return self.design.settings.network if self.design and self.tuned else PRIOR_METHOD

    @property
    def reads_curves(self) -> bool:
        return self.method == "pyramid"

    @property
    def folds(self) -> dict[str, int]:
        return self.design.folds if self.design else {}

    def curves(self, seen: Observation, fold: int | None = None) -> Curves:
        model = Model(self.prior) if fold is None and self.how_unlike(seen.history) else self
        quantiles = model.calibration.apply(model.quantiles(seen, fold))
        return towards_replicates(
            curves_of(quantiles, seen), seen.origins, seen.siblings, model.calibration.replicate_trust
        )

    def quantiles(self, seen: Observation, fold: int | None = None) -> Quantiles:
        """Before calibration."""
        hidden, outputs = self.read_prior(seen.inputs)
        if not (self.design and self.tuned):
            return read_outputs(outputs[None].astype(np.float64))
        network, weights = self.design.network, self.tuned
        if fold is not None:
            weights = {name: values[fold % network.members][None] for name, values in weights.items()}
            network = replace(network, members=1)
        inputs = tuned_inputs(self.design, seen, hidden)
        for_all = (None if part is None else np.repeat(part[None], network.members, axis=0) for part in inputs)
        corrected = network.predict(weights, Inputs(*for_all)).astype(np.float64)
        corrected[..., :SOH_OUTPUTS] += outputs
        return read_outputs(corrected)

    def read_prior(self, inputs: SiblingInputs) -> tuple[Floats, Floats]:
        """The prior's last hidden layer and its outputs, for each origin."""
        layers = Layers(self.prior)
        hidden = PRIOR.hidden(layers, SiblingInputs(*(part[None] for part in inputs)))
        return hidden[0], PRIOR.answer(layers, hidden)[0]

    def further_curves(self, seen: Observation, ahead: Reals) -> dict[str, Reals]:
        if not (self.design and self.tuned and self.design.settings.further_targets):
            return {}
        drops, ages = self.quantiles(seen).drops[0], ahead / seen.origins.age[0]
        curves: dict[str, Reals] = {}
        for target, name in enumerate(self.design.settings.further_targets, start=1):
            if name in seen.history.channels and f"{CHANNEL}{name}:now" in self.design.scales:
                now = positive_level(seen.history.channels[name])[seen.readings[0]]
                values = np.sort(now * np.exp(-drops_at(drops[target], ages[None])), axis=0)
                curves[name] = np.where(ages <= HORIZONS[-1], values, np.nan)
        return curves

    def how_unlike(self, history: CellHistory) -> str | None:
        why = self.design and self.design.folds and _difference(self.design, history)
        return f"{why}, so it is forecast by the prior alone." if why and self.tuned else None


def curves_of(quantiles: Quantiles, seen: Observation) -> Curves:
    return with_shared_jumps(soh_curves(quantiles, seen.origins.level, seen.origins.age), seen.origins, seen.siblings)


def tuned_inputs(design: Design, seen: Observation, hidden: Floats) -> Inputs:
    features, curves = further_features(seen.history, seen.readings, design.reads_curves)
    context = [HIDDEN_GAIN * hidden, seen.inputs.context]
    if design.scales:
        context.append(scaled(with_missing(features, list(design.scales), len(hidden)), design.scales))
    curves = np.nan_to_num(np.clip(curves, -SCALED_LIMIT, SCALED_LIMIT)).astype(np.float32)
    return Inputs(seen.inputs.sequence, np.concatenate(context, axis=1), curves if design.reads_curves else None)


def context_names(design: Design) -> list[str]:
    """Of the columns of `tuned_inputs`' context."""
    return [*["hidden"] * PRIOR.answer_units, *CONTEXT_SCALES, *design.scales]


def _difference(design: Design, history: CellHistory) -> str | None:
    if history.cell_id in design.folds and not design.settings.screening_cycle:
        return None
    chemistry = history.labels.get("chemistry")
    if chemistry and design.chemistries and chemistry not in design.chemistries:
        return f"No training cell has the chemistry {chemistry}"
    first, last = design.settings.origin_cycles
    if not first <= history.cycle[-1] <= last:
        return f"It is outside cycles {first:.0f} to {last:.0f}, at which the model screens cells"
    traits = {"start_soh": np.median(history.soh[:3]), "in_storage": history.in_storage, **history.conditions}
    for name, (low, high) in design.ranges.items():
        allowance, words = FAMILIAR[name]
        if name in traits and not low - allowance <= traits[name] <= high + allowance:
            return f"Its {words} is unlike that of any training cell"
    return None
