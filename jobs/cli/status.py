"""`fadecast status`"""

import argparse
from datetime import UTC, datetime

from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-age",
        type=float,
        metavar="HOURS",
        help="forecasts older than this need attention (default: a day and two hours)",
    )


def run(args: argparse.Namespace, settings: Settings) -> int:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.report.health import check_health

    health = check_health(Lake.of(settings).require().snapshot(), datetime.now(UTC), args.max_age)
    print(health.headline, *health.problems, *health.facts, sep="\n")
    return 1 if health.problems else 0
