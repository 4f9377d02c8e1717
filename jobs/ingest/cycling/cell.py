"""Builds one cell's rows from what its files say. Nothing here depends on any other cell."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jobs.ingest.cycling.basis import health_basis, reuse_reason
from jobs.ingest.cycling.cycles import cut_cycles, discharge_curves
from jobs.ingest.cycling.kinds import classify
from jobs.ingest.cycling.merge import CAPACITY, merge_tables, with_table
from jobs.ingest.cycling.order import join_steps
from jobs.ingest.cycling.slips import without_leaps
from schemas.frames import Array, Frame, concatenate, is_null, length, repeated, take
from schemas.logs import Finding, Source
from schemas.settings.life import LifeSettings
from schemas.tables.ingest import CYCLES
from schemas.tables.sources import DECLARED_FIELDS


@dataclass(frozen=True)
class Cell:
    row: dict[str, Any]
    cycles: Frame
    curves: Frame
    incremental_capacity: Frame
    sources: list[Source]
    findings: list[Finding]


def build_cell(
    cell_id: str,
    sources: Sequence[Source],
    summaries: Mapping[int, Frame],
    declarations: Sequence[Mapping[str, Any]],
    life: LifeSettings,
) -> Cell:
    """`summaries` holds, by source id, a log's steps or a table's rows."""
    logs, tables = ([s for s in sources if s.is_log == is_log] for is_log in (True, False))
    cycles, curves, findings = _from_logs(logs, summaries)
    if tables:
        rows, tables, found = merge_tables(tables, summaries)
        rows = rows and rows | {"source": rows["source"] + len(logs)}
        curves = curves or _reported_curves(rows)
        repeats, disagreement = np.zeros(0), []
        if CAPACITY in rows:
            rows["cycle"], leaps = without_leaps(rows["cycle"], rows[CAPACITY])
            cycles, repeats, disagreement = with_table(cycles, _reported_cycles(rows))
            found += leaps
        tables = [
            replace(table, rows_kept=max(0, table.rows_kept - int(np.sum(repeats == len(logs) + place))))
            for place, table in enumerate(tables)
        ]
        findings += found + disagreement
    sources = [*logs, *tables]
    declared, contradictions = _declared(declarations)
    row = declared | health_basis(cycles, declared, life) | {"reuse_reason": reuse_reason(cycles, sources)}
    if cycles:
        cycles = cycles | {
            "cell_id": repeated(cell_id, length(cycles)),
            "source_file": np.array([source.path for source in sources], object)[cycles["source"].astype(int)],
            "coulombic_efficiency": _efficiency(cycles),
        }
    curves = curves and curves | {"cell_id": repeated(cell_id, length(curves))}
    row |= {"cell_id": cell_id, "state": declared.get("state") or "active", "cycle_count": length(cycles)}
    row["cycles_hash"] = _digest(cycles, curves)
    findings += contradictions + _findings_of(row, sources)
    return Cell(row, cycles, curves, {}, sources, [replace(finding, cell_id=cell_id) for finding in findings])


def _from_logs(logs: Sequence[Source], steps: Mapping[int, Frame]) -> tuple[Frame, Frame, list[Finding]]:
    joined, findings = join_steps(logs, steps)
    cycles, discharges = cut_cycles(joined)
    if not cycles:
        return {}, {}, findings
    cycles["kind"], causes = classify(cycles)
    for cause, partial in causes.items():
        if partial.any():
            detail = f"{partial.sum()} discharge(s) {cause}, first in cycle {cycles['cycle'][partial][0]:.0f}."
            findings.append(
                Finding("cell_partial_cycles", "info", f"{detail} They do not count as fade.", rows=int(partial.sum()))
            )
    if "cycler_cycle" in cycles and (restarts := int(np.sum(np.diff(cycles["cycler_cycle"]) < 0))):
        detail = "The cycler's count starts again; `cycle` runs on, and `cycler_cycle` keeps the cycler's number."
        findings.append(Finding("cell_cycles_renumbered", "info", detail, rows=restarts))
    return cycles, discharge_curves(cycles, discharges), findings


def _reported_curves(rows: Frame) -> Frame:
    if "curve_ah" not in rows:
        return {}
    known = take(rows, ~np.isnan(rows["curve_ah"][:, 0]))
    high, low = known["voltage_high_v"], known["voltage_low_v"]
    curves = {"cycle": known["cycle"], "voltage_high_v": high, "voltage_low_v": low, "capacity_ah": known["curve_ah"]}
    return take(curves, (high == high[:1]) & (low == low[:1])) if len(high) else {}


def _reported_cycles(rows: Frame) -> Frame:
    """The rows that have a capacity, each with its kind: the table's own word for it, if it gives one."""
    rows = take({name: values for name, values in rows.items() if values.ndim == 1}, ~np.isnan(rows[CAPACITY]))
    kinds = classify(rows)[0]
    if "kind" in rows:
        kinds = np.where(is_null(rows["kind"]) | (rows[CAPACITY] <= 0), kinds, rows["kind"])
    return rows | {"kind": kinds}


def _efficiency(cycles: Frame) -> Array:
    charged = cycles.get("charge_capacity_ah", np.zeros(length(cycles)))
    return np.asarray(cycles[CAPACITY] / np.where(charged > 0, charged, np.nan))


def _declared(declarations: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[Finding]]:
    declared, findings = {}, []
    for name in DECLARED_FIELDS:
        values = sorted({row[name] for row in declarations if row.get(name) is not None})
        declared[name] = values[0] if len(values) == 1 else None
        if len(values) > 1:
            detail = f"cells.csv gives its `{name}` as both {values[0]} and {values[1]}; neither is used."
            findings.append(Finding("cell_declared_twice", "warning", detail, "Keep one of them."))
    return declared, findings


def _findings_of(row: Mapping[str, Any], sources: Sequence[Source]) -> list[Finding]:
    conflicts = sorted({source.conflict for source in sources if source.conflict})
    findings = [Finding("cell_files_contradict", "error", conflict) for conflict in conflicts]
    if row["reuse_reason"]:
        findings.append(Finding("cell_reused", "warning", row["reuse_reason"]))
    if row["cycle_count"] and row["soh_basis_reason"]:
        findings.append(
            Finding("cell_soh_basis", "warning" if row["soh_basis"] == "none" else "info", row["soh_basis_reason"])
        )
    if row["nominal_basis"] == "early_capacity":
        detail = (
            f"It has no nominal capacity, so SOH is against its early capacity, {row['nominal_capacity_ah']:.4g} Ah."
        )
        findings.append(Finding("cell_no_nominal", "info", detail, "Give its `nominal_capacity_ah` in cells.csv."))
    return findings


def _digest(cycles: Frame, curves: Frame) -> str:
    """A column of nulls counts as absent, as it is in a cell that was built on its own."""
    digest = hashlib.sha256(np.ascontiguousarray(curves.get("capacity_ah", ())).data)
    for name in (name for name in CYCLES.schema.names if name in cycles and name not in ("source_file", "cell_id")):
        if cycles[name].dtype == object:
            content = "\n".join(filter(None, cycles[name])).encode()
        else:
            missing = np.isnan(cycles[name])
            content = b"" if missing.all() else np.where(missing, -1.0, cycles[name]).tobytes()
        digest.update(name.encode() + content if content else b"")
    return digest.hexdigest()[:32]
