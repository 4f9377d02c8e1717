"""A format 1 model: an ensemble that learnt from one fleet alone, or the straight line that stood in for it."""

from dataclasses import dataclass

import numpy as np

from fadecast.lstm.fade.baselines import BASELINES
from fadecast.lstm.fade.curves import Curves
from fadecast.lstm.fade.features import STEPS
from fadecast.lstm.fade.format_1 import outputs as meaning
from fadecast.lstm.fade.format_1.design import Calibration, Design
from fadecast.lstm.fade.format_1.inputs import Present, present_at, scale_tables, unscaled_inputs
from fadecast.lstm.fade.further import CHANNEL, positive_level
from fadecast.lstm.fade.history import CellHistory, Reals
from fadecast.lstm.fade.observation import Observation
from fadecast.lstm.fade.prior import SCALED_LIMIT
from fadecast.lstm.fade.targets import HORIZONS
from fadecast.lstm.fade.voltage import CURVE_POINTS, CURVE_ROWS
from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.choices import NETWORKS
from fadecast.lstm.networks.encoder import EncoderNetwork, Inputs

POINTS = 97
# A curve reaches this many times as far as the longest record, the cell's own included.
REACH = 3.0
UNLIKE_DOUBT, SLOWEST_FADE = 0.3, 1e-4
# The top of the band stays within this much SOH of the cell's best level or of the median.
MOST_GAIN = 0.03
# How far below and above every training cell an input must lie for the cell to be unlike them.
FAMILIAR = {
    "start_soh": ("starting SOH", 0.05, 0.05),
    "log_age": ("age", np.inf, 0.7),
    "log_headroom": ("distance to its threshold", np.inf, 0.25),
    "fade_whole": ("rate of fade", 1.5, 1.5),
    "condition:temperature_c": ("temperature", 8.0, 8.0),
}


@dataclass(frozen=True)
class Format1Model:
    design: Design
    weights: Weights
    calibration: Calibration
    baseline: str | None

    @property
    def method(self) -> str:
        return self.baseline or self.design.settings.network

    @property
    def reads_curves(self) -> bool:
        return self.method == "pyramid"

    @property
    def folds(self) -> dict[str, int]:
        return self.design.folds

    @property
    def network(self) -> EncoderNetwork:
        design, settings = self.design, self.design.settings
        return NETWORKS[settings.network](
            steps=STEPS,
            features=len(design.steps),
            context=len(design.facts),
            outputs=self.weights["output/bias"].shape[1],
            curve_cycles=CURVE_ROWS,
            curve_voltages=CURVE_POINTS,
            **settings.model_dump(include={"members", "layers", "units", "activation"}),
        )

    def curves(self, seen: Observation, fold: int | None = None) -> Curves:
        """Each meets the cell's threshold at its remaining life, and is held there."""
        history, present = seen.history, present_at(self.design, seen.history, seen.readings)
        ladder, drops = self._bands(present, fold, is_unlike=fold is None and bool(self.how_unlike(history)))
        age = present.origins.age[:, None]
        remaining = np.maximum(np.round(np.exp(ladder[:, :, -1]) * age), 1)
        crossings = np.minimum(remaining, np.floor(REACH * np.maximum(self.design.longest_cycles, age)))
        spread = np.round(crossings[:, -1:] * np.linspace(0, 1, POINTS) ** 2)
        ahead = np.sort(np.concatenate([spread, crossings], axis=1))
        headroom, level = present.headroom[:, None, None], present.level[:, None, None]
        used = meaning.headroom_used(ladder, drops, headroom, (remaining / age)[..., None], (ahead / age)[:, None])
        soh = history.threshold + (1 - used) * np.maximum(level - history.threshold, 1e-9)
        soh[:, 2] = np.minimum(soh[:, 2], np.maximum(soh[:, 1], present.origins.traces.soh.max()) + MOST_GAIN)
        return Curves(ahead, soh)

    def further_curves(self, seen: Observation, ahead: Reals) -> dict[str, Reals]:
        channels = seen.history.channels
        curves: dict[str, Reals] = {}
        for target, name in enumerate(self.design.settings.further_targets, start=1):
            _, drops = self._bands(present_at(self.design, seen.history, seen.readings), None, is_unlike=False)
            if drops is not None and name in channels and f"{CHANNEL}{name}:now" in self.design.ranges:
                ages = ahead / seen.origins.age[0]
                losses = meaning.along(HORIZONS, meaning.unsquash(drops[0, target]), ages[None])
                values = np.sort(positive_level(channels[name])[-1] * np.exp(-losses), axis=0)
                curves[name] = np.where(ages <= HORIZONS[-1], values, np.nan)
        return curves

    def how_unlike(self, history: CellHistory) -> str | None:
        design, chemistry = self.design, history.labels.get("chemistry")
        if chemistry and design.chemistries and chemistry not in design.chemistries:
            return f"No training cell has the chemistry {chemistry}, so its bands are widened."
        first, last = design.settings.origin_cycles
        if not first <= history.cycle[-1] <= last:
            return f"The model screens cells at cycles {first:.0f} to {last:.0f}, so this one's bands are widened."
        context = present_at(design, history, np.array([len(history.cycle) - 1])).context
        for name, (words, below, above) in FAMILIAR.items():
            low, high = design.ranges.get(name, (-np.inf, np.inf))
            if name in context and not low - below <= context[name][0] <= high + above:
                return f"Its {words} is unlike that of any training cell, so its bands are widened."
        return None

    def _bands(self, present: Present, fold: int | None, is_unlike: bool) -> tuple[Reals, Reals | None]:
        """Calibrated quantiles of the ladder and of the drops."""
        calibration = self.calibration
        middle, scale, drops = self._line(present) if self.baseline else self._ensemble(present, fold)
        doubt = np.hypot(calibration.doubt, is_unlike * UNLIKE_DOUBT * np.sqrt(meaning.HEADROOM_SHARES))
        early = middle - np.hypot(scale * calibration.early, doubt)
        late = middle + np.hypot(scale * calibration.late, doubt)
        early, late = np.minimum.accumulate(early[:, ::-1], axis=1)[:, ::-1], np.maximum.accumulate(late, axis=1)
        if drops is not None and calibration.widen:
            drops = drops[:, :, 1:2] + (drops - drops[:, :, 1:2]) * np.array(calibration.widen)[:, None, None]
        return np.stack([early, middle, late], axis=1), drops

    def _line(self, present: Present) -> tuple[Reals, Reals, None]:
        fade = np.maximum(present.origins.fade(BASELINES[self.method]), SLOWEST_FADE)
        middle = np.log(meaning.HEADROOM_SHARES * (present.headroom / fade)[:, None])
        return middle, np.full(middle.shape, meaning.FIRST_SCALE), None

    def _ensemble(self, present: Present, fold: int | None) -> tuple[Reals, Reals, Reals | None]:
        pairs = zip(unscaled_inputs(self.design, present), scale_tables(self.design), strict=False)
        scaled = [
            np.nan_to_num(np.clip((v - centre) * gain, -SCALED_LIMIT, SCALED_LIMIT)) for v, (centre, gain) in pairs
        ]
        outputs = self.network.predict(self.weights, Inputs(*scaled)).astype(np.float64)
        if fold is not None:
            outputs = outputs[fold % len(outputs)][None]
        log_ages, scales = meaning.read_ladder(np, outputs, present.headroom[:, None])
        scale = np.hypot(scales.mean(axis=0), meaning.DISAGREEMENT * log_ages.std(axis=0))
        return log_ages.mean(axis=0), scale, meaning.read_drops(outputs, present.headroom[:, None])
