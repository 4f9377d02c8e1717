"""`fadecast whatif FOLDER --load FILE --out DIR`: forecast voltage and temperature under a planned load."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.cli.arguments import existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("folder", metavar="FOLDER", help="raw logs; each cell is forecast from its last sample")
    parser.add_argument(
        "--load",
        required=True,
        metavar="FILE",
        help="a CSV file of cell_id, seconds_ahead and current_ampere: the current up to that time, positive to charge",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for state_forecast.csv")


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Forecast with the home's current state model, write `state_forecast.csv`, and print its path."""
    from fadecast.infra.storage import Location
    from fadecast.jobs.api.output import drop_run_columns
    from fadecast.jobs.ingest.in_memory import load_in_memory
    from fadecast.jobs.ingest.inbox.listing import list_location
    from fadecast.jobs.publish.csv_and_parquet import write_csv
    from fadecast.jobs.state.loads import read_loads
    from fadecast.jobs.state.whatif import current_forecaster, whatif

    folder = existing_folder(args.folder)
    forecaster = current_forecaster(settings)
    loaded = load_in_memory(list_location(folder, settings), settings)
    tables = loaded.tables()
    for file in tables.files.to_pylist():
        if file["status"] == "refused":
            report_progress(f"{file['path']} is refused: {file['reason']}")
    rows = whatif(forecaster, tables.cells, loaded.measurements(), partial(read_loads, Location(args.load)))
    _report_cautions(rows)
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "state_forecast.csv"
    write_csv(drop_run_columns(rows, keep_model_version=True).to_reader(), path)
    print(path)


def _report_cautions(state_forecast: "pa.Table") -> None:
    """Print each distinct caution once to stderr, with the first cell that it concerns and how many more."""
    cautioned = state_forecast.select(["caution", "cell_id"]).drop_null()
    for row in cautioned.group_by("caution").aggregate([("cell_id", "distinct")]).to_pylist():
        first_cell, *other_cells = row["cell_id_distinct"]
        cells = f"{first_cell} and {len(other_cells):,} more" if other_cells else first_cell
        report_progress(f"Caution for {cells}: {row['caution']}")
