"""Takes one chunk through `parse` and `repair`. A chunk is a whole file, or some of its rows under its header."""

from dataclasses import dataclass, replace

import pyarrow as pa

from fadecast.jobs.ingest.findings import Diagnostics, Finding
from fadecast.jobs.ingest.parse.parse import parse
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.repair.ownership import FileContext
from fadecast.jobs.ingest.repair.repair import RepairedFile, find_thousands_mark, repair
from fadecast.schemas.settings.ingest import IngestSettings


@dataclass(frozen=True)
class ChunkReading:
    """The result of parsing and repairing one chunk."""

    repaired: RepairedFile
    first_table: RawTable
    """As it was parsed. It knows the file's headers, and the line of each row."""


def read_chunk(
    content: bytes | pa.Table, context: FileContext, settings: IngestSettings, tolerate_bad_rows: bool = False
) -> ChunkReading:
    """Parse and repair the content. Raise `RefusalError` if it cannot be trusted."""
    tables = parse(content, settings)
    number = find_thousands_mark(tables, context)
    if number is None:
        return ChunkReading(repair(tables, context, tolerate_bad_rows), tables[0])
    tables = parse(content, settings.model_copy(update={"decimal_mark": "comma" if "." in number else "point"}))
    repaired = repair(tables, context, tolerate_bad_rows)
    finding = Finding.info(
        "thousands_mark", f"The mark in {number} separates thousands, as the nominal capacity shows."
    )
    diagnostics = Diagnostics.total([repaired.diagnostics, Diagnostics((finding,))])
    return ChunkReading(replace(repaired, diagnostics=diagnostics, uses_nominal=True), tables[0])
