"""How a cell's forecast has moved since the previous run, and why."""

from dataclasses import dataclass

from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.lake import TableReader
from fadecast.schemas.contract import Row


@dataclass(frozen=True)
class PreviousRun:
    """The forecast run with which tonight's is compared."""

    run_id: str
    forecaster: Forecaster | None
    """With that run's model and today's siblings. None if that is today's model too, or cannot be used."""
    statuses: TableReader
    """Reads that run's rows of `cell_status_history`."""

    def with_changes(self, results: list[CellResult], rows: list[Row]) -> list[Row]:
        """Return tonight's `rows` of `cell_status`, with the columns filled in that say what has changed, and why."""
        stored = self.statuses.read_cells([row["cell_id"] for row in rows]).to_pylist()
        previous_rows = {row["cell_id"]: row for row in stored if row["run_id"] == self.run_id}
        # The old model on today's data splits a move into the data's part and the model's.
        by_old_model = self.forecaster.forecast([result.cell for result in results]) if self.forecaster else []
        old_model_ends = {result.forecast.cell_id: result.end_of_life for result in by_old_model}
        updated = []
        for row in rows:
            if previous := previous_rows.get(row["cell_id"]):
                row = row | _changes_with_cause(row, previous, old_model_ends.get(row["cell_id"]))
            updated.append(row)
        return updated


def changes_since(now: Row, before: Row | None) -> Row:
    """Return the columns of `cell_status` that compare a cell's row with its row of the previous run, if it had one.

    After a change of model, the two rows cannot show what moved the end of life, so `change_cause` is then null.
    """
    if before is None:
        return {"newly_at_risk": now["at_risk"], "eol_change_cycles": None, "change_cause": None}
    are_both_known = now.get("eol_cycle") is not None and before["eol_cycle"] is not None
    change_cycles = now["eol_cycle"] - before["eol_cycle"] if are_both_known else None
    is_from_data = now["model_version"] == before["model_version"] or now["status"] == "past_end_of_life"
    return {
        "newly_at_risk": now["at_risk"] and not before["at_risk"],
        "eol_change_cycles": change_cycles,
        "change_cause": "new data" if change_cycles and is_from_data else None,
    }


def _changes_with_cause(now: Row, before: Row, old_model_end: int | None) -> Row:
    """Return the columns of `changes_since`, with `change_cause` filled in where the model has changed.

    The cause is "new data" or "new model", whichever moved the forecast end of life further.
    `old_model_end` is the end of life that the previous run's model forecasts from today's data.
    """
    changes = changes_since(now, before)
    if changes["eol_change_cycles"] and changes["change_cause"] is None and old_model_end is not None:
        moved_by_data = abs(old_model_end - before["eol_cycle"])
        moved_by_model = abs(now["eol_cycle"] - old_model_end)
        changes["change_cause"] = "new data" if moved_by_data >= moved_by_model else "new model"
    return changes
