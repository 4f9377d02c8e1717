"""`fadecast query SQL`"""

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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sql", metavar="SQL", help="a query in DuckDB's dialect; `show tables` lists the tables")
    parser.add_argument("--format", choices=("table", "csv", "json"), default="table")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.sql import run_query

    with run_query(Lake.of(settings).require().snapshot(), args.sql) as result:
        header = [column[0] for column in result.description]
        rows = (row for batch in iter(lambda: result.fetchmany(10_000), []) for row in batch)
        {"table": print_table, "csv": _print_csv, "json": _print_json}[args.format](header, rows)


def _print_csv(header: Sequence[str], rows: Rows) -> None:
    """As in `dump`, text gets a leading apostrophe where a spreadsheet would run it as a formula."""
    from fadecast.jobs.publish.files import FORMULA_START

    formula = re.compile(FORMULA_START)
    output = csv.writer(sys.stdout, lineterminator="\n")
    for row in chain([header], rows):
        output.writerow(f"'{value}" if isinstance(value, str) and formula.match(value) else value for value in row)


def _print_json(header: Sequence[str], rows: Rows) -> None:
    print("[", end="")
    for place, row in enumerate(rows):
        values = (None if isinstance(value, float) and not math.isfinite(value) else value for value in row)
        line = json.dumps(dict(zip(header, values, strict=True)), default=str, ensure_ascii=False)
        print(",\n" if place else "\n", line, sep="", end="")
    print("\n]")
