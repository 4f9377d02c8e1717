"""The state model's peer: a fitted circuit, whose error of voltage LightGBM corrects."""

from collections.abc import Sequence

import lightgbm
import numpy as np

from fadecast.lstm.state.log import Log
from fadecast.schemas.arrays import Integers, Reals

OCV_KNOTS = 40
RC_TIME_CONSTANTS_S = (15, 200)
# A penalty on curvature extends the open-circuit voltage in a straight line where there is no data.
CURVATURE_PENALTY = 0.1
# The circuit's mean residual over this time before the origin is added to its forecast.
RECENT_S = 30
HORIZON_S = 600
# The trees read the current filtered with these time constants.
FEATURE_TIME_CONSTANTS_S = (5, 15, 60, 200, 600)
# They learn from an origin every minute, with this many random samples after it.
ORIGIN_INTERVAL_S = 60
SAMPLES_PER_ORIGIN = 20
TREE_SETTINGS = {"objective": "l2", "learning_rate": 0.06, "num_leaves": 63, "num_threads": 1, "verbose": -1, "seed": 0}
BOOSTING_ROUNDS = 400


class CircuitWithTrees:
    """A voltage forecaster made of a fitted circuit and gradient-boosted trees that correct it.

    The circuit is open-circuit voltage against charge removed, a resistance and two RC pairs, for each ambient.
    Its mean error over the last 30 s is added to its forecast. Every log must start from full.
    """

    def __init__(self, logs: Sequence[Log]) -> None:
        """Fit the circuits and train the trees on these logs."""
        self._knots = np.linspace(0, max(-log.charge_ah.min() for log in logs), OCV_KNOTS)
        ambients = {log.ambient_c for log in logs}
        self._circuits = {}
        for ambient_c in ambients:
            self._circuits[ambient_c] = self._fit_circuit([log for log in logs if log.ambient_c == ambient_c])
        random = np.random.default_rng(0)
        features = []
        residuals_v = []
        for log in logs:
            origins = np.repeat(np.flatnonzero(np.diff(log.time_s // ORIGIN_INTERVAL_S)), SAMPLES_PER_ORIGIN)
            times = log.time_s[origins] + random.uniform(0, HORIZON_S, len(origins))
            samples = np.searchsorted(log.time_s, times)
            is_in_log = samples < len(log)
            origins, samples = origins[is_in_log], samples[is_in_log]
            features.append(self._features(log, origins, samples))
            residuals_v.append(log.voltage_v[samples] - features[-1][:, 0])
        dataset = lightgbm.Dataset(np.concatenate(features), np.concatenate(residuals_v))
        self._trees = lightgbm.train(TREE_SETTINGS, dataset, BOOSTING_ROUNDS)

    def forecast_voltage_v(self, log: Log, origins: Integers, samples: Integers) -> Reals:
        """Return the forecast voltage at each index of the log in `samples`.

        The forecast for `samples[i]` uses the voltages measured up to the index `origins[i]`.
        """
        features = self._features(log, origins, samples)
        return np.asarray(features[:, 0] + self._trees.predict(features, num_threads=1))

    def _fit_circuit(self, logs: Sequence[Log]) -> Reals:
        """Return the weights of the circuit's terms that best explain the voltage of these logs."""
        terms = np.concatenate([self._design_matrix(log) for log in logs])
        curvature = CURVATURE_PENALTY * np.diff(np.eye(OCV_KNOTS, terms.shape[1]), 2, axis=0)
        voltage_v = np.concatenate([log.voltage_v for log in logs])
        return np.asarray(np.linalg.lstsq(terms.T @ terms + curvature.T @ curvature, terms.T @ voltage_v)[0], float)

    def _design_matrix(self, log: Log) -> Reals:
        """Return the design matrix, [samples, terms], in which the circuit's voltage is linear.

        Its columns are a piecewise-linear basis for the open-circuit voltage, the current, and each RC pair's current.
        """
        knots = [np.interp(-log.charge_ah, self._knots, knot) for knot in np.eye(OCV_KNOTS)]
        return np.column_stack([*knots, log.current_a, log.filtered(log.current_a, RC_TIME_CONSTANTS_S)])

    def _features(self, log: Log, origins: Integers, samples: Integers) -> Reals:
        """Return what the trees read, [samples, features]. The first feature is the circuit's forecast."""
        nearest = min(self._circuits, key=lambda ambient: abs((ambient or 0) - (log.ambient_c or 0)))
        circuit_v = self._design_matrix(log) @ self._circuits[nearest]
        summed_residual_v = np.append(0, np.cumsum(log.voltage_v - circuit_v))
        first = np.searchsorted(log.time_s, log.time_s[origins] - RECENT_S, "right")
        recent_residual_v = (summed_residual_v[origins + 1] - summed_residual_v[first]) / (origins + 1 - first)
        loads = np.column_stack([log.charge_ah, log.current_a, log.filtered(log.current_a, FEATURE_TIME_CONSTANTS_S)])
        at_origin = np.column_stack([log.voltage_v, log.known_temperature_c, loads])[origins]
        ahead_s = log.time_s[samples] - log.time_s[origins]
        return np.column_stack(
            [circuit_v[samples] + recent_residual_v, recent_residual_v, ahead_s, loads[samples], at_origin]
        )
