"""`pyramid`: the stacked LSTM, and beside it a convolutional LSTM down the map of cycles by voltage."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.encoder import Inputs
from fadecast.lstm.networks.layers import GATES, NEIGHBOURS, Layers
from fadecast.lstm.networks.stacked_lstm import StackedLstm

# The state kept at each voltage point.
CHANNELS = 4


class Pyramid(StackedLstm):
    @property
    def encoded_width(self) -> int:
        return super().encoded_width + self.curve_voltages * CHANNELS

    def encoder_sizes(self) -> dict[str, tuple[int, int]]:
        return super().encoder_sizes() | {"pyramid": (NEIGHBOURS * (1 + CHANNELS), GATES * CHANNELS)}

    def encode(self, layers: Layers, inputs: Inputs) -> list[Tensor]:
        return [*super().encode(layers, inputs), layers.convolutional_lstm("pyramid", inputs.curves)]
