"""A calibrated model as one LiteRT file, for a battery gateway with no Python."""

from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from fadecast.lstm.fade.format_1 import outputs as format_1
from fadecast.lstm.fade.format_1.inputs import scale_tables
from fadecast.lstm.fade.format_1.model import Format1Model
from fadecast.lstm.fade.gateway import gateway_contract
from fadecast.lstm.fade.model import HIDDEN_GAIN, Model
from fadecast.lstm.fade.prior import CONTEXT_SCALES, PRIOR, SCALED_LIMIT, SEQUENCE_SCALES
from fadecast.lstm.fade.quantiles import SOH_OUTPUTS, read_ladder
from fadecast.lstm.fade.targets import RUNGS
from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.encoder import Inputs
from fadecast.lstm.networks.portable import PortableLayers
from fadecast.lstm.networks.sibling_attention import SiblingInputs
from fadecast.schemas.errors import FadecastError


def export_litert(model: Model | Format1Model) -> tuple[bytes, dict[str, Any]]:
    """The file, which uses built-in operators only, and a JSON-able account of its inputs and outputs."""
    if isinstance(model, Format1Model) and model.baseline:
        raise FadecastError(
            f"This model is the baseline {model.baseline}, which has no network to export. "
            "Choose another with `fadecast models promote`."
        )

    def answer(**inputs: Tensor) -> dict[str, Tensor]:
        age, headroom = tf.unstack(inputs["present"])
        ladder = _ladder(model, inputs, headroom) if isinstance(model, Model) else _format_1(model, inputs, headroom)
        cycles = age * tf.exp(ladder)
        return {"rul_cycles": cycles[:, -1], "rung_cycles": cycles}

    contract = gateway_contract(model)
    specs = {name: tf.TensorSpec(part["shape"], tf.float32, name) for name, part in contract["inputs"].items()}
    module = tf.Module()
    module.answer = tf.function(answer, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.answer.get_concrete_function(**specs)], module)
    return bytes(converter.convert()), contract


def _ladder(model: Model, inputs: dict[str, Tensor], headroom: Tensor) -> Tensor:
    """[quantiles, shares of the headroom], as logs of ages."""
    design = model.design if model.tuned else None
    sequence = _by_spread(inputs["sequence"], SEQUENCE_SCALES)
    context = _by_spread(inputs["context"], CONTEXT_SCALES | (design.scales if design else {}))
    layers, no_siblings = _layers(model.prior), tf.zeros((1, 1, 1, PRIOR.sibling_features))
    hidden = PRIOR.hidden(layers, SiblingInputs(sequence, context[..., : PRIOR.context], no_siblings))
    outputs = PRIOR.answer(layers, hidden)
    if design:
        parts = [sequence, tf.concat([HIDDEN_GAIN * hidden, context], 2)]
        parts += [_known(inputs["curves"])[None, None]] if design.reads_curves else []
        for_all = Inputs(*(tf.concat([part] * design.settings.members, 0) for part in parts))
        outputs = outputs + design.network(_layers(model.tuned), for_all)[..., :SOH_OUTPUTS]
    early, middle, late = (tf.reduce_mean(part[:, 0], axis=0) for part in read_ladder(tf.math, outputs))
    below, above = (side[: len(RUNGS)] for side in (model.calibration.below, model.calibration.above))
    early, late = middle + (early - middle) * below, middle + (late - middle) * above
    ladder = tf.stack([_lowest_to_come(early), middle, _lowest_to_come(late)])
    # A power law between each two rungs, as a sum of ramps, and a straight line before the first.
    knots = np.log(RUNGS).astype(np.float32)
    wanted = tf.math.log(headroom * format_1.HEADROOM_SHARES.astype(np.float32))
    ramps = tf.clip_by_value((wanted[None] - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)
    return ladder[:, :1] + (ladder[:, 1:] - ladder[:, :-1]) @ ramps + tf.minimum(wanted - knots[0], 0)


def _format_1(model: Format1Model, inputs: dict[str, Tensor], headroom: Tensor) -> Tensor:
    pairs = zip((inputs[name] for name in Inputs._fields if name in inputs), scale_tables(model.design), strict=True)
    scaled = Inputs(*(_known((values - centre) * gain) for values, (centre, gain) in pairs))
    log_ages, scales = format_1.read_ladder(tf.math, model.network(_layers(model.weights), scaled)[:, 0], headroom)
    middle, variance = tf.nn.moments(log_ages, axes=[0])
    spread = tf.sqrt(tf.reduce_mean(scales, axis=0) ** 2 + format_1.DISAGREEMENT**2 * variance)
    calibration = model.calibration
    early, late = (
        tf.sqrt((spread * s) ** 2 + np.square(calibration.doubt)) for s in (calibration.early, calibration.late)
    )
    highest_so_far = tf.stack(list(accumulate(tf.unstack(middle + late), tf.maximum)))
    return tf.stack([_lowest_to_come(middle - early), middle, highest_so_far])


def _lowest_to_come(rungs: Tensor) -> Tensor:
    return tf.stack(list(accumulate(tf.unstack(rungs)[::-1], tf.minimum))[::-1])


def _by_spread(values: Tensor, scales: dict[str, tuple[float, float]]) -> Tensor:
    """Scaled, as one window of one member."""
    centre, spread = np.array(list(scales.values()), np.float32).T
    return _known((values - centre) / spread)[None, None]


def _known(scaled: Tensor) -> Tensor:
    # NaN is the one value that differs from itself.
    known = tf.where(tf.equal(scaled, scaled), scaled, tf.zeros_like(scaled))
    return tf.clip_by_value(known, -SCALED_LIMIT, SCALED_LIMIT)


def _layers(weights: Weights) -> PortableLayers:
    return PortableLayers({name: tf.constant(values) for name, values in weights.items()})
