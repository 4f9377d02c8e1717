"""Turns a log's checked rows into the columns of `measurements`."""

import numpy as np

from fadecast.jobs.ingest.mending.capacity import net_capacity
from fadecast.jobs.ingest.mending.counters import counter_of, current_from_counters, recognise_net_counter
from fadecast.jobs.ingest.mending.direction import settle_sign
from fadecast.jobs.ingest.mending.flow import Flow
from fadecast.jobs.ingest.mending.sampling import thinned
from fadecast.jobs.ingest.mending.scales import UNIT_FIX, Nominal, settle_ranges, settle_scales
from fadecast.jobs.ingest.mending.timeline import settle_time
from fadecast.schemas.frames import Frame, run_starts
from fadecast.schemas.logs import COUNTERS, CURRENT, NET, RESISTANCE, TEMPERATURE, VOLTAGE, Reading, RefusalError
from fadecast.schemas.tables.ingest import MEASUREMENTS

# No cell warms or cools by this much from one row to the next and then holds exactly 0 °C.
SENSOR_JUMP_C = 5
# A column that changes in fewer of its rows than this holds a chamber's set points, which do jump.
SET_POINT_CHANGES = 0.02
MOST_ZERO_VOLTAGES = 0.1


def settle_samples(reading: Reading, nominal: Nominal) -> Frame:
    """The log's samples in true units and order. Repairs, and rows with no place in time, are noted on `reading`."""
    time_is_sure = settle_time(reading)
    recognise_net_counter(reading)
    if np.mean(thinned(reading.columns[VOLTAGE]) == 0) > MOST_ZERO_VOLTAGES:
        detail = f"`{reading.headers[VOLTAGE]}` is exactly zero in many rows, so partial cycles may pass as full ones."
        reading.note("voltage_zero", detail, "Export the log again.")
    if CURRENT not in reading.columns:
        if reading.unitless & set(COUNTERS):
            raise RefusalError(f"It has no current column, and its capacity has no unit. {UNIT_FIX}.")
        current_from_counters(reading)
    settle_sign(reading)
    flow = Flow(reading.columns)
    counter = counter_of(flow) if len(flow.starts) else None
    if counter and settle_ranges(reading, flow, counter):
        flow = Flow(reading.columns)
        counter = counter_of(flow)
    if settle_scales(reading, flow, counter, time_is_sure, nominal):
        flow = Flow(reading.columns)
        counter = counter_of(flow)
    reading.columns[NET] = net_capacity(reading, flow, counter)
    if TEMPERATURE in reading.columns:
        _drop_unplugged_sensor(reading)
    samples = {name: values for name, values in reading.columns.items() if name in MEASUREMENTS.schema.names}
    samples.pop("cell_id", None)
    if RESISTANCE in reading.unitless:
        samples.pop(RESISTANCE)
    return samples


def _drop_unplugged_sensor(reading: Reading) -> None:
    """Empties the temperature where it is exactly zero for want of a thermocouple."""
    celsius = reading.columns[TEMPERATURE]
    is_zero = celsius == 0
    if not is_zero.any():
        return
    if is_zero.all():
        del reading.columns[TEMPERATURE]
        return
    starts = run_starts(is_zero)
    jumps = np.abs(celsius[starts[1:]] - celsius[starts[1:] - 1]) > SENSOR_JUMP_C
    unplugged = is_zero[starts] & (np.append(False, jumps) | np.append(jumps, False))
    if len(run_starts(celsius[~is_zero])) < SET_POINT_CHANGES * np.sum(~is_zero):
        unplugged[:-1] = False
    if unplugged.any():
        rows = np.repeat(unplugged, np.diff(starts, append=len(celsius)))
        reading.columns[TEMPERATURE] = np.where(rows, np.nan, celsius)
        detail = "The temperature jumps to exactly 0 °C, as an unplugged sensor's does; it is left empty there."
        reading.note("temperature_stuck", detail, "Check the thermocouple.", int(rows.sum()))
