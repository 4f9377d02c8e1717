"""How fast a cell cycles, which turns cycles into dates."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from fadecast.schemas.arrays import Integers, Reals
from fadecast.schemas.units import DAY_S

# The pace is measured over this many last intervals between rows.
RECENT_INTERVALS = 50
# A cycle that took this many times as long as is usual holds a pause.
PAUSE_FACTOR = 3
# The last day that a Python date can hold.
LAST_DAY_S = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Pace:
    """A cell's last dated cycle and its recent time per cycle, which convert between cycles and dates."""

    last_cycle: int
    last_unix_s: float
    cycle_s: float
    """The recent mean length of a cycle, pauses excluded."""
    row_interval_s: float
    """The usual time between two rows, which is far longer where only check-ups are recorded."""

    @classmethod
    def of(cls, cycle: Integers, unix_s: Reals) -> "Pace | None":
        """Estimate a cell's recent time per cycle from its cycle numbers and their Unix times.

        The result is None unless both the cycle number and the time advance between two recent dated rows.
        """
        is_dated = np.isfinite(unix_s)
        cycle, unix_s = cycle[is_dated], unix_s[is_dated]
        if (cycle_s := recent_rate(cycle, unix_s)) is None:
            return None
        seconds = np.diff(unix_s[-RECENT_INTERVALS - 1 :])
        return cls(int(cycle[-1]), float(unix_s[-1]), cycle_s, float(np.median(seconds[seconds > 0])))

    def dates_of(self, cycles: Integers) -> list[date]:
        """Return the expected date of each cycle. A cycle that the cell has passed gets the day of its last data."""
        unix_s = self.last_unix_s + np.maximum(cycles - self.last_cycle, 0) * self.cycle_s
        days: list[date] = (np.minimum(unix_s, LAST_DAY_S) // DAY_S).astype("datetime64[D]").tolist()
        return days

    def cycles_at(self, unix_s: Reals) -> Reals:
        """Return the cycle that the cell is expected to have reached at each time."""
        return self.last_cycle + (unix_s - self.last_unix_s) / self.cycle_s


def recent_rate(cycle: Integers, totals: Reals) -> float | None:
    """Return the recent growth per cycle of a running total, such as time, or None if it has not grown.

    Pauses are left out.
    """
    growth = np.diff(totals[-RECENT_INTERVALS - 1 :])
    cycles = np.diff(cycle[-RECENT_INTERVALS - 1 :])
    is_forward = (growth > 0) & (cycles > 0)
    if not is_forward.any():
        return None
    # Zeros count, as a table dated by day has many.
    rates = growth / np.maximum(cycles, 1)
    is_running = (growth >= 0) & (rates <= PAUSE_FACTOR * np.median(rates[is_forward]))
    return float(growth[is_running].sum() / cycles[is_running].sum())


def midnight_unix_s(day: date) -> float:
    """Return the Unix time at which `day` begins in UTC."""
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
