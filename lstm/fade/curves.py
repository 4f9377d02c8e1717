"""From quantiles to SOH curves. Every remaining life is read off these, so one curve serves every threshold."""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.features import Origins
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.quantiles import Quantiles
from fadecast.lstm.fade.siblings import SIBLINGS_READ, Siblings
from fadecast.lstm.fade.targets import HORIZONS, RUNGS, future_after, unscale_drop

# A curve has most of its points before the median has lost this rung's SOH. The rest reach the last rung's P90.
NEAR_POINTS, FAR_POINTS, NEAR_RUNG = 82, 18, int(np.searchsorted(RUNGS, 0.24))
LONGEST_CYCLES = 1e7
# The weight of the drops against the ladder, by how much SOH has gone. Only the drops can show capacity rising.
DROP_WEIGHTS = {0.005: 1.0, 0.03: 0.6, 0.1: 0.5, 0.2: 0.0}


class Curves(NamedTuple):
    """P10, P50 and P90 of SOH after each of some origins, with straight lines between the points."""

    ahead: Reals
    """[origins, points]: whole cycles after the origin, from zero. A short curve has some of them twice."""
    soh: Reals
    """[origins, quantiles, points]"""

    def at(self, ahead: Reals) -> Reals:
        """[origins, quantiles, cycles ahead]"""
        return np.array([[np.interp(ahead, x, y) for y in band] for x, band in zip(self.ahead, self.soh, strict=True)])

    def cycles_until(self, threshold: float) -> Reals:
        """[origins, quantiles]: the first whole cycle ahead at which each curve is down to `threshold`, or infinity."""
        is_down = self.soh <= threshold
        after = np.maximum(is_down.argmax(axis=2), 1)[..., None]
        ahead = np.broadcast_to(self.ahead[:, None], self.soh.shape)
        high, low, start, end = (
            np.take_along_axis(v, p, 2)[..., 0] for v in (self.soh, ahead) for p in (after - 1, after)
        )
        share = np.clip((high - threshold) / np.maximum(high - low, 1e-12), 0, 1)
        return np.where(is_down.any(axis=2), np.maximum(np.ceil(start + share * (end - start) - 1e-6), 1), np.inf)


def soh_curves(quantiles: Quantiles, level: Reals, age: Reals) -> Curves:
    ahead = _points(np.exp(quantiles.ladder) * age[:, None, None])
    ages = ahead[:, None] / age[:, None, None]
    by_ladder = _ladder_drops(quantiles.ladder, ages)
    # The P10 of SOH is the P90 of its drop.
    direct = drops_at(quantiles.drops[:, 0, ::-1], ages)
    weight = np.interp(by_ladder, list(DROP_WEIGHTS), list(DROP_WEIGHTS.values())) * np.clip(
        2 - 2 * ages / HORIZONS[-1], 0, 1
    )
    drop = by_ladder + weight * (direct - by_ladder)
    # A curve may rise at first, but never again once it has turned.
    has_turned = np.arange(drop.shape[2]) >= drop.argmin(axis=2)[..., None]
    drop = np.where(has_turned, np.maximum.accumulate(np.where(has_turned, drop, -np.inf), axis=2), drop)
    return Curves(ahead, np.sort(np.maximum(level[:, None, None] - drop, 0), axis=1))


def with_shared_jumps(curves: Curves, origins: Origins, siblings: Siblings) -> Curves:
    """Adds what most siblings did between the horizons, such as recover after pauses that all cells take alike."""
    if not len(siblings.cell):
        return curves
    traces, cell, until = siblings.traces, siblings.cell, siblings.known_until
    start, ahead = origins.elapsed[siblings.origin], curves.ahead[siblings.origin]
    level, ages = traces.at(cell, start[:, None]), ahead / (start[:, None] + 1)
    drops = future_after(traces, cell, start, level[:, 0], until).drops
    missed = traces.at(cell, start[:, None] + ahead) - (level - drops_at(drops, ages))
    jumps = np.zeros((len(curves.ahead), SIBLINGS_READ, ahead.shape[1]))
    jumps[siblings.origin, siblings.rank] = np.where(ages < HORIZONS[-1], np.nan_to_num(missed), 0)
    return Curves(curves.ahead, np.maximum(curves.soh + np.median(jumps, axis=1, keepdims=True), 0))


def drops_at(drops: Reals, ages: Reals) -> Reals:
    """Unscaled, at any ages up to the last horizon."""
    later = unscale_drop(_interpolate(np.log(np.clip(ages, HORIZONS[0], HORIZONS[-1])), np.log(HORIZONS), drops))
    unscaled: Reals = later * np.minimum(ages / HORIZONS[0], 1)
    return unscaled


def _ladder_drops(ladder: Reals, ages: Reals) -> Reals:
    """A power law between each two rungs, and a straight line before the first."""
    log_ages = np.log(np.maximum(ages, 1e-12))
    later = np.exp(np.minimum(_interpolate(np.maximum(log_ages, ladder[..., :1]), ladder, np.log(RUNGS)), 2))
    drops: Reals = later * np.exp(np.minimum(log_ages - ladder[..., :1], 0)) * (ages > 0)
    return drops


def _points(rung_cycles: Reals) -> Reals:
    near_end = np.clip(rung_cycles[:, 1, NEAR_RUNG], 4, LONGEST_CYCLES / 2)
    far_end = np.clip(rung_cycles[:, 2, -1], 2 * near_end, LONGEST_CYCLES)
    near = near_end[:, None] * np.linspace(0, 1, NEAR_POINTS) ** 2
    far = np.geomspace(near_end, far_end, FAR_POINTS + 1, axis=1)[:, 1:]
    points: Reals = np.ceil(np.concatenate([near, far], axis=1))
    return points


def _interpolate(at: Reals, knots: Reals, values: Reals) -> Reals:
    """Along the last axis, carrying the last piece on."""
    knots, values = np.broadcast_arrays(knots, values)
    right = np.clip((knots[..., None, :] <= at[..., None]).sum(axis=-1), 1, knots.shape[-1] - 1)
    x0, x1, y0, y1 = (np.take_along_axis(v, p, axis=-1) for v in (knots, values) for p in (right - 1, right))
    interpolated: Reals = y0 + (y1 - y0) * (at - x0) / np.maximum(x1 - x0, 1e-9)
    return interpolated
