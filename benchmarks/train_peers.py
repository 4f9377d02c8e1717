"""Tuned Keras and PyTorch training our networks, in their own layers, on windows that are drawn beforehand.

Each trains one member at a time, as its users would, and is timed in windows per second. Keras has our loss. That is
written for TensorFlow, so PyTorch gets an L1 loss, which is less work.
"""

import time
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import tensorflow as tf
import torch

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import GATES, Layers
from fadecast.lstm.networks.network import Network
from fadecast.lstm.networks.portable import PortableLayers
from fadecast.lstm.training.batches import BatchSampler, Split, map_arrays
from fadecast.lstm.training.problem import Problem, Windows
from fadecast.schemas.settings.train import TrainSettings

Contender = Callable[[], float]

KERAS_STEPS_PER_CALL = 50


def peers(problem: Problem, settings: TrainSettings) -> dict[str, Contender]:
    drawn = BatchSampler(problem, settings, range(settings.batch)).draw(Split.TRAIN, range(settings.steps))
    batches = map_arrays(lambda values: values[:, :1].copy(), drawn)
    epochs = {"keras_fit_tuned": _keras(problem, batches), "torch": _torch(problem.network, batches)}
    return {name: _timed(epoch, settings.steps * settings.batch) for name, epoch in epochs.items()}


class KerasLayers(PortableLayers):
    """`weights` holds a Keras layer for each name."""

    def dense(self, layer: str, values: Tensor) -> Tensor:
        return self.weights[layer](values[0])[None]

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        states, last, _ = self.weights[layer](sequence[0])
        return (states if return_sequences else last)[None]


class TorchLayers(Layers):
    """`weights` holds a PyTorch module for each name."""

    relu, tanh, sigmoid = map(staticmethod, (torch.relu, torch.tanh, torch.sigmoid))
    sum, reshape, transpose = map(staticmethod, (torch.sum, torch.reshape, torch.permute))

    def dense(self, layer: str, values: Tensor) -> Tensor:
        return self.weights[layer](values[0])[None]

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        states, (last, _) = self.weights[layer](sequence[0])
        return states[None] if return_sequences else last

    def softmax(self, values: Tensor) -> Tensor:
        return torch.softmax(values, -1)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat([torch.as_tensor(part) for part in parts], axis)


def _keras(problem: Problem, batches: Windows) -> Callable[[], object]:
    keras, inputs_type = tf.keras, type(batches.inputs)

    class Model(keras.Model):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.parts = _layers(
                problem.network,
                dense=lambda _, outputs: keras.layers.Dense(outputs),
                lstm=lambda _, units: keras.layers.LSTM(units, return_sequences=True, return_state=True),
            )

        def call(self, inputs: dict[str, Tensor]) -> Tensor:
            return problem.network(KerasLayers(self.parts), inputs_type(**inputs))

        def compute_loss(self, x: object, y: dict[str, Tensor], y_pred: Tensor, sample_weight: object) -> Tensor:
            return tf.reduce_mean(problem.loss(y_pred[0], {name: values[0] for name, values in y.items()}))

    inputs = {name: values for name, values in batches.inputs._asdict().items() if values is not None}
    data, model = tf.data.Dataset.from_tensor_slices((inputs, batches.targets)), Model()
    model(next(iter(data))[0])
    model.compile(keras.optimizers.AdamW(global_clipnorm=1), jit_compile=True, steps_per_execution=KERAS_STEPS_PER_CALL)
    return lambda: model.fit(data, verbose=0, shuffle=False)


def _torch(network: Network, batches: Windows) -> Callable[[], object]:
    torch.set_num_threads(1)
    modules = _layers(network, torch.nn.Linear, lambda inputs, units: torch.nn.LSTM(inputs, units, batch_first=True))
    weights = [array for module in modules.values() for array in module.parameters()]
    optimiser = torch.optim.AdamW(weights, fused=True)
    tensors = map_arrays(torch.from_numpy, batches)
    steps = [map_arrays(itemgetter(step), tensors).inputs for step in range(len(batches.inputs[0]))]
    shape = network(TorchLayers(modules), steps[0]).shape
    target = torch.from_numpy(np.random.default_rng(0).random(shape, np.float32))

    def epoch() -> None:
        for inputs in steps:
            loss: Any = torch.nn.functional.l1_loss(network(TorchLayers(modules), inputs), target)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1, foreach=True)
            optimiser.step()

    return epoch


def _layers(network: Network, dense: Callable[[int, int], Any], lstm: Callable[[int, int], Any]) -> dict[str, Any]:
    """Makes each of the network's layers from its numbers of inputs and of outputs."""
    return {
        name: lstm(inputs - outputs // GATES, outputs // GATES) if name.startswith("lstm") else dense(inputs, outputs)
        for name, (inputs, outputs) in network.layer_sizes().items()
    }


def _timed(epoch: Callable[[], object], windows: int) -> Contender:
    def windows_per_second() -> float:
        started = time.perf_counter()
        epoch()
        return windows / (time.perf_counter() - started)

    epoch()
    return windows_per_second
