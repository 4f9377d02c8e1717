"""The day on which each finished cell's life ended."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import TableReader
from fadecast.schemas.contract import PERCENTILES

END_DATE_COLUMNS = tuple(f"eol_date_p{percentile}" for percentile in PERCENTILES)


def with_end_dates(statuses: pa.Table, cycles: TableReader) -> pa.Table:
    """Return the rows of `cell_status`, with the day on which its life ended in a finished cell's `eol_date_*`.

    That is the day of the first reading at or after its end of life. It stays null if the logs carry no dates.
    """
    finished = statuses.filter(pc.field("status") == "past_end_of_life").select(["cell_id", "eol_cycle", "eol_days"])
    # Days in storage are rounded to whole days when the end of life is found.
    is_ended = (pc.field("cycle") >= pc.field("eol_cycle")) | (pc.field("elapsed_days") + 0.5 >= pc.field("eol_days"))
    end_dates: dict[str, date] = {}
    columns = ["cell_id", "cycle", "elapsed_days", "start_time", "end_time"]
    for part in cycles.parts_matching("cell_id", finished["cell_id"].to_pylist(), columns):
        dated = part.append_column("day", pc.coalesce(part["end_time"], part["start_time"]).cast(pa.date32()))
        first_days = dated.join(finished, "cell_id").filter(is_ended).group_by("cell_id").aggregate([("day", "min")])
        end_dates |= {row["cell_id"]: row["day_min"] for row in first_days.to_pylist()}
    ended_on = pa.array([end_dates.get(cell_id) for cell_id in statuses["cell_id"].to_pylist()], pa.date32())
    for name in END_DATE_COLUMNS:
        index = statuses.schema.get_field_index(name)
        statuses = statuses.set_column(index, statuses.schema.field(index), pc.coalesce(ended_on, statuses[name]))
    return statuses
