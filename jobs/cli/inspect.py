"""`fadecast inspect FILE`"""

import argparse
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.cli.terminal import print_table
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.ingest.inspection import Inspection

MOST_FINDINGS = 100
CYCLE_COLUMNS = ("cell_id", "cycle", "kind", "discharge_capacity_ah", "charge_capacity_ah", "discharge_current_a")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a log, a per-cycle table, cells.csv or a .zip")
    parser.add_argument("--rows", type=int, default=10, metavar="N", help="cycles or cells to show (default: 10)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    if not args.file.is_file():
        raise UsageError(f"There is no file at {args.file}. Name one log; for a whole folder, use `fadecast load`.")
    if args.rows < 0:
        raise UsageError("--rows must be 0 or more.")
    from fadecast.jobs.ingest.inspection import files_in, inspect_file
    from fadecast.jobs.ingest.readers.columns import clean_label
    from fadecast.schemas.logs import RefusalError

    try:
        for path, read in files_in(args.file).items():
            if path == args.file:
                _print_inspection(inspect_file(path, read(), settings), args.rows)
                continue
            print(f"\n== {clean_label(str(path))}")
            try:
                _print_inspection(inspect_file(path, read(), settings), args.rows)
            except RefusalError as refusal:
                print(f"It would not be loaded. {refusal}")
    except RefusalError as refusal:
        raise FadecastError(f"{args.file.name} would not be loaded. {refusal}") from None


def _print_inspection(inspection: "Inspection", rows: int) -> None:
    if inspection.content.readings:
        _print_reading(inspection)
    if findings := inspection.findings[:MOST_FINDINGS]:
        print()
        print_table(("finding", "rows", "detail"), ((f.code, f.rows, f"{f.detail} {f.action or ''}") for f in findings))
    if inspection.declared:
        print()
        names = [name for name in inspection.declared[0] if any(row[name] is not None for row in inspection.declared)]
        print_table(names, ([row[name] for name in names] for row in inspection.declared[:rows]))
    if inspection.cells:
        _print_cycles(inspection, rows)


def _print_reading(inspection: "Inspection") -> None:
    content = inspection.content
    repeated = sum(reading.rows_repeated for reading in content.readings)
    print(f"Format: {content.format}")
    good = content.rows or len(inspection.declared)
    print(f"Rows:   {good:,} good, {len(content.rejected):,} quarantined, {repeated:,} repeated\n")
    headers = sorted(content.readings[0].headers.items())
    print_table(("column", "read as"), ((header, quantity) for quantity, header in headers))


def _print_cycles(inspection: "Inspection", most: int) -> None:
    total = sum(cell.row["cycle_count"] for cell in inspection.cells)
    print(f"\nCycles: {total:,} of {len(inspection.cells):,} cell(s)")
    rows = (
        [_plain(name, cell.cycles[name][place]) if name in cell.cycles else None for name in CYCLE_COLUMNS]
        for cell in inspection.cells
        for place in range(cell.row["cycle_count"])
    )
    if total and most:
        print_table(CYCLE_COLUMNS, islice(rows, most))


def _plain(name: str, value: float | str) -> object:
    return None if value != value else int(value) if name == "cycle" else value
