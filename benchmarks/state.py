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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=[*SETS, "anomalies"], nargs="+", default=[*SETS, "anomalies"])
    parser.add_argument("--work", type=Path, help="keep the trained homes here, and use them again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        sets = {name: forecast_figures(name, args.data, work) for name in SETS if name in args.only}
        faults = anomaly_figures(args.data, work) if "anomalies" in args.only else {}
    for columns in filter(None, (sets, faults)):
        names = next(iter(columns.values()))
        print_table(["", *columns], [[name, *(column[name] for column in columns.values())] for name in names])
    print(json.dumps({"forecasts": sets, "anomalies": faults}))


if __name__ == "__main__":
    main()
