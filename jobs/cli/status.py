"""`fadecast status`: show whether the last night finished, and what needs attention."""

import argparse
import json
from datetime import UTC, datetime

from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "--max-age",
        type=float,
        metavar="HOURS",
        help="forecasts older than this need attention (default: a day and two hours)",
    )
    parser.add_argument("--json", action="store_true", help="print the night and its problems as JSON, and exit 0")


def run(args: argparse.Namespace, settings: Settings) -> int:
    """Print the home's health. Return 1 if something needs attention, but with `--json` always 0."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.nights import shown_run
    from fadecast.jobs.report.health import check_health
    from fadecast.schemas.tables import ALL_TABLES

    lake = Lake.of(settings).require().snapshot()
    health = check_health(lake, datetime.now(UTC), args.max_age)
    if args.json:
        night = dict(shown_run(lake) or {})
        run_columns = {name: night.get(name) for name in ("run_id", "run_date", "model_version")}
        row_counts = {table.name: lake.reader(table).rows for table in ALL_TABLES if table.published}
        print(json.dumps(run_columns | {"row_counts": row_counts, "problems": health.problems}, default=str))
        return 0
    print(health.headline, *health.problems, *health.facts, sep="\n")
    return 1 if health.problems else 0
