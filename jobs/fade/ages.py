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
COLUMNS_BY_UNIT = {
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
    """Converts one cell's counts to its age in `unit`. A count is the whole cycles or days that the model works in."""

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
        """Return the converter from a cell's cycle numbers, or days on test, to its age in `wanted_unit`.

        A cell in storage, or one whose logs cannot give that unit, keeps the unit of its logs.

        Args:
            cell: Its row of `cells`.
            counts: The cycle number of each of its rows of `cycles`, or that row's whole days on test.
            cycles: Those rows, by column.
            wanted_unit: The setting `life.unit`.
            counts_days: Whether the counts are days, and not cycles.
        """
        count_unit = "days" if counts_days else "cycles"
        native_unit = cell["counted_in"] or count_unit
        can_convert = wanted_unit not in (None, native_unit, "cycles") and cell["test_kind"] != "stored"
        if wanted_unit and can_convert and (scale := cls._from_rows(wanted_unit, counts, cycles)):
            return scale
        if native_unit != count_unit and (scale := cls._from_rows(native_unit, counts, cycles)):
            return scale
        return cls(native_unit)

    @classmethod
    def _from_rows(cls, unit: str, counts: Integers, cycles: Mapping[str, np.ndarray]) -> "AgeScale | None":
        """Return the scale that the cell's rows of `cycles` give, or None if they have no age in `unit`."""
        ages = cycles.get(AGES[unit].column, np.full(len(counts), np.nan))
        is_known = np.isfinite(ages)
        if not is_known.any():
            return None
        known_counts = counts[is_known].astype(np.float64)
        known_ages = ages[is_known]
        rate = recent_rate(counts[is_known], known_ages)
        if known_counts[0] > 0:
            rate = rate or float(known_ages[0] / known_counts[0])
            known_counts = np.append(0.0, known_counts)
            known_ages = np.append(0.0, known_ages)
        if not rate:
            return None
        follows_capacity = unit != "days" and _is_at_full_depth(counts, cycles)
        return cls(unit, known_counts, known_ages, rate, follows_capacity)

    def at(self, counts: Reals) -> Reals:
        """Return the age at each count of cycles or days. Past the last row, it goes on at the recent rate."""
        if self.counts is None or self.ages is None:
            return counts
        ages: Reals = np.interp(counts, self.counts, self.ages) + self.rate * np.maximum(counts - self.counts[-1], 0)
        return ages

    def age(self, count: float) -> float:
        """Return the age at one count of cycles or days."""
        if self.counts is None:
            return float(count)
        return float(self.at(np.array([count], dtype=np.float64))[0])

    def along(self, forecast: CellForecast, quantile: int, counts: Reals) -> Reals:
        """Convert future counts of cycles or days to ages, allowing for the forecast fade.

        If the age `follows_capacity`, each cycle adds less to it as SOH falls. Otherwise this is the same as `at`.
        `quantile` is the index of the forecast curve: 0 for P10, 1 for P50 or 2 for P90.
        """
        if not self.follows_capacity or not len(forecast.cycles):
            return self.at(counts)
        # A faded cycle has less throughput. Integrate that shortfall, in present cycles, along the forecast.
        shortfall = 1 - forecast.soh[quantile] / forecast.soh[quantile, 0]
        lost_in_step = np.diff(forecast.cycles) * (shortfall[1:] + shortfall[:-1]) / 2
        counts_lost = np.append(0, np.cumsum(lost_in_step))
        ages: Reals = self.at(counts) - self.rate * np.interp(counts, forecast.cycles, counts_lost)
        return ages


def why_not_in_unit(unit: str, native_unit: str) -> str:
    """Return sentences that say why a cell's life is in `native_unit` and not in `unit`, and what data would fix it."""
    advice = f"Give its table {COLUMNS_BY_UNIT[unit]}"
    if {unit, native_unit} <= LINKED_BY_DEPTH:
        advice += ", or declare its `depth_of_discharge`"
    elif unit == "kwh" and native_unit in LINKED_BY_DEPTH:
        advice += ", or a column `discharge_energy_wh` and for check-ups its `depth_of_discharge`"
    problem = f"Its logs do not give its age in {AGES[unit].words}, so its life is in {AGES[native_unit].words}."
    return f"{problem} {advice}."


def _is_at_full_depth(counts: Integers, cycles: Mapping[str, np.ndarray]) -> bool:
    """Return whether the cell's recent cycles each took out about as much as its fullest recent discharge."""
    if "throughput_ah" not in cycles or np.isfinite(cycles["elapsed_days"]).any():
        return False
    ah_per_cycle = recent_rate(counts, cycles["throughput_ah"]) or 0.0
    capacity_ah = np.fmax.reduce(cycles["discharge_capacity_ah"][counts >= RECENT_SHARE * counts[-1]])
    return bool(ah_per_cycle >= FULL_DEPTH * capacity_ah)
