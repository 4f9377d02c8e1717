"""`lstm`: stacked LSTM layers over the sequence."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.encoder import EncoderNetwork, Inputs
from fadecast.lstm.networks.layers import Layers, lstm_size


class StackedLstm(EncoderNetwork):
    def encoder_sizes(self) -> dict[str, tuple[int, int]]:
        return {f"lstm{n}": lstm_size(self.units if n else self.features, self.units) for n in range(self.layers)}

    def encode(self, layers: Layers, inputs: Inputs) -> list[Tensor]:
        states = inputs.sequence
        for n in range(self.layers):
            states = layers.lstm(f"lstm{n}", states, every_step=n + 1 < self.layers, learnt_inputs=n > 0)
        return [states, inputs.sequence[:, :, -1]]
