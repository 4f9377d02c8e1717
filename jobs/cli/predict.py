"""`fadecast predict FOLDER --out DIR`: forecast other logs with a home's current fade model."""

import argparse
from pathlib import Path

from fadecast.jobs.cli.answer_output import report_input_faults, write_answer_files
from fadecast.jobs.cli.arguments import add_date, existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("folder", metavar="FOLDER", help="logs of any kind that an inbox may hold")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write the CSV files to")
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Forecast the folder's cells, write the tables as CSV files, and print their paths. The lake is not changed."""
    from fadecast.jobs.api.in_memory_forecast import forecast_tables
    from fadecast.jobs.api.log_input import read_input_tables
    from fadecast.jobs.fade.fleet import Fleet
    from fadecast.jobs.fade.forecaster import Forecaster
    from fadecast.jobs.fade.migration import open_model
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.models.registry import Registry

    existing_folder(args.folder)
    lake = Lake.of(settings).require().snapshot()
    fleet = Fleet.on(args.date, lake, settings.life)
    version = Registry.of(lake, settings).require_current()
    model = open_model(lake, settings, version, report_progress)
    logs = read_input_tables(args.folder, None, settings)
    report_progress(f"Forecasting {logs.cells.num_rows:,} cells with model {version}.")
    # Each cell is compared with the home's cells, so that no answer depends on what else lies in the folder.
    forecaster = Forecaster("predict", args.date, settings.life, model, version, fleet.pools(context=None))
    tables = forecast_tables(logs, args.date, settings.life, forecaster)
    report_input_faults(tables)
    for path in write_answer_files(tables, args.out, keep_model_version=True):
        print(path)
