"""`fadecast forecast PATH`"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.cli.arguments import add_date
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.ages import AGES, WHOLE_NUMBERS_FROM
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.use import Use

if TYPE_CHECKING:
    import pyarrow as pa

MOST_NOTES, MOST_ROWS = 10, 40
RUN = ["run_id", "run_date"]
# The further tables that are printed if they have rows, each with its title and the columns left out.
FURTHER = {
    "qualification": ("Does B10 life meet the target?", [*RUN, "reason", "basis", "test_kind"]),
    "effects": (
        "Life at each condition's highest value, over that at its lowest",
        [*RUN, "held_at", "longest_life_at", "test_kind"],
    ),
    "life_in_use": ("Life of one new cell in use", [*RUN, "extrapolates", "test_kind"]),
    "projection": ("SOH by year in use", [*RUN, "extrapolates", "eol_soh"]),
    "next_tests": ("The tests that would most narrow the life in use", RUN),
    "backtest": ("These cells' past, replayed", []),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file or folder of cycler logs or per-cycle tables")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write CSV files and report.html there")
    parser.add_argument("--threshold", type=float, metavar="SOH", help="the SOH at which life ends (default: 0.8)")
    parser.add_argument(
        "--target", type=float, metavar="LIFE", help="the life to reach, in the unit of each cell's life"
    )
    parser.add_argument("--unit", choices=list(AGES), help="the unit of cycled cells' lives (default: cycles)")
    parser.add_argument(
        "--use",
        action="append",
        metavar="NAME=VALUE,...",
        help="conditions of use to give the life at, such as temperature_c=25,charge_c_rate=0.5. Add cycles_per_year, "
        "or days_per_year at rest, for SOH by year. Repeat it for each part of a mixed use.",
    )
    parser.add_argument("--channels", type=int, metavar="N", help="propose the next tests for this many free channels")
    parser.add_argument(
        "--duration", type=float, metavar="LIFE", help="how long those tests may run, in the unit of the lives"
    )
    parser.add_argument(
        "--allow",
        action="append",
        metavar="NAME=LOW:HIGH",
        help="the range of a condition that those tests may use, such as temperature_c=15:45 (default: as tested)",
    )
    parser.add_argument(
        "--backtest",
        action=argparse.BooleanOptionalAction,
        help="replay these cells' past, and score the forecasts (default: with --out, if that is quick)",
    )
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.api.in_memory_forecast import forecast_tables
    from fadecast.jobs.api.keywords import settings_from
    from fadecast.jobs.api.log_input import read_input_tables

    flags = {"eol_threshold": args.threshold, "unit": args.unit, "target_life": args.target}
    if not (args.unit or settings.life.unit):
        flags |= {"target_cycles": args.target, "target_days": args.target}
    flags["use"] = args.use and [_use(text, settings.life.factors) for text in args.use]
    flags |= {"free_channels": args.channels, "test_duration": args.duration}
    flags["allowed"] = args.allow and dict(map(_allowed_range, args.allow))
    chosen = {name: value for name, value in flags.items() if value is not None}
    life = settings_from(settings.life.model_dump(exclude_unset=True) | chosen).life
    tables = forecast_tables(read_input_tables(args.path, None, settings), args.date, life)
    if args.backtest or args.out:
        from fadecast.jobs.api.replay import with_backtest

        tables = with_backtest(tables, life, args.backtest)
    _show(tables["cell_status"])
    for name, (title, hidden) in FURTHER.items():
        if name in tables and tables[name].num_rows:
            _show_further(title, tables[name].drop_columns(hidden))
    say_faults(tables)
    if args.out:
        from fadecast.jobs.report.page import render_report

        write_answers(tables, args.out)
        (args.out / "report.html").write_text(render_report(tables, life), encoding="utf-8")
        report_progress(f"The tables and report.html are in {args.out}.")


def write_answers(tables: Mapping[str, "pa.Table"], folder: Path) -> list[Path]:
    from fadecast.jobs.api.in_memory_forecast import ANSWER_TABLES
    from fadecast.jobs.publish.files import write_csv

    folder.mkdir(parents=True, exist_ok=True)
    for name in (*ANSWER_TABLES, *({"backtest"} & set(tables))):
        write_csv(tables[name].to_reader(), folder / f"{name}.csv")
    write_csv(tables["quality_findings"].to_reader(), folder / "findings.csv")
    return [folder / f"{name}.csv" for name in ANSWER_TABLES]


def say_faults(tables: Mapping[str, "pa.Table"]) -> None:
    files = tables["files"].to_pylist()
    unread = [f for f in files if f["status"] == "refused" or (f["status"] == "ignored" and f["content_hash"])]
    unread.sort(key=lambda file: file["status"] != "refused")
    refused = [f"{file['path']} is {file['status']}: {file['reason']}" for file in unread]
    warnings = [row for row in tables["quality_findings"].to_pylist() if row["severity"] == "warning"]
    _say_some([*refused, *(f"{row['cell_id'] or row['path']}: {row['detail']}" for row in warnings)])


def _use(text: str, factor_names: Sequence[str]) -> Use:
    from fadecast.jobs.api.uses import checked_use

    pairs = (pair.partition("=") for pair in text.split(","))
    return checked_use({name.strip(): value.strip() for name, _, value in pairs}, f"--use {text}", factor_names)


def _allowed_range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.partition("=")
    try:
        low, high = map(float, ends.split(":"))
    except ValueError:
        raise UsageError(f"--allow {text} is no range. Write it like temperature_c=15:45.") from None
    return name.strip(), (low, high)


def _show_further(title: str, table: "pa.Table") -> None:
    columns = [name for name in table.column_names if table[name].null_count < table.num_rows and name != "note"]
    rows = table.to_pylist()
    print(f"\n{title}\n")
    print_table(columns, ([_rounded(row[name]) for name in columns] for row in rows[:MOST_ROWS]))
    if rows[MOST_ROWS:]:
        report_progress(f"The files that --out writes have {len(rows) - MOST_ROWS:,} more rows.")
    _say_some(list(dict.fromkeys(row["note"] for row in rows if row.get("note"))))


def _rounded(value: object) -> object:
    if not isinstance(value, float):
        return value
    return round(value) if abs(value) >= WHOLE_NUMBERS_FROM else float(f"{value:.3g}")


def _show(statuses: "pa.Table") -> None:
    from fadecast.jobs.api.in_memory_forecast import life_columns

    rows = statuses.to_pylist()
    causes = ["ends_by"] if {row["ends_by"] for row in rows} - {None, "capacity"} else []
    wanted = ["cell_id", "status", "soh", *life_columns(statuses), *causes, "eol_date_p50", "advice"]
    columns = [name for name in wanted if statuses[name].null_count < statuses.num_rows]
    print_table(columns, ([_rounded(row[name]) for name in columns] for row in rows))
    cells_by_reason: dict[str, list[str]] = {}
    for row in rows:
        if row["reason"] and row["status"] != "past_end_of_life":
            cells_by_reason.setdefault(row["reason"], []).append(row["cell_id"])
    _say_some([f"{ids[0] if len(ids) == 1 else f'{len(ids)} cells'}: {why}" for why, ids in cells_by_reason.items()])


def _say_some(notes: list[str]) -> None:
    for note in notes[:MOST_NOTES]:
        report_progress("".join(letter if letter.isprintable() else " " for letter in note))
    if len(notes) > MOST_NOTES:
        report_progress(f"The files that --out writes have {len(notes) - MOST_NOTES:,} more notes.")
