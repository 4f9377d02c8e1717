"""The names of the columns that ingest's phases pass on. `schemas/measurement_columns.py` has those of samples."""

from enum import StrEnum

from fadecast.schemas.arrays import Array, Frame

# Cells are tested between these numbers of kelvins, -50 and 100 °C, and at no such number of degrees Celsius.
KELVIN_RANGE = (223, 373)

# Each row's index among the rows that were parsed, by which its line in the file can be found again.
ROW = "row"

# A cycler's capacity counters: one for each direction, one for both, or one that runs up and down.
CHARGE_COUNTER = "charge_capacity_ah"
DISCHARGE_COUNTER = "discharge_capacity_ah"
SHARED_COUNTER = "capacity_ah"
NET_COUNTER = "balance_ah"
COUNTERS = (CHARGE_COUNTER, DISCHARGE_COUNTER, SHARED_COUNTER, NET_COUNTER)

# Columns of a raw log that help to repair it, and are not stored.
STATE = "state"
STEP_TIME = "step_time_second"
COUNTER_ELECTRODE = "counter_electrode_volt"

# Columns of a per-cycle table.
CAPACITY = "discharge_capacity_ah"
CHARGE_CAPACITY = "charge_capacity_ah"
# A table that is counted in days has `DAYS`. In any other, a column of days is `AGE_DAYS`.
DAYS = "elapsed_days"
AGE_DAYS = "age_days"
EQUIVALENT_CYCLES = "equivalent_cycles"
THROUGHPUT_AH = "throughput_ah"
THROUGHPUT_KWH = "throughput_kwh"
THROUGHPUTS = (EQUIVALENT_CYCLES, THROUGHPUT_AH, THROUGHPUT_KWH)
# In a table with neither cycles nor days, a copy of the throughput that tells its rows apart.
THROUGHPUT_KEY = "throughput_key"
IS_DISCHARGE = "is_discharge"
# What a table may give its capacity as, the best first.
CAPACITY_MEASURES = (CAPACITY, "specific_capacity", "retention")
# What a table may count a cell's age in. Every table has at least one, and is keyed by the first that it has.
AGES = ("cycle", DAYS, *THROUGHPUTS)
# These go before the name of a column that fadecast does not know, and of one that belongs in `cells.csv`.
EXTRA_PREFIX = "extra:"
DECLARED_PREFIX = "declared:"


class CycleKind(StrEnum):
    """The values of `cycles.kind`."""

    REGULAR = "regular"
    REFERENCE = "reference"
    """A check-up, or another cycle at other conditions than the test's routine."""
    PARTIAL = "partial"


def ages_of(table: Frame) -> Array:
    """Return the column that `key_of` names: each row's age in days, in throughput or in cycles."""
    return table[key_of(table)]


def key_of(table: Frame) -> str:
    """Return the name of a repaired table's *key*, the age column that identifies its rows.

    That is `DAYS` or `THROUGHPUT_KEY` if the table has one of those, and otherwise `cycle`.
    """
    return next((name for name in (DAYS, THROUGHPUT_KEY) if name in table), "cycle")
