"""Builds one cell's rows from what its files say. Nothing here depends on any other cell."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fadecast.jobs.ingest.cutting.basis import health_basis
from fadecast.jobs.ingest.cutting.cycles import cut_cycles
from fadecast.jobs.ingest.cutting.incremental import incremental_capacity
from fadecast.jobs.ingest.cutting.kinds import classify
from fadecast.jobs.ingest.cutting.plausibility import doubts, in_one_unit
from fadecast.jobs.ingest.cutting.reuse import reuse_reason
from fadecast.jobs.ingest.mending.curves import discharge_curves
from fadecast.jobs.ingest.mending.slips import without_leaps
from fadecast.jobs.ingest.stitching.merge import CAPACITY, DAYS, merge_tables, with_table
from fadecast.jobs.ingest.stitching.order import join_steps
from fadecast.schemas.frames import Array, Frame, is_null, length, repeated, take
from fadecast.schemas.logs import Finding, Source
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import CYCLES
from fadecast.schemas.tables.sources import DECLARED_FIELDS

# A cell may move, so these are taken from its latest row of cells.csv.
PLACE = ("cycler", "channel")
HASHED = [name for name in CYCLES.schema.names if name not in ("source_file", "cell_id")]


@dataclass(frozen=True)
class Cell:
    """A cell's row in `cells`, and its rows in `cycles`, `discharge_curves`, `incremental_capacity` and `sources`."""

    row: dict[str, Any] = field(default_factory=dict)
    cycles: Frame = field(default_factory=dict)
    curves: Frame = field(default_factory=dict)
    incremental_capacity: Frame = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def build_cell(
    cell_id: str,
    sources: Sequence[Source],
    summaries: Mapping[int, Frame],
    declarations: Sequence[Mapping[str, Any]],
    life: LifeSettings,
) -> Cell:
    """The cell that these files and rows of cells.csv describe. `summaries` has each source's steps or table rows."""
    declared, contradictions = _declared(declarations)
    newest_first = sorted(sources, key=lambda source: -source.end_s)
    for in_table in (json.loads(source.declared) for source in newest_first if source.declared):
        declared |= {name: value for name, value in in_table.items() if declared[name] is None}
    logs, tables = ([s for s in sources if s.is_log == is_log] for is_log in (True, False))
    cell = _from_logs(logs, summaries, declared["nominal_capacity_ah"]) if logs else Cell()
    if tables:
        cell = _with_tables(cell, tables, summaries, declared["nominal_capacity_ah"])
    cycles = cell.cycles
    row = declared | health_basis(cycles, declared, life) | {"reuse_reason": reuse_reason(cycles, cell.sources)}
    row |= {"cell_id": cell_id, "state": declared.get("state") or "active", "cycle_count": length(cycles)}
    if cycles:
        paths = np.array([source.path for source in cell.sources], object)
        cycles |= {"source_file": paths[cycles["source"].astype(int)], "coulombic_efficiency": _efficiency(cycles)}
    row["cycles_hash"] = _digest(cycles, cell.curves)
    for rows in filter(None, (cycles, cell.curves, cell.incremental_capacity)):
        rows["cell_id"] = repeated(cell_id, length(rows))
    findings = [*cell.findings, *contradictions, *_findings_of(row, cycles, cell.sources), *doubts(row, cycles)]
    return replace(cell, row=row, findings=[replace(finding, cell_id=cell_id) for finding in findings])


def _from_logs(logs: list[Source], steps: Mapping[int, Frame], nominal_ah: float | None) -> Cell:
    joined, findings = join_steps(logs, steps)
    cycles, discharges = cut_cycles(joined)
    if not cycles:
        return Cell(sources=logs, findings=findings)
    cycles, units = in_one_unit(cycles, nominal_ah)
    cycles["cycle"], leaps = without_leaps(cycles["cycle"], cycles[CAPACITY])
    cycles["kind"], causes = classify(cycles, nominal_ah)
    findings += units + leaps + _partial_findings(cycles, causes)
    if "cycler_cycle" in cycles and (restarts := int(np.sum(np.diff(cycles["cycler_cycle"]) < 0))):
        detail = "The cycler's count starts again; `cycle` runs on, and `cycler_cycle` keeps the cycler's number."
        findings.append(Finding("cell_cycles_renumbered", "info", detail, rows=restarts))
    return Cell(
        {}, cycles, discharge_curves(cycles, discharges), incremental_capacity(cycles, discharges), logs, findings
    )


def _with_tables(logged: Cell, tables: list[Source], summaries: Mapping[int, Frame], nominal_ah: float | None) -> Cell:
    """The cell with what its per-cycle tables add to its raw logs."""
    rows, tables, findings = merge_tables(tables, summaries)
    if DAYS in rows and (logged.cycles or any(DAYS not in summaries[table.source_id] for table in tables)):
        detail = "Some of its files count in days and others in cycles. It is taken for a cell in storage."
        action = "If it was cycled, give the table of its storage another cell id."
        findings.append(Finding("cell_days_and_cycles", "warning", detail, action))
        logged = Cell(sources=logged.sources)
    cycles, repeats = logged.cycles, np.zeros(0)
    if CAPACITY in rows:
        rows, units = in_one_unit(rows, nominal_ah)
        rows["cycle"], leaps = without_leaps(rows["cycle"], rows[CAPACITY])
        reported, partial = _reported_cycles(rows | {"source": rows["source"] + len(logged.sources)})
        cycles, repeats, disagreement = with_table(logged.cycles, reported)
        findings += units + leaps + disagreement + ([] if logged.cycles else partial)
    for place, count in Counter(repeats.astype(int) - len(logged.sources)).items():
        tables[place] = replace(tables[place], rows_kept=max(0, tables[place].rows_kept - count))
    curves = logged.curves or _reported_curves(rows)
    return Cell({}, cycles, curves, logged.incremental_capacity, logged.sources + tables, logged.findings + findings)


def _partial_findings(cycles: Frame, causes: Mapping[str, Array]) -> list[Finding]:
    findings = []
    for cause, partial in causes.items():
        if count := int(partial.sum()):
            first = cycles["cycle"][partial][0]
            detail = f"{count} discharge(s) {cause}, first in cycle {first:.0f}. They do not count as fade."
            findings.append(Finding("cell_partial_cycles", "info", detail, rows=count))
    return findings


def _reported_curves(rows: Frame) -> Frame:
    """The Q(V) curves of a per-cycle table that share the grid of its first."""
    if "curve_ah" not in rows:
        return {}
    known = take(rows, ~np.isnan(rows["curve_ah"][:, 0]))
    high, low = known["voltage_high_v"], known["voltage_low_v"]
    curves = {"cycle": known["cycle"], "voltage_high_v": high, "voltage_low_v": low, "capacity_ah": known["curve_ah"]}
    return take(curves, (high == high[:1]) & (low == low[:1])) if len(high) else {}


def _reported_cycles(rows: Frame) -> tuple[Frame, list[Finding]]:
    """The rows that have a capacity, each with its kind: the table's own word for it, if it gives one."""
    rows = take({name: values for name, values in rows.items() if values.ndim == 1}, ~np.isnan(rows[CAPACITY]))
    kinds, causes = classify(rows)
    if "kind" in rows:
        kinds = np.where(is_null(rows["kind"]) | (rows[CAPACITY] <= 0), kinds, rows["kind"])
        causes = {cause: partial & (kinds == "partial") for cause, partial in causes.items()}
    return rows | {"kind": kinds}, _partial_findings(rows, causes)


def _efficiency(cycles: Frame) -> Array:
    charged = cycles.get("charge_capacity_ah", np.zeros(length(cycles)))
    return np.asarray(cycles[CAPACITY] / np.where(charged > 0, charged, np.nan))


def _declared(declarations: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[Finding]]:
    """The values that cells.csv gives the cell, less those on which its rows contradict each other."""
    if len(declarations) == 1:
        return {name: declarations[0].get(name) for name in (*DECLARED_FIELDS, *PLACE)}, []
    stays = sorted(declarations, key=lambda row: row.get("from_unix_s") or 0)
    declared = {name: stays[-1].get(name) if stays else None for name in PLACE}
    findings = []
    for name in (name for name in DECLARED_FIELDS if name not in PLACE):
        values = sorted({row[name] for row in declarations if row.get(name) is not None})
        declared[name] = values[0] if len(values) == 1 else None
        if len(values) > 1:
            detail = f"cells.csv gives its `{name}` as both {values[0]} and {values[1]}; neither is used."
            findings.append(Finding("cell_declared_twice", "warning", detail, "Keep one of them."))
    return declared, findings


def _findings_of(row: Mapping[str, Any], cycles: Frame, sources: Sequence[Source]) -> list[Finding]:
    conflicts = sorted({source.conflict for source in sources if source.conflict})
    action = "Give each cell its own folder or id, or remove the wrong file with `fadecast forget`."
    findings = [Finding("cell_files_contradict", "error", conflict, action) for conflict in conflicts]
    if row["reuse_reason"]:
        action = "Check whether the cell was changed. It has no forecast until then."
        findings.append(Finding("cell_reused", "warning", row["reuse_reason"], action))
    if cycles and row["soh_basis_reason"]:
        has_only_begun = length(cycles) == 1 and cycles["kind"][0] == "partial"
        if row["soh_basis"] == "none" and not has_only_begun:
            action = "Check its nominal capacity in cells.csv, and that some of its discharges are full-depth."
            findings.append(Finding("cell_soh_basis", "warning", row["soh_basis_reason"], action))
        else:
            findings.append(Finding("cell_soh_basis", "info", row["soh_basis_reason"]))
    if row["nominal_basis"] == "early_capacity":
        detail = (
            f"It has no nominal capacity, so SOH is against its early capacity, {row['nominal_capacity_ah']:.4g} Ah."
        )
        findings.append(Finding("cell_no_nominal", "info", detail, "Give its `nominal_capacity_ah` in cells.csv."))
    return findings


def _digest(cycles: Frame, curves: Frame) -> str:
    """A hash of the rows. A column of nulls counts as absent, as it is in a cell that was built on its own."""
    digest = hashlib.sha256(np.ascontiguousarray(curves.get("capacity_ah", ())).data)
    for name in (name for name in HASHED if name in cycles):
        if cycles[name].dtype == object:
            content = "\n".join(filter(None, cycles[name])).encode()
        else:
            missing = np.isnan(cycles[name])
            content = b"" if missing.all() else np.where(missing, -1.0, cycles[name]).tobytes()
        digest.update(name.encode() + content if content else b"")
    return digest.hexdigest()[:32]
