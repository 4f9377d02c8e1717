"""Reads `cells.csv`, in which the lab declares what it knows about its cells."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.declaration import ChannelPeriod, Declaration, Removal
from fadecast.jobs.ingest.findings import Diagnostics, RefusalError
from fadecast.jobs.ingest.parse.headers.unused import findings_for_unused
from fadecast.jobs.ingest.parse.parse import parse
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.jobs.ingest.parse.values.labels import decode_labels
from fadecast.jobs.ingest.quantities import DECLARED_PREFIX, EXTRA_PREFIX
from fadecast.schemas.rules import NOT_CELLS
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.settings.use import column_key


@dataclass(frozen=True)
class CellSheet:
    """The parsed content of a `cells.csv`.

    Among a declaration's values, `Removal.REMOVE` removes an earlier value or `channel`.
    """

    declarations: tuple[Declaration, ...]
    headers: Mapping[str, str]
    diagnostics: Diagnostics


def parse_cell_sheet(content: bytes | pa.Table, settings: IngestSettings, factors: Collection[str] = ()) -> CellSheet:
    """Return a declaration for each row that names a cell. A value that makes no sense is left out and reported.

    Custom columns are kept, and reported as unused unless `factors` names them.
    """
    (table,) = parse(content, settings, kinds=(TableKind.CELLS,))
    if table.date_order.swap_s:
        raise RefusalError(
            "Its dates can be read day first or month first. Write them as 2024-05-14, or set `ingest.date_order`."
        )
    names = decode_labels(table.labels["cell_id"], table.columns["cell_id"])
    is_summary = np.array([bool(NOT_CELLS.fullmatch(name)) for name in names], bool)
    table = table.with_columns({"cell_id": names}).reject_rows(
        {"cell_id_missing": names == "", "not_a_cell": is_summary}
    )
    if table.diagnostics.rejected and not table.rows:
        raise RefusalError(f"None of its rows names a cell, such as {table.diagnostics.rejected[0].raw_text[:80]!r}.")
    columns = {
        name.removeprefix(DECLARED_PREFIX): values.tolist()
        for name, values in table.columns.items()
        if name.startswith(DECLARED_PREFIX) or name in ("cell_id", "from", "until")
    }
    headers = [name.removeprefix(EXTRA_PREFIX) for name in columns if name.startswith(EXTRA_PREFIX)]
    unused = [header for header in headers if column_key(header) not in map(column_key, factors)]
    table = table.with_findings(*findings_for_unused(unused, table))
    rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return CellSheet(tuple(map(_declaration, rows)), table.headers, table.diagnostics)


def _declaration(row: dict[str, Any]) -> Declaration:
    """Return one row of `cells.csv` as a `Declaration`, without its empty fields."""
    values = {name: value for name, value in row.items() if value != "" and value == value}  # NaN is not itself.
    cell_id = values.pop("cell_id")
    start_unix_s = values.pop("from", -math.inf)
    end_unix_s = values.pop("until", math.inf)
    if values.get("channel", Removal.REMOVE) is Removal.REMOVE:
        return Declaration(cell_id, values)
    channel = values.pop("channel")
    return Declaration(cell_id, values, ChannelPeriod(channel, start_unix_s, end_unix_s))
