"""Prepares the ages that a per-cycle table gives besides its cycle numbers: days and throughput."""

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import (
    AGE_DAYS,
    AGES,
    EQUIVALENT_CYCLES,
    EXTRA_PREFIX,
    THROUGHPUT_KEY,
    THROUGHPUT_KWH,
    THROUGHPUTS,
)
from fadecast.schemas.units import WH_PER_KWH

# An age rises with the table's key in at least this share of the steps in which it changes. Others are per cycle.
RISING_SHARE = 0.9


def prepare_ages(table: RawTable) -> RawTable:
    """Return the table with energy throughput in kWh, and with `THROUGHPUT_KEY` if it has neither cycles nor days.

    A column that is named like an age but does not grow as one, such as each cycle's own duration, becomes an extra.
    """
    if THROUGHPUT_KWH in table.columns:
        table = table.with_columns({THROUGHPUT_KWH: table.columns[THROUGHPUT_KWH] / WH_PER_KWH})  # It is parsed in Wh.
    key = next(name for name in AGES if name in table.columns)
    if key in THROUGHPUTS:
        if key in table.unitless:
            raise RefusalError(f"`{table.headers[key]}` names no unit. Call it `throughput_ah` or `throughput_kwh`.")
        table = table.with_column(THROUGHPUT_KEY, table.columns[key], table.headers[key])
    for name in (AGE_DAYS, *THROUGHPUTS):
        if name not in table.columns:
            continue
        if name != key and not _rises_with(table, name, key):
            extra = {EXTRA_PREFIX + table.headers[name]: table.columns[name]}
            table = table.without_columns(name).with_columns(extra)
        elif name not in (AGE_DAYS, EQUIVALENT_CYCLES):
            detail = f"`{table.headers[name]}` is read as all that has been discharged so far."
            table = table.with_findings(Finding.info("throughput", detail, "If it counts charging too, halve it."))
    return table


def _rises_with(table: RawTable, name: str, key: str) -> bool:
    """Return whether a column grows with the table's key, within each cell."""
    cells = table.columns.get("cell_id", np.zeros(table.rows))
    order = np.lexsort((table.columns[key], cells))
    steps = np.diff(table.columns[name][order])[np.diff(cells[order]) == 0]
    steps = steps[~np.isnan(steps)]
    rises = np.count_nonzero(steps > 0)
    return not len(steps) or bool(rises > 0 and rises >= RISING_SHARE * np.count_nonzero(steps))
