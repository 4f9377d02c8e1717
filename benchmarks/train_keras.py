"""The Keras peer of the training benchmark: `Model.fit`, compiled by XLA, with many steps in each call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import lstm_inputs_and_units
from fadecast.lstm.networks.network import Network
from fadecast.lstm.networks.portable import PortableLayers
from fadecast.lstm.training.optimiser import MAX_GRADIENT_NORM
from fadecast.lstm.training.problem import Problem, Windows

STEPS_PER_CALL = 50


class KerasLayers(PortableLayers):
    """The layers of an ensemble of one member, where `weights` holds a Keras layer for each name."""

    def dense(self, layer: str, values: Tensor) -> Tensor:
        """Apply the named `keras.layers.Dense` to [1, rows, inputs]."""
        return self.weights[layer](values[0])[None]

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        """Run the named `keras.layers.LSTM`. Arguments and shapes are those of `Layers.lstm`."""
        states, last_state, _ = self.weights[layer](sequence[0])
        return states[None] if return_sequences else last_state[None]


def keras_epoch(problem: Problem, batches: Windows) -> Callable[[], object]:
    """Return a function that trains a Keras model once on each of the batches, [steps, 1, windows, ...]."""
    inputs_type = type(batches.inputs)

    class PeerModel(tf.keras.Model):  # type: ignore[misc]
        """The problem's network and loss as a Keras model."""

        def __init__(self) -> None:
            """Create the layers."""
            super().__init__()
            self.named_layers = _make_layers(problem.network)

        def call(self, inputs: dict[str, Tensor]) -> Tensor:
            """Return the network's outputs, [1, windows, ...]."""
            return problem.network(KerasLayers(self.named_layers), inputs_type(**inputs))

        def compute_loss(self, x: object, y: dict[str, Tensor], y_pred: Tensor, sample_weight: object) -> Tensor:
            """Return the problem's mean loss of the outputs `y_pred` against the targets `y`."""
            return tf.reduce_mean(problem.loss(y_pred[0], {name: values[0] for name, values in y.items()}))

    inputs = {name: values for name, values in batches.inputs._asdict().items() if values is not None}
    dataset = tf.data.Dataset.from_tensor_slices((inputs, batches.targets))
    model = PeerModel()
    first_inputs, _ = next(iter(dataset))
    model(first_inputs)  # This builds the layers.
    optimiser = tf.keras.optimizers.AdamW(global_clipnorm=MAX_GRADIENT_NORM)
    model.compile(optimiser, jit_compile=True, steps_per_execution=STEPS_PER_CALL)
    return lambda: model.fit(dataset, verbose=0, shuffle=False)


def _make_layers(network: Network) -> dict[str, Any]:
    """Return a Keras layer for each of the network's layers, by name."""
    layers = {}
    for name, (inputs, outputs) in network.layer_sizes().items():
        if name.startswith("lstm"):
            _, units = lstm_inputs_and_units(inputs, outputs)
            layers[name] = tf.keras.layers.LSTM(units, return_sequences=True, return_state=True)
        else:
            layers[name] = tf.keras.layers.Dense(outputs)
    return layers
