"""The networks that the setting `model.network` can name."""

from lstm.networks.encoder import EncoderNetwork
from lstm.networks.mlp import Mlp
from lstm.networks.pyramid import Pyramid
from lstm.networks.stacked_lstm import StackedLstm

NETWORKS: dict[str, type[EncoderNetwork]] = {"lstm": StackedLstm, "mlp": Mlp, "pyramid": Pyramid}
