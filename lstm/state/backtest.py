"""Scores a draft on logs that it did not learn from, calibrates its bands, and decides whether it is promoted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import CALIBRATED_SECONDS, Calibration, Model
from fadecast.lstm.state.windows import FUTURE_EDGES_S, Origins
from fadecast.lstm.training.model_selection import CURRENT_METHOD, Promotion, choose_model
from fadecast.schemas.arrays import Reals

MOST_ORIGINS = 96
ORIGIN_PITCH_S = 120
# Windows overlap, so only those this far apart count as separate cases.
CASE_SECONDS = 3600
SHARES = np.array([0.25, 0.75])
COVERAGE = 0.8
# Of voltage and of temperature. Logs that all repeat one load backtest far better than any other load will go.
UNSEEN = (0.0035, 0.02)
FEWEST_TO_CALIBRATE = 50
# A model must err by this share less to count as better.
MARGIN = 0.05
# Errors are reported in mV and in K.
SCALES = {"voltage": 1000, "temperature": 1}
# Voltage is also scored within these ranges of the state of charge.
COHORTS = {
    "all": (-np.inf, np.inf),
    "over 50 % charge": (0.5, np.inf),
    "10 to 50 % charge": (0.1, 0.5),
    "under 10 % charge": (-np.inf, 0.1),
}


class Misses(NamedTuple):
    """Of one measure: a row for each sample that was forecast."""

    case: Reals
    seconds_ahead: Reals
    state_of_charge: Reals
    """As the circuit expected it."""
    circuit_miss: Reals
    """What was measured, less the circuit's forecast."""
    shift: Reals
    """The median, less the circuit's forecast."""
    below: Reals
    above: Reals

    @property
    def miss(self) -> Reals:
        return self.circuit_miss - self.shift

    def calibrated(self, calibration: Calibration) -> "Misses":
        shift, below, above = calibration.applied(self.seconds_ahead, self.shift, self.below, self.above)
        return self._replace(shift=shift, below=below, above=above)

    def within(self, lowest_charge: float, highest_charge: float) -> "Misses":
        is_kept = (lowest_charge <= self.state_of_charge) & (self.state_of_charge < highest_charge)
        return Misses(*(column[is_kept] for column in self))

    def by_case(self) -> Reals:
        """The mean absolute error of each case."""
        cases = np.unique(self.case, return_inverse=True)[1]
        return np.bincount(cases, np.abs(self.miss)) / np.bincount(cases)


Backtest = dict[str, tuple[Misses, ...]]
"""Of one log: by method, the misses of voltage and of temperature."""


def back_test(draft: Model, current: Model | None, kind: Kind, log: Log) -> Backtest:
    """`draft` must hold only the member that has not learnt from this log."""
    contenders = {draft.method: draft, "circuit": replace(draft, weights={}), CURRENT_METHOD: current}
    count = int(np.clip((log.time_s[-1] - log.time_s[0]) / ORIGIN_PITCH_S, 1, MOST_ORIGINS))
    places = np.unique(np.linspace(0, len(log) - 1, count + 2).astype(np.intp)[1:-1])
    return {
        method: _misses(model, Origins(model.circuit_for(kind, log), log, places))
        for method, model in contenders.items()
        if model
    }


def judge(draft: Model, backtests: Sequence[Backtest]) -> Promotion:
    """The LSTM stands unless the circuit is clearly better, and the winner is promoted unless the current model is."""
    logs = {method: [backtest[method] for backtest in backtests] for method in backtests[0]}
    calibrations = {method: _calibrations(own) for method, own in logs.items() if method != CURRENT_METHOD}
    pooled = {
        method: _pooled(own if method == CURRENT_METHOD else _cross_calibrated(own)) for method, own in logs.items()
    }
    errors = {method: misses[0].by_case() for method, misses in pooled.items()}
    best = choose_model({method: errors[method] for method in calibrations}, MARGIN)
    promote = (
        choose_model({method: errors[method] for method in (best, CURRENT_METHOD) if method in errors}, MARGIN) == best
    )
    model = replace(draft, weights=draft.weights if best == "lstm" else {}, calibration=calibrations[best])
    return Promotion(model, promote, _reason(pooled, len(backtests)), _scores(pooled, len(backtests)))


def _misses(model: Model, origins: Origins) -> tuple[Misses, ...]:
    log = origins.log
    samples, exists = origins.samples_in(FUTURE_EDGES_S, SHARES)
    voltage, temperature, plain = model.forecast(origins, samples)
    cases = np.broadcast_to((log.time_s[origins.places, None] - log.time_s[0]) // CASE_SECONDS, samples.shape)
    charge = 1 - plain.depth / origins.circuit.empty_depth
    found = []
    for (low, median, high), centre, seen in (
        (voltage, plain.voltage_v, log.voltage_v[samples]),
        (
            temperature,
            plain.temperature_c,
            np.where(origins.has_temperature[:, None], log.temperature_c[samples], np.nan),
        ),
    ):
        is_scored = (exists > 0) & np.isfinite(seen)
        columns = (cases, plain.seconds_ahead, charge, seen - centre, median - centre, median - low, high - median)
        found.append(Misses(*(column[is_scored] for column in columns)))
    return tuple(found)


def _pooled(logs: Sequence[tuple[Misses, ...]]) -> tuple[Misses, ...]:
    def joined(parts: Sequence[Misses]) -> Misses:
        apart = [part._replace(case=part.case * len(parts) + place) for place, part in enumerate(parts)]
        return Misses(*map(np.concatenate, zip(*apart, strict=True)))

    return tuple(joined(parts) for parts in zip(*logs, strict=True))


def _calibrations(logs: Sequence[tuple[Misses, ...]]) -> tuple[Calibration, ...]:
    return tuple(map(_calibrate, _pooled(logs), UNSEEN)) if logs else (Calibration(), Calibration())


def _cross_calibrated(logs: Sequence[tuple[Misses, ...]]) -> list[tuple[Misses, ...]]:
    """Calibrates each half of the logs by the other, so that no band is scored on the misses that set it."""
    by_other_half = _calibrations(logs[1::2]), _calibrations(logs[::2])
    return [tuple(map(Misses.calibrated, own, by_other_half[place % 2])) for place, own in enumerate(logs)]


def _calibrate(misses: Misses, unseen: float) -> Calibration:
    if len(misses.case) < FEWEST_TO_CALIBRATE or not np.isfinite(misses.shift).all():
        return Calibration()
    shares = np.linspace(0, 1, 5)
    trust = float(shares[np.argmin([np.abs(misses.circuit_miss - share * misses.shift).mean() for share in shares])])
    miss = misses.circuit_miss - trust * misses.shift
    needed = np.maximum(miss / misses.above, -miss / misses.below)
    nearest = np.abs(np.log((1 + misses.seconds_ahead[:, None]) / CALIBRATED_SECONDS)).argmin(axis=1)
    groups = (needed[nearest == place] for place in range(len(CALIBRATED_SECONDS)))
    widening = [np.quantile(group if len(group) >= FEWEST_TO_CALIBRATE else needed, COVERAGE) for group in groups]
    return Calibration(trust, tuple(max(float(factor), 0.01) for factor in widening), unseen)


def _reason(pooled: Mapping[str, tuple[Misses, ...]], logs: int) -> str:
    names = {"lstm": "the LSTM", "circuit": "the plain circuit", CURRENT_METHOD: "the current model"}
    errors = (f"{1000 * np.abs(own[0].miss).mean():.1f} mV for {names[method]}" for method, own in pooled.items())
    return f"On {logs} log(s), the mean error of voltage over the next hour is {', '.join(errors)}."


def _scores(pooled: Mapping[str, tuple[Misses, ...]], logs: int) -> list[dict[str, object]]:
    rows = []
    for method, measures in pooled.items():
        for measure, own, plain in zip(SCALES, measures, pooled["circuit"], strict=True):
            for cohort in COHORTS if measure == "voltage" else ["all"]:
                misses, baseline = own.within(*COHORTS[cohort]), plain.within(*COHORTS[cohort])
                if len(misses.case) and len(baseline.case):
                    names = {"method": method, "cohort": cohort, "measure": measure, "cells": logs}
                    rows.append(names | _score(misses, baseline, SCALES[measure]))
    return rows


def _score(own: Misses, baseline: Misses, scale: float) -> dict[str, object]:
    return {
        "error": scale * float(np.abs(own.miss).mean()),
        "bias": -scale * float(own.miss.mean()),
        "coverage": float(np.mean((-own.below <= own.miss) & (own.miss <= own.above))),
        "skill": 1 - float(np.abs(own.miss).mean() / max(np.abs(baseline.miss).mean(), 1e-9)),
    }
