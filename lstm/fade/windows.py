"""The inputs and the loss of a training window, which pretraining and tuning share. A window is one origin."""

from collections.abc import Mapping

from fadecast.lstm.fade.cell_arrays import Origins
from fadecast.lstm.fade.features import CONTEXT, SEQUENCE, cell_features, standardise_features
from fadecast.lstm.fade.siblings import Siblings
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import FadeNetwork, Inputs


def network_inputs(origins: Origins, siblings: Siblings) -> Inputs:
    """Return the inputs that every fade network reads, with a row for each origin."""
    sequence, context = cell_features(origins)
    return Inputs(standardise_features(sequence, SEQUENCE), standardise_features(context, CONTEXT), siblings.features)


def fade_loss(network: FadeNetwork, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the weighted pinball loss of each window, as [windows], from the network's flat [windows, outputs]."""
    # Imported here, so that the driver can build a problem without loading TensorFlow.
    from fadecast.lstm.fade.loss import window_loss
    from fadecast.lstm.networks.portable import PortableLayers

    return window_loss(network.split_outputs(PortableLayers({}), outputs), targets)
