"""`fadecast dump --out DIR`: write tables as CSV or Parquet files."""

import argparse
from pathlib import Path

from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="tables or views (default: all that are published)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument("--format", choices=("csv", "parquet"), default="csv", help="(default: %(default)s)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Write a file for each table, even one without rows, and print its path."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.damage import explain_damage
    from fadecast.jobs.lake.sql import connect
    from fadecast.jobs.publish.csv_and_parquet import write_csv, write_parquet
    from fadecast.schemas.views import RELATIONS

    relations = {relation.name: relation for relation in RELATIONS}
    names = args.tables or [relation.name for relation in RELATIONS if relation.published]
    for name in names:
        if name not in relations:
            raise UsageError(f"There is no table `{name}`. Choose from: {', '.join(relations)}.")
        if args.format == "csv" and any(column.kind == "reals" for column in relations[name].columns):
            raise UsageError(f"`{name}` holds lists, which CSV cannot store. Use --format parquet.")
    lake = Lake.of(settings).require().snapshot()
    write = write_csv if args.format == "csv" else write_parquet
    args.out.mkdir(parents=True, exist_ok=True)
    with explain_damage(lake, " ".join(names)), connect(lake) as database:
        for name in names:
            path = args.out / f"{name}.{args.format}"
            write(database.table(name).to_arrow_reader(), path)
            print(path)
