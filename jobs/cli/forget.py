"""`fadecast forget --file PATH --cell ID`: remove files or cells from the lake."""

import argparse

from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("--file", action="append", default=[], metavar="PATH", help="a `path` of the `files` table")
    parser.add_argument("--cell", action="append", default=[], metavar="ID", help="a cell, with all its logs")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Delete the named files' and cells' rows from the lake. The inbox is not changed."""
    if not args.file and not args.cell:
        raise UsageError("Name what to forget, with --file PATH or --cell ID.")
    from fadecast.jobs.ingest.store.forget import forget
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.runner.run import manual_run

    Lake.of(settings).require()
    with manual_run(settings, "forget") as transaction:
        files_naming_the_cells = forget(transaction, settings, args.file, args.cell)
    report_progress("Forgotten. The inbox is untouched, and the next run updates the forecasts.")
    if files_naming_the_cells:
        report_progress(
            f"Take the cell out of {', '.join(files_naming_the_cells)} too, or it returns when that is next read."
        )
