"""BioLogic's `.mpr` files, read with galvani."""

import io
import struct

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.findings import RefusalError, TemporaryRefusalError
from fadecast.jobs.ingest.parse.sheets.binary import clock_column
from fadecast.schemas.arrays import Array

DATA_MODULE = b"VMP data  "
# The data module opens with the number of rows (4 bytes) and of columns (1 byte). The columns' ids follow.
COLUMN_IDS_OFFSET = 5
# Nearly every column that EC-Lab has added over the years is a 32-bit float.
USUAL_COLUMN_BYTES = 4


def read_biologic(content: bytes) -> pa.Table:
    """Return the file's columns under EC-Lab's names, with a clock if the file says when the test began."""
    try:
        from galvani.BioLogic import MPRfile
    except ImportError:
        raise TemporaryRefusalError(
            "It is a BioLogic .mpr file, whose reader is under the GPL and so is not installed by default. "
            "Run `pip install 'fadecast[biologic]'`, or export it as text (.mpt)."
        ) from None
    try:
        file = MPRfile(io.BytesIO(content))
    except NotImplementedError:  # The file has a column that is newer than galvani.
        return pa.table(_as_columns(_records_without_unknown_columns(content)))
    columns = _as_columns(file.data)
    if began := getattr(file, "timestamp", None):  # A file that is still being written has none.
        columns["Date Time"] = clock_column(began, columns["time/s"])
    return pa.table(columns)


def _as_columns(records: Array) -> dict[str, Array]:
    """Return the fields of a record array as separate arrays."""
    return {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}


def _records_without_unknown_columns(content: bytes) -> Array:
    """Return the file's records with only the columns that galvani knows.

    The bytes to skip for the other columns are worked out from the size of a record. Refuse the file if they cannot be.
    """
    from galvani import BioLogic

    stream = io.BytesIO(content)
    stream.seek(len(BioLogic.MPR_MAGIC))
    module = next(module for module in BioLogic.read_VMP_modules(stream) if module["shortname"] == DATA_MODULE)
    column_ids, records = _split_data_module(module["data"], module["version"])

    known_ids: list[int] = []
    unknown_offsets: list[int] = []  # Where each unknown column would lie in a record of the known ones alone.
    for column_id in column_ids:
        if column_id in BioLogic.VMPdata_colID_dtype_map or column_id in BioLogic.VMPdata_colID_flag_map:
            known_ids.append(column_id)
        else:
            unknown_offsets.append(BioLogic.VMPdata_dtype_from_colIDs(known_ids)[0].itemsize)
    known_type = BioLogic.VMPdata_dtype_from_colIDs(known_ids)[0]
    spare_bytes = records.shape[1] - known_type.itemsize
    if len(set(unknown_offsets)) == 1:
        skipped = np.full(spare_bytes, unknown_offsets[0])
    elif spare_bytes == USUAL_COLUMN_BYTES * len(unknown_offsets):
        skipped = np.repeat(unknown_offsets, USUAL_COLUMN_BYTES)
    else:
        raise RefusalError(
            "It is a BioLogic file with columns that are newer than its reader. Export it as text (.mpt)."
        )
    is_known_byte = np.insert(np.ones(known_type.itemsize, bool), skipped, False)
    return np.frombuffer(records[:, is_known_byte].tobytes(), known_type)


def _split_data_module(data: bytes, version: int) -> tuple[list[int], Array]:
    """Return the ids of a data module's columns, and its records as a matrix of bytes with a row for each."""
    row_count, column_count = struct.unpack_from("<IB", data)
    # The type of the column ids, and the byte at which the records start, depend on the module's version.
    if version == 3:
        id_type, records_offset = "<u2", 406
    elif version >= 2:
        id_type, records_offset = "<u2", 405
    elif data[COLUMN_IDS_OFFSET]:
        id_type, records_offset = "u1", 100
    else:  # From EC-Lab 11.50 on.
        id_type, records_offset = ">u2", 1007
    column_ids = np.frombuffer(data, id_type, column_count, COLUMN_IDS_OFFSET).tolist()
    return column_ids, np.frombuffer(data, np.uint8, offset=records_offset).reshape(row_count, -1)
