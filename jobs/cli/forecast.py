"""`fadecast forecast PATH`: forecast the cells in a file or folder with the pretrained model."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fadecast.jobs.cli.answer_output import print_answer, report_input_faults, write_answer_files
from fadecast.jobs.cli.arguments import add_date
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.ages import AGES
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import Use


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("path", metavar="PATH", help="a file or folder of cycler logs or per-cycle tables")
    parser.epilog = (
        "Describe the cells in a file cells.csv in that folder, with columns such as cell_id, nominal_capacity_ah, "
        "protocol and temperature_c. In the results, soh is state of health, rul is remaining useful life, and eol is "
        "end of life. p50 is the median forecast, and p10 to p90 its 80 percent band."
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="also write report.html there, and the forecasts and decisions as CSV files",
    )
    parser.add_argument(
        "--threshold", type=float, metavar="SOH", help="the state of health at which life ends (default: 0.8)"
    )
    parser.add_argument(
        "--target", type=float, metavar="LIFE", help="the life that the cells must reach, in the unit of their lives"
    )
    parser.add_argument("--unit", choices=list(AGES), help="the unit of cycled cells' lives (default: cycles)")
    parser.add_argument(
        "--use",
        action="append",
        metavar="NAME=VALUE,...",
        help="estimate life under these conditions, such as temperature_c=25,charge_c_rate=0.5. Add cycles_per_year, "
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
        help="forecast the cells from earlier ages too, and score that (default: with --out, for up to 300 cells)",
    )
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Forecast the cells and print the results. With `--out`, also write the tables and the report."""
    from fadecast.jobs.api.in_memory_forecast import forecast_tables
    from fadecast.jobs.api.log_input import read_input_tables

    life = _apply_flags(args, settings.life)
    tables = forecast_tables(read_input_tables(args.path, None, settings), args.date, life)
    if args.backtest or args.out:
        from fadecast.jobs.api.backtest import with_backtest

        tables = with_backtest(tables, life, args.backtest)
    print_answer(tables)
    report_input_faults(tables)
    if args.out:
        from fadecast.jobs.report.page import render_report

        write_answer_files(tables, args.out)
        (args.out / "report.html").write_text(render_report(tables, life), encoding="utf-8")
        report_progress(f"The tables and report.html are in {args.out}.")


def _apply_flags(args: argparse.Namespace, life: LifeSettings) -> LifeSettings:
    """Return the home's [life] settings, overridden by the flags that were given."""
    from fadecast.jobs.api.keywords import settings_from

    flags = {
        "eol_threshold": args.threshold,
        "unit": args.unit,
        "target_life": args.target,
        "free_channels": args.channels,
        "test_duration": args.duration,
    }
    if not (args.unit or life.unit):
        # By default, cycled cells' lives are in cycles and stored cells' in days, and `--target` applies to both.
        flags |= {"target_cycles": args.target, "target_days": args.target}
    if args.use:
        flags["use"] = [_parse_use_flag(text, life.factors) for text in args.use]
    if args.allow:
        flags["allowed"] = dict(map(_parse_allow_flag, args.allow))
    overrides = {name: value for name, value in flags.items() if value is not None}
    return settings_from(life.model_dump(exclude_unset=True) | overrides).life


def _parse_use_flag(text: str, factor_names: Sequence[str]) -> Use:
    """Parse one value of `--use`, such as "temperature_c=25,charge_c_rate=0.5"."""
    from fadecast.jobs.api.use_input import parse_use

    pairs = (pair.partition("=") for pair in text.split(","))
    values = {name.strip(): value.strip() for name, _, value in pairs}
    return parse_use(values, f"--use {text}", factor_names)


def _parse_allow_flag(text: str) -> tuple[str, tuple[float, float]]:
    """Parse one value of `--allow`, such as "temperature_c=15:45", into the condition's name and its range."""
    name, _, ends = text.partition("=")
    try:
        low, high = map(float, ends.split(":"))
    except ValueError:
        raise UsageError(f"--allow {text} is not a range. Write it like temperature_c=15:45.") from None
    return name.strip(), (low, high)
