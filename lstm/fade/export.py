"""A calibrated model as one LiteRT file, for a battery gateway with no Python."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from fadecast.lstm.fade.features import CONTEXT, SCALED_LIMIT, SEQUENCE, Scale
from fadecast.lstm.fade.gateway import HEADROOM_SHARES, gateway_contract
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.targets import LOSSES, TIMES, read_quantiles
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import Inputs
from fadecast.lstm.networks.portable import PortableLayers


def export_litert(model: Model) -> tuple[bytes, dict[str, Any]]:
    """The file, which uses built-in operators only, and a JSON-able account of its inputs and outputs."""

    def answer(**inputs: Tensor) -> dict[str, Tensor]:
        age, headroom = tf.unstack(inputs["present"])
        times, knots = _passage_times(model, inputs), np.log(LOSSES).astype(np.float32)
        # A power law between each two losses, as a sum of ramps, and a straight line before the first.
        wanted = tf.math.log(headroom * HEADROOM_SHARES)
        ramps = tf.clip_by_value((wanted[None] - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)
        cycles = age * tf.exp(times[:, :1] + (times[:, 1:] - times[:, :-1]) @ ramps + tf.minimum(wanted - knots[0], 0))
        return {"rul_cycles": cycles[:, -1], "rung_cycles": cycles}

    contract = gateway_contract(model)
    specs = {name: tf.TensorSpec(part["shape"], tf.float32, name) for name, part in contract["inputs"].items()}
    module = tf.Module()
    module.answer = tf.function(answer, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.answer.get_concrete_function(**specs)], module)
    return bytes(converter.convert()), contract


def _passage_times(model: Model, given: Mapping[str, Tensor]) -> Tensor:
    """[quantiles, LOSSES], calibrated, with no siblings."""
    network, layers = model.network, PortableLayers({name: tf.constant(v) for name, v in model.weights.items()})
    context = _scaled(given["context"], CONTEXT | model.extra_scales)
    parts = (
        _scaled(given["sequence"], SEQUENCE),
        context[: len(CONTEXT)],
        tf.zeros((1, network.sibling_features)),
        context[len(CONTEXT) :] if model.extra_scales else None,
        _known(given["curves"]) if model.reads_curves else None,
    )
    inputs = Inputs(*(None if part is None else tf.stack([part[None]] * network.members) for part in parts))
    outputs = network.split_outputs(layers, network(layers, inputs)).quantiles[:, 0]
    quantiles = tf.stack([tf.reduce_mean(part, axis=0) for part in read_quantiles(tf.math, outputs)])
    times = tf.unstack(model.calibration.apply(quantiles[None])[0, :, TIMES], axis=1)
    return tf.stack(list(accumulate(times[::-1], tf.minimum))[::-1], axis=1)


def _scaled(values: Tensor, scales: Mapping[str, Scale]) -> Tensor:
    centre, spread = np.array([scale[:2] for scale in scales.values()], np.float32).T
    return _known((values - centre) / spread)


def _known(scaled: Tensor) -> Tensor:
    # NaN is the one value that differs from itself.
    known = tf.where(tf.equal(scaled, scaled), scaled, tf.zeros_like(scaled))
    return tf.clip_by_value(known, -SCALED_LIMIT, SCALED_LIMIT)
