"""Repairs a column of temperatures: kelvins under the label °C, and the zeros of an unplugged sensor."""

import numpy as np

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import KELVIN_RANGE
from fadecast.schemas.measurement_columns import TEMPERATURE
from fadecast.schemas.units import ZERO_CELSIUS_K

# Fewer values in the range of kelvins than this share are a thermocouple's glitches.
MIN_KELVIN_SHARE = 0.1
# A cell that truly gets as hot as kelvins seem passes through the temperatures from here up.
MAX_TEST_TEMPERATURE_C = 120
# No cell warms or cools by this much from one row to the next, and then holds exactly 0 °C.
SENSOR_JUMP_C = 5
# A column that changes in fewer of its rows than this holds a chamber's set points, which do jump.
SET_POINT_CHANGES = 0.02


def convert_kelvins(table: RawTable, column: str) -> RawTable:
    """Return the table with the temperatures that can only be kelvins converted to °C."""
    values = table.columns.get(column)
    if values is None or not np.fmax.reduce(values, initial=0) > KELVIN_RANGE[0]:
        return table
    is_kelvin = (values > KELVIN_RANGE[0]) & (values < KELVIN_RANGE[1])
    is_truly_hot = np.any((values > MAX_TEST_TEMPERATURE_C) & (values <= KELVIN_RANGE[0]))
    if is_truly_hot or is_kelvin.sum() < MIN_KELVIN_SHARE * np.count_nonzero(np.nan_to_num(values)):
        return table
    detail = f"`{table.headers[column]}` is far too high for °C, so it is read as kelvins."
    converted = np.where(is_kelvin, np.round(values - ZERO_CELSIUS_K, 6), values)
    return table.with_columns({column: converted}).with_findings(Finding.info("temperature_unit", detail))


def drop_unplugged_sensor(log: RawTable) -> RawTable:
    """Return the log with its temperature emptied wherever it is exactly zero for want of a thermocouple."""
    celsius = log.columns.get(TEMPERATURE)
    if celsius is None or not (is_zero := celsius == 0).any():
        return log
    if is_zero.all():
        return log.without_columns(TEMPERATURE)
    starts = run_starts(is_zero)
    jumps = np.abs(celsius[starts[1:]] - celsius[starts[1:] - 1]) > SENSOR_JUMP_C
    is_unplugged_run = is_zero[starts] & (np.append(False, jumps) | np.append(jumps, False))
    holds_set_points = len(run_starts(celsius[~is_zero])) < SET_POINT_CHANGES * np.sum(~is_zero)
    if holds_set_points:  # Only zeros that last to the end are then suspect.
        is_unplugged_run[:-1] = False
    if not is_unplugged_run.any():
        return log
    is_unplugged = np.repeat(is_unplugged_run, np.diff(starts, append=len(celsius)))
    detail = "The temperature jumps to exactly 0 °C, as an unplugged sensor's does; it is left empty there."
    finding = Finding.warning("temperature_stuck", detail, "Check the thermocouple.", int(is_unplugged.sum()))
    return log.with_columns({TEMPERATURE: np.where(is_unplugged, np.nan, celsius)}).with_findings(finding)
