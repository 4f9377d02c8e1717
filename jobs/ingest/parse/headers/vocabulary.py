"""Column names by meaning. To teach fadecast a new spelling, add it here; the earlier name wins within a file."""

from typing import NamedTuple

from fadecast.jobs.ingest import quantities
from fadecast.jobs.ingest.parse.headers.unit_spellings import Dimension, normalise
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.schemas import measurement_columns


class Term(NamedTuple):
    """The names that a header may give to one quantity."""

    dimension: Dimension
    names: str
    """Separated by commas. Case, spaces and punctuation do not matter."""


CELL_ID = Term(
    Dimension.LABEL, "cell id, battery id, cell name, battery name, cell, battery, sample id, 电池编号, 电芯编号"
)
# These name cells only where `several_cells` finds that they do.
POSSIBLE_IDS = {
    "sample": Term(
        Dimension.LABEL,
        "cell no, cell number, cell nr, cell num, cell code, cell label, battery no, battery number, sample name, "
        "sample, sample no, sample number, specimen, specimen id, dut, zelle, id, 电池, 电芯, 样品",
    ),
    "barcode": Term(Dimension.LABEL, "barcode, bar code, serial number, serial no, serial, sn, 条码"),
    "channel": Term(
        Dimension.LABEL, "channel, channel id, channel no, channel number, channel index, chan, ch, kanal, 通道"
    ),
}
CYCLE = Term(
    Dimension.COUNT,
    "cycle, cycle index, cycle number, cycle count, cycle c, cyc, cycle no, cycle num, cycle id, cyc count, "
    "total cycle, cycle nr, cycles, cycle p, zyklus, "
    "循环号, 循环序号, 循环, 循环次数, サイクル, サイクル数",
)
IN = ("charge", "charging", "charged", "chg", "chrg", "ch", "in")
OUT = ("discharge", "discharging", "discharged", "dchg", "dischg", "disch", "dch", "dis", "dsg", "out")


def _with_direction(nouns: str, directions: tuple[str, ...], initial: str) -> str:
    """Return the comma-separated column names that combine each of the `nouns` with a word for charge or discharge.

    Each of the `directions` goes before and after the noun, as in `Discharge capacity` and `Q out`. The letter
    `initial` goes only after it, as in `Cap D`.
    """
    return ", ".join(
        name
        for noun in nouns.split(", ")
        for name in (*(f"{way} {noun}, {noun} {way}" for way in directions), f"{noun} {initial}")
    )


CHARGED = Term(
    Dimension.CHARGE,
    f"{_with_direction('capacity, cap, q, ah', IN, 'c')}, cycle charging capacity, ah cyc charge, capacitance chg, "
    "ladekapazität, 充电容量, step charging capacity, step charge capacity, 充電容量",
)
DISCHARGED = Term(
    Dimension.CHARGE,
    f"{_with_direction('capacity, cap, q, ah', OUT, 'd')}, cycle discharging capacity, ah cyc discharge, "
    "capacitance dchg, "
    "entladekapazität, 放电容量, step discharging capacity, step discharge capacity, 放電容量",
)
TEMPERATURE = Term(
    Dimension.TEMPERATURE,
    "cell temperature, cell surface temperature, surface temperature, temperature measured, temperature, temp, "
    "temperature t1, surface temperature t1, t1, temp 1, temperature 1, aux temperature, aux temperature 1, "
    "logtemp001, temperature a1, mean temperature, average temperature, discharge mean temperature, tavg, "
    "temperatur, 温度, "
    "ambient temperature, environment temperature, chamber temperature, test temperature, evtemp",
)
RESISTANCE = Term(
    Dimension.RESISTANCE,
    "internal resistance, dc internal resistance, resistance, dcir, dc ir, r dc, ir, 内阻, 直流内阻",
)
CLOCK_NAMES = (
    "unix time, date time, date and time, timestamp, dpt time, dpt, date time iso string, absolute time, real time, "
    "realtime, system time, sys time, epoch time, date, datum, 绝对时间, 日期, 系统时间"
)

LOG = {
    measurement_columns.TIME: Term(
        Dimension.TIME,
        "test time, total time, cumulative time, run time, elapsed time, test, total test time, prog time, "
        "总时间, 测试时间, 累计时间, time, t, elapsed, relative time, zeit, 时间, 相对时间, 時間",
    ),
    measurement_columns.CLOCK: Term(Dimension.CLOCK, CLOCK_NAMES),
    quantities.STEP_TIME: Term(Dimension.TIME, "step time, step, t step, time in step, 工步时间"),
    measurement_columns.VOLTAGE: Term(
        Dimension.VOLTAGE,
        "voltage, voltage measured, cell voltage, volts, potential, ecell, ewe-ece, ewe, terminal voltage, "
        "battery voltage, volt, vol, u, v, e, spannung, tension, 电压, 電圧",
    ),
    quantities.COUNTER_ELECTRODE: Term(Dimension.VOLTAGE, "ece"),
    measurement_columns.CURRENT: Term(
        Dimension.CURRENT,
        "current, current measured, cell current, amps, battery current, cur, curr, i, strom, courant, 电流, 電流",
    ),
    measurement_columns.CYCLE: CYCLE,
    measurement_columns.STEP: Term(
        Dimension.COUNT, "step index, step, step id, step number, step count, step no, ns, line, 工步号, 工步序号"
    ),
    quantities.STATE: Term(
        Dimension.STATE,
        "command, step type, step name, md, state, status, mode, step mode, 工步类型, 工步状态, 状态, 工步名称",
    ),
    quantities.CHARGE_COUNTER: CHARGED,
    quantities.DISCHARGE_COUNTER: DISCHARGED,
    quantities.SHARED_COUNTER: Term(
        Dimension.CHARGE,
        "capacity, amp hr, cap, step capacity, step cumulative capacity, cumulative capacity, q, kapazität, 容量",
    ),
    quantities.NET_COUNTER: Term(Dimension.CHARGE, "net capacity, q qo, ah accu, ah, step net capacity"),
    measurement_columns.TEMPERATURE: TEMPERATURE,
    measurement_columns.RESISTANCE: RESISTANCE,
    "cell_id": CELL_ID,
    **POSSIBLE_IDS,
}

CAPACITY_NAMES = f"{DISCHARGED.names}, discharge, dchg, capacity, cap, amp hr, q, kapazität, 容量"
THROUGHPUT_NAMES = "throughput, discharge throughput, total throughput, cumulative throughput, total discharged"
CYCLES = {
    "cell_id": CELL_ID,
    **POSSIBLE_IDS,
    "cycle": CYCLE,
    quantities.DAYS: Term(
        Dimension.AGE,
        "elapsed, storage time, time in storage, storage duration, storage, in storage, stored, calendar age, age, "
        "ageing time, aging time, calendar time, shelf time, elapsed time, time, lagerzeit, 存储时间",
    ),
    quantities.EQUIVALENT_CYCLES: Term(
        Dimension.COUNT,
        "equivalent cycles, equivalent full cycles, efc, efcs, full equivalent cycles, fec, full cycle equivalents, "
        "fce, equivalent cycle, equivalent full cycle, vollzyklen, 等效循环次数",
    ),
    quantities.THROUGHPUT_AH: Term(Dimension.CHARGE, f"{THROUGHPUT_NAMES}, charge throughput, capacity throughput"),
    quantities.THROUGHPUT_KWH: Term(Dimension.ENERGY, f"{THROUGHPUT_NAMES}, energy throughput, cumulative energy"),
    quantities.IS_DISCHARGE: Term(Dimension.COUNT, "is discharge"),
    "kind": Term(Dimension.LABEL, "kind, cycle kind, cycle type"),
    "discharge_capacity_ah": Term(Dimension.CHARGE, CAPACITY_NAMES),
    "specific_capacity": Term(
        Dimension.SPECIFIC,
        f"specific discharge capacity, {_with_direction('specific capacity, spec cap, spe cap', OUT, 'd')}, "
        f"放电比容量, {CAPACITY_NAMES}, specific capacity, spec cap, areal capacity, 比容量",
    ),
    "retention": Term(
        Dimension.FRACTION,
        "soh, state of health, capacity retention, discharge capacity retention, retention, cap retention, "
        "relative capacity, normalized capacity, normalised capacity, remaining capacity, capacity retained, "
        f"容量保持率, {CAPACITY_NAMES}",
    ),
    "charge_capacity_ah": Term(Dimension.CHARGE, f"{CHARGED.names}, charge, chg"),
    "discharge_energy_wh": Term(
        Dimension.ENERGY,
        "discharge energy, discharging energy, dchg energy, energy discharge, wh out, 放电能量, discharge",
    ),
    "charge_energy_wh": Term(
        Dimension.ENERGY, "charge energy, charging energy, chg energy, energy charge, wh in, 充电能量, charge"
    ),
    "resistance_ohm": RESISTANCE,
    "temperature_c": TEMPERATURE,
    "discharge_current_a": Term(Dimension.CURRENT, "discharge current, min current, 放电电流"),
    "cutoff_v": Term(Dimension.VOLTAGE, "min voltage, discharge end voltage, vmin, cutoff voltage"),
    "top_v": Term(Dimension.VOLTAGE, "max voltage, vmax, vmax on cycle"),
    "start_time": Term(Dimension.CLOCK, "start time, start date, 开始时间"),
    "end_time": Term(Dimension.CLOCK, f"end time, end date, 结束时间, {CLOCK_NAMES}"),
}

CELLS = {
    "cell_id": Term(Dimension.LABEL, f"{CELL_ID.names}, id, name, {POSSIBLE_IDS['sample'].names}"),
    "nominal_capacity_ah": Term(
        Dimension.CHARGE, "nominal capacity, rated capacity, nominal, design capacity, capacity, 标称容量, 额定容量"
    ),
    "chemistry": Term(Dimension.LABEL, "chemistry, cathode"),
    "protocol": Term(Dimension.LABEL, "protocol"),
    "lot": Term(Dimension.LABEL, "lot, batch, lot id"),
    "temperature_c": TEMPERATURE,
    "eol_threshold": Term(Dimension.FRACTION, "eol threshold, end of life threshold, end of life, eol, threshold"),
    "eol_reference": Term(Dimension.LABEL, "eol reference, end of life reference"),
    "eol_energy": Term(Dimension.FRACTION, "eol energy, end of life energy, energy threshold"),
    "eol_resistance": Term(Dimension.FRACTION, "eol resistance, end of life resistance, resistance threshold"),
    "declared_test_kind": Term(Dimension.LABEL, "test kind, declared test kind, ageing type, aging type"),
    "state": Term(Dimension.LABEL, "state, status"),
    "storage_soc": Term(Dimension.FRACTION, "storage soc, soc, storage state of charge, state of charge"),
    "charge_c_rate": Term(
        Dimension.RATE, "charge c rate, charge rate, charging rate, charging c rate, c rate charge, chg rate"
    ),
    "discharge_c_rate": Term(
        Dimension.RATE,
        "discharge c rate, discharge rate, discharging rate, discharging c rate, c rate discharge, dchg rate",
    ),
    "depth_of_discharge": Term(Dimension.FRACTION, "depth of discharge, dod, depth, cycle depth"),
    "mean_soc": Term(Dimension.FRACTION, "mean soc, average soc, avg soc, mid soc, mean state of charge"),
    "target_life": Term(
        Dimension.COUNT, "target life, target, target cycles, target days, target life cycles, target life days"
    ),
    "paused": Term(Dimension.LABEL, "paused"),
    "retired": Term(Dimension.LABEL, "retired"),
    "failed": Term(Dimension.LABEL, "failed"),
    "failure_mode": Term(Dimension.LABEL, "failure mode, failure, failure cause, failure reason"),
    "cycler": Term(Dimension.LABEL, "cycler, cycler id, cycler name, tester"),
    "channel": Term(Dimension.LABEL, POSSIBLE_IDS["channel"].names),
    "from": Term(Dimension.CLOCK, "from, from date, channel from"),
    "until": Term(Dimension.CLOCK, "until, until date, to, channel until"),
}

VOCABULARIES = {TableKind.LOG: LOG, TableKind.CYCLES: CYCLES, TableKind.CELLS: CELLS}


def _names_of_age_in(unit: str) -> list[str]:
    """Return the headers, normalised, that count an age in this unit, such as `Day`, `Days passed` and `Test day`."""
    after = ("", "passed", "elapsed", "stored", "aged", "instorage", "ofstorage", "ontest", "sincestart")
    before = ("elapsed", "test", "ageing", "aging", "calendar", "total", "numberof")
    nouns = (unit, f"{unit}s")
    return [noun + word for noun in nouns for word in after] + [word + noun for noun in nouns for word in before]


# Headers, normalised, that are a name and a unit in one.
SELF_EVIDENT = {
    "amps": "Current (A)",
    "mamps": "Current (mA)",
    "volts": "Voltage (V)",
    "amphr": "Capacity (Ah)",
    "amphours": "Capacity (Ah)",
    "amphourscharge": "Charge capacity (Ah)",
    "amphoursdischarge": "Discharge capacity (Ah)",
    "mamphr": "Capacity (mAh)",
    "ahcyccharge": "Charge capacity (Ah)",
    "ahcycdischarge": "Discharge capacity (Ah)",
    "ahin": "Charge capacity (Ah)",
    "ahout": "Discharge capacity (Ah)",
    "seconds": "Time (s)",
    "ahthroughput": "Throughput (Ah)",
    "kwhthroughput": "Throughput (kWh)",
    "kwh": "Throughput (kWh)",
    **{name: f"Elapsed ({unit}s)" for unit in ("hour", "day", "week", "month") for name in _names_of_age_in(unit)},
}

# What a state column may hold: whole codes, and parts of words.
DISCHARGE_CODES = {"d", "dc", "dch", "ccd", "cvd"}
DISCHARGE_STEMS = ("disch", "dchg", "dischg", "dsg", "dchrg", "放电", "entlad", "décharge")
CHARGE_CODES = {"c", "ch", "cha", "ccc", "cvc"}
CHARGE_STEMS = ("charg", "chg", "chrg", "充电", "laden")


def direction_of_state(state: str) -> float:
    """Return 1 for a cycler's word for a charge, -1 for a discharge, and 0 for anything else."""
    word = normalise(state)
    if word in DISCHARGE_CODES or any(stem in word for stem in DISCHARGE_STEMS):
        return -1.0
    if word in CHARGE_CODES or any(stem in word for stem in CHARGE_STEMS):
        return 1.0
    return 0.0
