"""`fadecast confirm CELL...`"""

import argparse

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cells", nargs="*", metavar="CELL", help="with none, the cells that await it are listed")
    parser.add_argument("--all", action="store_true", help="confirm every cell that awaits it")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.runner.run import manual_run
    from fadecast.jobs.validate.confirming import awaiting_confirmation, confirm, to_confirm

    lake = Lake.of(settings).require().snapshot()
    reasons = to_confirm(lake, args.cells) if args.cells else awaiting_confirmation(lake)
    print_table(("cell_id", "reason"), sorted(reasons.items()))
    if reasons and (args.cells or args.all):
        with manual_run(settings, "confirm") as transaction:
            confirm(transaction, reasons)
        report_progress(f"Confirmed {len(reasons):,} cell(s). The next night releases them.")
