"""The fade network `mlp`: dense layers read the flattened history, with no recurrence."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import CELL_UNITS, FadeNetwork, Inputs
from fadecast.lstm.networks.layers import Layers


class Mlp(FadeNetwork):
    """A fade network whose reader is a multilayer perceptron."""

    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        """Return the numbers of inputs and outputs of the dense layers, by name."""
        sizes = {}
        for depth in range(self.layers):
            inputs = self.steps * self.features if depth == 0 else self.units
            sizes[f"dense{depth}"] = (inputs, self.units)
        return sizes | {"from_dense": (self.units, CELL_UNITS)}

    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        """Return an encoding of the flattened history, [members, windows, CELL_UNITS]."""
        members, windows = inputs.sequence.shape[:2]
        hidden = layers.reshape(inputs.sequence, (members, windows, self.steps * self.features))
        for depth in range(self.layers):
            hidden = layers.dense(f"dense{depth}", hidden)  # [members, windows, units]
            hidden = layers.activate(self.activation, hidden)
        return layers.dense("from_dense", hidden)
