"""Gathers everything that one run's report says."""

import json
from datetime import date
from typing import Any

from fadecast.jobs.decisions import decide
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.report.anomalies import anomaly_rows
from fadecast.jobs.report.cells import PAGE_COLUMNS, cell_rows, page_values
from fadecast.jobs.report.curves import MOST_CELLS_IN_DETAIL, cell_curves
from fadecast.jobs.report.source import ReportSource
from fadecast.jobs.report.today import WatchList, watch_lists
from fadecast.jobs.report.trust import judge_trust
from fadecast.schemas.settings.life import LifeSettings

MONTHS_SHOWN = 12

MONTHS = "select month, sum(probability) as cells from eol_by_month where run_id = $run_id group by month"
MODELS = """
    select * replace (coalesce(model_name, 'fade') as model_name) from models
    where model_version = $version or (model_name = 'state' and is_current)
"""
SCORES = """
    select * replace (coalesce(model_name, 'fade') as model_name) from accuracy
    where cohort = 'all' and (source = 'realised' or list_contains($versions, model_version))
    order by source, measure desc, horizon_cycles, error
"""
# Those of the report's run, and those of the newest run that has any, which may have failed.
CHECKS = """
    select * from validation_results
    where run_id = $run_id or (not $is_past and run_id = (select arg_max(run_id, checked_at) from validation_results))
    order by list_position(['failed', 'held_back', 'accepted', 'warned', 'passed'], outcome), checked_at desc, name
"""
REFUSED = "select path, reason from files where status = 'refused' order by path"
# Refused files and anomalies have their own lists.
FINDINGS = """
    select severity, code, count(*) as count, mode(action) as action,
        min(coalesce(path || ': ', cell_id || ': ', '') || detail, 3) as examples
    from quality_findings
    where code <> 'state_anomaly' and (path is null or path not in (select path from files where status = 'refused'))
    group by severity, code order by list_position(['error', 'warning', 'info'], severity), code
"""


def gather(source: ReportSource, life: LifeSettings) -> dict[str, Any]:
    """The values that the template takes. Those under `data` go to the page's script."""
    cells, anomalies = cell_rows(source), anomaly_rows(source)
    lists = watch_lists(cells, anomalies, source.run_before, life)
    _flag(cells, lists, anomalies)
    cell_ids = [cell["cell_id"] for cell in cells]
    flagged_first = sorted(cells, key=lambda cell: ("anomaly" not in cell["flags"], not cell["flags"]))
    detailed_ids = [cell["cell_id"] for cell in flagged_first[:MOST_CELLS_IN_DETAIL]]
    group_life, comparisons = _groups(source, life)
    models = _models(source)
    return {
        "run": source.run,
        "is_past": source.is_past,
        "cells": cells,
        "is_simulated": any("simulated" in (cell["chemistry"] or "") for cell in cells),
        "watch_lists": lists,
        "months": _months(source),
        "anomalies": anomalies,
        "checks": source.rows(CHECKS, is_past=source.is_past),
        "refused": source.rows(REFUSED),
        "findings": source.rows(FINDINGS),
        "models": models,
        "trust": judge_trust(models.get("fade"), models.get("fade", {}).get("scores", [])),
        "data": {
            "columns": PAGE_COLUMNS,
            "cells": [page_values(cell) for cell in cells],
            "curves": cell_curves(source, cell_ids, detailed_ids),
            "detailed_ids": detailed_ids,
            "groups": group_life,
            "comparisons": comparisons,
            "anomalies": anomalies,
            "models": {name: {key: model[key] for key in ("scores", "loss")} for name, model in models.items()},
        },
    }


def _flag(cells: list[Row], lists: list[WatchList], anomalies: list[Row]) -> None:
    """Gives each cell the `flags` of the lists that it is on. An anomaly is listed once, but flags all its cells."""
    flagged = {watch_list.flag: {item.cell_id for item in watch_list.items} for watch_list in lists}
    flagged["anomaly"] = {cell_id for anomaly in anomalies if anomaly["is_new"] for cell_id in anomaly["cell_ids"]}
    for cell in cells:
        cell["flags"] = [flag for flag, cell_ids in flagged.items() if cell["cell_id"] in cell_ids]


def _groups(source: ReportSource, life: LifeSettings) -> tuple[list[Row], list[Row]]:
    """The rows of `group_life` and `group_comparisons`. Those tables hold one run, so another's are worked out anew."""
    tables = [source.table(f"from {name} where run_id = $run_id") for name in ("group_life", "group_comparisons")]
    if not tables[0].num_rows:
        statuses = source.table("from cell_status_history where run_id = $run_id")
        decisions = decide(statuses, source.table("from cells"), life)
        tables = [decisions["group_life"], decisions["group_comparisons"]]
    group_life, comparisons = (table.drop_columns(["run_id", "run_date"]).to_pylist() for table in tables)
    return group_life, comparisons


def _months(source: ReportSource) -> list[tuple[str, float]]:
    """How many lives are expected to end in each coming month, and then in all later ones."""
    expected = {row["month"]: row["cells"] for row in source.rows(MONTHS)}
    if not expected or source.run is None:
        return []
    first = 12 * source.run["run_date"].year + source.run["run_date"].month - 1
    months = [date(count // 12, count % 12 + 1, 1) for count in range(first, first + MONTHS_SHOWN)]
    later = sum(cells for month, cells in expected.items() if month > months[-1])
    return [*((f"{month:%b %Y}", expected.get(month, 0)) for month in months), ("Later", later)]


def _models(source: ReportSource) -> dict[str, Row]:
    """The run's fade model and the current state model, by name, each with its `scores` and its `loss` curve."""
    models = source.rows(MODELS, version=source.run["model_version"] if source.run else None)
    scores = source.rows(SCORES, versions=[model["model_version"] for model in models])
    for model in models:
        model["scores"] = [score for score in scores if score["model_name"] == model["model_name"]]
        model["loss"] = json.loads(model["loss_curve"] or "[]")
    return {model["model_name"]: model for model in sorted(models, key=lambda model: model["model_name"])}
