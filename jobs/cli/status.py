"""`fadecast status`"""

import argparse
import json
from datetime import UTC, datetime

from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-age",
        type=float,
        metavar="HOURS",
        help="forecasts older than this need attention (default: a day and two hours)",
    )
    parser.add_argument("--json", action="store_true", help="print the night and its problems as JSON, and exit 0")


def run(args: argparse.Namespace, settings: Settings) -> int:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import shown_run
    from fadecast.jobs.report.health import check_health
    from fadecast.schemas.tables import ALL_TABLES

    lake = Lake.of(settings).require().snapshot()
    health = check_health(lake, datetime.now(UTC), args.max_age)
    if args.json:
        night = shown_run(lake) or {}
        shown = {name: night.get(name) for name in ("run_id", "run_date", "model_version")}
        row_counts = {table.name: lake.reader(table).rows for table in ALL_TABLES if table.published}
        print(json.dumps(shown | {"row_counts": row_counts, "problems": health.problems}, default=str))
        return 0
    print(health.headline, *health.problems, *health.facts, sep="\n")
    return 1 if health.problems else 0
