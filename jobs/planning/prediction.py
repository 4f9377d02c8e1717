"""Run time and memory as short sums of named terms: rules at first, then bent towards what attempts took."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Past = Mapping[str, Any]  # A row of `plans`.
Terms = dict[str, float]

ATTEMPTS_FITTED = 30
# How hard each term is pulled back to its rule: enough to settle terms that the history cannot tell apart.
RULE_WEIGHT = 0.03
MARGIN_WITHOUT_HISTORY = 1.0
MARGIN_WITH_LITTLE_HISTORY = 0.5
SMALLEST_MARGIN = 0.1

START_UP_S = {"process": 3.0, "local": 8.0, "yarn-client": 20.0, "yarn-cluster": 25.0}
TIME_RULES: dict[str, Terms] = {
    "ingest": {"start-up": 10, "driver": 0.002, "tasks": 0.03, "windows": 0, "communication": 0.3},
    "train": {"start-up": 15, "driver": 0.01, "tasks": 0.05, "windows": 0.25, "communication": 1.5},
    "forecast": {"start-up": 2, "driver": 0.005, "tasks": 0.02, "windows": 0, "communication": 0.3},
}
EXECUTOR_RULES_MB: dict[str, Terms] = {
    "ingest": {"libraries": 550, "data": 0.02},
    "train": {"libraries": 1000, "data": 0.1},
    "forecast": {"libraries": 400, "data": 0.02},
}
DRIVER_RULES_MB: dict[str, Terms] = {
    "ingest": {"libraries": 500, "data": 0.01},
    "train": {"libraries": 800, "data": 0.01},
    "forecast": {"libraries": 400, "data": 0.02},
}


@dataclass(frozen=True)
class Work:
    """`size` is megabytes of new logs for ingest, else thousands of cycles. `windows` is in thousands."""

    step: str
    size: float
    windows: float = 0


@dataclass(frozen=True)
class Fit:
    """A cost for one unit of each term, the relative error to expect, and how many attempts taught it."""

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
    tasks = executors if work.step == "train" else executors * cores
    return {
        "start-up": 1,
        "driver": work.size,
        "tasks": work.size / (tasks * speed),
        "windows": work.windows / (tasks * speed),
        "communication": executors - 1,
    }


def executor_units(work: Work, executors: int, cores: int) -> Terms:
    return {"libraries": 1 if work.step == "train" else cores, "data": work.size / executors}


def driver_units(work: Work) -> Terms:
    return {"libraries": 1, "data": work.size}


def fit_step(step: str, mode: str, history: Sequence[Past]) -> StepModel:
    done = [past for past in history if (past["step"], past["mode"], past["outcome"]) == (step, mode, "succeeded")]
    times, executors, drivers = [], [], []
    for past in sorted(done, key=lambda past: past["planned_at"])[-ATTEMPTS_FITTED:]:
        work, shape = Work(step, past["work_size"], past["work_windows"]), (past["executors"], past["executor_cores"])
        if past["attempt"] == 1:  # A retry may have resumed from a checkpoint.
            times.append((time_units(work, *shape, past["speed"]), past["seconds"]))
        executors.append((executor_units(work, *shape), past["executor_peak_mb"]))
        drivers.append((driver_units(work), past["driver_peak_mb"]))
    time_rule = TIME_RULES[step] | {"start-up": TIME_RULES[step]["start-up"] + START_UP_S[mode]}
    return StepModel(
        _fit(time_rule, times), _fit(EXECUTOR_RULES_MB[step], executors), _fit(DRIVER_RULES_MB[step], drivers)
    )


def _fit(rule: Terms, observed: Sequence[tuple[Terms, float | None]]) -> Fit:
    # Each row holds what the rule predicts for each term as a share of what was seen, so errors are relative.
    shares = np.array([[rule[name] * units[name] / seen for name in rule] for units, seen in observed if seen])
    if not len(shares):
        return Fit(rule, MARGIN_WITHOUT_HISTORY, 0)
    costs = {name: rule[name] * float(factor) for name, factor in zip(rule, _factors(shares), strict=True)}
    if len(shares) < 3:
        return Fit(costs, MARGIN_WITH_LITTLE_HISTORY, len(shares))
    unseen_errors = [abs(row @ _factors(np.delete(shares, n, axis=0)) - 1) for n, row in enumerate(shares)]
    return Fit(costs, max(float(np.quantile(unseen_errors, 0.9)), SMALLEST_MARGIN), len(shares))


def _factors(shares: np.ndarray) -> np.ndarray:
    """Least squares with no negative factor, pulled towards the rule at the history's overall pace."""
    from scipy.optimize import nnls

    terms = shares.shape[1]
    pace = math.exp(-np.log(shares.sum(axis=1)).mean())
    matrix = np.vstack([shares * pace, RULE_WEIGHT * np.eye(terms)])
    target = np.concatenate([np.ones(len(shares)), np.full(terms, RULE_WEIGHT)])
    return np.asarray(nnls(matrix, target)[0] * pace)
