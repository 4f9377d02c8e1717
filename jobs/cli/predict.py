"""`fadecast predict FOLDER --out DIR`"""

import argparse
from pathlib import Path

from fadecast.jobs.cli.arguments import add_date, existing_folder
from fadecast.jobs.cli.forecast import say_faults, write_answers
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="logs of any kind that an inbox may hold")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the CSV files")
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.jobs.api.in_memory_forecast import forecast_tables
    from fadecast.jobs.api.log_input import read_input_tables
    from fadecast.jobs.fade.fleet import Fleet
    from fadecast.jobs.fade.forecaster import Forecaster
    from fadecast.jobs.fade.migration import open_model
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.models.registry import Registry

    existing_folder(args.folder)
    lake = Lake.of(settings).require().snapshot()
    registry, fleet = Registry.of(lake, settings), Fleet.on(args.date, lake, settings.life)
    version = registry.require_current()
    model, logs = open_model(lake, settings, version, report_progress), read_input_tables(args.folder, None, settings)
    report_progress(f"Forecasting {logs.cells.num_rows:,} cells with model {version}.")
    # Siblings are the home's cells, so that no answer depends on what else lies in the folder.
    forecaster = Forecaster("predict", args.date, settings.life, model, version, fleet.pools(None))
    tables = forecast_tables(logs, args.date, settings.life, forecaster)
    say_faults(tables)
    print(*write_answers(tables, args.out), sep="\n")
