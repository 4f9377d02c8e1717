"""Gives a per-cycle table the columns of `reported_cycles`, with its capacities in Ah."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.mending.curves import from_points
from fadecast.jobs.ingest.readers.cell_sheet import REMOVED, Declaration
from fadecast.jobs.ingest.readers.table import DECLARED, EXTRA
from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.frames import Array, Frame
from fadecast.schemas.logs import Reading

CAPACITY = "discharge_capacity_ah"
KINDS = {
    **dict.fromkeys(("regular", "ageing", "aging", "cycling"), "regular"),
    **dict.fromkeys(("reference", "checkup", "rpt", "diagnostic"), "reference"),
    **dict.fromkeys(("partial", "incomplete", "unfinished"), "partial"),
}
# A retention with no unit that is above this is in per cent.
LARGEST_FRACTION = 2
EARLY_CYCLES = 5


def take_relative_as_capacity(reading: Reading) -> str | None:
    """Lets a retention or a capacity per gram stand in for the capacity. Returns which, if the table has only that."""
    quantity = next((name for name in ("specific_capacity", "retention") if name in reading.columns), None)
    if quantity:
        reading.columns[CAPACITY], reading.headers[CAPACITY] = reading.columns.pop(quantity), reading.headers[quantity]
    return quantity


def scale_relative(reading: Reading, quantity: str, nominal: Callable[[], float | None]) -> None:
    """Turns one cell's relative capacities into Ah by its nominal capacity, or says that they are not in Ah."""
    values, header, nominal_ah = reading.columns[CAPACITY], reading.headers[CAPACITY], nominal()
    early = float(np.median(values[np.argsort(reading.columns.get("cycle", -values))[:EARLY_CYCLES]]))
    if quantity == "retention" and early > LARGEST_FRACTION:
        values = values / 100
    if nominal_ah and quantity == "retention":
        values = values * nominal_ah
        reading.note("capacity_relative", f"`{header}` is read as a share of the nominal capacity.")
    elif nominal_ah and early > 0:
        values = values * nominal_ah / early
        reading.note("capacity_relative", f"`{header}` is scaled so that the cell starts at its nominal capacity.")
    else:
        cell = "a cell of 1 Ah" if quantity == "retention" else "a cell of 1 g or 1 cm²"
        detail = f"`{header}` is no capacity in Ah, so it is stored as that of {cell}. SOH and life are not affected."
        reading.note("capacity_relative", detail, "For true capacities, give `nominal_capacity_ah` in cells.csv.")
    reading.columns[CAPACITY] = values


def take_declarations(reading: Reading, cell_id: str) -> Declaration:
    """Removes from one cell's rows the columns of `cells.csv`, and returns those that hold a single value."""
    declared = {}
    for name in [name for name in reading.columns if name.startswith(DECLARED)]:
        values = {value for value in set(reading.columns.pop(name)) if value == value} - {"", REMOVED}
        if len(values) == 1:
            declared[name.removeprefix(DECLARED)] = values.pop()
        elif values:
            detail = (
                f"`{reading.headers[name]}` changes within a cell, such as {cell_id}, so it declares nothing there."
            )
            if not any(finding.detail.startswith(f"`{reading.headers[name]}` changes") for finding in reading.findings):
                reading.note("declaration_varies", detail, "Give the cell one value in cells.csv.")
    return declared


def gather_columns(reading: Reading) -> None:
    """Decodes `kind`, puts Q(V) on its grid, and packs all further columns into `extras`."""
    columns = reading.columns
    columns.pop("barcode", None)
    if "kind" in columns:
        kinds = [KINDS.get(bare(label)) for label in reading.labels["kind"]]
        columns["kind"] = np.array([*kinds, None], object)[columns["kind"]]
    if reading.curve_v is not None:
        columns["curve_ah"] = from_points(columns["curve_ah"], reading.curve_v)
        columns["voltage_high_v"] = np.full(reading.rows, reading.curve_v[0])
        columns["voltage_low_v"] = np.full(reading.rows, reading.curve_v[-1])
    for name in (reading.unitless & columns.keys()) - {CAPACITY, "charge_capacity_ah", "cutoff_v", "top_v"}:
        columns[EXTRA + reading.headers[name]] = columns.pop(name)  # Its trend may still help the forecast.
    if extras := {name.removeprefix(EXTRA): columns.pop(name) for name in sorted(columns) if name.startswith(EXTRA)}:
        columns["extras"] = _as_json(extras)


def _as_json(columns: Frame) -> Array:
    members = [
        pc.binary_join_element_wise(
            f",{json.dumps(name)}:", pa.array(values, mask=~np.isfinite(values)).cast(pa.string()), ""
        ).fill_null("")
        for name, values in columns.items()
    ]
    joined = pc.utf8_slice_codeunits(pc.binary_join_element_wise(*members, ""), 1)
    objects = pc.if_else(pc.equal(joined, ""), None, pc.binary_join_element_wise("{", joined, "}", ""))
    return np.asarray(objects.to_numpy(zero_copy_only=False))
