"""`pyramid`: the stacked LSTM, and beside it a convolutional LSTM down the map of cycles by voltage."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import CELL_UNITS, NEW_LAYER_GAIN, Inputs
from fadecast.lstm.networks.layers import GATES, NEIGHBOURS, Layers
from fadecast.lstm.networks.stacked_lstm import StackedLstm

# The state kept at each voltage point.
CHANNELS = 4


class Pyramid(StackedLstm):
    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        return super().reader_sizes() | {
            "pyramid": (NEIGHBOURS * (1 + CHANNELS), GATES * CHANNELS),
            "from_curves": (self.curve_voltages * CHANNELS, CELL_UNITS),
        }

    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        curves = layers.dense("from_curves", layers.convolutional_lstm("pyramid", inputs.curves))
        return super().read(layers, inputs) + NEW_LAYER_GAIN * curves
