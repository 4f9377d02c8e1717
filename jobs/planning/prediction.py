"""Predicts a step's run time and memory as sums of named terms, whose costs are fitted to past attempts.

Each term is a cost times a number of units, such as the seconds for a megabyte times the megabytes. The costs start as
rules of thumb. `docs/planning.md` gives the formulas.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.jobs.planning.plan_rows import PastAttempt
from fadecast.jobs.planning.work import Amount, Work
from fadecast.schemas.arrays import Array

Terms = dict[str, float]
"""A number for each term of a prediction, by the term's name."""

MAX_ATTEMPTS_FITTED = 30
# How hard each cost is pulled back to its rule of thumb: enough to decide terms that the history cannot tell apart.
REGULARISATION = 0.03
# A margin is a prediction's expected relative error. With enough attempts it is a quantile of the leave-one-out errors.
MIN_ATTEMPTS_TO_MEASURE_MARGIN = 3
MARGIN_QUANTILE = 0.9
MARGIN_WITHOUT_HISTORY = 1.0
MARGIN_WITH_LITTLE_HISTORY = 0.5
MIN_MARGIN = 0.1

# Rules of thumb that hold for every step. The catalog has each step's own.
START_UP_S = {"process": 3.0, "local": 8.0, "yarn-client": 20.0, "yarn-cluster": 25.0}
EXTRA_EXECUTOR_S = 0.3  # Starting one more executor.
EXTRA_WORKER_S = 1.5  # Starting one more training worker, with its TensorFlow and its link to the others.
DATA_MB = 0.02  # The memory for each unit of work.
TRAINING_DATA_MB = 0.1  # The same in a training worker.


@dataclass(frozen=True)
class Fit:
    """A linear model of one quantity, such as seconds or megabytes."""

    costs: Terms
    """What one unit of each term adds."""
    margin: float
    """The relative error to expect."""
    attempts: int
    """How many past attempts it was fitted to."""

    def predict_terms(self, units: Terms) -> Terms:
        """Return each term's contribution to the prediction: its cost times its input in `units`."""
        return {name: cost * units[name] for name, cost in self.costs.items()}

    def predict(self, units: Terms) -> float:
        """Return the prediction, which is the sum of each term's cost times its input in `units`."""
        return sum(self.predict_terms(units).values())


@dataclass(frozen=True)
class StepModel:
    """The models of one step's run time in seconds, and of its peaks of memory in MB."""

    time: Fit
    executor_memory: Fit
    driver_memory: Fit


class Observation(NamedTuple):
    """One past attempt's inputs to a linear model, and the time or memory that was measured, if any."""

    units: Terms
    measured: float | None


def time_units(work: Work, executors: int, cores: int, speed: float) -> Terms:
    """Return the inputs of the linear model of run time: the quantity by which each term's cost is multiplied.

    They are those for `executors` executors with `cores` cores each, at `speed` times that of a typical core.
    """
    amount = work.amount
    parallel_tasks = executors if work.trains else executors * cores
    return {
        "start-up": 1,
        "driver": amount.size,
        "tasks": amount.size / (parallel_tasks * speed),
        "windows": amount.windows / (parallel_tasks * speed),
        "exchanges": amount.exchanges * (executors - 1),  # An exchange passes through every other worker in turn.
        "executors": executors - 1,
    }


def executor_units(work: Work, executors: int, cores: int) -> Terms:
    """Return the inputs of the linear model of an executor's memory: its Python processes, and its share of work."""
    return {"libraries": 1 if work.trains else cores, "data": work.amount.size / executors}


def driver_units(work: Work) -> Terms:
    """Return the inputs of the linear model of the driver's memory: one Python process, and all of the work."""
    return {"libraries": 1, "data": work.amount.size}


def fit_step(work: Work, mode: str, history: Sequence[PastAttempt]) -> StepModel:
    """Fit the step's time and memory to its latest successful attempts in this mode."""
    successes = [
        past
        for past in history
        if past["step"] == work.step and past["mode"] == mode and past["outcome"] == "succeeded"
    ]
    successes.sort(key=lambda past: past["planned_at"])
    times, executor_peaks, driver_peaks = [], [], []
    for past in successes[-MAX_ATTEMPTS_FITTED:]:
        amount = Amount(past["work_size"], windows=past["work_windows"], exchanges=past["work_exchanges"] or 0)
        past_work = replace(work, amount=amount)
        executors, cores = past["executors"], past["executor_cores"]
        may_have_resumed = past["attempt"] > 1
        are_exchanges_unknown = work.trains and executors > 1 and past["work_exchanges"] is None
        if not (may_have_resumed or are_exchanges_unknown):
            times.append(Observation(time_units(past_work, executors, cores, past["speed"]), past["seconds"]))
        executor_peaks.append(Observation(executor_units(past_work, executors, cores), past["executor_peak_mb"]))
        driver_peaks.append(Observation(driver_units(past_work), past["driver_peak_mb"]))

    executor_costs = {"libraries": work.sizing.executor_mb, "data": TRAINING_DATA_MB if work.trains else DATA_MB}
    driver_costs = {"libraries": work.sizing.driver_mb, "data": DATA_MB}
    return StepModel(
        time=_fit_costs(_default_time_costs(work, mode), times),
        executor_memory=_fit_costs(executor_costs, executor_peaks),
        driver_memory=_fit_costs(driver_costs, driver_peaks),
    )


def _default_time_costs(work: Work, mode: str) -> Terms:
    """Return the default coefficients of the linear model of run time, in seconds for one unit of each term."""
    return {
        "start-up": START_UP_S[mode] + work.sizing.start_up_s,
        "driver": work.sizing.driver_s,
        "tasks": work.sizing.task_s,
        "windows": work.amount.cost.window_ms,  # Windows are counted in thousands.
        "exchanges": work.amount.cost.exchange_ms / 1000,
        "executors": EXTRA_WORKER_S if work.trains else EXTRA_EXECUTOR_S,
    }


def _fit_costs(default_costs: Terms, observations: Sequence[Observation]) -> Fit:
    """Return the default costs rescaled to match the observations, with the margin of error to expect."""
    # (attempts, terms): each term's default prediction as a share of what was measured, so errors are relative.
    shares = np.array(
        [
            [cost * units[name] / measured for name, cost in default_costs.items()]
            for units, measured in observations
            if measured
        ]
    )
    attempts = len(shares)
    if not attempts:
        return Fit(default_costs, MARGIN_WITHOUT_HISTORY, 0)
    factors = _fit_factors(shares)
    costs = {name: cost * float(factor) for (name, cost), factor in zip(default_costs.items(), factors, strict=True)}
    if attempts < MIN_ATTEMPTS_TO_MEASURE_MARGIN:
        return Fit(costs, MARGIN_WITH_LITTLE_HISTORY, attempts)
    left_out_errors = [
        abs(row @ _fit_factors(np.delete(shares, index, axis=0)) - 1) for index, row in enumerate(shares)
    ]
    margin = float(np.quantile(left_out_errors, MARGIN_QUANTILE))
    return Fit(costs, max(margin, MIN_MARGIN), attempts)


def _fit_factors(shares: Array) -> Array:
    """Return the factor by which to multiply each term's default cost so that predictions match the measurements.

    `shares` (attempts, terms) holds each term's default prediction divided by the attempt's measured total. So this
    solves `shares @ factors = 1` by non-negative least squares, regularised towards one common factor for all terms.
    """
    from scipy.optimize import nnls

    attempts, terms = shares.shape
    common_factor = math.exp(-np.log(shares.sum(axis=1)).mean())  # The geometric mean of measured over predicted.
    matrix = np.vstack([shares * common_factor, REGULARISATION * np.eye(terms)])
    target = np.concatenate([np.ones(attempts), np.full(terms, REGULARISATION)])
    relative_factors, _ = nnls(matrix, target)
    return np.asarray(relative_factors * common_factor)
