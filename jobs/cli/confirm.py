"""`fadecast confirm CELL...`: release cells that validation has held back.

If one new reading or one change in `cells.csv` would end a cell's test, it may be a mistake. So the cell's new data or
forecast is withheld until a person confirms it.
"""

import argparse

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "cells",
        nargs="*",
        metavar="CELL",
        help="the cells to confirm; with none, those that await confirmation are listed",
    )
    parser.add_argument("--all", action="store_true", help="confirm every cell that awaits confirmation")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """List the cells that await confirmation, and confirm those that are named, or with `--all` every one."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.runner.run import manual_run
    from fadecast.jobs.validate.confirmations import awaiting_confirmation, confirm, reasons_to_confirm

    lake = Lake.of(settings).require().snapshot()
    reasons = reasons_to_confirm(lake, args.cells) if args.cells else awaiting_confirmation(lake)
    print_table(("cell_id", "reason"), sorted(reasons.items()))
    if reasons and (args.cells or args.all):
        with manual_run(settings, "confirm") as transaction:
            confirm(transaction, reasons)
        report_progress(f"Confirmed {len(reasons):,} cell(s). The next night releases them.")
