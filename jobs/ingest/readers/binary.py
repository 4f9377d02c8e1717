"""The cyclers' own binary files. A library opens each, and its columns get names that the readers know."""

import io
import re
import struct
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fadecast.jobs.ingest.readers import limits
from fadecast.schemas.frames import Array, Frame, concatenate
from fadecast.schemas.logs import RefusalError

# fastnda's names for what its counters and steps mean.
NEWARE_HEADERS = {"capacity_mAh": "Net capacity (mAh)", "total_time_s": "Total Time (s)", "index": "DataPoint"}
ARBIN_TEMPERATURE = 1  # Its `Data_Type` among the auxiliary inputs.
MATLAB_HEADER_BYTES, MATLAB_COMPRESSED = 128, 15
NASA_COLUMNS = ("Time", "Voltage_measured", "Current_measured", "Temperature_measured")
NASA_RANDOMISED = {"time": "Time", "voltage": "Voltage_measured", "current": "Current_measured", "temperature": "Temp"}


def parquet(content: bytes) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(content))
    limits.require_columns(file.metadata.num_columns)
    limits.require_size(file.metadata.num_rows * file.metadata.num_columns * 8, unpacked=True)
    table = file.read(use_threads=False)
    table.validate(full=True)
    return table


def neware(content: bytes) -> pa.Table:
    import fastnda

    with _on_disk(content, ".nda" if content.startswith(b"NEWARE") else ".ndax") as path:
        table = fastnda.read(path).to_arrow()
        barcode = re.search(r"'barcode': '([^']+)'", repr(fastnda.read_metadata(path)), re.IGNORECASE)
    table = table.rename_columns([NEWARE_HEADERS.get(name, name) for name in table.column_names])
    return table.append_column("Barcode", pa.repeat(barcode[1], len(table))) if barcode else table


def biologic(content: bytes) -> pa.Table:
    try:
        from galvani.BioLogic import MPRfile
    except ImportError:
        raise RefusalError(
            "It is a BioLogic .mpr file, whose reader is under the GPL and so is not installed by default. "
            "Run `pip install 'fadecast[biologic]'`, or export it as text (.mpt)."
        ) from None
    file = MPRfile(io.BytesIO(content))
    columns = {name: np.ascontiguousarray(file.data[name]) for name in file.data.dtype.names}
    if began := getattr(file, "timestamp", None):  # A file that is still being written has none.
        columns["Date Time"] = _clock(began, columns["time/s"])
    return pa.table(columns)


def arbin(content: bytes) -> pa.Table:
    from access_parser import AccessParser

    with _on_disk(content, ".res") as path:
        database = AccessParser(str(path))
    if "Channel_Normal_Table" not in database.catalog:
        raise RefusalError("It is an Access database, but none of Arbin's. Export its table as CSV.")
    log, tests = database.parse_table("Channel_Normal_Table"), database.parse_table("Global_Table")
    inputs = database.parse_table("Auxiliary_Table") if "Auxiliary_Table" in database.catalog else {}
    columns = {name: list(values) for name, values in log.items()}
    channels = dict(zip(tests["Test_ID"], tests["Channel_Index"], strict=True))
    columns["Channel"] = [channels.get(test) for test in log["Test_ID"]]
    sensors: dict[int, dict[tuple[int, int], float]] = {}
    fields = (inputs.get(name, ()) for name in ("Data_Type", "Auxiliary_Index", "Test_ID", "Data_Point", "X"))
    for kind, sensor, test, point, value in zip(*fields, strict=True):
        if kind == ARBIN_TEMPERATURE:
            sensors.setdefault(sensor, {})[test, point] = value
    for sensor, values in sorted(sensors.items()):
        rows = zip(log["Test_ID"], log["Data_Point"], strict=True)
        columns[f"Aux_Temperature_{sensor + 1}(C)"] = [values.get(row) for row in rows]
    return pa.table(columns).sort_by([("Test_ID", "ascending"), ("Data_Point", "ascending")])


def matlab(content: bytes) -> pa.Table:
    """Reads NASA's structures of tests, or else columns of one length, loose or in a single structure."""
    from scipy.io import loadmat

    _require_bounded_variables(content)
    loaded = loadmat(io.BytesIO(content), simplify_cells=True)
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    structures = {name: value for name, value in variables.items() if isinstance(value, dict)}
    cells = {name: tests for name, value in structures.items() if (tests := list(_nasa_tests(value)))}
    if cells:
        tables = [pa.table(concatenate(tests)) for tests in cells.values()]
        named = [t.append_column("cell_id", pa.repeat(name, len(t))) for name, t in zip(cells, tables, strict=True)]
        return tables[0] if len(cells) == 1 else pa.concat_tables(named)
    fields = next(iter(structures.values())) if len(structures) == 1 else variables
    vectors = {name: v for name, v in fields.items() if isinstance(v, np.ndarray) and v.ndim == 1 and len(v) > 1}
    if len({len(values) for values in vectors.values()}) != 1:
        raise RefusalError(
            "It is a MATLAB file with neither NASA's layout nor columns of one length. Export it as CSV."
        )
    return pa.table(vectors)


def _nasa_tests(cell: Mapping[str, Any]) -> Iterator[Frame]:
    """The charges and discharges of the ageing data set, or the steps of the randomised one."""
    first_began = None
    for test in _structures(cell.get("cycle")):
        if test.get("type") in ("charge", "discharge") and np.size(test["data"]["Time"]):
            rows = {name: np.atleast_1d(test["data"][name]).astype(float) for name in NASA_COLUMNS}
            year, month, day, hour, minute, second = map(float, test["time"])
            midnight = datetime(int(year), int(month), int(day))  # noqa: DTZ001 - the lab's own clock.
            began = midnight + timedelta(hours=hour, minutes=minute, seconds=second)
            first_began = first_began or began
            test_time = rows["Time"] + (began - first_began).total_seconds()
            yield rows | {"Time": test_time, "Step time": rows["Time"], "Date Time": _clock(began, rows["Time"])}
    for step in _structures(cell.get("step")):
        if NASA_RANDOMISED.keys() <= step.keys():
            yield {known: np.atleast_1d(step[own]).astype(float) for own, known in NASA_RANDOMISED.items()}


def _structures(value: object) -> list[dict[str, Any]]:
    """SciPy gives an array of structures as a list, and one alone as itself."""
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def _require_bounded_variables(content: bytes) -> None:
    """Measures what the variables unpack to, since SciPy holds them whole."""
    layout = "<II" if content[MATLAB_HEADER_BYTES - 2 : MATLAB_HEADER_BYTES] == b"IM" else ">II"
    place, unpacked = MATLAB_HEADER_BYTES, 0
    while place + 8 <= len(content):
        kind, size = struct.unpack_from(layout, content, place)
        packed, stream = content[place + 8 : place + 8 + size], zlib.decompressobj()
        while kind == MATLAB_COMPRESSED and packed and not stream.eof:
            unpacked += len(stream.decompress(packed, 64 * limits.MIB))
            limits.require_size(unpacked, unpacked=True)
            packed = stream.unconsumed_tail
        place += 8 + size


def _clock(began: datetime, seconds: Array) -> Array:
    return np.asarray(np.datetime64(began, "us") + (seconds * 1e6).astype("timedelta64[us]"))


@contextmanager
def _on_disk(content: bytes, suffix: str) -> Iterator[Path]:
    """For a library that opens only paths."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"log{suffix}")
        path.write_bytes(content)
        yield path
