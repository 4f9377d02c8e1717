"""Draws a forecast towards what older cells of the same protocol did from the same age."""

import numpy as np

from fadecast.lstm.fade.curves import Curves
from fadecast.lstm.fade.features import Origins
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.siblings import Siblings

FEWEST_REPLICATES = 3
# From P10 to P90 of a normal distribution, in standard deviations.
BAND_IN_SIGMAS = 2.56
NEWS_SHARE = 2 / 3


def towards_replicates(curves: Curves, origins: Origins, siblings: Siblings, trust: float) -> Curves:
    """The more closely the replicates agree, against the forecast's own band, the more they count."""
    if not trust:
        return curves
    is_older_replicate = siblings.same_protocol & (siblings.known_until > origins.elapsed[siblings.origin])
    soh = curves.soh.copy()
    for origin, (ahead, elapsed, level) in enumerate(zip(curves.ahead, origins.elapsed, origins.level, strict=True)):
        own = is_older_replicate & (siblings.origin == origin)
        if own.sum() < FEWEST_REPLICATES:
            continue
        # Past the end of the shortest record only survivors are left, and they would flatter the cell.
        known = elapsed + ahead[elapsed + ahead <= siblings.known_until[own].min()]
        followed = siblings.traces.at(siblings.cell[own], np.tile(known, (own.sum(), 1)))
        soh[origin] = _drawn(soh[origin], level + followed - followed[:, :1], trust)
    return Curves(curves.ahead, np.maximum(soh, 0))


def _drawn(soh: Reals, replicates: Reals, trust: float) -> Reals:
    """`replicates` covers the first points. The later ones are moved as the last of those is."""
    low, median, high = soh[:, : replicates.shape[1]]
    doubt = ((high - low) / BAND_IN_SIGMAS) ** 2
    weight = trust * doubt / (doubt + replicates.var(axis=0, ddof=1) + 1e-12)
    # The network has read the same replicates, so only part of what they settle is news.
    narrowing = np.sqrt(1 - NEWS_SHARE * weight)
    centre = median + weight * (np.median(replicates, axis=0) - median)
    moves = centre + narrowing * np.stack([low - median, 0 * median, high - median]) - [low, median, high]
    drawn: Reals = np.sort(soh + np.pad(moves, [(0, 0), (0, soh.shape[1] - len(median))], "edge"), axis=0)
    return drawn
