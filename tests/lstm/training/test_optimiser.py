import numpy as np
import pytest
import tensorflow as tf

from fadecast.lstm.networks.network import flatten, parameter_slices
from fadecast.lstm.training.optimiser import ADAM_BETA_2, OptimiserState, apply_gradient, learning_rate
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.training.toy import NETWORK

WEIGHTS = flatten(NETWORK, NETWORK.initial_weights(0))


def after(settings, gradients):
    state = OptimiserState.initial(WEIGHTS)
    for step, gradient in enumerate(gradients):
        state = apply_gradient(NETWORK, settings, state, tf.constant(gradient), tf.constant(step))
    return state.weights.numpy()


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_steps_match_keras(optimiser):
    gradients = np.random.default_rng(0).normal(0, 0.02, (5, *WEIGHTS.shape)).astype(np.float32)
    reference = {
        "adamw": tf.keras.optimizers.Adam(0.01, beta_2=ADAM_BETA_2, epsilon=1e-12),
        "sgd": tf.keras.optimizers.SGD(0.01, momentum=0.9),
    }[optimiser]
    variable = tf.Variable(WEIGHTS)
    for gradient in gradients:
        reference.apply_gradients([(tf.constant(gradient), variable)])
    settings = TrainSettings(optimiser=optimiser, learning_rate=0.01, schedule="constant", weight_decay=0)
    np.testing.assert_allclose(after(settings, gradients), variable, atol=1e-5)


def test_decay_shrinks_kernels_and_spares_biases():
    settings = TrainSettings(learning_rate=0.1, weight_decay=0.5, schedule="constant")
    decayed = after(settings, [np.zeros_like(WEIGHTS)])
    for name, span in parameter_slices(NETWORK).items():
        np.testing.assert_allclose(decayed[:, span], WEIGHTS[:, span] * (0.95 if "kernel" in name else 1), rtol=1e-6)


def test_one_members_huge_gradient_is_clipped_without_touching_another():
    gradient = np.stack([np.full(WEIGHTS.shape[1], size, np.float32) for size in (1e4, 1e-3)])
    settings = TrainSettings(optimiser="sgd", learning_rate=1, weight_decay=0, schedule="constant")
    moved = WEIGHTS - after(settings, [gradient])
    assert np.linalg.norm(moved[0]) == pytest.approx(1, rel=1e-4)
    np.testing.assert_allclose(moved[1], 1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("schedule", "wanted"),
    [("one_cycle", [1 / 11, 1, 0.5, 0]), ("cosine", [1, 0.976, 0.422, 0]), ("constant", [1] * 4)],
)
def test_schedules(schedule, wanted):
    settings = TrainSettings(steps=100, learning_rate=1, schedule=schedule)
    assert [float(learning_rate(settings, step)) for step in (0, 10, 55, 100)] == pytest.approx(wanted, abs=1e-3)
