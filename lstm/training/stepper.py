"""Running many optimiser steps in one compiled call, so that Python stays out of the step loop."""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter

import numpy as np
import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.network import parameter_slices, unflatten, weight_shapes
from fadecast.lstm.networks.trainable import trainable_layers
from fadecast.lstm.training.batches import IndexedBatches, map_arrays, share_slots
from fadecast.lstm.training.compiled import FixedShapeFunction
from fadecast.lstm.training.optimiser import OptimiserState, apply_gradient
from fadecast.lstm.training.problem import Problem, Windows
from fadecast.schemas.arrays import Floats
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import WorkerGroup


class Stepper:
    """Computes one worker's gradients and optimiser steps, and scores weights.

    It is compiled once, for the worker's number of slots. Step numbers are tensors, so that none causes a new trace.
    """

    def __init__(self, problem: Problem, settings: TrainSettings, group: WorkerGroup, slots: int) -> None:
        """Share the worker's `slots` windows of each batch among its devices, and choose what XLA compiles."""
        self._problem = problem
        self._settings = settings
        self._group = group
        self._slots = slots
        self._devices = group.devices[:slots]
        self._slots_by_device = share_slots(slots, [1.0] * len(self._devices))
        self._batch_share = slots / settings.batch
        self._sums_gradients = group.size > 1 and settings.sync == "all_reduce"

        # XLA cannot compile cuDNN's kernel, a collective, or work on two devices.
        on_cpu = "GPU" not in self._devices[0]
        compile_whole_round = on_cpu and len(self._devices) == 1 and not self._sums_gradients
        self._make_layers = trainable_layers(problem.network, on_gpu=not on_cpu)
        self._compiled_gradient = tf.function(self._gradient_and_loss, jit_compile=on_cpu, autograph=False)
        self._compiled_update = tf.function(self._apply_gradient, jit_compile=on_cpu, autograph=False)
        self._compiled_round = FixedShapeFunction(self._run_steps, with_xla=compile_whole_round)

    def run(self, state: OptimiserState, batches: IndexedBatches, steps: range) -> tuple[OptimiserState, Floats]:
        """Take the steps, and return the state after them and each member's mean loss over them, [members]."""
        state, losses = self._compiled_round(state, batches, np.int32(steps.start), np.int32(len(steps)))
        return OptimiserState(*(values.numpy() for values in state)), losses.numpy()

    def score(self, weights: Floats, batches: Windows) -> Floats:
        """Return each member's mean loss, [members], on batches of [steps, members, slots, ...], without training.

        The network runs in NumPy, because compiling it a second time would cost more than all of a run's scoring.
        """
        network = self._problem.network
        windows = map_arrays(lambda values: np.concatenate(values, 1), batches)  # [members, steps * slots, ...]
        with np.errstate(all="ignore"):  # The training loop reports weights that have diverged.
            outputs = network.predict(unflatten(network, weights), windows.inputs)
        return np.asarray(self._member_losses(outputs, windows.targets))

    def _run_steps(
        self, state: OptimiserState, batches: IndexedBatches, first_step: Tensor, step_count: Tensor
    ) -> tuple[OptimiserState, Tensor]:
        """Take `step_count` steps in a TensorFlow loop, and return the state and each member's mean loss."""

        def take_step(done: Tensor, state: OptimiserState, summed_loss: Tensor) -> tuple[Tensor, ...]:
            """Train on the next batch, and return the next loop variables."""
            batch = map_arrays(partial(tf.gather, indices=batches.rows[done]), batches.pool)  # [members, slots, ...]
            gradient_and_loss = self._mean_over_devices(state.weights, batch)
            if self._sums_gradients:
                gradient_and_loss = self._group.all_reduce(tf.identity(gradient_and_loss * self._batch_share))
            gradient, loss = gradient_and_loss[:, :-1], gradient_and_loss[:, -1]
            return done + 1, self._compiled_update(state, gradient, first_step + done), summed_loss + loss

        start = (0, state, tf.zeros(self._problem.network.members))
        _, state, summed_loss = tf.while_loop(
            lambda done, *_: done < step_count, take_step, start, parallel_iterations=1
        )
        return state, summed_loss / tf.cast(step_count, tf.float32)

    def _mean_over_devices(self, weights: Tensor, batch: Windows) -> Tensor:
        """Split the batch among this worker's devices, and return the weighted mean of their gradients and losses."""
        if len(self._devices) == 1:
            return self._compiled_gradient(weights, batch)
        parts = []
        for device, slots in zip(self._devices, self._slots_by_device, strict=True):
            windows = map_arrays(itemgetter(np.s_[:, slots.start : slots.stop]), batch)
            with tf.device(device):
                parts.append(self._compiled_gradient(weights, windows) * (len(slots) / self._slots))
        return tf.add_n(parts)

    def _gradient_and_loss(self, flat_weights: Tensor, batch: Windows) -> Tensor:
        """Return each member's gradient with its mean loss as a last column, [members, parameters + 1].

        They are one array, so that one all-reduce carries both.
        """
        weights = self._unflatten(flat_weights)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            outputs = self._problem.network(self._make_layers(weights), batch.inputs)
            losses = self._member_losses(outputs, batch.targets)
        gradients = tape.gradient(losses, list(weights.values()))
        members = flat_weights.shape[0]
        return tf.concat([tf.reshape(part, (members, -1)) for part in [*gradients, losses]], 1)

    def _apply_gradient(self, state: OptimiserState, gradient: Tensor, step: Tensor) -> OptimiserState:
        """Return the state after one optimiser step with this run's settings."""
        return apply_gradient(self._problem.network, self._settings, state, gradient, step)

    def _member_losses(self, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Return each member's mean loss, [members], from outputs and targets of [members, windows, ...]."""
        members, windows = outputs.shape[:2]

        def merge_members(values: Tensor) -> Tensor:
            """Reshape [members, windows, ...] to [members * windows, ...], which the problem's loss takes."""
            return tf.reshape(values, (members * windows, *values.shape[2:]))

        losses = self._problem.loss(merge_members(outputs), tf.nest.map_structure(merge_members, targets))
        return tf.reduce_mean(tf.reshape(losses, (members, windows)), 1)

    def _unflatten(self, flat_weights: Tensor) -> dict[str, Tensor]:
        """Return the named kernels and biases in a tensor of [members, parameters], as `unflatten` does in NumPy."""
        shapes = weight_shapes(self._problem.network)
        slices = parameter_slices(self._problem.network)
        return {name: tf.reshape(flat_weights[:, columns], shapes[name]) for name, columns in slices.items()}
