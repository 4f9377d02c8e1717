"""Training windows: what the network reads at some origins, and what it should have said."""

from collections.abc import Mapping

from fadecast.lstm.fade.features import CONTEXT, SEQUENCE, own_features, scaled
from fadecast.lstm.fade.lab import Origins
from fadecast.lstm.fade.siblings import Siblings
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import FadeNetwork, Inputs


def network_inputs(origins: Origins, siblings: Siblings) -> Inputs:
    sequence, context = own_features(origins)
    return Inputs(scaled(sequence, SEQUENCE), scaled(context, CONTEXT), siblings.features)


def fade_loss(network: FadeNetwork, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    # The driver builds a problem without loading TensorFlow.
    from fadecast.lstm.fade.loss import window_loss
    from fadecast.lstm.networks.portable import PortableLayers

    return window_loss(network.split_outputs(PortableLayers({}), outputs), targets)
