"""Gathers everything that one run's report says."""

import json
from dataclasses import asdict
from typing import Any

from fadecast.jobs.decisions import decide
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.jobs.report.anomaly_rows import anomaly_rows
from fadecast.jobs.report.cell_curves import MAX_CELLS_IN_DETAIL, cell_curves
from fadecast.jobs.report.cell_rows import PAGE_COLUMNS, cell_rows, script_values
from fadecast.jobs.report.channels import channels_coming_free
from fadecast.jobs.report.groups_section import group_rows, weibull_plots
from fadecast.jobs.report.report_source import ReportSource
from fadecast.jobs.report.trust import signals_gain_text, trust_in_model, trust_in_replay
from fadecast.jobs.report.use_section import use_section
from fadecast.jobs.report.watch_lists import WatchList, is_on_a_channel, watch_lists
from fadecast.schemas.ages import AGES
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables import decisions

RUN_STATUSES = "from cell_status_history where run_id = $run_id order by cell_id"
MODELS = """
    select * replace (coalesce(model_name, 'fade') as model_name) from models
    where model_version = $version or (model_name = 'state' and is_current and not $is_past)
"""
SCORES = """
    select * replace (coalesce(model_name, 'fade') as model_name) from accuracy
    where cohort = 'all' and (source = 'realised' or list_contains($versions, model_version))
    order by source, measure desc, horizon_cycles, error
"""
# The checks of the report's run, and those of the newest run that has any, which may have failed.
CHECKS = """
    select * from validation_results
    where superseded is not true and (
        run_id = $run_id or (not $is_past and run_id = (select arg_max(run_id, checked_at) from validation_results))
    )
    order by list_position(['failed', 'held_back', 'accepted', 'warned', 'passed'], outcome), checked_at desc, name
"""
# An ignored file that was never opened is a lock file or the like, or was left out on purpose.
UNREAD_FILES = """
    select path, status, reason,
        (select min(action) from quality_findings q where q.path = f.path and severity = 'error') as action
    from files f where status = 'refused' or (status = 'ignored' and content_hash is not null)
    order by status desc, path
"""
# Refused files and anomalies have their own lists.
FINDINGS = """
    select severity, code, count(*) as count, mode(action) as action,
        min(coalesce(path || ': ', cell_id || ': ', '') || detail, 200) as examples
    from quality_findings
    where code <> 'state_anomaly' and (path is null or path not in (select path from files where status = 'refused'))
    group by severity, code order by list_position(['error', 'warning', 'info'], severity), code
"""


def template_values(source: ReportSource, life: LifeSettings) -> dict[str, Any]:
    """Return by name the values that the page's template takes. Those under `data` go to the page's script."""
    cells = cell_rows(source)
    anomalies = anomaly_rows(source)
    lists = watch_lists(cells, anomalies, source.run_before, life)
    _add_flags(cells, lists, anomalies)
    cell_ids = [cell["cell_id"] for cell in cells]
    flagged_first = sorted(cells, key=lambda cell: ("anomaly" not in cell["flags"], not cell["flags"]))
    detailed_ids = [cell["cell_id"] for cell in flagged_first[:MAX_CELLS_IN_DETAIL]]
    decided = _decision_rows(source, life)
    models = _model_rows(source)
    unread = source.rows(UNREAD_FILES)
    lives = read_lives(source.table(RUN_STATUSES), source.table("from cells"), life)
    test_kinds = {cell.cell_id: cell.test_kind for cell in lives}
    fade = models.get("fade")
    trust = trust_in_model(fade["method"], fade["scores"]) if fade else trust_in_replay(source.backtest)
    groups = group_rows(decided)
    use = use_section(source, decided, LifeModels(lives))
    return {
        "run": source.run,
        "is_past": source.is_past,
        "cells": cells,
        "is_simulated": any("simulated" in (cell["chemistry"] or "") for cell in cells),
        "watch_lists": lists,
        "free_channels": channels_coming_free(source, [cell for cell in cells if is_on_a_channel(cell, life)]),
        "use": use,
        "backtest": source.backtest,
        "anomalies": anomalies,
        "checks": source.rows(CHECKS, is_past=source.is_past),
        "unread": unread,
        "findings": source.rows(FINDINGS),
        "models": models,
        "trust": trust,
        "signals_gain": signals_gain_text(fade["method"], fade["scores"]) if fade else None,
        "data": {
            "columns": PAGE_COLUMNS,
            "unit_words": {unit: age.words for unit, age in AGES.items()},
            "cells": [script_values(cell | {"test_kind": test_kinds[cell["cell_id"]]}) for cell in cells],
            "lab_labels": _lab_labels(lives),
            "curves": cell_curves(source, cell_ids, detailed_ids),
            "detailed_ids": detailed_ids,
            "groups": groups,
            "weibull": {group_by: asdict(plots) for group_by, plots in weibull_plots(groups, lives).items()},
            "comparisons": decided["group_comparisons"],
            "projections": [asdict(chart) for chart in use.projections],
            "effects": [asdict(chart) for chart in use.effects],
            "warning": trust.warning,
            "anomalies": anomalies,
            "models": {name: {key: model[key] for key in ("scores", "loss")} for name, model in models.items()},
        },
    }


def _lab_labels(lives: list[CellLife]) -> dict[str, dict[str, str | None]]:
    """Return each cell's value of the labels that `life.factors` names, by label and then by cell."""
    labels = lives[0].factors.lab_labels if lives else ()
    return {label: {cell.cell_id: cell.declared.get(label) for cell in lives} for label in labels}


def _add_flags(cells: list[Row], lists: list[WatchList], anomalies: list[Row]) -> None:
    """Add to each cell's row the key `flags`: the `flag` of each watch list that it is on.

    A new anomaly flags every cell that it struck, although its list names only one of them.
    """
    flagged = {watch_list.flag: {item.cell_id for item in watch_list.items} for watch_list in lists}
    flagged["anomaly"] = {cell_id for anomaly in anomalies if anomaly["is_new"] for cell_id in anomaly["cell_ids"]}
    for cell in cells:
        cell["flags"] = [flag for flag, cell_ids in flagged.items() if cell["cell_id"] in cell_ids]


def _decision_rows(source: ReportSource, life: LifeSettings) -> dict[str, list[Row]]:
    """Return by name the run's rows of each table of decisions.

    Those tables hold only the newest run, so a past run's rows are worked out again.
    """
    tables = {table.name: source.table(f"from {table.name} where run_id = $run_id") for table in decisions.TABLES}
    if not tables[decisions.GROUP_LIFE.name].num_rows:
        tables = decide(source.table(RUN_STATUSES), source.table("from cells"), life)
    names = [table.name for table in decisions.TABLES]
    return {name: tables[name].drop_columns(["run_id", "run_date"]).to_pylist() for name in names}


def _model_rows(source: ReportSource) -> dict[str, Row]:
    """Return the run's fade model and the current state model, by name, each with its `scores` and `loss` curve."""
    models = source.rows(MODELS, version=source.run["model_version"] if source.run else None, is_past=source.is_past)
    scores = source.rows(SCORES, versions=[model["model_version"] for model in models])
    for model in models:
        model["scores"] = [score for score in scores if score["model_name"] == model["model_name"]]
        model["loss"] = json.loads(model["loss_curve"] or "[]")
    return {model["model_name"]: model for model in sorted(models, key=lambda model: model["model_name"])}
