"""From a log's checked rows to the columns of `measurements`."""

from jobs.ingest.cycling.capacity import Flow, counter_of, current_from_counters, net_capacity
from jobs.ingest.cycling.direction import settle_sign
from jobs.ingest.cycling.scales import UNIT_FIX, Nominal, settle_scales
from jobs.ingest.cycling.timeline import settle_time
from schemas.frames import Frame
from schemas.logs import COUNTERS, CURRENT, NET, RESISTANCE, TEMPERATURE, Reading, RefusalError
from schemas.tables.ingest import MEASUREMENTS


def settle_samples(reading: Reading, nominal: Nominal) -> Frame:
    """Repairs are noted on `reading`, and rows that cannot be placed in time are rejected there."""
    time_is_sure = settle_time(reading)
    if CURRENT not in reading.columns:
        if reading.unitless & set(COUNTERS):
            raise RefusalError(f"It has no current column, and its capacity has no unit. {UNIT_FIX}.")
        current_from_counters(reading)
    settle_sign(reading)
    flow = Flow(reading.columns)
    counter = counter_of(flow) if len(flow.starts) else None
    if settle_scales(reading, flow, counter, time_is_sure, nominal):
        flow = Flow(reading.columns)
        counter = counter_of(flow)
    reading.columns[NET] = net_capacity(reading, flow, counter)
    samples = {name: values for name, values in reading.columns.items() if name in MEASUREMENTS.schema.names}
    samples.pop("cell_id", None)
    if RESISTANCE in reading.unitless:
        samples.pop(RESISTANCE)
    # A channel with no thermocouple reads exactly zero throughout.
    if TEMPERATURE in samples and not samples[TEMPERATURE].any():
        del samples[TEMPERATURE]
    return samples
