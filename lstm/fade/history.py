"""One cell's readings, labels and conditions, as the fade model takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fadecast.lstm.fade.cleaning import remove_outliers
from fadecast.schemas.arrays import Integers, Reals


@dataclass(frozen=True)
class VoltageCurves:
    """Discharge curves Q(V), for any subset of a cell's cycles."""

    cycle: Integers
    voltage_v: Reals
    """The voltages at which every curve is sampled."""
    soh: Reals
    """[cycles, voltages]: charge delivered on reaching each voltage, as a fraction of nominal capacity."""


@dataclass(frozen=True)
class CellHistory:
    """One cell's readings, in rising order of cycle. They are all from regular cycles, or all from check-ups."""

    cell_id: str
    cycle: Integers
    soh: Reals
    threshold: float = 0.8
    """The SOH at which this cell's life ends."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Such as chemistry, protocol and lot. Leave out what is unknown."""
    conditions: Mapping[str, float] = field(default_factory=dict)
    """Such as test temperature and nominal capacity. Leave out what is unknown."""
    channels: Mapping[str, Reals] = field(default_factory=dict)
    """Other per-cycle measurements, such as resistance: one value for each entry of `cycle`, NaN where missing."""
    curves: VoltageCurves | None = None
    in_storage: bool = False
    """Whether the cell rests between check-ups, and is not cycled."""
    counts_days: bool = False
    """If so, `cycle` counts days, here and in the cell's forecast. It always does in storage."""

    def __post_init__(self) -> None:
        """Convert the readings to arrays, and raise `ValueError` if they are inconsistent."""
        object.__setattr__(self, "counts_days", self.counts_days or self.in_storage)
        object.__setattr__(self, "cycle", np.asarray(self.cycle, dtype=np.int64))
        object.__setattr__(self, "soh", np.asarray(self.soh, dtype=np.float64))
        if any(len(values) != len(self.cycle) for values in (self.soh, *self.channels.values())):
            raise ValueError(f"{self.cell_id}: SOH and every channel need one value for each cycle")
        if (np.diff(self.cycle) <= 0).any() or not np.isfinite(self.soh).all():
            raise ValueError(f"{self.cell_id}: cycles must rise and every SOH must be a number")

    @cached_property
    def clean_soh(self) -> Reals:
        """The SOH without dips and spikes. The cell must have at least `MIN_READINGS` readings."""
        return remove_outliers(self.cycle, self.soh)

    @property
    def has_signals(self) -> bool:
        """Whether the cell has discharge curves, or any per-cycle measurement besides capacity."""
        return bool(self.channels) or self.curves is not None

    @property
    def unit(self) -> str:
        """What `cycle` counts, as a word for messages: "cycle" or "day"."""
        return "day" if self.counts_days else "cycle"

    def until(self, last_cycle: float) -> "CellHistory":
        """Return the history without the readings and curves that came after `last_cycle`."""
        known = self.cycle <= last_cycle
        curves = self.curves
        if curves is not None:
            is_known = curves.cycle <= last_cycle
            curves = VoltageCurves(curves.cycle[is_known], curves.voltage_v, curves.soh[is_known])
        channels = {name: values[known] for name, values in self.channels.items()}
        return replace(self, cycle=self.cycle[known], soh=self.soh[known], channels=channels, curves=curves)
