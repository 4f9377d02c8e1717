"""How a cell's forecast has moved since the run before, and why."""

from dataclasses import dataclass

from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.lake import TableReader
from fadecast.schemas.contract import Row


@dataclass(frozen=True)
class RunBefore:
    run_id: str
    forecaster: Forecaster | None
    """With that run's model and today's siblings. None if that is today's model too, or cannot be used."""
    statuses: TableReader

    def with_changes(self, results: list[CellResult], rows: list[Row]) -> list[Row]:
        """These cells' rows of `cell_status`, with what has changed for those that the run before knew."""
        stored = self.statuses.read_cells([row["cell_id"] for row in rows]).to_pylist()
        before = {row["cell_id"]: row for row in stored if row["run_id"] == self.run_id}
        # The old model on today's data splits a move into the data's part and the model's.
        by_old_model = self.forecaster.forecast([result.cell for result in results]) if self.forecaster else []
        halfway = {result.forecast.cell_id: result.end_of_life for result in by_old_model}
        return [
            now | _changes(now, before[cell], halfway.get(cell)) if (cell := now["cell_id"]) in before else now
            for now in rows
        ]


def changes_since(now: Row, before: Row | None) -> Row:
    """Returns the columns of `cell_status` that compare a cell with the run before, as far as the two rows tell.

    After a change of model they cannot tell what moved the end of life, so `change_cause` is then null.
    """
    if before is None:
        return {"newly_at_risk": now["at_risk"], "eol_change_cycles": None, "change_cause": None}
    known = now.get("eol_cycle") is not None and before["eol_cycle"] is not None
    moved = now["eol_cycle"] - before["eol_cycle"] if known else None
    is_from_data = now["model_version"] == before["model_version"] or now["status"] == "past_end_of_life"
    return {
        "newly_at_risk": now["at_risk"] and not before["at_risk"],
        "eol_change_cycles": moved,
        "change_cause": "new data" if moved and is_from_data else None,
    }


def _changes(now: Row, before: Row, halfway: int | None) -> Row:
    changes = changes_since(now, before)
    if changes["eol_change_cycles"] and changes["change_cause"] is None and halfway is not None:
        is_from_data = abs(halfway - before["eol_cycle"]) >= abs(now["eol_cycle"] - halfway)
        changes["change_cause"] = "new data" if is_from_data else "new model"
    return changes
