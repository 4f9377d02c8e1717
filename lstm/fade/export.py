"""The calibrated ensemble as one LiteRT file, for a battery gateway with no Python."""

from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from lstm.fade.gateway import gateway_contract
from lstm.fade.inputs import SCALED_LIMIT, Scaler, network_of
from lstm.fade.model import Model
from lstm.fade.outlook import ANCHOR_FADE, DISAGREEMENT, read_ladder
from lstm.networks.arrays import Tensor
from lstm.networks.encoder import Inputs
from lstm.networks.portable import PortableLayers
from schemas.errors import FadecastError


def export_litert(model: Model) -> tuple[bytes, dict[str, Any]]:
    """The file, which uses built-in operators only, and a JSON-able account of its inputs and outputs."""
    if model.baseline is not None:
        raise FadecastError(
            f"This model is the baseline {model.baseline}, which has no network to export. "
            "Choose another with `fadecast models promote`."
        )
    contract = gateway_contract(model)
    specs = {name: tf.TensorSpec(part["shape"], tf.float32, name) for name, part in contract["inputs"].items()}
    module = tf.Module()
    module.answer = tf.function(lambda **inputs: answer(model, inputs), autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.answer.get_concrete_function(**specs)], module)
    return bytes(converter.convert()), contract


def answer(model: Model, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    age, headroom = tf.unstack(inputs["present"])
    unscaled = [inputs[name] for name in Inputs._fields if name in inputs]
    scaled = (scale(values, *tables) for values, tables in zip(unscaled, Scaler(model.design).parts, strict=True))
    layers = PortableLayers({name: tf.constant(values) for name, values in model.weights.items()})
    outputs = network_of(model.design)(layers, Inputs(*scaled))[:, 0]
    log_ages, scales = read_ladder(tf.math, outputs, tf.math.log(headroom / ANCHOR_FADE))
    middle, variance = tf.nn.moments(log_ages, axes=[0])
    spread = tf.sqrt(tf.reduce_mean(scales, axis=0) ** 2 + DISAGREEMENT**2 * variance)
    calibration = model.calibration
    early, late = (
        tf.sqrt((spread * side) ** 2 + np.square(calibration.doubt)) for side in (calibration.early, calibration.late)
    )
    early = tf.stack(list(accumulate(tf.unstack(middle - early)[::-1], tf.minimum))[::-1])
    late = tf.stack(list(accumulate(tf.unstack(middle + late), tf.maximum)))
    cycles = age * tf.exp(tf.stack([early, middle, late]))
    return {"rul_cycles": cycles[:, -1], "rung_cycles": cycles}


def scale(values: Tensor, centre: np.ndarray, gain: np.ndarray) -> Tensor:
    """[members, 1, ...]: one window as each member reads it."""
    shape = (len(centre), *[1] * len(values.shape), -1)
    standard = (values - centre.reshape(shape)) * gain.reshape(shape)
    # NaN is the one value that differs from itself.
    known = tf.where(tf.equal(standard, standard), standard, tf.zeros_like(standard))
    return tf.clip_by_value(known, -SCALED_LIMIT, SCALED_LIMIT)
