"""What is known of each cell's life: measured if it has ended, and a distribution if it is forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from fadecast.jobs.decisions.conditions import Reals, levels_of
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.decisions import PERCENTILES

Row = dict[str, Any]
Quantiles = tuple[float, ...]
"""P10, P50 and P90."""

NORMAL_P90 = NormalDist().inv_cdf(0.9)
# Real forecasts miss by far more often than a normal distribution allows. Their errors follow
# Student's t with about four degrees of freedom, whose 90th percentile is this.
ERROR_DEGREES_OF_FREEDOM, ERROR_P90 = 4, 1.5332
# The life of a cell that was dead on arrival. It is not zero, since lives are compared by their logs.
SHORTEST_LIFE = 1
# Cells that agree in these labels, and in their conditions, are replicates.
LABELS = ("chemistry", "protocol", "lot", "threshold")
# Only a cycled cell has these conditions.
CYCLING_CONDITIONS = ("charge_c_rate", "discharge_c_rate", "depth_of_discharge")
# The standard deviation of log life that is usual among replicates, and how many cells' worth of evidence that is.
USUAL_SCATTER, USUAL_SCATTER_WEIGHT = 0.12, 2


@dataclass(frozen=True)
class CellLife:
    """Ages and lives are in `unit`."""

    cell_id: str
    status: str
    unit: str
    declared: Row
    """Its row of `cells`, and under `threshold` the words for where its life ends."""
    age: float
    measured_life: float | None
    remaining: Quantiles | None
    """Life left after `age`, if that is forecast."""
    days_left: Quantiles | None
    """From the run's date to its end of life, if it is running at a known pace."""
    row: Row
    """Its row of `cell_status`."""
    target: float | None
    is_dead_on_arrival: bool
    """Whether it failed before its first reading, or was never above its threshold. It then has no `life`, since it
    says nothing of wear, but it counts against its group."""

    @cached_property
    def life(self) -> Quantiles | None:
        if self.measured_life is not None:
            return (self.measured_life,) * len(PERCENTILES)
        return tuple(self.age + left for left in self.remaining) if self.remaining else None

    @property
    def is_stored(self) -> bool:
        """Whether it rests on a shelf. Without a `test_kind`, one counted in days does, unless it declares cycling."""
        if test_kind := self.declared.get("test_kind"):
            return bool(test_kind == "stored")
        return self.unit == "days" and not any(self.declared.get(name) for name in CYCLING_CONDITIONS)

    @property
    def has_survived(self) -> bool:
        """Whether it is known to be alive at its age. A cell with no forecast may never have been healthy."""
        return self.remaining is not None or self.status == "no_crossing"

    @property
    def is_censored(self) -> bool:
        """Whether all that is known of its life is that it is longer than its age."""
        if self.status == "too_little_history":
            return bool(self.age and self.row["soh"] and self.row["soh"] > self.row["eol_soh"])
        return self.has_survived and self.remaining is None

    @property
    def ended_at(self) -> float | None:
        """The age at which it wore out, failed or arrived dead, if it has."""
        return SHORTEST_LIFE if self.is_dead_on_arrival else self.measured_life

    @property
    def has_life(self) -> bool:
        """Whether it gives its group a life: it has ended, arrived dead or is forecast."""
        return self.ended_at is not None or self.remaining is not None

    @property
    def has_reached_target(self) -> bool:
        """Whether it has been measured alive at its target."""
        is_alive = self.remaining is not None or self.is_censored
        return self.target is not None and (self.ended_at or (self.age if is_alive else 0)) >= self.target

    @property
    def is_running(self) -> bool:
        """Whether it is alive and its test has not been given up."""
        return (self.remaining is not None or self.is_censored) and self.declared.get("state") != "retired"

    @cached_property
    def factors(self) -> Row:
        """Its labels and the levels of its conditions."""
        return {name: self.declared.get(name) for name in LABELS} | levels_of(self.declared)

    @cached_property
    def conditions(self) -> tuple[str, ...]:
        """The same for replicates, and for no other cells."""
        return self.unit, *map(str, self.factors.values()), str(self.is_stored)

    @cached_property
    def target_probability(self) -> float | None:
        """The probability that its life is at least its target, if it has one."""
        return self.probability_of_reaching(self.target) if self.target else None

    def probability_of_reaching(self, age: float) -> float | None:
        """Return the probability that its life is at least `age`, or None if nothing tells.

        Its error follows Student's t through the three quantiles, on the scale that makes a surprise the likelier: the
        log of its whole life below the median, so that it may end at any time, and of its remaining life above.
        """
        if self.ended_at is not None:
            return float(self.ended_at >= age)
        if self.age >= age and (self.remaining or self.is_censored):
            return 1.0
        if self.remaining is None:
            return None
        low, median, high = self.remaining
        if age < self.age + median:
            margin = math.log((self.age + median) / age)
            half_band = math.log((self.age + median) / max(self.age + low, SHORTEST_LIFE))
        else:
            margin = math.log1p(median) - math.log1p(age - self.age)
            half_band = math.log1p(high) - math.log1p(median)
        return _error_cdf(ERROR_P90 * margin / max(half_band, math.ulp(1)))


def read_lives(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> list[CellLife]:
    """One for each row of `cell_status`, in its order."""
    declared = {row["cell_id"]: row for row in cells.to_pylist()}
    return [_cell_life(row, declared.get(row["cell_id"], {}), life) for row in cell_status.to_pylist()]


def life_in_words(life: float, unit: str) -> str:
    """Return an age or a life with its unit, such as "1,200 cycles"."""
    return f"{life:,.0f} {unit}"


def scatter_variance(log_lives: Sequence[Reals]) -> float:
    """Returns the variance of log life within these sets of replicates, leaning on the usual one where they are few."""
    squares = sum(np.sum((each - each.mean()) ** 2) for each in log_lives) + USUAL_SCATTER_WEIGHT * USUAL_SCATTER**2
    return float(squares / (sum(len(each) - 1 for each in log_lives) + USUAL_SCATTER_WEIGHT))


def _error_cdf(error: float) -> float:
    """Return Student's distribution function, in its closed form for four degrees of freedom."""
    sine = error / math.hypot(error, math.sqrt(ERROR_DEGREES_OF_FREEDOM))
    return 0.5 + sine * (3 - sine**2) / 4


def _threshold(declared: Row, life: LifeSettings) -> str:
    share = declared.get("eol_threshold") or life.eol_threshold
    return f"{100 * share:.4g} % of {declared.get('eol_reference') or life.eol_reference or 'nominal'} capacity"


def _cell_life(row: Row, declared: Row, life: LifeSettings) -> CellLife:
    has_no_readings = row["origin_cycle"] is None
    if row["origin_days"] is not None or (has_no_readings and declared.get("storage_soc") is not None):
        unit, age, end = "days", row["origin_days"], row["eol_days"]
    else:
        unit, age, end = "cycles", row["origin_cycle"], row["eol_cycle"]
    has_ended = row["status"] == "past_end_of_life"
    low, median, high = (row[f"rul_{unit}_p{percentile}"] for percentile in PERCENTILES)
    # A P90 beyond the curve is taken to lie as far above the median as P10 lies below it.
    remaining = None if None in (low, median) else (low, median, median**2 / max(low, 1) if high is None else high)
    dates = _quantiles(row, "eol_date")
    failed_unread = row["status"] == "no_data" and declared.get("state") == "failed" and not declared.get("cycle_count")
    is_dead_on_arrival = failed_unread or row["status"] == "below_threshold_from_start"
    return CellLife(
        cell_id=row["cell_id"],
        status=row["status"],
        unit=unit,
        declared=declared | {"threshold": _threshold(declared, life)},
        age=age or 0,
        measured_life=max(end or age or 0, SHORTEST_LIFE) if has_ended else None,
        remaining=None if has_ended or is_dead_on_arrival else remaining,
        days_left=tuple((day - row["run_date"]).days for day in dates) if dates and not has_ended else None,
        row=row,
        target=declared.get("target_life") or (life.target_days if unit == "days" else life.target_cycles),
        is_dead_on_arrival=is_dead_on_arrival,
    )


def _quantiles(row: Row, name: str) -> tuple[Any, ...] | None:
    values = tuple(row[f"{name}_p{percentile}"] for percentile in PERCENTILES)
    return None if None in values else values
