"""Makes a batch part of the lake."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.declarations import record_changes
from fadecast.jobs.ingest.lookalikes import CODES, lookalikes
from fadecast.jobs.ingest.outcomes import REFUSAL_CODE
from fadecast.jobs.ingest.store import BULK_TABLES
from fadecast.jobs.lake import Writer
from fadecast.schemas.logs import Finding
from fadecast.schemas.tables.ingest import CELLS, FILES, QUALITY_FINDINGS
from fadecast.schemas.tables.sources import DECLARED_CELLS, SOURCES


def commit(batch: Batch, writer: Writer) -> None:
    for table in BULK_TABLES:
        writer.commit(table, batch.added[table], batch.removed[table])
    if batch.touched:
        record_changes(writer, batch.cells)
        writer.replace(SOURCES, SOURCES.from_rows(map(vars, batch.all_sources)))
        writer.replace(CELLS, cells_table(batch))
    if batch.declared != writer.rows(DECLARED_CELLS):
        writer.replace(DECLARED_CELLS, DECLARED_CELLS.from_rows(batch.declared))
    writer.replace(FILES, files_table(batch, writer.run["run_id"]))
    _replace_findings(batch, writer, findings_of(batch), batch.touched)


def files_table(batch: Batch, run_id: str | None) -> pa.Table:
    return FILES.from_rows(
        row | {"run_id": run_id} if path in batch.outcomes else row for path, row in sorted(batch.files.items())
    )


def cells_table(batch: Batch) -> pa.Table:
    return CELLS.from_rows(batch.cells[cell] for cell in sorted(batch.cells))


def findings_of(batch: Batch) -> list[Finding]:
    of_files = [finding for outcome in batch.outcomes.values() for finding in outcome.findings]
    return [*of_files, *batch.cell_findings, *lookalikes(batch)]


def findings_table(findings: Iterable[Finding], run_id: str) -> pa.Table:
    return QUALITY_FINDINGS.from_rows(vars(finding) | {"run_id": run_id} for finding in findings)


def _replace_findings(batch: Batch, writer: Writer, new: list[Finding], rebuilt_cells: set[str]) -> None:
    """Replaces the findings of the files that were read and the cells that were rebuilt."""
    code = pc.field("code")
    of_cell = pc.starts_with(code, "cell_")
    replaced = [path for path, outcome in batch.outcomes.items() if outcome.sources is not None]
    replaced += batch.dropped_paths
    outdated = (
        (of_cell & _among("cell_id", rebuilt_cells))
        | (~of_cell & _among("path", replaced))
        | _among("code", CODES)
        | ((code == REFUSAL_CODE) & _among("path", batch.outcomes))
    )
    writer.replace_findings(outdated, map(vars, new))


def _among(column: str, values: Iterable[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(list(values), pa.string()))
