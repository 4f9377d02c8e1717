"""How fast a cell cycles, which turns cycles into dates."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from fadecast.lstm.fade.history import Integers, Reals

DAY_S = 86400.0
RECENT_INTERVALS = 50
# A cycle that took this many times as long as is usual holds a pause.
PAUSE_FACTOR = 3
LAST_DAY_S = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Pace:
    last_cycle: int
    last_unix_s: float
    cycle_s: float
    """The recent mean length of a cycle, pauses excluded."""
    record_s: float
    """The usual time between two rows, which is far longer where only check-ups are recorded."""

    @classmethod
    def of(cls, cycle: Integers, unix_s: Reals) -> "Pace | None":
        """None where fewer than two cycles are dated."""
        dated = np.isfinite(unix_s)
        cycle, unix_s = cycle[dated][-RECENT_INTERVALS - 1 :], unix_s[dated][-RECENT_INTERVALS - 1 :]
        seconds, cycles = np.diff(unix_s), np.diff(cycle)
        if not (forward := (seconds > 0) & (cycles > 0)).any():
            return None
        # Zeros count, as a table dated by day has many.
        lengths = seconds / np.maximum(cycles, 1)
        running = (seconds >= 0) & (lengths <= PAUSE_FACTOR * np.median(lengths[forward]))
        cycle_s = seconds[running].sum() / cycles[running].sum()
        return cls(int(cycle[-1]), float(unix_s[-1]), float(cycle_s), float(np.median(seconds[forward])))

    def dates_of(self, cycles: Integers) -> list[date]:
        """A cycle that is behind the cell already gets the day of its last data."""
        unix_s = self.last_unix_s + np.maximum(cycles - self.last_cycle, 0) * self.cycle_s
        days: list[date] = (np.minimum(unix_s, LAST_DAY_S) // DAY_S).astype("datetime64[D]").tolist()
        return days

    def cycles_at(self, unix_s: Reals) -> Reals:
        return self.last_cycle + (unix_s - self.last_unix_s) / self.cycle_s


def start_of(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
