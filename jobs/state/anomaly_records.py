"""Stores new anomalies beside the earlier ones, and joins those that struck several cells at once into one finding.

An episode is here a row of `anomalies`.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import Transaction
from fadecast.jobs.state.forecaster import Anomaly
from fadecast.lstm.state.anomalies import SAME_EPISODE_S, TEMPERATURE, VOLTAGE
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.state import ANOMALIES, ANOMALY_SAMPLES

FINDING_CODE = "state_anomaly"
# Episodes of one measure that begin within this time of the first, in at least this many cells, have one cause.
SHARED_CAUSE_WITHIN = timedelta(hours=2)
MIN_CELLS_WITH_SHARED_CAUSE = 3
SHARED_CAUSES = {VOLTAGE: "a fault of the cycler", TEMPERATURE: "the chamber has failed"}
NAMES_AND_UNITS = {VOLTAGE: ("voltage", "V"), TEMPERATURE: ("temperature", "°C")}


def record_anomalies(lake: Transaction, found: Sequence[Anomaly]) -> int:
    """Add the new anomalies to `anomalies`, `anomaly_samples` and `quality_findings`, and return how many are new.

    Those of cells that have left the lake are deleted, as are earlier runs' findings.
    """
    cell_ids = set(lake.read(CELLS, ["cell_id"])["cell_id"].to_pylist())
    earlier = [row for row in lake.rows(ANOMALIES) if row["cell_id"] in cell_ids]
    new = merge_repeats([anomaly.row for anomaly in found], earlier)
    findings = [_finding_row(group) for group in group_by_cause(new)]
    lake.replace(ANOMALIES, ANOMALIES.from_rows([*earlier, *new]))

    is_earlier = pc.field("anomaly_id").isin(pa.array([row["anomaly_id"] for row in earlier], pa.string()))
    samples_by_id = {anomaly.row["anomaly_id"]: anomaly.samples for anomaly in reversed(found)}  # The first wins.
    new_samples = ANOMALY_SAMPLES.from_rows(sample for row in new for sample in samples_by_id[row["anomaly_id"]])
    lake.replace(ANOMALY_SAMPLES, pa.concat_tables([lake.read(ANOMALY_SAMPLES, where=is_earlier), new_samples]))

    is_stale = (pc.field("code") == FINDING_CODE) & (pc.field("run_id") != lake.run["run_id"])
    lake.replace_findings(is_stale, findings)
    return len(new)


def merge_repeats(found: Sequence[Row], earlier: Sequence[Row]) -> list[Row]:
    """Return the anomalies in `found` that are new. One that continues a known anomaly lengthens that row in place."""
    known = defaultdict(list)
    for episode in earlier:
        known[episode["cell_id"], episode["measure"]].append(episode)
    new = []
    for episode in found:
        of_same_cell = known[episode["cell_id"], episode["measure"]]
        if not any(_extend_if_continued(other, episode) for other in of_same_cell):
            of_same_cell.append(episode)
            new.append(episode)
    return new


def group_by_cause(episodes: Sequence[Row]) -> list[list[Row]]:
    """Return the episodes in one group for each finding: those that began together in several cells, or one alone.

    The rows of a shared finding are changed in place, to hold its id, its count of cells and its cause.
    """
    dated = [episode for episode in episodes if episode["start_time"]]
    groups: list[list[Row]] = []
    for episode in sorted(dated, key=lambda episode: (episode["measure"], episode["start_time"])):
        if not groups or not _began_together(groups[-1][0], episode):
            groups.append([])
        groups[-1].append(episode)
    shared = [group for group in groups if len(group) >= MIN_CELLS_WITH_SHARED_CAUSE]
    for group in shared:
        cause = SHARED_CAUSES[group[0]["measure"]]
        for episode in group:
            episode.update(finding_id=group[0]["anomaly_id"], cells_affected=len(group), likely_cause=cause)
    return shared + [[episode] for episode in episodes if episode["cells_affected"] == 1]


def _began_together(first: Row, later: Row) -> bool:
    """Return whether two dated episodes are of one measure, and began close enough together to share a cause."""
    return bool(
        first["measure"] == later["measure"] and later["start_time"] - first["start_time"] <= SHARED_CAUSE_WITHIN
    )


def _extend_if_continued(earlier: Row, later: Row) -> bool:
    """Return whether `later` continues or repeats the episode `earlier`, and if so lengthen `earlier` to cover it."""
    if earlier["start_time"] and later["start_time"]:
        delay_s = (later["start_time"] - earlier["start_time"]).total_seconds()
    elif earlier["source_file"] == later["source_file"]:
        delay_s = later["start_second"] - earlier["start_second"]
    else:
        return False
    if not -SAME_EPISODE_S < delay_s < earlier["duration_seconds"] + SAME_EPISODE_S:
        return False
    earlier["duration_seconds"] = max(earlier["duration_seconds"], delay_s + later["duration_seconds"])
    return True


def _finding_row(group: list[Row]) -> Row:
    """Return the row of `quality_findings` that reports a group of episodes with one cause."""
    first = group[0]
    measure, unit = NAMES_AND_UNITS[first["measure"]]
    when = f"{first['start_time']:%Y-%m-%d %H:%M} UTC" if first["start_time"] else f"{first['start_second']:,.0f} s"
    cells = f"{len(group)} cells, such as {first['cell_id']}," if len(group) > 1 else first["cell_id"]
    return {
        "code": FINDING_CODE,
        "severity": "warning",
        "cell_id": first["cell_id"] if len(group) == 1 else None,
        "detail": f"At {when} the {measure} of {cells} left its band: {first['seen']:.4g} {unit} where "
        f"{first['expected']:.4g} {unit} was expected. Likely cause: {first['likely_cause']}.",
        "action": "Look at the cell and its channel. The report and `anomalies` show measured beside expected.",
    }
