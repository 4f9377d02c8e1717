"""The entry to this phase: builds one cell from its files. Nothing here depends on any other cell."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fadecast.jobs.ingest.cycles.cell import BuiltCell
from fadecast.jobs.ingest.cycles.cell_samples import CellSamples
from fadecast.jobs.ingest.cycles.counting import counted_in, key_by_best_age, kind_of_test
from fadecast.jobs.ingest.cycles.cycle_ages import with_ages
from fadecast.jobs.ingest.cycles.discharge_curves import curves_from_steps, curves_from_table
from fadecast.jobs.ingest.cycles.dqdv import incremental_capacity
from fadecast.jobs.ingest.cycles.from_steps import cycles_from_steps
from fadecast.jobs.ingest.cycles.join_logs import join_steps
from fadecast.jobs.ingest.cycles.kinds import classify, partial_cycle_findings
from fadecast.jobs.ingest.cycles.merge_tables import add_reported_cycles, merge_tables
from fadecast.jobs.ingest.cycles.missing_logs import find_missing_logs
from fadecast.jobs.ingest.cycles.overlap import reconcile_logs
from fadecast.jobs.ingest.cycles.plausibility import plausibility_findings, undo_unit_changes
from fadecast.jobs.ingest.cycles.reuse import reuse_reason
from fadecast.jobs.ingest.cycles.soh_basis import SohBasis, choose_health_basis, health_findings
from fadecast.jobs.ingest.declaration import Declaration, DeclaredValues, finding_about
from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.frames import constant_text_column, is_null, length
from fadecast.jobs.ingest.quantities import CAPACITY, CHARGE_CAPACITY, DAYS, EXTRA_PREFIX, CycleKind, key_of
from fadecast.jobs.ingest.repair.typos import close_cycle_leaps
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import CYCLES

HASHED_COLUMNS = [name for name in CYCLES.schema.names if name not in ("source_file", "cell_id")]


@dataclass(frozen=True)
class CellInputs:
    """Which sources a cell has, and its rows of `cells.csv`."""

    cell_id: str
    sources: Sequence[Source]
    declarations: Sequence[Declaration]


@dataclass(frozen=True)
class _History:
    """A cell's cycles and curves as far as they are built. The column `source` holds indices into `sources`."""

    sources: Sequence[Source] = ()
    cycles: Frame = field(default_factory=dict)
    curves: Frame = field(default_factory=dict)
    incremental_capacity: Frame = field(default_factory=dict)
    findings: Sequence[Finding] = ()


def build_cell(
    inputs: CellInputs, summaries: Mapping[int, Frame], samples: CellSamples, life: LifeSettings
) -> BuiltCell:
    """Combine one cell's raw logs, per-cycle tables and rows of `cells.csv` into its cycles, curves and findings.

    `summaries` has each log's steps and each table's cycles, by `source_id`. Samples are read only for logs that
    overlap or must be stored anew. An error in building the cycles gives a cell with no cycles and a finding.
    """
    tables = [source for source in inputs.sources if not source.is_log]
    with np.errstate(all="ignore"):
        logs = reconcile_logs([source for source in inputs.sources if source.is_log], summaries, samples)
        try:
            cell = _assemble(inputs, logs.sources, logs.steps, tables, summaries, life)
        except Exception as error:  # Whatever is wrong with one cell must not stop the others.
            reason = f"fadecast failed on its cycles ({type(error).__name__}: {error}). Please report this."
            empty = _assemble(replace(inputs, sources=()), [], {}, [], {}, life)
            cell = replace(
                empty,
                health=replace(empty.health, reason=reason),
                sources=(*logs.sources, *tables),
                findings=(Finding("cell_failed", Severity.ERROR, reason),),
            )
    findings = tuple(replace(finding, cell_id=inputs.cell_id) for finding in (*logs.findings, *cell.findings))
    return replace(cell, revised_logs=logs.revised, findings=findings)


def _assemble(
    inputs: CellInputs,
    logs: Sequence[Source],
    steps: Mapping[int, Frame],
    tables: Sequence[Source],
    table_rows: Mapping[int, Frame],
    life: LifeSettings,
) -> BuiltCell:
    """Build and classify a cell's cycles, choose those that give its SOH, check them and add their ages.

    The `logs` must already have been through `reconcile_logs`, which removes their overlaps.
    """
    declared, findings = _declared_values(inputs)
    nominal_ah = declared.get("nominal_capacity_ah")
    history = _history_from_logs(logs, steps, nominal_ah) if logs else _History()
    if tables:
        history = _with_tables(history, tables, table_rows, declared)
    cycles = _with_derived_columns(history.cycles, history.sources)
    if logs and cycles and key_of(cycles) == "cycle":
        cycles = key_by_best_age(cycles, declared)

    health = choose_health_basis(cycles, declared, life)
    findings += health_findings(health, cycles)
    if missing_logs := find_missing_logs(cycles):
        findings.append(missing_logs.finding)
        if missing_logs.hides_life:
            health = replace(health, soh_basis=SohBasis.NONE, reason=missing_logs.reason)
    reuse = reuse_reason(cycles, history.sources)
    findings += _source_findings(history.sources, reuse)
    findings += plausibility_findings(cycles, health)
    test_kind = kind_of_test(cycles, declared)
    unit = counted_in(cycles, declared)
    cycles, age_findings = with_ages(cycles, declared, health.nominal_ah)
    return BuiltCell(
        cell_id=inputs.cell_id,
        declared=declared,
        health=health,
        reuse_reason=reuse,
        test_kind=test_kind,
        counted_in=unit,
        cycle_count=length(cycles),
        cycles_hash=_hash_of(cycles, history.curves),
        cycles=_with_cell_id(cycles, inputs.cell_id),
        curves=_with_cell_id(history.curves, inputs.cell_id),
        incremental_capacity=_with_cell_id(history.incremental_capacity, inputs.cell_id),
        sources=tuple(history.sources),
        findings=(*history.findings, *findings, *age_findings),
    )


def _declared_values(inputs: CellInputs) -> tuple[DeclaredValues, list[Finding]]:
    """Return a cell's declared values, and a finding for each value on which its rows of `cells.csv` disagree.

    Such a value is not taken from `cells.csv`. The cycler and the channel may change, so they are those of the latest
    row. Values that are still missing come from the cell's per-cycle tables, where it has any.
    """
    declared = {}
    findings = []
    # A cell may move, so its cycler and channel are those of its latest row.
    for name in sorted({name for row in inputs.declarations for name in row.values} - {"cycler"}):
        values = sorted({row.values[name] for row in inputs.declarations if name in row.values}, key=str)
        if len(values) == 1:
            declared[name] = values[0]
        else:
            header = name.removeprefix(EXTRA_PREFIX)
            detail = f"cells.csv gives its `{header}` as both {values[0]} and {values[1]}; neither is used."
            findings.append(finding_about(name, "cell_declared_twice", detail, "Keep one of them."))
    by_start = sorted(inputs.declarations, key=lambda row: row.period.start_unix_s if row.period else -math.inf)
    if by_start:
        latest = by_start[-1]
        if "cycler" in latest.values:
            declared["cycler"] = latest.values["cycler"]
        if latest.period:
            declared["channel"] = latest.period.channel
    for source in sorted(inputs.sources, key=lambda source: -source.end_s):
        if source.declared:
            declared = json.loads(source.declared) | declared
    return declared, findings


def _history_from_logs(logs: Sequence[Source], steps: Mapping[int, Frame], nominal_ah: float | None) -> _History:
    """Return the cycles and curves that a cell's raw logs give, from each log's `steps` by `source_id`."""
    joined, findings = join_steps(logs, steps)
    cycles, discharges = cycles_from_steps(joined)
    if not cycles:
        return _History(logs, findings=findings)
    cycles, repairs = _repair_across_files(cycles, nominal_ah)
    kinds, causes = classify(cycles, nominal_ah)
    cycles = cycles | {"kind": kinds}
    findings += repairs + partial_cycle_findings(cycles, causes)
    restarts = int(np.sum(np.diff(cycles["cycler_cycle"]) < 0)) if "cycler_cycle" in cycles else 0
    if restarts:
        detail = "The cycler's count starts again; `cycle` runs on, and `cycler_cycle` keeps the cycler's number."
        findings.append(Finding.info("cell_cycles_renumbered", detail, rows=restarts))
    return _History(
        logs, cycles, curves_from_steps(cycles, discharges), incremental_capacity(cycles, discharges), findings
    )


def _with_tables(
    logged: _History, tables: Sequence[Source], table_rows: Mapping[int, Frame], declared: DeclaredValues
) -> _History:
    """Merge the cell's per-cycle tables into the cycles from its raw logs, and return the combined history.

    Where both hold a cycle, the logs' version is kept. But if a table counts age in days or throughput, the cycles from
    the logs are dropped, with a warning.
    """
    rows, merged_tables, findings = merge_tables(tables, table_rows)
    key = key_of(rows)
    nominal_ah = declared.get("nominal_capacity_ah")
    if key != "cycle" and (logged.cycles or any(key not in table_rows[table.source_id] for table in tables)):
        age = "days" if key == DAYS else "throughput"
        detail = f"Some of its files count in {age} and others do not. Only those that count in {age} are used."
        action = "If they are of two tests, give each its own cell id. Else give them all a column `cycle`."
        findings.append(Finding.warning("cell_days_and_cycles", detail, action))
        logged = _History(logged.sources)
    sources = [*logged.sources, *merged_tables]
    cycles = logged.cycles
    if CAPACITY in rows:
        rows, repairs = _repair_across_files(rows, nominal_ah)
        if not logged.cycles:
            rows = key_by_best_age(rows, declared)
        source_indices = rows["source"] + len(logged.sources)  # In `sources`, the tables follow the logs.
        reported, partials = _classify_reported(rows | {"source": source_indices}, nominal_ah)
        cycles, repeating_sources, disagreements = add_reported_cycles(logged.cycles, reported)
        findings += repairs + disagreements
        if not logged.cycles:
            findings += partials
        for index, count in Counter(repeating_sources.astype(int)).items():
            sources[index] = replace(sources[index], rows_kept=max(0, sources[index].rows_kept - count))
    curves = logged.curves or curves_from_table(rows)
    return _History(sources, cycles, curves, logged.incremental_capacity, [*logged.findings, *findings])


def _repair_across_files(cycles: Frame, nominal_ah: float | None) -> tuple[Frame, list[Finding]]:
    """Correct changes of unit and jumps in the cycle number over a cell's whole life. Return the findings too."""
    cycles, unit_findings = undo_unit_changes(cycles, nominal_ah)
    numbers, leap_findings = close_cycle_leaps(cycles["cycle"], cycles[CAPACITY])
    return cycles | {"cycle": numbers}, unit_findings + leap_findings


def _classify_reported(rows: Frame, nominal_ah: float | None) -> tuple[Frame, list[Finding]]:
    """Return a per-cycle table's rows that have a capacity, with a `kind` column, and findings on partial cycles.

    A kind that the table gives is kept, unless the row's capacity is not positive.
    """
    rows = {name: values for name, values in rows.items() if values.ndim == 1}
    if (has_no_capacity := np.isnan(rows[CAPACITY])).any():
        rows = take(rows, ~has_no_capacity)
    kinds, causes = classify(rows, nominal_ah)
    if "kind" in rows:
        kinds = np.where(is_null(rows["kind"]) | (rows[CAPACITY] <= 0), kinds, rows["kind"])
        causes = {cause: mask & (kinds == CycleKind.PARTIAL) for cause, mask in causes.items()}
    return rows | {"kind": kinds}, partial_cycle_findings(rows, causes)


def _with_derived_columns(cycles: Frame, sources: Sequence[Source]) -> Frame:
    """Return the cycles with the path of each one's file, and with its coulombic efficiency if its charge is known."""
    if not cycles:
        return cycles
    paths = np.array([source.path for source in sources], object)
    cycles = cycles | {"source_file": paths[cycles["source"].astype(int)]}
    if CHARGE_CAPACITY not in cycles:
        return cycles
    charged_ah = cycles[CHARGE_CAPACITY]
    return cycles | {"coulombic_efficiency": cycles[CAPACITY] / np.where(charged_ah > 0, charged_ah, np.nan)}


def _source_findings(sources: Sequence[Source], reuse: str | None) -> list[Finding]:
    """Return findings about files that contradict each other, and about a channel that seems reused.

    `reuse` is the reason to think that the logs hold a second cell, or None.
    """
    action = "Give each cell its own folder or id, or remove the wrong file with `fadecast forget`."
    conflicts = sorted({source.conflict for source in sources if source.conflict})
    findings = [Finding("cell_files_contradict", Severity.ERROR, conflict, action) for conflict in conflicts]
    if reuse:
        action = "Check whether the cell was changed. It has no forecast until then."
        findings.append(Finding.warning("cell_reused", reuse, action))
    return findings


def _with_cell_id(rows: Frame, cell_id: str) -> Frame:
    """Return the rows with the column `cell_id`, unless there are none."""
    return rows | {"cell_id": constant_text_column(cell_id, length(rows))} if rows else rows


def _hash_of(cycles: Frame, curves: Frame) -> str:
    """Return a hash of the cycles' `HASHED_COLUMNS` and the curves' capacities. A null column counts as absent."""
    digest = hashlib.sha256(np.ascontiguousarray(curves.get("capacity_ah", ())).data)
    for name in HASHED_COLUMNS:
        if name not in cycles:
            continue
        if cycles[name].dtype == object:
            content = "\n".join(filter(None, cycles[name].tolist())).encode()
        else:
            is_missing = np.isnan(cycles[name])
            content = b"" if is_missing.all() else np.where(is_missing, -1.0, cycles[name]).tobytes()
        if content:
            digest.update(name.encode() + content)
    return digest.hexdigest()[:32]
