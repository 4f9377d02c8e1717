"""`fadecast query SQL`: run SQL over the tables."""

import argparse
import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import chain

from fadecast.jobs.cli.terminal import print_table
from fadecast.schemas.settings import Settings

Rows = Iterable[Sequence[object]]
ROWS_PER_FETCH = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("sql", metavar="SQL", help="a query in DuckDB's dialect; `show tables` lists the tables")
    parser.add_argument("--format", choices=("table", "csv", "json"), default="table", help="(default: %(default)s)")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Run the query, and print its result to stdout in the chosen format."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.sql import run_query

    with run_query(Lake.of(settings).require().snapshot(), args.sql) as result:
        header = [column[0] for column in result.description]
        batches = iter(lambda: result.fetchmany(ROWS_PER_FETCH), [])
        printers = {"table": print_table, "csv": _print_csv, "json": _print_json}
        printers[args.format](header, chain.from_iterable(batches))


def _print_csv(header: Sequence[str], rows: Rows) -> None:
    """Print the rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    from fadecast.jobs.publish.csv_and_parquet import FORMULA_START

    formula = re.compile(FORMULA_START)
    output = csv.writer(sys.stdout, lineterminator="\n")
    for row in chain([header], rows):
        output.writerow(f"'{value}" if isinstance(value, str) and formula.match(value) else value for value in row)


def _print_json(header: Sequence[str], rows: Rows) -> None:
    """Print the rows as a JSON array with one object to a line. NaN and infinities become null."""
    print("[", end="")
    separator = "\n"
    for row in rows:
        values = (None if isinstance(value, float) and not math.isfinite(value) else value for value in row)
        line = json.dumps(dict(zip(header, values, strict=True)), default=str, ensure_ascii=False)
        print(separator + line, end="")
        separator = ",\n"
    print("\n]")
