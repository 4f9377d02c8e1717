"""The entry to this phase: finds the tables in a file, and chooses how to read each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.findings import Diagnostics, Finding, NotALogError, RefusalError
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.formats import PLAIN_SHEET
from fadecast.jobs.ingest.parse.headers.advice import missing_columns_refusal
from fadecast.jobs.ingest.parse.headers.layout import REQUIRED_COLUMNS, Layout, layout_of
from fadecast.jobs.ingest.parse.headers.search import find_header
from fadecast.jobs.ingest.parse.headers.sensors import with_best_sensor
from fadecast.jobs.ingest.parse.headers.unused import COLUMNS_UNUSED, list_names
from fadecast.jobs.ingest.parse.raw_table import RawTable, TableKind
from fadecast.jobs.ingest.parse.several_cells import MIN_ROWS_IN_A_STEP, SheetTable, name_cells_by_sheet
from fadecast.jobs.ingest.parse.sheets.containers import open_sheets
from fadecast.jobs.ingest.parse.sheets.sheet import Sheet
from fadecast.jobs.ingest.parse.sheets.text import TextSheet
from fadecast.jobs.ingest.parse.table import RawTableReader
from fadecast.jobs.ingest.quantities import AGES, DAYS
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import CYCLE
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.units import DAY_S, HOUR_S

SHEET_UNREAD = "sheet_unread"
# A seeming log is a table of cycles if its cycle number changes in this share of its first rows.
ONE_ROW_PER_CYCLE_SHARE = 0.9
SAMPLE_ROWS = 1000


def parse(
    content: bytes | pa.Table,
    settings: IngestSettings,
    kinds: tuple[TableKind, ...] = (TableKind.LOG, TableKind.CYCLES),
) -> tuple[RawTable, ...]:
    """Return the tables of these kinds in a file or a DataFrame. Raise `RefusalError` if it has none.

    Of a workbook that has raw logs, only those are returned, since its other sheets summarise them.
    """
    sheets = open_sheets(content, settings.encoding)
    found: list[SheetTable] = []
    refusals: dict[str, RefusalError] = {}
    for sheet in sheets:
        try:
            found += [SheetTable(sheet.name, table) for table in _parse_sheet(sheet, settings, kinds)]
        except RefusalError as refusal:
            refusals[sheet.name] = refusal
    if not found:
        most_specific_first = sorted(refusals.values(), key=lambda refusal: isinstance(refusal, NotALogError))
        raise next(iter(most_specific_first), RefusalError("It has no sheets."))

    first, *others = _tables_to_use(found)
    findings = _unread_sheet_findings(sheets, [first, *others], refusals)
    if isinstance(sheets[0], TextSheet) and not settings.encoding:
        findings += _encoding_findings(first.table, sheets[0].encoding or "utf-8")
    first = first._replace(table=first.table.with_findings(*findings))
    return tuple(name_cells_by_sheet([first, *others]))


def _parse_sheet(sheet: Sheet, settings: IngestSettings, kinds: tuple[TableKind, ...]) -> list[RawTable]:
    """Find a sheet's header, and return the tables below it.

    If the header looks like a raw log's but there is one row per cycle, the sheet is read again as a per-cycle table.
    Raise `RefusalError` if a supposed per-cycle table is really an incomplete log or a single discharge.
    """
    found = find_header(sheet, kinds, tuple(settings.columns.items()))
    reader = RawTableReader(sheet, found.header, settings)
    if len(found.cells) > 1 or found.cells[0].name:
        return reader.read_side_by_side(found.cells)
    layout = found.cells[0].layout
    if layout.kind == TableKind.CELLS:
        return [reader.read(layout)]
    if layout.kind == TableKind.LOG:
        layout = with_best_sensor(layout, found.header.names, reader.row_below(), reader.renames)
    table = _without_empty_columns(reader.read(layout), layout, reader)
    if layout.kind == TableKind.CYCLES:
        _refuse_log_without_voltage(table, reader)
        _refuse_discharge_curve(table)
    elif _has_one_row_per_cycle(table):
        as_cycles = layout_of(found.header.names, TableKind.CYCLES, reader.renames)
        if not as_cycles.missing:
            layout, table = as_cycles, reader.read(as_cycles)
    return _split_by_key(table, layout, reader)


def _without_empty_columns(table: RawTable, layout: Layout, reader: RawTableReader) -> RawTable:
    """Return the table without its numeric columns that hold no value.

    If another of the sheet's columns gives the same quantity, the sheet is read again with that one. If the table
    cannot do without an empty column, it is returned unchanged.
    """
    empty = {
        name: field
        for name, field in layout.fields.items()
        if table.rows and name in table.columns and _is_all_nan(table.columns[name])
    }
    if not empty:
        return table
    ignored = frozenset(field.index for field in empty.values())
    without = layout_of(reader.header.names, layout.kind, reader.renames, ignored)
    if without.missing:
        return table
    if without.fields.keys() & empty.keys():
        return reader.read(without)
    detail = f"Not used (empty): {list_names(field.header for field in empty.values())}."
    return table.without_columns(*empty).with_findings(Finding.info(COLUMNS_UNUSED, detail))


def _is_all_nan(values: Array) -> bool:
    """Return whether every value is NaN. The first value is checked first, for speed."""
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _has_one_row_per_cycle(log: RawTable) -> bool:
    """Return whether a table that was read as a log is really a per-cycle table: most rows start a new cycle.

    A cycler's statistics sheet has columns of time, voltage and current too, so its header looks like a log's.
    """
    cycles = log.columns.get(CYCLE)
    if cycles is None or len(cycles) < 2:
        return False
    return bool(np.mean(np.abs(np.diff(cycles[:SAMPLE_ROWS])) > 0) > ONE_ROW_PER_CYCLE_SHARE)


def _refuse_log_without_voltage(table: RawTable, reader: RawTableReader) -> None:
    """Refuse a supposed per-cycle table that is really a raw log with some columns missing.

    The signs of that are many rows for each cycle, and some but not all of a raw log's required columns. A table that
    names several cells is never refused.
    """
    if "cycle" not in table.columns or len(table.labels.get("cell_id", ())) > 1:
        return
    as_log = layout_of(reader.header.names, TableKind.LOG, reader.renames)
    has_many_rows_per_cycle = table.rows >= MIN_ROWS_IN_A_STEP * max(1, len(run_starts(table.columns["cycle"])))
    if has_many_rows_per_cycle and as_log.missing and len(as_log.missing) < len(REQUIRED_COLUMNS[TableKind.LOG]):
        refusal = missing_columns_refusal(reader.sheet, reader.header, as_log)
        raise RefusalError(f"It has many rows to a cycle, as a raw log does. {refusal}")


def _refuse_discharge_curve(table: RawTable) -> None:
    """Refuse a table that was read as check-ups if its rows are under an hour apart, as one discharge's samples are."""
    days = table.columns.get(DAYS, ())
    if len(days) > 2 and 0 < np.nanmedian(np.diff(days)) * DAY_S < HOUR_S:
        raise RefusalError(
            f"Going by `{table.headers[DAYS]}`, its rows lie under an hour apart, so they are not cycles. "
            "A raw log needs columns of time, voltage and current."
        )


def _split_by_key(table: RawTable, layout: Layout, reader: RawTableReader) -> list[RawTable]:
    """Split a per-cycle table whose cells count their age in different columns, such as cycles and days.

    Within each returned table, all cells use the same age column. Usually the result is just the given table.
    """
    ages = [name for name in AGES if name in layout.fields]
    cells = table.columns.get("cell_id")
    if not ages or cells is None or ages[0] not in table.columns:
        return [table]
    has_no_key = np.isnan(table.columns[ages[0]])
    if not has_no_key.any():
        return [table]
    other_cells = np.setdiff1d(cells[has_no_key], [-1, *np.unique(cells[~has_no_key])])
    unused = frozenset(range(len(reader.header.names))) - layout.indices
    key_index = layout.fields[ages[0]].index
    without_key = layout_of(reader.header.names, TableKind.CYCLES, reader.renames, unused | {key_index})
    if not len(other_cells) or without_key.missing:
        return [table]
    # The first table has accounted for the rows of both.
    others = replace(reader.read(without_key), diagnostics=Diagnostics())
    others = others.with_rows(np.isin(others.columns["cell_id"], other_cells))
    return [table.with_rows(~np.isin(cells, other_cells)), *_split_by_key(others, without_key, reader)]


def _tables_to_use(found: list[SheetTable]) -> list[SheetTable]:
    """Return the tables that are not empty, or only the raw logs among them if there are any.

    For a `cells.csv`, only the first of them is returned. If all tables are empty, the first is returned. A table with
    rejected rows does not count as empty.
    """
    filled = [one for one in found if one.table.rows or one.table.diagnostics.rejected] or found[:1]
    logs = [one for one in filled if one.table.kind == TableKind.LOG]
    if filled[0].table.kind == TableKind.CELLS:
        return filled[:1]
    return logs or filled


def _unread_sheet_findings(
    sheets: Sequence[Sheet], used: Sequence[SheetTable], refusals: Mapping[str, RefusalError]
) -> list[Finding]:
    """Return a finding for each worksheet that is not read.

    It is a warning, unless the workbook is a known cycler's export or the sheet was refused with `NotALogError`.
    """
    used_names = {name for name, _ in used}
    # A cycler's workbook always has other sheets, of settings and summaries.
    is_hand_made = used[0].table.format == PLAIN_SHEET.name
    findings = []
    for name in (sheet.name for sheet in sheets if sheet.name not in used_names):
        reason = refusals.get(name) or f"It is empty, or `{used[0].sheet_name}` is read in its place."
        detail = f"The sheet `{name}` is not read. {reason}"
        if is_hand_made and not isinstance(reason, NotALogError):
            action = "If it holds further data, correct it or save it as a file of its own."
            findings.append(Finding.warning(SHEET_UNREAD, detail, action))
        else:
            findings.append(Finding.info(SHEET_UNREAD, detail))
    return findings


def _encoding_findings(table: RawTable, encoding: str) -> list[Finding]:
    """Return a warning if a cell's name has non-ASCII characters and the file's encoding was guessed not to be UTF.

    The guess is unreliable in a file that is nearly all digits, so the name may be garbled.
    """
    names = (table.cell_hint.name or "", *table.labels.get("cell_id", ()))
    name = next((name for name in names if not name.isascii()), None)
    if name is None or encoding.lower().startswith("utf"):
        return []
    detail = f"Its encoding is taken for {encoding}, which gives names such as `{name}`."
    return [
        Finding.warning("encoding_guessed", detail, "If that is garbled, save it as UTF-8 or set `ingest.encoding`.")
    ]
