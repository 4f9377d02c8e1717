"""`fadecast forecast PATH`"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.cli.arguments import add_date
from fadecast.jobs.cli.terminal import print_table, say
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN = ("cell_id", "status", "soh", "origin_cycle", "origin_days", "eol_cycle", "eol_days", "eol_date_p50", "advice")
MOST_NOTES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file or folder of cycler logs or per-cycle tables")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write CSV files and report.html there")
    parser.add_argument("--threshold", type=float, metavar="SOH", help="the SOH at which life ends (default: 0.8)")
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.api.answer import life_settings
    from fadecast.jobs.api.sources import read_source
    from fadecast.jobs.api.tables import forecast_tables

    chosen = {} if args.threshold is None else {"eol_threshold": args.threshold}
    life = life_settings(settings.life.model_dump() | chosen)
    tables = forecast_tables(read_source(args.path, None, settings), args.date, life)
    _show(tables["cell_status"])
    say_faults(tables)
    if args.out:
        from fadecast.jobs.report.page import report_of

        write_answers(tables, args.out)
        (args.out / "report.html").write_text(report_of(tables, life), encoding="utf-8")
        say(f"The tables and report.html are in {args.out}.")


def write_answers(tables: Mapping[str, "pa.Table"], folder: Path) -> list[Path]:
    from fadecast.jobs.api.tables import ANSWER_TABLES
    from fadecast.jobs.publish.files import write_csv

    folder.mkdir(parents=True, exist_ok=True)
    for name in ANSWER_TABLES:
        write_csv(tables[name].to_reader(), folder / f"{name}.csv")
    write_csv(tables["quality_findings"].to_reader(), folder / "findings.csv")
    return [folder / f"{name}.csv" for name in ANSWER_TABLES]


def say_faults(tables: Mapping[str, "pa.Table"]) -> None:
    refused = [
        f"{f['path']} is refused: {f['reason']}" for f in tables["files"].to_pylist() if f["status"] == "refused"
    ]
    warnings = [row for row in tables["quality_findings"].to_pylist() if row["severity"] == "warning"]
    _say_some([*refused, *(f"{row['cell_id'] or row['path']}: {row['detail']}" for row in warnings)])


def _show(statuses: "pa.Table") -> None:
    wanted = [name for name in statuses.column_names if name in SHOWN or name.startswith("rul_")]
    columns = [name for name in wanted if statuses[name].null_count < statuses.num_rows]
    rows = [row | {"soh": row["soh"] and round(row["soh"], 3)} for row in statuses.to_pylist()]
    print_table(columns, ([row[name] for name in columns] for row in rows))
    cells_by_reason: dict[str, list[str]] = {}
    for row in rows:
        if row["reason"] and row["status"] != "past_end_of_life":
            cells_by_reason.setdefault(row["reason"], []).append(row["cell_id"])
    _say_some([f"{ids[0] if len(ids) == 1 else f'{len(ids)} cells'}: {why}" for why, ids in cells_by_reason.items()])


def _say_some(notes: list[str]) -> None:
    for note in notes[:MOST_NOTES]:
        say("".join(letter if letter.isprintable() else " " for letter in note))
    if len(notes) > MOST_NOTES:
        say(f"The files that --out writes have {len(notes) - MOST_NOTES:,} more notes.")
