"""Reads the logs of `benchmarks.load` with another tool, asking of it the least work that it can do.

python benchmarks/load_peers.py TOOL INBOX OUT

It imports nothing from fadecast, so that it runs in a separate environment.
"""

import sys
from pathlib import Path

CELLPY_INSTRUMENT = """
formatters: {file_format: csv, sep: ",", skiprows: 0, header: 0, encoding: utf-8, decimal: ".", thousands: null}
post_processors: {rename_headers: true}
normal_headers_renaming_dict:
  test_time_txt: test_time_second
  datetime_txt: test_time_second
  data_point_txt: ambient_temperature_celsius
  voltage_txt: voltage_volt
  current_txt: current_ampere
  cycle_index_txt: cycle_count
raw_units: {current: A, charge: Ah, mass: g, time: sec, voltage: V}
"""


def with_duckdb(logs: list[Path], out: Path) -> None:
    """Convert the logs to Parquet with DuckDB in its fastest way: one file per thread, rows in any order."""
    import duckdb

    duckdb.execute("set preserve_insertion_order = false")
    paths = {"logs": list(map(str, logs)), "out": str(out / "parquet")}
    duckdb.execute("copy (from read_csv($logs)) to $out (format parquet, per_thread_output)", paths)


def with_pandas(logs: list[Path], out: Path) -> None:
    """Convert each log to Parquet with pandas."""
    import pandas

    for number, log in enumerate(logs):
        pandas.read_csv(log).to_parquet(out / f"{number}.parquet")


def with_batterydf(logs: list[Path], out: Path) -> None:
    """Read each log as a DataFrame with batterydf."""
    import bdf

    for log in logs:
        bdf.read(log)


def with_pyprobe(logs: list[Path], out: Path) -> None:
    """Convert each log to PyProBE's Parquet, from which all its analysis starts."""
    import polars
    import pyprobe
    from pyprobe.cyclers.column_maps import CastAndRenameMap

    columns = [
        CastAndRenameMap("Time [s]", "test_time_second", polars.Float64),
        CastAndRenameMap("Voltage [V]", "voltage_volt", polars.Float64),
        CastAndRenameMap("Current [A]", "current_ampere", polars.Float64),
        CastAndRenameMap("Step", "cycle_count", polars.UInt64),
        CastAndRenameMap("Temperature [C]", "ambient_temperature_celsius", polars.Float64),
    ]
    for number, log in enumerate(logs):
        pyprobe.process_cycler_data("generic", str(log), str(out / f"{number}.parquet"), column_importers=columns)


def with_cellpy(logs: list[Path], out: Path) -> None:
    """Read each log with cellpy, without a summary. Other columns stand in for the date and row number."""
    import cellpy

    instrument = out / "instrument.yml"
    instrument.write_text(CELLPY_INSTRUMENT)
    for log in logs:
        cellpy.get(log, instrument="custom", instrument_file=instrument, auto_summary=False)


TOOLS = {
    "DuckDB": with_duckdb,
    "pandas": with_pandas,
    "batterydf": with_batterydf,
    "PyProBE": with_pyprobe,
    "cellpy": with_cellpy,
}

if __name__ == "__main__":
    tool, inbox, out = sys.argv[1:]
    Path(out).mkdir()
    TOOLS[tool](sorted(Path(inbox).glob("*/*.csv")), Path(out))
