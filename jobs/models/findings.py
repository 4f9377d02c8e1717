"""Findings about models and forecasts. They describe the present, so each run replaces those of its kind."""

import pyarrow as pa
import pyarrow.compute as pc

from jobs.lake import Writer
from schemas.tables.ingest import QUALITY_FINDINGS

FADE_ACTIONS = {
    "model_not_trained": "Add cells or cycles to the inbox.",
    "model_damaged": "Nothing, unless it recurs: then check the disk that holds the models.",
    "model_not_promoted": "See `fadecast models show`, and `fadecast models promote` to overrule it.",
    "model_is_baseline": "See `fadecast models show`. More finished cells usually let the network win.",
    "model_drift": "Look for a change of protocol, lot or chamber, and record it in `cells.csv`.",
}


def replace_findings(writer: Writer, details: dict[str, str | None], actions: dict[str, str] = FADE_ACTIONS) -> None:
    """`details` and `actions` are by code. A detail of None clears the code."""
    others = writer.read(QUALITY_FINDINGS, where=~pc.field("code").isin(list(details)))
    rows = [
        {"run_id": writer.run["run_id"], "code": code, "severity": "warning", "detail": text, "action": actions[code]}
        for code, text in details.items()
        if text
    ]
    if rows or others.num_rows < writer.reader(QUALITY_FINDINGS).rows:
        writer.replace(QUALITY_FINDINGS, pa.concat_tables([others, QUALITY_FINDINGS.from_rows(rows)]))
