"""Predicts a step's run time and memory as sums of named terms, whose costs are fitted to past attempts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fadecast.jobs.planning.work import Amount, Work

Past = Mapping[str, Any]  # A row of `plans`.
Terms = dict[str, float]

ATTEMPTS_FITTED = 30
# How hard each term is pulled back to its rule: enough to settle terms that the history cannot tell apart.
RULE_WEIGHT = 0.03
MARGIN_WITHOUT_HISTORY = 1.0
MARGIN_WITH_LITTLE_HISTORY = 0.5
SMALLEST_MARGIN = 0.1
LITTLE_HISTORY = 3  # Attempts.

START_UP_S = {"process": 3.0, "local": 8.0, "yarn-client": 20.0, "yarn-cluster": 25.0}
# Starting one more executor; for training, also its TensorFlow and its link to the others.
EXTRA_EXECUTOR_S, EXTRA_WORKER_S = 0.3, 1.5
DATA_MB = 0.02  # For each unit of work.
TRAINING_DATA_MB = 0.1


@dataclass(frozen=True)
class Fit:
    """A cost for one unit of each term, the relative error to expect, and how many attempts it was fitted to."""

    costs: Terms
    margin: float
    attempts: int

    def parts(self, units: Terms) -> Terms:
        return {name: cost * units[name] for name, cost in self.costs.items()}

    def predict(self, units: Terms) -> float:
        return sum(self.parts(units).values())


@dataclass(frozen=True)
class StepModel:
    time: Fit
    executor_memory: Fit
    driver_memory: Fit


def time_units(work: Work, executors: int, cores: int, speed: float) -> Terms:
    """How many units of each term a request of this shape has to pay for."""
    amount, tasks = work.amount, executors if work.trains else executors * cores
    return {
        "start-up": 1,
        "driver": amount.size,
        "tasks": amount.size / (tasks * speed),
        "windows": amount.windows / (tasks * speed),
        "exchanges": amount.exchanges * (executors - 1),  # An exchange passes through every other worker in turn.
        "executors": executors - 1,
    }


def executor_units(work: Work, executors: int, cores: int) -> Terms:
    return {"libraries": 1 if work.trains else cores, "data": work.amount.size / executors}


def driver_units(work: Work) -> Terms:
    return {"libraries": 1, "data": work.amount.size}


def fit_step(work: Work, mode: str, history: Sequence[Past]) -> StepModel:
    """Fits the step's time and memory to its last successful attempts in this mode."""
    done = [past for past in history if (past["step"], past["mode"], past["outcome"]) == (work.step, mode, "succeeded")]
    times, executors, drivers = [], [], []
    for past in sorted(done, key=lambda past: past["planned_at"])[-ATTEMPTS_FITTED:]:
        amount = Amount(past["work_size"], windows=past["work_windows"], exchanges=past["work_exchanges"] or 0)
        past_work, shape = replace(work, amount=amount), (past["executors"], past["executor_cores"])
        may_have_resumed = past["attempt"] > 1
        exchanges_unknown = work.trains and past["executors"] > 1 and past["work_exchanges"] is None
        if not (may_have_resumed or exchanges_unknown):
            times.append((time_units(past_work, *shape, past["speed"]), past["seconds"]))
        executors.append((executor_units(past_work, *shape), past["executor_peak_mb"]))
        drivers.append((driver_units(past_work), past["driver_peak_mb"]))
    executor_rule = {"libraries": work.sizing.executor_mb, "data": TRAINING_DATA_MB if work.trains else DATA_MB}
    driver_rule = {"libraries": work.sizing.driver_mb, "data": DATA_MB}
    return StepModel(_fit(_time_rule(work, mode), times), _fit(executor_rule, executors), _fit(driver_rule, drivers))


def _time_rule(work: Work, mode: str) -> Terms:
    """Seconds for one unit of each term, before any attempt has been seen."""
    return {
        "start-up": START_UP_S[mode] + work.sizing.start_up_s,
        "driver": work.sizing.driver_s,
        "tasks": work.sizing.task_s,
        "windows": work.amount.cost.window_ms,  # Windows are counted in thousands.
        "exchanges": work.amount.cost.exchange_ms / 1000,
        "executors": EXTRA_WORKER_S if work.trains else EXTRA_EXECUTOR_S,
    }


def _fit(rule: Terms, observed: Sequence[tuple[Terms, float | None]]) -> Fit:
    # Each row holds what the rule predicts for each term as a share of what was seen, so errors are relative.
    shares = np.array([[rule[name] * units[name] / seen for name in rule] for units, seen in observed if seen])
    if not len(shares):
        return Fit(rule, MARGIN_WITHOUT_HISTORY, 0)
    costs = {name: rule[name] * float(factor) for name, factor in zip(rule, _factors(shares), strict=True)}
    if len(shares) < LITTLE_HISTORY:
        return Fit(costs, MARGIN_WITH_LITTLE_HISTORY, len(shares))
    unseen_errors = [abs(row @ _factors(np.delete(shares, n, axis=0)) - 1) for n, row in enumerate(shares)]
    return Fit(costs, max(float(np.quantile(unseen_errors, 0.9)), SMALLEST_MARGIN), len(shares))


def _factors(shares: np.ndarray) -> np.ndarray:
    """A factor for each term's cost, by non-negative least squares, pulled towards one factor for all terms."""
    from scipy.optimize import nnls

    terms = shares.shape[1]
    pace = math.exp(-np.log(shares.sum(axis=1)).mean())
    matrix = np.vstack([shares * pace, RULE_WEIGHT * np.eye(terms)])
    target = np.concatenate([np.ones(len(shares)), np.full(terms, RULE_WEIGHT)])
    return np.asarray(nnls(matrix, target)[0] * pace)
