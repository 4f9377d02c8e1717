"""Applies a new `cells.csv` to what was declared before. Whatever the sheet leaves out stays as it was."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.ingest.declaration import ChannelPeriod, Declaration, Removal, finding_about
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import FileRecord
from fadecast.jobs.ingest.quantities import EXTRA_PREFIX


@dataclass(frozen=True)
class SheetChanges:
    """All declarations once a sheet is applied."""

    declarations: tuple[Declaration, ...]
    findings: tuple[Finding, ...]
    replaced_cells: frozenset[str]
    """Cells that the sheet no longer names, and whose time on a channel it gives to another. Most are typos."""


def apply_cell_sheet(
    declared: Sequence[Declaration], sheet: Sequence[Declaration], record: FileRecord, other_sheets: Collection[str]
) -> SheetChanges:
    """Apply the sheet that `record` describes to the declarations. Those of `other_sheets` are left alone."""
    untouched = [row for row in declared if row.path in other_sheets]
    earlier, displaced = _without_reassigned_periods([row for row in declared if row.path not in other_sheets], sheet)
    earlier_by_cell = group_by(earlier, lambda row: row.cell_id)

    named: list[Declaration] = []
    cells_by_kept_value: dict[str, list[str]] = {}
    for cell_id, rows in group_by(sheet, lambda row: row.cell_id).items():
        completed, kept_names = _fill_from_earlier(rows, earlier_by_cell.pop(cell_id, []))
        named += completed
        for name in kept_names:
            cells_by_kept_value.setdefault(name, []).append(cell_id)
    unnamed = [row for rows in earlier_by_cell.values() for row in rows]

    findings = []
    for name, cell_ids in cells_by_kept_value.items():
        header = name.removeprefix(EXTRA_PREFIX)
        detail = f"It gives {len(cell_ids):,} cell(s), such as {cell_ids[0]}, no `{header}`. Their earlier value stays."
        findings.append(finding_about(name, "declaration_kept", detail, "To remove a value, write `none`."))
    replaced_cells = displaced.keys() & earlier_by_cell.keys()
    for cell_id in sorted(replaced_cells):
        detail = f"It gives the time of {cell_id} on its channel to {displaced[cell_id]}, and with it the logs."
        action = "If they are two cells, list both, with `from` and `until`."
        findings.append(Finding.warning("channel_reassigned", detail, action))
    dropped = [cell_id for cell_id, rows in earlier_by_cell.items() if rows[0].path == record.path]
    if dropped := [cell_id for cell_id in dropped if cell_id not in replaced_cells]:
        detail = f"It no longer names {len(dropped):,} cell(s), such as {dropped[0]}. What was declared of them stays."
        findings.append(Finding.info("declarations_kept", detail, rows=len(dropped)))

    read_id = record.read_id
    rows = [replace(row, path=record.path, read_id=read_id) for row in named]
    rows += [replace(row, read_id=read_id) if row.path == record.path else row for row in unnamed]
    return SheetChanges((*untouched, *rows), tuple(findings), frozenset(replaced_cells))


def _without_reassigned_periods(
    earlier: Sequence[Declaration], sheet: Sequence[Declaration]
) -> tuple[list[Declaration], dict[str, str]]:
    """Remove from the earlier rows each channel period that the sheet gives to another cell.

    Return the rows, and for each displaced cell the id of the cell that replaces it.
    """
    claims = group_by((row for row in sheet if row.period), lambda row: row.period.channel if row.period else "")
    rows = []
    displaced = {}
    for row in earlier:
        candidates = claims.get(row.period.channel, []) if row.period else []
        successor = next((candidate for candidate in candidates if _takes_over(candidate, row)), None)
        if successor:
            displaced[row.cell_id] = successor.cell_id
        rows.append(replace(row, period=None) if successor else row)
    return rows, displaced


def _takes_over(new: Declaration, earlier: Declaration) -> bool:
    """Return whether a new row gives another cell all of the earlier row's time on its channel."""
    return bool(new.cell_id != earlier.cell_id and new.period and earlier.period and new.period.covers(earlier.period))


def _fill_from_earlier(new: list[Declaration], earlier: list[Declaration]) -> tuple[list[Declaration], list[str]]:
    """Return one cell's rows with the earlier values that they leave empty, and the names of those values."""
    given_names = {name for row in new for name in row.values}
    kept = {name: value for row in earlier for name, value in row.values.items() if name not in given_names}
    rows = [
        replace(row, values=kept | {name: value for name, value in row.values.items() if value is not Removal.REMOVE})
        for row in new
    ]
    periods: list[ChannelPeriod] = list(dict.fromkeys(row.period for row in earlier if row.period))
    names_a_channel = "channel" in given_names or any(row.period for row in new)
    if names_a_channel or not periods:
        return rows, sorted(kept)
    return [replace(row, period=period) for row in rows for period in periods], sorted([*kept, "channel"])
