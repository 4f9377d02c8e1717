"""Criteria of end of life besides capacity: energy and resistance. Life ends at the first limit that is reached.

The fade model knows only a health that falls from about 1 to a threshold. So each measure is turned into such a health,
forecast as capacity is, and turned back.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fadecast.lstm.fade.forecast import CellForecast
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings

# A cell that has lost a fifth of its capacity and one whose resistance has doubled are both taken to be worn out.
# So a resistance that doubles costs this much health. With a higher limit, reaching that limit does.
HEALTH_LOST_AT_DOUBLE_RESISTANCE = 0.2
CAPACITY = "capacity"


class Measure(NamedTuple):
    """Something besides capacity that can end a life."""

    name: str
    """Its name, as `cell_status.ends_by` gives it."""
    column: str
    """The column of `cycles` that holds it. The table `forecast` has that name too, with a suffix such as `_p50`."""
    setting: str
    """The setting of [life], and the column of `cells`, that holds its limit as a multiple of its early value."""
    rises: bool
    """Whether it rises with wear and with cold."""

    def limit(self, cell: Row, life: LifeSettings) -> float | None:
        """Return the multiple of its early energy or resistance at which a cell's life ends, or None if none is set.

        The cell's own value in `cells.csv` overrides the setting.
        """
        limit: float | None = cell[self.setting] or getattr(life, self.setting)
        return limit

    def limit_text(self, limit: float) -> str:
        """Return the words for a limit, such as "2 times early resistance"."""
        if self.rises:
            return f"{limit:.4g} times early {self.name}"
        return f"{100 * limit:.4g} % of early {self.name}"


MEASURES = (
    Measure("energy", "discharge_energy_wh", "eol_energy", rises=False),
    Measure("resistance", "resistance_ohm", "eol_resistance", rises=True),
)


@dataclass(frozen=True)
class Criterion:
    """One cell's readings of a measure, such as resistance, with the limit at which they end its life."""

    measure: Measure
    limit: float
    """The multiple of `early_value` at which life ends."""
    early_value: float
    """The measure's value in the cell's first cycles."""
    history: CellHistory
    """The cell's readings, with the measure's health in the place of SOH."""

    @classmethod
    def of(cls, measure: Measure, limit: float, early_value: float, readings: CellHistory) -> "Criterion":
        """Return the criterion for `readings`, whose field `soh` holds the measure's raw values."""
        slope = _health_slope(measure, limit)
        health = 1 + slope * (readings.soh / early_value - 1)
        return cls(measure, limit, early_value, replace(readings, soh=health, threshold=1 + slope * (limit - 1)))

    def band(self, forecast: CellForecast, cycles: Reals) -> Reals:
        """Return P10, P50 and P90 of the measure, in its unit, as [3, cycles]. It is NaN past the forecast."""
        health = np.array([np.interp(cycles, forecast.cycles, curve, right=np.nan) for curve in forecast.soh])
        values = self.early_value * (1 + (health - 1) / _health_slope(self.measure, self.limit))
        # A health of zero is where the model's curves stop.
        return np.where((health > 0).all(axis=0), np.sort(values, axis=0), np.nan)


def measures_in_use(cells: pa.Table, life: LifeSettings) -> list[str]:
    """Return "capacity", plus "energy" or "resistance" where the settings or any cell end life at a limit on it."""
    names = [CAPACITY]
    for measure in MEASURES:
        if getattr(life, measure.setting) or cells[measure.setting].null_count < cells.num_rows:
            names.append(measure.name)
    return names


def threshold_text(cell: Row, criteria: Mapping[str, Criterion], life: LifeSettings) -> str:
    """Return where a cell's life ends, such as "80 % of nominal capacity or 2 times early resistance"."""
    share = cell["eol_threshold"] or life.eol_threshold
    reference = cell["eol_reference"] or life.eol_reference or "nominal"
    others = [criterion.measure.limit_text(criterion.limit) for criterion in criteria.values()]
    return " or ".join([f"{100 * share:.4g} % of {reference} capacity", *others])


def apply_first_limit(
    capacity: CellForecast, criteria: Mapping[str, Criterion], forecasts: Mapping[str, CellForecast]
) -> CellForecast:
    """Return the capacity forecast, with its life cut short if the energy or resistance limit is reached first.

    Both mappings are by the measure's name.
    """
    if capacity.origin_cycle is None or not (capacity.has_life_ahead or capacity.has_ended):
        return capacity
    by_name = {CAPACITY: capacity}
    by_name |= {name: other for name, other in forecasts.items() if other.has_life_ahead or other.has_ended}
    end_cycles = {
        name: forecast.end_of_life_cycle or forecast.origin_cycle or 0
        for name, forecast in by_name.items()
        if forecast.has_ended
    }
    if end_cycles:
        ended_by = min(end_cycles, key=lambda name: end_cycles[name])
        if ended_by == CAPACITY:
            return capacity
        return _ended_at_limit(capacity, criteria[ended_by], end_cycles[ended_by])

    # The measures wear together, so each quantile of the life is the least of theirs.
    lives_left = {name: _life_left(forecast, capacity.origin_cycle) for name, forecast in by_name.items()}
    soonest = np.min(list(lives_left.values()), axis=0)
    ends_by = min(lives_left, key=lambda name: lives_left[name][P50])
    deciding = by_name[ends_by]
    return replace(
        capacity,
        status=deciding.status,
        reason=deciding.reason,
        rul_cycles=tuple(int(left) if np.isfinite(left) else None for left in soonest),
        ends_by=ends_by,
        bands={
            criteria[name].measure.column: criteria[name].band(forecast, capacity.cycles.astype(np.float64))
            for name, forecast in by_name.items()
            if name != CAPACITY
        },
        leaned_on=deciding.leaned_on,
        signals_change=deciding.signals_change,
        rests_on=capacity.rests_on if ends_by == CAPACITY else _describe_evidence(ends_by, deciding),
    )


def _health_slope(measure: Measure, limit: float) -> float:
    """Return the slope that converts a measure to health: health = 1 + slope * (value / early value - 1).

    It is 1 for a measure that falls with wear, and negative for one that rises.
    """
    if not measure.rises:
        return 1.0
    return -HEALTH_LOST_AT_DOUBLE_RESISTANCE / max(limit - 1, 1)


def _life_left(forecast: CellForecast, origin: int) -> Reals:
    """Return the quantiles of the cycles left after `origin`, which may be later than the forecast's origin."""
    left = np.array([np.inf if cycles is None else cycles for cycles in forecast.rul_cycles])
    from_origin: Reals = np.maximum(left + (forecast.origin_cycle or 0) - origin, 1)
    return from_origin


def _describe_evidence(measure_name: str, forecast: CellForecast) -> str:
    """Return the sentences of `cell_status.rests_on` for a life that is forecast from a measure other than capacity."""
    others = f"on that of {', '.join(forecast.leaned_on)}" if forecast.leaned_on else "on the prior alone"
    sentence = f"It rests on its own {measure_name} and {others}."
    if change_pct := round(100 * (forecast.signals_change or 0)):
        sentence += f" Its signals make its life {abs(change_pct)} % {'longer' if change_pct > 0 else 'shorter'}."
    return sentence


def _ended_at_limit(capacity: CellForecast, criterion: Criterion, end: int) -> CellForecast:
    """Return the forecast of a cell whose life ended at `end`, when it reached this criterion's limit."""
    limit = criterion.measure.limit_text(criterion.limit)
    return CellForecast(
        capacity.cell_id,
        "past_end_of_life",
        f"It reached {limit} at {criterion.history.unit} {end}.",
        capacity.origin_cycle,
        capacity.present_soh,
        end_of_life_cycle=end,
        rul_cycles=(0, 0, 0),
        ends_by=criterion.measure.name,
    )
