"""The valid range of each loaded value. Ingest applies these rules to every row, and `validate` checks again."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    """The valid range of one column, inclusive. A limit of None means no limit.

    A row that breaks a `required` rule goes to `quarantine`. Any other value that is out of range becomes null.
    """

    column: str
    low: float | None
    high: float | None
    required: bool = False


MAX_CYCLE = 10_000_000
MAX_THROUGHPUT = 1e12
CENTURY_DAYS = 36_525
YEAR_1990_UNIX_S = 631_152_000
YEAR_2100_UNIX_S = 4_102_444_800

MEASUREMENT_RULES = (
    Rule("test_time_second", 0, 1e13, required=True),
    Rule("voltage_volt", -10, 2000, required=True),
    Rule("current_ampere", -1e6, 1e6, required=True),
    Rule("unix_time_second", YEAR_1990_UNIX_S, YEAR_2100_UNIX_S),
    Rule("cycle_count", 0, MAX_CYCLE),
    Rule("step_index", 0, 1e9),
    Rule("temperature_t1_celsius", -100, 300),
    Rule("internal_resistance_ohm", 0, 1e6),
)

CYCLE_RULES = (
    Rule("cycle", 0, MAX_CYCLE, required=True),
    Rule("discharge_capacity_ah", 0, 1e6, required=True),
    Rule("charge_capacity_ah", 0, 1e6),
    Rule("discharge_energy_wh", 0, 1e9),
    Rule("charge_energy_wh", 0, 1e9),
    Rule("resistance_ohm", 0, 1e6),
    Rule("temperature_c", -100, 300),
    Rule("age_days", 0, CENTURY_DAYS),
    Rule("equivalent_cycles", 0, MAX_CYCLE),
    Rule("throughput_ah", 0, MAX_THROUGHPUT),
    Rule("throughput_kwh", 0, MAX_THROUGHPUT),
)

# These replace the rule for `cycle` in a table without cycles. They are separate because other tables lack the columns.
KEY_RULES = (
    Rule("elapsed_days", 0, CENTURY_DAYS, required=True),
    Rule("throughput_key", 0, MAX_THROUGHPUT, required=True),
)

CELL_RULES = (
    Rule("nominal_capacity_ah", 1e-9, 1e5),
    Rule("temperature_c", -100, 300),
    Rule("eol_threshold", 0.01, 0.999),
    Rule("eol_energy", 0.01, 0.999),
    Rule("eol_resistance", 1.001, 20),
    Rule("storage_soc", 0, 1),
    Rule("charge_c_rate", 1e-4, 200),
    Rule("discharge_c_rate", 1e-4, 200),
    Rule("depth_of_discharge", 1e-3, 1),
    Rule("mean_soc", 0, 1),
    Rule("target_life", 1e-9, MAX_THROUGHPUT),
)

# The digits that instruments write for "no reading", wherever the decimal point is.
SENTINEL_DIGITS = ("65535", "32767", "32768", "999", "9999", "99999", "999999", "2147483647", "4294967295")

# Values in a spreadsheet's id column that mark a summary row or a comment. "#12" is a valid cell id.
NOT_CELLS = re.compile(r"(grand )?(total|sum|average|mean|summe|合计):?|#(?!\w*\d\w*$).*|```.*", re.IGNORECASE)
