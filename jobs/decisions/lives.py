"""What is known of each cell's life: measured if it has ended, and a distribution if it is forecast."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import pyarrow as pa

from fadecast.schemas.tables.decisions import PERCENTILES

Row = dict[str, Any]
Quantiles = tuple[float, ...]
"""P10, P50 and P90."""

NORMAL_P90 = NormalDist().inv_cdf(0.9)
# Cells that agree in all of these columns of `cells` are replicates.
TEST_CONDITIONS = ("chemistry", "protocol", "lot", "temperature_c", "storage_soc")


@dataclass(frozen=True)
class CellLife:
    """Ages and lives are in `unit`."""

    cell_id: str
    status: str
    unit: str
    declared: Mapping[str, Any]
    """Its row of `cells`."""
    age: float
    measured_life: float | None
    remaining: Quantiles | None
    """Life left after `age`, if that is forecast."""
    days_left: Quantiles | None
    """From the run's date to its end of life, if it is running at a known pace."""

    @property
    def life(self) -> Quantiles | None:
        if self.measured_life is not None:
            return (self.measured_life,) * len(PERCENTILES)
        return tuple(self.age + left for left in self.remaining) if self.remaining else None

    @property
    def conditions(self) -> tuple[str, ...]:
        return self.unit, *(str(self.declared.get(name)) for name in TEST_CONDITIONS)

    def probability_of_reaching(self, age: float) -> float | None:
        """The remaining life is taken as log-normal on each side of its median, through the three quantiles."""
        if self.measured_life is not None:
            return float(self.measured_life >= age)
        if self.remaining is None:
            return None
        if self.age >= age:
            return 1.0
        low, median, high = map(math.log1p, self.remaining)
        margin = median - math.log1p(age - self.age)
        half_band = median - low if margin > 0 else high - median
        return NormalDist().cdf(NORMAL_P90 * margin / max(half_band, math.ulp(1)))


def read_lives(cell_status: pa.Table, cells: pa.Table) -> list[CellLife]:
    """One for each row of `cell_status`, in its order."""
    declared = {row["cell_id"]: row for row in cells.to_pylist()}
    return [_cell_life(row, declared.get(row["cell_id"], {})) for row in cell_status.to_pylist()]


def _cell_life(row: Row, declared: Row) -> CellLife:
    has_no_readings = row["origin_cycle"] is None
    if row["origin_days"] is not None or (has_no_readings and declared.get("storage_soc") is not None):
        unit, age, end = "days", row["origin_days"], row["eol_days"]
    else:
        unit, age, end = "cycles", row["origin_cycle"], row["eol_cycle"]
    has_ended = row["status"] == "past_end_of_life"
    remaining = _quantiles(row, f"rul_{unit}")
    dates = _quantiles(row, "eol_date")
    return CellLife(
        cell_id=row["cell_id"],
        status=row["status"],
        unit=unit,
        declared=declared,
        age=age or 0,
        measured_life=(end or age) if has_ended else None,
        remaining=None if has_ended else remaining,
        days_left=tuple((day - row["run_date"]).days for day in dates) if dates and not has_ended else None,
    )


def _quantiles(row: Row, name: str) -> tuple[Any, ...] | None:
    values = tuple(row[f"{name}_p{percentile}"] for percentile in PERCENTILES)
    return None if None in values else values
