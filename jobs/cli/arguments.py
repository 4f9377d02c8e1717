"""Arguments that several commands share."""

import argparse
from datetime import UTC, date, datetime

from fadecast.infra.storage import Location
from fadecast.schemas.errors import UsageError


def add_date(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--date",
        type=day,
        default=datetime.now(UTC).date(),
        metavar="YYYY-MM-DD",
        help="the day to run for; later cycles are not used (default: today, UTC)",
    )


def existing_folder(place: str) -> Location:
    folder = Location(place)
    if not folder.is_folder():
        found = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {found}. Name the folder that holds the cycler logs.")
    return folder


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no date; write it as 2026-01-15") from None
