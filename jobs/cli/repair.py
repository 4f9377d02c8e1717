"""`fadecast repair INBOX`: rebuild the lake's damaged files."""

import argparse
import sys
import tempfile

from fadecast.infra.storage import Location
from fadecast.jobs.cli.arguments import existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("inbox", metavar="INBOX", help="the folder with the logs")
    parser.add_argument("--accept-loss", action="store_true", help="go ahead even if some rows cannot be rebuilt")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Find the damaged files and rebuild them. If rows would be lost, list them and ask first."""
    from fadecast.jobs.maintain.repair import apply_repair, plan_repair
    from fadecast.jobs.runner.run import manual_run

    inbox = existing_folder(args.inbox)
    with tempfile.TemporaryDirectory(prefix="fadecast-repair-") as scratch:
        plan = plan_repair(settings, inbox, Location(scratch))
        if not plan.damaged:
            report_progress("No file of the lake is damaged, so nothing was changed.")
            return
        for table, files in plan.damaged.items():
            row_count = sum(file.rows for file in files)
            report_progress(f"`{table.name}` has {len(files):,} damaged file(s), of {row_count:,} rows.")
        if plan.losses:
            report_progress("\n- ".join(["This cannot be rebuilt:", *plan.losses]))
            _require_agreement(args.accept_loss, inbox)
        with manual_run(settings, "repair", plan.ledger) as transaction:
            apply_repair(plan, transaction, settings)
    outcome = "without what is listed above" if plan.losses else "and nothing was lost"
    report_progress(f"The lake is repaired, {outcome}.")


def _require_agreement(is_accepted: bool, inbox: Location) -> None:
    """Raise `FadecastError` unless the user accepts the loss of rows, by `--accept-loss` or at a prompt."""
    if not is_accepted and sys.stdin.isatty():
        is_accepted = input("Repair the lake without that? [y/N] ").strip().lower() in ("y", "yes")
    if not is_accepted:
        raise FadecastError(
            f"Nothing was changed. Copy the damaged files back from a backup (`fadecast doctor` names them), or check "
            f"that {inbox} is mounted and holds the logs. To go on without those rows, add --accept-loss."
        )
