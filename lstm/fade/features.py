"""What the networks read of a cell's own capacities.

Time is counted in ages, the cycles that the cell has been watched for. So no input depends on the fleet or on a
threshold, and a life of 50 cycles looks like one of 5,000 but for one number.
"""

from dataclasses import dataclass

import numpy as np

from fadecast.lstm.fade.history import Integers, Reals
from fadecast.lstm.fade.traces import Traces

STEPS = 12
# Edges of the steps, in ages before the origin: short near the present.
STEP_EDGES = np.linspace(1, 0, STEPS + 1) ** 1.5
STEP_MIDDLES = (STEP_EDGES[:-1] + STEP_EDGES[1:]) / 2
TREND_SPANS = {"sixteenth": 1 / 16, "eighth": 1 / 8, "quarter": 1 / 4, "half": 1 / 2, "whole": 1.0}
# Changes of SOH are read linearly below this size and logarithmically above it.
SMALL_CHANGE = 0.002
# Readings that are closer than this share of the age all look alike, however many there are.
FINEST_GAP = 1 / 24


@dataclass(frozen=True)
class Origins:
    """Readings from which forecasts start. Each array has one entry for each of them."""

    traces: Traces
    cells: Integers
    readings: Integers
    """Places in `traces.elapsed`."""

    @property
    def elapsed(self) -> Reals:
        return self.traces.elapsed[self.readings]

    @property
    def age(self) -> Reals:
        """Cycles from the first reading to the origin, both included."""
        return self.elapsed + 1

    @property
    def level(self) -> Reals:
        return self.traces.soh[self.readings]

    def means(self, edges: Reals) -> Reals:
        """[origins, edges - 1]: mean SOH between edges that are given as shares of the history before the origin."""
        return self.traces.means(self.cells, (1 - edges) * self.elapsed[:, None])

    def fade(self, span: float) -> Reals:
        """SOH lost per age, over the last `span` ages."""
        older, newer = self.means(np.array([span, span / 2, 0])).T
        fade: Reals = (older - newer) / (span / 2)
        return fade


def squash(change: Reals) -> Reals:
    return np.arcsinh(change / SMALL_CHANGE)


def history_features(origins: Origins, level: Reals) -> tuple[dict[str, Reals], dict[str, Reals]]:
    """By name: the sequence, as [origins, steps], and the context, as [origins]. Nothing after an origin counts."""
    traces, means = origins.traces, origins.means(STEP_EDGES)
    slopes = np.gradient(means, STEP_MIDDLES, axis=1)
    sequence = {
        "above_present": squash(means - level[:, None]),
        "below_start": squash(means[:, :1] - means),
        "fade": squash(slopes),
        "bend": squash(slopes - slopes.mean(axis=1, keepdims=True)),
        "ages_ago": np.broadcast_to(STEP_MIDDLES, means.shape),
    }
    fades = {name: origins.fade(span) for name, span in TREND_SPANS.items()}
    last_gap = origins.elapsed - traces.elapsed[origins.readings - 1]
    context = {
        "log_age": np.log(origins.age),
        "start_soh": means[:, 0],
        **{f"fade_{name}": squash(fade) for name, fade in fades.items()},
        "speeding_up": squash(fades["quarter"] - origins.fade(0.75)),
        "first_drop": squash(traces.soh[traces.first[origins.cells]] - means[:, 0]),
        "below_peak": means.max(axis=1) - level,
        "roughness": squash(np.abs(np.diff(slopes, axis=1)).mean(axis=1)),
        "log_gap": np.log(np.maximum(last_gap / origins.age, FINEST_GAP)),
    }
    return sequence, context
