"""Repairs the unit of a log's voltage, and of a current whose unit changes from step to step."""

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.parse.headers.advice import mapping_setting
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import CHARGE_COUNTER, DISCHARGE_COUNTER, NET_COUNTER, SHARED_COUNTER
from fadecast.jobs.ingest.repair.counters import CapacityCounter
from fadecast.jobs.ingest.repair.flow import Flow
from fadecast.jobs.ingest.repair.net_capacity import ROWS_TO_REFUTE
from fadecast.jobs.ingest.repair.sampling import median, quantile, subsample
from fadecast.schemas.measurement_columns import CURRENT, VOLTAGE

# A voltage with no unit is in volts up to a module's, and in millivolts within a cell's. Between, it could be either.
MAX_MODULE_V = 100
CELL_MV = (1000, 6000)
MAX_PACK_V = 2000
# How near to a whole number the logarithm of a ratio must be, for that to be a power of ten.
NEAR_DECADE = 0.05
KNOWN_COUNTER_NAMES = {
    CHARGE_COUNTER: "Charge capacity",
    DISCHARGE_COUNTER: "Discharge capacity",
    SHARED_COUNTER: "Capacity",
    NET_COUNTER: "Net capacity",
}


def unit_advice(names: dict[str, str], units: tuple[str, ...]) -> str:
    """Return a sentence that tells the user how to set `ingest.columns` for each of the possible `units`.

    `names` maps each header that lacks a unit to the name by which fadecast knows it, such as `Voltage`.
    """
    choices = [
        f"for {unit}, `{mapping_setting({header: f'{name} ({unit})' for header, name in names.items()})}`"
        for unit in units
    ]
    return f"Name the unit in the header, or set `ingest.columns` under [ingest]: {'; '.join(choices)}."


def counter_unit_advice(table: RawTable) -> str:
    """Return advice on how to give a unit to the capacity columns that have none."""
    names = {table.headers[column]: name for column, name in KNOWN_COUNTER_NAMES.items() if column in table.unitless}
    return unit_advice(names, ("Ah", "mAh"))


def repair_voltage_unit(log: RawTable) -> RawTable:
    """Convert a voltage that can only be in millivolts, and refuse one whose unit cannot be told."""
    sample = np.abs(subsample(log.columns[VOLTAGE]))
    typical = quantile(sample[np.isfinite(sample)], 0.5)
    header = log.headers[VOLTAGE]
    is_unitless = VOLTAGE in log.unitless
    lowest_mv = CELL_MV[0] if is_unitless else MAX_PACK_V
    if lowest_mv < typical < CELL_MV[1]:
        finding = Finding.info("voltage_unit", f"`{header}` is about {typical:.0f}, so it is read as millivolts.")
        return log.with_columns({VOLTAGE: log.columns[VOLTAGE] / 1000}).with_findings(finding)
    if is_unitless and typical > MAX_MODULE_V:
        advice = unit_advice({header: "Voltage"}, ("V", "mV"))
        raise RefusalError(f"`{header}` names no unit, and {typical:.4g} could be volts or millivolts. {advice}")
    return log


def repair_current_ranges(log: RawTable, flow: Flow, counter: CapacityCounter) -> RawTable | None:
    """Return the log with its current corrected in the steps where the counter shows it to be a power of ten off.

    Return None if there is no such step.
    """
    log_integrated = np.log10(flow.sum_per_step(flow.integrated))
    log_counted = np.log10(flow.sum_per_step(np.fmax(counter.rise, 0)))
    offsets = log_counted - log_integrated
    is_informative = np.isfinite(offsets) & (flow.stops - flow.starts >= ROWS_TO_REFUTE)
    if not is_informative.any():
        return None
    offsets -= quantile(offsets[is_informative], 0.5)
    decades = np.where(is_informative & (np.abs(offsets - np.round(offsets)) < NEAR_DECADE), np.round(offsets), 0)
    if not decades.any():
        return None
    usual = median(log_integrated[is_informative & (decades == 0)])
    is_counter_wrong = np.abs(log_integrated + decades - usual) > np.abs(log_integrated - usual)
    decades[is_counter_wrong] = 0
    if not decades.any():
        return None
    detail = f"`{log.headers.get(CURRENT)}` changes its unit in some steps, as the counter shows; it is corrected."
    action = "Check the channel's current ranges and the export."
    log = log.with_columns({CURRENT: log.columns[CURRENT] * 10.0 ** flow.spread_to_rows(decades)})
    return log.with_findings(Finding.warning("current_range", detail, action, int(np.count_nonzero(decades))))
