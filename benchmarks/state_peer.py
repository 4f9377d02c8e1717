"""The state model's peer: a fitted circuit, whose error of voltage LightGBM corrects."""

from collections.abc import Sequence

import lightgbm
import numpy as np

from fadecast.lstm.state.log import Log, Places, low_pass
from fadecast.schemas.arrays import Reals

OCV_KNOTS, RC_SECONDS = 40, (15, 200)
FILTER_SECONDS = (5, 15, 60, 200, 600)
LAST_SECONDS, AHEAD_SECONDS, ORIGIN_PITCH_S, SAMPLES_PER_ORIGIN = 30, 600, 60, 20
TREES = {"objective": "l2", "learning_rate": 0.06, "num_leaves": 63, "num_threads": 1, "verbose": -1, "seed": 0}
ROUNDS = 400


class Peer:
    """The circuit is open-circuit voltage against charge removed, a resistance and two RC pairs, for each ambient.

    It carries on its mean error over the last 30 s. Every log must start from full.
    """

    def __init__(self, logs: Sequence[Log]) -> None:
        self._knots = np.linspace(0, max(-log.charge_ah.min() for log in logs), OCV_KNOTS)
        ambients = {log.ambient_c for log in logs}
        self._circuits = {ambient: self._fit([log for log in logs if log.ambient_c == ambient]) for ambient in ambients}
        random, features, misses = np.random.default_rng(0), [], []
        for log in logs:
            origins = np.repeat(np.flatnonzero(np.diff(log.time_s // ORIGIN_PITCH_S)), SAMPLES_PER_ORIGIN)
            times = log.time_s[origins] + random.uniform(0, AHEAD_SECONDS, len(origins))
            samples = np.searchsorted(log.time_s, times)
            origins, samples = origins[samples < len(log)], samples[samples < len(log)]
            features.append(self._features(log, origins, samples))
            misses.append(log.voltage_v[samples] - features[-1][:, 0])
        self._trees = lightgbm.train(TREES, lightgbm.Dataset(np.concatenate(features), np.concatenate(misses)), ROUNDS)

    def voltage_v(self, log: Log, origins: Places, samples: Places) -> Reals:
        """The forecast for each sample from its origin."""
        features = self._features(log, origins, samples)
        return np.asarray(features[:, 0] + self._trees.predict(features, num_threads=1))

    def _fit(self, logs: Sequence[Log]) -> Reals:
        terms = np.concatenate([self._terms(log) for log in logs])
        bend = 0.1 * np.diff(np.eye(OCV_KNOTS, terms.shape[1]), 2, axis=0)  # Carries the curve on where no log went.
        voltage_v = np.concatenate([log.voltage_v for log in logs])
        return np.asarray(np.linalg.lstsq(terms.T @ terms + bend.T @ bend, terms.T @ voltage_v)[0], float)

    def _terms(self, log: Log) -> Reals:
        knots = [np.interp(-log.charge_ah, self._knots, knot) for knot in np.eye(OCV_KNOTS)]
        return np.column_stack([*knots, log.current_a, *_filtered(log, RC_SECONDS)])

    def _features(self, log: Log, origins: Places, samples: Places) -> Reals:
        """The first is the circuit's forecast."""
        nearest = min(self._circuits, key=lambda ambient: abs((ambient or 0) - (log.ambient_c or 0)))
        circuit_v = self._terms(log) @ self._circuits[nearest]
        summed_miss = np.append(0, np.cumsum(log.voltage_v - circuit_v))
        first = np.searchsorted(log.time_s, log.time_s[origins] - LAST_SECONDS, "right")
        last_miss = (summed_miss[origins + 1] - summed_miss[first]) / (origins + 1 - first)
        loads = np.column_stack([log.charge_ah, log.current_a, *_filtered(log, FILTER_SECONDS)])
        at_origin = np.column_stack([log.voltage_v, log.known_temperature_c, loads])[origins]
        ahead_s = log.time_s[samples] - log.time_s[origins]
        return np.column_stack([circuit_v[samples] + last_miss, last_miss, ahead_s, loads[samples], at_origin])


def _filtered(log: Log, time_constants_s: Sequence[float]) -> list[Reals]:
    return [low_pass(log.current_a, log.interval_s / tau) for tau in time_constants_s]
