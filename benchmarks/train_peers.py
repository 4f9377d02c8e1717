"""Tuned Keras and PyTorch training our networks. They get the easier task: windows drawn beforehand, and an L1 loss.

Each trains one member at a time, as its users would, and is timed in windows per second.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import torch
from fadecast.lstm.networks.encoder import EncoderNetwork

from fadecast.lstm.networks.arrays import Floats
from fadecast.lstm.networks.corrector import Corrector
from fadecast.lstm.networks.layers import GATES
from fadecast.lstm.networks.network import Network, spans
from fadecast.lstm.training.batches import Batches, Use
from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import TrainSettings

Contender = Callable[[], float]
TorchModel = tuple[list[torch.nn.Module], Callable[[torch.Tensor, torch.Tensor], torch.Tensor]]

KERAS_STEPS_PER_CALL = 50


def peers(problem: Problem, settings: TrainSettings) -> dict[str, Contender]:
    network: Any = problem.network
    drawn = Batches(problem, settings, range(settings.batch)).draw(Use.TRAIN, range(settings.steps)).inputs
    first, second = (part[:, 0].copy() for part in drawn[:2])
    targets = np.random.default_rng(0).random((*second.shape[:-1], network.outputs), np.float32)
    if isinstance(network, Corrector):
        in_keras, in_torch = _keras_state(network, first.shape[2:], second.shape[2:]), _torch_state(network)
    else:
        in_keras, in_torch = _keras_fade(network), _torch_fade(network)
    return {
        "keras_fit_tuned": _keras(network, in_keras, (first, second, targets), KERAS_STEPS_PER_CALL),
        "torch": _torch(network, in_torch, (first, second, targets)),
    }


def _keras_fade(shape: EncoderNetwork) -> Any:
    keras, layers = tf.keras, tf.keras.layers
    sequence, context = keras.Input((shape.steps, shape.features)), keras.Input((shape.context,))
    seen = layers.concatenate([layers.LSTM(shape.units)(sequence), sequence[:, -1], context])
    head = layers.Dense(shape.head_units, activation=shape.activation)(seen)
    return keras.Model([sequence, context], layers.Dense(shape.outputs)(layers.concatenate([head, context])))


def _keras_state(shape: Corrector, patches_shape: tuple[int, ...], samples_shape: tuple[int, ...]) -> Any:
    keras, layers = tf.keras, tf.keras.layers
    patches, samples = keras.Input(patches_shape), keras.Input(samples_shape)
    states = layers.LSTM(shape.units, return_sequences=True)(patches)[:, -samples_shape[0] :]
    hidden = keras.ops.expand_dims(layers.Dense(shape.head_units)(states), 2) + layers.Dense(shape.head_units)(samples)
    head = layers.Dense(shape.head_units, activation="relu")(keras.ops.relu(hidden))
    return keras.Model([patches, samples], layers.Dense(shape.outputs)(head))


def _torch_fade(shape: EncoderNetwork) -> TorchModel:
    lstm = torch.nn.LSTM(shape.features, shape.units, batch_first=True)
    head = torch.nn.Linear(shape.units + shape.features + shape.context, shape.head_units)
    output = torch.nn.Linear(shape.head_units + shape.context, shape.outputs)

    def forward(sequence: torch.Tensor, context: torch.Tensor) -> Any:
        hidden = head(torch.cat([lstm(sequence)[1][0][0], sequence[:, -1], context], 1)).relu()
        return output(torch.cat([hidden, context], 1))

    return [lstm, head, output], forward


def _torch_state(shape: Corrector) -> TorchModel:
    lstm = torch.nn.LSTM(shape.patch_features, shape.units, batch_first=True)
    from_state, from_sample, head = (
        torch.nn.Linear(inputs, shape.head_units) for inputs in (shape.units, shape.sample_features, shape.head_units)
    )
    output = torch.nn.Linear(shape.head_units, shape.outputs)

    def forward(patches: torch.Tensor, samples: torch.Tensor) -> Any:
        states = lstm(patches)[0][:, -samples.shape[1] :]
        return output(head((from_state(states)[:, :, None] + from_sample(samples)).relu()).relu())

    return [lstm, from_state, from_sample, head, output], forward


def _keras(network: Network, model: Any, batches: tuple[Floats, Floats, Floats], steps_per_call: int) -> Contender:
    _require_same_size(network, model.count_params())
    optimiser = tf.keras.optimizers.AdamW(global_clipnorm=1)
    model.compile(optimiser, "mae", jit_compile=True, steps_per_execution=steps_per_call)
    data = tf.data.Dataset.from_tensor_slices((batches[:2], batches[2]))
    return _timed(lambda: model.fit(data, verbose=0, shuffle=False), batches[2])


def _torch(network: EncoderNetwork | Corrector, model: TorchModel, batches: tuple[Floats, Floats, Floats]) -> Contender:
    torch.set_num_threads(1)
    modules, forward = model
    weights = [array for module in modules for array in module.parameters()]
    # nn.LSTM has two biases where one would do.
    _require_same_size(network, sum(array.numel() for array in weights) - GATES * network.units)
    optimiser = torch.optim.AdamW(weights, fused=True)

    def epoch() -> None:
        for first, second, target in zip(*map(torch.from_numpy, batches), strict=True):
            loss: Any = torch.nn.functional.l1_loss(forward(first, second), target)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1, foreach=True)
            optimiser.step()

    return _timed(epoch, batches[2])


def _require_same_size(network: Network, parameters: int) -> None:
    ours = max(span.stop for span in spans(network).values())
    if parameters != ours:
        raise SystemExit(f"A peer has {parameters} parameters and a member has {ours}: they are not the same network.")


def _timed(epoch: Callable[[], object], targets: Floats) -> Contender:
    def windows_per_second() -> float:
        started = time.perf_counter()
        epoch()
        return float(targets.shape[0] * targets.shape[1] / (time.perf_counter() - started))

    epoch()
    return windows_per_second
