"""The fade network `pyramid`: the stacked LSTM, and beside it a convolutional LSTM over the voltage curves."""

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import CELL_UNITS, NEW_LAYER_GAIN, Inputs
from fadecast.lstm.networks.layers import CONVOLUTION_WIDTH, GATES, Layers
from fadecast.lstm.networks.stacked_lstm import StackedLstm

# The width of the state that the convolutional LSTM keeps at each voltage.
CHANNELS = 4


class Pyramid(StackedLstm):
    """A stacked LSTM that also reads the cell's curves, cycle by cycle, with a convolutional LSTM.

    With each cycle, what is read at one voltage spreads one point further on either side, in the shape of a pyramid.
    """

    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        """Return the kernel sizes of the stacked LSTM's layers and of the layers that read the curves, by name."""
        return super().reader_sizes() | {
            # Each neighbour gives one value of the curve, and its state.
            "pyramid": (CONVOLUTION_WIDTH * (1 + CHANNELS), GATES * CHANNELS),
            "from_curves": (self.curve_voltages * CHANNELS, CELL_UNITS),
        }

    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        """Return the sum of the encodings of the history and of the curves, [members, windows, CELL_UNITS]."""
        last_state = layers.convolutional_lstm("pyramid", inputs.curves)  # [members, windows, voltages * CHANNELS]
        curves = layers.dense("from_curves", last_state)
        return super().read(layers, inputs) + NEW_LAYER_GAIN * curves
