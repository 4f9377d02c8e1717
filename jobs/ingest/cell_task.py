"""The task that rebuilds cells from their sources' summaries, and reads samples only where files overlap."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fadecast.jobs.ingest.cutting.cell import Cell, build_cell
from fadecast.jobs.ingest.mending.steps import summarise
from fadecast.jobs.ingest.outcomes import Row
from fadecast.jobs.ingest.stitching.order import settle_dates
from fadecast.jobs.ingest.stitching.overlap import Verdict, reconcile
from fadecast.jobs.ingest.store import SAMPLE_TABLES, DataFiles, Output, Store
from fadecast.schemas.frames import Array, Frame, concatenate, length, take, without_null_columns
from fadecast.schemas.logs import CLOCK, TIME, Finding, Source
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CYCLES, DISCHARGE_CURVES, MEASUREMENTS
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SET_ASIDE, STEPS

# A cell of up to this many rows is fetched at once, which is quicker than file by file.
SMALL_CELL_ROWS = 1_000_000


@dataclass(frozen=True)
class CellJob:
    cell_id: str
    sources: list[Source]
    declared: list[Row]


@dataclass
class Built:
    cells: list[Row] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    files: DataFiles = field(default_factory=dict)


@dataclass(frozen=True)
class CellTask:
    store: Store
    life: LifeSettings

    def __call__(self, jobs: Sequence[CellJob]) -> Built:
        sources = [source for job in jobs for source in job.sources]
        summaries = self.store.by_source(STEPS, [source for source in sources if source.is_log])
        summaries |= self.store.by_source(REPORTED_CYCLES, [source for source in sources if not source.is_log])
        built = Built()
        with Output(self.store) as output, np.errstate(all="ignore"):
            for job in jobs:
                logs, findings = self._reconciled(
                    [source for source in job.sources if source.is_log], summaries, output
                )
                cell = self._built(job, [*logs, *(source for source in job.sources if not source.is_log)], summaries)
                output.add(CYCLES, cell.cycles)
                output.add(DISCHARGE_CURVES, cell.curves)
                output.add(INCREMENTAL_CAPACITY, cell.incremental_capacity)
                built.cells.append(cell.row)
                built.sources += cell.sources
                built.findings += [*(replace(finding, cell_id=job.cell_id) for finding in findings), *cell.findings]
        built.files = dict(output.files)
        return built

    def _built(self, job: CellJob, sources: list[Source], summaries: dict[int, Frame]) -> Cell:
        try:
            return build_cell(job.cell_id, sources, summaries, job.declared, self.life)
        except Exception as error:  # Whatever is wrong with one cell must not stop the others.
            reason = f"fadecast failed on its cycles ({type(error).__name__}: {error}). Please report this."
            empty = build_cell(job.cell_id, [], {}, job.declared, self.life)
            finding = Finding("cell_failed", "error", reason, cell_id=job.cell_id)
            return replace(empty, row=empty.row | {"soh_basis_reason": reason}, sources=sources, findings=[finding])

    def _reconciled(
        self, logs: list[Source], steps: dict[int, Frame], output: Output
    ) -> tuple[list[Source], list[Finding]]:
        """Stores anew the rows of each log whose overlap with the others has changed."""
        samples = _Samples(self.store, logs)
        dated, findings = settle_dates(logs)
        verdicts, without_samples = _compare_logs(dated, samples)
        judged = []
        for verdict in verdicts:
            source = verdict.source if verdict.share is None else replace(verdict.source, bookmark=None)
            judged.append(source)
            if verdict.share is not None:
                steps[source.source_id] = _restored(source, samples.load(source, False), verdict.share, output)
            if source.rows_kept < source.rows and not source.conflict:
                detail = "Other files of the cell hold these rows too; they are counted once."
                findings.append(
                    Finding("cell_overlap", "info", detail, None, source.rows - source.rows_kept, source.path)
                )
        for source in without_samples:
            others = [steps.get(other.source_id, {}) for other in judged]
            steps[source.source_id] = _steps_not_repeated(steps.get(source.source_id, {}), others)
        return sorted([*judged, *without_samples], key=lambda source: (source.path, source.sheet)), findings


class SamplesLostError(Exception):
    """A log has its steps but not all its samples, as after a repair that could not find them."""

    def __init__(self, source: Source) -> None:
        self.source = source


def _compare_logs(logs: list[Source], samples: "_Samples") -> tuple[list[Verdict], list[Source]]:
    """Returns the verdicts on the logs, and apart from them those logs that lack the samples to be compared."""
    without_samples: list[Source] = []
    while True:
        left_out = {source.origin_id for source in without_samples}
        try:
            verdicts = list(reconcile([log for log in logs if log.origin_id not in left_out], samples.load))
            for verdict in (verdict for verdict in verdicts if verdict.share is not None):
                samples.load(verdict.source, False)  # It will be stored anew, which takes its samples too.
        except SamplesLostError as error:
            without_samples.append(error.source)
        else:
            return verdicts, without_samples


def _steps_not_repeated(steps: Frame, other_logs: Sequence[Frame]) -> Frame:
    """Returns the steps without those in the span of any other log that has a step in common with them."""
    for other in filter(None, other_logs):
        if not length(steps):
            break
        _, ours, theirs = np.intersect1d(steps["start_s"], other["start_s"], return_indices=True)
        if np.isclose(steps["capacity_ah"][ours], other["capacity_ah"][theirs], rtol=1e-7, atol=0).any():
            steps = take(steps, (steps["start_s"] < other["start_s"][0]) | (steps["start_s"] > other["end_s"][-1]))
    return steps


def _restored(source: Source, samples: Frame, share: Array, output: Output) -> Frame:
    kept, steps = ~np.isnan(share), summarise(samples, share)
    output.add(MEASUREMENTS, take(samples, kept), source)
    output.add(SET_ASIDE, take(samples, ~kept), source)
    output.add(STEPS, steps, source)
    return without_null_columns(steps)


class _Samples:
    """A cell's stored samples, fetched when first asked for."""

    def __init__(self, store: Store, sources: list[Source]) -> None:
        self._store, self._stored = store, {source.origin_id: source for source in sources}
        self._is_small = sum(source.rows for source in sources) <= SMALL_CELL_ROWS
        self._fetched: list[dict[int, Frame]] = []

    def load(self, source: Source, only_kept: bool) -> Frame:
        stored = self._stored[source.origin_id]
        if not any(stored.source_id in rows for rows in self._fetched):
            wanted = list(self._stored.values()) if self._is_small else [stored]
            self._fetched = [self._store.by_source(table, wanted) for table in SAMPLE_TABLES]
        parts = [rows[stored.source_id] for rows in self._fetched[: 1 if only_kept else 2] if stored.source_id in rows]
        samples = concatenate(parts)
        if sum(length(rows.get(stored.source_id, {})) for rows in self._fetched) < stored.rows:
            raise SamplesLostError(stored)
        if np.any(samples[TIME][1:] < samples[TIME][:-1]):
            samples = take(samples, np.argsort(samples[TIME], kind="stable"))
        if shift := source.clock_shift_s - stored.clock_shift_s:
            return samples | {CLOCK: samples[CLOCK] + shift}
        return samples
