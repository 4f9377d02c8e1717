"""Notices when files are missing from the middle of a cell's life, so that its cycles are counted too low."""

from dataclasses import dataclass

import numpy as np

from fadecast.jobs.ingest.cycles.reuse import have_same_conditions
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.quantities import CAPACITY, DAYS, CycleKind
from fadecast.jobs.ingest.repair.sampling import median
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.units import DAY_S

# A gap between two files is suspect if this many cycles would have fitted into it.
CYCLES_IN_A_GAP = 10
CYCLES_TO_COMPARE = 3
# A cell that merely rests loses less than this share of its capacity.
SUSPECT_LOSS = 0.03
# To lose this share is a whole life's fade.
LIFETIME_LOSS = 0.2
FIX = "Add the logs of that time. If the cell was not cycled then, give the later logs a cell id of their own."


@dataclass(frozen=True)
class MissingLogs:
    """The gap in time between two of a cell's files across which it loses the most capacity."""

    loss: float
    """As a share of the capacity before the gap, beyond what the cell usually loses from cycle to cycle."""
    detail: str

    @property
    def hides_life(self) -> bool:
        """Whether the cell loses so much capacity across the gap that its cycle life cannot be determined."""
        return self.loss >= LIFETIME_LOSS

    @property
    def reason(self) -> str:
        """The message that describes the gap and its fix, given as the reason for having no SOH if `hides_life`."""
        return f"{self.detail} {FIX}"

    @property
    def finding(self) -> Finding:
        """The warning about the gap."""
        return Finding.warning("cell_logs_missing", self.detail, FIX)


def find_missing_logs(cycles: Frame) -> MissingLogs | None:
    """Return the worst gap in which capacity is lost and no cycle is counted, if the cell has one."""
    dates = cycles.get("end_time", cycles.get("start_time"))
    if dates is None or DAYS in cycles or cycles["source"][0] == cycles["source"][-1]:
        return None
    regular = take(cycles | {"date": dates}, (cycles["kind"] == CycleKind.REGULAR) & ~np.isnan(dates))
    elapsed_s, counted = np.diff(regular["date"]), np.diff(regular["cycle"])
    is_new_file = np.diff(regular["source"]) != 0
    if is_new_file.all():  # With a file for each cycle, the usual cycle time is that from file to file.
        cycle_s = median(elapsed_s / counted) if len(counted) else np.nan
    else:
        cycle_s = median((elapsed_s / counted)[~is_new_file])
    is_gap = is_new_file & (elapsed_s > np.maximum((counted + CYCLES_IN_A_GAP) * cycle_s, DAY_S))
    if "cycler_cycle" in regular:  # A count that runs on has counted whatever cycles there were.
        is_gap &= ~(np.diff(regular["cycler_cycle"]) >= counted)
    if not is_gap.any():
        return None
    usual_loss = max(0.0, median(1 - regular[CAPACITY][1:] / regular[CAPACITY][:-1]))
    gaps = []
    for row in np.flatnonzero(is_gap) + 1:
        before = take(regular, slice(max(0, row - CYCLES_TO_COMPARE), row))
        after = take(regular, slice(row, row + CYCLES_TO_COMPARE))
        before_ah, after_ah = median(before[CAPACITY]), median(after[CAPACITY])
        loss = 1 - after_ah / before_ah - CYCLES_TO_COMPARE * usual_loss
        if loss > SUSPECT_LOSS and have_same_conditions(after, before):
            detail = (
                f"Its capacity falls from {before_ah:.3g} to {after_ah:.3g} Ah across a gap of "
                f"{elapsed_s[row - 1] / DAY_S:.0f} days before {after['source_file'][0]}. Logs seem to be missing, so "
                f"its cycles from {after['cycle'][0]:.0f} on are numbered too low."
            )
            gaps.append(MissingLogs(loss, detail))
    return max(gaps, key=lambda gap: gap.loss, default=None)
