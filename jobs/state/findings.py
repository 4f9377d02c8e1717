"""Stores new anomalies beside the earlier ones, and joins those that struck several cells at once into one finding."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import Transaction
from fadecast.lstm.state.anomalies import SAME_EPISODE_S, TEMPERATURE, VOLTAGE
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.state import ANOMALIES, ANOMALY_SAMPLES

CODE = "state_anomaly"
# Episodes of one measure that begin within this time of the first, in at least this many cells, have one cause.
TOGETHER, FEWEST_SHARING = timedelta(hours=2), 3
SHARED_CAUSES = {VOLTAGE: "a fault of the cycler", TEMPERATURE: "the chamber has failed"}
NAMES_AND_UNITS = {VOLTAGE: ("voltage", "V"), TEMPERATURE: ("temperature", "°C")}


def record_anomalies(lake: Transaction, found: Sequence[tuple[Row, list[Row]]]) -> int:
    """Returns how many episodes are new."""
    cell_ids = set(lake.read(CELLS, ["cell_id"])["cell_id"].to_pylist())
    earlier = [row for row in lake.rows(ANOMALIES) if row["cell_id"] in cell_ids]
    new = without_repeats([row for row, _ in found], earlier)
    findings = [_finding(group) for group in join_shared(new)]
    is_kept = pc.field("anomaly_id").isin(pa.array([row["anomaly_id"] for row in earlier], pa.string()))
    samples_by_id = {row["anomaly_id"]: samples for row, samples in reversed(found)}
    samples = ANOMALY_SAMPLES.from_rows(sample for row in new for sample in samples_by_id[row["anomaly_id"]])
    lake.replace(ANOMALIES, ANOMALIES.from_rows([*earlier, *new]))
    lake.replace(ANOMALY_SAMPLES, pa.concat_tables([lake.read(ANOMALY_SAMPLES, where=is_kept), samples]))
    is_stale = (pc.field("code") == CODE) & (pc.field("run_id") != lake.run["run_id"])
    lake.replace_findings(is_stale, findings)
    return len(new)


def without_repeats(found: Sequence[Row], earlier: Sequence[Row]) -> list[Row]:
    """The episodes that are new. One that carries on another only lengthens it."""
    known, new = defaultdict(list), []
    for row in earlier:
        known[row["cell_id"], row["measure"]].append(row)
    for row in found:
        if not any(_carried_on(other, row) for other in known[row["cell_id"], row["measure"]]):
            known[row["cell_id"], row["measure"]].append(row)
            new.append(row)
    return new


def join_shared(episodes: Sequence[Row]) -> list[list[Row]]:
    """The episodes by finding. Those that share one are given its id, its count of cells and its cause."""
    groups: list[list[Row]] = []
    for row in sorted((row for row in episodes if row["start_time"]), key=lambda r: (r["measure"], r["start_time"])):
        first = groups[-1][0] if groups else None
        if not first or first["measure"] != row["measure"] or row["start_time"] - first["start_time"] > TOGETHER:
            groups.append([])
        groups[-1].append(row)
    shared = [group for group in groups if len(group) >= FEWEST_SHARING]
    for group in shared:
        cause = SHARED_CAUSES[group[0]["measure"]]
        for row in group:
            row.update(finding_id=group[0]["anomaly_id"], cells_affected=len(group), likely_cause=cause)
    return shared + [[row] for row in episodes if row["cells_affected"] == 1]


def _carried_on(earlier: Row, later: Row) -> bool:
    """Lengthens `earlier` if `later` is the same episode, seen again or from another window."""
    if earlier["start_time"] and later["start_time"]:
        apart_s = (later["start_time"] - earlier["start_time"]).total_seconds()
    elif earlier["source_file"] == later["source_file"]:
        apart_s = later["start_second"] - earlier["start_second"]
    else:
        return False
    if not -SAME_EPISODE_S < apart_s < earlier["duration_seconds"] + SAME_EPISODE_S:
        return False
    earlier["duration_seconds"] = max(earlier["duration_seconds"], apart_s + later["duration_seconds"])
    return True


def _finding(group: list[Row]) -> Row:
    first = group[0]
    measure, unit = NAMES_AND_UNITS[first["measure"]]
    when = f"{first['start_time']:%Y-%m-%d %H:%M} UTC" if first["start_time"] else f"{first['start_second']:,.0f} s"
    who = f"{len(group)} cells, such as {first['cell_id']}," if len(group) > 1 else first["cell_id"]
    return {
        "code": CODE,
        "severity": "warning",
        "cell_id": first["cell_id"] if len(group) == 1 else None,
        "detail": f"At {when} the {measure} of {who} left its band: {first['seen']:.4g} {unit} where "
        f"{first['expected']:.4g} {unit} was expected. Likely cause: {first['likely_cause']}.",
        "action": "Look at the cell and its channel. The report and `anomalies` show measured beside expected.",
    }
