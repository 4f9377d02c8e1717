"""The state model on real logs: its forecasts beside a fitted circuit with LightGBM, and the faults that it catches.

python -m benchmarks.state DATA, where DATA holds `timeseries` and `dynamic`. Ends with one line of JSON.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.state_anomalies import anomaly_figures
from benchmarks.state_forecasts import forecast_figures
from benchmarks.state_sets import SETS
from fadecast.jobs.cli.terminal import print_table


def main() -> None:
    """Run the benchmarks that the command line names, and print their figures as tables and as JSON."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=[*SETS, "anomalies"], nargs="+", default=[*SETS, "anomalies"])
    parser.add_argument("--work", type=Path, help="keep the trained homes here, and use them again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        sets = {name: forecast_figures(name, args.data, work) for name in SETS if name in args.only}
        faults = anomaly_figures(args.data, work) if "anomalies" in args.only else {}
    for figures in (sets, faults):
        if figures:
            _print_figures(figures)
    print(json.dumps({"forecasts": sets, "anomalies": faults}))


def _print_figures(columns: dict[str, dict[str, float]]) -> None:
    """Print a table with a column for each set or fault, and a row for each figure."""
    row_names = next(iter(columns.values()))
    print_table(["", *columns], [[name, *(column[name] for column in columns.values())] for name in row_names])


if __name__ == "__main__":
    main()
