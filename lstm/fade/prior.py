"""The prior: a network that learnt from simulated campaigns alone, and forecasts any cell without training."""

from functools import cache
from importlib import resources

import numpy as np

from fadecast.lstm.fade.features import Origins, history_features
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.quantiles import SOH_OUTPUTS
from fadecast.lstm.fade.siblings import SIBLING_FEATURES
from fadecast.lstm.networks.arrays import Floats, Weights
from fadecast.lstm.networks.network import unflatten
from fadecast.lstm.networks.sibling_attention import SiblingAttention, SiblingInputs

WEIGHTS_FILE, RECIPE_FILE = "prior.npy", "prior.json"
# The centre and spread of each input, which bring it to about the range from -1 to 1.
SEQUENCE_SCALES = {
    "above_present": (2.0, 2.0),
    "below_start": (2.0, 2.0),
    "fade": (3.0, 2.0),
    "bend": (0.0, 3.0),
    "ages_ago": (0.4, 0.3),
}
CONTEXT_SCALES = {
    "log_age": (5.5, 1.3),
    "start_soh": (1.0, 0.1),
    "fade_sixteenth": (3.5, 2.0),
    "fade_eighth": (3.5, 2.0),
    "fade_quarter": (3.5, 1.5),
    "fade_half": (3.5, 1.5),
    "fade_whole": (3.5, 1.5),
    "speeding_up": (0.0, 3.0),
    "first_drop": (1.0, 1.5),
    "below_peak": (0.07, 0.07),
    "roughness": (2.0, 1.0),
    "log_gap": (-2.7, 0.7),
    "in_storage": (0.0, 1.0),
}
# In spreads. It keeps one wild cell from taking the network far from anything that it has seen.
SCALED_LIMIT = 5.0

PRIOR = SiblingAttention(
    features=len(SEQUENCE_SCALES), context=len(CONTEXT_SCALES), sibling_features=SIBLING_FEATURES, outputs=SOH_OUTPUTS
)


@cache
def shipped_weights() -> Weights:
    """The weights that come with the package. `fadecast pretrain` makes them."""
    with (resources.files("fadecast.lstm.fade") / WEIGHTS_FILE).open("rb") as file:
        return unflatten(PRIOR, np.load(file, allow_pickle=False))


def prior_inputs(origins: Origins, in_storage: np.ndarray, siblings: Floats) -> SiblingInputs:
    sequence, context = history_features(origins, origins.level)
    context["in_storage"] = in_storage
    return SiblingInputs(scaled(sequence, SEQUENCE_SCALES), scaled(context, CONTEXT_SCALES), siblings)


def scaled(features: dict[str, Reals], scales: dict[str, tuple[float, float]]) -> Floats:
    """The features that `scales` names, in its order, along a new last axis. What is unknown reads as the centre."""
    centre, spread = np.array(list(scales.values())).T
    standard = (np.stack([features[name] for name in scales], axis=-1) - centre) / spread
    inputs: Floats = np.nan_to_num(np.clip(standard, -SCALED_LIMIT, SCALED_LIMIT)).astype(np.float32)
    return inputs
