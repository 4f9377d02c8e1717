"""The state model on real logs: faults caught, false alarms, and the error of the time to cut-off.

python -m benchmarks.state DATA, where DATA holds `timeseries` and `dynamic`. Ends with one line of JSON.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.state_anomalies import anomaly_figures
from benchmarks.state_cutoff import cutoff_figures
from fadecast.jobs.cli.terminal import print_table


def main() -> None:
    parts = {"anomalies": anomaly_figures, "cutoff": cutoff_figures}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--work", type=Path, help="keep the trained homes here, and use them again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        figures = {name: part(args.data, work) for name, part in parts.items() if args.only in (None, name)}
    for name, rows in figures.items():
        print_table([name, *next(iter(rows.values()))], [[label, *row.values()] for label, row in rows.items()])
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
