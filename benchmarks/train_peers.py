"""Keras and PyTorch training our network. They get the easier task: windows drawn beforehand, and a plain L1 loss.

Each trains one member at a time, as its users would, and is timed in windows per second.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import torch

from lstm.fade.problem import FadeProblem
from lstm.networks.arrays import Floats
from lstm.networks.encoder import EncoderNetwork
from lstm.networks.layers import GATES
from lstm.networks.network import spans
from lstm.training.batches import Batches, Use
from schemas.settings.train import TrainSettings

Contender = Callable[[], float]


def peers(problem: FadeProblem, settings: TrainSettings) -> dict[str, Contender]:
    inputs = Batches(problem, settings, range(settings.batch)).draw(Use.TRAIN, range(settings.steps)).inputs
    targets = np.random.default_rng(0).random((settings.steps, settings.batch, problem.network.outputs), np.float32)
    batches = (inputs.sequence[:, 0].copy(), inputs.context[:, 0].copy(), targets)
    return {
        "keras_fit": _keras(problem.network, batches),
        "keras_fit_tuned": _keras(problem.network, batches, jit_compile=True, steps_per_execution=settings.sync_steps),
        "torch": _torch(problem.network, batches),
    }


def _keras(shape: EncoderNetwork, batches: tuple[Floats, Floats, Floats], **tuning: Any) -> Contender:
    keras, layers = tf.keras, tf.keras.layers
    sequence, context = keras.Input((shape.steps, shape.features)), keras.Input((shape.context,))
    seen = layers.concatenate([layers.LSTM(shape.units)(sequence), sequence[:, -1], context])
    head = layers.Dense(shape.head_units, activation=shape.activation)(seen)
    model = keras.Model([sequence, context], layers.Dense(shape.outputs)(layers.concatenate([head, context])))
    _require_same_size(shape, model.count_params())
    model.compile(keras.optimizers.AdamW(global_clipnorm=1), "mae", **tuning)
    data = tf.data.Dataset.from_tensor_slices((batches[:2], batches[2]))
    return _timed(lambda: model.fit(data, verbose=0, shuffle=False), batches[2])


def _torch(shape: EncoderNetwork, batches: tuple[Floats, Floats, Floats]) -> Contender:
    torch.set_num_threads(1)
    lstm = torch.nn.LSTM(shape.features, shape.units, batch_first=True)
    head = torch.nn.Linear(shape.units + shape.features + shape.context, shape.head_units)
    output = torch.nn.Linear(shape.head_units + shape.context, shape.outputs)
    weights = [*lstm.parameters(), *head.parameters(), *output.parameters()]
    # nn.LSTM has two biases where one would do.
    _require_same_size(shape, sum(array.numel() for array in weights) - GATES * shape.units)
    optimiser = torch.optim.AdamW(weights, fused=True)

    def epoch() -> None:
        for sequence, context, target in zip(*map(torch.from_numpy, batches), strict=True):
            hidden = head(torch.cat([lstm(sequence)[1][0][0], sequence[:, -1], context], 1)).relu()
            loss: Any = torch.nn.functional.l1_loss(output(torch.cat([hidden, context], 1)), target)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1, foreach=True)
            optimiser.step()

    return _timed(epoch, batches[2])


def _require_same_size(shape: EncoderNetwork, parameters: int) -> None:
    ours = max(span.stop for span in spans(shape).values())
    if parameters != ours:
        raise SystemExit(f"A peer has {parameters} parameters and a member has {ours}: they are not the same network.")


def _timed(epoch: Callable[[], object], targets: Floats) -> Contender:
    def windows_per_second() -> float:
        started = time.perf_counter()
        epoch()
        return float(targets.shape[0] * targets.shape[1] / (time.perf_counter() - started))

    epoch()
    return windows_per_second
