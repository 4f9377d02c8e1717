"""Repairs a raw log, in the order in which each repair needs the one before."""

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.parse.headers.unit_spellings import normalise
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import COUNTER_ELECTRODE, COUNTERS
from fadecast.jobs.ingest.repair import row_checks
from fadecast.jobs.ingest.repair.counters import CapacityCounter, derive_current, find_counter, recognise_net_counter
from fadecast.jobs.ingest.repair.direction import repair_sign
from fadecast.jobs.ingest.repair.flow import Flow
from fadecast.jobs.ingest.repair.log_units import counter_unit_advice, repair_current_ranges, repair_voltage_unit
from fadecast.jobs.ingest.repair.net_capacity import net_capacity
from fadecast.jobs.ingest.repair.ownership import FileContext
from fadecast.jobs.ingest.repair.repaired_rows import RepairedTable
from fadecast.jobs.ingest.repair.sampling import subsample
from fadecast.jobs.ingest.repair.scales import Scales, apply_scales, choose_scales
from fadecast.jobs.ingest.repair.temperature_faults import convert_kelvins, drop_unplugged_sensor
from fadecast.jobs.ingest.repair.timeline import repair_time
from fadecast.schemas.measurement_columns import CURRENT, NET, RESISTANCE, TEMPERATURE, VOLTAGE
from fadecast.schemas.tables.ingest import MEASUREMENTS

MAX_ZERO_VOLTAGE_SHARE = 0.1
STORED_COLUMNS = set(MEASUREMENTS.schema.names) - {"cell_id"}


def prepare_log(log: RawTable) -> RawTable:
    """Repair a log before it is split by cell: fix its voltage and temperature, and reject impossible rows."""
    log = _subtract_counter_electrode(log)
    log = repair_voltage_unit(log)
    log = convert_kelvins(log, TEMPERATURE)
    return row_checks.check_log(log)


def repair_log(log: RawTable, cell_id: str, context: FileContext) -> RepairedTable:
    """Return one cell's samples in order and in true units, with charging positive and the net charge counted."""
    log, is_time_unit_known = repair_time(log)
    log = recognise_net_counter(log)
    log = _warn_of_zero_voltage(log)
    if CURRENT not in log.columns:
        if log.unitless & set(COUNTERS):
            raise RefusalError(f"It has no current column, and its capacity has no unit. {counter_unit_advice(log)}")
        log = derive_current(log)
    log = repair_sign(log)

    flow, counter = _analyse(log)
    if counter and (in_one_range := repair_current_ranges(log, flow, counter)):
        log = in_one_range
        flow, counter = _analyse(log)
    choice = choose_scales(log, flow, counter, is_time_unit_known, context.nominal_ah(cell_id))
    log = apply_scales(log, choice)
    if choice.scales != Scales():
        flow, counter = _analyse(log)

    net_ah, findings = net_capacity(flow, counter)
    log = drop_unplugged_sensor(log.with_columns({NET: net_ah}).with_findings(*findings))
    stored = STORED_COLUMNS - (log.unitless & {RESISTANCE})
    samples = {name: values for name, values in log.columns.items() if name in stored}
    return RepairedTable(log, samples, choice.uses_nominal)


def _analyse(log: RawTable) -> tuple[Flow, CapacityCounter | None]:
    """Return the analysis of the log's current, and its capacity counter if it has one that moves."""
    flow = Flow(log.columns)
    counter = find_counter(flow) if len(flow.starts) else None
    return flow, counter


def _subtract_counter_electrode(log: RawTable) -> RawTable:
    """Give a three-electrode log, which has each electrode against a reference, the voltage between the two."""
    if COUNTER_ELECTRODE not in log.columns:
        return log
    header = log.headers[VOLTAGE]
    is_working_electrode = normalise(header).startswith("ewe") and "ece" not in normalise(header)
    if is_working_electrode:
        detail = (
            f"It has three electrodes, so the cell's voltage is `{header}` less `{log.headers[COUNTER_ELECTRODE]}`."
        )
        voltage = log.columns[VOLTAGE] - log.columns[COUNTER_ELECTRODE]
        log = log.with_columns({VOLTAGE: voltage}).with_findings(Finding.info("voltage_derived", detail))
    return log.without_columns(COUNTER_ELECTRODE)


def _warn_of_zero_voltage(log: RawTable) -> RawTable:
    """Return the log with a warning if many of its rows have no voltage."""
    if not np.mean(subsample(log.columns[VOLTAGE]) == 0) > MAX_ZERO_VOLTAGE_SHARE:
        return log
    detail = f"`{log.headers[VOLTAGE]}` is exactly zero in many rows, so partial cycles may pass as full ones."
    return log.with_findings(Finding.warning("voltage_zero", detail, "Export the log again."))
