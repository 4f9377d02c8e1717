"""`fadecast predict FOLDER --out DIR`"""

import argparse
from pathlib import Path

from jobs.cli.arguments import add_date, existing_folder
from jobs.cli.terminal import say
from schemas.errors import UsageError
from schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="logs of any kind that an inbox may hold")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for forecast.csv and cell_status.csv")
    add_date(parser)


def run(args: argparse.Namespace, settings: Settings) -> None:
    from jobs.fade.cells import Cutoff, build_cells
    from jobs.fade.outlook import Outlook
    from jobs.ingest.folder import read_folder
    from jobs.lake import Lake
    from jobs.models.registry import Registry
    from jobs.publish.files import write_csv
    from schemas.tables.forecasts import CELL_STATUS, FORECAST

    folder = existing_folder(args.folder)
    registry = Registry.of(Lake.of(settings).require().snapshot(), settings)
    version = registry.require_current()
    outlook = Outlook("predict", args.date, settings.life, registry.load(version), version)
    read = read_folder(folder, settings)
    for file in read.files.to_pylist():
        if file["status"] == "refused":
            say(f"{file['path']} is refused: {file['reason']}")
    cells = build_cells(read.cells, read.cycles, read.discharge_curves, settings.life, Cutoff.after(args.date))
    if not cells:
        raise UsageError(f"{folder} holds no cell. Name a folder of cycler logs or per-cycle tables.")
    say(f"Forecasting {len(cells):,} cells with model {version}.")
    verdicts = [outlook.judge(cell) for cell in cells]
    answers = {
        FORECAST: outlook.curves(verdicts),
        CELL_STATUS: CELL_STATUS.from_rows(map(outlook.status_row, verdicts)),
    }
    args.out.mkdir(parents=True, exist_ok=True)
    for table, rows in answers.items():
        path = args.out / f"{table.name}.csv"
        write_csv(rows.to_reader(), path)
        print(path)
