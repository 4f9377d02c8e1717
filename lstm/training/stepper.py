"""Runs of optimiser steps as single compiled calls, so that Python stays out of the step loop."""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter

import numpy as np
import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.network import spans, unflatten, weight_shapes
from fadecast.lstm.networks.trainable import trainable_layers
from fadecast.lstm.training import optimiser
from fadecast.lstm.training.batches import Deal, map_arrays, share_slots
from fadecast.lstm.training.compiled import Compiled
from fadecast.lstm.training.problem import Problem, Windows
from fadecast.schemas.arrays import Floats
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import WorkerGroup


class Stepper:
    """Compiled once for a worker's number of slots. Step numbers are tensors, so that none causes a new trace."""

    def __init__(self, problem: Problem, settings: TrainSettings, group: WorkerGroup, slots: int) -> None:
        self._problem, self._settings, self._group = problem, settings, group
        self._devices = group.devices[:slots]
        self._parts = share_slots(slots, [1.0] * len(self._devices))
        self._share = slots / settings.batch
        self._reduces = group.size > 1 and settings.sync == "all_reduce"
        # XLA can compile neither cuDNN's kernel, nor a collective, nor work on two devices.
        on_cpu = "GPU" not in self._devices[0]
        whole = on_cpu and len(self._devices) == 1 and not self._reduces
        self._layers = trainable_layers(problem.network, on_gpu=not on_cpu)
        self._device_gradient = tf.function(self._gradient, jit_compile=on_cpu, autograph=False)
        self._update = tf.function(self._updated, jit_compile=on_cpu, autograph=False)
        self._run = Compiled(self._steps, with_xla=whole)

    def run(self, state: Floats, deal: Deal, steps: range) -> tuple[Floats, Floats]:
        """The state after these steps, and each member's mean loss over them."""
        after, losses = self._run(state, deal, np.array([steps.start, len(steps)], np.int32))
        return after.numpy(), losses.numpy()

    def score(self, weights: Floats, batches: Windows) -> Floats:
        """Each member's mean loss on this worker's slots of the batches.

        The network runs in NumPy: compiling it a second time would cost more than all of a training's scoring.
        """
        network = self._problem.network
        pooled = map_arrays(lambda values: np.concatenate(values, 1), batches)
        with np.errstate(all="ignore"):  # Weights that have diverged are reported by the loop.
            outputs = network.predict(unflatten(network, weights), pooled.inputs)
        return np.asarray(self._losses(outputs, pooled.targets))

    def _steps(self, state: Tensor, deal: Deal, span: Tensor) -> tuple[Tensor, Tensor]:
        first, count = tf.unstack(span)

        def step(done: Tensor, state: Tensor, total: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            batch = map_arrays(partial(tf.gather, indices=deal.rows[done]), deal.pool)
            result = self._worker_gradient(state[0], batch)
            if self._reduces:
                result = self._group.all_reduce(tf.identity(result * self._share))
            return done + 1, self._update(state, result[:, :-1], first + done), total + result[:, -1]

        start = (0, tf.unstack(state), tf.zeros(self._problem.network.members))
        _, state, total = tf.while_loop(lambda done, *_: done < count, step, start, parallel_iterations=1)
        return tf.stack(state), total / tf.cast(count, tf.float32)

    def _worker_gradient(self, weights: Tensor, batch: Windows) -> Tensor:
        if len(self._devices) == 1:
            return self._device_gradient(weights, batch)
        results = []
        for device, part in zip(self._devices, self._parts, strict=True):
            windows = map_arrays(itemgetter(np.s_[:, part.start : part.stop]), batch)
            with tf.device(device):
                results.append(self._device_gradient(weights, windows) * (len(part) / self._parts[-1].stop))
        return tf.add_n(results)

    def _gradient(self, flat: Tensor, batch: Windows) -> Tensor:
        """[members, parameters + 1]: the loss rides with its gradient, so that one collective carries both."""
        weights = self._unflatten(flat)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            losses = self._losses(self._problem.network(self._layers(weights), batch.inputs), batch.targets)
        gradients = tape.gradient(losses, list(weights.values()))
        return tf.concat([tf.reshape(part, (flat.shape[0], -1)) for part in [*gradients, losses]], 1)

    def _updated(self, state: list[Tensor], gradient: Tensor, step: Tensor) -> list[Tensor]:
        return optimiser.update(self._problem.network, self._settings, state, gradient, step)

    def _losses(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        members, windows = outputs.shape[:2]

        def listed(values: Tensor) -> Tensor:
            return tf.reshape(values, (members * windows, *values.shape[2:]))

        losses = self._problem.loss(listed(outputs), tf.nest.map_structure(listed, targets))
        return tf.reduce_mean(tf.reshape(losses, (members, windows)), 1)

    def _unflatten(self, flat: Tensor) -> dict[str, Tensor]:
        shapes = weight_shapes(self._problem.network)
        return {name: tf.reshape(flat[:, span], shapes[name]) for name, span in spans(self._problem.network).items()}
