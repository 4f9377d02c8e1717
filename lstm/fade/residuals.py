"""Gives a forecast the fine shape that its siblings had at the same ages, such as the recovery after a shared pause.

The network forecasts the fade at a few horizons, with straight lines between them. A sibling's residual is how far its
own SOH lay above such lines. A cell follows each sibling's residuals by the share of the attention that it got.
"""

import numpy as np

from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.curves import HORIZON_KNOTS
from fadecast.lstm.fade.targets import HORIZONS
from fadecast.lstm.fade.traces import Traces
from fadecast.schemas.arrays import Integers, Reals

# Siblings with less of the attention would change nothing that shows, and are passed over for speed.
MIN_ATTENTION = 0.01


def sibling_residuals(batch: OriginBatch, attention: Reals, ahead: Reals) -> Reals:
    """Return the attention-weighted sum of the siblings' residuals, in SOH, to add to each origin's forecast curves.

    `attention` is [origins, slots]. `ahead` has the cycles after each origin, and is [origins, points] like the result.
    """
    origins = batch.origins
    siblings = batch.siblings
    weights = attention[siblings.origin, siblings.slot]
    is_followed = (weights >= MIN_ATTENTION) & (siblings.known_until > origins.elapsed[siblings.origin])
    total = np.zeros(ahead.shape)
    if is_followed.any():
        origin = siblings.origin[is_followed]
        residuals = _residuals(
            batch.pool.arrays.traces,
            siblings.cell[is_followed],
            start=origins.elapsed[origin, None],
            known_until=siblings.known_until[is_followed, None],
            horizons=(ahead / origins.age[:, None])[origin],
        )
        np.add.at(total, origin, weights[is_followed, None] * residuals)
    return total


def _residuals(traces: Traces, cells: Integers, start: Reals, known_until: Reals, horizons: Reals) -> Reals:
    """Return each cell's SOH less its linear interpolation between the network's `HORIZONS`, as [cells, horizons].

    The horizons are times after the age `start`, in multiples of that age. The result is zero wherever the
    interpolation would need a reading after the age `known_until`, and beyond the last of `HORIZONS`.
    """
    next_knot = np.clip(np.searchsorted(HORIZON_KNOTS, horizons), 1, len(HORIZONS))
    age = start + 1
    soh_at_knots = traces.soh_at(cells, start + age * HORIZON_KNOTS)
    before = np.take_along_axis(soh_at_knots, next_knot - 1, axis=1)
    after = np.take_along_axis(soh_at_knots, next_knot, axis=1)
    share_of_step = (horizons - HORIZON_KNOTS[next_knot - 1]) / np.diff(HORIZON_KNOTS)[next_knot - 1]
    line = before + (after - before) * share_of_step
    is_known = (horizons < HORIZON_KNOTS[-1]) & (start + age * HORIZON_KNOTS[next_knot] <= known_until)
    return np.where(is_known, traces.soh_at(cells, start + age * horizons) - line, 0)
