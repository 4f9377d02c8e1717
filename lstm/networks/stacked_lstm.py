"""`lstm`: stacked LSTM layers read the history."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import CELL_UNITS, FadeNetwork, Inputs
from fadecast.lstm.networks.layers import Layers, lstm_size


class StackedLstm(FadeNetwork):
    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        stack = {f"lstm{n}": lstm_size(self.units if n else self.features, self.units) for n in range(self.layers)}
        return stack | {"from_lstm": (self.units, CELL_UNITS)}

    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        states = inputs.sequence
        for n in range(self.layers):
            states = layers.lstm(f"lstm{n}", states, every_step=n + 1 < self.layers, learnt_inputs=n > 0)
        return layers.dense("from_lstm", states)
