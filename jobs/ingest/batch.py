"""One night's changes to ingest's tables: worked out and staged here, and committed by the step."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.cell_task import CellJob, CellTask
from fadecast.jobs.ingest.declarations import by_cell
from fadecast.jobs.ingest.inbox import FileJob, Survey
from fadecast.jobs.ingest.naming import by_place
from fadecast.jobs.ingest.outcomes import NO_ROWS, Outcome, Row, not_loaded, read_id_of, with_counts
from fadecast.jobs.ingest.read_task import ReadTask
from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.staging import quarantine_rows
from fadecast.jobs.ingest.store import CELL_TABLES, SOURCE_TABLES, DataFiles, Output, Store
from fadecast.jobs.ingest.sweep import Sweep, sweep_all, sweeps_of
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.workers import Workers
from fadecast.schemas.logs import EARLIER_VERSION, Finding, RefusalError, Source
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import CELLS, FILES, QUARANTINE
from fadecast.schemas.tables.sources import DECLARED_CELLS, SOURCES, STEPS

Item = TypeVar("Item")

# What one task takes on, and what a file or a cell costs however small it is.
BYTES_PER_TASK, BYTES_PER_FILE = 256 << 20, 200_000
HASHING_SPEED_UP = 50  # Over parsing the same bytes.
STEPS_PER_TASK, STEPS_PER_CELL, ROWS_PER_STEP = 200_000, 200, 100
# Memory keeps a task of cells short, so that this many are done before Spark would have paid for its start.
FEW_CELL_TASKS = 8


class Batch:
    """Starts as the lake's present state. `read` and `forget` change it, and `finish` follows the changes through."""

    def __init__(self, snapshot: Snapshot, settings: Settings, workers: Workers) -> None:
        self._settings, self._workers, self._stored = settings, workers, Store.of(snapshot)
        self.files = {row["path"]: row for row in snapshot.rows(FILES)}
        self.cells = {row["cell_id"]: row for row in snapshot.rows(CELLS)}
        self.declared = snapshot.rows(DECLARED_CELLS)
        self.sources = _grouped((Source(**row) for row in snapshot.rows(SOURCES)), lambda source: source.path)
        self.outcomes: dict[str, Outcome] = {}
        self.touched: set[str] = set()
        self.dropped_paths: set[str] = set()
        self.cell_findings: list[Finding] = []
        self.added: DataFiles = defaultdict(list)
        self.removed: DataFiles = defaultdict(list)
        self._ever_stored = list(self.all_sources)
        self._read_ids = {row["read_id"] for row in self.declared} | {source.read_id for source in self._ever_stored}

    @property
    def all_sources(self) -> list[Source]:
        return [source for path in sorted(self.sources) for source in self.sources[path]]

    @property
    def store(self) -> Store:
        return self._stored.with_added(self.added)

    def read(self, inbox: Location, survey: Survey) -> None:
        self.declare(survey.declared)
        self.drop(survey.opened_folders)
        jobs = [replace(job, stored=self.sources.get(job.context.path, ())) for job in survey.jobs]
        shares = [
            share
            for group in _closed_and_growing(jobs)
            for share in self._workers.split(group, [_weight(job) for job in group], BYTES_PER_TASK)
        ]
        task = ReadTask(inbox, self._settings.ingest, survey.nominals, self._stored)
        for outcomes, files in self._workers.map(task, shares, "reading files"):
            self._add(files)
            survey.outcomes += outcomes
        with Output(self._stored) as output:
            for row in (outcome.row for outcome in survey.outcomes if outcome.row["path"] in survey.rejected):
                if read_id_of(row) not in self._read_ids:
                    output.add_arrow(QUARANTINE, quarantine_rows(row, survey.rejected[row["path"]]))
        self._add(output.files)
        rows_by_cell: dict[str, int] = defaultdict(int)
        for source in self._ever_stored:
            rows_by_cell[source.cell_id] += source.rows
        for outcome in survey.outcomes:
            self._ever_stored += outcome.sources or ()
            self._read_ids |= {source.read_id for source in outcome.sources or ()}
            self.drop(path for path in outcome.earlier_paths if not self._has_earlier_versions(path))
            self.record(self._within_limit(outcome, rows_by_cell))

    def declare(self, declared: list[Row]) -> None:
        before, after = _by_cell(self.declared), _by_cell(declared)
        self.touched |= {cell for cell in before.keys() | after.keys() if before.get(cell) != after.get(cell)}
        self.declared = declared

    def record(self, outcome: Outcome) -> None:
        """Updates a file's row and sources. A file that is refused keeps those of its last good version."""
        path, row = outcome.row["path"], outcome.row
        if outcome.sources is not None:
            self.touched |= {source.cell_id for source in (*self.sources.pop(path, ()), *outcome.sources)}
            self.sources[path] = outcome.sources
        elif row["status"] == "loaded":
            row = row | {"format": self.files[path]["format"]}
        elif self.sources.get(path) or any(declared["path"] == path for declared in self.declared):
            last_good = {name: self.files[path][name] for name in ("format", *NO_ROWS)}
            row = row | last_good | {"reason": f"{row['reason']} Its last good version is kept."}
        self.outcomes[path], self.files[path] = outcome, row

    def _has_earlier_versions(self, path: str) -> bool:
        """Whether the lake holds more of a file than the file does, so that it cannot follow a rename."""
        return any(source.sheet == EARLIER_VERSION for source in self.sources.get(path, ()))

    def drop(self, paths: Iterable[str]) -> None:
        """Takes paths out of the lake altogether, with their data and their rows of `files`."""
        for path in paths:
            self.touched |= {source.cell_id for source in self.sources.pop(path, ())}
            self.files.pop(path, None)
            self.dropped_paths.add(path)

    def finish(self, sweep: bool = True) -> None:
        """Rebuilds the cells that have changed and, with `sweep`, removes the stored rows that are superseded."""
        self._build_cells()
        for path, sources in self.sources.items():
            held = [source for source in sources if source.sheet != EARLIER_VERSION]
            if held and held[0].read_id == read_id_of(self.files[path]):
                self.files[path] = with_counts(self.files[path], held)
        if sweep:
            self._sweep()

    def _sweep(self) -> None:
        sweeps = list(self._sweeps())
        shares = self._workers.split(
            sweeps, [sum(file.bytes for file in sweep.files) for sweep in sweeps], BYTES_PER_TASK
        )
        for added, removed in self._workers.map(partial(sweep_all, self._stored), shares, "tidying up"):
            self._add(added)
            for table, files in removed.items():
                self.removed[table] += [file for file in files if file in self._stored.files[table]]
                self.added[table] = [file for file in self.added[table] if file not in files]

    def _within_limit(self, outcome: Outcome, rows_by_cell: dict[str, int]) -> Outcome:
        """Refuses a file that would take a cell past the limit of rows, and keeps `rows_by_cell` up to date."""
        for source in self.sources.get(outcome.row["path"], ()) if outcome.sources else ():
            rows_by_cell[source.cell_id] -= source.rows
        for source in outcome.sources or ():
            if rows_by_cell[source.cell_id] + source.rows > limits.ROWS_PER_CELL:
                reason = (
                    f"It would take cell {source.cell_id} past the limit of {limits.ROWS_PER_CELL:,} rows. "
                    "If the folder holds several cells, set `ingest.cell_id_pattern`; else log less often."
                )
                return not_loaded(outcome.row, RefusalError(reason), may_be_ignored=False)
            rows_by_cell[source.cell_id] += source.rows
        return outcome

    def _build_cells(self) -> None:
        sources = _grouped(self.all_sources, lambda source: source.cell_id)
        declared = _by_cell(self.declared)
        known = sorted(cell for cell in self.touched if cell in sources or cell in declared)
        jobs = [CellJob(cell, sources.get(cell, []), declared.get(cell, [])) for cell in known]
        weights = [
            STEPS_PER_CELL + sum(s.rows // (ROWS_PER_STEP if s.is_log else 1) for s in job.sources) for job in jobs
        ]
        self.cells = {cell: row for cell, row in self.cells.items() if cell not in self.touched}
        judged: dict[int, Source] = {}
        task = CellTask(self.store, self._settings.life)
        shares = self._workers.split(jobs, weights, STEPS_PER_TASK, FEW_CELL_TASKS)
        for built in self._workers.map(task, shares, "building cells"):
            self._add(built.files)
            self.cells |= {row["cell_id"]: row for row in built.cells}
            self.cell_findings += built.findings
            judged |= {source.origin_id: source for source in built.sources}
        self.sources = {path: [judged.get(s.origin_id, s) for s in own] for path, own in self.sources.items() if own}

    def _sweeps(self) -> Iterable[Sweep]:
        """Yields the rewrites that take superseded rows out of each table."""
        store, live = self.store, self.all_sources
        live_ids = {source.source_id for source in live}
        dead = [source for source in self._ever_stored if source.source_id not in live_ids]
        dead_reads = self._read_ids - {source.read_id for source in live} - {row["read_id"] for row in self.declared}
        grown = [s for s in self._ever_stored if s.source_id in live_ids and s.read_id in dead_reads]
        for table in SOURCE_TABLES:
            cells = {source.cell_id for source in (dead + grown if table is STEPS else dead)}
            suspects = store.reader(table).narrowed("cell_id", cells).files if cells else ()
            dead_ids = {"source_id": [source.source_id for source in dead]}
            dead_ids |= {"read_id": [source.read_id for source in grown]} if table is STEPS else {}
            yield from sweeps_of(table, suspects, self._stored.files[table], dead_ids)
        suspects = store.files[QUARANTINE] if dead_reads else ()
        yield from sweeps_of(QUARANTINE, suspects, self._stored.files[QUARANTINE], {"read_id": list(dead_reads)})
        touched, untouched = sorted(self.touched), sorted(self.cells.keys() - self.touched)
        for table in CELL_TABLES:
            partly_live = [file for file in self._stored.files[table] if file.may_hold("cell_id", untouched)]
            self.removed[table] += [file for file in self._stored.files[table] if file not in partly_live]
            suspects = tuple(file for file in partly_live if file.may_hold("cell_id", touched))
            yield from sweeps_of(table, suspects, partly_live, {"cell_id": touched})

    def _add(self, files: DataFiles) -> None:
        for table, new in files.items():
            self.added[table] += new


def _weight(job: FileJob) -> int:
    """Returns the bytes that a job must parse, or as many as take the same time."""
    only_hashed = job.bookmark.size if job.bookmark else 0
    return BYTES_PER_FILE + job.entry.size - only_hashed + only_hashed // HASHING_SPEED_UP


def _closed_and_growing(jobs: list[FileJob]) -> tuple[list[FileJob], list[FileJob]]:
    """Splits off each channel's newest file, so that its rows can be replaced without rewriting all the others."""
    newest = {by_place(job.context.path): job.context.path for job in sorted(jobs, key=lambda job: job.entry.modified)}
    growing = set(newest.values())
    closed = [job for job in jobs if job.context.path not in growing]
    return closed, [job for job in jobs if job.context.path in growing]


def _by_cell(declared: list[Row]) -> dict[str, list[Row]]:
    """Groups the rows of `cells.csv` by cell, without `read_id`, which changes with any other cell's row."""
    return by_cell(row | {"read_id": 0} for row in declared)


def _grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
