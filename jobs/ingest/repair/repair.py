"""The entry to this phase: turns a file's raw tables into checked rows for each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fadecast.jobs.ingest.findings import Diagnostics, Finding, RefusalError
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.parse.preamble import drop_repeated_preambles
from fadecast.jobs.ingest.parse.raw_table import RawTable, TableKind
from fadecast.jobs.ingest.quantities import CAPACITY, ROW
from fadecast.jobs.ingest.repair import row_checks
from fadecast.jobs.ingest.repair.cycle_table import prepare_cycle_table, repair_cycles
from fadecast.jobs.ingest.repair.ownership import FileContext, split_by_cell, split_by_period
from fadecast.jobs.ingest.repair.raw_log import prepare_log, repair_log
from fadecast.jobs.ingest.repair.repaired_rows import CellRows, RepairedTable
from fadecast.jobs.ingest.repair.steps import summarise_steps
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import CLOCK, NET, TIME

# A capacity is near the nominal one within this factor, which decides whether `2.989` is a thousand times more.
NEAR_NOMINAL = 10
MAX_BARCODES = 10


@dataclass(frozen=True)
class RepairedFile:
    """The rows that a file holds of each cell, and what became of its other rows."""

    format: str
    parts: tuple[CellRows, ...]
    diagnostics: Diagnostics
    uses_nominal: bool
    """Whether a nominal capacity was needed to read it, so that it must be read again if that changes."""


def repair(tables: Sequence[RawTable], context: FileContext, tolerate_bad_rows: bool = False) -> RepairedFile:
    """Check, repair and split a file's tables. Raise `RefusalError` if they cannot be trusted.

    A table is refused if most of its rows break a rule, unless it is one chunk of a log and may `tolerate_bad_rows`.
    """
    parts: list[CellRows] = []
    all_diagnostics: list[Diagnostics] = []
    uses_nominal = any(table.ambiguous_capacity for table in tables)
    with np.errstate(all="ignore"):
        for sheet, table in enumerate(tables):
            is_log = table.kind == TableKind.LOG
            table = drop_repeated_preambles(prepare_log(table)) if is_log else prepare_cycle_table(table)
            row_checks.require_enough_rows(table.rows, table.diagnostics, tolerate_bad_rows)
            repair_cell = repair_log if is_log else repair_cycles
            cells = {name: repair_cell(rows, name, context) for name, rows in split_by_cell(table, context)}
            diagnostics = Diagnostics.total([table.diagnostics, *(cell.table.diagnostics for cell in cells.values())])
            row_checks.require_enough_rows(
                sum(cell.table.rows for cell in cells.values()), diagnostics, tolerate_bad_rows
            )

            split = _log_parts if is_log else _table_parts
            table_parts = [part for name, cell in cells.items() for part in split(cell, name, sheet, context)]
            parts += _with_row_counts(table_parts, diagnostics)
            all_diagnostics.append(_final_diagnostics(diagnostics, _undated_channel_findings(table_parts, context)))
            uses_nominal |= any(cell.uses_nominal for cell in cells.values())
    first = tables[0]
    file_format = first.format if first.kind == TableKind.LOG else f"{first.format}, per cycle"
    return RepairedFile(file_format, tuple(parts), Diagnostics.total(all_diagnostics), uses_nominal)


def find_thousands_mark(tables: Sequence[RawTable], context: FileContext) -> str | None:
    """Decide by the nominal capacity whether an ambiguous capacity such as `2.989` mAh means 2,989 mAh.

    If so, return that text: the file must be parsed again with the other decimal mark. Return None if it was read
    rightly, or nothing is ambiguous. Refuse the file if no nominal capacity decides it.
    """
    table = next((table for table in tables if table.ambiguous_capacity), None)
    if table is None:
        return None
    nominals = (context.nominal_ah(name) for name, _ in split_by_cell(table, context))
    share = float(np.nanmax(table.columns[CAPACITY])) / next(filter(None, nominals), np.nan)
    if 1 / NEAR_NOMINAL < share < NEAR_NOMINAL:
        return None
    if 1 / NEAR_NOMINAL < 1000 * share < NEAR_NOMINAL:
        return table.ambiguous_capacity
    raise RefusalError(
        f"The mark in {table.ambiguous_capacity}, under `{table.headers[CAPACITY]}`, may separate decimals or "
        "thousands. Set `ingest.decimal_mark` to `comma` or `point`, or give the nominal capacity in cells.csv."
    )


def _log_parts(cell: RepairedTable, name: str, sheet: int, context: FileContext) -> Iterator[CellRows]:
    """Yield a repaired log with its steps. The log of a channel is split among the cells that were on it."""
    log, samples = cell.table, cell.rows
    start_unix_s = context.start_unix_s or log.preamble.start_unix_s
    if CLOCK not in samples and start_unix_s:
        samples = samples | {CLOCK: samples[TIME] + start_unix_s}
    if not context.periods:
        yield CellRows(
            name,
            sheet,
            samples,
            summarise_steps(samples),
            date_order=log.date_order,
            barcodes=_barcodes(log),
            row_indices=log.columns[ROW],
        )
        return
    per_row = samples | {NET: np.diff(samples[NET], prepend=0)}
    for cell_id, rows in split_by_period(name, per_row, samples.get(CLOCK), context):
        rows = rows | {NET: np.cumsum(rows[NET])}
        yield CellRows(cell_id, sheet, rows, summarise_steps(rows), date_order=log.date_order)


def _table_parts(cell: RepairedTable, name: str, sheet: int, context: FileContext) -> Iterator[CellRows]:
    """Yield a cell's repaired cycles. Those of a channel are split among the cells that were on it."""
    if not length(cell.rows):
        return
    for cell_id, rows in split_by_period(name, cell.rows, _clock_of(cell.rows), context):
        if cell_id != name:  # Each cell on a channel starts its life where the channel's count does.
            rows = rows | {"cycle": rows["cycle"] - (rows["cycle"][0] - cell.rows["cycle"][0])}
        yield CellRows(cell_id, sheet, {}, rows, declared=cell.declared)


def _clock_of(rows: Frame) -> Array | None:
    """Return the date of each sample or cycle, if the rows have dates."""
    return next((rows[name] for name in (CLOCK, "start_time", "end_time") if name in rows), None)


def _barcodes(log: RawTable) -> str | None:
    """Return the barcodes that one cell's rows carry, one to a line."""
    labels = log.labels.get("barcode", [])
    if len(labels) > 1:
        labels = [labels[code] for code in np.unique(log.columns["barcode"]) if code >= 0]
    return "\n".join(labels[:MAX_BARCODES]) or None


def _with_row_counts(parts: list[CellRows], diagnostics: Diagnostics) -> list[CellRows]:
    """Return the parts with row counts that add up to the table's.

    Each part but the first counts only its own rows. The first also gets all rejected, repeated and empty rows.
    """
    others = [replace(part, diagnostics=Diagnostics(rows_read=part.rows)) for part in parts[1:]]
    remainder = replace(diagnostics, findings=(), rows_read=diagnostics.rows_read - sum(part.rows for part in others))
    return [replace(parts[0], diagnostics=remainder), *others]


def _undated_channel_findings(parts: Sequence[CellRows], context: FileContext) -> list[Finding]:
    """Warn if `cells.csv` divides the file's channel by date, and the file has no dates."""
    dated = next((period for _, period in context.periods if period.is_dated), None)
    if dated is None or all(_clock_of(part.samples or part.summary) is not None for part in parts):
        return []
    detail = f"cells.csv maps channel {dated.channel} by date, but this file has no dates."
    action = "Export the date too, or move the file to its cell's folder."
    return [Finding.warning("channel_without_dates", detail, action)]


def _final_diagnostics(diagnostics: Diagnostics, findings: list[Finding]) -> Diagnostics:
    """Return a table's diagnostics with these findings added, and its rejected rows in line order."""
    rejected = tuple(sorted(diagnostics.rejected, key=lambda row: row.line))
    return replace(diagnostics, findings=(*diagnostics.findings, *findings), rejected=rejected)
