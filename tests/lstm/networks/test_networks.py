from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from lstm.networks.forward import forward
from lstm.networks.portable import PortableNetwork
from lstm.networks.shape import Inputs, NetworkShape
from lstm.networks.trainable import CpuNetwork, trainable_network
from lstm.networks.weights import first_weights, flatten, unflatten, weight_shapes

LSTM = NetworkShape(steps=3, features=2, context=1, outputs=2, members=2, units=3, head_units=4, activation="tanh")
STACKED = replace(LSTM, layers=3, context=0, activation="softsign")
MLP = replace(LSTM, kind="mlp", layers=2, activation="sigmoid")
PYRAMID = replace(LSTM, kind="pyramid", curve_cycles=3, curve_voltages=5, curve_channels=2, activation="relu")


def random_case(shape, windows=4):
    random = np.random.default_rng(1)

    def normal(*dimensions):
        return random.normal(0, 0.6, dimensions).astype(np.float32)

    weights = {name: normal(*dimensions) for name, dimensions in weight_shapes(shape).items()}
    sizes = [(shape.steps, shape.features), (shape.context,), (shape.curve_cycles, shape.curve_voltages)]
    return weights, Inputs(*(normal(shape.members, windows, *size) for size in sizes))


def outputs_and_gradients(network, weights, inputs):
    tensors = {name: tf.constant(values) for name, values in weights.items()}
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = network(tensors)(Inputs(*map(tf.constant, inputs)))
        loss = tf.reduce_sum(tf.sin(outputs))
    return outputs, tape.gradient(loss, tensors)


@pytest.mark.parametrize("on_gpu", [False, True], ids=["for a CPU", "for a GPU"])
@pytest.mark.parametrize("shape", [LSTM, STACKED, MLP, PYRAMID], ids=["lstm", "stacked", "mlp", "pyramid"])
def test_training_matches_numpy_forwards_and_automatic_differentiation_backwards(on_gpu, shape):
    weights, inputs = random_case(shape)
    _, wanted = outputs_and_gradients(partial(PortableNetwork, shape), weights, inputs)
    network = trainable_network(shape, on_gpu)
    outputs, gradients = tf.function(lambda: outputs_and_gradients(network, weights, inputs), autograph=False)()
    np.testing.assert_allclose(outputs, forward(shape, weights, inputs), atol=1e-5)
    for name in weights:
        assert np.abs(wanted[name]).max() > 0
        np.testing.assert_allclose(gradients[name], wanted[name], atol=1e-5, err_msg=name)


def test_a_member_reads_only_its_own_weights_and_a_window_only_its_own_inputs():
    weights, inputs = random_case(PYRAMID)
    alone = forward(
        replace(PYRAMID, members=1),
        {name: values[1:] for name, values in weights.items()},
        Inputs(*(part[1:, 2:3] for part in inputs)),
    )
    np.testing.assert_allclose(alone, forward(PYRAMID, weights, inputs)[1:, 2:3], atol=1e-6)


def test_a_pyramid_point_reaches_one_neighbour_further_with_each_cycle():
    weights, inputs = random_case(PYRAMID, windows=1)
    tensors = {name: tf.constant(values) for name, values in weights.items()}
    changed = inputs.curves.copy()
    changed[:, :, 1, 0] += 1
    rows = [CpuNetwork(PYRAMID, tensors).pyramid(tf.constant(curves)) for curves in (inputs.curves, changed)]
    moved = np.abs(rows[0] - rows[1])[0, 0].reshape(5, 2).max(axis=1) > 0
    assert moved.tolist() == [True, True, True, False, False]


def test_flattening_loses_nothing():
    weights = first_weights(PYRAMID, seed=3)
    np.testing.assert_equal(unflatten(PYRAMID, flatten(PYRAMID, weights)), weights)
