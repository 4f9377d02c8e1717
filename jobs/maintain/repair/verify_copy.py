"""Checks whether a file that has changed since it was loaded still holds the rows that the lake took from it.

The file may only have grown, or another test may have been saved under its name. The steps and cycles that were built
from the lost rows show which.
"""

import numpy as np

from fadecast.jobs.ingest.quantities import CAPACITY
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.data_files import BulkStore
from fadecast.jobs.lake import Snapshot
from fadecast.schemas.arrays import Frame
from fadecast.schemas.measurement_columns import CLOCK, CURRENT, TIME, VOLTAGE
from fadecast.schemas.tables.ingest import CYCLES
from fadecast.schemas.tables.sources import STEPS

# Values are the same if they differ by no more than rounding to 32 bits could make them.
RELATIVE_TOLERANCE = 1e-6
CLOCK_TOLERANCE_S = 1.0


def agrees_with_lake(lake: Snapshot, source: Source, rows: Frame) -> bool:
    """Return whether rows read again from a file match the steps or cycles stored for its source.

    If the lake has nothing to compare them with, the answer is no.
    """
    if source.is_log:
        return _starts_at_recorded_time(source, rows) and _gives_stored_steps(lake, source, rows)
    return _gives_stored_cycles(lake, source, rows)


def _starts_at_recorded_time(source: Source, samples: Frame) -> bool:
    """Return whether the first sample has the source's recorded start date, or none is recorded."""
    if source.start_unix_s is None:
        return True
    return CLOCK in samples and bool(abs(samples[CLOCK][0] - source.start_unix_s) <= CLOCK_TOLERANCE_S)


def _gives_stored_steps(lake: Snapshot, source: Source, samples: Frame) -> bool:
    """Return whether the samples have the first voltage and the last current of each of the log's stored steps."""
    steps = BulkStore.of(lake).by_source(STEPS, [source]).get(source.source_id)
    if steps is None:
        return False
    time, voltage = samples[TIME], samples[VOLTAGE]
    current = np.abs(samples[CURRENT])
    has_voltages = _has_values_at(time, voltage, steps["start_s"], steps["start_v"])
    return has_voltages and _has_values_at(time, current, steps["end_s"], steps["end_current_a"])


def _has_values_at(time: np.ndarray, values: np.ndarray, moments: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether a sample at each moment has the expected value. Several samples may share one moment."""
    firsts = np.searchsorted(time, moments, side="left")
    ends = np.searchsorted(time, moments, side="right")
    return all(
        np.isclose(values[first:end], value, rtol=RELATIVE_TOLERANCE).any()
        for first, end, value in zip(firsts, ends, expected, strict=True)
    )


def _gives_stored_cycles(lake: Snapshot, source: Source, rows: Frame) -> bool:
    """Return whether every capacity in the rows is that of one of the cell's stored cycles."""
    stored = lake.reader(CYCLES).read_cells([source.cell_id], [CAPACITY])[CAPACITY].to_numpy()
    capacities = rows.get(CAPACITY, np.array([]))
    capacities = capacities[~np.isnan(capacities)]
    return len(capacities) > 0 and bool(np.isin(capacities, stored).all())
