"""The network's inputs that come from a cell's SOH readings and test conditions.

Time is counted in multiples of the cell's age, so a life of 50 cycles looks like one of 5,000 but for one number.
"""

from collections.abc import Mapping

import numpy as np

from fadecast.lstm.fade.cell_arrays import (
    CONDITIONS,
    MAX_CONDITION_SPREADS,
    MAX_FORMAT_DECADES,
    SMALL_FORMAT_AH,
    Origins,
    large_format,
)
from fadecast.schemas.arrays import Floats, Reals

STEPS = 12
# Edges of the steps, as shares of the history before the origin: short near the present.
STEP_EDGES = np.linspace(1, 0, STEPS + 1) ** 1.5
STEP_MIDDLES = (STEP_EDGES[:-1] + STEP_EDGES[1:]) / 2
# The last shares of the history over which the rate of fade is read.
TREND_SPANS = {"sixteenth": 1 / 16, "eighth": 1 / 8, "quarter": 1 / 4, "half": 1 / 2, "whole": 1.0}
# A knee shows as a rate over the last quarter that exceeds the rate over this share.
BEFORE_KNEE_SPAN = 0.75
# Changes of SOH are read linearly below this size and logarithmically above it.
SMALL_CHANGE = 0.002
# Readings that are closer than this share of the age all look alike, however many there are.
FINEST_GAP = 1 / 24
# In spreads. It keeps one wild cell from taking the network far from anything that it has seen.
SCALED_LIMIT = 5.0

Scale = tuple[float, float] | tuple[float, float, str]
"""An input's centre and spread, and optionally its meaning."""


def _condition_formula(name: str) -> str:
    """Return the text that tells a gateway's author how to scale one of `CONDITIONS`."""
    usual, spread = CONDITIONS[name]
    value = f"ln({name})" if name.endswith("_c_rate") else name
    return f"({value} - {usual}) / {spread}, within {MAX_CONDITION_SPREADS} of 0"


# Each input's centre and spread, and its meaning in the terms of `gateway.TERMS`.
# The LSTM reads `SEQUENCE` at each step of the history. `CONTEXT` has one value for the whole of it.
SEQUENCE = {
    "above_present": (2.0, 2.0, "squash(step - last value of trace)"),
    "below_start": (2.0, 2.0, "squash(first step - step)"),
    "fade": (3.0, 2.0, "squash(the derivative of step by ages_ago, as numpy.gradient takes it)"),
    "bend": (0.0, 3.0, "squash(that derivative - its mean over the steps)"),
    "ages_ago": (0.4, 0.3, "The middle of the step's two edges."),
}
CONTEXT = {
    "log_age": (5.5, 1.3, "ln(age)"),
    "start_soh": (1.0, 0.1, "The first step."),
    **{f"fade_{name}": (3.5, 1.7, f"squash(fade({span}))") for name, span in TREND_SPANS.items()},
    "speeding_up": (0.0, 3.0, f"squash(fade({TREND_SPANS['quarter']}) - fade({BEFORE_KNEE_SPAN}))"),
    "first_drop": (1.0, 1.5, "squash(the first value of trace - the first step)"),
    "below_peak": (0.07, 0.07, "The highest step - the last value of trace."),
    "roughness": (2.0, 1.0, "squash(the mean size of the change in that derivative from step to step)"),
    "log_gap": (-2.7, 0.7, f"ln(max(cycles between the last two readings / age, {FINEST_GAP:.4f}))"),
    "in_storage": (0.0, 1.0, "1 if every cycle here is a day, as for a cell in storage, else 0."),
    "large_format": (
        0.0,
        0.6,
        f"log10(nominal Ah / {SMALL_FORMAT_AH:g}), clipped to between 0 and {MAX_FORMAT_DECADES}",
    ),
    "large_lfp": (0.0, 0.6, "large_format for an LFP cell, minus that for another chemistry, and 0 if it is unknown."),
    **{name: (0.0, 1.5, _condition_formula(name)) for name in CONDITIONS},
}


def squash(change: Reals) -> Reals:
    """Compress a change of SOH, so that it is read linearly if it is small and logarithmically if it is large."""
    return np.arcsinh(change / SMALL_CHANGE)


def cell_features(origins: Origins) -> tuple[dict[str, Reals], dict[str, Reals]]:
    """Return the unscaled features by name: those of `SEQUENCE` as [origins, steps], and of `CONTEXT` as [origins]."""
    arrays = origins.arrays
    soh = origins.soh
    means = origins.mean_soh(STEP_EDGES)  # [origins, steps]
    slopes = np.gradient(means, STEP_MIDDLES, axis=1)
    sequence = {
        "above_present": squash(means - soh[:, None]),
        "below_start": squash(means[:, :1] - means),
        "fade": squash(slopes),
        "bend": squash(slopes - slopes.mean(axis=1, keepdims=True)),
        "ages_ago": np.broadcast_to(STEP_MIDDLES, means.shape),
    }
    fades = {name: origins.fade_rate(span) for name, span in TREND_SPANS.items()}
    last_gap = origins.elapsed - arrays.traces.elapsed[origins.readings - 1]
    size = large_format(arrays.nominal_capacity_ah[origins.cells])
    context = {
        "log_age": np.log(origins.age),
        "start_soh": means[:, 0],
        **{f"fade_{name}": squash(fade) for name, fade in fades.items()},
        "speeding_up": squash(fades["quarter"] - origins.fade_rate(BEFORE_KNEE_SPAN)),
        "first_drop": squash(arrays.traces.soh[arrays.traces.first[origins.cells]] - means[:, 0]),
        "below_peak": means.max(axis=1) - soh,
        "roughness": squash(np.abs(np.diff(slopes, axis=1)).mean(axis=1)),
        "log_gap": np.log(np.maximum(last_gap / origins.age, FINEST_GAP)),
        "in_storage": arrays.in_storage[origins.cells],
        "large_format": size,
        "large_lfp": size * arrays.is_lfp[origins.cells],
        **dict(zip(CONDITIONS, arrays.conditions[origins.cells].T, strict=True)),
    }
    return sequence, context


def standardise_features(features: Mapping[str, Reals], scales: Mapping[str, Scale]) -> Floats:
    """Centre, scale and clip the features that `scales` names, and stack them in its order along a new last axis.

    An unknown value becomes zero, which is the centre.
    """
    centre, spread = np.array([scale[:2] for scale in scales.values()]).T
    standard = (np.stack([features[name] for name in scales], axis=-1) - centre) / spread
    inputs: Floats = np.nan_to_num(np.clip(standard, -SCALED_LIMIT, SCALED_LIMIT)).astype(np.float32)
    return inputs
