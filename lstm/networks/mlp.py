"""`mlp`: dense layers over the flattened sequence, with no recurrence."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.encoder import EncoderNetwork, Inputs
from fadecast.lstm.networks.layers import Layers


class Mlp(EncoderNetwork):
    def encoder_sizes(self) -> dict[str, tuple[int, int]]:
        return {f"dense{n}": (self.units if n else self.steps * self.features, self.units) for n in range(self.layers)}

    def encode(self, layers: Layers, inputs: Inputs) -> list[Tensor]:
        hidden = layers.reshape(inputs.sequence, (*inputs.sequence.shape[:2], self.steps * self.features))
        for n in range(self.layers):
            hidden = layers.activate(self.activation, layers.dense(f"dense{n}", hidden))
        return [hidden, inputs.sequence[:, :, -1]]
