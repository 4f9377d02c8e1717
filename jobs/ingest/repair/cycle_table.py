"""Repairs a per-cycle table, and gives it the columns of `reported_cycles`, with its capacities in Ah."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.declaration import DeclaredValues, Removal
from fadecast.jobs.ingest.findings import Diagnostics, Finding, RefusalError
from fadecast.jobs.ingest.parse.headers.unit_spellings import normalise
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import (
    CAPACITY,
    CAPACITY_MEASURES,
    CHARGE_CAPACITY,
    DECLARED_PREFIX,
    EXTRA_PREFIX,
    IS_DISCHARGE,
    CycleKind,
)
from fadecast.jobs.ingest.repair import row_checks
from fadecast.jobs.ingest.repair.cycle_numbers import repair_cycle_numbers, round_fractional_cycles
from fadecast.jobs.ingest.repair.log_units import counter_unit_advice
from fadecast.jobs.ingest.repair.ownership import FileContext
from fadecast.jobs.ingest.repair.repaired_rows import RepairedTable
from fadecast.jobs.ingest.repair.sampling import quantile
from fadecast.jobs.ingest.repair.scales import NOMINAL_RANGE
from fadecast.jobs.ingest.repair.step_curves import resample_table_curves
from fadecast.jobs.ingest.repair.table_ages import prepare_ages
from fadecast.jobs.ingest.repair.temperature_faults import convert_kelvins
from fadecast.schemas.ages import EARLY_READINGS
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.tables.sources import REPORTED_CYCLES

KIND_WORDS = {
    **dict.fromkeys(("regular", "ageing", "aging", "cycling"), CycleKind.REGULAR.value),
    **dict.fromkeys(("reference", "checkup", "rpt", "diagnostic"), CycleKind.REFERENCE.value),
    **dict.fromkeys(("partial", "incomplete", "unfinished"), CycleKind.PARTIAL.value),
}
RELATIVE_MEASURES = CAPACITY_MEASURES[1:]
# Without a unit, a capacity is scaled to the nominal one and a voltage is in volts. Other columns become extras.
USABLE_WITHOUT_UNIT = {CAPACITY, CHARGE_CAPACITY, "cutoff_v", "top_v"}
# A retention with no unit that is above this is in per cent.
MAX_RETENTION_FRACTION = 2
# This quantile of a table's capacities stands for a full cycle, above the partial and faded ones.
FULL_CYCLE_QUANTILE = 0.75
STORED_COLUMNS = set(REPORTED_CYCLES.schema.names) - {"cell_id"}


def prepare_cycle_table(table: RawTable) -> RawTable:
    """Repair a per-cycle table before it is split by cell: fix signs, reject bad rows, and gather extras."""
    table = _use_relative_capacity(table)
    table = _join_half_cycles(table)
    table = _drop_minus_signs(table)
    table = round_fractional_cycles(table)
    table = prepare_ages(table)
    table = convert_kelvins(table, "temperature_c")
    table = row_checks.check_cycles(table)
    if table.date_order.swap_s:
        order = "day" if table.date_order.day_first else "month"
        detail = f"Its dates could be read either way round; they are read {order} first."
        table = table.with_findings(Finding.warning("date_order", detail, "If that is wrong, set `ingest.date_order`."))
    return _gather_extras(_decode_kinds_and_curves(table))


def repair_cycles(table: RawTable, cell_id: str, context: FileContext) -> RepairedTable:
    """Return one cell's cycles in order, each once, and in Ah, with what the table declares about the cell."""
    table, declared = _extract_declarations(table)
    nominal_ah = context.nominal_ah(cell_id) or declared.get("nominal_capacity_ah")
    relative_measure = next((name for name in RELATIVE_MEASURES if name in table.headers), None)
    is_unitless = CAPACITY in table.unitless
    if relative_measure:
        table = _scale_relative_capacity(table, relative_measure, nominal_ah)
    if is_unitless:
        table = _infer_capacity_unit(table, nominal_ah)
    table = repair_cycle_numbers(table, cell_id)
    rows = {name: values for name, values in table.columns.items() if name in STORED_COLUMNS}
    return RepairedTable(table, rows, uses_nominal=bool(relative_measure) or is_unitless, declared=declared)


def _use_relative_capacity(table: RawTable) -> RawTable:
    """Move a retention or a capacity per gram into the capacity column, unscaled, if the table has one.

    Its old name stays in `table.headers`, by which `repair_cycles` knows to scale it to Ah.
    """
    measure = next((name for name in RELATIVE_MEASURES if name in table.columns), None)
    if measure is None:
        return table
    return table.with_column(CAPACITY, table.columns[measure], table.headers[measure]).without_columns(measure)


def _join_half_cycles(table: RawTable) -> RawTable:
    """Turn a table with a row for each charge and each discharge into one with a row for each cycle."""
    if IS_DISCHARGE not in table.columns:
        return table
    is_charge = table.columns[IS_DISCHARGE] == 0
    follows_charge = np.append(False, is_charge[:-1])
    for of_discharge, of_charge in ((CAPACITY, CHARGE_CAPACITY), ("discharge_energy_wh", "charge_energy_wh")):
        if of_discharge in table.columns:
            values = np.where(follows_charge, np.abs(np.roll(table.columns[of_discharge], 1)), np.nan)
            table = table.with_column(of_charge, values, table.headers[of_discharge], of_discharge in table.unitless)
    count = int(is_charge.sum())
    finding = Finding.info(
        "half_cycles_joined", "Each row of a charge is joined to the discharge after it.", rows=count
    )
    return (
        table.with_rows(~is_charge)
        .without_columns(IS_DISCHARGE)
        .with_diagnostics(Diagnostics((finding,), rows_empty=count))
    )


def _drop_minus_signs(table: RawTable) -> RawTable:
    """Negate the discharge capacity, energy or current if most of its values are negative."""
    for name in (CAPACITY, "discharge_energy_wh", "discharge_current_a"):
        values = table.columns.get(name)
        if values is not None and np.sum(values < 0) > np.sum(values > 0):
            table = table.with_columns({name: -values})
            if name == CAPACITY:
                detail = "The discharge capacities are negative; their sign is dropped."
                table = table.with_findings(Finding.info("capacity_sign", detail))
    return table


def _decode_kinds_and_curves(table: RawTable) -> RawTable:
    """Replace the table's words for kinds of cycle by ours, and put its discharge curves on an even grid."""
    columns: Frame = {}
    if "kind" in table.columns:
        kinds = [KIND_WORDS.get(normalise(label)) for label in table.labels["kind"]]
        columns["kind"] = np.array([*kinds, None], object)[table.columns["kind"]]
    if table.curve_v is not None:
        columns["curve_ah"] = resample_table_curves(table.columns["curve_ah"], table.curve_v)
        columns["voltage_high_v"] = np.full(table.rows, table.curve_v[0])
        columns["voltage_low_v"] = np.full(table.rows, table.curve_v[-1])
    return table.without_columns("barcode").with_columns(columns)


def _gather_extras(table: RawTable) -> RawTable:
    """Pack the unknown columns into `extras`, with the known ones that lack a unit: their trend may still help."""
    headers = {name: name.removeprefix(EXTRA_PREFIX) for name in table.columns if name.startswith(EXTRA_PREFIX)}
    headers |= {name: table.headers[name] for name in (table.unitless & table.columns.keys()) - USABLE_WITHOUT_UNIT}
    if not headers:
        return table
    extras = {headers[name]: table.columns[name] for name in sorted(headers, key=lambda name: headers[name])}
    return table.without_columns(*headers).with_columns({"extras": _as_json_objects(extras)})


def _as_json_objects(columns: Frame) -> Array:
    """Return each row as a JSON object of its finite numbers, or None if it has none."""
    members = []
    for name, values in columns.items():
        numbers = pa.array(values, mask=~np.isfinite(values)).cast(pa.string())
        members.append(pc.binary_join_element_wise(f",{json.dumps(name)}:", numbers, "").fill_null(""))
    joined = pc.utf8_slice_codeunits(pc.binary_join_element_wise(*members, ""), 1)  # Without the first comma.
    objects = pc.if_else(pc.equal(joined, ""), None, pc.binary_join_element_wise("{", joined, "}", ""))
    return np.asarray(objects.to_numpy(zero_copy_only=False))


def _extract_declarations(table: RawTable) -> tuple[RawTable, DeclaredValues]:
    """Return one cell's rows without the columns of `cells.csv`, and the values of those that hold only one."""
    names = [name for name in table.columns if name.startswith(DECLARED_PREFIX)]
    declared = {}
    for name in names:
        values = {value for value in set(table.columns[name]) if value == value} - {"", Removal.REMOVE}
        if len(values) == 1:
            declared[name.removeprefix(DECLARED_PREFIX)] = values.pop()
        elif values:
            detail = f"`{table.headers[name]}` changes within a cell, so it declares nothing for that cell."
            finding = Finding.warning("declaration_varies", detail, "Give the cell one value in cells.csv.")
            table = table.with_findings(finding)
    if names:
        table = table.without_columns(*names)
    return table, declared


def _scale_relative_capacity(table: RawTable, measure: str, nominal_ah: float | None) -> RawTable:
    """Turn one cell's relative capacities into Ah by its nominal capacity, or warn that they are not in Ah."""
    values, header = table.columns[CAPACITY], table.headers[CAPACITY]
    oldest_first = np.argsort(table.columns.get("cycle", -values))  # Without cycles, the highest values are earliest.
    early = float(np.median(values[oldest_first[:EARLY_READINGS]]))
    is_retention = measure == "retention"
    if is_retention and early > MAX_RETENTION_FRACTION:
        values = values / 100
    if nominal_ah and is_retention:
        values = values * nominal_ah
        finding = Finding.info("capacity_relative", f"`{header}` is read as a share of the nominal capacity.")
    elif nominal_ah and early > 0:
        values = values * nominal_ah / early
        detail = f"`{header}` is scaled so that the cell starts at its nominal capacity."
        finding = Finding.info("capacity_relative", detail)
    else:
        cell = "a cell of 1 Ah" if is_retention else "a cell of 1 g or 1 cm²"
        detail = f"`{header}` is no capacity in Ah, so it is stored as that of {cell}. SOH and life are not affected."
        action = "For true capacities, give `nominal_capacity_ah` in cells.csv."
        finding = Finding.warning("capacity_relative", detail, action)
    return table.with_columns({CAPACITY: values}).with_findings(finding)


def _infer_capacity_unit(table: RawTable, nominal_ah: float | None) -> RawTable:
    """Read a capacity that names no unit in Ah or mAh, whichever fits the nominal capacity, or refuse it."""
    share = quantile(table.columns[CAPACITY], FULL_CYCLE_QUANTILE) / (nominal_ah or np.nan)
    header = table.headers[CAPACITY]
    for unit, scale in (("Ah", 1), ("mAh", 1e-3)):
        if NOMINAL_RANGE[0] / 2 < share * scale < NOMINAL_RANGE[1]:
            scaled = {name: table.columns[name] * scale for name in table.unitless & {CAPACITY, CHARGE_CAPACITY}}
            finding = Finding.info("unit_inferred", f"`{header}` is read in {unit}, as fits the nominal capacity.")
            return table.with_columns(scaled).with_findings(finding)
    or_nominal = "" if nominal_ah else " Or give the cell's nominal capacity in cells.csv."
    raise RefusalError(f"`{header}` names no unit. {counter_unit_advice(table)}{or_nominal}")
