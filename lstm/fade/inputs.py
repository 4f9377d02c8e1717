"""From named features to the arrays that each member of the ensemble reads."""

from collections.abc import Iterable

import numpy as np

from lstm.fade.design import Design, Scale, label_fact
from lstm.fade.features import STEPS, Features
from lstm.fade.history import CellHistory
from lstm.fade.outlook import output_count
from lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS
from lstm.networks.arrays import Floats
from lstm.networks.choices import NETWORKS
from lstm.networks.encoder import EncoderNetwork, Inputs

# In standard deviations. It keeps one wild sensor from swamping everything else.
SCALED_LIMIT = 5.0


def network_of(design: Design) -> EncoderNetwork:
    settings = design.settings
    return NETWORKS[settings.network](
        steps=STEPS,
        features=len(design.steps),
        context=len(design.facts),
        outputs=output_count(len(settings.further_targets)),
        members=settings.members,
        input_names=(*design.steps, *design.facts),
        layers=settings.layers,
        units=settings.units,
        activation=settings.activation,
        curve_cycles=CURVE_ROWS if design.curves else 0,
        curve_voltages=CURVE_POINTS if design.curves else 0,
    )


def unscaled_inputs(design: Design, history: CellHistory, features: Features) -> Inputs:
    """The features that the design names, in its order, with NaN for what the cell lacks."""
    count = len(features.present.age)
    facts = features.facts | {label_fact(*pair): np.ones(count) for pair in history.labels.items()}
    context = [facts.get(name, np.full(count, 0 if name.startswith("label:") else np.nan)) for name in design.facts]
    curves = features.curves if features.curves is not None else np.full((count, CURVE_ROWS, CURVE_POINTS), np.nan)
    return Inputs(
        np.stack([features.steps[name] for name in design.steps], axis=-1).astype(np.float32),
        np.stack(context, axis=-1).astype(np.float32),
        curves.astype(np.float32) if design.curves else None,
    )


class Scaler:
    """Each member's centres and gains, as [members, features] for each of the inputs."""

    def __init__(self, design: Design) -> None:
        groups = [design.steps.values(), design.facts.values(), *([[design.curves]] if design.curves else [])]
        self.parts = [tables(scales) for scales in groups]

    def for_member(self, member: int, unscaled: Inputs) -> Inputs:
        """What is unknown reads as the average of the member's training cells."""
        scaled = []
        for values, (centre, gain) in zip(unscaled, self.parts, strict=False):
            standard = np.clip((values - centre[member]) * gain[member], -SCALED_LIMIT, SCALED_LIMIT)
            scaled.append(np.where(np.isnan(standard), np.float32(0), standard))
        return Inputs(*scaled)


def tables(scales: Iterable[Scale]) -> tuple[Floats, Floats]:
    centres, gains = np.array([(scale.centre, scale.gain) for scale in scales], dtype=np.float32).transpose(1, 2, 0)
    return centres, gains
