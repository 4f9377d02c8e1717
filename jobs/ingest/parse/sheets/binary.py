"""Parquet, Neware, Arbin and MATLAB files. A library opens each, and its columns get names that `headers` knows."""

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

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import RefusalError
from fadecast.jobs.ingest.frames import concatenate
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.units import MICROSECONDS_PER_SECOND

BYTES_PER_VALUE = 8
# fastnda's names for columns whose meaning those names leave open.
NEWARE_HEADERS = {"capacity_mAh": "Net capacity (mAh)", "total_time_s": "Total Time (s)", "index": "DataPoint"}
ARBIN_TEMPERATURE_TYPE = 1  # The `Data_Type` of a thermocouple among the auxiliary inputs.
MATLAB_HEADER_BYTES = 128
MATLAB_TAG_BYTES = 8  # Each variable opens with its type and its size.
MATLAB_COMPRESSED_TYPE = 15
NASA_COLUMNS = ("Time", "Voltage_measured", "Current_measured", "Temperature_measured")
NASA_RANDOMISED = {"time": "Time", "voltage": "Voltage_measured", "current": "Current_measured", "temperature": "Temp"}


def read_parquet(content: bytes) -> pa.Table:
    """Return a Parquet file's table, unless it would unpack to more than the limit."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    limits.require_columns(file.metadata.num_columns)
    limits.require_size(file.metadata.num_rows * file.metadata.num_columns * BYTES_PER_VALUE, unpacked=True)
    table = file.read(use_threads=False)
    table.validate(full=True)
    return table


def read_neware(content: bytes) -> pa.Table:
    """Return the records of a Neware `.nda` or `.ndax` file, with the cell's barcode if it has one."""
    import fastnda

    with _temporary_copy(content, ".nda" if content.startswith(b"NEWARE") else ".ndax") as path:
        table = fastnda.read(path).to_arrow()
        barcode = re.search(r"'barcode': '([^']+)'", repr(fastnda.read_metadata(path)), re.IGNORECASE)
    table = table.rename_columns([NEWARE_HEADERS.get(name, name) for name in table.column_names])
    return table.append_column("Barcode", pa.repeat(barcode[1], len(table))) if barcode else table


def read_arbin(content: bytes) -> pa.Table:
    """Return the samples of an Arbin `.res` file, which is an Access database, with their channel and temperatures."""
    from access_parser import AccessParser

    with _temporary_copy(content, ".res") as path:
        database = AccessParser(str(path))
    if len(content) % database.page_size:
        raise EOFError("it ends in the middle of a page")
    if "Channel_Normal_Table" not in database.catalog:
        raise RefusalError("It is an Access database, but none of Arbin's. Export its table as CSV.")
    columns = _whole_access_table(database, "Channel_Normal_Table")
    tests = _whole_access_table(database, "Global_Table")
    channel_of_test = dict(zip(tests["Test_ID"], tests["Channel_Index"], strict=True))
    columns["Channel"] = [channel_of_test.get(test) for test in columns["Test_ID"]]
    if "Auxiliary_Table" in database.catalog:
        samples = list(zip(columns["Test_ID"], columns["Data_Point"], strict=True))
        columns |= _arbin_temperatures(_whole_access_table(database, "Auxiliary_Table"), samples)
    return pa.table(columns).sort_by([("Test_ID", "ascending"), ("Data_Point", "ascending")])


def _whole_access_table(database: Any, name: str) -> dict[str, list[Any]]:
    """Return the columns of a table. Raise if it has fewer rows than it says, as in a file that is cut short."""
    table = database.get_table(name)
    if table is None:
        raise EOFError(f"its table {name} is missing")
    columns = {column: list(values) for column, values in table.parse().items()}
    found = max(map(len, columns.values()), default=0)
    expected = table.table_header.number_of_rows
    if found < expected:
        raise EOFError(f"it holds {found:,} of its {expected:,} rows")
    return columns


def _arbin_temperatures(inputs: Mapping[str, list[Any]], samples: list[tuple[int, int]]) -> dict[str, list[Any]]:
    """Return a column for each thermocouple among the auxiliary inputs. `samples` are pairs of test and data point."""
    readings: dict[int, dict[tuple[int, int], float]] = {}
    fields = (inputs.get(name, ()) for name in ("Data_Type", "Auxiliary_Index", "Test_ID", "Data_Point", "X"))
    for data_type, sensor, test, point, value in zip(*fields, strict=True):
        if data_type == ARBIN_TEMPERATURE_TYPE:
            readings.setdefault(sensor, {})[test, point] = value
    return {
        f"Aux_Temperature_{sensor + 1}(C)": [values.get(sample) for sample in samples]
        for sensor, values in sorted(readings.items())
    }


def read_matlab(content: bytes) -> pa.Table:
    """Return the tests in one of NASA's structures, or else the file's vectors, if they have one length."""
    from scipy.io import loadmat

    _require_bounded_variables(content)
    loaded = loadmat(io.BytesIO(content), simplify_cells=True)
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    structures = {name: value for name, value in variables.items() if isinstance(value, dict)}
    tests_by_cell = {name: list(_nasa_tests(structure)) for name, structure in structures.items()}
    tables = {name: pa.table(concatenate(tests)) for name, tests in tests_by_cell.items() if tests}
    if len(tables) == 1:
        return next(iter(tables.values()))
    if tables:
        named = (table.append_column("cell_id", pa.repeat(name, len(table))) for name, table in tables.items())
        return pa.concat_tables(named)
    fields = next(iter(structures.values())) if len(structures) == 1 else variables
    vectors = {name: value for name, value in fields.items() if _is_vector(value)}
    if len({len(values) for values in vectors.values()}) != 1:
        raise RefusalError(
            "It is a MATLAB file with neither NASA's layout nor columns of one length. Export it as CSV."
        )
    return pa.table(vectors)


def _is_vector(value: object) -> bool:
    """Return whether a MATLAB variable could be a column."""
    return isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > 1


def _nasa_tests(cell: Mapping[str, Any]) -> Iterator[Frame]:
    """Yield the charges and discharges of NASA's ageing data set, or the steps of its randomised one."""
    first_began = None
    for test in _as_structures(cell.get("cycle")):
        if test.get("type") in ("charge", "discharge") and np.size(test["data"]["Time"]):
            rows = {name: np.atleast_1d(test["data"][name]).astype(float) for name in NASA_COLUMNS}
            year, month, day, hour, minute, second = map(float, test["time"])
            midnight = datetime(int(year), int(month), int(day))  # noqa: DTZ001 - the lab's own clock.
            began = midnight + timedelta(hours=hour, minutes=minute, seconds=second)
            first_began = first_began or began
            step_time = rows["Time"]
            test_time = step_time + (began - first_began).total_seconds()
            yield rows | {"Time": test_time, "Step time": step_time, "Date Time": clock_column(began, step_time)}
    for step in _as_structures(cell.get("step")):
        if NASA_RANDOMISED.keys() <= step.keys():
            yield {header: np.atleast_1d(step[name]).astype(float) for name, header in NASA_RANDOMISED.items()}


def _as_structures(value: object) -> list[dict[str, Any]]:
    """Return a MATLAB array of structures as a list. SciPy gives an array of one structure as that structure."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _require_bounded_variables(content: bytes) -> None:
    """Refuse a MATLAB file whose variables unpack to more than the limit, since SciPy would hold them whole."""
    is_little_endian = content[:MATLAB_HEADER_BYTES].endswith(b"IM")
    offset = MATLAB_HEADER_BYTES
    unpacked_bytes = 0
    while offset + MATLAB_TAG_BYTES <= len(content):
        data_type, size = struct.unpack_from("<II" if is_little_endian else ">II", content, offset)
        offset += MATLAB_TAG_BYTES
        packed = content[offset : offset + size]
        decompressor = zlib.decompressobj()
        while data_type == MATLAB_COMPRESSED_TYPE and packed and not decompressor.eof:
            unpacked_bytes += len(decompressor.decompress(packed, 64 * limits.MIB))
            limits.require_size(unpacked_bytes, unpacked=True)
            packed = decompressor.unconsumed_tail
        offset += size


def clock_column(began: datetime, seconds: Array) -> Array:
    """Return the timestamps that lie these numbers of seconds after `began`."""
    return np.asarray(np.datetime64(began, "us") + (seconds * MICROSECONDS_PER_SECOND).astype("timedelta64[us]"))


@contextmanager
def _temporary_copy(content: bytes, suffix: str) -> Iterator[Path]:
    """Put the bytes into a temporary file, for a library that opens only paths."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"log{suffix}")
        path.write_bytes(content)
        yield path
