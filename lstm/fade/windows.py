"""Training windows: what the network reads at some origins, and what it should have said."""

from collections.abc import Mapping

import numpy as np

from fadecast.lstm.fade.features import CONTEXT, SEQUENCE, own_features, scaled
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.lab import Origins
from fadecast.lstm.fade.siblings import Siblings
from fadecast.lstm.fade.targets import ripples_after
from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.fade import FadeNetwork, Inputs

# Ripples are learnt at this many horizons of each window, drawn from this range.
RIPPLE_POINTS, RIPPLE_RANGE = 4, (0.03, 3.0)


def network_inputs(origins: Origins, siblings: Siblings) -> Inputs:
    sequence, context = own_features(origins)
    return Inputs(scaled(sequence, SEQUENCE), scaled(context, CONTEXT), siblings.features)


def ripple_targets(origins: Origins, siblings: Siblings, uniforms: Reals) -> dict[str, Tensor]:
    """The cell's own ripples and its siblings', at horizons that one uniform number for each origin decides."""
    low, high = RIPPLE_RANGE
    horizons = low * (high / low) ** ((np.arange(RIPPLE_POINTS) + uniforms[:, None]) / RIPPLE_POINTS)
    traces = origins.lab.traces
    own = ripples_after(traces, origins.cells, origins.elapsed, traces.span[origins.cells], horizons)
    return {"ripples": own, "sibling_ripples": siblings.ripples(origins, horizons)}


def fade_loss(network: FadeNetwork, outputs: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    # The driver builds a problem without loading TensorFlow.
    from fadecast.lstm.fade.loss import window_loss
    from fadecast.lstm.networks.portable import PortableLayers

    return window_loss(network.split(PortableLayers({}), outputs), targets)
