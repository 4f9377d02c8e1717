from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from fadecast.lstm.networks.fade import Inputs
from fadecast.lstm.networks.mlp import Mlp
from fadecast.lstm.networks.network import flatten, unflatten, weight_shapes
from fadecast.lstm.networks.portable import PortableLayers
from fadecast.lstm.networks.pyramid import CHANNELS, Pyramid
from fadecast.lstm.networks.stacked_lstm import StackedLstm
from fadecast.lstm.networks.trainable import CpuLayers, trainable_layers

SIZES = {"steps": 3, "features": 2, "context": 1, "sibling_features": 6, "targets": 2, "members": 2, "units": 3}
LSTM = StackedLstm(**SIZES, layers=1, activation="tanh", extra_inputs=("lot",))
STACKED = replace(LSTM, layers=3)
MLP = Mlp(**SIZES, layers=2, activation="softsign")
PYRAMID = Pyramid(**SIZES, layers=1, activation="relu", curve_voltages=5)


def random_case(network, windows=4):
    random = np.random.default_rng(1)

    def normal(*dimensions):
        return random.normal(0, 0.6 if dimensions[1] < 20 else 0.1, dimensions).astype(np.float32)

    weights = {name: normal(*dimensions) for name, dimensions in weight_shapes(network).items()}
    sizes = [(network.steps, network.features), (network.context,), (3, network.sibling_features), (1,), (3, 5)]
    inputs = Inputs(*(normal(network.members, windows, *size) for size in sizes))
    inputs.siblings[..., 0] = [1, 1, 0]
    return weights, inputs


def outputs_and_gradients(network, layers, weights, inputs):
    tensors = {name: tf.constant(values) for name, values in weights.items()}
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = network(layers(tensors), Inputs(*map(tf.constant, inputs)))
        loss = tf.reduce_sum(tf.sin(outputs))
    return outputs, tape.gradient(loss, tensors)


@pytest.mark.parametrize("on_gpu", [False, True], ids=["for a CPU", "for a GPU"])
@pytest.mark.parametrize("network", [LSTM, STACKED, MLP, PYRAMID], ids=["lstm", "stacked", "mlp", "pyramid"])
def test_training_matches_numpy_forwards_and_automatic_differentiation_backwards(on_gpu, network):
    weights, inputs = random_case(network)
    _, wanted = outputs_and_gradients(network, PortableLayers, weights, inputs)
    layers = trainable_layers(network, on_gpu)
    outputs, gradients = tf.function(lambda: outputs_and_gradients(network, layers, weights, inputs), autograph=False)()
    np.testing.assert_allclose(outputs, network.predict(weights, inputs), atol=1e-4)
    for name in weights:
        assert np.abs(wanted[name]).max() > 0
        np.testing.assert_allclose(gradients[name], wanted[name], rtol=1e-3, atol=1e-3, err_msg=name)


def test_a_member_reads_only_its_own_weights_and_a_window_only_its_own_inputs():
    weights, inputs = random_case(PYRAMID)
    alone = replace(PYRAMID, members=1).predict(
        {name: values[1:] for name, values in weights.items()},
        Inputs(*(part[1:, 2:3] for part in inputs)),
    )
    np.testing.assert_allclose(alone, PYRAMID.predict(weights, inputs)[1:, 2:3], atol=1e-5)


def test_a_pyramid_point_reaches_one_neighbour_extra_with_each_cycle():
    weights, inputs = random_case(PYRAMID, windows=1)
    tensors = {name: tf.constant(values) for name, values in weights.items()}
    changed = inputs.curves.copy()
    changed[:, :, 1, 0] += 1
    rows = [
        CpuLayers(tensors).convolutional_lstm("pyramid", tf.constant(curves)) for curves in (inputs.curves, changed)
    ]
    moved = np.abs(rows[0] - rows[1])[0, 0].reshape(5, CHANNELS).max(axis=1) > 0
    assert moved.tolist() == [True, True, True, False, False]


def test_siblings_count_in_any_order_and_an_empty_slot_for_nothing():
    weights, inputs = random_case(LSTM)
    changed = inputs.siblings[:, :, [1, 0, 2]]
    changed[:, :, 2, 1:] += 1
    before, after = (LSTM.predict(weights, case) for case in (inputs, inputs._replace(siblings=changed)))

    np.testing.assert_allclose(after[..., :6], before[..., :6], atol=1e-5)  # The quantiles.


def test_flattening_loses_nothing():
    weights = PYRAMID.initial_weights(seed=3)
    np.testing.assert_equal(unflatten(PYRAMID, flatten(PYRAMID, weights)), weights)
