"""Exports a calibrated model as one LiteRT file, for a battery gateway with no Python."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from fadecast.lstm.fade.features import CONTEXT, SCALED_LIMIT, SEQUENCE, Scale
from fadecast.lstm.fade.gateway import HEADROOM_SHARES, gateway_contract
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.targets import LOSSES, TIMES, read_quantiles
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import Inputs
from fadecast.lstm.networks.portable import PortableLayers


def export_litert(model: FadeModel) -> tuple[bytes, dict[str, Any]]:
    """Return the model as a LiteRT file with built-in operators only, and the contract that describes it."""

    def answer(**inputs: Tensor) -> dict[str, Tensor]:
        """Return the quantiles of the cycles until end of life, and until each of `HEADROOM_SHARES` is lost.

        The headroom is the SOH that the cell has left above its threshold.
        """
        age, headroom = tf.unstack(inputs["present"])
        log_times = _log_passage_times(model, inputs)  # [quantiles, LOSSES]
        knots = np.log(LOSSES).astype(np.float32)
        log_losses = tf.math.log(headroom * HEADROOM_SHARES)  # [shares]
        # A power law between each two losses, as a sum of ramps, and a straight line before the first.
        ramps = tf.clip_by_value((log_losses[None] - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)
        after_first_loss = (log_times[:, 1:] - log_times[:, :-1]) @ ramps  # [quantiles, shares]
        before_first_loss = tf.minimum(log_losses - knots[0], 0)
        cycles = age * tf.exp(log_times[:, :1] + after_first_loss + before_first_loss)
        return {"rul_cycles": cycles[:, -1], "rung_cycles": cycles}

    contract = gateway_contract(model)
    specs = {name: tf.TensorSpec(part["shape"], tf.float32, name) for name, part in contract["inputs"].items()}
    module = tf.Module()
    module.answer = tf.function(answer, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.answer.get_concrete_function(**specs)], module)
    return bytes(converter.convert()), contract


def _log_passage_times(model: FadeModel, given: Mapping[str, Tensor]) -> Tensor:
    """Run the ensemble with no siblings, and return its calibrated log passage times, as [quantiles, LOSSES].

    A passage time is the time until a loss of SOH, in multiples of the cell's age.
    """
    network = model.network
    layers = PortableLayers({name: tf.constant(values) for name, values in model.weights.items()})
    context = _standardise(given["context"], CONTEXT | model.extra_scales)
    one_window = Inputs(
        sequence=_standardise(given["sequence"], SEQUENCE),
        context=context[: len(CONTEXT)],
        siblings=tf.zeros((1, network.sibling_features)),
        extra=context[len(CONTEXT) :] if model.extra_scales else None,
        curves=_fill_and_clip(given["curves"]) if model.reads_curves else None,
    )
    # The network takes [members, windows, ...].
    inputs = Inputs(*(None if part is None else tf.stack([part[None]] * network.members) for part in one_window))
    outputs = network.split_outputs(layers, network(layers, inputs)).quantiles[:, 0]  # [members, quantiles, targets]
    quantiles = tf.stack([tf.reduce_mean(part, axis=0) for part in read_quantiles(tf.math, outputs)])
    times = tf.unstack(model.calibration.apply(quantiles[None])[0, :, TIMES], axis=1)
    # A deeper loss never comes sooner.
    return tf.stack(list(accumulate(times[::-1], tf.minimum))[::-1], axis=1)


def _standardise(values: Tensor, scales: Mapping[str, Scale]) -> Tensor:
    """Centre, scale and clip the features on the last axis, as `features.standardise_features` does in NumPy."""
    centre, spread = np.array([scale[:2] for scale in scales.values()], np.float32).T
    return _fill_and_clip((values - centre) / spread)


def _fill_and_clip(scaled: Tensor) -> Tensor:
    """Replace NaN with zero, and clip to `SCALED_LIMIT` on either side."""
    # NaN is the one value that differs from itself.
    known = tf.where(tf.equal(scaled, scaled), scaled, tf.zeros_like(scaled))
    return tf.clip_by_value(known, -SCALED_LIMIT, SCALED_LIMIT)
