"""`fadecast whatif FOLDER --load FILE --out DIR`"""

import argparse
from functools import partial
from pathlib import Path

from fadecast.jobs.cli.arguments import existing_folder
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="raw logs; each cell is forecast from its last sample")
    parser.add_argument(
        "--load",
        required=True,
        metavar="FILE",
        help="a CSV file of cell_id, seconds_ahead and current_ampere: the current (positive charges) up to that time",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for state_forecast.csv")


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.infra.storage import Location
    from fadecast.jobs.ingest.in_memory import load_in_memory
    from fadecast.jobs.ingest.inbox.listing import list_location
    from fadecast.jobs.publish.files import write_csv
    from fadecast.jobs.state.loads import read_loads
    from fadecast.jobs.state.whatif import current_forecaster, whatif

    folder, forecaster = existing_folder(args.folder), current_forecaster(settings)
    loaded = load_in_memory(list_location(folder, settings), settings)
    tables = loaded.tables()
    for file in tables.files.to_pylist():
        if file["status"] == "refused":
            report_progress(f"{file['path']} is refused: {file['reason']}")
    rows = whatif(forecaster, tables.cells, loaded.measurements(), partial(read_loads, Location(args.load)))
    cautions = rows.select(["caution", "cell_id"]).drop_null().group_by("caution").aggregate([("cell_id", "distinct")])
    for caution, (cell_id, *others) in zip(
        *cautions.select(["caution", "cell_id_distinct"]).to_pydict().values(), strict=True
    ):
        report_progress(f"Caution for {cell_id}{f' and {len(others):,} more' if others else ''}: {caution}")
    args.out.mkdir(parents=True, exist_ok=True)
    write_csv(rows.to_reader(), path := args.out / "state_forecast.csv")
    print(path)
