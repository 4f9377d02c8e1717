"""What is known of an inbox: its files, their sources and its declarations, and how a run changes those."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.cycles.build_cell import CellInputs
from fadecast.jobs.ingest.declaration import Declaration
from fadecast.jobs.ingest.findings import RefusalError
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import FileOutcome, FileRecord, FileStatus
from fadecast.jobs.ingest.source import Source


@dataclass(frozen=True)
class Inventory:
    """The tables `files`, `sources` and `declared_cells`. It is empty before the first run, and for `fadecast.read`."""

    files: Mapping[str, FileRecord] = field(default_factory=dict)
    sources: Mapping[str, Sequence[Source]] = field(default_factory=dict)
    """By the path of their file."""
    declarations: tuple[Declaration, ...] = ()

    @property
    def all_sources(self) -> list[Source]:
        """Every source, in order of path."""
        return [source for path in sorted(self.sources) for source in self.sources[path]]


@dataclass(frozen=True)
class Changes:
    """The inventory before and after one run, with the cells and files that the run affected."""

    before: Inventory
    after: Inventory
    changed_cells: frozenset[str] = frozenset()
    """The cells that must be built again."""
    outcomes: Mapping[str, FileOutcome] = field(default_factory=dict)
    """Of the files that were looked at, by path."""
    dropped_paths: frozenset[str] = frozenset()
    """The paths that leave `files` altogether, with their rows."""
    new_sources: tuple[Source, ...] = ()
    """Every source that was read, those of files that were then refused too."""

    def with_cells_to_rebuild(self, cell_ids: Collection[str]) -> "Changes":
        """Return the changes with these cells among those to be built again."""
        return replace(self, changed_cells=self.changed_cells.union(cell_ids))

    def cells_to_build(self) -> list[CellInputs]:
        """Return the sources and rows of `cells.csv` of each changed cell that still has any, in order of cell id."""
        sources = group_by(self.after.all_sources, lambda source: source.cell_id)
        declared = group_by(self.after.declarations, lambda row: row.cell_id)
        cell_ids = sorted(self.changed_cells & (sources.keys() | declared.keys()))
        return [CellInputs(cell_id, sources.get(cell_id, []), declared.get(cell_id, [])) for cell_id in cell_ids]

    def with_compared_sources(self, compared: Iterable[Source]) -> "Changes":
        """Return the changes with the sources that `build_cell` has updated, and each file's row counts recomputed."""
        by_origin = {source.origin_id: source for source in compared}
        files = dict(self.after.files)
        sources = {}
        for path, file_sources in self.after.sources.items():
            sources[path] = [by_origin.get(source.origin_id, source) for source in file_sources]
            current = [source for source in sources[path] if not source.is_earlier_version]
            if current and current[0].read_id == files[path].read_id:
                files[path] = files[path].with_counts_of(current)
        return replace(self, after=replace(self.after, files=files, sources=sources))


def apply_outcomes(
    before: Inventory,
    outcomes: Sequence[FileOutcome],
    declarations: Sequence[Declaration],
    dropped_paths: Collection[str] = (),
    replaced_cells: Collection[str] = (),
) -> Changes:
    """Apply the files' outcomes and the new declarations to the inventory, and return the changes.

    `dropped_paths` leave the inventory, with their sources. `replaced_cells` are those whose channel a cell sheet has
    given to another cell. Any of them that is left without a source loses its declaration too.
    """
    new_sources = tuple(source for outcome in outcomes for source in outcome.sources or ())
    outcomes = _within_row_limit(outcomes, before, set(dropped_paths))
    renamed = {path for outcome in outcomes for path in _former_paths_to_drop(outcome, before.sources)}
    dropped = renamed.union(dropped_paths)
    files = {path: record for path, record in before.files.items() if path not in dropped}
    sources = {path: of_file for path, of_file in before.sources.items() if path not in dropped}
    changed_cells = {source.cell_id for path in dropped for source in before.sources.get(path, ())}

    sheet_paths = {row.path for row in declarations}
    for outcome in outcomes:
        path = outcome.record.path
        if outcome.sources is None:
            has_earlier_rows = path in sources or (path in sheet_paths and path in files)
            files[path] = _with_last_good_version(outcome.record, files[path]) if has_earlier_rows else outcome.record
            continue
        changed_cells |= {source.cell_id for source in (*sources.pop(path, ()), *outcome.sources)}
        files[path] = outcome.record
        if outcome.sources:
            sources[path] = outcome.sources

    abandoned = set(replaced_cells) - {source.cell_id for of_file in sources.values() for source in of_file}
    after = Inventory(files, sources, tuple(row for row in declarations if row.cell_id not in abandoned))
    changed_cells |= _cells_declared_differently(before.declarations, after.declarations)
    by_path = {outcome.record.path: outcome for outcome in outcomes}
    return Changes(before, after, frozenset(changed_cells), by_path, frozenset(dropped), new_sources)


def _former_paths_to_drop(outcome: FileOutcome, sources: Mapping[str, Sequence[Source]]) -> list[str]:
    """Return those former paths of a renamed file that can be dropped without losing rows.

    A path stays if the lake keeps rows of earlier versions under it, since the renamed file does not hold those.
    """
    return [
        path for path in outcome.former_paths if not any(source.is_earlier_version for source in sources.get(path, ()))
    ]


def _with_last_good_version(record: FileRecord, earlier: FileRecord) -> FileRecord:
    """Return a file's new record, completed from the `earlier` one, when the rows that the lake has of it stay.

    An unchanged file keeps its format. A file that is now refused also keeps its row counts, and its reason says that
    its last good version is kept.
    """
    if record.status == FileStatus.LOADED:
        return replace(record, format=earlier.format)
    reason = f"{record.reason} Its last good version is kept."
    return replace(record, format=earlier.format, counts=earlier.counts, reason=reason)


def _within_row_limit(outcomes: Sequence[FileOutcome], before: Inventory, dropped_paths: set[str]) -> list[FileOutcome]:
    """Return the outcomes, with a refusal for each file that would take a cell past the limit of rows.

    The rows of `dropped_paths` do not count. Renamed files come first, since they free the rows under their old names.
    One that is refused keeps those rows.
    """
    sources = {path: of_file for path, of_file in before.sources.items() if path not in dropped_paths}
    rows_by_cell = _rows_by_cell(source for of_file in sources.values() for source in of_file)
    checked = []
    for outcome in sorted(outcomes, key=lambda outcome: not outcome.former_paths):
        added = _rows_by_cell(outcome.sources or ())
        replaced_paths = _former_paths_to_drop(outcome, sources)
        if outcome.sources:
            replaced_paths.append(outcome.record.path)
        added.subtract(_rows_by_cell(source for path in replaced_paths for source in sources.get(path, ())))
        too_large = [
            cell_id for cell_id, rows in added.items() if rows_by_cell[cell_id] + rows > limits.MAX_ROWS_PER_CELL
        ]
        if too_large:
            reason = (
                f"It would take cell {too_large[0]} past the limit of {limits.MAX_ROWS_PER_CELL:,} rows. "
                "If the folder holds several cells, set `ingest.cell_id_pattern`; else log less often."
            )
            checked.append(FileOutcome.refused(outcome.record, RefusalError(reason)))
        else:
            rows_by_cell.update(added)
            for path in replaced_paths:  # Two copies may have the same former path, whose rows are freed only once.
                sources.pop(path, None)
            checked.append(outcome)
    return checked


def _rows_by_cell(sources: Iterable[Source]) -> Counter[str]:
    """Return how many rows these sources hold of each cell."""
    rows: Counter[str] = Counter()
    for source in sources:
        rows[source.cell_id] += source.rows
    return rows


def _cells_declared_differently(before: Sequence[Declaration], after: Sequence[Declaration]) -> set[str]:
    """Return the cells whose rows of `cells.csv` have changed.

    `read_id` is not compared, since an edit anywhere in the sheet changes it for every cell.
    """
    old, new = (
        group_by((replace(row, read_id=0) for row in rows), lambda row: row.cell_id) for rows in (before, after)
    )
    return {cell_id for cell_id in old.keys() | new.keys() if old.get(cell_id) != new.get(cell_id)}
