"""The fade network `lstm`: stacked LSTM layers read the history."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import CELL_UNITS, FadeNetwork, Inputs
from fadecast.lstm.networks.layers import Layers, lstm_size


class StackedLstm(FadeNetwork):
    """A fade network whose reader is a stack of LSTM layers."""

    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        """Return the kernel sizes of the LSTM layers and of the dense layer after them, by name."""
        sizes = {}
        for depth in range(self.layers):
            inputs = self.features if depth == 0 else self.units
            sizes[f"lstm{depth}"] = lstm_size(inputs, self.units)
        return sizes | {"from_lstm": (self.units, CELL_UNITS)}

    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        """Return an encoding of the history, [members, windows, CELL_UNITS], from the top LSTM's last state."""
        states = inputs.sequence  # [members, windows, steps, features]
        for depth in range(self.layers):
            is_top = depth == self.layers - 1
            states = layers.lstm(f"lstm{depth}", states, return_sequences=not is_top, inputs_need_gradient=depth > 0)
        return layers.dense("from_lstm", states)
