"""The PyTorch peer of the training benchmark: `nn.LSTM` and fused AdamW, with or without `torch.compile`.

Fadecast's two losses are written in TensorFlow, so they are repeated here in PyTorch. Before any timing, the copy is
checked against the original.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from fadecast.lstm.fade import loss as fade_loss
from fadecast.lstm.fade import targets as fade_targets
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import FadeNetwork
from fadecast.lstm.networks.layers import Layers, lstm_inputs_and_units
from fadecast.lstm.networks.network import Network
from fadecast.lstm.state import loss as state_loss
from fadecast.lstm.state.outputs import Correction, decode_outputs
from fadecast.lstm.training.batches import map_arrays
from fadecast.lstm.training.optimiser import MAX_GRADIENT_NORM
from fadecast.lstm.training.problem import Problem, Windows

ANCHOR = torch.from_numpy(fade_targets.ANCHOR)
TIME_WEIGHTS = torch.from_numpy(fade_loss.TIME_WEIGHTS)
FADE_WEIGHTS = torch.from_numpy(fade_loss.FADE_WEIGHTS)
QUANTILE_LEVELS = torch.tensor(fade_targets.QUANTILES, dtype=torch.float32)[:, None]
# What `decode_outputs` needs of a maths module. It takes minima and maxima only against plain numbers.
TORCH_MATH = SimpleNamespace(
    exp=torch.exp, tanh=torch.tanh, sqrt=torch.sqrt, minimum=torch.clamp_max, maximum=torch.clamp_min
)


class TorchLayers(Layers):
    """The layers of an ensemble of one member, where `weights` holds a PyTorch module for each name."""

    relu = staticmethod(torch.relu)
    tanh = staticmethod(torch.tanh)
    sigmoid = staticmethod(torch.sigmoid)
    swish = staticmethod(torch.nn.functional.silu)
    sum = staticmethod(torch.sum)
    reshape = staticmethod(torch.reshape)
    transpose = staticmethod(torch.permute)

    def dense(self, layer: str, values: Tensor) -> Tensor:
        """Apply the named `nn.Linear` to [1, rows, inputs]."""
        return self.weights[layer](values[0])[None]

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        """Run the named `nn.LSTM`. Arguments and shapes are those of `Layers.lstm`."""
        states, (last_state, _) = self.weights[layer](sequence[0])
        return states[None] if return_sequences else last_state

    def softmax(self, values: Tensor) -> Tensor:
        """Return the softmax along the last axis."""
        return torch.softmax(values, -1)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        """Join tensors or NumPy arrays along an existing axis."""
        return torch.cat([torch.as_tensor(part) for part in parts], axis)


def torch_epoch(problem: Problem, batches: Windows, compiled: bool) -> Callable[[], None]:
    """Return a function that trains a PyTorch model once on each of the batches, [steps, 1, windows, ...].

    With `compiled`, `torch.compile` gets the network and the loss, and thus their backward passes too. It leaves
    `nn.LSTM` to PyTorch's own fused kernel.
    """
    torch.set_num_threads(1)
    network = problem.network
    modules = _make_modules(network)
    layers = TorchLayers(modules)
    parameters = [parameter for module in modules.values() for parameter in module.parameters()]
    optimiser = torch.optim.AdamW(parameters, fused=True)
    window_loss = partial(_fade_window_loss, network) if isinstance(network, FadeNetwork) else _state_window_loss

    tensors = map_arrays(torch.from_numpy, batches)
    steps = [map_arrays(itemgetter(step), tensors) for step in range(len(batches.inputs[0]))]
    _check_same_loss(problem, window_loss, network(layers, steps[0].inputs)[0].detach(), _only_member(steps[0].targets))

    def batch_loss(batch: Windows) -> Tensor:
        """Return the mean loss of one batch."""
        outputs = network(layers, batch.inputs)
        return window_loss(outputs[0], _only_member(batch.targets)).mean()

    loss_function = torch.compile(batch_loss, dynamic=False) if compiled else batch_loss

    def epoch() -> None:
        """Take one optimiser step on each batch."""
        for batch in steps:
            loss = loss_function(batch)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
            optimiser.step()

    return epoch


def _make_modules(network: Network) -> dict[str, Any]:
    """Return a PyTorch module for each of the network's layers, by name."""
    modules: dict[str, Any] = {}
    for name, size in network.layer_sizes().items():
        if name.startswith("lstm"):
            modules[name] = torch.nn.LSTM(*lstm_inputs_and_units(*size), batch_first=True)
        else:
            modules[name] = torch.nn.Linear(*size)
    return modules


def _only_member(targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return targets of [1, windows, ...] without their first axis."""
    return {name: values[0] for name, values in targets.items()}


def _check_same_loss(
    problem: Problem, window_loss: Callable[..., Tensor], outputs: Tensor, targets: Mapping[str, Tensor]
) -> None:
    """Raise `AssertionError` unless `window_loss` gives the same losses as the problem's own, for these outputs."""
    expected = problem.loss(outputs.numpy(), {name: values.numpy() for name, values in targets.items()})
    message = "The PyTorch peer's loss differs from fadecast's. Bring benchmarks/train_torch.py up to date."
    np.testing.assert_allclose(window_loss(outputs, targets).numpy(), expected, rtol=1e-4, atol=1e-5, err_msg=message)


def _fade_window_loss(network: FadeNetwork, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the fade model's loss of each window, [windows], as `lstm.fade.loss.window_loss` does."""
    log_below, median, log_above = network.split_outputs(TorchLayers({}), outputs).quantiles.unbind(1)
    median = median + ANCHOR
    below = fade_targets.ANCHOR_HALF_BAND * log_below.clamp_max(fade_targets.MAX_LOG_BAND).exp()
    above = fade_targets.ANCHOR_HALF_BAND * log_above.clamp_max(fade_targets.MAX_LOG_BAND).exp()
    quantiles = torch.stack([median - below, median, median + above], 1)  # [windows, 3, targets]
    truth = (targets["outcomes"] + ANCHOR)[:, None]

    times, fades = fade_targets.TIMES, fade_targets.FADES
    softplus = torch.nn.functional.softplus
    life_losses = _fade_pinball_loss(softplus(truth[..., times]), softplus(quantiles[..., times]))
    losses = _fade_pinball_loss(truth, quantiles)  # [windows, targets]
    time_losses = life_losses + fade_loss.TIME_LEFT_WEIGHT * losses[:, times]
    weights = targets["weights"]
    mean_time_loss = (TIME_WEIGHTS * weights[:, times] * time_losses).mean(1)
    mean_fade_loss = (FADE_WEIGHTS * weights[:, fades] * losses[:, fades]).mean(1)
    return mean_time_loss + mean_fade_loss


def _fade_pinball_loss(truth: Tensor, quantiles: Tensor) -> Tensor:
    """Return the pinball loss, [windows, targets], summed over quantiles of [windows, 3, targets]."""
    return (QUANTILE_LEVELS * (truth - quantiles) + torch.relu(quantiles - truth)).sum(1)


def _state_window_loss(outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the state model's loss of each window, [windows], as `lstm.state.loss.window_loss` does."""
    targets = {name: values.flatten(1, 2) for name, values in targets.items()}  # [windows, samples, ...]
    output_arrays = outputs.flatten(1, 2).permute(2, 0, 1).contiguous().unbind()  # Each is [windows, samples].
    voltage, temperature = decode_outputs(TORCH_MATH, output_arrays, targets)
    voltage_losses = targets["voltage_weight"] * _state_sample_loss(voltage, targets["voltage_residual"])
    temperature_losses = targets["temperature_weight"] * _state_sample_loss(
        temperature, targets["temperature_residual"]
    )
    return (voltage_losses + temperature_losses).mean(1)


def _state_sample_loss(correction: Correction, circuit_residual: Tensor) -> Tensor:
    """Return a pseudo-Huber loss for the median plus the pinball losses for P10 and P90, [windows, samples]."""
    error = circuit_residual - correction.shift
    loss = state_loss.HUBER_THRESHOLD * (torch.sqrt(1 + (error / state_loss.HUBER_THRESHOLD) ** 2) - 1)
    for beyond_edge in (-error.detach() - correction.below, error.detach() - correction.above):
        loss = loss + torch.maximum(
            state_loss.EDGE_QUANTILE * beyond_edge, (state_loss.EDGE_QUANTILE - 1) * beyond_edge
        )
    return loss
