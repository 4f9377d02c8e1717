"""Turns quantiles of the targets into SOH curves. Remaining life is read off these, at any threshold."""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.targets import FADES, HORIZONS, LOSSES, P50, P90, TIMES, unscale_fade
from fadecast.schemas.arrays import Integers, Reals

# A curve has most of its points before the median has lost 24 points of SOH. The rest reach the P90 of the last loss.
NEAR_POINTS, FAR_POINTS = 82, 18
NEAR_LOSS_INDEX = int(np.searchsorted(LOSSES, 0.24))
MIN_NEAR_CYCLES, MAX_CURVE_CYCLES = 4, 1e7
# The fade targets' weight against the passage times, by how much SOH has gone. Only fades can show capacity rising.
FADE_WEIGHT_BY_LOSS = {0.05: 1.0, 0.15: 0.5, 0.25: 0.0}
# Between these horizons, in multiples of the age, that weight falls to zero.
FADE_TAPER_HORIZONS = (0.5, 2.5)
# These only keep `exp` of a wild output finite.
MAX_LOG_TIME, MAX_LOG_FADE = 20, 2
# The horizons at which a fade is known, with zero for the origin itself.
HORIZON_KNOTS = np.append(0, HORIZONS)


class SohCurves(NamedTuple):
    """P10, P50 and P90 of SOH after each of some origins, with straight lines between the points."""

    ahead: Reals
    """[origins, points]: whole cycles after the origin, from zero. A short curve repeats some of them."""
    soh: Reals
    """[origins, quantiles, points]"""

    def select(self, origins: Integers | list[int]) -> "SohCurves":
        """Return a copy of the curves of the origins with these indices."""
        return SohCurves(self.ahead[origins], self.soh[origins])

    def soh_at(self, ahead: Reals) -> Reals:
        """Return the SOH at these numbers of cycles after each origin, as [origins, quantiles, len(ahead)]."""
        bands = []
        for cycles, band in zip(self.ahead, self.soh, strict=True):
            bands.append([np.interp(ahead, cycles, curve) for curve in band])
        return np.array(bands)

    def cycles_until(self, thresholds: Reals) -> Reals:
        """Return the whole cycles until each curve is down to its origin's threshold, as [origins, quantiles].

        The result is at least 1, and infinity for a curve that stays above the threshold.
        """
        is_down = self.soh <= thresholds[:, None, None]
        first_down = np.maximum(is_down.argmax(axis=2), 1)[..., None]  # [origins, quantiles, 1]
        soh_before, soh_after = _segment_ends(self.soh, first_down)
        start, end = _segment_ends(np.broadcast_to(self.ahead[:, None], self.soh.shape), first_down)
        share = np.clip((soh_before - thresholds[:, None, None]) / np.maximum(soh_before - soh_after, 1e-12), 0, 1)
        crossing = (start + share * (end - start))[..., 0]
        # The small margin keeps rounding error from adding a cycle.
        whole_cycles = np.maximum(np.ceil(crossing - 1e-6), 1)
        return np.where(is_down.any(axis=2), whole_cycles, np.inf)

    def capped_cycles_until(self, thresholds: Reals) -> Reals:
        """Return `cycles_until`, but with the curve's length in place of infinity."""
        return np.minimum(self.cycles_until(thresholds), self.ahead[:, -1:])


def soh_curves(quantiles: Reals, soh: Reals, age: Reals) -> SohCurves:
    """Return the curves that blend the forecast passage times with the forecast fades.

    Args:
        quantiles: [origins, quantiles, targets] The forecast targets.
        soh: [origins] The SOH at each origin.
        age: [origins] The age at each origin, in cycles.
    """
    # A deeper loss never comes sooner. The first are the noisiest, so they give way.
    log_times = np.minimum.accumulate(quantiles[..., TIMES][..., ::-1], axis=2)[..., ::-1]
    ahead = _curve_cycles(np.exp(np.minimum(log_times, MAX_LOG_TIME)) * age[:, None, None])
    horizons = ahead[:, None] / age[:, None, None]  # [origins, 1, points]

    # The fades are [origins, quantiles, points]. The P10 of SOH is the P90 of its fade, hence the reversal.
    from_times = _fade_from_passage_times(log_times, horizons)
    from_fades = _interpolate_fades(quantiles[:, ::-1, FADES], horizons)
    weight_by_loss = np.interp(from_times, list(FADE_WEIGHT_BY_LOSS), list(FADE_WEIGHT_BY_LOSS.values()))
    weight = weight_by_loss * np.interp(horizons, FADE_TAPER_HORIZONS, [1, 0])
    fade = from_times + weight * (from_fades - from_times)

    # A curve may rise at first, but never again once it has turned.
    has_turned = np.arange(fade.shape[2]) >= fade.argmin(axis=2)[..., None]
    deepest_since_turn = np.maximum.accumulate(np.where(has_turned, fade, -np.inf), axis=2)
    fade = np.where(has_turned, deepest_since_turn, fade)
    return SohCurves(ahead, np.sort(np.maximum(soh[:, None, None] - fade, 0), axis=1))


def _interpolate_fades(scaled_fades: Reals, horizons: Reals) -> Reals:
    """Return the SOH lost at any horizons, along straight lines between the fade targets [..., HORIZONS].

    Beyond the last of `HORIZONS`, it is held flat.
    """
    fades = np.concatenate([np.zeros_like(scaled_fades[..., :1]), unscale_fade(scaled_fades)], axis=-1)
    right = np.clip(np.searchsorted(HORIZON_KNOTS, horizons), 1, len(HORIZONS))
    before, after = _segment_ends(fades, right)
    share = np.minimum((horizons - HORIZON_KNOTS[right - 1]) / np.diff(HORIZON_KNOTS)[right - 1], 1)
    fade: Reals = before + (after - before) * share
    return fade


def _fade_from_passage_times(log_times: Reals, horizons: Reals) -> Reals:
    """Return the SOH lost at any horizons, from the passage-time targets [..., LOSSES].

    It follows a power law between each two losses, which goes on beyond the last, and a straight line before the first.
    """
    log_horizons = np.log(np.maximum(horizons, 1e-12))
    losses_passed = (log_times[..., None, :] <= log_horizons[..., None]).sum(axis=-1)
    right = np.clip(losses_passed, 1, len(LOSSES) - 1)
    before, after = _segment_ends(log_times, right)
    share = np.maximum(log_horizons - before, 0) / np.maximum(after - before, 1e-9)
    log_fade = np.log(LOSSES)[right - 1] + share * np.diff(np.log(LOSSES))[right - 1]
    log_share_of_first_loss = np.minimum(log_horizons - log_times[..., :1], 0)
    fade: Reals = np.exp(np.minimum(log_fade, MAX_LOG_FADE) + log_share_of_first_loss) * (horizons > 0)
    return fade


def _curve_cycles(passage_cycles: Reals) -> Reals:
    """Return the cycles ahead at which to evaluate each curve, as [origins, points], densest near the origin.

    `passage_cycles` is [origins, quantiles, LOSSES]: the cycles until each loss.
    """
    near_end = np.clip(passage_cycles[:, P50, NEAR_LOSS_INDEX], MIN_NEAR_CYCLES, MAX_CURVE_CYCLES / 2)
    far_end = np.clip(passage_cycles[:, P90, -1], 2 * near_end, MAX_CURVE_CYCLES)
    near = near_end[:, None] * np.linspace(0, 1, NEAR_POINTS) ** 2
    far = np.geomspace(near_end, far_end, FAR_POINTS + 1, axis=1)[:, 1:]
    cycles: Reals = np.ceil(np.concatenate([near, far], axis=1))
    return cycles


def _segment_ends(values: Reals, right: Integers) -> tuple[Reals, Reals]:
    """Return the values at the indices `right - 1` and `right` of the last axis."""
    return np.take_along_axis(values, right - 1, axis=-1), np.take_along_axis(values, right, axis=-1)
