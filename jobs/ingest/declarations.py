"""Keeps what `cells.csv` has declared: through a shorter sheet, and as it stood on each date."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from fadecast.jobs.ingest.outcomes import Row
from fadecast.jobs.ingest.readers.cell_sheet import REMOVED
from fadecast.jobs.lake import Writer
from fadecast.jobs.lake.nights import forecast_runs
from fadecast.schemas.logs import Finding
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.sources import BASIS_FIELDS, DECLARED_FIELDS, PAST_DECLARATIONS

STAY = ("channel", "from_unix_s", "until_unix_s")


def by_cell(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["cell_id"], []).append(row)
    return groups


def with_sheet(
    declared: Sequence[Row], sheet: Sequence[Row], ids: Row, other_sheets: Collection[str]
) -> tuple[list[Row], list[Finding]]:
    """Returns `declared_cells` once a sheet is read. Whatever the sheet leaves out stays as it was declared.

    `ids` say which file it is. The rows of `other_sheets`, which are in the inbox beside it, are left alone.
    """
    before = by_cell(row for row in declared if row["path"] not in other_sheets)
    rows, findings = [row for row in declared if row["path"] in other_sheets], []
    lacking: dict[str, list[str]] = {}
    for cell_id, own in by_cell(sheet).items():
        updated, kept = _updated(own, before.pop(cell_id, []))
        rows += [row | ids for row in updated]
        for name in kept:
            lacking.setdefault(name, []).append(cell_id)
    for name, cell_ids in lacking.items():
        detail = f"It gives {len(cell_ids):,} cell(s), such as {cell_ids[0]}, no `{name}`. Their earlier value stays."
        findings.append(Finding("declaration_kept", "warning", detail, "To remove a value, write `none`."))
    rows += [row | ids if row["path"] == ids["path"] else row for own in before.values() for row in own]
    if gone := [cell_id for cell_id, own in before.items() if own[0]["path"] == ids["path"]]:
        detail = f"It no longer names {len(gone):,} cell(s), such as {gone[0]}. What was declared of them stays."
        findings.append(Finding("declarations_kept", "info", detail, rows=len(gone)))
    return rows, findings


def _updated(new: list[Row], old: list[Row]) -> tuple[list[Row], list[str]]:
    """One cell's rows with the earlier values that they leave empty, and the names of those."""
    given = {name for row in new for name, value in row.items() if value is not None}
    kept = {name: row[name] for row in old for name in DECLARED_FIELDS if name not in given and row[name] is not None}
    rows = [row | kept for row in new]
    if "channel" not in given and (stays := {tuple(row[name] for name in STAY): None for row in old if row["channel"]}):
        rows = [row | dict(zip(STAY, stay, strict=True)) for row in rows for stay in stays]
        kept["channel"] = True
    return [as_stored(row) for row in rows], sorted(kept)


def as_stored(row: Row) -> Row:
    return {name: None if value is REMOVED else value for name, value in row.items()}


def record_changes(writer: Writer, cells: Mapping[str, Row]) -> None:
    """Adds to `past_declarations` each stored cell that is declared differently in `cells`."""
    # A backfill reads today's inbox, so what it changes is no older than the latest night.
    day = max(run["run_date"] for run in (writer.run, *forecast_runs(writer)))
    stored = {row["cell_id"]: row for row in writer.rows(CELLS)}
    changed = (row for name, row in stored.items() if name in cells and _declared(row) != _declared(cells[name]))
    columns = ("cell_id", "channel", *DECLARED_FIELDS, *BASIS_FIELDS, "cycle_count")
    stamp = {"replaced_on": day, "run_id": writer.run["run_id"]}
    if forgotten := sorted(stored.keys() - cells.keys()):
        writer.delete(PAST_DECLARATIONS, "cell_id", forgotten)
    if past := [{name: row[name] for name in columns} | stamp for row in changed]:
        writer.replace(PAST_DECLARATIONS, PAST_DECLARATIONS.from_rows(writer.rows(PAST_DECLARATIONS) + past))


def _declared(cell: Row) -> list[object]:
    """What `cells.csv` says of a row of `cells`. An early capacity is measured, not declared."""
    measured = "nominal_capacity_ah" if cell["nominal_basis"] != "declared" else None
    return [None if name == measured else cell[name] for name in ("channel", *DECLARED_FIELDS)]
