"""Findings about models and forecasts. They describe the present, so each run replaces those of its kind."""

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import Writer
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS


def replace_findings(writer: Writer, details: dict[str, str | None], actions: dict[str, str]) -> None:
    """`details` and `actions` are by code. A detail of None clears the code."""
    others = writer.read(QUALITY_FINDINGS, where=~pc.field("code").isin(list(details)))
    rows = [
        {"run_id": writer.run["run_id"], "code": code, "severity": "warning", "detail": text, "action": actions[code]}
        for code, text in details.items()
        if text
    ]
    if rows or others.num_rows < writer.reader(QUALITY_FINDINGS).rows:
        writer.replace(QUALITY_FINDINGS, pa.concat_tables([others, QUALITY_FINDINGS.from_rows(rows)]))
