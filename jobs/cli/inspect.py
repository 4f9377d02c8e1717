"""`fadecast inspect FILE`: show how one file is read."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.cli.terminal import print_table
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.ingest.in_memory import LoadedInbox

MAX_FINDINGS_PRINTED = 100
# A `cells.csv` is looked for in this many folders: the file's own, and its parent.
FOLDERS_SEARCHED = 2
CYCLE_COLUMNS = ["cell_id", "cycle", "kind", "discharge_capacity_ah", "charge_capacity_ah", "discharge_current_a"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("file", metavar="FILE", type=Path, help="a log, a per-cycle table, cells.csv or a .zip")
    parser.add_argument("--rows", type=int, default=10, metavar="N", help="cycles or cells to show (default: 10)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Read one file as a nightly run would, and show how it was read, what was repaired, and its first cycles."""
    if not args.file.is_file():
        raise UsageError(f"There is no file at {args.file}. Name one log; for a whole folder, use `fadecast load`.")
    if args.rows < 0:
        raise UsageError("--rows must be 0 or more.")
    from fadecast.infra.storage import Location
    from fadecast.jobs.ingest.in_memory import load_in_memory
    from fadecast.jobs.ingest.inbox.listing import list_one_file
    from fadecast.jobs.ingest.parse.values.labels import clean_label

    folder = _find_inbox_root(args.file.absolute())
    path = args.file.absolute().relative_to(folder).as_posix()
    inbox = list_one_file(Location(str(folder)), path, settings)
    loaded = load_in_memory(inbox, settings)
    archive_members = [file.path for file in inbox.files if file.is_packed]
    paths = archive_members or [inbox.files[-1].path]
    for file_path in paths:
        record = loaded.changes.after.files[file_path]
        if not archive_members and not record.is_accepted:
            raise FadecastError(f"{args.file.name} would not be loaded. {record.reason}")
        if archive_members:
            print(f"\n== {clean_label(file_path)}")
        if record.is_accepted:
            _print_file(loaded, file_path)
        else:
            print(f"It would not be loaded. {record.reason}")
    _print_findings(loaded, paths)
    _print_cells_csv(loaded, paths, args.rows)
    _print_cycles(loaded, args.rows)


def _find_inbox_root(file: Path) -> Path:
    """Return the folder to treat as the file's inbox: the nearest with a `cells.csv`, or else the one that holds it."""
    for folder in file.parents[:FOLDERS_SEARCHED]:
        if (folder / "cells.csv").is_file():
            return folder
    return file.parent


def _print_file(loaded: "LoadedInbox", path: str) -> None:
    """Print a file's format, its counts of rows, and what each of its columns is read as."""
    record = loaded.changes.after.files[path]
    counts = record.counts
    print(f"Format: {record.format}")
    print(
        f"Rows:   {counts.rows_loaded:,} good, {counts.rows_quarantined:,} quarantined, "
        f"{counts.rows_duplicate:,} repeated"
    )
    if headers := sorted(loaded.changes.outcomes[path].headers.items()):
        print()
        print_table(("column", "read as"), ((header, quantity) for quantity, header in headers))


def _print_findings(loaded: "LoadedInbox", paths: Sequence[str]) -> None:
    """Print the findings about these files and their cells."""
    findings = [finding for finding in loaded.findings if finding.path is None or finding.path in paths]
    if findings:
        print()
        shown = findings[:MAX_FINDINGS_PRINTED]
        rows = ((finding.code, finding.rows, f"{finding.detail} {finding.action or ''}") for finding in shown)
        print_table(("finding", "rows", "detail"), rows)


def _print_cells_csv(loaded: "LoadedInbox", paths: Sequence[str], max_rows: int) -> None:
    """Print the first rows of any `cells.csv` among these files, without its empty columns."""
    rows = [row.as_row() for row in loaded.changes.after.declarations if row.path in paths]
    if rows:
        names = [name for name in rows[0] if name not in ("path", "read_id", "life_id")]
        names = [name for name in names if any(row[name] is not None for row in rows)]
        print()
        print_table(names, ([row[name] for name in names] for row in rows[:max_rows]))


def _print_cycles(loaded: "LoadedInbox", max_rows: int) -> None:
    """Print how many cycles the logs give, and the first of them."""
    cell_count = sum(bool(cell.sources) for cell in loaded.cells)
    if not cell_count:
        return
    cycles = loaded.tables().cycles
    print(f"\nCycles: {cycles.num_rows:,} of {cell_count:,} cell(s)")
    if first := cycles.select(CYCLE_COLUMNS).slice(0, max_rows).to_pylist():
        print_table(CYCLE_COLUMNS, (list(row.values()) for row in first))
