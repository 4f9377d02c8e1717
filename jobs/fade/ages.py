"""Turns the cycles or days that the model counts into the unit in which the lab wants lives."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fadecast.jobs.fade.pace import recent_rate
from fadecast.lstm.fade.forecast import CellForecast
from fadecast.schemas.ages import AGES
from fadecast.schemas.arrays import Integers, Reals
from fadecast.schemas.contract import Row

# A cell whose cycles use this share of its capacity is cycled between voltage limits, so it gives less as it fades.
FULL_DEPTH = 0.9
# Its present capacity is the most that it has given since this share of its age.
RECENT_SHARE = 0.8
# The columns of a table that give each age.
COLUMNS_THAT_TELL = {
    "cycles": "a column `cycle`",
    "days": "dates, or a column `elapsed_days`",
    "equivalent_cycles": "a column `equivalent_cycles`",
    "ah": "a column `throughput_ah`",
    "kwh": "a column `throughput_kwh`",
}
# A declared depth of discharge converts between these.
LINKED_BY_DEPTH = {"cycles", "equivalent_cycles", "ah"}


@dataclass(frozen=True)
class AgeScale:
    """One cell's age in `unit`, against its count: the whole cycles or days that the model works in."""

    unit: str
    counts: Reals | None = None
    """The count of each row that has an age. None if the age is the count itself."""
    ages: Reals | None = None
    """The age in `unit` at each of `counts`."""
    rate: float = 1.0
    """How much the age has recently grown with each cycle or day."""
    follows_capacity: bool = False
    """Whether that rate falls with SOH, as the throughput of full cycles does."""

    @classmethod
    def of(
        cls, cell: Row, counts: Integers, cycles: Mapping[str, np.ndarray], wanted_unit: str | None, counts_days: bool
    ) -> "AgeScale":
        """Returns the scale in the wanted unit, or in the cell's own if it is stored or its logs do not give that."""
        count_unit = "days" if counts_days else "cycles"
        own_unit = cell["counted_in"] or count_unit
        can_convert = wanted_unit not in (None, own_unit, "cycles") and cell["test_kind"] != "stored"
        if wanted_unit and can_convert and (scale := cls._measured(wanted_unit, counts, cycles)):
            return scale
        if own_unit != count_unit and (scale := cls._measured(own_unit, counts, cycles)):
            return scale
        return cls(own_unit)

    @classmethod
    def _measured(cls, unit: str, counts: Integers, cycles: Mapping[str, np.ndarray]) -> "AgeScale | None":
        """Returns the scale that the cell's rows give, or None if they have no such age."""
        ages = cycles.get(AGES[unit].column, np.full(len(counts), np.nan))
        is_known = np.isfinite(ages)
        if not is_known.any():
            return None
        known_counts, known_ages = counts[is_known].astype(np.float64), ages[is_known]
        rate = recent_rate(counts[is_known], known_ages)
        if known_counts[0] > 0:
            rate = rate or float(known_ages[0] / known_counts[0])
            known_counts, known_ages = np.append(0.0, known_counts), np.append(0.0, known_ages)
        if not rate:
            return None
        return cls(unit, known_counts, known_ages, rate, unit != "days" and _is_at_full_depth(counts, cycles))

    def at(self, counts: Reals) -> Reals:
        """Returns the age at each count. Past the last row, it goes on at the recent rate."""
        if self.counts is None or self.ages is None:
            return counts
        ages: Reals = np.interp(counts, self.counts, self.ages) + self.rate * np.maximum(counts - self.counts[-1], 0)
        return ages

    def age(self, count: float) -> float:
        """Returns the age at one count."""
        return float(count if self.counts is None else self.at(np.array([count], dtype=np.float64))[0])

    def along(self, forecast: CellForecast, quantile: int, counts: Reals) -> Reals:
        """Returns the age at each count, if SOH follows one of the forecast's three curves."""
        if not self.follows_capacity or not len(forecast.cycles):
            return self.at(counts)
        shortfall = 1 - forecast.soh[quantile] / forecast.soh[quantile, 0]
        lost_in_step = np.diff(forecast.cycles) * (shortfall[1:] + shortfall[:-1]) / 2
        counts_lost = np.append(0, np.cumsum(lost_in_step))
        ages: Reals = self.at(counts) - self.rate * np.interp(counts, forecast.cycles, counts_lost)
        return ages


def why_not_in(unit: str, own_unit: str) -> str:
    """Returns the sentence for a cycled cell whose life cannot be given in the lab's unit."""
    advice = f"Give its table {COLUMNS_THAT_TELL[unit]}"
    if {unit, own_unit} <= LINKED_BY_DEPTH:
        advice += ", or declare its `depth_of_discharge`"
    elif unit == "kwh" and own_unit in LINKED_BY_DEPTH:
        advice += ", or a column `discharge_energy_wh` and for check-ups its `depth_of_discharge`"
    return f"Its logs do not give its age in {AGES[unit].words}, so its life is in {AGES[own_unit].words}. {advice}."


def _is_at_full_depth(counts: Integers, cycles: Mapping[str, np.ndarray]) -> bool:
    """Returns whether the cell's recent cycles each took out about as much as its fullest recent discharge."""
    if "throughput_ah" not in cycles or np.isfinite(cycles["elapsed_days"]).any():
        return False
    ah_per_cycle = recent_rate(counts, cycles["throughput_ah"]) or 0.0
    capacity_ah = np.fmax.reduce(cycles["discharge_capacity_ah"][counts >= RECENT_SHARE * counts[-1]])
    return bool(ah_per_cycle >= FULL_DEPTH * capacity_ah)
