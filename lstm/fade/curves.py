"""From quantiles of the targets to SOH curves. Every remaining life is read off these, so one serves any threshold."""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.targets import FADES, HORIZONS, LOSSES, TIMES, unscale_fade
from fadecast.schemas.arrays import Reals

# A curve has most of its points before the median has lost 24 points. The rest reach the P90 of the last loss.
NEAR_POINTS, FAR_POINTS, NEAR_LOSS = 82, 18, int(np.searchsorted(LOSSES, 0.24))
LONGEST_CYCLES = 1e7
# The weight of the fades against the passage times, by how much SOH has gone. Only fades can show capacity rising.
FADE_WEIGHTS = {0.05: 1.0, 0.15: 0.5, 0.25: 0.0}
# Between these horizons the fades give way altogether.
FADE_REACH = (0.5, 2.5)


class Curves(NamedTuple):
    """P10, P50 and P90 of SOH after each of some origins, with straight lines between the points."""

    ahead: Reals
    """[origins, points]: whole cycles after the origin, from zero. A short curve has some of them twice."""
    soh: Reals
    """[origins, quantiles, points]"""

    def at(self, ahead: Reals) -> Reals:
        """[origins, quantiles, cycles ahead]"""
        return np.array([[np.interp(ahead, x, y) for y in band] for x, band in zip(self.ahead, self.soh, strict=True)])

    def cycles_until(self, thresholds: Reals) -> Reals:
        """[origins, quantiles]: the first whole cycle ahead at which a curve is down to its threshold, or infinity."""
        is_down = self.soh <= thresholds[:, None, None]
        after = np.maximum(is_down.argmax(axis=2), 1)[..., None]
        ahead = np.broadcast_to(self.ahead[:, None], self.soh.shape)
        high, low, start, end = (
            np.take_along_axis(v, p, 2)[..., 0] for v in (self.soh, ahead) for p in (after - 1, after)
        )
        share = np.clip((high - thresholds[:, None]) / np.maximum(high - low, 1e-12), 0, 1)
        return np.where(is_down.any(axis=2), np.maximum(np.ceil(start + share * (end - start) - 1e-6), 1), np.inf)


def soh_curves(quantiles: Reals, soh: Reals, age: Reals) -> Curves:
    """From [origins, quantiles, targets], and each origin's SOH and age."""
    # A deeper loss never comes sooner. The first are the noisiest, so they give way.
    times = np.minimum.accumulate(quantiles[..., TIMES][..., ::-1], axis=2)[..., ::-1]
    ahead = _points(np.exp(np.minimum(times, 20)) * age[:, None, None])
    horizons = ahead[:, None] / age[:, None, None]
    by_times = _fade_by_times(times, horizons)
    # The P10 of SOH is the P90 of its fade.
    direct = fade_at(quantiles[:, ::-1, FADES], horizons)
    weight = np.interp(by_times, list(FADE_WEIGHTS), list(FADE_WEIGHTS.values()))
    fade = by_times + weight * np.interp(horizons, FADE_REACH, [1, 0]) * (direct - by_times)
    # A curve may rise at first, but never again once it has turned.
    has_turned = np.arange(fade.shape[2]) >= fade.argmin(axis=2)[..., None]
    fade = np.where(has_turned, np.maximum.accumulate(np.where(has_turned, fade, -np.inf), axis=2), fade)
    return Curves(ahead, np.sort(np.maximum(soh[:, None, None] - fade, 0), axis=1))


def fade_at(scaled: Reals, horizons: Reals) -> Reals:
    """Unscaled, at any horizons up to the last, from the scaled fade at each of `HORIZONS`."""
    knots = np.append(0, HORIZONS)
    fades = np.concatenate([np.zeros_like(scaled[..., :1]), unscale_fade(scaled)], axis=-1)
    right = np.clip(np.searchsorted(knots, horizons), 1, len(HORIZONS))
    low, high = (np.take_along_axis(fades, place, axis=-1) for place in (right - 1, right))
    fade: Reals = low + (high - low) * np.minimum((horizons - knots[right - 1]) / np.diff(knots)[right - 1], 1)
    return fade


def _fade_by_times(times: Reals, horizons: Reals) -> Reals:
    """A power law between each two losses, which goes on beyond the last, and a straight line before the first."""
    log_horizons = np.log(np.maximum(horizons, 1e-12))
    right = np.clip((times[..., None, :] <= log_horizons[..., None]).sum(axis=-1), 1, len(LOSSES) - 1)
    early, late = (np.take_along_axis(times, place, axis=-1) for place in (right - 1, right))
    share = np.maximum(log_horizons - early, 0) / np.maximum(late - early, 1e-9)
    log_fade = np.log(LOSSES)[right - 1] + share * np.diff(np.log(LOSSES))[right - 1]
    fade: Reals = np.exp(np.minimum(log_fade, 2) + np.minimum(log_horizons - times[..., :1], 0)) * (horizons > 0)
    return fade


def _points(passage_cycles: Reals) -> Reals:
    near_end = np.clip(passage_cycles[:, 1, NEAR_LOSS], 4, LONGEST_CYCLES / 2)
    far_end = np.clip(passage_cycles[:, 2, -1], 2 * near_end, LONGEST_CYCLES)
    near = near_end[:, None] * np.linspace(0, 1, NEAR_POINTS) ** 2
    far = np.geomspace(near_end, far_end, FAR_POINTS + 1, axis=1)[:, 1:]
    points: Reals = np.ceil(np.concatenate([near, far], axis=1))
    return points
