"""`mlp`: dense layers read the flattened history, with no recurrence."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import CELL_UNITS, FadeNetwork, Inputs
from fadecast.lstm.networks.layers import Layers


class Mlp(FadeNetwork):
    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        stack = {f"dense{n}": (self.units if n else self.steps * self.features, self.units) for n in range(self.layers)}
        return stack | {"from_dense": (self.units, CELL_UNITS)}

    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        hidden = layers.reshape(inputs.sequence, (*inputs.sequence.shape[:2], self.steps * self.features))
        for n in range(self.layers):
            hidden = layers.activate(self.activation, layers.dense(f"dense{n}", hidden))
        return layers.dense("from_dense", hidden)
