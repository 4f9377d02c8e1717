"""How a cell's forecast has moved since the run before, and why."""

from dataclasses import dataclass

from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.lake import TableReader
from fadecast.jobs.lake.snapshot import Row


@dataclass(frozen=True)
class RunBefore:
    run_id: str
    forecaster: Forecaster | None
    """With that run's model and today's siblings. None if the model's folder has gone."""
    statuses: TableReader

    def rows(self, cell_ids: list[str]) -> dict[str, Row]:
        rows = self.statuses.read_cells(cell_ids).to_pylist()
        return {row["cell_id"]: row for row in rows if row["run_id"] == self.run_id}

    def changes(self, result: CellResult, now: Row, before: Row) -> Row:
        known = now.get("eol_cycle") is not None and before["eol_cycle"] is not None
        moved = now["eol_cycle"] - before["eol_cycle"] if known else None
        return {
            "newly_at_risk": now["at_risk"] and not before["at_risk"],
            "eol_change_cycles": moved,
            "change_cause": self._cause(result, now, before) if moved else None,
        }

    def _cause(self, result: CellResult, now: Row, before: Row) -> str | None:
        """The old model on today's data splits the move into the data's part and the model's."""
        if now["model_version"] == before["model_version"] or not result.forecast.has_life_ahead:
            return "new data"
        halfway = self.forecaster.forecast(result.cell).end_of_life if self.forecaster else None
        if halfway is None:
            return None
        return "new data" if abs(halfway - before["eol_cycle"]) >= abs(now["eol_cycle"] - halfway) else "new model"
